"""The library that watches CUDA kernels. We tell it the op and line, and it names the kernels."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from . import settings

library = ctypes.PyDLL(settings.KERNEL_LIBRARY) if settings.KERNEL_LIBRARY else None
if library is not None:
    library.sb_watch_leave.restype = ctypes.c_void_p
    library.sb_watch_result.argtypes = [ctypes.c_uint64, ctypes.c_uint64]


def names_at(address: int | None) -> list[str]:
    """Reads what sb_watch_leave returned."""
    return ctypes.string_at(address).decode(errors="replace").split("\n") if address else []


@contextmanager
def paused() -> Iterator[None]:
    """Launches of our own are not to be replayed."""
    if library is not None:
        library.sb_watch_pause(1)
    try:
        yield
    finally:
        if library is not None:
            library.sb_watch_pause(0)
