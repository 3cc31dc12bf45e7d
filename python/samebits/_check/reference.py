"""The user's reference as a function of the op's inputs."""

from __future__ import annotations

import importlib.util
import itertools
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import _reference
from .._bridge import abi
from .._bridge.dlpack import Geometry
from .arguments import Arguments, Input, name_of
from .form import Form, Returned, Tensor
from .libraries import HOST, WIDENED, carrier, held_as, is_float, named, packed_strides
from .trees import Path

# They differ from 1 and from one another, so a kernel that ignores or confuses them fails.
LOSS_GRADIENTS = (-2.0, 0.5, 4.0, -0.25)


class Unusable:
    """Stands for an argument, and makes any use of it an error."""


def native_of(dtype: str) -> str:
    if dtype in abi.DTYPES:
        return abi.DTYPES[dtype].torch
    return re.sub(r"^(u?)i?(\d+)$", r"\1int\2", dtype)


def short_name(native: str) -> str:
    return next((name for name, row in abi.DTYPES.items() if row.torch == native), native)


def as_signed(truth: Any, native: str) -> None:
    """The harness holds unsigned integers of 32 and 64 bits as signed ones with the same bits."""
    if native in ("uint32", "uint64"):
        modulus = 2.0 ** int(native[4:])
        truth.value.setflags(write=True)
        truth.value[truth.value >= modulus / 2] -= modulus


