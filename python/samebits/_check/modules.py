"""Makes arguments of a PyTorch module's parameters, so that they are checked as arguments are."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import trees
from .arguments import name_of

KEYWORD = "self"  # no `forward` can have another parameter of this name
MOST_UNTRAINED = 4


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


def lifted(
    kernel: Any, reference: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Any, Any, Mapping[str, Any]]:
    """The functions and the keyword arguments. For inference, a module may have derived something
    from its parameters beforehand, so only those that would hide a fault are taken."""
    own = parameters_of(kernel)
    other = own if reference is None else parameters_of(reference)
    if not own or not other:
        return kernel, reference, kwargs
    pairs = twins(own, other)
    trained = [name for name in pairs if own[name].requires_grad and is_training((args, kwargs))]
    untrained = [name for name in pairs if name not in trained and is_untrained(own[name])]
    values = {name: own[name] for name in trained}
    values.update({name: own[name].detach() for name in untrained[:MOST_UNTRAINED]})
    if not values:
        return kernel, reference, kwargs
    return (
        taking_parameters(kernel, {plain_name(name): name for name in values}),
        None
        if reference is None
        else taking_parameters(reference, {plain_name(name): pairs[name] for name in values}),
        {**kwargs, KEYWORD: {plain_name(name): value for name, value in values.items()}},
    )
