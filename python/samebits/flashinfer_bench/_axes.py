"""The axes of a Definition. Their expressions and constraints are interpreted, never executed."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

LARGEST = 2**63
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda a, b: a**b if abs(b) < 64 else LARGEST,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
JOINTS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.And, ast.Or, ast.Load, *OPERATORS)


def names_in(text: str) -> set[str] | None:
    """The names in an expression, or None if it is anything but arithmetic and comparisons."""
    try:
        nodes = list(ast.walk(ast.parse(text.strip(), mode="eval").body))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in nodes:
        is_number = isinstance(node, ast.Constant) and isinstance(node.value, (int, float))
        if len(nodes) > 200 or not (is_number or isinstance(node, (ast.Name, *JOINTS))):
            return None
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def value_of(node: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.Name):
        return values[node.id]
    if isinstance(node, ast.Constant):
        return node.value
    if isinstance(node, ast.BoolOp):
        join = all if isinstance(node.op, ast.And) else any
        return join(value_of(part, values) for part in node.values)
    if isinstance(node, ast.Compare):
        sides = [value_of(side, values) for side in (node.left, *node.comparators)]
        return all(OPERATORS[type(op)](sides[i], sides[i + 1]) for i, op in enumerate(node.ops))
    parts = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
    result = OPERATORS[type(node.op)](*(value_of(part, values) for part in parts))
    if isinstance(result, complex) or abs(result) >= LARGEST:
        raise OverflowError
    return result


def evaluate(text: str, values: Mapping[str, Any]) -> Any:
    """The value of an expression that names_in accepts."""
    try:
        return value_of(ast.parse(text.strip(), mode="eval").body, values)
    except (ArithmeticError, TypeError):
        raise ValueError(f"{text} has no value at these sizes") from None


def resolve(record: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """From a case's sizes and parameters to every axis and scalar, by the Definition's names.
    Raises ValueError if there is no such problem."""
    known = {i["argument"]: values[i["name"]] for i in record["inputs"] if "kind" in i}
    known.update(record["constants"])
    known.update({axis: values[size] for axis, size in record["sizes"].items()})
    for axis, text in record["expressions"].items():
        value = evaluate(text, known)
        if value < 0 or value % 1 != 0:
            raise ValueError(f"the axis {axis} is {text}, which is not a whole number from 0 up")
        known[axis] = int(value)
    for text in record["constraints"]:
        if not evaluate(text, known):
            raise ValueError(f"the constraint {text} does not hold")
    return known


def shape_of(tensor: Mapping[str, Any], axes: Mapping[str, Any]) -> list[int]:
    return [dim if isinstance(dim, int) else axes[dim] for dim in tensor["shape"]]
