"""Sums, and sums of products, in any order. The sizes of their own errors are those of the
built-in ops, which docs/bounds.md derives."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from . import arrays, elementwise, errors, jumps, quantity
from .arrays import Array, add
from .errors import Error, Shared, Slope
from .formats import FORMATS, Format
from .quantity import Errors, Quantity, finish

# Terms have few distinct values in 16 bits, so some of their errors are always taken to be equal.
LEAST_REPEATS = 1 / 64
# An output's bound allows half as many steps again, which makes these deviations 8.
LIKELY = jumps.DEVIATIONS / 1.5


@dataclass
class Weights:
    """A sum as a linear function of one operand."""

    operand: Quantity
    apply: Callable[..., Array]  # takes an array in the operand's place, and one in the other's
    other: Quantity | None = None  # the other operand of a product
    axes: Sequence[int] | None = None  # the operand's summed dims, if its others are the result's

    def _with(self, a: Array, form: Callable[[Slope], Array]) -> Array:
        a = arrays.spread(a, self.operand.shape)
        if self.other is None:
            return self.apply(a)
        return self.apply(a, arrays.spread(form(self.other.finite), self.other.shape))

    def signed(self, a: Array) -> Array:
        return self._with(a, lambda weights: weights.signed)

    def sizes(self, a: Array) -> Array:
        return self._with(a, lambda weights: weights.size)

    def squares(self, a: Array) -> Array:
        return self._with(a, lambda weights: weights.square)

    def fourth_powers(self, a: Array) -> Array:
        return self._with(a, lambda weights: weights.square * weights.square)

    def reached(self, marks: Array | None) -> Array | None:
        """Above 0 for each result that has a marked element among its terms."""
        return None if marks is None else self._with(marks, lambda w: arrays.full(w.signed, 1))

    def with_signs(self, a: Array) -> Array:
        """The sum of errors that follow their values' signs, as those of equal values do."""
        return self.signed(arrays.library(a).copysign(a, self.operand.finite.signed))

    def index_after(self, source: Shared) -> tuple[Array, bool]:
        """The source's index at each sum's first term, and whether all its terms have that one."""
        if source.count == 1 or self.axes is None:
            return arrays.full(source.index, 0), source.count == 1
        index = arrays.compact(arrays.spread(source.index, self.operand.shape))
        first = index[tuple(slice(0, 1 if d in self.axes else None) for d in range(index.ndim))]
        return first, first.shape == index.shape or bool((index == first).all())


def _beyond_chance(signed: Array, variance: Array) -> Array:
    """The square of a sum of errors, less what terms with random signs would give."""
    return arrays.at_least(signed * signed - 3 * variance, 0)


def _summed(error: Error, weights: Weights, alike: Array) -> Error:
    """`alike` says for each sum how nearly its terms are equal, from 0 to 1."""
    worst = weights.sizes(error.worst)
    own = None
    if error.own is not None:
        own, deviation = weights.squares(error.own), error.own**0.5
        repeats = arrays.at_least(alike, max(error.repeats, LEAST_REPEATS))
        agreeing = repeats * _beyond_chance(weights.with_signs(deviation), own)
        if error.repeats > 0:  # terms that differ in sign may come from values that do not
            unsigned = error.repeats * _beyond_chance(weights.signed(deviation), own)
            agreeing = arrays.library(own).maximum(agreeing, unsigned)
        own = own + agreeing
    shared = {}
    for key, source in error.shared.items():
        signed = weights.signed(source.deviation)
        index, is_single = weights.index_after(source)
        if is_single:
            shared[key] = replace(source, deviation=signed, index=index)
            continue
        variance = weights.squares(source.deviation * source.deviation)
        same = max(source.repeats, LEAST_REPEATS, min(1, arrays.size(worst) / source.count))
        own = add(own, variance)
        common = (1 if source.is_merged else same) * _beyond_chance(signed, variance)
        if common.any():
            # Sums that start at the same element of the source are taken to have the same ones.
            count = min(source.count, arrays.size(index))
            shared[object()] = Shared(common**0.5, index, count, source.repeats, True)
    jump = None
    if error.jump is not None:
        # A few ties may all go the other way. The variance covers what many of them come to.
        xp = arrays.library(worst)
        largest = weights.fourth_powers(error.jump**4) ** 0.25
        few = 3 * largest if own is None else xp.maximum(largest, 3 * largest - 4 * own**0.5)
        jump = xp.fmin(weights.sizes(error.jump), few)
    return Error(worst, own, shared, jump, frozenset([object()]), error.repeats, error.rows)