class Reference:
    def __init__(self, function: Callable[..., Any], precision: int) -> None:
        self.function, self.name = function, name_of(function)
        self.tf32 = bool(precision >> abi.PRECISION.index("tf32_inputs") & 1)
        self.library: str | None = None  # whose arrays it takes, once that is known
        self.has_inexact_integers = False  # some result is an integer that f64 may have rounded
        self.gave_nan = self.gave_nonzero = False  # in any result, and on any inputs

    def flat(
        self, arguments: Arguments, finish: Callable[[Any, Sequence[Any]], Any]
    ) -> Callable[..., Any]:
        def function(*arrays: Any) -> Any:
            args, kwargs = arguments.fill(arrays)
            return finish(self.function(*args, **kwargs), arrays)

        function.__name__ = self.name
        return function

    def from_host(self, geometry: Geometry, address: int, native: str, gpu: int) -> Any:
        """A copy of packed elements, as an array that the reference takes."""
        library = named(self.library or "")
        held = held_as(native) if geometry.dtype == carrier(native) else native_of(geometry.dtype)
        if library.name == "torch":
            view = library.viewer(geometry, held, HOST)(address)
            return view.to(
                "cpu" if gpu == HOST else f"cuda:{gpu}", library.dtype(native), copy=True
            )
        row = abi.DTYPES[carrier(native) or ""]
        if not row.in_numpy and importlib.util.find_spec("ml_dtypes") is None:
            view = named("torch").viewer(geometry, held, HOST)(address)
            return _reference.Stored(view.float().numpy().copy(), short_name(native))
        return library.cast(library.viewer(geometry, held, HOST)(address), native)

    def converted(self, given: Input, gpu: int) -> Any:
        library, array, native = given.library, given.array, given.layout.native
        if library.name == self.library == "torch":
            return array.detach().requires_grad_(given.requires_grad)
        if library.name == self.library:
            return array
        array = library.cast(array, held_as(native)) if native in WIDENED else array
        _kept, address = library.packed(array, HOST)
        geometry = Geometry(given.dtype, given.layout.shape, packed_strides(given.layout.shape))
        return self.from_host(geometry, address, native, gpu)

    def libraries_to_try(self, arguments: Arguments) -> list[str]:
        if self.library is not None:
            return [self.library]
        if any(given.requires_grad for given in arguments.inputs):
            return ["torch"]
        if any(given.library.name == "torch" for given in arguments.inputs):
            return ["torch", "numpy"]
        return ["numpy", "torch"] if "torch" in sys.modules else ["numpy"]

    def form(self, arguments: Arguments) -> Form:
        """The reference gets the arguments' kind of array if it takes that, or else the other."""
        known, errors = self.library, []
        for library in self.libraries_to_try(arguments):
            self.library = library
            try:
                return self.form_in_library(arguments)
            except _reference.UnmodelledStep:
                raise  # it took these arrays
            except _reference.BadReference as error:
                errors.append(error)
        self.library = known
        raise errors[0]

    def form_in_library(self, arguments: Arguments) -> Form:
        passed_through: set[Path] = set()

        def note_arguments(returned: Any, arrays: Sequence[Any]) -> Any:
            leaves = _reference.leaves(returned)
            passed_through.update(path for path, leaf in leaves if any(leaf is a for a in arrays))
            return returned

        arrays = [self.converted(given, arguments.gpu) for given in arguments.inputs]
        outputs = _reference.signature(self.flat(arguments, note_arguments), arrays).outputs
        results = tuple(
            Returned(
                o.path, o.shape, native_of(o.dtype), o.differentiable, o.path in passed_through
            )
            for o in outputs
            if o.kind == "result"
        )
        for result in results:
            if carrier(result.native) is None:
                raise TypeError(
                    f"the reference {self.name} returns {result.native}, which samebits lacks; "
                    "convert it, or split it into real parts"
                )
        changed = tuple(o.path[0] for o in outputs if o.kind == "changed")
        return Form(results, changed, tuple(o.path[0] for o in outputs if o.kind == "gradient"))

    def ignores_an_input(self, arguments: Arguments) -> bool:
        """An input that only the kernel reads, such as a saved mean, may follow from the others."""
        if len(arguments.inputs) == 1:
            return False
        arrays = [self.converted(given, arguments.gpu) for given in arguments.inputs]
        function = self.flat(arguments, lambda returned, _: returned)
        for t in range(len(arrays)):
            try:
                _reference.signature(function, [*arrays[:t], Unusable(), *arrays[t + 1 :]])
            except _reference.BadReference:
                continue
            return True
        return False

    def refuse_variation(self, arguments: Arguments) -> None:
        """A generator of its own, or any other state, shows only in a second call. The slack is for
        a GPU's f64 sums, which may come in any order."""
        numpy = named("numpy").module
        arrays = [self.converted(given, arguments.gpu) for given in arguments.inputs]
        function = self.flat(arguments, lambda returned, _: returned)
        try:
            calls = [_reference.evaluate(function, arrays, bounds=False) for _ in range(2)]
        except Exception:
            return  # it has run before, so the kernel may have spoilt the GPU since
        for first, second in zip(*calls):
            a, b = (numpy.nan_to_num(t.value, posinf=0, neginf=0) for t in (first, second))
            if a.shape != b.shape or (abs(a - b) > 1e-12 * abs(a).max(initial=0)).any():
                raise _reference.BadReference(
                    f"the reference {self.name} is random, or keeps some state, so it has no one "
                    "right result: pass whatever varies in it as an argument"
                )

    def upstream(self, arguments: Arguments, form: Form) -> list[Any]:
        """For each differentiable result: a gradient that gives tighter bounds than a random one,
        or None. A loss gets a power of two, which adds no rounding. A row that depends on a tie
        gets zeros, so that the tie does not reach the gradients of weights that all rows share."""
        if not form.gradients:
            return []
        torch, gpu = named("torch").module, arguments.gpu
        arrays = [self.converted(given, gpu) for given in arguments.inputs]
        is_coarse = any(a.is_floating_point() and a.element_size() < 4 for a in arrays)
        tied = _reference.tied_results(self.flat(arguments, lambda returned, _: returned), arrays)
        generator, scales = torch.Generator().manual_seed(0), itertools.cycle(LOSS_GRADIENTS)
        found = []
        for result, moved in zip(form.results, tied):
            if not result.differentiable:
                continue
            values = None
            if math.prod(result.shape) == 1 and is_coarse:
                values = torch.full(result.shape, next(scales), device="cpu")
            elif moved is not None:
                moved = moved.any(-1, keepdim=True) if moved.ndim > 1 else moved
                if not moved.all():
                    values = torch.randn(result.shape, generator=generator, device="cpu")
                    values = values.masked_fill(moved.cpu(), 0)
            place = "cpu" if gpu == HOST else f"cuda:{gpu}", named("torch").dtype(result.native)
            found.append(None if values is None else values.to(*place))
        return found

    def arrays_in(
        self, arguments: Arguments, tensors: list[Tensor], inputs: Any, rows: int | None
    ) -> list[Any]:
        """The op's inputs, from sb_arrays. The search for a cause may hold one in a wider dtype."""
        arrays = []
        for t, tensor in enumerate(tensor for tensor in tensors if tensor.role == "input"):
            given, shape = inputs[t], tensor.shape_for(rows)
            if given.count != math.prod(shape):
                raise ValueError(f"{tensor.name} is not of the op's shape")
            geometry = Geometry(abi.dtype_name(given.dtype), shape, packed_strides(shape))
            arrays.append(self.from_host(geometry, given.data, tensor.native, arguments.gpu))
        for given, array in zip(arguments.inputs, arrays):
            if given.requires_grad:
                array.requires_grad_()
        return arrays

    def stays_finite(self, arguments: Arguments, arrays: Sequence[Any]) -> bool:
        """Whether a plain run does. If not, a kernel may take the same steps and overflow too."""
        if any(isinstance(array, _reference.Stored) for array in arrays):
            return False
        library = named(self.library or "")
        leaves = [library.copy(array) for array in arrays]
        wanted = [leaf for leaf in leaves if library.requires_grad(leaf)]
        arrays = [leaf.clone() if library.requires_grad(leaf) else leaf for leaf in leaves]
        with named("numpy").module.errstate(all="ignore"):
            returned = self.flat(arguments, lambda returned, _: returned)(*arrays)
        results = [leaf for _, leaf in _reference.leaves(returned)]
        totals = [result.sum() for result in results if library.requires_grad(result)]
        if totals and wanted:
            results += library.module.autograd.grad(totals, wanted, materialize_grads=True)
        wide = [library.cast(array, "float64") for array in results]
        changed = [library.cast(array, "float64") for array in arrays]
        return all(library.module.isfinite(a).all() for a in wide) and not any(
            library.module.isnan(a).any() for a in changed
        )

    def truths(
        self,
        arguments: Arguments,
        form: Form,
        tensors: list[Tensor],
        inputs: Any,
        special: bool,
        sums: str | None,
    ) -> list[Any]:
        """One for each of the op's outputs. `special` says that the inputs hold special values."""

        def choose_results(returned: Any, _: object) -> list[Any]:
            pairs = zip(_reference.leaves(returned), form.results)
            return [
                leaf.detach() if form.gradients and not result.differentiable else leaf
                for (_, leaf), result in pairs
            ]

        rows = arguments.rows_in(inputs)
        arrays, count = self.arrays_in(arguments, tensors, inputs, rows), len(arguments.inputs)
        if special and not self.stays_finite(arguments, arrays[:count]):
            raise ValueError("these values are too much for the reference in its own dtypes")
        truths = _reference.evaluate(
            self.flat(arguments, choose_results),
            arrays[:count],
            upstream=arrays[count:] if form.gradients else None,
            dtypes={("result", (i,)): short_name(r.native) for i, r in enumerate(form.results)},
            tf32=self.tf32,
            sums=sums,
        )
        outputs = tensors[len(arrays) :]
        if [truth.output.shape for truth in truths] != [t.shape_for(rows) for t in outputs]:
            raise _reference.BadReference(
                f"the reference {self.name} gave other results than on its first call; it must "
                "depend on its arguments alone"
            )
        for truth, tensor in zip(truths, outputs):
            as_signed(truth, tensor.native)
        return truths

    def take_note(self, truths: list[Any], outputs: list[Tensor]) -> None:
        """Keeps what may stand in the way of a pass."""
        numpy = named("numpy").module
        for truth, tensor in zip(truths, outputs):
            if tensor.native in ("int64", "uint64") and (abs(truth.value) > 2.0**53).any():
                self.has_inexact_integers = True
            if not self.gave_nonzero:
                self.gave_nonzero = bool((abs(truth.value) > 0).any())
                self.gave_nan |= bool(numpy.isnan(truth.value).any())

    def gave_nothing(self, arguments: Arguments) -> bool:
        """Whether every result was NaN, or was 0 where a factor of zeros could be the reason."""
        if self.gave_nonzero or self.gave_nan:
            return not self.gave_nonzero
        floats = [given for given in arguments.inputs if is_float(given.layout.native)]
        values = [i.library.cast(i.array, "float32") for i in floats if not i.layout.empty]
        return len(values) == len(floats) and any(not array.any() for array in values)
