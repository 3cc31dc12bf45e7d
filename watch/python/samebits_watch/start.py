"""Begins to watch, once the program has imported PyTorch. The import succeeds whatever happens."""

import torch

from .records import Records


def start() -> None:
    try:
        from torch.utils._python_dispatch import TorchDispatchMode

        if not hasattr(TorchDispatchMode, "ignore_compile_internals"):
            raise RuntimeError("2.9 or later is needed")
        from .lifetime import begin

        begin()
    except Exception as error:
        version = getattr(torch, "__version__", "")
        Records().write("error", text=f"cannot watch the ops of PyTorch {version}: {error}")