@dataclass
class Terms:
    """What the error of adding depends on."""

    total: Array
    size: Array
    squares: Array
    count: Array

    @functools.cached_property
    def alike(self) -> Array:
        return arrays.finite_or(self.size * self.size / (self.count * self.squares)) ** 8

    def alike_in(self, step: Format | None) -> Array:
        """Terms that are spread over many of the format's values seldom have the same error."""
        if step is None:
            return self.alike
        spread = arrays.at_least(self.count * self.squares / (self.size * self.size) - 1, 1e-30)
        return arrays.library(spread).fmin(self.alike, 2 * step.roundoff / spread**0.5)

    def error(self, roundoff: float) -> tuple[Array, Array]:
        """In roundoffs: at worst, and unless the order of adding follows the values."""
        xp = arrays.library(self.size)
        n, total = self.count, abs(self.total)
        worst = arrays.at_least(n - 1, 0) * self.size
        spread = arrays.at_least(self.squares - total * total / n, 0) ** 0.5 / n**0.5
        drift = n * total * arrays.at_most(roundoff * total / (4 * spread), 1)
        # Sorted terms of both signs have partial sums far above their total, but are rare.
        typical = n**0.5 * (7 * self.squares**0.5 + 3.5 * total) + drift
        # Squares underflow in f64 long before the values do.
        return worst, xp.where(self.squares > 1e-290, xp.fmin(worst, typical), worst)


def _mark_overflow(result: Quantity, terms: Terms) -> None:
    overflows = terms.size + abs(terms.total) > 2 * result.model.accumulator.largest
    if overflows.any():
        result.unknown = add(result.unknown, arrays.as_f64(overflows))


def _coarseness(a: Quantity) -> float:
    """The roundoff of a sum, in those of the accumulator."""
    return a.model.sum_roundoff / a.model.accumulator.roundoff


def linear(
    a: Quantity,
    apply: Callable[[Array], Array],
    axes: Sequence[int] | None = None,
    overlap: float = 0.0,
) -> Quantity:
    """A step in which each result is a sum of some of the elements. `overlap` is the chance that
    two results have most of their terms in common."""
    result = Quantity(a.model, apply(a.value), step=a.step)
    if not a.model.bounds or arrays.size(result.value) == 0:
        return result
    weights = Weights(a, apply, axes=axes)
    values = a.finite
    terms = Terms(
        result.value if a.is_finite else weights.signed(values.signed),
        weights.sizes(values.size),
        weights.sizes(values.square),
        weights.sizes(arrays.as_f64(values.signed != 0)),
    )
    result.unknown = weights.reached(a.unknown_as_operand)
    _mark_overflow(result, terms)

    def summed(error: Error) -> Error:
        error = _summed(error.for_size(arrays.size(a.value)), weights, terms.alike_in(a.step))
        return replace(error, repeats=max(error.repeats, overlap))

    given = a.as_operand(None)
    inherited = None if given.arithmetic is None else weights.sizes(given.arithmetic)
    accumulator = a.model.accumulator
    own = terms.error(accumulator.roundoff)[1] * a.model.sum_roundoff
    # A result with one term is a copy.
    own = own + arrays.at_least(terms.count - 1, 0) * accumulator.smallest
    if a.is_exact and not own.any():
        return result
    found = given.each(summed)
    # The terms never all err fully. With this as their worst case, the few roundings that follow
    # the sum count by their sizes, which is less than 8 of their deviations.
    steps = found.steps and replace(found.steps, worst=found.steps.radius(LIKELY))
    result.errors = Errors(add(inherited, own), found.carried, steps)
    result.unrounded = a.step is not None
    return result


