"""The calls that are cases of samebits' built-in ops. Each function takes a call's arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

Named = dict[str, Any]


class BuiltIn(NamedTuple):
    op: str
    like: Any  # a tensor with the case's shape and dtype
    params: Named
    inputs: Named  # those of the case's that the call has


def math_of(x: Any, library: Any) -> Named:
    narrowed = x.is_cuda and x.dtype == torch.float32 and library.fp32_precision == "tf32"
    return {"math": "tf32"} if narrowed else {}


def matmul(name: str, a: Named) -> list[BuiltIn]:
    x, weight = a["self"], a["mat2"]
    params = {"n": weight.shape[-1], **math_of(x, torch.backends.cuda.matmul)}
    return [BuiltIn("matmul", x, params, {"x": x, "weight": weight})] * ("out_dtype" not in a)


def softmax(name: str, a: Named) -> list[BuiltIn]:
    op, params = name.strip("_").removesuffix("_data"), {"dims": a["dim"]}
    if "grad_output" in a:
        dy = a["grad_output"]
        return [BuiltIn(op, dy, params, {"dy": dy})] * (a["input_dtype"] == dy.dtype)
    return [BuiltIn(op, a["self"], params, {"x": a["self"]})] * (not a["half_to_float"])


def reduce(name: str, a: Named) -> list[BuiltIn]:
    x = a["self"]
    params = {"kind": name.removeprefix("a"), **({"dims": a["dim"]} if a.get("dim") else {})}
    return [BuiltIn("reduce", x, params, {"x": x})] * (a.get("dtype") in (None, x.dtype))


def index_add(name: str, a: Named) -> list[BuiltIn]:
    params = {"dims": a["dim"], "count": a["index"].numel()}
    inputs = {"x": a["self"], "index": a["index"], "source": a["source"]}
    return [BuiltIn("index_add", a["self"], params, inputs)] * (a["alpha"] == 1)


def each_dim(values: Any, rank: int) -> list[int]:
    sizes: list[int] = [values] if isinstance(values, int) else list(values)
    return sizes * rank if len(sizes) == 1 else sizes


def conv(name: str, a: Named) -> list[BuiltIn]:
    """The case leaves out the bias."""
    x, weight = a["input"], a["weight"]
    if a["transposed"]:
        return []
    rank = x.dim() - 2
    params = {
        "out_channels": weight.shape[0],
        "kernel": list(weight.shape[2:]),
        "stride": each_dim(a["stride"], rank),
        "pads": each_dim(a["padding"], rank),
        "dilation": each_dim(a["dilation"], rank),
        "groups": a["groups"],
        **math_of(x, torch.backends.cudnn.conv),
    }
    if "grad_output" not in a:
        return [BuiltIn("conv", x, params, {"x": x, "weight": weight})]
    inputs = {"x": x, "weight": weight, "dy": a["grad_output"]}
    ops = zip(("conv_backward_data", "conv_backward_filter"), a["output_mask"])
    return [BuiltIn(op, x, params, inputs) for op, wanted in ops if wanted]


def directed(op: str, x: Any, params: Named, inputs: Named, a: Named) -> list[BuiltIn]:
    """The forward op, or its backward op if the call has a gradient."""
    dy = next((a[key] for key in ("grad_output", "grad_out", "grad_out_") if key in a), None)
    if dy is None:
        return [BuiltIn(op, x, params, inputs)]
    return [BuiltIn(f"{op}_backward", x, params, {**inputs, "dy": dy})]


def pool(name: str, a: Named) -> list[BuiltIn]:
    x, (op, _, rest) = a["self"], name.strip("_").partition("pool")
    rank = int(rest[0])
    if x.dim() != rank + 2 or a.get("divisor_override"):
        return []
    if op.startswith("adaptive"):
        size = a["output_size"] if "output_size" in a else a["grad_output"].shape[2:]
        params = {"output_size": each_dim(size, rank)}
    else:
        params = {
            "kernel": each_dim(a["kernel_size"], rank),
            "stride": each_dim(a["stride"] or a["kernel_size"], rank),
            "pads": each_dim(a["padding"], rank),
            "dilation": each_dim(a.get("dilation", 1), rank),
            **{key: a[key] for key in ("ceil_mode", "count_include_pad") if key in a},
        }
    return directed(f"{op}pool", x, params, {"x": x}, a)


def norm(name: str, a: Named) -> list[BuiltIn]:
    x = a["input"]
    params: Named = {"dims": list(range(-len(a["normalized_shape"]), 0))}
    params |= {"eps": a["eps"]} if a.get("eps") is not None else {}
    inputs = {"x": x, "weight": a["weight"], "bias": a.get("bias")}
    return directed("rms_norm" if "rms" in name else "layer_norm", x, params, inputs, a)


def batch_norm(name: str, a: Named) -> list[BuiltIn]:
    params = {
        "training": a.get("training", a.get("train", True)),
        "momentum": a.get("momentum", a.get("exponential_average_factor", 0.1)),
        "eps": a.get("eps", a.get("epsilon")),
    }
    inputs = {key: a.get(key) for key in ("weight", "bias", "running_mean", "running_var")}
    return directed("batch_norm", a["input"], params, {"x": a["input"], **inputs}, a)


def attention(name: str, a: Named) -> list[BuiltIn]:
    q, k, v = a["query"], a["key"], a["value"]
    bias = a.get("attn_bias", a.get("attn_mask"))
    if a["dropout_p"] or q.dim() != 4 or v.shape != k.shape:
        return []
    params = {"kv_len": k.shape[2], "kv_heads": k.shape[1], "causal": a["is_causal"]}
    if a["scale"] is not None and not math.isclose(a["scale"], q.shape[3] ** -0.5):
        params["scale"] = a["scale"]
    if bias is not None:
        params["has_bias"], bias = True, bias.expand(*q.shape[:3], k.shape[2])
    return directed("attention", q, params, {"q": q, "k": k, "v": v, "bias": bias}, a)


def dropout(name: str, a: Named) -> list[BuiltIn]:
    if "grad_output" in a:
        dy, p = a["grad_output"], round(1 - 1 / a["scale"], 9) if a["scale"] else 1
        return [BuiltIn("dropout_backward", dy, {"p": p}, {"dy": dy})]
    params = {"p": 0 if a["train"] is False else a["p"]}
    return [BuiltIn("dropout", a["input"], params, {"x": a["input"]})]


def with_backward(*names: str) -> list[str]:
    return [name + ending for name in names for ending in ("", "_backward")]


FAMILIES: dict[Callable[[str, Named], list[BuiltIn]], list[str]] = {
    matmul: ["mm", "bmm"],
    softmax: ["_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data"],
    reduce: ["sum", "mean", "amax", "amin"],
    index_add: ["index_add", "index_add_"],
    conv: with_backward("convolution"),
    pool: with_backward(
        *(f"max_pool{n}d_with_indices" for n in (2, 3)),
        *(f"{op}{n}d" for op in ("avg_pool", "_adaptive_avg_pool") for n in (2, 3)),
        *(f"adaptive_max_pool{n}d" for n in (2, 3)),
    ),
    norm: with_backward("native_layer_norm", "_fused_rms_norm"),
    batch_norm: with_backward("native_batch_norm", "cudnn_batch_norm"),
    attention: with_backward(
        *(f"_scaled_dot_product_{kind}_attention" for kind in ("flash", "efficient", "cudnn")),
        "_scaled_dot_product_flash_attention_for_cpu",
    ),
    dropout: with_backward("native_dropout"),
}
FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names}
DTYPES = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def built_in_cases(name: str, arguments: Named) -> list[BuiltIn]:
    found = FAMILY_OF[name](name, arguments) if name in FAMILY_OF else []
    return [
        case
        for case in found
        if case.like.dtype in DTYPES and case.like.dim() > 0
        # PyTorch lets these through, and a case file with one of them would not load.
        if case.params.get("eps", 0) >= 0 and 0 <= case.params.get("momentum", 0) <= 1
    ]
