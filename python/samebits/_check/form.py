"""What a call gives: its results, the arguments that it changes, and its gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._bridge import abi
from . import trees
from .arguments import Arguments
from .libraries import carrier, is_float
from .native import MAX_TENSORS
from .trees import Path

__tracebackhide__ = True  # pytest then leaves this file's frames out


@dataclass(frozen=True)
class Returned:
    path: Path
    shape: tuple[int, ...]
    native: str
    differentiable: bool
    is_argument: bool = False
    batch_dim: int | None = None  # its size is the batch's, or a multiple of that

    def __str__(self) -> str:
        return f"{self.native}{list(self.shape)}"


@dataclass(frozen=True)
class Form:
    """The last two hold places among the inputs."""

    results: tuple[Returned, ...] = ()
    changed: tuple[int, ...] = ()
    gradients: tuple[int, ...] = ()


class Tensor(NamedTuple):
    """One of the op's tensors. Its batch dim holds `per_row` elements for each row."""

    name: str
    role: str
    native: str
    shape: tuple[int, ...]
    batch_dim: int | None
    per_row: int = 1
    shares: str | None = None

    def shape_for(self, rows: int | None) -> tuple[int, ...]:
        dim = self.batch_dim
        if dim is None or rows is None:
            return self.shape
        return (*self.shape[:dim], rows * self.per_row, *self.shape[dim + 1 :])

    def described(self, rows: int | None) -> dict[str, Any]:
        """The harness needs a dim of just the batch's size, so a longer one is split in two."""
        shape, dim = list(self.shape_for(rows)), self.batch_dim
        if dim is not None and rows is not None and self.per_row > 1:
            shape[dim : dim + 1] = rows, self.per_row
        return {"shape": shape, "dtype": carrier(self.native), "batch_dim": dim}


def tensors_of(arguments: Arguments, form: Form) -> list[Tensor]:
    """The inputs, the upstream gradients, the results, the changed inputs and the gradients."""
    names = trees.Names()
    inputs = [
        Tensor(names.new(i.name), "input", i.layout.native, i.layout.shape, i.batch_dim)
        for i in arguments.inputs
    ]
    results, upstream = [], []
    for result in form.results:
        dim = result.batch_dim
        per_row = 1 if dim is None or not arguments.rows else result.shape[dim] // arguments.rows
        name = names.new("out", *result.path)
        results.append(Tensor(name, "output", result.native, result.shape, dim, per_row))
        if result.differentiable and form.gradients:
            upstream.append(results[-1]._replace(name=names.new("grad", name), role="input"))
    changed = [
        inputs[i]._replace(name=names.new("new", inputs[i].name), shares=inputs[i].name)
        for i in form.changed
    ]
    gradients = [inputs[i]._replace(name=names.new("grad", inputs[i].name)) for i in form.gradients]
    outputs = [tensor._replace(role="output") for tensor in results + changed + gradients]
    # An op needs an output, even while it is only run to learn what the kernel gives.
    tensors = (
        inputs + upstream + (outputs or [Tensor(names.new("out"), "output", "uint8", (0,), None)])
    )
    if len(tensors) > MAX_TENSORS:
        raise ValueError(
            f"the call has {len(tensors)} arrays, counting results and gradients, and a check may "
            f"have {MAX_TENSORS}; keep some inside the functions, or check it in parts"
        )
    return tensors


def listed(results: Sequence[Returned]) -> str:
    return ", ".join(map(str, results)) or "no array"


def in_order_of(wanted: Sequence[Returned], given: Sequence[Returned]) -> list[int]:
    """Results are matched by their keys if they have the same ones, and otherwise by order."""
    places = {result.path: place for place, result in enumerate(given)}
    if places.keys() == {result.path for result in wanted}:
        return [places[result.path] for result in wanted]
    return list(range(len(given)))


def size_of(native: str) -> int:
    return abi.DTYPES[carrier(native) or "u8"].size


def check_dtype(
    arguments: Arguments, got: Returned, wanted: Returned, names: tuple[str, str]
) -> None:
    """A reference may leave out its last cast, but a kernel may not lose digits unasked."""
    floats = [size_of(i.layout.native) for i in arguments.inputs if is_float(i.layout.native)]
    fewest = min(size_of(wanted.native), min([4, *floats]) if len(set(floats)) != 1 else floats[0])
    if is_float(got.native) != is_float(wanted.native) or (
        is_float(got.native) and size_of(got.native) < fewest
    ):
        raise ValueError(
            f"the kernel {names[0]} returns {got.native} where the reference {names[1]} returns "
            f"{wanted.native}; if that is meant, cast the reference's result to it"
        )


def reconciled(
    arguments: Arguments, form: Form, given: Sequence[Returned], names: tuple[str, str]
) -> Form:
    """The reference's form, with what the kernel may decide taken from the kernel's results."""
    wanted = form.results
    if not given and form.changed and all(result.is_argument for result in wanted):
        return replace(form, results=(), gradients=())
    if not given:
        raise ValueError(
            f"the kernel {names[0]} returns no array, but the reference {names[1]} returns "
            f"{listed(wanted)}; return the result, or change the same argument in both"
        )
    given = [given[place] for place in in_order_of(wanted, given)]
    if [result.shape for result in given] != [result.shape for result in wanted]:
        raise ValueError(
            f"the kernel {names[0]} returns {listed(given)}, but the reference {names[1]} returns "
            f"{listed(wanted)}; they must return the same shapes in the same order"
        )
    results = []
    for got, result in zip(given, wanted):
        check_dtype(arguments, got, result, names)
        differentiable = result.differentiable and got.differentiable
        results.append(replace(result, native=got.native, differentiable=differentiable))
    if form.gradients and not any(result.differentiable for result in results):
        needing = ", ".join(arguments.inputs[i].name for i in form.gradients)
        raise ValueError(
            f"the results of the kernel {names[0]} have no gradient, but {needing} requires one; "
            "to check the results alone, detach the arguments or use torch.no_grad()"
        )
    return replace(form, results=tuple(results))


def with_batch_dims(form: Form, rows: int, other: Form, other_rows: int) -> Form:
    """A result's batch dim is the one that follows the batch's size."""
    results = []
    for result, changed in zip(form.results, other.results):
        sizes = list(zip(result.shape, changed.shape))
        dims = [d for d, (size, new) in enumerate(sizes) if size != new]
        follows = all(
            size % rows == 0 and size // rows * other_rows == new
            for size, new in sizes
            if size != new
        )
        if len(result.shape) != len(changed.shape) or len(dims) > 1 or not follows:
            raise ValueError(
                f"a result is {result} for {rows} rows but {changed} for {other_rows}, so it does "
                "not have a part for each row; correct batch, or leave it out"
            )
        results.append(replace(result, batch_dim=dims[0] if dims else None))
    return replace(form, results=tuple(results))
