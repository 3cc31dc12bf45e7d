"""The inputs that an op's own `draw` gives."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from .._bridge import abi
from .._bridge.results import is_torch
from .definition import Op
from .samples import Slot, is_float
from .tensors import BadOp, Values


def as_f64(op: Op, name: str, array: Any, slot: Slot) -> Any:
    numpy = importlib.import_module("numpy")
    array = array.detach().cpu().double().numpy() if is_torch(array) else array
    values = numpy.array(array, dtype="float64", order="C")
    start = f"`draw` of {op.name} gave {name}"
    if values.shape != slot.shape:
        raise BadOp(f"{start} the shape {list(values.shape)}, but the op has {list(slot.shape)}")
    if not is_float(slot.dtype):
        limits = numpy.iinfo(abi.DTYPES.get(slot.dtype, abi.DTYPES["u8"]).npy)
        widest = max(limits.min, -(2**53)), min(limits.max, 2**53)
        low, high = slot.bounds or ((0, 1) if slot.dtype == "bool" else widest)
        if not ((values >= low) & (values <= high) & (values == values.round())).all():
            raise BadOp(f"{start} values that are not whole numbers from {low} to {high}")
    return values


def draw_inputs(op: Op, slots: Mapping[str, Slot], values: Values, seed: int) -> list[Any]:
    """For each slot an array of f64, or None if the input keeps its default fill."""
    assert op.draw is not None
    try:
        drawn = op.draw(values, seed)
    except MemoryError:
        raise
    except Exception as error:
        raise BadOp(f"`draw` of {op.name} raised {type(error).__name__}: {error}") from error
    if not isinstance(drawn, Mapping) or not drawn.keys() <= op.inputs.keys():
        raise BadOp(f"`draw` of {op.name} must return a dict of some of {', '.join(op.inputs)}")
    return [as_f64(op, n, drawn[n], slot) if n in drawn else None for n, slot in slots.items()]