def accumulate(base: Quantity, source: Quantity, apply: Callable[..., Array]) -> Quantity:
    """A step that adds the elements of `source` to some of those of `base`."""
    xp = arrays.library(base.value)
    count = arrays.size(base.value)
    both = quantity.move(lambda a, b: xp.concatenate([a.reshape(-1), b.reshape(-1)]), base, source)
    return linear(
        both, lambda a: apply(a[:count].reshape(base.shape), a[count:].reshape(source.shape))
    )


def weighted(a: Quantity, apply: Callable[[Array], Array], is_mean: bool) -> Quantity:
    """A step in which each result is a sum with fixed positive weights. A mean is scaled after its
    sum, and in any other each term may be scaled before it."""
    result = Quantity(a.model, apply(a.value), step=a.step)
    if not a.model.bounds or arrays.size(result.value) == 0:
        return result
    weights = Weights(a, apply)
    result.unknown = weights.reached(a.unknown_as_operand)
    given = a.as_operand(None)
    inherited = replace(
        given.each(lambda error: _summed(error, weights, arrays.full(a.value, 1))),
        arithmetic=None if given.arithmetic is None else weights.sizes(given.arithmetic),
    )
    size = abs(weights.sizes(a.finite.size))
    if a.step is not None:
        inherited += Errors(steps=errors.rounding(result.finite.size if is_mean else size, a.step))
        off = result.finite.signed * a.step.roundoff  # a count or its reciprocal may be rounded
        inherited += Errors(steps=Error(abs(off), shared={object(): errors.common_to_all(off / 3)}))
    # Windows may overlap, so a result can have more terms than the sizes show.
    ratio = arrays.size(a.value) / arrays.size(result.value)
    return finish(result, inherited, (8 + 4 * ratio**0.5) * _coarseness(a) * size)


def axes_of(q: Quantity, axes: int | Sequence[int] | None) -> tuple[int, ...]:
    rank = len(q.shape)
    if axes is None or rank == 0:
        return tuple(range(rank))
    return tuple(int(d) % rank for d in (axes if isinstance(axes, Sequence) else [axes]))


def total(a: Quantity, axes: Sequence[int]) -> Quantity:
    """As all reductions here, it keeps the dims."""
    return linear(a, lambda x: arrays.total(x, axes), axes)


def count_of(a: Quantity, axes: Sequence[int]) -> int:
    return math.prod(a.shape[d] for d in axes)


def mean(a: Quantity, axes: Sequence[int], correction: float = 0) -> Quantity:
    return divided(total(a, axes), max(count_of(a, axes) - correction, 0))


def divided(summed: Quantity, count: float) -> Quantity:
    """A kernel may round the sum and the count, but most divide in the accumulator."""
    result = replace(summed, value=summed.value / arrays.full(summed.value, count))
    if not summed.model.bounds or count == 0:
        return result
    is_rounded = math.frexp(count)[0] != 0.5
    given = summed.as_operand(None) if is_rounded else summed.errors
    inherited = given.times(Slope(arrays.full(summed.value, 1 / count)))
    return finish(result, inherited, (1 + elementwise.FAST) * result.finite.size)


def variance(a: Quantity, axes: Sequence[int], correction: float) -> tuple[Quantity, Quantity]:
    """The variance and the mean."""
    centre = mean(a, axes)
    deviations = elementwise.subtract(a, centre)
    return mean(elementwise.multiply(deviations, deviations), axes, correction), centre


