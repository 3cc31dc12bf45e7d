"""Any other call of an ATen op, in the form that `samebits.aten_op` takes."""

from __future__ import annotations

import math
from typing import Any

import torch

from .layouts import layout_of
from .ops import Op

Named = dict[str, Any]

DTYPES = {"f64", "f32", "f16", "bf16", "e4m3", "e5m2", "i64", "i32", "i8", "u8", "bool"}
CASE_DTYPES = ("f64", "f32", "f16", "bf16")
MOST_TENSORS, MOST_SIZES, MOST_PARAMS, MOST_DIMS = 20, 8, 12, 8
# Where a tensor lies is the plugin's choice.
PLACEMENT = {"device", "layout", "non_blocking", "pin_memory"}
ELEMENTWISE = {"_to_copy", "clone", "copy_", "fill_", "zero_", "ones_like", "zeros_like"}
# These stay valid when their integers are drawn anew, from the range that the call's own had. With
# others, offsets would be out of order, or writes would collide.
TAKE_ANY_INTEGERS = {
    "all", "any", "argmax", "cat", "constant_pad_nd", "cumsum", "embedding", "embedding_backward",
    "embedding_dense_backward", "flip", "gather", "index", "index_select", "masked_fill",
    "masked_fill_", "max", "min", "nll_loss2d_backward", "nll_loss2d_forward", "nll_loss_backward",
    "nll_loss_forward", "repeat", "scatter_add", "scatter_add_", "scatter_reduce",
    "scatter_reduce_", "stack", "sum", "tril", "triu",
}  # fmt: skip


class Inexpressible(Exception):
    pass


def need(condition: object) -> None:
    if not condition:
        raise Inexpressible


class AtenCall:
    """It is made before the call, which may change its inputs, and finished after."""

    def __init__(self, op: Op, arguments: Named) -> None:
        tags = op.func.tags
        need(not op.custom and "out" not in arguments)
        need(torch.Tag.nondeterministic_seeded not in tags)
        need(torch.Tag.dynamic_output_shape not in tags or op.short == "index")
        self.op = op
        # An elementwise op takes any shape, so its dims get names, and triage can shrink them.
        self.is_elementwise = (
            torch.Tag.pointwise in tags or op.short in ELEMENTWISE or "_foreach_" in op.short
        )
        self.takes_integers = (
            self.is_elementwise or op.short in TAKE_ANY_INTEGERS or arguments.get("accumulate")
        )
        self.tensors: Named = {}
        self.params: dict[str, float] = {}
        self.sizes: dict[int, str] = {}
        self.inplace: list[str] = []
        self.arguments = {
            name: self.encoded(name, value, name in op.written)
            for name, value in arguments.items()
            if name not in PLACEMENT
        }
        need(self.tensors and len(self.params) <= MOST_PARAMS)
        dtypes = [layout_of(tensor).dtype for tensor in self.tensors.values()]
        self.dtype = next((dtype for dtype in dtypes if dtype in CASE_DTYPES), "f32")
        self.inputs = {n: self.described(t) | self.range_of(t) for n, t in self.tensors.items()}

    def encoded(self, name: str, value: Any, written: bool) -> Any:
        if isinstance(value, (list, tuple)):
            numbered = [f"{name}_{i}" for i in range(len(value))] if len(value) > 1 else [name]
            return [self.encoded(each, item, written) for each, item in zip(numbered, value)]
        if isinstance(value, torch.Tensor):
            self.tensors[name] = value
            self.inplace += [name] * written
        elif isinstance(value, float) and math.isfinite(value):
            self.params[name] = value
        elif isinstance(value, float):
            return {"float": repr(value)}
        elif isinstance(value, (torch.dtype, torch.memory_format)):
            return {"torch": str(value).removeprefix("torch.")}
        else:
            need(value is None or isinstance(value, (int, str)))
            return value
        return {"name": name}

    def described(self, tensor: Any) -> Named:
        layout = layout_of(tensor)
        need(layout.dtype in DTYPES and len(layout.shape) <= MOST_DIMS)
        shape = [
            self.sizes.setdefault(size, f"N{len(self.sizes)}")
            if self.is_elementwise and size > 1
            else size
            for size in layout.shape
        ]
        return {"shape": shape, **({"dtype": layout.dtype} if layout.dtype != self.dtype else {})}

    def range_of(self, tensor: Any) -> Named:
        """Keeps a square root's input positive, and an index within its table."""
        if tensor.dtype == torch.bool:
            need(self.takes_integers and self.op.short != "index" and "put" not in self.op.short)
            return {}
        if tensor.is_floating_point():
            is_known = tensor.numel() > 0 and tensor.element_size() > 1
            return {"positive": True} if is_known and tensor.min().item() >= 0 else {}
        need(self.takes_integers)
        low, high = (end.item() for end in tensor.aminmax()) if tensor.numel() else (0, 0)
        need(max(-low, high) < 1 << 53)
        # A label below 0 is one to ignore, and the numbers between are no labels.
        low = max(low, 0) if "nll_loss" in self.op.short else low
        return {"low": low, "high": max(low, high)}

    def definition(self, results: list[tuple[int, Any]]) -> Named:
        """`results` has the new tensors that the call returned, with their places."""
        outputs = {
            f"result{place or ''}": {"place": place, **self.described(tensor)}
            for place, tensor in results
        }
        count = len(self.inputs) + len(outputs) + len(self.inplace)
        need(len(outputs) == len(results) and not outputs.keys() & self.inputs.keys())
        need(len(self.inputs) < count <= MOST_TENSORS and len(self.sizes) <= MOST_SIZES)
        return {
            "op": self.op.name.removeprefix("aten."),
            "arguments": self.arguments,
            "inputs": self.inputs,
            "outputs": outputs,
            "params": list(self.params),
            "inplace": self.inplace,
        }
