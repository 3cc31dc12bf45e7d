"""The errors that roundings to 16 bits leave in an array. docs/bounds.md gives the method.

Each array here broadcasts to the shape of the values that it describes. None stands for zeros.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from . import arrays
from .arrays import Array, Shape, add
from .formats import Format

# Older shared errors are merged, which gives up their signs but bounds the work for each step.
MOST_SHARED = 6


@dataclass(frozen=True)
class Shared:
    """An error that many elements have in common, such as that of a row's sum.

    It keeps its sign, so it cancels where it does in a kernel, as a softmax's maximum does.
    """

    deviation: Array  # signed: what one deviation of the source does to each element
    index: Array  # which of the source's elements that is
    count: int  # of the source's elements
    repeats: float  # as in Error
    # It stands for several errors, so elements whose `index` differs may have a part in common.
    is_merged: bool = False


class Slope:
    """A derivative, with the forms of it that errors are multiplied by."""

    def __init__(self, signed: Array) -> None:
        self.signed = signed

    @functools.cached_property
    def size(self) -> Array:
        return abs(self.signed)

    @functools.cached_property
    def square(self) -> Array:
        return self.signed * self.signed


@dataclass(frozen=True)
class Error:
    worst: Array  # if every rounding errs fully, and in the same direction
    own: Array | None = None  # the variance of the part that differs from element to element
    shared: dict[object, Shared] = field(default_factory=dict)
    jump: Array | None = None  # how far ties that go the other way can move the element
    # The roundings that `own` comes from. Errors with one in common are not independent.
    sources: frozenset[object] = frozenset()
    repeats: float = 0.0  # the chance that two elements have the same `own` error
    rows: float = math.inf  # after a product: how many rows of its operand `own` comes from

    def times(self, slope: Slope) -> Error:
        return Error(
            self.worst * slope.size,
            None if self.own is None else self.own * slope.square,
            {k: replace(s, deviation=s.deviation * slope.signed) for k, s in self.shared.items()},
            None if self.jump is None else self.jump * slope.size,
            self.sources,
            self.repeats,
            self.rows,
        )

    def negated(self) -> Error:
        shared = {k: replace(s, deviation=-s.deviation) for k, s in self.shared.items()}
        return replace(self, shared=shared) if shared else self

    @functools.cached_property
    def as_shared(self) -> Error:
        """The same error, in a value that many elements go on to use."""
        if self.own is None:
            return self
        index = arrays.as_f64(arrays.positions(self.own, tuple(self.own.shape)))
        source = Shared(self.own**0.5, index, arrays.size(index), self.repeats)
        return Error(self.worst, None, _limited({**self.shared, object(): source}), self.jump)

    def for_size(self, count: int) -> Error:
        """The error as an operand of a step that has this many results."""
        return self.as_shared if self.own is not None and arrays.size(self.own) < count else self

    @functools.cached_property
    def variance(self) -> Array | None:
        variance = self.own
        for source in self.shared.values():
            variance = add(variance, source.deviation * source.deviation)
        return variance

    def radius(self, deviations: float) -> Array:
        likely = add(self.jump, None if self.variance is None else deviations * self.variance**0.5)
        return self.worst if likely is None else arrays.library(likely).fmin(self.worst, likely)


def _merged(a: Shared, b: Shared) -> Shared:
    xp = arrays.library(a.deviation)
    deviation = xp.copysign(xp.hypot(a.deviation, b.deviation), a.deviation + b.deviation)
    coarser, finer = (a, b) if a.count <= b.count else (b, a)
    index = xp.where(coarser.index < 0, finer.index, coarser.index)
    return Shared(deviation, index, coarser.count, max(a.repeats, b.repeats), True)


def _limited(shared: dict[object, Shared]) -> dict[object, Shared]:
    """Merges the oldest two errors among those that are most nearly as widely shared."""
    while len(shared) > MOST_SHARED:
        width = {key: max(s.repeats, 1 / s.count) for key, s in shared.items()}
        pairs = itertools.combinations(shared, 2)
        a, b = min(pairs, key=lambda pair: abs(math.log(width[pair[0]] / width[pair[1]])))
        rest = {key: s for key, s in shared.items() if key not in (a, b)}
        shared = {object(): _merged(shared[a], shared[b]), **rest}
    return shared


def common_to_all(deviation: Array) -> Shared:
    return Shared(deviation, arrays.full(deviation, 0), 1, 1.0)


def plus(a: Error | None, b: Error | None) -> Error | None:
    if a is None or b is None:
        return a or b
    own = add(a.own, b.own)
    if a.own is not None and b.own is not None and not a.sources.isdisjoint(b.sources):
        own = own + 2 * (a.own * b.own) ** 0.5
    shared = dict(a.shared)
    for key, source in b.shared.items():
        same = shared.get(key)
        if same is None:
            shared[key] = source
        elif same.index is source.index or bool((same.index == source.index).all()):
            shared[key] = replace(same, deviation=same.deviation + source.deviation)
        else:
            shared[object()] = source
    return Error(
        a.worst + b.worst,
        own,
        _limited(shared),
        add(a.jump, b.jump),
        a.sources | b.sources,
        max(a.repeats, b.repeats),
        min(a.rows, b.rows),
    )


def independent(worst: Array, own: Array | None = None, repeats: float = 0.0) -> Error:
    """A new error. Unless its variance is given, it is spread evenly up to `worst`."""
    own = worst * worst * (1 / 3) if own is None else own
    return Error(worst, own, sources=frozenset([object()]), repeats=repeats)


def jumping(jump: Array) -> Error:
    return Error(jump, jump=jump)


def repeats_in(values: Array, to: Format) -> float:
    """About the chance that two of the values have the same rounding error. They do if they are
    much closer together than the format's are."""
    bins = 8 / to.roundoff
    # A power of two, such as the 1 in each row of a softmax, is not rounded.
    inexact = (x for x in arrays.sample(values) if 0 < x < math.inf and math.frexp(x)[0] != 0.5)
    drawn = [round(math.log(x) * bins / 2) for x in inexact]
    repeats = min(1.0, 4 * chance_of_a_pair(drawn))
    return repeats if repeats > 1 / 64 else 0.0


