"""The arrays that a reference is given."""

from __future__ import annotations

import importlib
import math
from typing import Any, NamedTuple

from .. import _reference
from .._bridge import abi


class Slot(NamedTuple):
    """One tensor of one problem. Its dtype is one of ours, or "bool"."""

    shape: tuple[int, ...]
    dtype: str
    batch_dim: int | None = None
    bounds: tuple[int, int] | None = None  # of an index
    positive: bool = False

    @property
    def count(self) -> int:  # type: ignore[override]
        return math.prod(self.shape)

    def answer(self) -> dict[str, Any]:
        """As harness/case/defined.h has it."""
        entry = {**self._asdict(), "dtype": "u8" if self.dtype == "bool" else self.dtype}
        return entry | ({"low": self.bounds[0], "high": self.bounds[1]} if self.bounds else {})


def is_float(dtype: str) -> bool:
    return dtype in abi.DTYPES and abi.DTYPES[dtype].is_float


def as_argument(values: Any, dtype: str, library: str, device: str) -> Any:
    """An array in this dtype, from a NumPy array of values that the dtype holds."""
    row = abi.DTYPES.get(dtype)
    if library == "torch":
        torch = importlib.import_module("torch")
        return torch.from_numpy(values).to(getattr(torch, row.torch if row else "bool")).to(device)
    if row is not None and not row.in_numpy:
        return _reference.Stored(values.astype("float32"), dtype)
    return values.astype(row.npy if row else "bool")


def sample(slot: Slot, place: int, library: str, device: str, varied: bool = False) -> Any:
    """Valid values, which every floating-point dtype holds. They are the same on every call.
    `varied` gives others, of either sign and from a wider range."""
    if device == "meta":
        torch = importlib.import_module("torch")
        name = abi.DTYPES[slot.dtype].torch if slot.dtype in abi.DTYPES else "bool"
        return torch.empty(slot.shape, dtype=getattr(torch, name), device="meta")
    numpy = importlib.import_module("numpy")
    low, high = slot.bounds or ((1, 7) if is_float(slot.dtype) else (0, 1))
    if varied and is_float(slot.dtype):
        low, high = 1 if slot.positive else -16, 16
    generator = numpy.random.default_rng([place, 1] if varied else place)
    draws = generator.integers(low, max(low, high) + 1, slot.shape)
    values = numpy.asarray(draws / 4 if is_float(slot.dtype) else draws)
    return as_argument(values, slot.dtype, library, device)
