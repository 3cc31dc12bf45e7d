"""The ATen ops that are single steps. Each rule takes the step, then the op's own arguments."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from . import choices, elementwise, errors, jumps, quantity, sums
from .formats import dtype_name
from .quantity import Quantity
from .results import UnmodelledStep

Tensor = Any
Rule = Callable[..., Any]
aten = torch.ops.aten

RULES: dict[str, Rule] = {}
# The positions of the arguments that choose elements.
INDEXED = {
    **dict.fromkeys(["index", "_unsafe_index", "index_put", "_unsafe_index_put"], (1,)),
    **dict.fromkeys(["embedding", "take", "masked_select", "masked_scatter"], (1,)),
    **dict.fromkeys(["index_select", "gather", "scatter", "scatter_add", "scatter_reduce"], (2,)),
    **dict.fromkeys(["index_add", "index_copy"], (2,)),
    **dict.fromkeys(["nonzero", "bincount"], (0,)),
}
# These have rules even on exact integers, since they make or pass on tied indices.
KEEP_TIES = {"sort", "topk", "argmax", "argmin", "max", "min", "clone", "_to_copy"}


@dataclass
class Step:
    tracer: Any
    op: Any
    results: list[Tensor]  # as the op really gives them

    def __call__(self, x: Any) -> Quantity:
        found: Quantity = self.tracer.operand(x, self.results[0])
        return found

    def optional(self, x: Any) -> Quantity | None:
        return None if x is None else self(x)


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def cast(q: Quantity, source: Any, dtype: Any) -> Quantity:
    return jumps.cast(q, dtype_name(source), dtype_name(dtype), lambda a: a.to(dtype).double())


def on_tied_integers(s: Step, *args: Any, **kwargs: Any) -> Quantity:
    tensors = [a for a in args if isinstance(a, torch.Tensor)]

    def apply(*values: Tensor) -> Tensor:
        given = iter(values)
        changed = [
            next(given).long().to(a.dtype) if isinstance(a, torch.Tensor) else a for a in args
        ]
        return s.op(*changed, **kwargs).double()

    return jumps.at_corners(apply, *map(s, tensors))


# Making and copying.


@rule("zeros", "zeros_like", "new_zeros", "zero", "ones", "ones_like", "new_ones", "eye")
@rule("nonzero")
def _as_it_is(s: Step, *args: Any, **kwargs: Any) -> tuple[Quantity, ...]:
    return tuple(map(s, s.results))


@rule("full", "full_like", "new_full", "fill", "scalar_tensor")
def _filled(s: Step, *args: Any, **kwargs: Any) -> Quantity:
    source = args[-1].dtype if isinstance(args[-1], torch.Tensor) else torch.float64
    return cast(s(args[-1]), source, s.results[0].dtype)


@rule("arange", "linspace", "logspace")
def _range(s: Step, *args: Any, **kwargs: Any) -> Quantity:
    return quantity.evenly_spaced(s.tracer.model, s.op(*args, **{**kwargs, "dtype": torch.float64}))


@rule("lift_fresh", "lift_fresh_copy")
def _literal(s: Step, x: Tensor) -> Quantity:
    """torch.tensor has rounded its numbers before they get here, and a kernel need not."""
    q = s(x)
    if not q.model.bounds or bool((q.value * 16 == (q.value * 16).round()).all()):
        return q
    return quantity.finish(replace(q), q.errors, q.finite.size)


@rule("clone", "_to_copy")
def _copy(s: Step, x: Tensor, **kwargs: Any) -> Quantity:
    return cast(s(x), x.dtype, s.results[0].dtype)


@rule("copy")
def _copy_into(s: Step, x: Tensor, source: Tensor, non_blocking: bool = False) -> Quantity:
    return cast(s(source), source.dtype, x.dtype)


def _moving(*positions: int) -> Rule:
    """For an op that only copies elements of the arguments at these positions."""

    def move(s: Step, *args: Any, **kwargs: Any) -> Quantity:
        def apply(*parts: Tensor) -> Tensor:
            changed = list(args)
            for position, part in zip(positions, parts):
                changed[position] = part
            return s.op(*changed, **kwargs)

        return quantity.move(apply, *(s(args[position]) for position in positions))

    return move


for _name in (
    *("index", "_unsafe_index", "index_select", "gather", "embedding", "take", "masked_select"),
    *("flip", "roll", "repeat", "tril", "triu", "diag_embed", "im2col", "channel_shuffle"),
    *("pixel_shuffle", "pixel_unshuffle", "slice_backward", "select_backward", "diagonal_backward"),
    *(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)),
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
):
    RULES[_name] = _moving(0)
for _name in ("slice_scatter", "select_scatter", "diagonal_scatter"):
    RULES[_name] = _moving(0, 1)
RULES["masked_scatter"] = _moving(0, 2)


@rule("cat", "stack")
def _join(s: Step, tensors: Any, dim: int = 0) -> Quantity:
    return quantity.move(lambda *parts: s.op(parts, dim), *map(s, tensors))


@rule("constant_pad_nd")
def _pad(s: Step, x: Tensor, pad: Any, value: float = 0) -> Quantity:
    return quantity.move(lambda a: s.op(a, pad), s(x), value=s.op(s(x).value, pad, value))


# Elementwise steps.


def _scaled(s: Step, x: Any, alpha: float) -> Quantity:
    return s(x) if alpha == 1 else elementwise.multiply(s(x), s(alpha))


def _function(name: str, s: Step, x: Tensor) -> Quantity:
    return elementwise.function(name, getattr(torch, name, None) or s.op, s(x))


def _stepped(s: Step, x: Tensor, **kwargs: Any) -> Quantity:
    return jumps.stepped(s(x), lambda a: s.op(a, **kwargs))


def _compare(name: str, s: Step, a: Any, b: Any) -> Quantity:
    return jumps.compare(name, s(a), s(b))


def _logical(s: Step, *operands: Tensor) -> Quantity:
    return jumps.at_corners(
        lambda *parts: s.op(*parts).double(), *(jumps.truth_of(s(x)) for x in operands)
    )


def _classify(s: Step, x: Tensor) -> Quantity:
    return replace(quantity.result_of(s.op(s(x).value).double(), s(x)), step=None)


RULES.update({name: functools.partial(_function, name) for name in elementwise.ACCURACY})
RULES.update(
    {name: functools.partial(_compare, name) for name in ["lt", "le", "gt", "ge", "eq", "ne"]}
)
RULES.update(dict.fromkeys(["floor", "ceil", "round", "trunc", "sign", "sgn"], _stepped))
RULES.update({f"logical_{name}": _logical for name in ("and", "or", "xor", "not")})
RULES.update(dict.fromkeys(["isnan", "isinf", "isposinf", "isneginf", "signbit"], _classify))
RULES.update(
    add=lambda s, a, b, alpha=1: elementwise.add(s(a), _scaled(s, b, alpha)),
    sub=lambda s, a, b, alpha=1: elementwise.subtract(s(a), _scaled(s, b, alpha)),
    rsub=lambda s, a, b, alpha=1: elementwise.subtract(s(b), _scaled(s, a, alpha)),
    mul=lambda s, a, b: elementwise.multiply(s(a), s(b)),
    neg=lambda s, a: elementwise.negative(s(a)),
    abs=lambda s, a: elementwise.absolute(s(a)),
    exp=lambda s, a: elementwise.exp(s(a)),
    sigmoid=lambda s, a: elementwise.sigmoid(s(a)),
    rsqrt=lambda s, a: elementwise.smooth(s(a), torch.rsqrt, has_pole=True, inner_steps=1),
    reciprocal=lambda s, a: elementwise.smooth(s(a), torch.reciprocal, has_pole=True),
    pow=lambda s, a, b: elementwise.power(s(a), s(b)),
    atan2=lambda s, a, b: elementwise.binary(torch.atan2, s(a), s(b)),
    hypot=lambda s, a, b: elementwise.binary(torch.hypot, s(a), s(b)),
    floor_divide=lambda s, a, b: _divide(s, a, b, rounding_mode="floor"),
    remainder=lambda s, a, b: jumps.remainder(s(a), s(b), torch.floor),
    fmod=lambda s, a, b: jumps.remainder(s(a), s(b), torch.trunc),
    maximum=lambda s, a, b: jumps.maximum(s(a), s(b)),
    minimum=lambda s, a, b: jumps.minimum(s(a), s(b)),
    fmax=lambda s, a, b: jumps.maximum(s(a), s(b), skips_nan=True),
    fmin=lambda s, a, b: jumps.minimum(s(a), s(b), skips_nan=True),
    relu=lambda s, a: jumps.maximum(s(a), s(0)),
    clamp=lambda s, a, min=None, max=None: jumps.clamp(s(a), s.optional(min), s.optional(max)),
    clamp_min=lambda s, a, low: jumps.maximum(s(a), s(low)),
    clamp_max=lambda s, a, high: jumps.minimum(s(a), s(high)),
    where=lambda s, condition, a, b: jumps.where(s(condition), s(a), s(b)),
    masked_fill=lambda s, a, mask, value: jumps.where(s(mask), s(value), s(a)),
)


@rule("div")
def _divide(s: Step, a: Any, b: Any, rounding_mode: str | None = None) -> Quantity:
    quotient = elementwise.divide(s(a), s(b))
    return jumps.stepped(quotient, getattr(torch, rounding_mode)) if rounding_mode else quotient


@rule("frexp")
def _frexp(s: Step, x: Tensor) -> tuple[Quantity, Quantity]:
    size = elementwise.absolute(s(x))
    exponent = jumps.stepped(size, lambda a: a.frexp().exponent.double())
    scale = jumps.stepped(size, lambda a: (-a.frexp().exponent.double()).exp2())
    return elementwise.multiply(s(x), scale), exponent


@rule("silu")
def _silu(s: Step, x: Tensor) -> Quantity:
    return elementwise.multiply(s(x), elementwise.sigmoid(s(x)))


# Reductions.


def _axes(q: Quantity, dim: Any) -> tuple[int, ...]:
    return sums.axes_of(q, None if dim == [] else dim)


def _reducing(reduce: Callable[..., Quantity]) -> Rule:
    def run(s: Step, x: Tensor, dim: Any = None, keepdim: bool = False, **kwargs: Any) -> Quantity:
        return reduce(s(x), _axes(s(x), dim))

    return run


def _product(q: Quantity, axes: Any) -> Quantity:
    def multiplied(a: Tensor) -> Tensor:
        return functools.reduce(lambda a, d: a.prod(d, keepdim=True), axes, a)

    return sums.product_of(q, multiplied, lambda a: a.sum(axes, keepdim=True))


RULES.update(
    sum=_reducing(sums.total),
    mean=_reducing(sums.mean),
    prod=_reducing(_product),
    logsumexp=_reducing(sums.logsumexp),
    amax=_reducing(lambda q, axes: sums.extreme(q, axes, True)),
    amin=_reducing(lambda q, axes: sums.extreme(q, axes, False)),
    any=_reducing(lambda q, axes: sums.extreme(jumps.truth_of(q), axes, True)),
    all=_reducing(lambda q, axes: sums.extreme(jumps.truth_of(q), axes, False)),
    cumsum=lambda s, x, dim, **_: sums.linear(s(x), lambda a: a.cumsum(dim), overlap=1),
    cumprod=lambda s, x, dim, **_: sums.product_of(
        s(x), lambda a: a.cumprod(dim), lambda a: a.cumsum(dim)
    ),
)


@rule("var", "var_mean", "std", "std_mean")
def _variance(s: Step, x: Tensor, dim: Any = None, correction: Any = None, **_: Any) -> Any:
    found, mean = sums.variance(s(x), _axes(s(x), dim), 1 if correction is None else correction)
    if "std" in s.op.__name__:
        found = elementwise.function("sqrt", torch.sqrt, found)
    return found, mean


@rule("_softmax", "_safe_softmax", "_log_softmax")
def _softmax(s: Step, x: Tensor, dim: int, *args: Any, **kwargs: Any) -> Quantity:
    axes = _axes(s(x), dim)
    top = sums.shift_of(s(x), axes)
    shifted = elementwise.subtract(s(x), top)
    powers = elementwise.exp(shifted)
    total = sums.total(powers, axes)
    if "log" in s.op.__name__:
        logarithm = elementwise.function("log", torch.log, total)
        result = elementwise.subtract(shifted, logarithm)
        # A kernel may add the maximum to the logarithm first, as when it keeps a row's logsumexp.
        result.errors += sums.error_of_adding(top, logarithm)
    else:
        if "safe" in s.op.__name__:
            total = replace(total, value=torch.where(total.value == 0, 1.0, total.value))
        result = elementwise.divide(powers, total)
    is_infinite = s(x).value.isposinf()
    if not s(x).is_finite and is_infinite.any():  # the maximum is subtracted from itself
        result.value = result.value.masked_fill(is_infinite.any(dim, keepdim=True), math.nan)
        result = replace(result)
    return result


@rule("max", "min", "argmax", "argmin")
def _best(s: Step, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    name = s.op.overloadpacket.__name__
    if dim is None and not name.startswith("arg"):
        return sums.extreme(s(x), _axes(s(x), None), name == "max")
    found = choices.best_of(s.tracer.choices, s(x), dim, name.endswith("max"))
    return found[1] if name.startswith("arg") else found


@rule("cummax")
def _running_maximum(s: Step, x: Any, dim: int) -> tuple[Quantity, Quantity]:
    q = x if isinstance(x, Quantity) else s(x)
    places = q.value.cummax(dim).indices
    picked = quantity.move(lambda a: a.gather(dim, places), q)
    return jumps.widen(picked, lambda a: a.cummax(dim).values, q), Quantity(
        q.model, places.double()
    )


@rule("cummin")
def _running_minimum(s: Step, x: Tensor, dim: int) -> tuple[Quantity, Quantity]:
    values, places = _running_maximum(s, elementwise.negative(s(x)), dim)
    return elementwise.negative(values), places


@rule("sort")
def _sort(s: Step, x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    count = x.shape[dim] if x.ndim else 1
    return choices.ranked(s.tracer.choices, s(x), dim, count, descending, bool(stable))


@rule("topk")
def _topk(
    s: Step, x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> Any:
    return choices.ranked(
        s.tracer.choices, s(x), dim, k, largest, unordered=[] if sorted else [(0, k)]
    )


@rule("searchsorted")
def _search(s: Step, edges: Tensor, x: Any, **options: Any) -> Quantity:
    found = s(x)
    if (radius := s(edges).errors.radius(jumps.TIE)) is not None:
        found = replace(found, errors=found.errors + quantity.Errors(radius.max()))
    return jumps.stepped(
        found, lambda a: s.op(s(edges).value.contiguous(), a.contiguous(), **options).double()
    )


RULES["bucketize"] = lambda s, x, edges, **options: _search(
    replace(s, op=torch.searchsorted), edges, x, **options
)


@rule("histc", "_unique2", "unique_consecutive", "unique_dim")
def _of_exact_values(s: Step, x: Tensor, *args: Any, **kwargs: Any) -> tuple[Quantity, ...]:
    if s(x).errors.arithmetic is not None:
        raise UnmodelledStep(f"{s.op.overloadpacket} on computed values")
    return tuple(map(s, s.results))


@rule("logcumsumexp")
def _running_logsumexp(s: Step, x: Tensor, dim: int) -> Quantity:
    top = sums.shift_of(s(x), _axes(s(x), dim))
    powers = elementwise.exp(elementwise.subtract(s(x), top))
    total = sums.linear(powers, lambda a: a.cumsum(dim), overlap=1)
    result = elementwise.add(elementwise.function("log", torch.log, total), top)
    return replace(result, value=s(x).value.logcumsumexp(dim))


# Stores and sums into chosen places.


def _in_any_order(result: Quantity, values: Tensor, chosen: Callable[[Tensor], Tensor]) -> Quantity:
    """Of several stores to one place, any may come last. `chosen` reads each store's place."""
    if not result.model.bounds:
        return result
    lost = (chosen(result.value) - values).abs().nan_to_num(0.0, posinf=1e300)
    if lost.any():
        gaps = result.value.new_zeros(result.value.numel())
        places = chosen(torch.arange(len(gaps), device=gaps.device).view(result.shape))
        gaps.scatter_reduce_(0, places.flatten(), lost.reshape(-1), "amax")
        result.errors += quantity.Errors(carried=errors.jumping(gaps.view(result.shape)))
    return result


