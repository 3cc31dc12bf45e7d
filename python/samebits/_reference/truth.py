"""An output's truth and error sizes, in the form that reference/derived.h takes."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import arrays, errors
from .arrays import Array, Shape, add
from .errors import Error, Shared
from .formats import FORMATS, is_fp8
from .quantity import Errors, Quantity
from .results import Output

# Of an error that is the same in every element, this many deviations count as lean, and half a
# deviation as scatter, so that an element's bound covers seven.
LEAN = 3
# An error counts as such if two elements have it in common with this chance.
COMMON = 1 / 6
DRAWN = 4096  # elements, which stand for an output in its statistics
UNDETERMINED = 2

_ARRAYS = {
    "value": "float64",
    "arithmetic": "float64",
    "narrow": "float64",
    "carried": "float64",
    "steps_worst": "float32",
    "steps_lean": "float32",
    "steps_scatter": "float32",
    "carried_lean": "float32",
    "carried_scatter": "float32",
    "ties": "float32",
    "carried_ties": "float32",
    "overflows": "uint8",
    "first": "int64",
    "end": "int64",
    "pool": "float64",
}


class _Derived(ctypes.Structure):
    _fields_ = (
        ("count", ctypes.c_int64),
        ("pool_count", ctypes.c_int64),
        ("together", ctypes.c_double),
        ("together_in_factor", ctypes.c_double),
        ("has_no_sum", ctypes.c_bool),
        *((name, ctypes.c_void_p) for name in _ARRAYS),
    )


class Truth:
    """`value` has the f64 values, and `address` points to an sb_derived while this lives."""

    def __init__(
        self,
        output: Output,
        parts: dict[str, Any],
        together: Sequence[float] = (1, 1),
        has_no_sum: bool = False,
    ) -> None:
        self.output = output
        self.parts = {
            name: arrays.to_host(a, a.shape if name == "pool" else output.shape, _ARRAYS[name])
            for name, a in parts.items()
            if a is not None
        }
        self.value = self.parts["value"]
        self.moved: Array | None = None  # marks the elements that a tied index can move
        pool_count = self.parts["pool"].size if "pool" in self.parts else 0
        self._derived = _Derived(self.value.size, pool_count, *together, has_no_sum)
        for name, a in self.parts.items():
            setattr(self._derived, name, a.ctypes.data)
        self.address = ctypes.addressof(self._derived)


class _Spread(NamedTuple):
    lean: Array
    variance: Array
    # Each part of the variance, with the chance that two elements have that error in common.
    parts: list[tuple[Array, float]]


def _sameness(source: Shared, shape: Shape) -> float:
    """The chance that an element has another one's error from this source."""
    drawn = arrays.sample(arrays.spread(source.index, shape))
    reached = [index for index in drawn if index >= 0]
    if 8 * len(reached) < len(drawn):
        return max(source.repeats, 1 / source.count) / 4
    same = max(source.repeats, 1 / source.count, errors.chance_of_a_pair(reached))
    return same * len(reached) / len(drawn)


def _spread_of(error: Error, shape: Shape) -> _Spread:
    common = zero = arrays.full(error.worst, 0)
    # The results of one row of a product count as a few independent errors.
    parts = [] if error.own is None else [(error.own, max(error.repeats, 1 / (4 * error.rows)))]
    for source in error.shared.values():
        square, same = source.deviation * source.deviation, _sameness(source, shape)
        if same >= COMMON:
            common = common + square
            parts.append((square / 4, 0.0))
        else:
            parts.append((square, same))
    variance = sum((part for part, _ in parts), zero)
    return _Spread(add(LEAN * common**0.5, error.jump), variance, parts)


def _repeats(q: Quantity, spreads: Sequence[_Spread], roundoff: float) -> tuple[float, float]:
    """The chance that two elements have the same error: for any test of the errors together, and
    for that of a factor. The tests weigh each element by how small its errors should be."""
    if not any(same for spread in spreads for _, same in spread.parts):
        return 0.0, 0.0

    def drawn(a: Array) -> Array:
        return arrays.finite_or(arrays.thinned(arrays.spread(a, q.shape), DRAWN))

    value = abs(drawn(q.value))
    lean = sum((drawn(spread.lean) for spread in spreads), value * roundoff)
    parts = [(drawn(part), same) for spread in spreads for part, same in spread.parts]
    variance = sum(part for part, _ in parts)
    repeated = sum(part * same for part, same in parts)
    weight = arrays.finite_or(1 / (lean * lean + variance))
    found = []
    for direction in (value, 1):
        square = (weight * direction) ** 2
        found.append(float((square * repeated).sum() / (square * variance).sum()))
    most = max(same for _, same in parts)
    factor, offset = (share if share <= most else most for share in found)
    return max(factor, offset), factor