def product_of(
    a: Quantity, apply: Callable[[Array], Array], add_up: Callable[..., Array]
) -> Quantity:
    """Products of some of the elements, whose relative errors are summed by `add_up`."""
    result = Quantity(a.model, apply(a.value), step=a.step)
    if not a.model.bounds:
        return result
    weights = Weights(a, add_up)
    count = weights.sizes(arrays.full(a.value, 1))
    relative = a.as_operand(None).times(Slope(arrays.finite_or(1 / a.value)))
    inherited = replace(
        relative.each(lambda error: _summed(error, weights, arrays.full(count, 1))),
        arithmetic=None if relative.arithmetic is None else weights.sizes(relative.arithmetic),
    ).times(result.finite)
    radius = a.as_operand(None).radius(jumps.DEVIATIONS)
    result.unknown = weights.reached(a.unknown_as_operand)
    if radius is not None and (a.value == 0).any():
        # A factor of 0 has no relative error.
        beyond = arrays.finite_or(apply(abs(a.value) + radius)) * (result.value == 0)
        inherited += Errors(carried=errors.jumping(beyond))
    return finish(result, inherited, elementwise.BASIC * count * result.finite.size)


def _overlap(weights: Weights) -> float:
    """The chance that two results of a product have the same error from one operand, as they do
    if the other operand has a mean."""
    assert weights.other is not None
    other = weights.other.finite
    square = float(other.square.mean())
    uncentred = float(other.signed.mean()) ** 2 / square if 0 < square < math.inf else 0.0
    return uncentred if uncentred > 0.05 else 0.0


def _from_operand(weights: Weights, result: Quantity, terms: Terms, count: float) -> Errors:
    a = weights.operand
    given = a.as_operand(result.step, is_multiplied=True)
    if a.model.tf32 and result.step is None and a.model.accumulator.roundoff > 1e-10:
        # Cutting an operand to TF32 makes it smaller by up to 2^-10 of itself.
        cut = errors.independent(a.finite.size * 2.0**-10, a.finite.square * (2.0**-20 / 12))
        bias = errors.common_to_all(a.finite.signed * (2.0**-11 / 3))
        repeats = errors.repeats_in(a.finite.size, FORMATS["f16"])
        given += Errors(carried=replace(cut, shared={object(): bias}, repeats=repeats))

    def summed(error: Error) -> Error:
        error = _summed(error.for_size(arrays.size(a.value)), weights, terms.alike)
        rows = max(arrays.size(a.value) / count, 1)
        # In a product with a vector, each row gives only one result.
        overlap = _overlap(weights) if arrays.size(result.value) > rows else 0.0
        return replace(error, repeats=max(error.repeats, overlap), rows=rows)

    inherited, bound = None, given.arithmetic
    if bound is not None:
        # Each bound is many deviations wide, so they add as squares unless their signs agree.
        xp = arrays.library(bound)
        agreeing = xp.maximum(abs(weights.signed(bound)), abs(weights.with_signs(bound)))
        likely = agreeing + 1.5 * weights.squares(bound * bound) ** 0.5
        inherited = xp.fmin(weights.sizes(bound), likely + 1e-150)
    return replace(given.each(summed), arithmetic=inherited)


def _skipped_terms(left: Weights, right: Weights, result: Quantity) -> Array | None:
    """Where the result is NaN only through zeros, which a kernel may skip, as under a mask."""
    if result.is_finite:
        return None
    xp = arrays.library(result.value)
    a, b = left.operand.value, right.operand.value
    met = left.apply(arrays.as_f64(~xp.isfinite(a)), arrays.as_f64(b != 0))
    met = met + left.apply(arrays.as_f64(a != 0), arrays.as_f64(~xp.isfinite(b)))
    return arrays.as_f64(~xp.isfinite(result.value) & (met < 0.5))


