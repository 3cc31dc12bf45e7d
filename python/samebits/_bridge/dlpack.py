"""The harness's memory as DLPack tensors."""

from __future__ import annotations

import ctypes
import importlib.util
import math
from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

from . import abi

CPU, CUDA = 1, 2
# A capsule keeps a pointer to its name, so these have to outlive it.
LEGACY_NAME, VERSIONED_NAME = b"dltensor", b"dltensor_versioned"

libc = ctypes.CDLL(None)
libc.calloc.restype = c_void_p
libc.calloc.argtypes = (ctypes.c_size_t, ctypes.c_size_t)
FREE = ctypes.cast(libc.free, c_void_p).value
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Geometry(NamedTuple):
    """A tensor without its address. Strides are in elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def itemsize(self) -> int:
        return abi.DTYPES[self.dtype].size

    @property
    def empty(self) -> bool:
        return math.prod(self.shape) == 0

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.itemsize for stride in self.strides)


class DLTensor(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


# The shape and strides follow DLPack's own fields, so that one free() is the whole deleter.
class Legacy(Structure):
    _fields_ = (
        ("tensor", DLTensor),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("shape", c_int64 * abi.MAX_RANK),
        ("strides", c_int64 * abi.MAX_RANK),
    )


class Versioned(Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
        ("shape", c_int64 * abi.MAX_RANK),
        ("strides", c_int64 * abi.MAX_RANK),
    )


class Exporter:
    """Makes capsules of one geometry, at any address."""

    def __init__(self, geometry: Geometry, device: tuple[int, int], versioned: bool) -> None:
        rank = len(geometry.shape)
        code, bits = abi.DTYPES[geometry.dtype].dlpack, 8 * geometry.itemsize
        self.kind: Any = Versioned if versioned else Legacy
        self.name = VERSIONED_NAME if versioned else LEGACY_NAME
        self.model = Versioned(major=1, minor=1) if versioned else Legacy()
        self.model.tensor = DLTensor(None, *device, rank, code, bits, 1)
        self.model.deleter = FREE
        self.model.shape[:rank] = geometry.shape
        self.model.strides[:rank] = geometry.strides

    def __call__(self, address: int) -> object:
        tensor = self.model.tensor
        size = ctypes.sizeof(self.model)
        block = libc.calloc(1, size)
        if not block:
            raise MemoryError("no room for a DLPack tensor")
        tensor.data = address
        tensor.shape = block + self.kind.shape.offset
        tensor.strides = block + self.kind.strides.offset
        ctypes.memmove(block, ctypes.addressof(self.model), size)
        return new_capsule(block, self.name, None)


class Stream:
    """The harness's CUDA stream, and whether a library has taken a tensor for use on another."""

    def __init__(self) -> None:
        self.handle = 0
        self.strayed = False
        self.driver: ctypes.CDLL | None = None

    def __cuda_stream__(self) -> tuple[int, int]:
        return (0, self.handle)

    def wait_for_device(self) -> None:
        self.driver = self.driver or ctypes.CDLL("libcuda.so.1")
        error = self.driver.cuCtxSynchronize()
        if error != 0:
            raise RuntimeError(f"cuCtxSynchronize returned {error}")

    def lend(self, consumer: int | None) -> None:
        """DLPack has the producer make its data ready on the consumer's stream; -1 declines."""
        if consumer not in (self.handle, -1) and not self.strayed:
            self.wait_for_device()
            self.strayed = True

    def reclaim(self) -> None:
        if self.strayed:
            self.strayed = False
            self.wait_for_device()


class Array:
    """What a kernel gets with ARRAYS = "dlpack". It is valid only until the kernel returns."""

    def __init__(
        self, geometry: Geometry, device: tuple[int, int], stream: Stream, address: int
    ) -> None:
        self.dtype, self.shape, self.strides = self._geometry = geometry
        self.address = address
        self.stream = stream.handle
        self._device = device
        self._stream = stream

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(
        self,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or (dl_device is not None and tuple(dl_device) != self._device):
            raise BufferError("samebits lends its tensors where they are, and makes no copies")
        if self._device[0] == CUDA:
            self._stream.lend(stream)
        versioned = max_version is not None and max_version[0] >= 1
        return Exporter(self._geometry, self._device, versioned)(self.address)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """For NumPy before 2.2, whose from_dlpack gives read-only arrays."""
        if self._device[0] != CPU or not abi.DTYPES[self.dtype].in_numpy:
            raise AttributeError("__array_interface__")
        return self._interface()

    def _interface(self) -> dict[str, Any]:
        return {
            "version": 3,
            "typestr": abi.DTYPES[self.dtype].npy,
            "shape": self.shape,
            "strides": self._geometry.byte_strides,
            "data": (self.address, False),
        }

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """A dtype that NumPy lacks comes from ml_dtypes. Without that, elements are raw bytes."""
        if self._device[0] != CPU:
            raise TypeError("NumPy cannot view a GPU's memory; use your framework's from_dlpack")
        numpy = importlib.import_module("numpy")
        view = numpy.asarray(SimpleNamespace(__array_interface__=self._interface()))
        if not abi.DTYPES[self.dtype].in_numpy and importlib.util.find_spec("ml_dtypes"):
            ml_dtypes = importlib.import_module("ml_dtypes")
            view = view.view(getattr(ml_dtypes, abi.DTYPES[self.dtype].torch))
        return view.astype(view.dtype if dtype is None else dtype, copy=bool(copy))
