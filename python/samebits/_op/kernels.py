"""Calling an ordinary function as a kernel of a user's op."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._bridge.errors import PluginError
from .._bridge.plugin import parameters
from .._bridge.results import (
    as_array,
    check_result,
    in_order,
    is_torch,
    leaves,
    refuse_count,
    store,
)
from .backward import Backward
from .definition import name_of
from .model import Model

Parameter = inspect.Parameter


class Caller:
    """It takes (tensors, params), as a plugin's other kernels do."""

    def __init__(self, model: Model | Backward, function: Callable[..., Any]) -> None:
        self.model, self.function = model, function
        self.__name__ = name_of(function)
        # For each argument, the tensor or the parameter that it gets.
        self.positional: list[str] = []
        self.keywords: dict[str, str] = {}
        self.bind(parameters(function))
        self.written = [
            n for n in model.results if n in [*self.positional, *self.keywords.values()]
        ]
        self.wanted = [name for name in model.results if name not in self.written]

    def bind(self, signature: inspect.Signature | None) -> None:
        """Inputs go by name if the function has all their names, and otherwise in order."""
        model, params = self.model, list(self.model.op.params)
        arguments = list(signature.parameters.values()) if signature else []
        kinds = {argument.kind for argument in arguments}
        named = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        names = [argument.name for argument in named]
        passes_keywords = inspect.isfunction(self.function) and Parameter.VAR_KEYWORD in kinds
        takes_any = signature is None or Parameter.VAR_POSITIONAL in kinds
        if takes_any and not named and not passes_keywords:
            self.bind_as_reference()
            return
        by_name = set(names).issuperset(model.inputs) or kinds == {Parameter.VAR_KEYWORD}
        inputs = [] if by_name else list(model.inputs)
        spare = [name for name in params if name not in names]
        outputs = {name: name for name in model.results}
        outputs |= {"out": model.results[0]} if len(model.results) == 1 else {}
        in_order_still = True
        for argument in named:
            name, required = argument.name, argument.default is argument.empty
            if name in params or (by_name and name in model.inputs):
                source = name
            elif inputs and argument.kind is not argument.KEYWORD_ONLY:
                source = inputs.pop(0)
            elif name in outputs:
                source = outputs[name]
            elif required and spare:
                source = spare.pop(0)
            elif required:
                raise self.refuse(f"has the argument {name}, which the op lacks")
            else:
                in_order_still = False
                continue
            if in_order_still and argument.kind is not argument.KEYWORD_ONLY:
                self.positional.append(source)
            else:
                self.keywords[name] = source
        if inputs and Parameter.VAR_POSITIONAL not in kinds:
            raise self.refuse(f"has no argument for {', '.join(inputs)}")
        self.positional += inputs
        if Parameter.VAR_KEYWORD in kinds:
            unnamed = [name for name in model.inputs if by_name and name not in names]
            self.keywords |= {name: name for name in unnamed + spare}
        elif Parameter.VAR_POSITIONAL in kinds and in_order_still:
            self.positional += spare

    def bind_as_reference(self) -> None:
        """An extension's function or an autograd function's `apply` shows no names, and may take
        no keywords. A backward kernel gets its upstream gradients after the other tensors."""
        op, in_order_still = self.model.op, True
        upstream = self.model.inputs[len(op.inputs) :]
        for name, argument in op.signature.parameters.items():
            if name not in op.inputs and name not in op.params:
                in_order_still = False
            elif name in op.inputs or (in_order_still and argument.kind != argument.KEYWORD_ONLY):
                self.positional += [name, *upstream] if name == list(op.inputs)[-1] else [name]
            else:
                self.keywords[name] = name

    def refuse(self, what: str) -> PluginError:
        wanted = ", ".join([*self.model.inputs, *self.model.op.params])
        return PluginError(f"the kernel {self.__name__} {what}; it should take ({wanted})")

    def view(self, name: str, tensors: Mapping[str, Any]) -> Any:
        array = tensors[name]
        if name not in self.model.booleans or not hasattr(array, "view"):
            return array
        return array.view(importlib.import_module("torch").bool if is_torch(array) else "bool")

    def call(self, values: Mapping[str, Any]) -> list[Any]:
        """The results that it returns, in the order of `wanted`."""
        keywords = {name: values[source] for name, source in self.keywords.items()}
        returned = self.function(*[values[name] for name in self.positional], **keywords)
        if not self.wanted:
            return []
        found = leaves(returned)
        changed = [values[name] for name in self.model.changed]
        new = [leaf for leaf in found if not any(leaf[1] is array for array in changed)]
        if len(new) < len(self.wanted):  # a scalar result may be a Python number
            found = leaves(returned, numbers=True)
        if len(found) not in (len(self.model.returned), len(self.wanted)):
            found = [leaf for leaf in found if not any(leaf[1] is array for array in changed)]
        names = self.model.returned if len(found) == len(self.model.returned) else self.wanted
        if len(found) != len(names):
            raise refuse_count(self.__name__, len(found), self.wanted)
        by_name = dict(zip(names, in_order(found, names)))
        return [by_name[name] for name in self.wanted]

    def __call__(self, tensors: Mapping[str, Any], params: Mapping[str, Any]) -> None:
        views = {name: self.view(name, tensors) for name in self.model.inputs + self.written}
        keep(self.__name__, self.wanted, self.call({**params, **views}), tensors)


