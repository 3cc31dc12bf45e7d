"""One run of the user's kernel, on the harness's memory."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._bridge import abi
from .._bridge.allocations import Allocations
from .._bridge.arrays import Viewer
from .._bridge.dlpack import Geometry
from . import native, trees
from .arguments import Arguments
from .form import Form, Returned, Tensor, in_order_of, size_of
from .libraries import WIDENED, Library, carrier, held_as, is_float, library_of, named


class OtherResults(Exception):
    """The kernel's results are not the ones that the op was made for."""

    def __init__(self, results: list[Returned]) -> None:
        super().__init__(results)
        self.results = results


class Plan(NamedTuple):
    """What the runs on one geometry share."""

    rows: int | None
    viewers: list[Viewer]  # for the inputs and the upstream gradients


@functools.cache
def alias_function() -> Any:
    """An autograd function whose result stands for a leaf, but may be changed in place."""

    def forward(context: Any, leaf: Any, aliases: list[Any]) -> Any:
        return aliases.pop()

    def backward(context: Any, gradient: Any) -> Any:
        return gradient, None

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Alias", (sys.modules["torch"].autograd.Function,), members)


class Kernel:
    def __init__(
        self,
        function: Any,
        arguments: Arguments,
        form: Form,
        tensors: list[Tensor],
        transposed_upstream: bool,
    ) -> None:
        self.transposed_upstream = transposed_upstream
        self.function, self.arguments, self.form, self.tensors = function, arguments, form, tensors
        self.harness = native.library()
        self.first_output = sum(tensor.role == "input" for tensor in tensors)
        self.found: list[Returned] = []  # the latest run's results

    def plan(self, run: native.Run) -> Plan:
        inputs, rows = self.arguments.inputs, self.arguments.rows_in(run.tensors)
        viewers = []
        for t, tensor in enumerate(self.tensors[: self.first_output]):
            placed, shape = run.tensors[t], tensor.shape_for(rows)
            strides = placed.strides[: placed.rank]
            if placed.rank > len(shape):
                del strides[tensor.batch_dim]
            geometry = Geometry(abi.dtype_name(placed.dtype), shape, tuple(strides))
            library = inputs[t].library if t < len(inputs) else named("torch")
            viewers.append(library.viewer(geometry, held_as(tensor.native), self.arguments.gpu))
        return Plan(rows, viewers)

    def run(self, run: native.Run, plan: Plan) -> None:
        inputs, data = self.arguments.inputs, run.data
        allocations = Allocations(self.harness, run.poison, run.quiet, self.arguments.gpu)
        if not all(given.library.is_synchronous for given in inputs):
            self.harness.samebits_check_wait()
        views = [plan.viewers[t](data[t]) for t in range(len(inputs))]
        arrays = [
            given.staged(view) if given.is_staged else view for given, view in zip(inputs, views)
        ]
        for t, given in enumerate(inputs):
            if given.requires_grad:
                views[t] = arrays[t].requires_grad_()
                if not given.array.is_leaf:
                    arrays[t] = alias_function().apply(views[t], [plan.viewers[t](data[t])])
        args, kwargs = self.arguments.fill(arrays)
        allocations.settle()
        with allocations.poisoned():
            returned = self.function(*args, **kwargs)
        allocations.settle()
        for given, view, array in zip(inputs, views, arrays):
            if given.is_staged:
                given.library.assign(view, array)
        results = self.results_in(returned, arrays, plan)
        self.deliver(results, run, self.first_output)
        if self.form.gradients:
            self.run_backward(run, plan, results, views, allocations)
        allocations.inspect()

    def run_backward(
        self,
        run: native.Run,
        plan: Plan,
        results: list[Any],
        leaves: list[Any],
        allocations: Allocations,
    ) -> None:
        """A backward pass owns its saved tensors and its upstream gradients, and may overwrite
        them. So the results have been taken by now, and the inputs are put back afterwards."""
        form, places = self.form, range(len(leaves), self.first_output)
        upstream = [plan.viewers[t](run.data[t]) for t in places]
        if self.transposed_upstream:
            upstream = [a.mT.contiguous().mT if a.ndim > 1 else a for a in upstream]
        outputs = [array for array, result in zip(results, form.results) if result.differentiable]
        wanted = [leaves[t] for t in form.gradients]
        self.harness.samebits_check_keep_inputs(False)
        allocations.settle()
        torch = sys.modules["torch"]
        with allocations.poisoned():
            found = torch.autograd.grad(outputs, wanted, upstream, allow_unused=True)
        allocations.settle()
        gradients = [
            torch.zeros_like(leaf) if gradient is None else gradient.to_dense()
            for leaf, gradient in zip(wanted, found)
        ]
        self.deliver(gradients, run, len(self.tensors) - len(gradients))
        self.harness.samebits_check_keep_inputs(True)

    def as_array(self, value: Any) -> tuple[Library, Any] | None:
        """A Python float is taken to have come from the widest of the inputs' dtypes."""
        if library := library_of(value):
            return library, value
        if isinstance(value, getattr(sys.modules.get("numpy"), "generic", ())):
            return named("numpy"), named("numpy").module.asarray(value)
        if not isinstance(value, (int, float)):
            return None
        natives = [given.layout.native for given in self.arguments.inputs]
        widest = max(filter(is_float, natives), key=size_of, default="float64")
        dtype = widest if isinstance(value, float) else "bool" if type(value) is bool else "int64"
        library = named("torch" if "torch" in sys.modules else "numpy")
        return library, library.module.asarray(value, dtype=library.dtype(dtype))

    def results_in(self, returned: Any, given: list[Any], plan: Plan) -> list[Any]:
        """The arrays among what the kernel returned, in the order of the op's results."""
        arrays, self.found = [], []
        leaves = list(trees.leaves(returned))
        without_numbers = [
            leaf for leaf in leaves if type(leaf[1]) not in (int, float, bool, type(None))
        ]
        # A reference's plain numbers are not among its results.
        for path, value in (
            without_numbers if len(without_numbers) == len(self.form.results) > 0 else leaves
        ):
            if found := self.as_array(value):
                library, array = found
                dtype = str(array.dtype).removeprefix("torch.")
                if carrier(dtype) is None:
                    raise OtherResults([Returned(path, tuple(array.shape), dtype, False)])
                is_argument = any(array is argument for argument in given)
                differentiable = library.requires_grad(array)
                self.found.append(
                    Returned(path, tuple(array.shape), dtype, differentiable, is_argument)
                )
                arrays.append(array)
        wanted = self.form.results
        if not wanted and (not self.form.changed or all(r.is_argument for r in self.found)):
            return []
        order = in_order_of(wanted, self.found)
        fits = len(order) == len(wanted) and all(
            self.found[place].shape == tensor.shape_for(plan.rows)
            and self.found[place].native == result.native
            and self.found[place].differentiable >= result.differentiable
            for place, result, tensor in zip(order, wanted, self.tensors[self.first_output :])
        )
        if not fits:
            raise OtherResults(self.found)
        return [arrays[place] for place in order]

    def deliver(self, arrays: Sequence[Any], run: native.Run, first: int) -> None:
        """Copies arrays into the op's tensors from `first` on, where the harness inspects them."""
        for t, array in enumerate(arrays, first):
            library, dtype = library_of(array), self.tensors[t].native
            assert library is not None
            array = library.cast(array, held_as(dtype)) if dtype in WIDENED else array
            kept, address = library.packed(array, self.arguments.gpu)
            size = math.prod(kept.shape) * size_of(dtype)
            self.harness.samebits_check_copy(run.data[t], address, size)
            if not library.is_synchronous:
                self.harness.samebits_check_wait()
