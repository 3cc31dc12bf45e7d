"""Settings under a wrong name, which would otherwise be ignored in silence. A file may use any
name for its own ends, so one is refused only if nothing reads it."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Collection

from . import abi

PLAN_SETTINGS = ("provides", "promises", "accumulator", "precision", "generator", "note")
FILLING_METHODS = ("update", "setdefault")


def names_read(tree: ast.AST) -> set[str]:
    """`table[key] = value` and `table.update(...)` load the name, but only to fill it."""
    filled = {
        node.value
        for node in ast.walk(tree)
        if (isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.Attribute) and node.attr in FILLING_METHODS)
    }
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in filled]
    return {node.id for node in names if isinstance(node.ctx, ast.Load)}


def attributes_read(tree: ast.AST) -> set[str]:
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    return {node.attr for node in attributes if isinstance(node.ctx, ast.Load)}


def is_list_among(value: object, words: Collection[str]) -> bool:
    items = list(value) if isinstance(value, (list, tuple, set, frozenset)) else [value]
    return bool(items) and all(isinstance(item, str) and item in words for item in items)


def amends_a_plan(value: object, named_so: bool) -> bool:
    """Under a name like PREPARE, either of the two signs is enough."""
    if not inspect.isfunction(value) or value.__code__.co_argcount != 1:
        return False
    signs = (
        value.__code__.co_varnames[0] == "plan",
        not set(PLAN_SETTINGS).isdisjoint(value.__code__.co_names),
    )
    return any(signs) if named_so else all(signs)


def setting_meant(value: object, near: str | None, kernels: Collection[str]) -> str | None:
    """The setting that this value is fit for, given the one that its name is `near`."""
    if amends_a_plan(value, near == "PREPARE"):
        return "PREPARE"
    by_kernel = isinstance(value, dict) and any(key in kernels for key in value)
    lists = list(value.values()) if isinstance(value, dict) else [value]
    has_promises = any(is_list_among(item, abi.PROMISES) for item in lists)
    if by_kernel and has_promises:
        return "PROMISES"
    fits = {
        "PROMISES": by_kernel or has_promises,
        "PROVIDES": by_kernel,
        "KNOWS": by_kernel,
        "ARRAYS": isinstance(value, str) and value in ("torch", "dlpack"),
        "DEVICE": isinstance(value, str) and value == "cuda",
    }
    return near if fits.get(near or "") else None
