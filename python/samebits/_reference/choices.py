"""Sorting, top-k and argmax, and the ties that give them several right answers.

A tied index can change anything that follows it, even the reference's shapes and branches. So the
reference is run again with its ties decided in other ways, and each output may move as far as it
does in those runs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from . import arrays, elementwise, errors, jumps, quantity
from .arrays import Array
from .errors import Error
from .quantity import Candidates, Errors, Quantity

# Two elements are tied if this many deviations of each of them close the gap.
TIE = 4
# Each element of a tie of up to this many gets a run in which it wins, and one in which it loses.
WIDEST = 8


@dataclass
class Tie:
    radius: Array
    width: int  # the most elements that can take one place


class Choices:
    """The ties of one run. A later run is given those of the first, and its own number."""

    def __init__(self, first: Choices | None = None, run: int = 0) -> None:
        self.first = first
        self.run = run
        self.sorts: list[Tie | None] = []
        self.indices: list[Array | None] = []  # how far ties can move each index that was used
        self.matter = False  # a step used a tied index

    @property
    def width(self) -> int:
        return max([2, *(tie.width for tie in self.sorts if tie)])

    @property
    def runs(self) -> int:
        """How many more are needed."""
        return 0 if not self.matter else 2 if self.width == 2 else 2 * min(self.width, WIDEST)

    def decide(self, q: Quantity | None) -> Array | None:
        """For integers or a mask that choose elements: other values to use in this run, if any."""
        place = len(self.indices)
        radius = None if q is None else q.errors.radius(jumps.TIE)
        self.indices.append(radius)
        self.matter |= radius is not None or (q is not None and q.candidates is not None)
        if self.first is None or q is None or place >= len(self.first.indices):
            return None
        radius = self.first.indices[place]
        if radius is None or radius.shape != q.value.shape:
            return None
        xp = arrays.library(radius)
        moved = q.value + xp.floor(radius) * (1 if self.run % 2 else -1)
        return xp.clip(moved, min(float(q.value.min()), 0), max(float(q.value.max()), 1))

    def order(self, key: Array, tie: Tie | None) -> Array | None:
        """Another order for the rows of `key`, if this run has one."""
        place = len(self.sorts)
        self.sorts.append(tie)
        if self.first is None or place >= len(self.first.sorts):
            return None
        tie = self.first.sorts[place]
        if tie is None or tie.radius.shape != key.shape:
            return None
        period = min(self.first.width, WIDEST)
        order = arrays.argsort(key)
        rank = arrays.positions(key, (key.shape[-1],))
        row = arrays.positions(key, (*key.shape[:-1], 1))
        is_picked = (rank + row * (row + 1) // 2 + self.run) % period == 0
        push = (2 * arrays.as_f64(is_picked) - 1) * (1 if self.run < period else -1)
        pushed = arrays.take(key, order) + push * arrays.take(tie.radius, order)
        among_equals = arrays.argsort(push)
        again = arrays.argsort(arrays.take(pushed, among_equals))
        return arrays.take(order, arrays.take(among_equals, again))


def _reordering(error: Error, a: Quantity) -> Error:
    """The part of an error that can change a row's order, as a common factor or offset cannot."""

    def centred(x: Array) -> Array:
        x = arrays.spread(x, a.shape)
        return x - arrays.total(x, [-1]) / a.shape[-1]

    shared = dict(error.shared)
    for key, source in error.shared.items():
        index = arrays.spread(source.index, a.shape)
        if a.is_finite and (index == index[..., :1]).all():
            x, deviation = centred(a.value), centred(source.deviation)
            factor = arrays.total(x * deviation, [-1]) / arrays.total(x * x, [-1])
            factor = arrays.library(x).clip(arrays.finite_or(factor), -0.1, 0.1)
            shared[key] = replace(source, deviation=deviation - factor * x)
    return replace(error, shared=shared)


def _count_below(rising: Array, limit: Array, or_equal: bool) -> Array:
    """A binary search in each row."""
    length = rising.shape[-1]
    count = arrays.as_i64(arrays.full(limit, 0, tuple(limit.shape)))
    for bit in reversed(range(length.bit_length())):
        more = count + (1 << bit)
        last = arrays.take(rising, arrays.at_most(more, length) - 1)
        count = count + (1 << bit) * (
            (more <= length) & (last <= limit if or_equal else last < limit)
        )
    return count


def _contenders(key: Array, radius: Array, count: int) -> Array:
    """The places of all elements that can be among the first `count`, in order."""
    if 2 * count >= key.shape[-1]:
        return arrays.argsort(key)
    high = key + radius
    cutoff = arrays.largest(arrays.take(high, arrays.smallest(high, count)), [-1])
    places = arrays.smallest(key - radius, int((key - radius <= cutoff).sum(-1).max()))
    places = arrays.take(places, arrays.argsort(places))
    return arrays.take(places, arrays.argsort(arrays.take(key, places)))


