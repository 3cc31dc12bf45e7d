"""The part of `samebits watch` that runs inside a Python program, and follows its PyTorch ops.

It needs nothing but the standard library and the program's own PyTorch. Until the program imports
PyTorch, it imports nothing and does nothing.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class TorchFinder:
    """Finds `torch` as the other finders would, and starts watching once it has been imported."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != "torch":
            return None
        for finder in sys.meta_path:
            find = getattr(finder, "find_spec", None)
            spec = find(name, path, target) if find and finder is not self else None
            if spec is not None:
                if spec.origin is not None:
                    self.follow(spec.loader)
                return spec
        return None

    def follow(self, loader: "Any") -> None:
        """A program may look for `torch` without importing it, so we stay until it does."""
        execute = loader.exec_module

        def exec_module(module: "Any") -> None:
            execute(module)
            if module.__name__ == "torch" and self in sys.meta_path:
                sys.meta_path.remove(self)
                from .start import start

                start()

        loader.exec_module = exec_module


def wait_for_torch() -> None:
    from . import settings  # noqa: F401

    sys.meta_path.insert(0, TorchFinder())
