"""An op as the harness needs it: a descriptor, its tensors' shapes, and its truth."""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _reference
from .._bridge import abi
from .._bridge.results import leaves
from .code import digest_of, words_compared
from .definition import Op, name_of
from .samples import Slot, as_argument, is_float, sample
from .tensors import BadOp, Tensor, Values, shape_of, value_of

# Limits on an input's elements: in a run that is quicker than tracing on PyTorch's meta device, and
# in any run that only finds shapes.
MOST_IF_QUICK, MOST_FOR_SHAPES = 1 << 16, 1 << 28


class Question(NamedTuple):
    dtype: str
    sizes: dict[str, int]
    params: dict[str, Any]
    dtypes: dict[str, str]

    @property
    def values(self) -> Values:
        return self.sizes | self.params

    def describe(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.sizes.items()) or "its inputs"


# The arguments after a run of the reference, and its results with their keys.
Run = tuple[list[Any], list[tuple[object, Any]]]


def dtype_named(word: object) -> str:
    name = str(getattr(word, "__name__", word)).removeprefix("torch.")
    for own, row in abi.DTYPES.items():
        if name in (own, row.torch):
            return own
    if name != "bool":
        raise BadOp(f"{name!r} is not a dtype; use {', '.join(abi.DTYPES)} or bool")
    return name


def free_name(wanted: Sequence[str], taken: Sequence[str]) -> str:
    """Case files ignore letter case and underscores."""
    spellings = {name.lower().replace("_", "") for name in taken}
    numbered = (f"{wanted[0]}_{number}" for number in range(1, len(taken) + 2))
    return next(n for n in [*wanted, *numbered] if n.lower().replace("_", "") not in spellings)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The harness's inputs include empty and extreme ones, which a reference may warn of."""
    with warnings.catch_warnings(), importlib.import_module("numpy").errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


