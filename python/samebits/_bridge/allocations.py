"""Poison and guards for the memory that a kernel allocates, such as with torch.empty."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .dlpack import new_capsule

GUARD, GUARD_BYTE = 4096, 0xA5  # as in kernels/python/check.h

# A block whose guard is to be inspected stays allocated until its run ends, so there are limits.
MOST_BLOCKS, MOST_BYTES = 64, 1 << 30

# PyTorch sets this dispatch key aside for tests. Unlike a dispatch mode or a patched torch.empty,
# it does not change what torch.compile traces, and it reaches C++ code and autograd's threads.
TORCH_KEY = "TESTING_ONLY_GenericMode"
NUMPY_SET_HANDLER = 304  # the place of PyDataMem_SetHandler in NumPy's C API
HANDLER_NAME = b"mem_handler"


class Allocations:
    """Those of one run. Guards are written and inspected only if the run is quiet, since reading
    them waits for the GPU. `gpu` is the CUDA device's number, or -1 on the host."""

    active: Allocations | None = None

    def __init__(self, harness: ctypes.CDLL, poison: int, quiet: bool, gpu: int) -> None:
        self.harness, self.poison, self.quiet, self.gpu = harness, poison, quiet, gpu
        self.blocks: dict[int, tuple[int, object]] = {}  # by address: its size, and its owner
        self.bytes = 0

    @contextlib.contextmanager
    def poisoned(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if "torch" in sys.modules:
                stack.enter_context(torch_hook().included())
            if "numpy" in sys.modules and self.gpu < 0:
                set_handler, handler = numpy_hook(self.harness)
                stack.callback(set_handler, set_handler(handler))
            if "cupy" in sys.modules and self.gpu >= 0:
                cuda = sys.modules["cupy"].cuda
                allocate = functools.partial(self.allocate_for_cupy, cuda, cuda.get_allocator())
                stack.enter_context(cuda.using_allocator(allocate))
            Allocations.active = self
            try:
                yield
            finally:
                Allocations.active = None

    def wants_guard(self, size: int) -> bool:
        return self.quiet and len(self.blocks) < MOST_BLOCKS and self.bytes + size <= MOST_BYTES

    def add(self, address: int, size: int, owner: object) -> None:
        self.blocks[address] = size, owner
        self.bytes += size

    def settle(self) -> None:
        """In a quiet run, the poison has to be there before a kernel on any stream starts."""
        if self.quiet and self.gpu >= 0:
            self.harness.samebits_settle_allocations()

    def inspect(self) -> None:
        for address, (size, owner) in self.blocks.items():
            # PyTorch moves a tensor that outgrows its memory.
            if not hasattr(owner, "data_ptr") or owner.data_ptr() == address:
                self.harness.samebits_inspect_guard(ctypes.c_void_p(address), ctypes.c_size_t(size))
        self.blocks.clear()

    def allocate_for_cupy(self, cuda: Any, allocate: Callable[[int], Any], size: int) -> Any:
        if size == 0:
            return allocate(size)
        pointer, stream = allocate(size + GUARD), cuda.get_current_stream()
        pointer.memset_async(self.poison, size, stream)
        if self.wants_guard(size):
            (pointer + size).memset_async(GUARD_BYTE, GUARD, stream)
            self.add(pointer.ptr, size, pointer)
        self.settle()
        return pointer

    def move_tensor(self, torch: Any, tensor: Any) -> None:
        """Gives a new tensor poisoned memory that has room for a guard."""
        size = tensor.untyped_storage().nbytes()
        if size == 0 or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()):
            return
        memory = torch.empty(size + GUARD, dtype=torch.uint8, device=tensor.device)
        memory.fill_(self.poison)
        tensor.set_(memory.untyped_storage(), 0, tensor.shape, tensor.stride())
        if self.wants_guard(size):
            memory[size:].fill_(GUARD_BYTE)
            self.add(memory.data_ptr(), size, memory.untyped_storage())
        self.settle()


@contextlib.contextmanager
def watching(harness: ctypes.CDLL, call: int, gpu: int) -> Iterator[None]:
    """Surrounds one run of a plugin's kernel. `call` is the address of its sb_call."""
    poison, quiet = ctypes.c_uint8(), ctypes.c_bool()
    arguments = ctypes.c_void_p(call), ctypes.byref(poison), ctypes.byref(quiet)
    if not harness.samebits_begin_run(*arguments):
        yield
        return
    allocations = Allocations(harness, poison.value, quiet.value, gpu)
    try:
        with allocations.poisoned():
            yield
        if allocations.blocks:
            allocations.settle()
        allocations.inspect()
    finally:
        harness.samebits_end_run()


class TorchHook:
    """Every way to make an uninitialised tensor comes down to two ops. Their hooks are never
    removed, but only a thread that has included the key meets them."""

    def __init__(self) -> None:
        self.torch = torch = sys.modules["torch"]
        key = torch._C._parse_dispatch_key(TORCH_KEY)
        self.included = functools.partial(torch._C._IncludeDispatchKeyGuard, key)
        self.keys = torch._C.DispatchKeySet(key)
        self.others = torch.library.Library("_", "IMPL")
        self.others.fallback(torch.library.fallthrough_kernel, TORCH_KEY)
        self.aten = torch.library.Library("aten", "IMPL")
        for op in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
            self.aten.impl(op, functools.partial(self.allocate, op), TORCH_KEY)
        self.aten.impl("resize_", self.resize, TORCH_KEY)

    def is_real(self, tensor: Any, gpu: int) -> bool:
        """Compilers and function transforms make tensors that have no memory of their own."""
        torch = self.torch
        return bool(
            type(tensor) is torch.Tensor
            and (tensor.is_cpu if gpu < 0 else tensor.is_cuda)
            and tensor.layout is torch.strided
            and torch._C._len_torch_dispatch_stack() == 0
            and not torch._C._are_functorch_transforms_active()
        )

    def resize(self, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        """A tensor that is resized may grow into its guard."""
        with self.torch._C._ExcludeDispatchKeyGuard(self.keys):
            allocations = Allocations.active
            if allocations is not None and self.is_real(tensor, allocations.gpu):
                allocations.blocks.pop(tensor.data_ptr(), None)
            return self.torch.ops.aten.resize_.default(tensor, *args, **kwargs)

    def allocate(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        torch, allocations = self.torch, Allocations.active
        with torch._C._ExcludeDispatchKeyGuard(self.keys):
            tensor = op(*args, **kwargs)
            if (
                allocations
                and self.is_real(tensor, allocations.gpu)
                and not kwargs.get("pin_memory")
            ):
                allocations.move_tensor(torch, tensor)
        return tensor


torch_hook = functools.cache(TorchHook)


@functools.cache
def numpy_hook(harness: ctypes.CDLL) -> tuple[Callable[[object], object], object]:
    """The function that swaps NumPy's allocator in this thread, and the harness's allocator."""
    core = "numpy._core" if "numpy._core._multiarray_umath" in sys.modules else "numpy.core"
    table = importlib.import_module(f"{core}._multiarray_umath")._ARRAY_API
    open_capsule = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    address = open_capsule(table, None)[NUMPY_SET_HANDLER]
    harness.samebits_numpy_handler.restype = ctypes.c_void_p
    handler = new_capsule(harness.samebits_numpy_handler(), HANDLER_NAME, None)
    return ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(address), handler