def _candidates(key: Array, radius: Array, order: Array, count: int) -> Candidates:
    xp = arrays.library(key)
    key, radius = arrays.take(key, order), arrays.take(radius, order)
    high = arrays.running_max(key + radius)
    low = -xp.flip(arrays.running_max(xp.flip(radius - key, (-1,))), (-1,))
    start = arrays.positions(key, (*key.shape[:-1], 1)) * key.shape[-1]
    first = start + _count_below(high, low[..., :count], False)
    end = start + _count_below(low, high[..., :count], True)
    return Candidates(arrays.as_f64(order).reshape(-1), arrays.as_f64(first), arrays.as_f64(end))


def _group_ends(like: Array, count: int, groups: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
    """For each place, the first and the last place of its group."""
    first, last = arrays.positions(like, (count,)), arrays.positions(like, (count,))
    for start, end in groups:
        first[start:end], last[start:end] = start, end - 1
    return first, last


def _in_any_order(
    choices: Choices, values: Quantity, found: Candidates, first: Array, last: Array
) -> Candidates:
    """Lets each place have any element of its group. If there are enough runs to put each element
    in each place, they show which outputs depend on the order, as a sum of the group does not."""
    if int((last - first).max()) < 2 * WIDEST:
        choices.matter = True
    else:
        spread = arrays.finite_or(abs(values.value[..., first] - values.value[..., last]))
        values.errors += Errors(carried=errors.jumping(spread))
    return Candidates(found.pool, found.first[..., first], found.end[..., last])


def ranked(
    choices: Choices,
    a: Quantity,
    axis: int,
    count: int,
    descending: bool,
    stable: bool = False,
    unordered: Sequence[tuple[int, int]] = (),
) -> tuple[Quantity, Quantity]:
    """The first `count` values along a dim in sorted order, with NaN as the largest, and their
    indices. Within each of the `unordered` ranges of places, any order is right."""
    xp = arrays.library(a.value)
    a = quantity.move(lambda x: xp.moveaxis(x, axis, -1), quantity.reshape(a, a.shape or (1,)))
    key = xp.nan_to_num(a.value, nan=1.7e308, posinf=1.6e308, neginf=-1.6e308)
    key = -key if descending else key
    is_empty = count == 0 or 0 in a.shape
    found = None if is_empty else a.as_operand(None).each(lambda e: _reordering(e, a)).radius(TIE)
    radius = arrays.full(key, 0) if found is None else arrays.finite_or(found)
    radius = arrays.spread(radius, a.shape)
    order = arrays.argsort(key) if is_empty else _contenders(key, radius, count)
    best = order[..., :count]
    values = quantity.move(lambda x: arrays.take(x, best), replace(a, terms=None, candidates=None))
    indices = Quantity(a.model, arrays.as_f64(best))
    first, last = _group_ends(key, count, unordered)

    def pick(x: Array) -> Array:
        x = arrays.take(x, order)
        return arrays.take(x, arrays.argsort(-x if descending else x)[..., :count])

    tie = None
    if a.model.bounds and not is_empty and not (stable and found is None):
        jumps.widen(values, pick, a)
        candidates = _candidates(key, radius, order, count)
        if unordered:
            candidates = _in_any_order(choices, values, candidates, first, last)
        if (width := int((candidates.end - candidates.first).max())) > 1:
            tie, indices.candidates = Tie(radius, width), candidates
    if a.unknown is not None:
        values.unknown = indices.unknown = arrays.total(arrays.spread(a.unknown, a.shape), [-1])
    if (other := choices.order(key, tie)) is not None:
        turned = first + (arrays.positions(key, (count,)) - first + choices.run) % (
            last - first + 1
        )
        indices.value = arrays.as_f64(other[..., turned])
        values.value = values.value[..., turned]
    return (
        quantity.move(lambda x: xp.moveaxis(x, -1, axis), values),
        quantity.move(lambda x: xp.moveaxis(x, -1, axis), indices),
    )


def best_of(
    choices: Choices, a: Quantity, axis: int | None, is_largest: bool
) -> tuple[Quantity, Quantity]:
    """The maximum or minimum and its index, of all elements if there is no axis. NaN wins both."""
    a = quantity.reshape(a, (arrays.size(a.value),)) if axis is None else a
    if is_largest:
        return ranked(choices, a, axis or 0, 1, True)
    values, indices = ranked(choices, elementwise.negative(a), axis or 0, 1, True)
    return elementwise.negative(values), indices