class Model:
    """Its tensors are the inputs, then the results, then the inputs that it changes."""

    def __init__(self, op: Op, library: str) -> None:
        self.op, self.name = op, op.name
        self.inputs = list(op.inputs)
        self.library, self.device = library, "cpu"
        # A name for each array that the reference returns. It is None for an argument that is
        # changed in place and then returned.
        self.returned: list[str | None] = list(op.outputs or ())
        self.changed = list(op.inplace)
        self.booleans = {
            name
            for name, tensor in (op.inputs | (op.outputs or {})).items()
            if tensor.dtype is not None and dtype_named(tensor.dtype) == "bool"
        }
        self.differentiable = [
            name
            for name, tensor in (op.outputs or {}).items()
            if tensor.dtype is None or is_float(dtype_named(tensor.dtype))
        ]
        self.trial: Question | None = None  # a small problem that the reference accepts
        self.solve = functools.lru_cache(maxsize=1024)(self._solve)

    @property
    def results(self) -> list[str]:
        return [name for name in self.returned if name is not None]

    @property
    def tensors(self) -> list[str]:
        names = self.inputs + self.results
        for name in self.changed:
            names.append(free_name([f"new_{name}"], names))
        return names

    def call(self, arrays: Sequence[Any], params: Values) -> Any:
        bound = self.op.signature.bind_partial()
        bound.arguments.update({**params, **dict(zip(self.inputs, arrays))})
        bound.apply_defaults()
        return self.op.reference(*bound.args, **bound.kwargs)

    def function(self, params: Values) -> Callable[..., Any]:
        """The reference, as a function from its inputs to a tuple of its results."""

        def flat(*arrays: Any) -> Any:
            return tuple(array for _, array in leaves(self.call(arrays, params)))

        flat.__name__ = flat.__qualname__ = name_of(self.op.reference)
        return flat

    def samples(self, slots: Sequence[Slot], device: str | None = None) -> list[Any]:
        return [sample(s, i, self.library, device or self.device) for i, s in enumerate(slots)]

    def run_plainly(self, slots: Sequence[Slot], params: Values, varied: bool = False) -> Run:
        """Runs the reference as its author would, with f32 for whatever floats NumPy is given."""
        if self.library == "numpy":
            slots = [slot._replace(dtype="f32") if is_float(slot.dtype) else slot for slot in slots]
        arrays = [sample(s, i, self.library, self.device, varied) for i, s in enumerate(slots)]
        try:
            return arrays, leaves(self.call(arrays, params))
        except Exception as error:
            function = name_of(self.op.reference)
            raise BadOp(
                f"the reference {function} raised {type(error).__name__}: {error}"
            ) from error

    def input_slots(self, question: Question) -> list[Slot]:
        values, slots = question.values, []
        if self.op.requires is not None:
            try:
                allowed = self.op.requires(values)
            except (ValueError, AssertionError) as error:
                raise BadOp(f"{self.name} does not have these sizes: {error}") from None
            if allowed is not None and not allowed:
                raise BadOp(f"{self.name} does not have these sizes, as its `requires` says")
        for name, tensor in self.op.inputs.items():
            slot = self.declared(name, tensor, question)
            if tensor.high is not None:
                bounds = value_of(tensor.low, values), value_of(tensor.high, values)
                slot = slot._replace(bounds=bounds)
                if tensor.unique and slot.count > max(bounds[1] - bounds[0] + 1, 0):
                    raise BadOp(
                        f"{name} cannot hold {slot.count} unique values from {bounds[0]} to "
                        f"{bounds[1]}"
                    )
            slots.append(slot)
        return slots

    def declared(self, name: str, tensor: Tensor, question: Question) -> Slot:
        own = tensor.dtype or ("i64" if tensor.high is not None else question.dtype)
        dtype = "bool" if name in self.booleans else question.dtypes.get(name) or dtype_named(own)
        dims = tensor.dims
        batch_dim = dims.index(self.op.batch) if self.op.batch in dims else None
        shape = tuple(shape_of(name, tensor, question.values))
        return Slot(shape, dtype, batch_dim, positive=tensor.positive)

    def gradient_inputs(self) -> list[str]:
        return [
            name
            for name, tensor in self.op.inputs.items()
            if tensor.grad and tensor.high is None
            if tensor.dtype is None or dtype_named(tensor.dtype) in ("f64", "f32", "f16", "bf16")
        ]

    def trace_for_shapes(self, question: Question, device: str | None = None) -> list[Slot]:
        arrays = self.samples(self.input_slots(question), device)
        outputs = _reference.signature(self.function(question.params), arrays).outputs
        # NumPy promotes freely, so an f64 result does not mean that kernels are to give f64.
        return [
            Slot(tuple(output.shape), question.dtype if output.dtype == "f64" else output.dtype)
            for output in self.results_among(outputs)
        ]

    def run_for_shapes(self, question: Question) -> list[Slot]:
        """Tracing a large problem is slow. PyTorch can often do it without data. Otherwise a small
        problem gives the dtypes, and a plain run gives the shapes."""
        slots = self.input_slots(question)
        count = max(slot.count for slot in slots)
        if count <= MOST_IF_QUICK or self.trial is None:
            return self.trace_for_shapes(question)
        if self.library == "torch":
            with contextlib.suppress(_reference.BadReference):
                return self.trace_for_shapes(question, "meta")
        if count > MOST_FOR_SHAPES:
            raise BadOp(
                f"{self.name} is too large to run just to find its shapes; give them to "
                'samebits.op, as in outputs={"y": "B D"}'
            )
        try:
            small = self.trace_for_shapes(question._replace(sizes=self.trial.sizes))
        except (BadOp, _reference.BadReference):
            return self.trace_for_shapes(question)
        results = zip(self.run_plainly(slots, question.params)[1], self.returned)
        shapes = [tuple(array.shape) for (_, array), name in results if name is not None]
        return [slot._replace(shape=shape) for slot, shape in zip(small, shapes)]

    def results_among(self, items: Iterable[Any]) -> list[Any]:
        """The outputs or the truths that stand for the op's results."""
        results = [item for item in items if getattr(item, "output", item).kind == "result"]
        if len(results) != len(self.returned):
            raise BadOp(
                f"the reference of {self.name} returns {len(results)} arrays here, but the op has "
                f"{len(self.returned)}; define an op for each form"
            )
        return [item for item, name in zip(results, self.returned) if name]

    def _solve(self, text: str) -> list[Slot]:
        with quietly():
            return self.run_for_shapes(Question(*json.loads(text)))

    def result_slots(self, question: Question) -> list[Slot]:
        """Two small batches show which dims follow the batch. If every result has one, no batch
        needs a run of its own."""
        batch = self.op.batch
        if self.op.outputs is not None:
            return [self.declared(name, t, question) for name, t in self.op.outputs.items()]
        if batch is None:
            return self.solve(json.dumps(question))
        two, three = (
            self.solve(json.dumps(question._replace(sizes=question.sizes | {batch: rows})))
            for rows in (2, 3)
        )
        dims = [batch_dim_of(a.shape, b.shape) for a, b in zip(two, three)]
        slots = two if None not in dims else self.solve(json.dumps(question))
        return [
            slot._replace(batch_dim=dim, shape=resized(slot.shape, dim, question.sizes[batch]))
            for slot, dim in zip(slots, dims)
        ]

    def slots(self, question: Question) -> list[Slot]:
        inputs = self.input_slots(question)
        results = [
            slot._replace(dtype=question.dtypes.get(name, slot.dtype))
            for name, slot in zip(self.results, self.result_slots(question))
        ]
        return inputs + results + [inputs[self.inputs.index(name)] for name in self.changed]

    def descriptor(self) -> dict[str, Any]:
        op = self.op
        tensors = [
            {"name": name, "doc": tensor.describe(), "content": self.content(name, tensor)}
            for name, tensor in op.inputs.items()
        ]
        for name, doc in zip(self.results, self.describe_results()):
            tensors.append(output_entry(name, doc) | {"content": self.content(name, None)})
        for input_name, name in zip(self.changed, self.tensors[len(tensors) :]):
            entry = output_entry(name, f"{input_name}, changed in place")
            tensors.append(
                entry | {"shares": input_name, "content": self.content(input_name, None)}
            )
        params = [dict(param) for param in op.params.values()]
        for param in params:
            if param["kind"] == "word" and len(param["words"]) == 1:
                words = param["words"] + words_compared(op.reference, param["name"])
                param["words"] = list(dict.fromkeys(words))
        doc = op.__doc__ or f"What the function {name_of(op.reference)} computes."
        whole = {"name": self.name, "doc": doc, "sizes": op.sizes, "batch": op.batch}
        return whole | {"tensors": tensors, "params": params}

    def describe_results(self) -> list[str]:
        if self.trial is None:
            return [tensor.describe() for tensor in (self.op.outputs or {}).values()]
        with quietly():
            slots = self.trace_for_shapes(self.trial)
        return [
            f"{list(slot.shape)} with {self.trial.describe()}"
            + ("" if slot.dtype == "f32" else f"; {slot.dtype}")
            for slot in slots
        ]

    def content(self, name: str, tensor: Tensor | None) -> str:
        is_index = tensor is not None and tensor.high is not None
        return "mask" if name in self.booleans else "index" if is_index else "data"

    def arguments(self, values: Sequence[Any], slots: Sequence[Slot]) -> list[Any]:
        named = zip(self.inputs, values, slots)
        return [
            as_argument(array, "bool" if n in self.booleans else s.dtype, self.library, self.device)
            for n, array, s in named
        ]

    def truths(self, values: Sequence[Any], slots: Sequence[Slot], params: Values) -> list[Any]:
        """The outputs' truths, from the inputs' values as f64 arrays."""
        places = [place for place, name in enumerate(self.returned) if name is not None]
        keys = [("result", (place,)) for place in places]
        keys += [("changed", (self.inputs.index(name),)) for name in self.changed]
        dtypes = {k: s.dtype for k, s in zip(keys, slots[len(self.inputs) :]) if is_float(s.dtype)}
        with quietly():
            arrays = self.arguments(values, slots)
            truths = _reference.evaluate(
                self.function(params), arrays, dtypes=dtypes, tf32=self.op.tf32
            )
        changed = {self.inputs[t.output.path[0]]: t for t in truths if t.output.kind == "changed"}
        if changed.keys() != set(self.changed):
            raise BadOp(
                f"the reference of {self.name} changes {', '.join(changed) or 'no argument'} here, "
                f"but the op changes {', '.join(self.changed) or 'none'}; "
                + ("list them in `inplace`" if self.op.outputs else "define an op for each form")
            )
        return self.results_among(truths) + [changed[name] for name in self.changed]


