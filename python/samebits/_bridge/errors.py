"""Turning a plugin's exceptions into statuses and messages."""

from __future__ import annotations

import sys
import traceback
from pathlib import Path

from . import abi

LONGEST_SUMMARY = 280
PACKAGE = Path(__file__).parents[1]
printed: set[str] = set()


class PluginError(Exception):
    """A mistake in a plugin that needs no traceback to explain."""


def print_once(error: BaseException) -> traceback.StackSummary:
    """Gives the frames outside samebits. The first time that this place raises, Python's own
    traceback goes to standard error."""
    start = error.__traceback__
    while start and Path(start.tb_frame.f_code.co_filename).is_relative_to(PACKAGE):
        start = start.tb_next
    frames = traceback.extract_tb(start)
    key = f"{type(error)} {[(frame.filename, frame.lineno) for frame in frames]}"
    if frames and key not in printed:
        printed.add(key)
        traceback.print_exception(type(error), error, start, file=sys.__stderr__)
    return frames


def describe(error: BaseException, file: str) -> str:
    """The exception and its traceback, on one line that fits in a message."""
    if isinstance(error, PluginError):
        return str(error)
    frames = print_once(error)[::-1]
    places = [f"{Path(f.filename).name}, line {f.lineno}, in {f.name}" for f in frames]
    whole = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")
    text = abi.encode(whole, LONGEST_SUMMARY).decode()
    text += "..." if len(text) < len(whole) else ""
    heading = " | Traceback, innermost first: "
    left = abi.MESSAGE_BYTES - len((text + heading).encode())
    # The plugin's own frames say most, so those of libraries get the space that is left.
    kept = []
    for i in sorted(range(len(frames)), key=lambda i: frames[i].filename != file):
        left -= len(places[i].encode(errors="replace")) + len("; ")
        if left > 0:
            kept.append(i)
    return text + heading + "; ".join(places[i] for i in sorted(kept)) if kept else text


def report(error: BaseException, file: str, why: int) -> int:
    """Fills the message, and returns the status that the exception stands for."""
    try:
        if isinstance(error, NotImplementedError):
            reason = str(error).strip().partition("\n")[0]
            return abi.say(why, abi.UNSUPPORTED, reason or "it raised NotImplementedError")
        # PyTorch's and CuPy's share that name, and PyTorch's is no MemoryError.
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            return abi.say(why, abi.OUT_OF_MEMORY, f"out of memory in Python: {error}")
        return abi.say(why, abi.ERROR, describe(error, file))
    except BaseException:
        # One that left a callback would be ignored by ctypes, and might read as success.
        return abi.say(why, abi.ERROR, f"it raised {type(error).__name__}")
