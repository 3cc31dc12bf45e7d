"""NumPy's functions as steps. Each rule takes the tracer, which gives an operand's quantity."""

from __future__ import annotations

import functools
import inspect
import operator
import string
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy

from . import choices, elementwise, jumps, quantity, sums
from .formats import dtype_name, is_integer
from .quantity import Quantity
from .results import UnmodelledStep, leaves, with_leaves

Tracer = Any
Function = Callable[..., Any]

_CONVERTERS = ("array", "asarray", "asanyarray", "ascontiguousarray")
MAKERS = (*_CONVERTERS, "zeros", "ones", "empty", "full", "arange", "linspace", "eye", "identity")

# These only copy or view the elements of their first argument, or make up zeros.
_MOVING = {
    *("reshape", "ravel", "flatten", "transpose", "permute_dims", "matrix_transpose", "swapaxes"),
    *("moveaxis", "rollaxis", "squeeze", "expand_dims", "broadcast_to", "copy", "flip", "fliplr"),
    *("flipud", "roll", "rot90", "repeat", "tile", "take", "take_along_axis", "tril", "triu"),
    *("diag", "diagonal", "delete", "atleast_1d", "atleast_2d", "sliding_window_view"),
}
_JOINING = {"concatenate", "stack", "hstack", "vstack", "dstack", "column_stack"}
_SPLITTING = {"split", "array_split", "hsplit", "vsplit", "unstack"}
_ABOUT_SHAPES = {"shape", "ndim", "size", "result_type", "can_cast", "iscomplexobj"}
_CHOOSING = {"nonzero", "flatnonzero", "argwhere"}
_COMPARISONS = {
    **{"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
    **{"equal": "eq", "not_equal": "ne"},
}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def _both(f: Function, *operands: Quantity) -> Quantity:
    return jumps.at_corners(lambda *a: f(*a).astype(float), *map(jumps.truth_of, operands))


def _log_add_exp(a: Quantity, b: Quantity) -> Quantity:
    pair = quantity.move(lambda *x: numpy.stack(numpy.broadcast_arrays(*x)), a, b)
    return sums.logsumexp(pair, [0])


_UFUNCS: dict[str, Function] = {
    **{name: getattr(elementwise, name) for name in ("add", "subtract", "multiply", "negative")},
    **{name: getattr(elementwise, name) for name in ("divide", "power", "exp", "absolute")},
    **{name: functools.partial(jumps.compare, short) for name, short in _COMPARISONS.items()},
    "true_divide": elementwise.divide,
    "float_power": elementwise.power,
    "fabs": elementwise.absolute,
    "expit": elementwise.sigmoid,
    "positive": lambda a: a,
    "conjugate": lambda a: a,
    "square": lambda a: elementwise.multiply(a, a),
    "reciprocal": lambda a: elementwise.smooth(a, lambda x: 1 / x, has_pole=True),
    "arctan2": functools.partial(elementwise.binary, numpy.arctan2),
    "hypot": functools.partial(elementwise.binary, numpy.hypot),
    "logaddexp": _log_add_exp,
    "maximum": jumps.maximum,
    "minimum": jumps.minimum,
    "fmax": functools.partial(jumps.maximum, skips_nan=True),
    "fmin": functools.partial(jumps.minimum, skips_nan=True),
    "clip": jumps.clamp,
    "floor_divide": lambda a, b: jumps.stepped(elementwise.divide(a, b), numpy.floor),
    "remainder": lambda a, b: jumps.remainder(a, b, numpy.floor),
    "fmod": lambda a, b: jumps.remainder(a, b, numpy.trunc),
    "matmul": sums.matmul,
}


def _elementwise(t: Tracer, f: Any, operands: Any, real: Any) -> Quantity:
    name, given = f.__name__, [t(x) for x in operands]
    dtypes = [numpy.asarray(x).dtype for x in t.plain(list(operands))]
    if name != "matmul" and all(is_integer(dtype_name(d)) for d in (*dtypes, real.dtype)):

        def on_integers(*parts: Any) -> Any:
            return f(*(a.astype("i8").astype(d) for a, d in zip(parts, dtypes))).astype(float)

        return jumps.at_corners(on_integers, *given)
    if name in _UFUNCS:
        found: Quantity = _UFUNCS[name](*given)
        return found
    if name in ("floor", "ceil", "rint", "trunc", "sign"):
        return jumps.stepped(given[0], f)
    if name.startswith("logical_"):
        return _both(f, *given)
    if name in ("isnan", "isinf", "isfinite", "signbit"):
        return quantity.result_of(f(given[0].value).astype(float), *given)
    if name.replace("arc", "a") in elementwise.ACCURACY:
        return elementwise.function(name.replace("arc", "a"), f, given[0])
    raise UnmodelledStep(f"numpy.{name}")


def ufunc(t: Tracer, f: Any, how: str, operands: Any, options: dict[str, Any]) -> Any:
    name = f.__name__
    if how == "reduce" and name in _REDUCTIONS:
        return function(t, getattr(numpy, _REDUCTIONS[name]), operands, {"axis": 0, **options})
    if how == "accumulate" and name == "add":
        return function(t, numpy.cumsum, operands, {"axis": 0, **options})
    if how == "accumulate" and name in ("maximum", "minimum") and set(options) <= {"axis"}:
        real = f.accumulate(*t.plain(operands), **options)
        if t.is_plain(operands) and is_integer(dtype_name(real.dtype)):
            return t.view(real)
        return t.result(real, _running_extreme(f, t(operands[0]), options.get("axis", 0)))
    if how == "outer":
        a, b = operands
        return f(a[(..., *[None] * numpy.ndim(b))], b, **options)
    if how == "at" and name == "add":
        return _add_at(t, *operands)
    if how != "__call__" or f.nout != 1:
        raise UnmodelledStep(f"numpy.{name}" + f".{how}" * (how != "__call__"))
    (out,), chosen = options.pop("out", (None,)), options.pop("where", None)
    real = f(*t.plain(operands), **options)
    if t.is_plain(operands) and is_integer(dtype_name(real.dtype)):
        result = t.view(real)
    else:
        result = t.result(real, _elementwise(t, f, operands, real))
    if out is None:
        return result
    t.assign(out, ..., result if chosen is None else numpy.where(chosen, result, out))
    return out


def _running_extreme(f: Any, q: Quantity, axis: int) -> Quantity:
    is_best = (q.value == f.accumulate(q.value, axis)) | numpy.isnan(q.value)
    positions = numpy.indices(q.shape, sparse=True)[axis]
    places = numpy.maximum.accumulate(positions * is_best, axis)
    picked = quantity.move(lambda a: numpy.take_along_axis(a, places, axis), q)
    return jumps.widen(picked, lambda a: f.accumulate(a, axis), q)


def _add_at(t: Tracer, target: Any, key: Any, source: Any) -> None:
    key = t.decided(key)

    def apply(base: Any, terms: Any) -> Any:
        base = numpy.array(base)
        numpy.add.at(base, key, terms)
        return base

    t.assign(target, ..., t.result(target.plain, sums.accumulate(t(target), t(source), apply)))


def moved(t: Tracer, step: Function, a: Any) -> Any:
    real = numpy.asarray(step(t.plain(a)))
    if t.is_view(real, a) or (t.is_plain(a) and t(a).candidates is None):
        return t.view(real)
    return t.result(real, quantity.move(lambda x: numpy.asarray(step(x)), t(a)))


def _converted(t: Tracer, a: Any, dtype: Any) -> Any:
    real = numpy.array(t.plain(a), dtype)
    return t.result(real, t.cast(a, real.dtype))


def made(t: Tracer, name: str, original: Function, args: Any, kwargs: Any) -> Any:
    """A call of one of the MAKERS."""
    if name in _CONVERTERS:
        source = args[0] if args else next(iter(kwargs.values()))
        real = original(*t.plain(args), **t.plain(kwargs))
        if dtype_name(real.dtype) not in ("f64", "f32", "f16") and not leaves(source):
            return t.view(real.copy()) if is_integer(dtype_name(real.dtype)) else real
        return t.view(real) if t.is_view(real, source) else _converted(t, source, real.dtype)
    real = original(*t.plain(args), **t.plain(kwargs))
    if name == "full":
        fill = args[1] if len(args) > 1 else kwargs["fill_value"]
        return t.result(real, t.cast(fill, real.dtype))
    if name in ("arange", "linspace") and not is_integer(dtype_name(real.dtype)):
        value = original(*t.plain(args[:3]), **{**t.plain(kwargs), "dtype": float})
        return t.result(real, quantity.evenly_spaced(t.model, value))
    return t.view(numpy.zeros_like(real) if name == "empty" else real)


def method(t: Tracer, name: str, a: Any, *args: Any, **kwargs: Any) -> Any:
    if name == "astype":
        return _converted(t, a, args[0] if args else kwargs["dtype"])
    if name == "view":
        return t.view(a.plain.view(*args, **kwargs))
    if name in ("fill", "sort"):
        return t.assign(a, ..., args[0] if name == "fill" else numpy.sort(a, *args, **kwargs))
    if name in _MOVING:
        return moved(t, operator.methodcaller(name, *t.decided(args), **t.decided(kwargs)), a)
    if not hasattr(numpy, name):
        raise UnmodelledStep(f"ndarray.{name}")
    return function(t, getattr(numpy, name), (a, *args), kwargs)


def _norm(t: Tracer, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Quantity:
    axes = sums.axes_of(t(x), axis)
    if ord in (None, "fro") or (ord == 2 and len(axes) == 1):
        squares = sums.total(elementwise.multiply(t(x), t(x)), axes)
        return elementwise.function("sqrt", numpy.sqrt, squares)
    if len(axes) != 1 or ord not in (1, numpy.inf):
        raise UnmodelledStep(f"numpy.linalg.norm with ord={ord}")
    sizes = elementwise.absolute(t(x))
    return sums.total(sizes, axes) if ord == 1 else sums.extreme(sizes, axes, True)


def _reducing(reduce: Function) -> Function:
    def run(t: Tracer, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
        for option in set(kwargs) - {"dtype", "keepdims", "ddof"}:
            raise UnmodelledStep(f"a reduction with `{option}`")
        ddof = [kwargs["ddof"]] if "ddof" in kwargs else args[2:3]
        return reduce(t(a), sums.axes_of(t(a), axis), *ddof)

    return run


def _variance(q: Quantity, axes: Any, ddof: float = 0) -> Quantity:
    return sums.variance(q, axes, ddof)[0]


def _products(f: Function, a: Quantity, b: Quantity) -> Quantity:
    count = numpy.max(f(numpy.ones(a.shape), numpy.ones(b.shape)), initial=0)
    return sums.bilinear(a, b, lambda x, y: numpy.asarray(f(x, y)), float(count))


def _einsum(t: Tracer, subscripts: str, *operands: Any, **options: Any) -> Quantity:
    """Takes the operands two at a time, from the left."""
    given: list[Quantity] = [t(x) for x in operands]
    left, arrow, wanted = subscripts.replace(" ", "").partition("->")
    spare = "".join(c for c in string.ascii_letters if c not in subscripts)
    terms, most = [], 0
    for term, q in zip(left.split(","), given):
        count = len(q.shape) - len(term) + 3 if "..." in term else 0
        terms.append(term.replace("...", spare[len(spare) - count :]))
        most = max(most, count)
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    wanted = wanted.replace("...", spare[len(spare) - most :])
    result, held = given[0], terms[0]
    if len(given) == 1:
        return sums.linear(result, lambda a: numpy.einsum(f"{held}->{wanted}", a))
    for i in range(1, len(given)):
        later = "".join(terms[i + 1 :]) + wanted
        kept = "".join(dict.fromkeys(c for c in held + terms[i] if c in later))
        kept = wanted if i == len(given) - 1 else kept
        pair = functools.partial(numpy.einsum, f"{held},{terms[i]}->{kept}", optimize=True)
        result, held = _products(pair, result, given[i]), kept
    return result


def _sorted(t: Tracer, a: Any, axis: Any = -1, kind: Any = None, **options: Any) -> Any:
    q = t(a) if axis is not None else quantity.reshape(t(a), (a.size,))
    stable = kind in ("stable", "mergesort") or bool(options.get("stable"))
    return choices.ranked(t.choices, q, axis or 0, q.shape[axis or 0], False, stable)


def _partitioned(t: Tracer, a: Any, kth: Any, axis: Any) -> Any:
    q = t(a) if axis is not None else quantity.reshape(t(a), (a.size,))
    length = q.shape[axis or 0]
    fixed = sorted(int(k) % length for k in numpy.ravel(kth))
    between = [(k + 1, end) for k, end in zip([-1, *fixed], [*fixed, length])]
    return choices.ranked(t.choices, q, axis or 0, length, False, unordered=between)


def _pad(t: Tracer, array: Any, pad_width: Any, mode: str = "constant", **options: Any) -> Quantity:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise UnmodelledStep(f"numpy.pad with mode={mode!r}")
    value = numpy.pad(t(array).value, pad_width, mode, **options)
    return quantity.move(lambda a: numpy.pad(a, pad_width, mode), t(array), value=value)


def _clip(t: Tracer, a: Any, a_min: Any = None, a_max: Any = None, **limits: Any) -> Quantity:
    low, high = limits.get("min", a_min), limits.get("max", a_max)
    return jumps.clamp(t(a), *(None if x is None else t(x) for x in (low, high)))


def _nan_to_num(t: Tracer, x: Any, *args: Any, **kwargs: Any) -> Quantity:
    q: Quantity = t(x)
    mended = numpy.nan_to_num(q.value.astype(x.dtype), *args, **kwargs)
    return replace(q, value=numpy.where(numpy.isfinite(q.value), q.value, mended))


def _difference(t: Tracer, a: Any, n: int = 1, axis: int = -1) -> Quantity:
    def part(q: Quantity, without: int) -> Quantity:
        return quantity.move(lambda x: numpy.delete(x, without, axis), q)

    q: Quantity = t(a)
    for _ in range(n):
        q = elementwise.subtract(part(q, 0), part(q, -1))
    return q


def _bincount(t: Tracer, x: Any, weights: Any = None, minlength: int = 0) -> Quantity:
    index = t.decided(x)
    terms = t(numpy.ones(len(index)) if weights is None else weights)
    return sums.linear(terms, lambda a: numpy.bincount(index, a, minlength))


_FUNCTIONS: dict[str, Function] = {
    "sum": _reducing(sums.total),
    "mean": _reducing(sums.mean),
    "var": _reducing(_variance),
    "std": _reducing(lambda *a: elementwise.function("sqrt", numpy.sqrt, _variance(*a))),
    "prod": _reducing(
        lambda q, axes: sums.product_of(q, lambda a: a.prod(axes), lambda a: a.sum(axes))
    ),
    **dict.fromkeys(["max", "amax"], _reducing(lambda q, axes: sums.extreme(q, axes, True))),
    **dict.fromkeys(["min", "amin"], _reducing(lambda q, axes: sums.extreme(q, axes, False))),
    "any": _reducing(lambda q, axes: sums.extreme(jumps.truth_of(q), axes, True)),
    "all": _reducing(lambda q, axes: sums.extreme(jumps.truth_of(q), axes, False)),
    "count_nonzero": _reducing(lambda q, axes: sums.total(jumps.truth_of(q), axes)),
    "cumsum": lambda t, a, axis=None, dtype=None: sums.linear(
        t(a), lambda x: x.cumsum(axis), overlap=1
    ),
    "cumprod": lambda t, a, axis=None, dtype=None: sums.product_of(
        t(a), lambda x: x.cumprod(axis), lambda x: x.cumsum(axis)
    ),
    "norm": _norm,
    "einsum": _einsum,
    "dot": lambda t, a, b: _products(numpy.dot, t(a), t(b)),
    "convolve": lambda t, a, v, mode="full": _products(
        lambda x, y: numpy.convolve(x, y, mode), t(a), t(v)
    ),
    "diff": _difference,
    "inner": lambda t, a, b: _products(numpy.inner, t(a), t(b)),
    "tensordot": lambda t, a, b, axes=2: _products(
        lambda x, y: numpy.tensordot(x, y, axes), t(a), t(b)
    ),
    "outer": lambda t, a, b: elementwise.multiply(
        quantity.reshape(t(a), (numpy.size(a), 1)), quantity.reshape(t(b), (1, numpy.size(b)))
    ),
    "argmax": lambda t, a, axis=None, **_: choices.best_of(t.choices, t(a), axis, True)[1],
    "argmin": lambda t, a, axis=None, **_: choices.best_of(t.choices, t(a), axis, False)[1],
    "sort": lambda *args, **kwargs: _sorted(*args, **kwargs)[0],
    "argsort": lambda *args, **kwargs: _sorted(*args, **kwargs)[1],
    "partition": lambda t, a, kth, axis=-1: _partitioned(t, a, kth, axis)[0],
    "argpartition": lambda t, a, kth, axis=-1: _partitioned(t, a, kth, axis)[1],
    "where": lambda t, condition, a, b: jumps.where(jumps.truth_of(t(condition)), t(a), t(b)),
    **dict.fromkeys(
        ["round", "around", "round_"],
        lambda t, a, decimals=0: jumps.stepped(t(a), lambda x: numpy.round(x, decimals)),
    ),
    "clip": _clip,
    "pad": _pad,
    "nan_to_num": _nan_to_num,
    "bincount": _bincount,
}


def _put_along_axis(t: Tracer, arr: Any, indices: Any, values: Any, axis: int) -> None:
    key = list(numpy.indices(numpy.shape(indices), sparse=True))
    key[axis] = indices
    t.assign(arr, tuple(key), values)


def _without_a_quantity(t: Tracer, f: Any, args: Any, kwargs: Any) -> Any:
    """The functions that need no rule for errors, and otherwise NotImplemented."""
    name = f.__name__
    if name in _ABOUT_SHAPES:
        return f(*t.plain(args), **t.plain(kwargs))
    if name in _MOVING:
        rest, options = t.decided(args[1:]), t.decided(kwargs)
        return moved(t, lambda a: f(a, *rest, **options), args[0])
    if name in _SPLITTING:
        return [t.view(a) for a in f(t.plain(args[0]), *t.decided(args[1:]), **kwargs)]
    if name in _CHOOSING or (name == "where" and len(args) == 1):
        return with_leaves(f(t.decided(args[0])), t.view)
    if name.endswith("_like"):
        real = f(*t.plain(args), **t.plain(kwargs))
        fill = (*args, kwargs.get("fill_value"))[1] if name == "full_like" else name == "ones_like"
        return t.result(real, t.cast(fill, real.dtype))
    if name == "astype":
        return _converted(t, *args)
    if name == "copyto" and "where" not in kwargs:
        return t.assign(args[0], ..., args[1])
    if name == "put_along_axis":
        return _put_along_axis(t, *args, **kwargs)
    return NotImplemented


def function(t: Tracer, f: Any, args: Any, kwargs: Any) -> Any:
    name, kwargs = f.__name__, dict(kwargs)
    if (out := kwargs.pop("out", None)) is not None:
        t.assign(out, ..., function(t, f, args, kwargs))
        return out
    found = _without_a_quantity(t, f, args, kwargs)
    if found is not NotImplemented:
        return found
    real = f(*t.plain(args), **t.plain(kwargs))
    if name in _JOINING:
        kwargs.pop("dtype", None)
        joined = quantity.move(lambda *parts: f(parts, *args[1:], **kwargs), *map(t, args[0]))
        return t.result(real, joined)
    is_whole = all(is_integer(dtype_name(a.dtype)) for _, a in leaves(real))
    if is_whole and not name.startswith("arg") and t.is_plain((args, kwargs)):
        return with_leaves(real, t.view)
    if name not in _FUNCTIONS or ("linalg" in f.__module__ and name != "norm"):
        raise UnmodelledStep(f"{f.__module__}.{name}")
    try:
        inspect.signature(_FUNCTIONS[name]).bind(t, *args, **kwargs)
    except TypeError:
        raise UnmodelledStep(f"{f.__module__}.{name} with those arguments") from None
    return t.result(real, _FUNCTIONS[name](t, *args, **kwargs))
