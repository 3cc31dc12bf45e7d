"""An array inside a reference: its f64 values, and how far from them an honest kernel can be."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from . import arrays, errors
from .arrays import Array, Shape, add
from .errors import Error, Slope, plus
from .formats import FORMATS, Format, coarser, is_fp8


@dataclass(frozen=True)
class Model:
    """How kernels are taken to compute."""

    accumulator: Format
    tf32: bool = False
    bounds: bool = True  # if not, only values are wanted
    sums: Format | None = None  # what sums are kept in, if not the accumulator

    @property
    def sum_roundoff(self) -> float:
        return (self.sums or self.accumulator).roundoff

    def step_of(self, dtype: str) -> Format | None:
        """What the steps that follow a value of this dtype may be rounded to."""
        own = FORMATS.get("bf16" if is_fp8(dtype) else dtype)
        return own if own and own.roundoff > self.accumulator.roundoff else None


@dataclass(frozen=True)
class Errors:
    """A value's errors, by the grade that allows them."""

    arithmetic: Array | None = None  # a bound on those of the accumulator's roundings
    carried: Error | None = None  # of the roundings to 16 bits that even a wide kernel makes
    steps: Error | None = None  # of those that a stepwise kernel adds

    def __bool__(self) -> bool:
        return not (self.arithmetic is None and self.carried is None and self.steps is None)

    def __add__(self, other: Errors) -> Errors:
        return Errors(
            add(self.arithmetic, other.arithmetic),
            plus(self.carried, other.carried),
            plus(self.steps, other.steps),
        )

    def each(self, change: Callable[[Error], Error]) -> Errors:
        return Errors(
            self.arithmetic,
            self.carried and change(self.carried),
            self.steps and change(self.steps),
        )

    def times(self, slope: Slope, stepwise_slope: Slope | None = None) -> Errors:
        return Errors(
            None if self.arithmetic is None else self.arithmetic * slope.size,
            self.carried and self.carried.times(slope),
            self.steps and self.steps.times(stepwise_slope or slope),
        )

    def radii(self, deviations: float) -> tuple[Array | None, Array | None]:
        """How far off a wide kernel can be, and a stepwise one if that is further."""
        wide = add(self.arithmetic, self.carried and self.carried.radius(deviations))
        return wide, self.steps and add(wide, self.steps.radius(deviations))

    def radius(self, deviations: float) -> Array | None:
        wide, stepwise = self.radii(deviations)
        return wide if stepwise is None else stepwise


@dataclass(frozen=True)
class Candidates:
    """Indices that are as right as the true ones: pool[first:end] for each element."""

    pool: Array
    first: Array
    end: Array


@dataclass(eq=False)
class Quantity:
    model: Model
    value: Array
    errors: Errors = Errors()
    # Set once the value depends on 16-bit data. Steps that do not, such as those that make a table
    # of angles, are not rounded to 16 bits.
    step: Format | None = None
    # The value's own rounding to `step` is not yet in `errors`, since it may be the output's.
    unrounded: bool = False
    saved: bool = False  # it is an output, so even a wide kernel's gradient reads it rounded
    unknown: Array | None = None  # above 0 where an honest kernel may have anything
    candidates: Candidates | None = None
    # For a sum of products: the error of rounding its terms. It applies if the sum is scaled, since
    # a kernel may scale an operand instead.
    terms: Error | None = None
    factor: Array | None = None  # in f16: the largest that its elementwise steps have applied
    fp8: bool = False  # it comes from FP8 data
    # It is a sum of exponentials and positive numbers, so its errors are factors and it is never 0.
    is_exponential: bool = False
    number: float | None = None  # its value, if it is a plain number in the reference

    @property
    def shape(self) -> Shape:
        return tuple(self.value.shape)

    @functools.cached_property
    def peak(self) -> float:
        """The largest size, which is NaN if any element is."""
        if self.number is not None or 0 in self.shape:
            return abs(self.number or 0.0)
        return float(self.raw.size.max())

    @functools.cached_property
    def raw(self) -> Slope:
        return Slope(arrays.compact(self.value))

    @property
    def is_finite(self) -> bool:
        return self.peak < float("inf")

    @functools.cached_property
    def finite(self) -> Slope:
        """The values, with 0 for those that are not finite and so have no rounding error."""
        return self.raw if self.is_finite else Slope(arrays.finite_or(self.raw.signed))

    @property
    def is_exact(self) -> bool:
        return not self.errors and not self.unrounded and self.unknown is None

    @functools.cached_property
    def only_shifts(self) -> bool:
        """Whether each value is exactly 0 or a power of two, so that products with it are exact."""
        if self.number is not None:
            return abs(math.frexp(self.number)[0]) == 0.5
        if not self.is_exact or 0 in self.shape:
            return False
        if any(abs(math.frexp(x)[0]) not in (0, 0.5) for x in arrays.sample(self.raw.signed)):
            return False
        return self.is_finite and self.fits(Format(0.5, 0.0, math.inf))

    def fits(self, to: Format) -> bool:
        """Whether each value is one of the format's."""
        if any(to.rounded(x) != x and x == x for x in arrays.sample(self.value)[:8]):
            return False
        values = self.finite.signed
        return bool((arrays.rounded(values, to) == values).all())

    @functools.cached_property
    def _as_operand(self) -> dict[object, Errors]:
        return {}

    def as_operand(self, step: Format | None, is_multiplied: bool = False) -> Errors:
        """The errors with which the value enters a step.

        A matrix unit takes 16-bit operands, so even a wide kernel rounds what `is_multiplied`.
        """
        is_carried = self.saved or (is_multiplied and self.step is not None)
        key = (self.step or step, is_carried)
        if key not in self._as_operand:
            own = self._own_rounding(step)
            added = Errors(carried=own) if is_carried else Errors(steps=own)
            self._as_operand[key] = self.errors + added
        return self._as_operand[key]

    def _own_rounding(self, step: Format | None) -> Error | None:
        if not self.model.bounds:
            return None
        if self.step is not None:
            return errors.rounding(self.finite.size, self.step) if self.unrounded else None
        if step is None:
            return None
        # The value is finer than the data that it meets, and may be cast to their dtype first.
        if self.number is not None:
            off = _constant_error(self.number, step)
            worst = arrays.full(self.value, off)
            return errors.independent(worst, worst * worst / 6, 1.0) if off > 0 else None
        return None if self.fits(step) else errors.rounding(self.finite.size, step)

    @functools.cached_property
    def unknown_as_operand(self) -> Array | None:
        """`unknown`, and the elements that overflow the accumulator."""
        limit = self.model.accumulator.largest * (1 + self.model.accumulator.roundoff / 2)
        if self.errors.arithmetic is None or self.peak <= limit:
            return self.unknown
        overflows = self.finite.size > limit
        return add(self.unknown, arrays.as_f64(overflows)) if overflows.any() else self.unknown


