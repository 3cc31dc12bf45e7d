"""Which integer inputs hold packed bits, as far as the text of a reference shows."""

from __future__ import annotations

import ast
import re

DESCRIBING = {"shape", "size", "numel", "ndim", "dim", "device", "dtype", "len"}
INDEXING = re.compile(
    "a?range|gather|narrow|one_hot|bincount|(index|scatter|embed|take|split|repeat_).*"
)


def called(node: ast.AST) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return str(getattr(function, "attr", getattr(function, "id", "")))


def carries(node: ast.AST, names: set[str]) -> bool:
    """Whether an expression's value can grow with those of the variables. A mask limits it."""
    if isinstance(node, ast.Name):
        return node.id in names
    is_masked = isinstance(getattr(node, "op", None), ast.BitAnd) or called(node) == "bitwise_and"
    describes = not DESCRIBING.isdisjoint([called(node), getattr(node, "attr", "")])
    if is_masked or describes or isinstance(node, ast.Compare):
        return False
    return any(carries(child, names) for child in ast.iter_child_nodes(node))


def flows(node: ast.AST, functions: dict[str, list[str]]) -> list[tuple[str, ast.AST]]:
    """The variables that an assignment, a loop or a call sets, each with its expression."""
    if isinstance(node, ast.Call):
        keywords = [(keyword.arg or "", keyword.value) for keyword in node.keywords]
        own = functions.get(called(node))
        return [] if own is None else [*zip(own, node.args), *keywords]
    if not isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.For, ast.comprehension)):
        return []
    source = node.iter if isinstance(node, (ast.For, ast.comprehension)) else node.value
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    names = [n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
    return [(n.id, source) for n in names if source and isinstance(n.ctx, ast.Store)]


def unpacks(node: ast.AST, names: set[str]) -> bool:
    if isinstance(node, ast.Call) and called(node) == "view":
        as_dtype = any(re.match(r"torch\.\w+$", ast.unparse(a)) for a in node.args)
        return as_dtype and carries(node.func, names)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.RShift):
        return carries(node.left, names)
    return called(node) == "bitwise_right_shift" and carries(node, names)


def indexes(node: ast.AST, names: set[str]) -> bool:
    if isinstance(node, ast.Call) and INDEXING.fullmatch(called(node)):
        return any(carries(argument, names) for argument in [*node.args, *node.keywords])
    return isinstance(node, ast.Subscript) and carries(node.slice, names)


def packed_arguments(tree: ast.Module, arguments: list[str]) -> list[str]:
    """Those that are shifted or viewed as another dtype, and are never an index or a count."""
    nodes = list(ast.walk(tree))
    functions = {
        node.name: [a.arg for a in node.args.posonlyargs + node.args.args]
        for node in nodes
        if isinstance(node, ast.FunctionDef)
    }
    edges = [edge for node in nodes for edge in flows(node, functions)]
    found = []
    for variable, argument in zip(functions.get("run", []), arguments):
        names = {variable}
        while more := {name for name, source in edges if carries(source, names)} - names:
            names |= more
        if any(unpacks(n, names) for n in nodes) and not any(indexes(n, names) for n in nodes):
            found.append(argument)
    return found