def output_entry(name: str, doc: str) -> dict[str, Any]:
    return {"name": name, "role": "output", "doc": doc}


def batch_dim_of(two: Sequence[int], three: Sequence[int]) -> int | None:
    changes = [(d, *pair) for d, pair in enumerate(zip(two, three)) if pair[0] != pair[1]]
    follows = len(two) == len(three) and len(changes) == 1 and changes[0][1:] == (2, 3)
    return changes[0][0] if follows else None


def resized(shape: tuple[int, ...], dim: int | None, size: int) -> tuple[int, ...]:
    return tuple(size if d == dim else length for d, length in enumerate(shape))


def definition_of(op: Op) -> str:
    """A digest of all that decides an op's inputs and its truth."""

    def dims_of(tensor: Tensor) -> list[Any]:
        return [None if op.definition and callable(dim) else dim for dim in tensor.dims]

    shapes = [
        [name, dims_of(t), t.dtype and dtype_named(t.dtype), t.low, t.high, t.positive, t.grad]
        for name, t in (op.inputs | (op.outputs or {})).items()
    ]
    drawn: list[Any] = [op.draw] if op.draw is not None and op.definition is None else []
    drawn += [name for name, tensor in op.inputs.items() if tensor.unique]
    return digest_of(
        op.definition or op.reference, [shapes, op.batch, op.inplace, *["tf32"] * op.tf32, *drawn]
    )
