"""Arithmetic and smooth functions, with the errors that they inherit and add."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from . import arrays, errors, quantity
from .arrays import Array
from .errors import Error, Slope
from .formats import FORMATS
from .quantity import Errors, Quantity, entering, finish, result_of

# An add or a multiply counts as two roundings, since kernels rearrange formulas.
BASIC = 2
# A hardware exp, divide or rsqrt is within 2 ulps, which is 4 roundoffs.
FAST = 4
# The slope at a pole. It is finite, so that an exact operand still gives no error.
STEEPEST = 1e60
# Slopes are measured over this many deviations of the operand's error.
REACH = 4


def number(like: Quantity, value: float) -> Quantity:
    return quantity.number(like.model, value, like.value)


def _finish_basic(result: Quantity, inherited: Errors, *operands: Quantity) -> Quantity:
    """An add or a multiply may lose nothing in any kernel, as when it works on small integers."""
    is_unrounded = all(q.errors.arithmetic is None and not q.unrounded for q in operands)
    if is_unrounded and result.fits(result.step or FORMATS["f32"]):
        result.errors = inherited
        return result
    return finish(result, inherited, BASIC * result.finite.size)


def negative(a: Quantity) -> Quantity:
    negated = None if a.number is None else -a.number
    return replace(
        a,
        value=-a.value,
        errors=a.errors.each(Error.negated),
        number=negated,
        candidates=None,
        is_exponential=False,
    )


def add(a: Quantity, b: Quantity) -> Quantity:
    result = result_of(a.value + b.value, a, b)
    if not a.model.bounds:
        return result
    inherited = entering(a, result) + entering(b, result)
    result.is_exponential = all(q.is_exponential or (q.number or 0) > 0 for q in (a, b))
    return _finish_basic(result, inherited, a, b)


def subtract(a: Quantity, b: Quantity) -> Quantity:
    result = result_of(a.value - b.value, a, b)
    if not a.model.bounds:
        return result
    inherited = entering(a, result) + entering(b, result).each(Error.negated)
    return _finish_basic(result, inherited, a, b)


def _is_power_of_two(q: Quantity) -> bool:
    return q.number is not None and abs(math.frexp(q.number)[0]) == 0.5


def _scaled_terms(a: Quantity, b: Quantity, result: Quantity) -> Errors:
    """The errors of `a` as it is scaled by `b`."""
    own = entering(a, result)
    is_scale = arrays.size(b.raw.signed) < arrays.size(result.value) and not b.only_shifts
    return own + Errors(steps=a.terms) if is_scale else own


def _product_of_errors(a: Errors, b: Errors) -> Errors:
    """What first-order terms miss if both factors are 0, and a tie can change one."""

    def jumps(e: Errors) -> Array | None:
        return arrays.add(e.carried and e.carried.jump, e.steps and e.steps.jump)

    if not (a and b) or (jumps(a) is None and jumps(b) is None):
        return Errors()
    (wide_a, stepwise_a), (wide_b, stepwise_b) = a.radii(REACH), b.radii(REACH)
    wide = None if wide_a is None or wide_b is None else errors.jumping(wide_a * wide_b)
    if stepwise_a is None and stepwise_b is None:
        return Errors(carried=wide)
    far_a: Array = a.radius(REACH)
    return Errors(None, wide, errors.jumping(far_a * b.radius(REACH)))


def _shifted(a: Quantity, factor: Quantity, result: Quantity) -> Quantity:
    """A product with zeros and powers of two, which is rounded just as `a` is."""
    count = arrays.size(result.value)
    if a.step == result.step and arrays.size(a.raw.signed) == count and not a.saved:
        given = a.errors.each(lambda error: error.for_size(count))
        result.unrounded = a.unrounded
    else:
        given = entering(a, result)
    result.errors = given.times(factor.finite) + Errors(
        arrays.full(result.value, a.model.accumulator.smallest) if factor.number is None else None
    )
    return result


def multiply(a: Quantity, b: Quantity) -> Quantity:
    if a is b:
        return smooth(a, lambda x: x * x, BASIC)
    if a.number is not None and b.number is None:
        a, b = b, a
    result = result_of(a.value * b.value, a, b)
    if not a.model.bounds:
        return result
    if result.step is None or result.step.smallest < 1e-30:  # in f16 it may underflow
        for scaled, factor in ((a, b), (b, a)):
            if scaled.errors and factor.only_shifts:
                return _shifted(scaled, factor, result)
    left, right = _scaled_terms(a, b, result), _scaled_terms(b, a, result)
    inherited = left.times(b.finite) + right.times(a.finite) + _product_of_errors(left, right)
    if result.step is not None and result.step.smallest > 1e-30 and (a.unrounded or b.unrounded):
        # With its factors in another order, a product may underflow before a large one is applied.
        result.factor = arrays.larger(result.factor, arrays.larger(a.finite.size, b.finite.size))
        spacing = 2 * result.step.smallest * result.step.roundoff
        lost = (result.factor + 1) * spacing * (result.value != 0)
        inherited += Errors(steps=errors.independent(3 * lost, lost * lost / 2))
    return _finish_basic(result, inherited, a, b)


def divide(a: Quantity, b: Quantity) -> Quantity:
    if _is_power_of_two(b):
        return multiply(a, number(b, 1 / (b.number or 1)))
    result = result_of(a.value / b.value, a, b)
    if not a.model.bounds:
        return result
    inverse = result_of(1 / b.raw.signed, b)
    right = _through(b, b.as_operand(result.step), inverse, lambda x: 1 / x, has_pole=True)
    if result.step is not None and arrays.size(inverse.value) < arrays.size(result.value):
        # The kernel may multiply by the reciprocal, which is one more step.
        own = errors.rounding(inverse.finite.size, result.step)
        right += Errors(steps=own if b.number is None else replace(own, repeats=1.0))
    right = right.each(lambda error: error.for_size(arrays.size(result.value)))
    left = _scaled_terms(a, b, result)
    inherited = left.times(inverse.finite) + right.times(a.finite)
    result.unknown = arrays.add(result.unknown, _near_zero(b))
    return finish(result, inherited + _product_of_errors(left, right), FAST * result.finite.size)


def _near_zero(q: Quantity) -> Array | None:
    """Where a divisor may vanish in the accumulator."""
    if q.errors.arithmetic is None:
        return None
    vanishes = (abs(q.value) <= q.errors.arithmetic) & (q.value != 0)
    return arrays.as_f64(vanishes) if vanishes.any() else None


def _secant(
    a: Quantity, value: Array, f: Callable[[Array], Array], radius: Array, has_pole: bool
) -> Slope:
    """The steeper of the slopes to each side. Unlike a derivative, it holds for large errors."""
    xp = arrays.library(value)
    x = a.raw.signed
    reach = xp.maximum(radius, a.finite.size * 2.0**-26) + 1e-300
    lowest = x * (x / (x + reach)) if has_pole and a.is_exponential else x - reach
    up, down = f(x + reach) - value, value - f(lowest)
    slope = xp.copysign(xp.fmax(abs(up), abs(down)), xp.where(up == up, up, down)) / reach
    if has_pole and not a.is_exponential:
        slope = xp.where(reach >= abs(x), STEEPEST, slope)
    return Slope(xp.clip(arrays.finite_or(slope, STEEPEST), -STEEPEST, STEEPEST))


def _through(
    a: Quantity, given: Errors, result: Quantity, f: Callable[[Array], Array], has_pole: bool
) -> Errors:
    wide, stepwise = (
        None if radius is None else _secant(a, result.value, f, radius, has_pole)
        for radius in given.radii(REACH)
    )
    slope = wide or stepwise
    return given.times(slope, stepwise) if slope else given


def smooth(
    a: Quantity,
    f: Callable[[Array], Array],
    relative: float = FAST,
    *,
    absolute: float = 0,
    of_operand: float = 0,
    has_pole: bool = False,
    inner_steps: int = 0,
) -> Quantity:
    """A function whose own error has three parts, in roundoffs: one `relative` to the result, an
    `absolute` one, and one as if the operand were off, as it is when exp becomes exp2. A stepwise
    kernel may spell it out, with `inner_steps` before the last."""
    result = result_of(f(a.value), a)
    if not a.model.bounds:
        return result
    given = a.as_operand(None)
    if of_operand:
        given += Errors(a.finite.size * (of_operand * a.model.accumulator.roundoff))
    if has_pole:
        result.unknown = arrays.add(result.unknown, _near_zero(a))
    size = relative * result.finite.size
    inherited = _through(a, given, result, f, has_pole)
    if inner_steps and result.step is not None:
        one = errors.rounding(result.finite.size, result.step)
        inherited += Errors(steps=replace(one, worst=one.worst * inner_steps))
    return finish(result, inherited, size + absolute if absolute else size)


def exp(a: Quantity) -> Quantity:
    result = smooth(a, arrays.library(a.value).exp, of_operand=BASIC)
    result.is_exponential = True
    if result.unknown is not None:
        # Masks that add up to less than the least number give 0 whether or not they overflow.
        below = a.finite.signed / -a.model.accumulator.largest
        result.unknown = result.unknown * ((below < 0.5) | (below > 4))
    return result


def power(a: Quantity, b: Quantity) -> Quantity:
    exponent = b.number
    if exponent == 1:
        return a
    if exponent is not None:
        whole = exponent == round(exponent) or abs(exponent) == 0.5
        result = smooth(
            a,
            lambda x: x**exponent,
            BASIC if exponent == 2 else FAST + abs(exponent),
            has_pole=exponent < 0,
            inner_steps=int(exponent not in (2, 0.5, -1, 0)),
        )
        return result if whole else _with_logarithm(result)
    result = result_of(a.value**b.value, a, b)
    if not a.model.bounds:
        return result
    a, b = quantity.broadcast(a, result.shape), quantity.broadcast(b, result.shape)
    inherited = _through(a, entering(a, result), result, lambda x: x**b.value, False)
    inherited += _through(b, entering(b, result), result, lambda x: a.value**x, False)
    return _with_logarithm(
        finish(result, inherited, FAST * result.finite.size * (1 + b.finite.size))
    )


def _with_logarithm(result: Quantity) -> Quantity:
    """A power may be computed as exp(b log a), which multiplies the logarithm's error."""
    if result.model.bounds:
        size = result.finite.size
        exponent = arrays.finite_or(abs(arrays.library(size).log(size)))
        result.errors += Errors(size * exponent * (FAST * result.model.accumulator.roundoff))
    return result


