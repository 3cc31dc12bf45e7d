"""Steps whose result can jump: comparisons, selections and quantisation.

Where an operand is so near a jump that an honest kernel's rounding could cross it, the result's
error is the size of the jump. Everywhere else, the result is exact.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from dataclasses import replace

from . import arrays, elementwise, errors, quantity
from .arrays import Array
from .errors import Error, Slope
from .formats import FORMATS, coarser, is_fp8, is_integer
from .quantity import Errors, Quantity, entering, result_of

# An operand is tied if it is within this many deviations of a jump.
TIE = 5
# This is SB_DEVIATIONS, for results that must hold as far out as a bound does.
DEVIATIONS = 8


def _jumps(given: Errors, jump_within: Callable[[Array], Array]) -> Errors:
    """`jump_within` says how far the result can move if the operand moves by so much."""
    found: list[Error | None] = []
    so_far: Array = 0
    variance_so_far: Array = 0
    for far, near in zip(given.radii(TIE), given.radii(1.5)):
        jump = None if far is None else jump_within(far)
        if jump is None or not (jump > so_far).any():
            found.append(None)
            continue
        # Most of the elements that could cross do not, which matters when many are summed.
        variance = 0.3 * jump_within(near) ** 2 + 0.02 * jump**2
        added = arrays.at_least(jump - so_far, 0)
        error = errors.independent(added, arrays.at_least(variance - variance_so_far, 0))
        found.append(replace(error, jump=added))
        so_far, variance_so_far = jump, variance
    return Errors(None, *found)


def stepped(a: Quantity, f: Callable[[Array], Array]) -> Quantity:
    """A monotonic function with steps, such as floor."""
    result = result_of(f(a.value), a)
    xp = arrays.library(a.value)

    def jump_within(radius: Array) -> Array:
        up, down = f(a.value + radius) - result.value, f(a.value - radius) - result.value
        return arrays.finite_or(xp.fmax(abs(up), abs(down)))

    result.errors = _jumps(a.as_operand(None), jump_within)
    return result


def compare(name: str, a: Quantity, b: Quantity) -> Quantity:
    """`name` is one of lt, le, gt, ge, eq and ne."""
    holds = getattr(operator, name)
    result = result_of(arrays.as_f64(holds(a.value, b.value)), a, b)
    if a.model.bounds and a is not b:
        given = entering(a, result) + entering(b, result).each(Error.negated)
        if given:
            gap = abs(a.value - b.value)
            # A result of 0, as from a mask, is 0 in a kernel too, though it has room for underflow.
            floor = 4 * a.model.accumulator.smallest * (gap == 0)
            result.errors = _jumps(given, lambda r: arrays.as_f64((gap <= r) & (r > floor)))
    result.step = None
    return result


def at_corners(f: Callable[..., Array], *operands: Quantity) -> Quantity:
    """An elementwise step on integers or truth values, some of which ties can change."""
    result = result_of(f(*(q.value for q in operands)), *operands)
    xp = arrays.library(result.value)
    found: list[Error | None] = []
    so_far = arrays.full(result.value, 0)
    for level in (0, 1):
        radii = [q.errors.radius(TIE) if level else q.errors.radii(TIE)[0] for q in operands]
        corners = [
            [q.value] if r is None else [q.value, q.value - xp.floor(r), q.value + xp.floor(r)]
            for q, r in zip(operands, radii)
        ]
        jump = so_far
        for corner in itertools.islice(itertools.product(*corners), 1, None):
            jump = xp.fmax(jump, abs(f(*corner) - result.value))
        added = jump - so_far
        is_tied = bool(added.any())
        found.append(replace(errors.independent(added), jump=added) if is_tied else None)
        so_far = jump
    result.errors = Errors(None, *found)
    return result


def _select(chosen: Array, a: Quantity, b: Quantity) -> Quantity:
    xp = arrays.library(chosen)
    value = xp.where(chosen, a.value, b.value)
    shape = tuple(value.shape)
    count = arrays.size(value)

    def operand(q: Quantity) -> Quantity:
        given = q.errors.each(lambda error: error.for_size(count))
        return replace(quantity.broadcast(q, shape), errors=given)

    result = quantity.move(lambda x, y: xp.where(chosen, x, y), operand(a), operand(b), value=value)
    if result.step is not None and a.model.bounds:
        result.unrounded |= any(q.step is None and not q.fits(result.step) for q in (a, b))
    return result


def where(condition: Quantity, a: Quantity, b: Quantity) -> Quantity:
    result = _select(condition.value != 0, a, b)
    result.unknown = arrays.add(result.unknown, condition.unknown)
    if (tied := condition.errors.radius(TIE)) is not None:
        xp = arrays.library(result.value)
        gap = xp.where(a.value == b.value, 0.0, abs(a.value - b.value))
        for q in (a, b):
            gap = arrays.add(gap, q.as_operand(None).radius(DEVIATIONS))
        result.errors += condition.errors.times(Slope(arrays.finite_or(gap)))
        unbounded = ~xp.isfinite(gap) & (tied > 0)
        if unbounded.any():
            result.unknown = arrays.add(result.unknown, arrays.as_f64(unbounded))
    return result


def widen(result: Quantity, f: Callable[..., Array], *operands: Quantity) -> Quantity:
    """For a maximum or the like, whose errors so far are those of the element that was picked.
    Adds what a kernel can be off by if it picks another. `f` must not fall as an operand rises."""
    if not any(q.errors for q in operands):
        return result
    xp = arrays.library(result.value)
    for stepwise in (False, True)[: 1 + any(q.errors.steps for q in operands)]:

        def radius(q: Quantity, stepwise: bool = stepwise) -> Array:
            found = q.errors.radius(DEVIATIONS) if stepwise else q.errors.radii(DEVIATIONS)[0]
            return 0 if found is None else found

        radii = [radius(q) for q in operands]
        up = f(*(q.value + r for q, r in zip(operands, radii))) - result.value
        down = result.value - f(*(q.value - r for q, r in zip(operands, radii)))
        excess = arrays.finite_or(xp.fmax(up, down) - 1.001 * radius(result))
        if (excess > 0).any():
            excess = arrays.at_least(excess, 0)
            jump = replace(errors.independent(excess, excess * excess / 64), jump=excess)
            if stepwise:
                result.errors += Errors(steps=jump)
            elif any(q.errors.carried for q in operands):
                result.errors += Errors(carried=jump)
            else:
                result.errors += Errors(excess)
    return result


def maximum(a: Quantity, b: Quantity, skips_nan: bool = False) -> Quantity:
    is_nan = b.value != b.value if skips_nan else a.value != a.value
    result = _select((a.value >= b.value) | is_nan, a, b)
    return widen(result, arrays.library(a.value).fmax, a, b)


def minimum(a: Quantity, b: Quantity, skips_nan: bool = False) -> Quantity:
    is_nan = b.value != b.value if skips_nan else a.value != a.value
    result = _select((a.value <= b.value) | is_nan, a, b)
    return widen(result, arrays.library(a.value).fmin, a, b)


def clamp(a: Quantity, low: Quantity | None, high: Quantity | None) -> Quantity:
    a = a if low is None else maximum(a, low)
    return a if high is None else minimum(a, high)


def truth_of(a: Quantity) -> Quantity:
    return compare("ne", a, elementwise.number(a, 0))


def remainder(a: Quantity, b: Quantity, f: Callable[[Array], Array]) -> Quantity:
    """`f` rounds the quotient."""
    quotient = stepped(elementwise.divide(a, b), f)
    return elementwise.subtract(a, elementwise.multiply(quotient, b))


def cast(a: Quantity, source: str, dtype: str, convert: Callable[[Array], Array]) -> Quantity:
    """A cast to 16 bits or more leaves the values alone. One to FP8 or to an integer is part of the
    definition, and `convert` makes it: from f64 to that dtype and back."""
    if dtype == source:
        return a
    if dtype == "bool":
        return truth_of(a)
    if is_integer(dtype) and is_integer(source):
        if a.errors:
            return at_corners(convert, a)
        return replace(a, value=convert(a.value))
    if is_integer(dtype):
        result = stepped(a, arrays.library(a.value).trunc)
        return replace(result, value=convert(result.value), step=None)
    if is_fp8(dtype):
        result = stepped(a, lambda x: arrays.rounded(x, FORMATS[dtype]))
        return replace(result, value=convert(result.value), step=FORMATS["bf16"], fp8=True)
    return stored_as(a, dtype)


def stored_as(a: Quantity, dtype: str) -> Quantity:
    """The value in a floating-point dtype, which a stepwise kernel may round it to."""
    own = a.model.step_of(dtype)
    step = coarser(a.step, own)
    if step == a.step or step is None or not a.model.bounds:
        return a
    return replace(a, step=step, unrounded=a.unrounded or not a.fits(step), number=None)