@rule("index_copy")
def _index_copy(s: Step, x: Tensor, dim: int, index: Tensor, source: Tensor) -> Quantity:
    result = _moving(0, 3)(s, x, dim, index, source)
    return _in_any_order(result, s(source).value, lambda a: a.index_select(dim, index))


@rule("index_add")
def _index_add(s: Step, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1) -> Any:
    return sums.accumulate(s(x), _scaled(s, source, alpha), lambda a, b: a.index_add(dim, index, b))


@rule("index_put", "_unsafe_index_put")
def _index_put(s: Step, x: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Any:
    def apply(a: Tensor, b: Tensor) -> Tensor:
        return aten.index_put(a.contiguous(), indices, b, accumulate)

    if accumulate:
        return sums.accumulate(s(x), s(values), apply)
    result, stored = quantity.move(apply, s(x), s(values)), s(values).value
    while stored.ndim > 0 and len(stored) == 1:  # a store drops leading dims of size 1
        stored = stored[0]
    return _in_any_order(result, stored, lambda a: aten.index(a, indices))


@rule("scatter", "scatter_add", "scatter_reduce")
def _scatter(
    s: Step,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Quantity:
    given = s(source)
    given = given if isinstance(source, torch.Tensor) else quantity.broadcast(given, index.shape)
    reduce = "sum" if reduce == "add" or "scatter_add" in s.op.__name__ else reduce

    def apply(a: Tensor, b: Tensor, how: str | None = reduce) -> Tensor:
        if how is None:
            return a.contiguous().scatter(dim, index, b)
        return a.contiguous().scatter_reduce(dim, index, b, how, include_self=include_self)

    if reduce is None:
        stored = given.value[tuple(map(slice, index.shape))] if given.shape else given.value
        result = quantity.move(apply, s(x), given)
        return _in_any_order(result, stored, lambda a: a.gather(dim, index))
    if reduce in ("sum", "mean"):
        total = sums.accumulate(s(x), given, lambda a, b: apply(a, b, "sum"))
        if reduce == "sum":
            return total
        count = apply(torch.ones_like(s(x).value), torch.ones_like(given.value), "sum")
        return elementwise.divide(total, Quantity(total.model, count))
    if reduce not in ("amax", "amin"):
        raise UnmodelledStep(f"{s.op.overloadpacket} with reduce={reduce!r}")
    result = Quantity(given.model, apply(s(x).value, given.value), step=given.step)
    result.unrounded = given.unrounded or s(x).unrounded
    return jumps.widen(result, apply, s(x), given)


@rule("embedding_dense_backward")
def _embedding_backward(s: Step, dy: Tensor, *args: Any) -> Quantity:
    if args[-1]:
        raise UnmodelledStep("an embedding with scale_grad_by_freq")
    return sums.linear(s(dy), lambda a: s.op(a.contiguous(), *args))


def _summing(s: Step, x: Tensor, *args: Any, **kwargs: Any) -> Quantity:
    """For an op whose results are sums, or means with positive weights, of its first argument."""
    rest = [a.double() if isinstance(a, torch.Tensor) else a for a in args]
    is_mean = s.op.overloadpacket.__name__.endswith(("pool2d", "pool3d"))
    return sums.weighted(s(x), lambda a: s.op(a.contiguous(), *rest, **kwargs), is_mean)


for _name in (*(f"{kind}avg_pool{rank}d" for kind in ("", "_adaptive_") for rank in (2, 3)),):
    RULES[_name] = RULES[_name + "_backward"] = _summing
for _name in ("col2im", "unfold_backward", *(f"upsample_nearest{n}d_backward" for n in (1, 2, 3))):
    RULES[_name] = _summing


# Sums of products.

RULES.update(dict.fromkeys(["mm", "bmm", "mv", "dot"], lambda s, a, b, *_: sums.matmul(s(a), s(b))))
RULES["_int_mm"] = RULES["mm"]


@rule("addmm", "baddbmm", "addmv")
def _add_product(
    s: Step, c: Tensor, a: Tensor, b: Tensor, *_: Any, beta: Any = 1, alpha: Any = 1
) -> Any:
    product = quantity.reshape(sums.matmul(s(a), s(b)), s.results[0].shape)
    product = product if alpha == 1 else elementwise.multiply(product, s(alpha))
    return product if beta == 0 else elementwise.add(product, _scaled(s, c, beta))


@rule("convolution")
def _convolution(s: Step, x: Tensor, weight: Tensor, bias: Any, *options: Any) -> Quantity:
    transposed, groups = options[3], options[5]
    count = weight.numel() / (weight.shape[1] * groups if transposed else weight.shape[0])
    y = sums.bilinear(s(x), s(weight), lambda a, b: s.op(a, b, None, *options), count)
    if bias is None:
        return y
    return elementwise.add(y, quantity.reshape(s(bias), (len(bias), *[1] * (x.ndim - 2))))


@rule("convolution_backward")
def _convolution_backward(s: Step, dy: Tensor, x: Tensor, weight: Tensor, *options: Any) -> Any:
    *options_list, wanted = options

    def gradient(which: int, g: Tensor, a: Tensor, b: Tensor) -> Tensor:
        mask = [which == 0, which == 1, False]
        return s.op(g.contiguous(), a.contiguous(), b.contiguous(), *options_list, mask)[which]

    found: list[Quantity | None] = [None, None, None]
    if wanted[0]:
        count = weight.numel() / x.shape[1]
        found[0] = sums.bilinear(
            s(dy), s(weight), lambda g, b: gradient(0, g, s(x).value, b), count
        )
    if wanted[1]:
        count = max(dy.numel() / dy.shape[1], x.numel() / x.shape[1])
        found[1] = sums.bilinear(
            s(dy), s(x), lambda g, a: gradient(1, g, a, s(weight).value), count
        )
    if wanted[2]:
        found[2] = sums.total(s(dy), [d for d in range(dy.ndim) if d != 1])
    return tuple(found)
