"""The inputs that an op's own `draw` gives, and unique indices."""

from __future__ import annotations

import importlib
import random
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


def unique_indices(name: str, slot: Slot, seed: int) -> Any:
    """A shuffle of the range that stops early. Only `random()` is the same in every Python."""
    assert slot.bounds is not None
    generator, (low, high) = random.Random(f"{seed} {name}"), slot.bounds
    moved: dict[int, int] = {}
    indices = []
    for first in range(low, low + slot.count):
        chosen = first + int(generator.random() * (high + 1 - first))
        indices.append(moved.get(chosen, chosen))
        moved[chosen] = moved.get(first, first)
    return importlib.import_module("numpy").reshape(indices, slot.shape)


def check_repeatable(op: Op, first: list[Any], second: list[Any]) -> None:
    if any(
        a is not None and (b is None or a.tobytes() != b.tobytes()) for a, b in zip(first, second)
    ):
        raise BadOp(
            f"`draw` of {op.name} gives other values each time, so no run could be repeated; use "
            "its seed, as in numpy.random.default_rng(seed)"
        )


def draw_inputs(op: Op, slots: Mapping[str, Slot], values: Values, seed: int) -> list[Any]:
    """For each slot an array of f64, or None if the input keeps its default fill."""
    try:
        drawn = op.draw(values, seed) if op.draw is not None else {}
    except MemoryError:
        raise
    except Exception as error:
        raise BadOp(f"`draw` of {op.name} raised {type(error).__name__}: {error}") from error
    if not isinstance(drawn, Mapping) or not drawn.keys() <= op.inputs.keys():
        raise BadOp(f"`draw` of {op.name} must return a dict of some of {', '.join(op.inputs)}")
    op.check_ranges(drawn)
    unique = [name for name, tensor in op.inputs.items() if tensor.unique and name not in drawn]
    drawn = {**drawn, **{name: unique_indices(name, slots[name], seed) for name in unique}}
    return [as_f64(op, n, drawn[n], slot) if n in drawn else None for n, slot in slots.items()]
