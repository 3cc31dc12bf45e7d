"""What a check needs from each array library.

A dtype's "native" name is the one that the libraries share, such as "bfloat16". Its carrier is the
harness's dtype that holds its elements.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import math
import sys
from typing import Any, NamedTuple

from .._bridge import abi, dlpack
from .._bridge.arrays import TorchArrays, Viewer
from .._bridge.dlpack import Geometry

HOST = -1
# The harness has no 16-bit integers, so these are converted on the way in and out.
WIDENED = ("int16", "uint16")


class Layout(NamedTuple):
    """Where an array's elements lie. Strides are in bytes."""

    native: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    address: int
    gpu: int

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    @property
    def is_packed(self) -> bool:
        packed = packed_strides(self.shape)
        return self.empty or all(
            size == 1 or self.strides[d] == packed[d] * self.itemsize
            for d, size in enumerate(self.shape)
        )


def packed_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))


@functools.cache
def carrier(native: str) -> str | None:
    """None for a dtype that cannot be checked. Any other that the harness lacks goes as bits."""
    for name, row in abi.DTYPES.items():
        if row.torch == native:
            return name
    if native == "bool" or native.startswith(("float8_", "float4_")):
        return "u8"
    return "i32" if native in WIDENED else {"uint32": "i32", "uint64": "i64"}.get(native)


def is_float(native: str) -> bool:
    return abi.DTYPES[carrier(native) or "u8"].is_float


def held_as(native: str) -> str:
    """The native dtype in which an array lies in the harness's memory."""
    return "int32" if native in WIDENED else native


class Library:
    """NumPy's ways, which the other libraries follow unless they say otherwise."""

    name = "numpy"
    alignment = 16  # in bytes: the most that the library promises on the host
    is_synchronous = True  # its work is done in the order of the current stream

    def __init__(self) -> None:
        self.module = importlib.import_module(self.name)

    def dtype(self, native: str) -> Any:
        numpy = importlib.import_module("numpy")
        if native == "bfloat16" or native.startswith(("float8_", "float4_")):
            return numpy.dtype(getattr(importlib.import_module("ml_dtypes"), native))
        return numpy.dtype(native)

    def layout(self, array: Any) -> Layout:
        array = self.module.asarray(array)
        native = array.dtype.name if array.dtype.isnative else array.dtype.str
        return Layout(native, array.itemsize, array.shape, array.strides, array.ctypes.data, HOST)

    def viewer(self, geometry: Geometry, native: str, gpu: int) -> Viewer:
        """A function from an address to an array. `native` has the size of the geometry's dtype."""
        ndarray, dtype = self.module.ndarray, self.dtype(native)
        if geometry.empty:
            return lambda address: ndarray(geometry.shape, dtype)
        memory = (ctypes.c_char * span_of(geometry)).from_address
        strides = geometry.byte_strides
        return lambda address: ndarray(geometry.shape, dtype, memory(address), 0, strides)

    def cast(self, array: Any, native: str) -> Any:
        return array.astype(self.dtype(native))

    def copy(self, array: Any, packed: bool = False) -> Any:
        return array.copy(order="C" if packed else "K")

    def assign(self, target: Any, source: Any) -> None:
        target[...] = source

    def packed(self, array: Any, gpu: int) -> tuple[Any, int]:
        """The elements in row-major order, where the harness can read them: an array that has to be
        kept meanwhile, and its address."""
        array = self.module.ascontiguousarray(array)
        return array, array.ctypes.data

    def requires_grad(self, array: Any) -> bool:
        return False

    def doubled(self, array: Any, dim: int) -> Any:
        return self.module.concatenate([array, array], dim)


def span_of(geometry: Geometry) -> int:
    steps = zip(geometry.shape, geometry.byte_strides)
    return sum((size - 1) * stride for size, stride in steps) + geometry.itemsize


