"""Calls of PyTorch's own ops as samebits' ops, which `samebits watch --cases` writes.

The reference is the ATen op itself, evaluated in f64. The shipped PyTorch plugins offer the same op
in the case's dtype as its kernel."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from .definition import Kernel, Op, collecting
from .tensors import Tensor

Function = Callable[..., Any]
Offer = Callable[[Op, Function], None]

# Plugins are imported in any order, so each side meets those of the other that came before it.
calls: list[tuple[Op, Function]] = []
offers: list[Offer] = []


def decoded(argument: Any, values: Mapping[str, Any]) -> Any:
    """A dict stands for a tensor or parameter, a constant of PyTorch's, or an infinity or NaN."""
    if isinstance(argument, list):
        return [decoded(item, values) for item in argument]
    if not isinstance(argument, dict):
        return argument
    if "torch" in argument:
        return getattr(importlib.import_module("torch"), argument["torch"])
    return values[argument["name"]] if "name" in argument else float(argument["float"])


def overload(name: str) -> Any:
    packet, _, which = name.partition(".")
    return getattr(getattr(importlib.import_module("torch").ops.aten, packet), which)


def one_at_a_time(name: str, arguments: dict[str, Any]) -> Any:
    """What a `_foreach` op computes for its lists' only items."""
    single = name.partition(".")[0].removeprefix("_foreach_")
    items = {k: v[0] if isinstance(v, list) else v for k, v in arguments.items()}
    keywords: dict[str, Any] = {key: items.pop(key) for key in ("alpha", "dtype") if key in items}
    if single.startswith("addc") and len(items) == 4:
        keywords["value"] = items.popitem()[1]
    single = "linalg_vector_norm" if single == "norm" else single
    return getattr(importlib.import_module("torch").ops.aten, single)(*items.values(), **keywords)


def caller(call: Mapping[str, Any], signature: inspect.Signature, is_reference: bool) -> Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        values = signature.bind(*args, **kwargs).arguments
        arguments = {key: decoded(value, values) for key, value in call["arguments"].items()}
        if is_reference and call["op"].startswith("_foreach_"):
            returned = one_at_a_time(call["op"], arguments)
        else:
            returned = overload(call["op"])(**arguments)
        results = returned if isinstance(returned, (list, tuple)) else [returned]
        return tuple(results[output["place"]] for output in call["outputs"].values())

    function.__name__ = call["op"]
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def aten_op(name: str, call: Mapping[str, Any]) -> Op:
    """Defines an op as one way to call an ATen op. `call` has:

    op         its name and overload, such as "add.Tensor"
    arguments  by their names in its schema; {"name": N} stands for the input or parameter N
    inputs     by name, the keywords of a `samebits.Tensor`
    outputs    the same, each with its "place" among what the ATen op returns
    params     the names of its floating-point parameters
    inplace    the inputs that it changes"""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(key, kind) for key in call["inputs"]]
        + [inspect.Parameter(key, kind, annotation=float) for key in call["params"]]
    )
    op = Op(
        name,
        caller(call, signature, is_reference=True),
        {key: Tensor(**tensor) for key, tensor in call["inputs"].items()},
        outputs={key: Tensor(t["shape"], t.get("dtype")) for key, t in call["outputs"].items()},
        inplace=call["inplace"],
        arrays="torch",
        backward=False,
        definition=repr(call),
        doc=f"PyTorch's aten.{call['op']}, as a watched program called it.",
    )
    calls.append((op, caller(call, signature, is_reference=False)))
    for offer in offers:
        offer(*calls[-1])
    return op


def offer_kernels(variant: str, mode: Callable[[], AbstractContextManager[None]]) -> None:
    """Gives the plugin that is being imported a kernel for each such op, to run within `mode`."""
    kernels = collecting[-1].kernels

    def offer(op: Op, function: Function) -> None:
        @functools.wraps(function)
        def kernel(*args: Any, **kwargs: Any) -> Any:
            with mode():
                return function(*args, **kwargs)

        kernels.append(Kernel(op, False, variant, kernel, None, "torch", Path(__file__)))

    offers.append(offer)
    for op, function in calls:
        offer(op, function)
