"""An op's backward twin, whose truth is the gradient of a PyTorch reference."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import _reference
from .._bridge import abi
from .model import Model, Question, free_name, output_entry, quietly
from .samples import Slot, as_argument
from .tensors import Values


class Backward:
    """Its inputs are the forward op's, and then a gradient for each differentiable result. Its
    results are the gradients of the floating-point inputs."""

    def __init__(self, forward: Model) -> None:
        self.forward, self.op = forward, forward.op
        self.name = f"{forward.name}_backward"
        self.library, self.booleans = forward.library, forward.booleans
        self.changed: list[str] = []
        self.sources = forward.gradient_inputs()
        self.tensors = list(forward.inputs)
        for name in forward.differentiable + self.sources:
            self.tensors.append(free_name([f"d{name}", f"grad_{name}"], self.tensors))
        self.inputs = self.tensors[: -len(self.sources)]
        self.results = self.tensors[-len(self.sources) :]
        self.returned: list[str | None] = list(self.results)

    @staticmethod
    def exists_for(model: Model) -> bool:
        sources = model.gradient_inputs()
        count = len(model.inputs) + len(model.differentiable) + len(sources)
        wanted = model.library == "torch" and model.op.has_backward and not model.changed
        return wanted and bool(sources and model.differentiable) and count <= abi.MAX_TENSORS

    def descriptor(self) -> dict[str, Any]:
        forward = self.forward
        whole, count = forward.descriptor(), len(forward.inputs)
        tensors = whole["tensors"][:count]
        for name, of in zip(self.tensors[count:], forward.differentiable + self.sources):
            entry = output_entry(name, f"the gradient of {of}")
            tensors.append(entry if name in self.results else entry | {"role": "input"})
        doc = f"The gradients of {forward.name}."
        return whole | {"name": self.name, "doc": doc, "tensors": tensors}

    def slots(self, question: Question) -> list[Slot]:
        forward = self.forward
        own = {name: dtype for name, dtype in question.dtypes.items() if name in forward.inputs}
        slots = dict(zip(forward.tensors, forward.slots(question._replace(dtypes=own))))
        gradients = [slots[name] for name in forward.differentiable + self.sources]
        return [slots[name] for name in forward.inputs] + [
            slot._replace(dtype=question.dtypes.get(name, slot.dtype), positive=False)
            for name, slot in zip(self.tensors[len(forward.inputs) :], gradients)
        ]

    def truths(self, values: Sequence[Any], slots: Sequence[Slot], params: Values) -> list[Any]:
        forward, count = self.forward, len(self.forward.inputs)
        arrays = forward.arguments(values, slots)
        places = [forward.inputs.index(name) for name in self.sources]
        for place in places:
            arrays[place].requires_grad_()
        upstream = [
            as_argument(array, slot.dtype, "torch", forward.device)
            for array, slot in zip(values[count:], slots[count:])
        ]
        keys = [("result", (forward.returned.index(name),)) for name in forward.differentiable]
        keys += [("gradient", (place,)) for place in places]
        dtypes = {key: slot.dtype for key, slot in zip(keys, slots[count:])}
        with quietly():
            flat = forward.function(params)
            truths = _reference.evaluate(
                flat, arrays, upstream=upstream, dtypes=dtypes, tf32=self.op.tf32
            )
        return [truth for truth in truths if truth.output.kind == "gradient"]
