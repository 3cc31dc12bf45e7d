"""Each forward op, as a PyTorch user would write it. Gradients come from autograd."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

Named = dict[str, Any]
Forward = Callable[[Named, Named], Named]


def over_rows(function: Callable[[Any, int], Any], x: Any, dims: list[int]) -> Any:
    """PyTorch takes one dim, so several are merged first."""
    if len(dims) <= 1:
        return function(x, dims[0] if dims else 0)
    last = list(range(x.dim() - len(dims), x.dim()))
    moved = x.movedim(dims, last)
    return function(moved.flatten(last[0]), -1).reshape(moved.shape).movedim(last, dims)


def softmax(t: Named, p: Named) -> Named:
    return {"y": over_rows(torch.softmax, t["x"], p["dims"])}


def log_softmax(t: Named, p: Named) -> Named:
    return {"y": over_rows(torch.log_softmax, t["x"], p["dims"])}


def cross_entropy(t: Named, p: Named) -> Named:
    x = t["x"].movedim(p["dims"][0], min(1, t["x"].dim() - 1))
    loss = F.cross_entropy(x, t["labels"], reduction=p["reduction"], ignore_index=p["ignore_index"])
    return {"loss": loss}


def reduce(t: Named, p: Named) -> Named:
    kinds = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}
    return {"y": kinds[p["kind"]](t["x"], p["dims"], keepdim=True)}


def index_add(t: Named, p: Named) -> Named:
    return {"y": torch.index_add(t["x"], p["dims"][0], t["index"], t["source"])}


def spatial(name: str, x: Any) -> Any:
    return getattr(F, f"{name}{x.dim() - 2}d")


def begins(p: Named) -> Any:
    return p["pads"][: len(p["kernel"])]


def max_pool(t: Named, p: Named) -> Named:
    y, indices = spatial("max_pool", t["x"])(
        t["x"], p["kernel"], p["stride"], begins(p), p["dilation"], p["ceil_mode"], True
    )
    return {"y": y, "indices": indices}


def avg_pool(t: Named, p: Named) -> Named:
    y = spatial("avg_pool", t["x"])(
        t["x"], p["kernel"], p["stride"], begins(p), p["ceil_mode"], p["count_include_pad"]
    )
    return {"y": y}


def adaptive_max_pool(t: Named, p: Named) -> Named:
    return {"y": spatial("adaptive_max_pool", t["x"])(t["x"], p["output_size"])}


def adaptive_avg_pool(t: Named, p: Named) -> Named:
    return {"y": spatial("adaptive_avg_pool", t["x"])(t["x"], p["output_size"])}


def matmul(t: Named, p: Named) -> Named:
    return {"y": torch.matmul(t["x"], t["weight"])}


def conv(t: Named, p: Named) -> Named:
    y = spatial("conv", t["x"])(
        t["x"], t["weight"], None, p["stride"], begins(p), p["dilation"], p["groups"]
    )
    return {"y": y}


def attention(t: Named, p: Named) -> Named:
    q, k, bias, causal = t["q"], t["k"], t.get("bias"), p["causal"]
    if causal and bias is not None:  # PyTorch takes one or the other
        later = torch.ones(bias.shape[2:], dtype=torch.bool, device=q.device).triu(1)
        bias, causal = bias.masked_fill(later, -math.inf), False
    y = F.scaled_dot_product_attention(
        q, k, t["v"], bias, is_causal=causal, scale=p["scale"], enable_gqa=q.shape[1] != k.shape[1]
    )
    return {"y": y}


def dropout(t: Named, p: Named) -> Named:
    """The kernel behind F.dropout on CUDA. F.dropout itself skips it at p = 0."""
    if t["x"].is_cuda:
        torch.cuda.manual_seed(p["seed"])
    else:
        torch.default_generator.manual_seed(p["seed"])
    y, mask = torch.native_dropout(t["x"], p["p"], True)
    return {"y": y, "mask": mask}


def layer_norm(t: Named, p: Named) -> Named:
    weight = t["weight"]
    y, mean, rstd = torch.native_layer_norm(t["x"], weight.shape, weight, t["bias"], p["eps"])
    return {"y": y, "mean": mean, "rstd": rstd}


def rms_norm(t: Named, p: Named) -> Named:
    return {"y": F.rms_norm(t["x"], t["weight"].shape, t["weight"], p["eps"])}


def bias_dropout_add_layer_norm(t: Named, p: Named) -> Named:
    """PyTorch has no such op. These are its parts, in f32 at least, as in a fused kernel."""
    wide = torch.promote_types(t["x"].dtype, torch.float32)
    x, x_bias, residual, weight, bias = (
        t[name].to(wide) for name in ("x", "x_bias", "residual", "weight", "bias")
    )
    dropped = dropout({"x": x + x_bias}, p)
    y = F.layer_norm(dropped["y"] + residual, weight.shape, weight, bias, p["eps"])
    return {"y": y.to(t["x"].dtype), "mask": dropped["mask"]}


def batch_norm(t: Named, p: Named) -> Named:
    mean, var = t["running_mean"].clone(), t["running_var"].clone()
    y = F.batch_norm(
        t["x"], mean, var, t["weight"], t["bias"], p["training"], p["momentum"], p["eps"]
    )
    return {"y": y, "new_mean": mean, "new_var": var}


# Each op with the optional outputs that it gives, and the inputs that its backward op is for.
OPS: list[tuple[Forward, list[str], list[str]]] = [
    (softmax, [], ["x"]),
    (log_softmax, [], ["x"]),
    (cross_entropy, [], ["x"]),
    (reduce, [], []),
    (index_add, [], ["x", "source"]),
    (max_pool, ["indices"], ["x"]),
    (avg_pool, [], ["x"]),
    (adaptive_max_pool, [], ["x"]),
    (adaptive_avg_pool, [], ["x"]),
    (matmul, [], []),
    (conv, [], []),
    (attention, [], ["q", "k", "v"]),
    (dropout, ["mask"], ["x"]),
    (layer_norm, ["mean", "rstd"], ["x", "weight", "bias"]),
    (rms_norm, [], ["x", "weight"]),
    (bias_dropout_add_layer_norm, ["mask"], ["x", "x_bias", "residual", "weight", "bias"]),
    (batch_norm, ["new_mean", "new_var"], ["x", "weight", "bias"]),
]
OTHER_GRADIENTS = {"conv_backward_data": (conv, ["x"]), "conv_backward_filter": (conv, ["weight"])}
