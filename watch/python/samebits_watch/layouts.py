"""Where a tensor's elements lie."""

from __future__ import annotations

import math
import struct
from typing import Any

import torch

# As in watch/digest/digest.h.
RANK, RUN = 8, 8
DTYPE_NAMES = {
    "bfloat16": "bf16", "float16": "f16", "float32": "f32", "float64": "f64",
    "float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2", "int8": "i8", "int16": "i16", "int32": "i32",
    "int64": "i64", "uint8": "u8",
}  # fmt: skip
INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Unsupported(Exception):
    """Its text names a kind of call that cannot be examined."""


class Layout:
    def __init__(self, tensor: Any) -> None:
        if tensor.layout != torch.strided or tensor.is_quantized:
            raise Unsupported("calls on sparse, nested or quantized tensors")
        self.device: str = tensor.device.type
        if self.device not in ("cpu", "cuda", "meta"):
            raise Unsupported(f"calls on the device {self.device}")
        self.gpu: int = tensor.device.index if self.device == "cuda" else -1
        self.shape: list[int] = list(tensor.shape)
        self.strides: list[int] = list(tensor.stride())
        self.is_complex: bool = tensor.is_complex()
        name = str(tensor.dtype).removeprefix("torch.")
        self.dtype = DTYPE_NAMES.get(name, name)
        self.text = f"{self.dtype}{self.shape}"
        self.bytes: int = span(tensor) * tensor.element_size()
        self.is_dense = self.bytes == tensor.numel() * tensor.element_size()
        self.packed = self.pack(tensor.element_size())

    def pack(self, element_bytes: int) -> bytes:
        """An sb_digested without its address."""
        dims: list[list[int]] = []
        step = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides)):
            if dims and dims[-1][0] * dims[-1][1] == stride * element_bytes:
                dims[-1][0] *= size
            elif size != 1:
                dims.append([size, stride * element_bytes, step])
            step *= size
        if len(dims) > RANK:
            raise Unsupported(f"calls on tensors with over {RANK} dims that cannot be merged")
        dims = sorted(dims, key=lambda dim: dim[1] or math.inf) or [[1, 0, 1]]
        runs_in_row = -(-dims[0][0] // RUN)
        runs = runs_in_row * math.prod(dim[0] for dim in dims[1:])
        numbers = [number for dim in dims for number in dim] + [0] * 3 * (RANK - len(dims))
        return struct.pack(
            f"{4 + 3 * RANK}Q", element_bytes, len(dims), runs_in_row, runs, *numbers
        )


known: dict[tuple[Any, ...], Layout] = {}


def layout_of(tensor: Any) -> Layout:
    try:
        key = tensor.shape, tensor.stride(), tensor.dtype, tensor.device, tensor.layout
    except RuntimeError:
        raise Unsupported("calls on sparse, nested or quantized tensors") from None
    layout = known.get(key)
    if layout is None:
        layout = known[key] = Layout(tensor)
    return layout


def span(tensor: Any) -> int:
    """How many elements lie from its first to its last."""
    if tensor.numel() == 0:
        return 0
    return 1 + sum((int(n) - 1) * int(stride) for n, stride in zip(tensor.shape, tensor.stride()))


def view_of(storage: Any, dtype: Any, offset: int, shape: Any, strides: Any) -> Any:
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, offset, shape, strides)


def bits_of(tensor: Any) -> Any:
    """The same memory as integers. A last dim holds each element's one or two words."""
    size = min(tensor.element_size(), 8)
    words = tensor.element_size() // size
    strides = [stride * words for stride in tensor.stride()]
    offset = tensor.storage_offset() * words
    storage = tensor.untyped_storage()
    return view_of(storage, INTEGERS[size], offset, [*tensor.shape, words], [*strides, 1])