def bilinear(
    a: Quantity,
    b: Quantity,
    apply: Callable[[Array, Array], Array],
    count: float,
    is_matmul: bool = False,
) -> Quantity:
    """A step in which each result is a sum of at most `count` products."""
    result = Quantity(a.model, apply(a.value, b.value), step=quantity.step_of((a, b)))
    if not a.model.bounds or arrays.size(result.value) == 0 or count == 0:
        return result
    left = Weights(a, apply, b, [len(a.shape) - 1] if is_matmul else None)
    right = Weights(b, lambda y, x: apply(x, y), a, [len(b.shape) - 2] if is_matmul else None)
    terms = Terms(
        result.value if a.is_finite and b.is_finite else left.signed(a.finite.signed),
        left.sizes(a.finite.size),
        left.squares(a.finite.square),
        arrays.full(result.value, count),
    )
    result.unknown = add(left.reached(a.unknown_as_operand), right.reached(b.unknown_as_operand))
    result.unknown = add(result.unknown, _skipped_terms(left, right, result))
    _mark_overflow(result, terms)
    inherited = _from_operand(left, result, terms, count) + _from_operand(
        right, result, terms, count
    )
    worst, own = (size + terms.size for size in terms.error(a.model.accumulator.roundoff))
    if result.step is not None or a.model.tf32:
        # Tensor cores truncate as they add.
        truncating = 2 * own + count * (abs(terms.total) + 2 * terms.squares**0.5)
        own = arrays.library(own).fmin(2 * worst, truncating)
    if a.fp8 and b.fp8:
        # FP8 tensor cores keep 14 bits, and kernels move their sums to f32 every 128 terms.
        short = errors.independent(terms.size * 2.0**-9, terms.squares * 2.0**-23)
        bias = errors.common_to_all(terms.total * 2.0**-12)
        inherited += Errors(carried=replace(short, shared={object(): bias}))
    if result.step is not None:
        v = result.step.roundoff
        result.terms = errors.independent(terms.size * v, terms.squares * (v * v / 3))
    flushed = count * a.model.accumulator.smallest / a.model.accumulator.roundoff
    return finish(result, inherited, own * _coarseness(a) + flushed)


def matmul(a: Quantity, b: Quantity) -> Quantity:
    """With a vector as one row or column, which stays in the result."""
    a = quantity.reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    b = quantity.reshape(b, (*b.shape, 1)) if len(b.shape) == 1 else b
    return bilinear(a, b, lambda x, y: x @ y, a.shape[-1], is_matmul=True)


def extreme(a: Quantity, axes: Sequence[int], is_largest: bool) -> Quantity:
    if not is_largest:
        return elementwise.negative(extreme(elementwise.negative(a), axes, True))
    value = arrays.largest(a.value, axes)
    if a.is_exact or not axes:
        return replace(a, value=value, candidates=None, terms=None, factor=None, number=None)
    xp = arrays.library(value)
    kept = [d for d in range(len(a.shape)) if d not in axes]

    def rows(x: Array) -> Array:
        return xp.moveaxis(x, kept, list(range(len(kept)))).reshape(arrays.size(value), -1)

    best = rows(a.value).argmax(-1)[:, None]
    result = quantity.move(
        lambda x: arrays.take(rows(x), best).reshape(value.shape), replace(a, terms=None)
    )
    jumps.widen(result, lambda x: arrays.largest(x, axes), a)
    # A maximum is mostly subtracted and later added again, and its error must then cancel.
    result.errors = result.errors.each(lambda error: error.as_shared)
    return result


def logsumexp(a: Quantity, axes: Sequence[int]) -> Quantity:
    top = shift_of(a, axes)
    summed = total(elementwise.exp(elementwise.subtract(a, top)), axes)
    return elementwise.add(elementwise.function("log", arrays.library(a.value).log, summed), top)


def shift_of(a: Quantity, axes: Sequence[int]) -> Quantity:
    """The maximum that a softmax subtracts. Any value near it gives the same result."""
    value = arrays.largest(a.value, axes) if 0 not in a.shape else arrays.total(a.value, axes)
    return Quantity(a.model, arrays.finite_or(value), step=a.step)


def error_of_adding(top: Quantity, logarithm: Quantity) -> Errors:
    """The error of rounding a row's logsumexp, in a result that subtracts it."""
    if not top.model.bounds:
        return Errors()
    size = arrays.finite_or(abs(top.value + logarithm.value))
    return Errors(size * (elementwise.BASIC * top.model.accumulator.roundoff))
