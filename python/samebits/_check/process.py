"""The caller's process around a check: what the check needs of it, and what it gets back."""

from __future__ import annotations

import contextlib
import ctypes
import random
import sys
import threading
from collections.abc import Iterator

from .._bridge import abi
from .._bridge.arrays import Arrays
from . import native
from .libraries import HOST
from .results import Incomplete

lock = threading.RLock()
checking = threading.Event()


def keep_random_state(stack: contextlib.ExitStack) -> None:
    """Kernels and references may draw numbers, and how often they run is not the caller's doing."""
    stack.callback(random.setstate, random.getstate())
    if numpy := sys.modules.get("numpy.random"):
        stack.callback(numpy.set_state, numpy.get_state(legacy=False))
    if torch := sys.modules.get("torch"):
        stack.callback(torch.set_rng_state, torch.get_rng_state())


def forbid_eager_fallback(stack: contextlib.ExitStack) -> None:
    """torch.compile would run a function eagerly past its limit, and eager code would be judged."""
    config = sys.modules.get("torch._dynamo.config")
    if config and hasattr(config, "fail_on_recompile_limit_hit") and not config.suppress_errors:
        stack.enter_context(config.patch(fail_on_recompile_limit_hit=True))


def open_gpu(gpu: int) -> int:
    """Waits for the GPU, and returns the harness's stream."""
    stream, why = ctypes.c_uint64(), native.new_message()
    if native.library().samebits_check_open_gpu(gpu, stream, why) != abi.OK:
        raise Incomplete(f"GPU {gpu} cannot be used: {why.value.decode(errors='replace')}")
    return stream.value


def enter_gpu(stack: contextlib.ExitStack, gpu: int) -> None:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    torch = torch if torch and torch.cuda.is_available() else None
    if torch:
        stack.enter_context(torch.cuda.device(gpu))
    if cupy:
        stack.enter_context(cupy.cuda.Device(gpu))
    arrays = Arrays()
    arrays.open(gpu)
    stack.enter_context(arrays.on_stream(open_gpu(gpu)))
    if torch:  # This comes last, since it raises if the GPU is lost.
        stack.callback(torch.cuda.set_rng_state, torch.cuda.get_rng_state(gpu), gpu)


def is_lost(gpu: int) -> bool:
    status = native.library().samebits_check_open_gpu(gpu, ctypes.c_uint64(), native.new_message())
    return bool(status == abi.ERROR)


@contextlib.contextmanager
def borrowed(gpu: int) -> Iterator[None]:
    with lock:
        if checking.is_set():
            raise RuntimeError(
                "samebits.check cannot be called from a function that it is checking"
            )
        stack = contextlib.ExitStack()
        try:
            checking.set()
            keep_random_state(stack)
            forbid_eager_fallback(stack)
            if gpu != HOST:
                enter_gpu(stack, gpu)
            yield
        finally:
            checking.clear()
            # After a sticky error every CUDA call may raise, and would hide the check's own error.
            hidden = [Exception] if gpu != HOST and is_lost(gpu) else []
            with contextlib.suppress(*hidden):
                stack.close()