class Torch(Library):
    name = "torch"
    alignment = 64

    def dtype(self, native: str) -> Any:
        return getattr(self.module, native)

    def layout(self, array: Any) -> Layout:
        device, size = array.device, array.element_size()
        if array.layout != self.module.strided or device.type not in ("cpu", "cuda"):
            raise TypeError(
                f"samebits checks dense tensors on the CPU or CUDA, not {array.layout} on {device}"
            )
        strides = tuple(stride * size for stride in array.stride())
        native = str(array.dtype).removeprefix("torch.")
        gpu = device.index if array.is_cuda else HOST
        return Layout(native, size, tuple(array.shape), strides, array.data_ptr(), gpu)

    def viewer(self, geometry: Geometry, native: str, gpu: int) -> Viewer:
        arrays = TorchArrays()
        arrays.open(gpu)
        view, dtype = arrays.viewer(geometry), self.dtype(native)
        if abi.DTYPES[geometry.dtype].torch == native:
            return view
        return lambda address: view(address).view(dtype)

    def cast(self, array: Any, native: str) -> Any:
        return array.to(self.dtype(native))

    def copy(self, array: Any, packed: bool = False) -> Any:
        form = self.module.contiguous_format if packed else self.module.preserve_format
        return array.detach().clone(memory_format=form).requires_grad_(array.requires_grad)

    def assign(self, target: Any, source: Any) -> None:
        target.copy_(source)

    def packed(self, array: Any, gpu: int) -> tuple[Any, int]:
        array = array.detach().resolve_neg().contiguous()
        array = array.cpu() if gpu == HOST else array
        return array, array.data_ptr()

    def requires_grad(self, array: Any) -> bool:
        return bool(array.requires_grad and self.module.is_grad_enabled())


class CuPy(Library):
    name = "cupy"

    def layout(self, array: Any) -> Layout:
        place = array.data.ptr, array.device.id
        return Layout(array.dtype.name, array.itemsize, array.shape, array.strides, *place)

    def viewer(self, geometry: Geometry, native: str, gpu: int) -> Viewer:
        cupy, dtype = self.module, self.dtype(native)
        if geometry.empty:
            return lambda address: cupy.empty(geometry.shape, dtype)

        def view(address: int) -> Any:
            memory = cupy.cuda.UnownedMemory(address, span_of(geometry), None, gpu)
            pointer = cupy.cuda.MemoryPointer(memory, 0)
            return cupy.ndarray(geometry.shape, dtype, pointer, geometry.byte_strides)

        return view

    def packed(self, array: Any, gpu: int) -> tuple[Any, int]:
        if gpu == HOST:
            return named("numpy").packed(array.get(), gpu)
        array = self.module.ascontiguousarray(array)
        return array, array.data.ptr


class Jax(Library):
    """JAX works on streams of its own, and may reuse an argument's memory for a result. So a kernel
    gets copies, and each side waits for the other."""

    name = "jax.numpy"
    alignment = 1
    is_synchronous = False

    def layout(self, array: Any) -> Layout:
        device, *others = array.devices()
        if others or device.platform not in ("cpu", "gpu", "cuda"):
            raise TypeError(f"samebits checks arrays on one CPU or GPU, not on {array.devices()}")
        size = array.dtype.itemsize
        strides = tuple(stride * size for stride in packed_strides(array.shape))
        gpu = HOST if device.platform == "cpu" else device.local_hardware_id
        # No two JAX arrays overlap, so an identity serves as the address.
        return Layout(array.dtype.name, size, array.shape, strides, id(array) << 40, gpu)

    def viewer(self, geometry: Geometry, native: str, gpu: int) -> Viewer:
        jnp, dtype = self.module, self.dtype(native)
        if geometry.empty:
            return lambda address: jnp.zeros(geometry.shape, dtype)
        geometry = geometry._replace(dtype="u8") if geometry.itemsize == 1 else geometry
        device = (dlpack.CPU, 0) if gpu == HOST else (dlpack.CUDA, gpu)

        def view(address: int) -> Any:
            array = jnp.from_dlpack(dlpack.Array(geometry, device, dlpack.Stream(), address))
            array = array if array.dtype == dtype else array.view(dtype)
            return jnp.copy(array).block_until_ready()

        return view

    def copy(self, array: Any, packed: bool = False) -> Any:
        return array

    def assign(self, target: Any, source: Any) -> None:
        """A JAX array never changes."""

    def packed(self, array: Any, gpu: int) -> tuple[Any, int]:
        if gpu == HOST or array.size == 0:
            return named("numpy").packed(array, gpu)
        array = array.reshape(-1).block_until_ready()
        return array, array.unsafe_buffer_pointer()


@functools.cache
def named(name: str) -> Library:
    kinds = {kind.name: kind for kind in (Library, Torch, CuPy, Jax)}
    return kinds[name]()


def library_of(value: object) -> Library | None:
    """The library whose array this is. It imports none that the caller has not."""
    for module, kind, name in (
        ("torch", "Tensor", "torch"),
        ("numpy", "ndarray", "numpy"),
        ("cupy", "ndarray", "cupy"),
        ("jax", "Array", "jax.numpy"),
    ):
        if isinstance(value, getattr(sys.modules.get(module), kind, ())):
            return named(name)
    return None
