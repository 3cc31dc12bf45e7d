"""Checks that a kernel is right, and that it gives the same bits on every run."""

import importlib
from typing import TYPE_CHECKING

from ._install import get_include

__all__ = [
    "Failure",
    "Incomplete",
    "Op",
    "Result",
    "Tensor",
    "aten_op",
    "check",
    "define_op",
    "get_include",
    "op",
]

if TYPE_CHECKING:
    from ._check import Failure, Incomplete, Result, check
    from ._op.aten import aten_op
    from ._op.definition import Op, define_op, op
    from ._op.tensors import Tensor
else:
    # These are imported on first use, since the samebits command imports this package as it starts.
    _HOMES = {
        **dict.fromkeys(["Failure", "Incomplete", "Result", "check"], "._check"),
        **dict.fromkeys(["Op", "define_op", "op"], "._op.definition"),
        "Tensor": "._op.tensors",
        "aten_op": "._op.aten",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'samebits' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