def keep(function: str, names: Sequence[str], arrays: Any, tensors: Mapping[str, Any]) -> None:
    for name, result in zip(names, arrays):
        array = as_array(result, tensors[name])
        check_result(function, name, array, tensors[name])
        store(tensors[name], array)


def span_of(tensor: Any) -> Any:
    """A PyTorch tensor's memory from its first element to its last, since elements may overlap."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    return tensor.detach().as_strided((last + 1,), (1,))


class Differentiator:
    """A forward kernel on PyTorch's tensors, as a kernel of the backward twin."""

    def __init__(self, twin: Backward, forward: Caller) -> None:
        self.twin, self.forward = twin, forward
        self.__name__ = forward.__name__

    def __call__(self, tensors: Mapping[str, Any], params: Mapping[str, Any]) -> None:
        torch = importlib.import_module("torch")
        twin, model = self.twin, self.twin.forward
        views = {name: self.forward.view(name, tensors) for name in model.inputs}
        sources = [views[name].requires_grad_() for name in twin.sources]
        upstream = [tensors[name] for name in twin.inputs[len(model.inputs) :]]
        with torch.enable_grad():
            results = {}
            if not self.forward.written:
                results = dict(zip(model.results, self.forward.call({**params, **views})))
            chosen: list[Any] = [results.get(name) for name in model.differentiable]
            if not any(getattr(result, "requires_grad", False) for result in chosen):
                raise NotImplementedError(
                    f"autograd cannot differentiate {self.__name__}; give the gradients in a "
                    f"kernel of @{model.name}.backward.kernel"
                )
        for name, result, like in zip(model.differentiable, chosen, upstream):
            if tuple(getattr(result, "shape", ())) != tuple(like.shape):
                check_result(self.__name__, name, as_array(result, like), like)
        pairs = [
            (r, dy.to(r.dtype))
            for r, dy in zip(chosen, upstream)
            if getattr(r, "requires_grad", False)
        ]
        outputs, dys = zip(*pairs)
        # A backward pass owns its saved tensors and its upstream gradients, and may overwrite them.
        spans = [span_of(tensors[name]) for name in twin.inputs if tensors[name].numel() > 0]
        copies = [span.clone() for span in spans]
        gradients = torch.autograd.grad(outputs, sources, dys, allow_unused=True)
        for name, source, gradient in zip(twin.results, sources, gradients):
            store(
                tensors[name], torch.zeros_like(source) if gradient is None else gradient.to_dense()
            )
        for span, copy in zip(spans, copies):
            span.copy_(copy)
