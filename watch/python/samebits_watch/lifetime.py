"""Putting the mode on every thread, and ending each process's records."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from typing import Any

import torch

from . import kernels
from .environment import environment
from .mode import Mode, enter, leave
from .watcher import Watcher


def follow_new_threads() -> None:
    bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]

    def watched(thread: threading.Thread) -> None:
        enter(thread)
        try:
            bootstrap(thread)
        finally:
            leave()

    threading.Thread._bootstrap_inner = watched  # type: ignore[attr-defined]


def follow_running_threads() -> None:
    """A mode can be entered only by its own thread, which a profile function gets it to do."""
    importer = threading.get_ident()
    if threading.active_count() == 1:
        return
    set_everywhere = getattr(threading, "setprofile_all_threads", None)
    if set_everywhere is None or sys.getprofile() is not None:
        Mode.watcher.skip("threads that began before PyTorch was imported")
        return

    def enter_once(*_: Any) -> None:
        sys.setprofile(None)
        if threading.get_ident() != importer:
            enter(threading.current_thread())

    set_everywhere(enter_once)
    threading.setprofile(None)


def note_unseen_kernels(watcher: Watcher) -> None:
    """Kernels that torch.compile generates, and those of other libraries, are no ops."""
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    names = {name for module in getattr(cache, "modules", []) for name in vars(module)}
    if any(name.startswith("cpp_") for name in names):
        watcher.records.gap("kernels that torch.compile generated for the CPU")
    if names:
        watcher.records.lacking("it ran kernels that torch.compile generated")
    if torch.cuda.is_initialized() and kernels.library is None:
        watcher.records.gap("CUDA kernels outside PyTorch's ops, as this samebits has no CUPTI")


def finish() -> None:
    watcher = Mode.watcher
    if watcher.records.file is None and not watcher.lines:
        return
    try:
        watcher.trace.finish()
        if watcher.cases is not None:
            watcher.cases.finish()
        note_unseen_kernels(watcher)
        watcher.records.write("environment", values=environment())
    except Exception as error:
        watcher.fault(error)
    watcher.records.finish()


def finish_at_exit() -> None:
    leave()
    finish()


def begin_in_child() -> None:
    """The parent's file stays the parent's."""
    Mode.watcher.records.close()
    Mode.watcher = Watcher()


def begin() -> None:
    exit_at_once = os._exit

    def finish_and_exit(status: int) -> None:
        """The children of multiprocessing end in this way."""
        try:
            finish()
        finally:
            exit_at_once(status)

    os._exit = finish_and_exit  # type: ignore[assignment]
    atexit.register(finish_at_exit)
    os.register_at_fork(after_in_child=begin_in_child)
    follow_running_threads()
    follow_new_threads()
    enter(threading.current_thread())
