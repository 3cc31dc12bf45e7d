"""What a definition says about a tensor, and working out its shape from an op's sizes."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Union

Values = Mapping[str, Any]
Dim = Union[int, str, Callable[[Values], int]]

EXAMPLE = 'write dims such as "B D", "N K/2" or "B 2*D 3"'
OPERATORS: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


class BadOp(ValueError):
    """A mistake in an op's definition, or sizes that the op does not have."""


@dataclass(frozen=True)
class Tensor:
    """A tensor of an op, where its shape alone does not say enough.

    `shape` is a string such as "N K/2", or a list of dims. A dim is a number, an expression over
    sizes and integer parameters, or a function of a dict that holds both.

    `dtype` is for a tensor that does not have the case's: "f32", "u8", "i32", "bool" and so on.
    `high` makes an input hold integers from `low` to `high`, both included, such as "V-1" for
    indices. They are i64 unless `dtype` says otherwise. With `unique` no two are equal, which a
    scatter needs. A `positive` input, such as a scale, gets only positive values. With `grad=False`
    the op's backward twin leaves out its gradient."""

    shape: str | Sequence[Dim]
    dtype: str | None = None
    low: Dim = 0
    high: Dim | None = None
    positive: bool = False
    grad: bool = True
    unique: bool = False

    @property
    def dims(self) -> list[Dim]:
        if not isinstance(self.shape, str):
            return [dim.strip() if isinstance(dim, str) else dim for dim in self.shape]
        text = self.shape.strip().removeprefix("[").removesuffix("]")
        return [dim.strip() for dim in text.split("," if "," in text else None) if dim.strip()]

    @property
    def names(self) -> list[str]:
        """The names in its dims and its range, in order. A wrong dim raises BadOp."""
        return [name for dim in [*self.dims, self.low, self.high or 0] for name in names_in(dim)]

    def describe(self) -> str:
        words = ["[" + ", ".join(map(describe_dim, self.dims)) + "]"]
        if self.dtype is not None or self.high is not None:
            words.append(self.dtype or "i64")
        if self.high is not None:
            words.append(f"from {describe_dim(self.low)} to {describe_dim(self.high)}")
        return "; ".join(words + ["positive"] * self.positive + ["unique"] * self.unique)


def describe_dim(dim: Dim) -> str:
    return "?" if callable(dim) else str(dim)


def parse(dim: str) -> ast.expr:
    try:
        return ast.parse(dim, mode="eval").body
    except (SyntaxError, ValueError):
        raise BadOp(f"{dim!r} is not a dim; {EXAMPLE}, with no space inside a dim") from None


def names_in(dim: object) -> list[str]:
    if callable(dim) or type(dim) is int:
        return []
    if not isinstance(dim, str):
        raise BadOp(f"{dim!r} is not a dim; {EXAMPLE}")

    def walk(node: ast.expr) -> list[str]:
        if isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
            return walk(node.left) + walk(node.right)
        if isinstance(node, ast.Name):
            return [node.id]
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return []
        raise BadOp(f"the dim {dim!r} may hold only names, whole numbers and + - * / //; {EXAMPLE}")

    return walk(parse(dim))


def value_of(dim: Dim, values: Values) -> int:
    """`/` has to leave no remainder, and `//` rounds down."""

    def walk(node: Any) -> int:
        if not isinstance(node, ast.BinOp):
            return int(values[node.id] if isinstance(node, ast.Name) else node.value)
        left, right = walk(node.left), walk(node.right)
        divides = isinstance(node.op, (ast.Div, ast.FloorDiv))
        if divides and (right == 0 or (isinstance(node.op, ast.Div) and left % right != 0)):
            raise BadOp(f"{dim} is not a whole number, since {right} does not divide {left}")
        return OPERATORS[type(node.op)](left, right)

    return int(dim(values)) if callable(dim) else walk(parse(dim)) if isinstance(dim, str) else dim


def shape_of(name: str, tensor: Tensor, values: Values) -> list[int]:
    try:
        shape = [value_of(dim, values) for dim in tensor.dims]
    except BadOp as error:
        raise BadOp(f"{name}: {error}") from None
    if any(size < 0 for size in shape):
        raise BadOp(f"{name} would have the shape {shape}; no size may be negative")
    return shape
