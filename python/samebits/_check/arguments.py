"""A call's arguments: the arrays that become the op's inputs, and everything around them."""

from __future__ import annotations

import copy
import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._bridge import abi
from . import trees
from .libraries import HOST, WIDENED, Layout, Library, carrier, library_of
from .trees import Path

__tracebackhide__ = True  # pytest then leaves this file's frames out


@dataclass(frozen=True, eq=False)
class Input:
    name: str
    array: Any
    library: Library
    layout: Layout
    batch_dim: int | None
    requires_grad: bool

    @property
    def dtype(self) -> str:
        return carrier(self.layout.native) or ""

    @property
    def flips(self) -> tuple[slice, ...]:
        """The index that reverses each dim with a negative stride; empty if there is none."""
        steps = [-1 if stride < 0 else 1 for stride in self.layout.strides]
        return tuple(slice(None, None, step) for step in steps) if -1 in steps else ()

    @functools.cached_property
    def is_staged(self) -> bool:
        """Whether the kernel gets a copy, since the harness's memory cannot look like the array."""
        return self.layout.native in WIDENED or bool(self.flips)

    def staged(self, view: Any) -> Any:
        array = self.library.cast(view, self.layout.native)
        return self.library.copy(array[self.flips])[self.flips] if self.flips else array

    def __str__(self) -> str:
        return f"{self.name}: {self.layout.native}{list(self.layout.shape)}"


@dataclass(frozen=True)
class Slot:
    """Stands for an input among the arguments. `shape` is for one that is seen in another shape."""

    index: int
    shape: tuple[int, ...] | None = None


