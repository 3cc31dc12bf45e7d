"""Calling an op from a dispatch mode, as it would have run with no mode.

Inside a mode PyTorch turns off autocast, lazy conjugation and the function transforms. An op that
is written in terms of other ops would then give other results, so they are turned on again for it.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet

from .ops import Op

ALREADY_PASSED = (
    DispatchKeySet(DispatchKey.AutogradFunctionality)
    | DispatchKeySet(DispatchKey.AutogradOther)
    | DispatchKeySet(DispatchKey.AutogradNestedTensor)
    | DispatchKeySet(DispatchKey.ADInplaceOrView)
    | DispatchKeySet(DispatchKey.Functionalize)
    | DispatchKeySet(DispatchKey.PythonTLSSnapshot)
)
AUTOCAST = ("AutocastCPU", "AutocastCUDA")
# Ops that are reached through one that autocast has dealt with already, by that one's name.
UNDER_AUTOCAST = {
    "_convolution": "conv2d",
    "_euclidean_dist": "cdist",
    "_trilinear": "bilinear",
    "convolution": "conv2d",
}


class Caller:
    def __init__(self, op: Op) -> None:
        self.run = op.run
        self.passed = ALREADY_PASSED
        outer = f"aten::{UNDER_AUTOCAST[op.short]}" if op.short in UNDER_AUTOCAST else None
        for key in AUTOCAST:
            if op.has_kernel(key) or (
                outer and torch._C._dispatch_has_kernel_for_dispatch_key(outer, key)
            ):
                self.passed = self.passed | DispatchKeySet(getattr(DispatchKey, key))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        included = torch._C._dispatch_tls_local_include_set()
        with torch._C._RestorePythonTLSSnapshot():
            excluded = torch._C._dispatch_tls_local_exclude_set()
        with torch._C._ForceDispatchKeyGuard(included, excluded | self.passed):
            return self.run(*args, **kwargs)
