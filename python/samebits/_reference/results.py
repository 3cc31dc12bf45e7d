"""What is found out about a reference, and what can be wrong with one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .arrays import Array, Shape

Path = tuple[Any, ...]


class BadReference(ValueError):
    """The reference cannot serve as one."""


class UnmodelledStep(BadReference):
    """The reference has a step whose rounding errors are not known."""


class RandomStep(Exception):
    """The reference draws random numbers, in the way that the argument names."""


class Stored(NamedTuple):
    """Values of a dtype that NumPy lacks, held in an f32 array."""

    array: Array
    dtype: str


@dataclass(frozen=True)
class Output:
    kind: str  # "result", "changed" (an argument, in place) or "gradient" (of an argument)
    path: Path  # the keys that lead to it in the returned value, or in the arguments
    shape: Shape
    dtype: str
    differentiable: bool = False  # a result that takes an upstream gradient


@dataclass(frozen=True)
class Signature:
    outputs: tuple[Output, ...]


def is_array(value: object) -> bool:
    return isinstance(value, Stored) or (hasattr(value, "shape") and hasattr(value, "dtype"))


def _branches(tree: object) -> Iterator[tuple[Any, Any]]:
    if isinstance(tree, Mapping):
        yield from tree.items()
    elif isinstance(tree, (tuple, list)):
        yield from enumerate(tree)


def leaves(tree: object, path: Path = ()) -> list[tuple[Path, Any]]:
    """The arrays in nested tuples, lists and dicts, each with the keys that lead to it."""
    if is_array(tree):
        return [(path, tree)]
    return [leaf for key, branch in _branches(tree) for leaf in leaves(branch, (*path, key))]


def with_leaves(tree: Any, change: Callable[[Any], Any]) -> Any:
    """The same nesting, with each array changed."""
    if is_array(tree):
        return change(tree)
    if not leaves(tree):
        return tree
    if isinstance(tree, Mapping):
        return {key: with_leaves(branch, change) for key, branch in tree.items()}
    changed = [with_leaves(branch, change) for branch in tree]
    return type(tree)(*changed) if hasattr(tree, "_fields") else type(tree)(changed)


def argument_leaves(args: Any, kwargs: Any) -> list[tuple[Path, Any]]:
    return leaves(tuple(args)) + leaves(kwargs)