def absolute(a: Quantity) -> Quantity:
    value = abs(a.value)
    if not a.errors:
        return replace(a, value=value, number=None)
    sign = Slope(arrays.library(value).copysign(arrays.full(value, 1), a.value))
    return replace(a, value=value, errors=a.errors.times(sign), number=None, terms=None)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + arrays.library(x).exp(-x))


def sigmoid(a: Quantity) -> Quantity:
    return smooth(a, _sigmoid, 2 * FAST + 1, of_operand=BASIC, inner_steps=2)


# The error of each function, as `smooth` takes it. Fast logarithms, sines and cosines have an
# absolute error, and so do tanh and erf when they are made from exp.
ACCURACY: dict[str, dict[str, float]] = {
    "sqrt": {},
    "cbrt": {},
    "exp2": {},
    "expm1": {"of_operand": BASIC},
    "log1p": {},
    **{name: {"relative": 6, "absolute": 6} for name in ("log", "log2", "log10")},
    **{name: {"absolute": 8, "of_operand": BASIC} for name in ("sin", "cos")},
    "tan": {"relative": 8, "of_operand": BASIC},
    **{name: {"absolute": 8} for name in ("tanh", "erf")},
    **{name: {"relative": 8} for name in ("erfc", "erfinv", "sinh", "cosh")},
    **{name: {"relative": 8} for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{name: {"relative": 12, "absolute": 12} for name in ("lgamma", "digamma")},
}


def function(name: str, f: Callable[[Array], Array], a: Quantity) -> Quantity:
    accuracy = ACCURACY[name]
    return smooth(
        a,
        f,
        accuracy.get("relative", FAST),
        absolute=accuracy.get("absolute", 0),
        of_operand=accuracy.get("of_operand", 0),
    )


def binary(f: Callable[[Array, Array], Array], a: Quantity, b: Quantity) -> Quantity:
    """A smooth function of two operands, such as atan2."""
    result = result_of(f(a.value, b.value), a, b)
    if not a.model.bounds:
        return result
    a, b = quantity.broadcast(a, result.shape), quantity.broadcast(b, result.shape)
    inherited = _through(a, entering(a, result), result, lambda x: f(x, b.value), False)
    inherited += _through(b, entering(b, result), result, lambda x: f(a.value, x), False)
    return finish(result, inherited, 2 * FAST * result.finite.size)