def chance_of_a_pair(drawn: Sequence[float]) -> float:
    pairs = sum(count * (count - 1) for count in collections.Counter(drawn).values())
    return pairs / (len(drawn) * (len(drawn) - 1)) if len(drawn) > 1 else 0.0


def rounding(size: Array, to: Format) -> Error:
    """One rounding of values of this size. A kernel that orders its steps otherwise has other
    values at this point, so the error is taken as relative, wherever they lie in their binade."""
    size = arrays.compact(size)
    worst = size * to.roundoff
    if to.smallest > 1e-30:  # the accumulator's own underflow covers that of bf16
        worst = arrays.library(size).maximum(worst, arrays.at_most(size, to.smallest * to.roundoff))
    return independent(worst, repeats=repeats_in(size, to))


def move_arrays(
    move: Callable[..., Array],
    parts: Sequence[Array | None],
    shapes: Sequence[Shape],
    absent: float = 0.0,
) -> Array | None:
    """Applies a step that only copies elements to one array for each of its operands."""
    given = next((part for part in parts if part is not None), None)
    if given is None:
        return None
    whole = (arrays.full(given, absent) if part is None else part for part in parts)
    return arrays.compact(move(*map(arrays.spread, whole, shapes)))


def _side_by_side(errors: Sequence[Error | None]) -> dict[object, list[Shared | None]]:
    """For each shared error of a step that joins its operands, that error in each of them.

    Errors that only one operand has never meet in an element. So if there are too many, they
    are packed together, and rows that a loop writes end up as if one step had made them all.
    """
    held = [error.shared if error else {} for error in errors]
    uses = collections.Counter(key for shared in held for key in shared)
    if len(uses) <= MOST_SHARED:
        return {key: [shared.get(key) for shared in held] for key in uses}
    found = {key: [shared.get(key) for shared in held] for key, count in uses.items() if count > 1}
    for keys in itertools.zip_longest(*([k for k in shared if uses[k] == 1] for shared in held)):
        parts: list[Shared | None] = []
        count = 0
        for shared, key in zip(held, keys):
            part = shared.get(key)
            if part is not None and count > 0:
                part = replace(part, index=part.index + count, count=part.count + count)
            parts.append(part)
            count = part.count if part else count
        used = [key for key in keys if key is not None]
        found[used[0] if len(used) == 1 else object()] = parts
    return found


def moved(
    move: Callable[..., Array], errors: Sequence[Error | None], shapes: Sequence[Shape]
) -> Error | None:
    given = [error for error in errors if error is not None]
    if not given:
        return None
    shared = {}
    for key, parts in _side_by_side(errors).items():
        present = [part for part in parts if part is not None]
        shared[key] = Shared(
            move_arrays(move, [part and part.deviation for part in parts], shapes),
            move_arrays(move, [part and part.index for part in parts], shapes, -1),
            max(part.count for part in present),
            max(part.repeats for part in present),
            any(part.is_merged for part in present),
        )
    return Error(
        move_arrays(move, [error and error.worst for error in errors], shapes),
        move_arrays(move, [error and error.own for error in errors], shapes),
        _limited(shared),
        move_arrays(move, [error and error.jump for error in errors], shapes),
        frozenset().union(*(error.sources for error in given)),
        max(error.repeats for error in given),
        sum(error.rows for error in given),
    )