def _constant_error(number: float, to: Format) -> float:
    """The error of a constant that is rounded."""
    if not 1e-300 < abs(number) < 1e300:
        return 0.0
    return abs(to.rounded(number) - number)


def exact(model: Model, value: Array, dtype: str) -> Quantity:
    """An input, or other data that is what it is."""
    return Quantity(model, value, step=model.step_of(dtype), fp8=is_fp8(dtype))


def number(model: Model, value: float, like: Array) -> Quantity:
    value = float(value)
    is_rounded = model.bounds and _constant_error(value, model.accumulator) > 0
    off = max(abs(value), model.accumulator.smallest) * model.accumulator.roundoff
    error = Errors(arrays.full(like, off) if is_rounded else None)
    return Quantity(model, arrays.full(like, value), error, number=value)


def constant(model: Model, value: Array) -> Quantity:
    """Values that the reference states, and that a kernel has only to its own precision."""
    result = Quantity(model, value)
    if model.bounds and not result.fits(model.accumulator):
        result.errors = Errors(result.finite.size * (2 * model.accumulator.roundoff))
    return result


def evenly_spaced(model: Model, value: Array) -> Quantity:
    """Each is the first plus a multiple of the spacing, and those may cancel."""
    result = constant(model, value)
    if result.errors:
        result.errors = Errors(arrays.full(value, 4 * result.peak * model.accumulator.roundoff))
    return result


def step_of(operands: Sequence[Quantity]) -> Format | None:
    return functools.reduce(coarser, (q.step for q in operands), None)


def entering(q: Quantity, result: Quantity) -> Errors:
    """The errors with which an operand enters an elementwise step."""
    count = arrays.size(result.value)
    return q.as_operand(result.step).each(lambda error: error.for_size(count))


def result_of(value: Array, *operands: Quantity) -> Quantity:
    """The result of an elementwise step, so far with no errors."""
    result = Quantity(operands[0].model, value, step=step_of(operands))
    for q in operands:
        result.unknown = add(result.unknown, q.unknown_as_operand)
        result.factor = arrays.larger(result.factor, q.factor)
        result.fp8 |= q.fp8
    return result


def finish(result: Quantity, inherited: Errors, size: Array) -> Quantity:
    """Gives a step's result its errors. Its own is `size` roundoffs of the accumulator."""
    accumulator = result.model.accumulator
    # Subnormal values may be flushed to zero.
    result.errors = inherited + Errors(size * accumulator.roundoff + accumulator.smallest)
    result.unrounded = result.step is not None
    return result


def move(step: Callable[..., Array], *operands: Quantity, value: Array | None = None) -> Quantity:
    """A step that only copies elements. `step` takes one array for each operand, and any element
    that it makes up must be 0. If the step makes up others, the caller gives the `value`."""
    value = step(*(q.value for q in operands)) if value is None else value
    shapes = [q.shape for q in operands]
    given = [q.errors for q in operands]
    if arrays.size(value) > sum(arrays.size(q.value) for q in operands):
        count = arrays.size(value)
        given = [e.each(lambda error: error.for_size(count)) for e in given]
    result = Quantity(
        operands[0].model,
        value,
        Errors(
            errors.move_arrays(step, [e.arithmetic for e in given], shapes),
            errors.moved(step, [e.carried for e in given], shapes),
            errors.moved(step, [e.steps for e in given], shapes),
        ),
        step_of(operands),
        unrounded=any(q.unrounded for q in operands),
        saved=any(q.saved for q in operands),
        unknown=errors.move_arrays(step, [q.unknown for q in operands], shapes),
        fp8=any(q.fp8 for q in operands),
    )
    if len(operands) == 1:
        result.terms = errors.moved(step, [operands[0].terms], shapes)
        if (chosen := operands[0].candidates) is not None:
            first = errors.move_arrays(step, [chosen.first], shapes)
            end = errors.move_arrays(step, [chosen.end], shapes)
            result.candidates = replace(chosen, first=first, end=end)
    return result


def broadcast(q: Quantity, shape: Shape) -> Quantity:
    return q if q.shape == shape else replace(q, value=arrays.spread(q.value, shape), number=None)


def reshape(q: Quantity, shape: Sequence[int]) -> Quantity:
    return q if q.shape == tuple(shape) else move(lambda a: a.reshape(tuple(shape)), q)
