"""Makes arguments of a PyTorch module's parameters, so that they are checked as arguments are."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from . import trees
from .arguments import name_of
from .libraries import library_of
from .native import MAX_TENSORS

KEYWORD = "self"  # no `forward` can have another parameter of this name
RESULTS = 3  # for which a check keeps room


def parameters_of(function: object) -> dict[str, Any] | None:
    """None for anything but a module. A subclass of Parameter may hold its values in any way."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(function, torch.nn.Module):
        return None
    return {name: p for name, p in function.named_parameters() if type(p) is torch.nn.Parameter}


def are_equal(a: Any, b: Any) -> bool:
    if (a.shape, a.dtype, a.device) != (b.shape, b.dtype, b.device):
        return False
    return a is b or bool((a == b).all())


def twins(own: dict[str, Any], other: dict[str, Any]) -> dict[str, str]:
    """Pairs parameters with equal values, by name where the values alone leave a choice."""
    found = {}
    for name, parameter in own.items():
        equal = [key for key, p in other.items() if are_equal(parameter, p)]
        if len(equal) != 1 or sum(are_equal(parameter, p) for p in own.values()) > 1:
            equal = [key for key in equal if plain_name(key) == plain_name(name)]
        if equal:
            found[name] = equal[0]
    return found


def plain_name(name: str) -> str:
    return name.replace("_orig_mod.", "")  # torch.compile wraps a module in another


def is_untrained(parameter: Any) -> bool:
    """A weight of ones or a bias of zeros would hide its own misuse."""
    if parameter.ndim != 1 or not parameter.is_floating_point():
        return False
    return bool((parameter == 1).all() or (parameter == 0).all())


def is_training(arguments: Any) -> bool:
    torch = sys.modules["torch"]
    tensors = [leaf for _, leaf in trees.leaves(arguments) if isinstance(leaf, torch.Tensor)]
    wanted = [tensor.requires_grad for tensor in tensors if tensor.is_floating_point()]
    return bool(torch.is_grad_enabled()) and (any(wanted) or not wanted)


def taking_parameters(module: Any, names: dict[str, str]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        given = {names[name]: value for name, value in kwargs.pop(KEYWORD).items()}
        return sys.modules["torch"].func.functional_call(module, given, args, kwargs)

    function.__name__ = name_of(module)
    return function


def calls_of(
    kernel: Any, reference: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Iterator[tuple[Any, Any, Mapping[str, Any]]]:
    """The functions and the keyword arguments, for as many checks as the parameters need.

    For inference, a module may have derived something from its parameters beforehand, so only those
    that would hide a fault are taken."""
    own = parameters_of(kernel) or {}
    pairs = twins(own, own if reference is None else parameters_of(reference) or {})
    trains = bool(pairs) and is_training((args, kwargs))
    values = {name: own[name] for name in pairs if trains and own[name].requires_grad}
    untrained = [name for name in pairs if name not in values and is_untrained(own[name])]
    values.update({name: own[name].detach() for name in untrained})
    if not values:
        yield kernel, reference, kwargs
    # Each array may have a gradient.
    arrays = sum(library_of(leaf) is not None for _, leaf in trees.leaves((args, kwargs)))
    size = max(1, MAX_TENSORS // 2 - arrays - RESULTS)
    for start in range(0, len(values), size):
        names = {plain_name(name): name for name in list(values)[start : start + size]}
        others = {key: pairs[name] for key, name in names.items()}
        yield (
            taking_parameters(kernel, names),
            None if reference is None else taking_parameters(reference, others),
            {**kwargs, KEYWORD: {key: values[name] for key, name in names.items()}},
        )
