"""Looking for a smaller call that fails in the same way.

Nothing says how the arguments' sizes depend on each other, and a kernel that is given sizes it was
not written for may end the process. So only the batch is cut, and leading dims that the reference
accepts at another size.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from . import trees
from .arguments import Arguments, Slot, window
from .form import size_of
from .libraries import is_float
from .results import Finding

SECONDS = 2.0  # after which no further attempt is started

Group = dict[str, list[int]]  # dims of one size that are cut together, by the input's name


def leading_groups(arguments: Arguments) -> Iterator[tuple[int, Group]]:
    """Integers may index any dim, and a number among the arguments may state one."""
    others = [value for _, value in trees.leaves(arguments.template)]
    natives = [given.layout.native for given in arguments.inputs]
    if any(not is_float(native) and size_of(native) > 1 for native in natives):
        return
    shapes = {given.name: given.layout.shape for given in arguments.inputs}
    rows = {shape[-1] for shape in shapes.values() if len(shape) > 1}
    stated = {value for value in others if isinstance(value, int)} | {0, 1}
    sizes = {size for shape in shapes.values() for size in shape[:-1] or shape}
    for size in sorted(sizes - stated, reverse=True):
        group = {}
        for name, shape in shapes.items():
            dims = shape if len(shape) == 1 and size not in rows else shape[:-1]
            group[name] = [d for d, length in enumerate(dims) if length == size]
        if any(group.values()):
            yield size, group


class Shrinker:
    """`fails` says whether some arguments fail in the same way."""

    def __init__(self, arguments: Arguments, finding: Finding, fails: Callable[[Arguments], bool]):
        self.smallest, self.fails = arguments, fails
        self.at: list[int] = (finding.get("worst") or finding.get("first") or {}).get("at", [])
        self.parts: dict[str, dict[int, str]] = {given.name: {} for given in arguments.inputs}
        self.deadline = time.monotonic() + SECONDS

    def cut(self, whole: int, group: Group) -> None:
        """Tries the shortest part first. Each holds the worst element, if that can be told."""
        dim = min(d for dims in group.values() for d in dims)
        place = self.at[dim] if dim < len(self.at) and self.at[dim] < whole else 0
        for size in sorted({1, 2, whole // 16, whole // 4, whole // 2} - {0}):
            if size >= whole or time.monotonic() > self.deadline:
                return
            start = min(place // size * size, whole - size)
            if self.try_part(group, start, size):
                return

    def try_part(self, group: Group, start: int, size: int) -> bool:
        smaller = self.smallest.changed(lambda i: window(i, group[i.name], start, size))
        if not self.fails(smaller):
            return False
        self.smallest = smaller
        for name, dims in group.items():
            self.parts[name].update(dict.fromkeys(dims, f"{start}:{start + size}"))
        return True

    def shrink(self, has_reference: bool) -> str | None:
        """Leaves the result in `smallest`, and describes it. None if nothing smaller fails."""
        arguments = self.smallest
        if any(isinstance(v, Slot) and v.shape for _, v in trees.leaves(arguments.template)):
            return None
        if arguments.rows:
            dims = {i.name: [] if i.batch_dim is None else [i.batch_dim] for i in arguments.inputs}
            self.cut(arguments.rows, dims)
        elif has_reference:
            for size, group in leading_groups(arguments):
                self.cut(size, group)
        cuts = [
            f"{name}[{', '.join(parts.get(d, ':') for d in range(max(parts) + 1))}]"
            for name, parts in self.parts.items()
            if parts
        ]
        return ", ".join(cuts) or None
