"""The quantities that stand for the contents of the reference's arrays.

The reference runs on ordinary arrays, which give each step's shape, strides and dtype. Quantities
are kept by the block of memory, so views and changes in place need no rules of their own.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from . import arrays, quantity
from .arrays import Array, Shape
from .quantity import Model, Quantity
from .results import UnmodelledStep


class Layout(NamedTuple):
    shape: Shape
    strides: Shape  # in elements, as the offset is
    offset: int


class Place(NamedTuple):
    """Where an array's elements are."""

    owner: object  # it lives as long as the block does
    length: int  # of the block, in elements
    layout: Layout
    dtype: str
    load: Callable[[Layout], Array]  # gives a copy in f64 of what the block really holds

    @property
    def is_whole(self) -> bool:
        return math.prod(self.layout.shape) == self.length and not any(
            stride == 0 and length > 1 for length, stride in zip(*self.layout[:2])
        )

    @property
    def flat(self) -> Layout:
        return Layout((self.length,), (1,), 0)


@dataclass
class _Block:
    dtype: str
    watcher: object
    written: Layout | None = None  # the view that stands for the whole; None if it is plain data
    views: dict[Layout, Quantity] = field(default_factory=dict)


def _is_row_major(layout: Layout) -> bool:
    step = 1
    for length, stride in zip(reversed(layout.shape), reversed(layout.strides)):
        if length > 1 and stride != step:
            return False
        step *= length
    return layout.offset == 0


def _put(flat: Array, layout: Layout, part: Array) -> Array:
    flat = arrays.packed(flat, copy=True)
    arrays.strided(flat, *layout)[...] = part
    return flat


class Memory:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._blocks: dict[int, _Block] = {}

    def close(self) -> None:
        self._blocks.clear()

    def is_computed(self, owner: object) -> bool:
        """Whether the block's contents are other than what it really holds."""
        block = self._blocks.get(id(owner))
        return block is not None and block.written is not None

    def forget(self, owner: object) -> None:
        """From now on, the block stands for what it really holds."""
        self._blocks.pop(id(owner), None)

    def _block(self, place: Place) -> _Block:
        key, blocks = id(place.owner), self._blocks
        block = blocks.get(key)
        if block is not None and block.dtype != place.dtype:
            if block.written is not None and not block.views[block.written].is_exact:
                raise UnmodelledStep(f"a view of computed {block.dtype} values as {place.dtype}")
            block = None
        if block is None:
            watcher = weakref.ref(place.owner, lambda _: blocks.pop(key, None))
            block = blocks[key] = _Block(place.dtype, watcher)
        return block

    def read(self, place: Place) -> Quantity:
        block, layout = self._block(place), place.layout
        if layout in block.views:
            return block.views[layout]
        if block.written is None or 0 in layout.shape:
            found = quantity.exact(self.model, place.load(layout), place.dtype)
        elif layout == place.flat:
            found = self._flatten(block.views[block.written], block.written, place.length)
        else:
            flat = self.read(place._replace(layout=place.flat))
            found = quantity.move(lambda a: arrays.strided(arrays.packed(a), *layout), flat)
        block.views[layout] = found
        return found

    @staticmethod
    def _flatten(whole: Quantity, layout: Layout, length: int) -> Quantity:
        count = arrays.size(whole.value)
        whole = replace(whole, errors=whole.errors.each(lambda error: error.for_size(count)))
        if _is_row_major(layout) and count == length:
            return quantity.move(arrays.packed, whole)
        return quantity.move(lambda a: _put(arrays.full(a, 0, (length,)), layout, a), whole)

    def write(self, place: Place, q: Quantity, is_new: bool = False) -> None:
        """Unless the array is new, this must come before its real contents change."""
        q, layout = quantity.broadcast(q, place.layout.shape), place.layout
        if not (is_new or place.is_whole):
            before = self.read(place._replace(layout=place.flat))
            count = arrays.size(q.value)
            q = replace(q, errors=q.errors.each(lambda error: error.for_size(count)))
            q = quantity.move(lambda flat, part: _put(flat, place.layout, part), before, q)
            layout = place.flat
        self.forget(place.owner)
        block = self._block(place)
        block.written, block.views = layout, {layout: q}

    def mark_saved(self, place: Place) -> None:
        for q in self._block(place).views.values():
            q.saved = True