def _moved_by_ties(q: Quantity, others: Sequence[Array], is_wide_tie: bool) -> Array | None:
    """How far an output can be from its truth, given its values in runs with other ties."""
    xp = arrays.library(q.value)
    moved = arrays.full(q.value, 0)
    for other in others:
        same = (other == q.value) | ((other != other) & (q.value != q.value))
        moved = xp.maximum(
            moved, xp.where(same, 0.0, xp.nan_to_num(abs(other - q.value), nan=1e300))
        )
    matters = moved > (0 if q.errors.arithmetic is None else q.errors.arithmetic)
    if not matters.any():
        return None
    # The runs do not try every combination of ties. Others move the same elements by about as much
    # as these move any in their row.
    row = [-1] if q.shape else []
    usual = (arrays.total(moved**2, row) / arrays.total(arrays.as_f64(matters), row)) ** 0.5
    return moved + xp.where(matters | (is_wide_tie & (usual < xp.inf)), 3 * usual, 0.0)


def truth_of(
    output: Output,
    q: Quantity,
    others: Sequence[Array],
    is_wide_tie: bool,
    narrow: Quantity | None = None,
) -> Truth:
    """`narrow` is the same output from a run in which sums are narrower than the accumulator."""
    count = arrays.size(q.value)
    if not q.model.bounds or count == 0:
        return Truth(output, {"value": q.value})
    xp = arrays.library(q.value)
    given, own = q.errors, FORMATS.get(output.dtype)
    if q.step and own and (own.roundoff < q.step.roundoff or is_fp8(output.dtype)):
        given = q.as_operand(None)  # its last step is coarser than the output's own rounding
    parts = {"value": q.value, "arithmetic": given.arithmetic}
    if given.arithmetic is not None and q.model.accumulator == FORMATS["f64"]:
        parts["arithmetic"] = 2 * given.arithmetic  # the truth errs as much as a kernel does
    moved = None
    if q.candidates is not None:
        parts.update(vars(q.candidates))
    elif others and (moved := _moved_by_ties(q, others, is_wide_tie)) is not None:
        given += Errors(carried=errors.jumping(moved))
    given = given.each(lambda error: error.for_size(count))
    repeats, spreads = [0.0, 0.0], []
    for name, error in (("carried", given.carried), ("steps", given.steps)):
        if error is not None:
            spreads.append(_spread_of(error, q.shape))
            lean, scatter = spreads[-1].lean, spreads[-1].variance ** 0.5
            parts[f"{name}_lean"], parts[f"{name}_scatter"] = lean, scatter
            worst = error.worst
            if name == "steps":
                # A kernel may take half as many steps again, as when it multiplies out a bracket.
                worst = worst + (worst if error.jump is None else abs(worst - error.jump)) / 2
            worst = xp.fmin(worst, lean + 8 * scatter)
            parts["carried" if name == "carried" else "steps_worst"] = worst
            repeats = list(map(max, repeats, _repeats(q, spreads, own.roundoff if own else 0)))
    parts["ties"] = given.steps and given.steps.jump
    parts["carried_ties"] = given.carried and given.carried.jump
    has_no_sum = False
    if narrow is not None and narrow.model.sums is not None:
        usual, wider = q.errors.arithmetic, narrow.errors.arithmetic
        has_no_sum = wider is None or (usual is not None and not (wider > usual).any())
        if wider is not None and not has_no_sum:
            parts["narrow"] = xp.nan_to_num(wider / narrow.model.sums.roundoff)
    bound = add(add(given.arithmetic, parts.get("carried")), parts.get("steps_worst"))
    unknown = None if bound is None else ~xp.isfinite(bound) & xp.isfinite(q.value)
    if q.unknown is not None:
        unknown = q.unknown > 0 if unknown is None else unknown | (q.unknown > 0)
    if unknown is not None and unknown.any():
        parts["overflows"] = UNDETERMINED * arrays.as_f64(unknown)
    truth = Truth(output, parts, [max(1.0, share * count) for share in repeats], has_no_sum)
    truth.moved = None if moved is None else moved > 0
    return truth
