"""Checks that a kernel is right, and that it gives the same bits on every run."""

from ._install import get_include
from ._op.definition import Op, define_op, op
from ._op.tensors import Tensor

__all__ = ["Op", "Tensor", "define_op", "get_include", "op"]
