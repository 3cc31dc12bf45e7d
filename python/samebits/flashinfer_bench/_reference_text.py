"""What the text of a Definition's reference shows, without running it."""

from __future__ import annotations

import ast
import warnings

from ._files import Json
from ._packed import packed_arguments

VIEWS = {"view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "permute"}
VIEWS |= {"contiguous", "detach", "narrow", "select", "split", "chunk", "unbind", "t"}


def base_of(node: ast.AST) -> str | None:
    """The variable that an expression may be a view of."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return base_of(node.func.value) if node.func.attr in VIEWS else None
    if isinstance(node, (ast.Subscript, ast.Attribute)):
        return base_of(node.value) if getattr(node, "attr", "T") in ("T", "data") else None
    return node.id if isinstance(node, ast.Name) else None


def written_by(node: ast.AST) -> list[ast.AST]:
    """The expressions that a node changes in place."""
    if isinstance(node, ast.AugAssign):
        return [node.target]
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return [node]
    if isinstance(node, ast.keyword) and node.arg in ("out", "inplace"):
        return [node.value]
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return [node.func.value] if node.func.attr.endswith("_") else []
    return []


def changed_arguments(run: ast.FunctionDef, arguments: list[str]) -> list[str]:
    sources = dict(zip((a.arg for a in run.args.posonlyargs + run.args.args), arguments))
    changed = set()
    for node in sorted(ast.walk(run), key=lambda node: getattr(node, "lineno", 0)):
        changed |= {sources.get(base_of(target) or "") for target in written_by(node)}
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
            sources[target.id] = sources.get(base_of(node.value) or "", "")
    return [argument for argument in arguments if argument in changed]


def study(reference: str, arguments: list[str], generator: str) -> Json:
    """The record's `writes` and `changes`, and the arguments that are `packed`. Raises
    ValueError if a function is missing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(reference)
        functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        changes = changed_arguments(functions["run"], arguments) if "run" in functions else []
        packed = packed_arguments(tree, arguments)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError("its reference is not valid in this version of Python") from None
    for function in ("run", generator):
        if function and function not in functions:
            raise ValueError(f"its reference has no function {function}")
    return {"writes": any(map(written_by, ast.walk(tree))), "changes": changes, "packed": packed}
