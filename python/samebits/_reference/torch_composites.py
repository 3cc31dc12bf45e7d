"""The steps inside PyTorch's composite ops. Most come from PyTorch's own decompositions."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from .results import RandomStep, UnmodelledStep

Tensor = Any


def _max_pool(rank: int) -> Callable[..., Any]:
    def pool(
        x: Tensor,
        window: Any,
        stride: Any = (),
        padding: Any = (0,),
        dilation: Any = (1,),
        ceil_mode: bool = False,
    ) -> tuple[Tensor, Tensor]:
        options = [
            list(o) * (rank // len(o)) for o in (window, stride or window, padding, dilation)
        ]

        def windows(a: Tensor, fill: float) -> Tensor:
            for d, (size, step, pad, gap) in enumerate(zip(*options), a.ndim - rank):
                length, span = a.shape[d], (size - 1) * gap + 1
                count = (length + 2 * pad - span + (step - 1) * ceil_mode) // step + 1
                count -= (count - 1) * step >= length + pad
                pads = [0, 0] * (a.ndim - 1 - d) + [pad, pad + step]
                a = functional.pad(a, pads, value=fill).unfold(d, span, step)
                a = a.narrow(d, 0, count)[..., ::gap]
            return a.flatten(-rank)

        plane = x.shape[-rank:]
        places = windows(torch.arange(math.prod(plane), device=x.device).view(plane), 0)
        values, best = windows(x, -math.inf).max(-1)
        return values, places.expand(*values.shape, -1).gather(-1, best[..., None])[..., 0]

    return pool


def _max_pool_backward(rank: int) -> Callable[..., Any]:
    def backward(dy: Tensor, x: Tensor, *options: Any) -> Tensor:
        zeros = torch.zeros_like(x).flatten(-rank)
        return zeros.scatter_add(-1, options[-1].flatten(-rank), dy.flatten(-rank)).view(x.shape)

    return backward


def _softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    """Kernels take the logarithm of 1 + exp(x) as it stands, and so lose the far tail."""
    scaled = x * beta
    return torch.where(scaled > threshold, x, (1 + scaled.clamp(max=threshold).exp()).log() / beta)


def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    """Kernels often have no expm1, and so lose digits near 0."""
    below = ((x * input_scale).clamp(max=0).exp() - 1) * (alpha * scale)
    return torch.where(x > 0, x * scale, below)


def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if not left:
        return _solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    if upper:
        flipped = a.flip(-1, -2), b.flip(-2)
        return _solve_triangular(*flipped, upper=False, unitriangular=unitriangular).flip(-2)
    x = b.new_zeros(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:])
    for i in range(a.shape[-1]):
        row = b[..., i : i + 1, :]
        row = row - a[..., i : i + 1, :i] @ x[..., :i, :] if i else row
        x[..., i : i + 1, :] = row if unitriangular else row / a[..., i : i + 1, i : i + 1]
    return x


def _softmax_backward(dy: Tensor, y: Tensor, dim: int, dtype: Any) -> Tensor:
    weighted = dy * y
    total = weighted.sum(dim, keepdim=True)
    return weighted - y * total


def _scaled_mm(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Any = None, *_: Any, **__: Any
) -> Tensor:
    y = (a.float() @ b.float()) * scale_a * scale_b
    return y if bias is None else y + bias


def _kth(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return tuple(a.select(dim, k - 1) for a in torch.atleast_1d(x).topk(k, dim, largest=False))


def _median(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _median(x.flatten(), 0)[0]
    x = torch.atleast_1d(x)
    values, indices = _kth(x, (x.shape[dim] + 1) // 2, dim)
    return values.masked_fill(x.isnan().any(dim), math.nan), indices


def _upsample_backward(kind: str) -> Callable[..., Any]:
    """Each dim is resized by a matrix, which the forward op gives if it resizes an identity."""

    def backward(
        dy: Tensor,
        size: Any,
        shape: Any,
        align_corners: bool,
        scales_h: Any = None,
        scales_w: Any = None,
    ) -> Tensor:
        def matrix(old: int, new: int, scale: Any) -> Tensor:
            dtype = torch.promote_types(dy.dtype, torch.float32)
            identity = torch.eye(old, dtype=dtype, device=dy.device).view(1, old, old, 1)
            resize = getattr(torch.ops.aten, f"upsample_{kind}2d").default
            return resize(identity, [new, 1], align_corners, scale, None).reshape(old, new)

        rows, columns = map(matrix, shape[2:], size, (scales_h, scales_w))
        return rows @ dy.to(rows.dtype) @ columns.mT

    return backward


_OWN: dict[str, Callable[..., Any]] = {
    **{f"max_pool{rank}d_with_indices": _max_pool(rank) for rank in (2, 3)},
    **{f"max_pool{rank}d_with_indices_backward": _max_pool_backward(rank) for rank in (2, 3)},
    **{f"upsample_{k}2d_backward": _upsample_backward(k) for k in ("bilinear", "bicubic")},
    "softplus": _softplus,
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "linalg_solve_triangular": _solve_triangular,
    "_softmax_backward_data": _softmax_backward,
    "_scaled_mm": _scaled_mm,
    "median": _median,
    "kthvalue": _kth,
}


def steps_of(op: Any, name: str) -> Callable[..., Any] | None:
    if op.namespace != "aten":
        return None
    return _OWN.get(name) or decomposition_table.get(op)


def for_each(name: str, args: Any, kwargs: Any) -> list[Tensor] | None:
    """A `_foreach` op, as optimisers use them: the same step on each tensor of some lists."""
    count = next(len(a) for a in args if isinstance(a, (list, tuple)))
    stem, ending = name.rstrip("_"), "_" * name.endswith("_")
    stem = {"maximum": "clamp_min", "minimum": "clamp_max"}.get(stem, stem)
    step = getattr(torch.ops.aten, "linalg_vector_norm" if stem == "norm" else stem + ending, None)
    if step is None:
        raise UnmodelledStep(f"aten._foreach_{name}")
    results = []
    for i in range(count):
        own, options = [a[i] if isinstance(a, (list, tuple)) else a for a in args], dict(kwargs)
        if stem in ("addcmul", "addcdiv") and len(own) > 3:
            value = own.pop()
            options["value"] = value[i].item() if isinstance(value, torch.Tensor) else value
        if stem == "norm" and len(own) > 2:
            options["dtype"] = own.pop()
        results.append(step(*own, **options))
    return None if ending else results


def _parts(z: Any) -> tuple[Any, Any]:
    if not isinstance(z, torch.Tensor):
        return z.real, z.imag or None
    if not z.is_complex():
        return z, None
    real, imaginary = torch.view_as_real(z.conj() if z.is_conj() else z).unbind(-1)
    return real, -imaginary if z.is_conj() else imaginary


def _joined(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def _complex_product(x: Any, y: Any) -> Tensor:
    (a, b), (c, d) = _parts(x), _parts(y)
    if b is None or d is None:
        return _joined(a * c, a * d if b is None else b * c)
    return _joined(a * c - b * d, a * d + b * c)


def on_complex(op: Any, name: str, args: Any, kwargs: Any) -> Tensor:
    """The few steps on complex numbers that rotary embeddings take, as steps on their parts."""
    if name == "mul":
        return _complex_product(*args)
    if name == "polar":
        return _joined(args[0] * args[1].cos(), args[0] * args[1].sin())
    if name == "complex":
        return _joined(*args)
    if (
        name == "_to_copy"
        and args[0].is_complex()
        and kwargs.get("dtype", args[0].dtype).is_complex
    ):
        dtype = kwargs.get("dtype", args[0].dtype).to_real()
        return _joined(*(op(part, **{**kwargs, "dtype": dtype}) for part in _parts(args[0])))
    if name in (
        "clone",
        "index",
        "index_select",
        "sum",
        "neg",
        "slice_backward",
        "select_backward",
    ):
        return _joined(*(op(part, *args[1:], **kwargs) for part in _parts(args[0])))
    raise UnmodelledStep(f"{op.overloadpacket} on complex numbers")


class _Attention(torch.autograd.Function):  # type: ignore[misc]
    """Attention with the gradient that fused kernels compute, which reads the saved output."""

    @staticmethod
    def forward(context: Any, scores: Tensor, v: Tensor, seen: Tensor) -> Tensor:
        scores = scores if seen is None else scores.masked_fill(~seen, -math.inf)
        weights = torch.ops.aten._safe_softmax(scores, -1)
        y = weights.to(v.dtype) @ v
        context.save_for_backward(weights, v, y)
        return y

    @staticmethod
    def backward(context: Any, dy: Tensor) -> tuple[Tensor, Tensor, None]:
        weights, v, y = context.saved_tensors
        centre = (dy * y).sum(-1, keepdim=True)
        return weights * (dy @ v.mT - centre), weights.to(v.dtype).mT @ dy, None


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    if enable_gqa:
        key, value = (a.repeat_interleave(query.size(-3) // a.size(-3), -3) for a in (key, value))
    scores = (query @ key.mT) * (query.size(-1) ** -0.5 if scale is None else scale)
    seen = None
    if is_causal:
        seen = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).tril()
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        seen = attn_mask if seen is None else seen & attn_mask
    elif attn_mask is not None:
        scores = scores + attn_mask
    return _Attention.apply(scores, value, seen)


def _rms_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor = None, eps: Any = None
) -> Tensor:
    """PyTorch has other ops for this on each device."""
    x = input.to(torch.promote_types(input.dtype, torch.float32))
    count = 1 if isinstance(normalized_shape, int) else len(normalized_shape)
    mean_square = (x * x).mean(list(range(-count, 0)), keepdim=True)
    y = x * torch.rsqrt(mean_square + (torch.finfo(x.dtype).eps if eps is None else eps))
    return (y if weight is None else y * weight).to(input.dtype)


def _lstm(x: Tensor, state: Any, weights: Any, has_biases: bool, *options: Any) -> Any:
    """PyTorch has a fused op for this on each device."""
    layers, dropout, is_training, is_bidirectional, batch_first = options
    if dropout > 0 and is_training and layers > 1:
        raise RandomStep("an LSTM's dropout")
    x, ways = x.transpose(0, 1) if batch_first else x, 1 + is_bidirectional
    count, last = len(weights) // (layers * ways), []
    for layer in range(layers):
        outputs = []
        for way in range(ways):
            n = layer * ways + way
            own, h, c = weights[n * count : (n + 1) * count], state[0][n], state[1][n]
            biases, steps = own[2:4] if has_biases else (None, None), []
            for row in functional.linear(x.flip(0) if way else x, own[0], biases[0]):
                i, f, g, o = (row + functional.linear(h, own[1], biases[1])).chunk(4, -1)
                c = f.sigmoid() * c + i.sigmoid() * g.tanh()
                h = o.sigmoid() * c.tanh()
                h = functional.linear(h, own[-1]) if count % 2 else h  # a projection
                steps.append(h)
            outputs.append(torch.stack(steps[::-1] if way else steps))
            last.append((h, c))
        x = torch.cat(outputs, -1)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*last))


def _embedding_bag(input: Tensor, weight: Tensor, **options: Any) -> Tensor:
    """`functional.embedding_bag` passes on all its options, by name."""
    if options["max_norm"] is not None or options["scale_grad_by_freq"] or options["mode"] == "max":
        raise UnmodelledStep("embedding_bag with max_norm, scale_grad_by_freq or mode='max'")
    index, offsets = input.flatten(), options["offsets"]
    places = torch.arange(len(index), device=index.device)
    if input.ndim == 2:
        count, bags = len(input), places // input.shape[1]
    else:
        count = len(offsets) - options["include_last_offset"]
        bags = torch.searchsorted(offsets.long(), places, right=True) - 1
    kept = bags < count
    if options["padding_idx"] is not None:
        kept = kept & (index != options["padding_idx"] % len(weight))
    rows, bags = weight[index[kept]], bags[kept]
    if options["per_sample_weights"] is not None:
        rows = rows * options["per_sample_weights"].flatten()[kept][:, None]
    total = weight.new_zeros(count, weight.shape[1]).index_add(0, bags, rows)
    if options["mode"] == "sum":
        return total
    sizes = bags.new_zeros(count).index_add(0, bags, torch.ones_like(bags))
    return total / sizes.clamp(min=1)[:, None]


def _grid_sample(input: Tensor, grid: Tensor, **options: Any) -> Tensor:
    """Autograd follows the forward op's steps, since its backward op has no decomposition."""
    mode = ("bilinear", "nearest", "bicubic").index(options["mode"])
    padding = ("zeros", "border", "reflection").index(options["padding_mode"])
    steps = decomposition_table[torch.ops.aten.grid_sampler_2d.default]
    return steps(input, grid, mode, padding, bool(options["align_corners"]))


