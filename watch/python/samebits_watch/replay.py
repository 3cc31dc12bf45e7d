"""Running a call several times before the program's own call, and leaving no trace."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import generators, settings
from .forms import Form
from .layouts import bits_of, layout_of, span, view_of
from .ops import ALLOCATORS, UNDECLARED

# A library may choose its kernel by an address's alignment, so copies keep this much of it.
ALIGNMENT = 256


@dataclass
class Variation:
    result: str = ""
    differing_runs: int = 0
    elements: int = 0
    differing_elements: int = 0
    largest_difference: float = math.nan
    # For each result that varied, by its place: which elements did.
    masks: dict[int, Any] = field(default_factory=dict)


def copy_together(tensors: list[Any], keep_pinned: bool) -> list[Any]:
    """Copies tensors that share a storage, so that they overlap as they did."""
    storage = tensors[0].untyped_storage()
    starts = [tensor.storage_offset() * tensor.element_size() for tensor in tensors]
    low = min(starts) // ALIGNMENT * ALIGNMENT
    high = max(start + span(t) * t.element_size() for start, t in zip(starts, tensors))
    original = view_of(storage, torch.uint8, low, [high - low], [1])
    pinned = keep_pinned and original.is_cpu and original.is_pinned()
    memory = torch.empty_like(original, pin_memory=pinned).copy_(original).untyped_storage()
    copies = []
    for start, t in zip(starts, tensors):
        copy = view_of(memory, t.dtype, (start - low) // t.element_size(), t.shape, t.stride())
        torch._C._set_conj(copy, t.is_conj())
        torch._C._set_neg(copy, t.is_neg())
        copies.append(copy)
    return copies


def replaced(value: Any, copies: dict[int, Any]) -> Any:
    if isinstance(value, (list, tuple)):
        return [replaced(item, copies) for item in value]
    return copies.get(id(value), value)


class Filling(TorchDispatchMode):  # type: ignore[misc]
    """Fills what `empty` returns with one byte."""

    def __init__(self, byte: int) -> None:
        super().__init__()
        self.byte = byte

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__ in ALLOCATORS:
            result.untyped_storage().fill_(self.byte)
        return result


class Replay:
    def __init__(self, form: Form, args: Any, kwargs: dict[str, Any], tensors: list[Any]) -> None:
        self.form, self.args, self.kwargs, self.tensors = form, args, kwargs, tensors
        op = form.op
        used = generators.torch_generators(form, [*args, *kwargs.values()])
        self.states = generators.Snapshot(used if op.seeded or op.nests else [], op.custom)
        # A custom op's schema is not trusted to name all that it changes.
        self.groups: dict[int, dict[int, Any]] = defaultdict(dict)
        changed = set()
        for name, tensor in zip(form.names, tensors):
            if tensor.data_ptr() or tensor.numel() == 0:
                storage = tensor.untyped_storage()._cdata
                self.groups[storage][id(tensor)] = tensor
                if op.custom or name in op.written or name in UNDECLARED:
                    changed.add(storage)
        self.groups = {storage: self.groups[storage] for storage in changed}

    def run(self, call: Any = None, filled: Any = (), byte: int = 0) -> list[tuple[str, Any]]:
        """Returns the results with their names. The copies of `filled` hold `byte` throughout."""
        form = self.form
        copies: dict[int, Any] = {}
        # A custom op's kernel may read pinned memory where it lies.
        keep_pinned = form.op.custom and torch.cuda.is_initialized()
        for group in self.groups.values():
            copies.update(zip(group, copy_together(list(group.values()), keep_pinned)))
        for tensor in filled:
            copies[id(tensor)].untyped_storage().fill_(byte)
        kwargs = {name: replaced(value, copies) for name, value in self.kwargs.items()}
        try:
            returned = (call or form.run)(*replaced(self.args, copies), **kwargs)
        finally:
            self.states.restore()
            form.op.draws_elsewhere |= self.states.drew_elsewhere
        written = [replaced(self.tensors[i], copies) for i in form.written]
        results = [(form.names[i], tensor) for i, tensor in zip(form.written, written)]
        for place, tensor in form.op.new_results(returned, written):
            layout_of(tensor)  # it must be dense
            # A custom op may return the same buffer every time.
            results.append(
                (form.op.result_names[place], tensor.clone() if form.op.custom else tensor)
            )
        # One that stands for zeros has no memory to read.
        return [(name, tensor) for name, tensor in results if not tensor._is_zerotensor()]

    def compare(self) -> Variation | None:
        first = self.run()
        found = Variation()
        for _ in range(settings.REPEATS - 1):
            again = self.run()
            if [t.shape for _, t in first] != [t.shape for _, t in again]:
                found.result, found.masks[-1] = (
                    found.result or "its results, whose shapes differ",
                    None,
                )
                found.differing_runs += 1
                continue
            differs = [note(found, i, *first[i], again[i][1]) for i in range(len(first))]
            found.differing_runs += any(differs)
        return found if found.differing_runs else None

    def only_unwritten_varied(self, found: Variation) -> bool:
        """Whether all that varied is memory from `empty` that a custom op never wrote."""
        if -1 in found.masks:
            return False
        # Going straight to the op's kernel leaves the mode on for the calls that it makes.
        backend = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, self.form.device.upper()))
        for byte in (0x11, 0x22):

            def filled(*args: Any, byte: int = byte, **kwargs: Any) -> Any:
                with Filling(byte):
                    return self.form.op.func.redispatch(backend, *args, **kwargs)

            try:
                results = self.run(filled)
            except (RuntimeError, TypeError):
                return False
            for place, mask in found.masks.items():
                if not bits_of(results[place][1])[mask].view(torch.uint8).eq(byte).all():
                    return False
        return True

    def overwrites(self, tensors: list[Any]) -> bool:
        """Whether the results are the same, whatever these written arguments held before."""
        first, again = (self.run(filled=tensors, byte=byte) for byte in (0x00, 0x01))
        return all(torch.equal(bits_of(a), bits_of(b)) for (_, a), (_, b) in zip(first, again))

    def variation(self) -> Variation | None:
        found = self.compare()
        if found and self.form.op.custom and self.only_unwritten_varied(found):
            self.form.leaves_blanks = True
            return None
        return found


def note(found: Variation, place: int, name: str, first: Any, again: Any) -> bool:
    """Adds how two runs' values of one result differ, and returns whether they do."""
    if torch.equal(bits_of(first), bits_of(again)):
        return False
    mask = bits_of(first).ne(bits_of(again)).any(-1)
    found.masks[place] = mask | found.masks.get(place, False)
    count = int(mask.sum())
    if count > found.differing_elements:
        found.result, found.elements, found.differing_elements = name, first.numel(), count
    if first.is_floating_point() and first.element_size() > 1:
        wide = torch.promote_types(first.dtype, torch.float32)
        largest = float((first.to(wide) - again).abs_().nan_to_num_(0, math.inf).max())
        if not largest <= found.largest_difference:
            found.largest_difference = largest
    return True