def name_of(function: object) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def parameter_names(functions: Sequence[Any], count: int) -> list[str]:
    """The names of the first parameters, from the first function that has a name for each."""
    for function in functions:
        try:
            parameters = inspect.signature(getattr(function, "forward", function)).parameters
        except (TypeError, ValueError):
            continue
        names = [name for name, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        if len(names) >= count:
            return names
    return [f"arg{i}" for i in range(count)]


def batch_dim_of(batch: Any, path: Path, name: str, rank: int) -> int | None:
    """`batch` is nested as the arguments are, and an entry covers everything below it."""
    try:
        for key in path:
            if isinstance(batch, Mapping):
                batch = batch.get(key)
            elif isinstance(batch, (tuple, list)):
                batch = None if isinstance(key, str) else batch[key]
    except IndexError:
        raise ValueError(f"batch has no entry for {name}") from None
    if batch is None:
        return None
    if type(batch) is not int or not -rank <= batch < rank:
        raise ValueError(
            f"batch gives {name} the dim {batch!r}, but it has {rank} dims; "
            "use None for an argument that all the rows share"
        )
    return batch % rank


def check_layout(name: str, layout: Layout) -> None:
    if carrier(layout.native) is None:
        mend = "split it into real parts" if "complex" in layout.native else "convert it"
        raise TypeError(f"{name} has the dtype {layout.native}, which samebits lacks; {mend}")
    if len(layout.shape) > abi.MAX_RANK:
        raise ValueError(f"{name} has more than {abi.MAX_RANK} dims; merge some of them")
    if any(stride % layout.itemsize for stride in layout.strides):
        raise ValueError(f"{name} has strides that split its elements; pass a copy of it")


def extent(layout: Layout, period: int = 0) -> tuple[int, int]:
    """The first address and the bytes from there, without the dims that step by whole periods."""
    reaches = [
        (size - 1) * stride
        for size, stride in zip(layout.shape, layout.strides)
        if period == 0 or stride % period
    ]
    return layout.address + sum(min(r, 0) for r in reaches), sum(
        map(abs, reaches)
    ) + layout.itemsize


def may_overlap(a: Layout, b: Layout) -> bool:
    """Slices of one array often interleave, and yet keep to their own part of each row."""
    (start_a, bytes_a), (start_b, bytes_b) = extent(a), extent(b)
    if a.empty or b.empty or start_a + bytes_a <= start_b or start_b + bytes_b <= start_a:
        return False
    for period in {abs(stride) for stride in a.strides} - {0}:
        (start_a, bytes_a), (start_b, bytes_b) = extent(a, period), extent(b, period)
        if bytes_a <= (start_b - start_a) % period <= period - bytes_b:
            return False
    return True


class Arguments:
    def __init__(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], names: list[str], batch: Any
    ) -> None:
        if isinstance(batch, (tuple, list)) and len(batch) != len(args):
            raise ValueError(
                f"batch needs an entry for each of the {len(args)} arguments, not {len(batch)}"
            )
        if isinstance(batch, Mapping):
            batch = {names.index(k) if k in names[: len(args)] else k: v for k, v in batch.items()}
            for key in batch.keys() - {*range(len(args)), *kwargs}:
                raise ValueError(f"batch names {key!r}, which is not an argument")
        self.names, self.batch = names, batch
        self.tensor_names = trees.Names()
        self.inputs: list[Input] = []
        tree: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
        found = [(library_of(value), value) for _, value in trees.leaves(tree)]
        gpus = {library.layout(value).gpu for library, value in found if library}
        if not gpus:
            raise TypeError("the arguments hold no PyTorch, NumPy, JAX or CuPy array")
        if len(gpus - {HOST}) > 1:
            raise ValueError("the arguments are on several GPUs, and a check uses only one")
        self.gpu = max(gpus)
        self.template = trees.mapped(self.take, tree)
        self.rows = self.count_rows()

    def take(self, path: Path, value: Any) -> Any:
        library = library_of(value)
        if library is None:
            return value
        layout = library.layout(value)
        first = self.names[path[0]] if isinstance(path[0], int) else path[0]
        name = self.tensor_names.new(first, *path[1:])
        batch_dim = batch_dim_of(self.batch, path, name, len(layout.shape))
        if layout.gpu != self.gpu:
            if batch_dim is not None:
                raise ValueError(f"{name} is not on the GPU, so it cannot be part of the batch")
            return library.copy(value)
        check_layout(name, layout)
        new = Input(name, value, library, layout, batch_dim, library.requires_grad(value))
        for index, old in enumerate(self.inputs):
            if old.layout.address == layout.address and is_alike(old, new):
                return Slot(index, None if old.layout.shape == layout.shape else layout.shape)
        self.inputs.append(new)
        return Slot(len(self.inputs) - 1)

    def count_rows(self) -> int | None:
        sizes = {
            i.name: i.layout.shape[i.batch_dim] for i in self.inputs if i.batch_dim is not None
        }
        if len(set(sizes.values())) > 1:
            listed = ", ".join(f"{size} in {name}" for name, size in sizes.items())
            raise ValueError(f"the dims that batch names must have one size, but have {listed}")
        return next(iter(sizes.values()), None)

    def rows_in(self, tensors: Any) -> int | None:
        """The batch's size, given something with a shape for each input."""
        dims = enumerate(given.batch_dim for given in self.inputs)
        return next((tensors[t].shape[dim] for t, dim in dims if dim is not None), None)

    def fill(self, arrays: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments, with these arrays in the inputs' places."""

        def place(path: Path, value: Any) -> Any:
            if not isinstance(value, Slot):
                return value
            array = arrays[value.index]
            return array if value.shape is None else array.reshape(value.shape)

        tree = trees.mapped(place, self.template)
        args = tuple(value for key, value in tree.items() if isinstance(key, int))
        return args, {key: value for key, value in tree.items() if isinstance(key, str)}

    def changed(self, change: Callable[[Input], Any]) -> Arguments:
        """The same arguments with other arrays."""
        other = copy.copy(self)
        arrays = [change(old) for old in self.inputs]
        other.inputs = [
            replace(old, array=array, layout=old.library.layout(array))
            for old, array in zip(self.inputs, arrays)
        ]
        other.rows = other.count_rows()
        return other

    def refuse_overlap(self, changed: Sequence[int]) -> None:
        """Each input gets memory of its own, which matters only if one of them is written."""
        for written in (self.inputs[index] for index in changed):
            for other in self.inputs:
                if other is not written and may_overlap(written.layout, other.layout):
                    raise ValueError(
                        f"{written.name} is changed in place, and overlaps {other.name}; pass the "
                        "array that holds both, and take the views inside the functions"
                    )


def is_alike(a: Input, b: Input) -> bool:
    """Whether two arrays at one address are one input: the same view, or packed in two shapes."""
    first, second = a.layout, b.layout
    kinds = [(i.library, i.layout.native, i.batch_dim, i.requires_grad) for i in (a, b)]
    if kinds[0] != kinds[1] or first.empty:
        return False
    packed = first.is_packed and second.is_packed and a.batch_dim is None
    return first == second or (packed and math.prod(first.shape) == math.prod(second.shape))


def window(given: Input, dims: Sequence[int], start: int, size: int) -> Any:
    """A part of an input along some of its dims. It is packed if the whole is."""
    part = slice(start, start + size)
    index = tuple(part if d in dims else slice(None) for d in range(len(given.layout.shape)))
    if not dims:
        return given.array
    return (
        given.library.copy(given.array[index], True)
        if given.layout.is_packed
        else given.array[index]
    )