class Calls(TorchFunctionMode):  # type: ignore[misc]
    """Handles the calls that do not reach the dispatcher as the steps that they stand for."""

    def __init__(self, tracer: Any) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if call is functional.scaled_dot_product_attention:
            if kwargs.get("dropout_p", args[4] if len(args) > 4 else 0) > 0:
                raise RandomStep("attention's dropout")
            call = _attention if self.tracer else call
        elif self.tracer and call in (functional.rms_norm, torch.rms_norm):
            call = _rms_norm
        elif self.tracer and call is torch.lstm and not isinstance(args[1], torch.Tensor):
            call = _lstm
        elif self.tracer and call is functional.embedding_bag:
            call = _embedding_bag
        elif self.tracer and call is functional.grid_sample and args[0].ndim == 4:
            call = _grid_sample if any(a.requires_grad for a in args) else call
        elif self.tracer and call is torch.Tensor.tolist:
            return self._as_list(args[0])
        elif self.tracer and call in (torch.Tensor.numpy, torch.Tensor.__array__):
            raise UnmodelledStep("NumPy on a PyTorch tensor")
        elif self.tracer and call in (torch.Tensor.data_ptr, torch.Tensor.__dlpack__):
            raise UnmodelledStep("a tensor's address, as a Triton or CUDA kernel does")
        return call(*args, **kwargs)

    def _as_list(self, tensor: Tensor) -> Any:
        with torch.utils._python_dispatch._disable_current_modes():
            if tensor.is_floating_point():
                return self.tracer.read(tensor).value.tolist()
            return self.tracer.decided(tensor).tolist()


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Keeps compiled functions and fused attention from hiding their steps."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
