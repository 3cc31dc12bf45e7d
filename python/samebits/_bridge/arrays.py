"""Views of the harness's memory, in each of the forms that ARRAYS can name."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from . import abi, dlpack
from .dlpack import Geometry

Viewer = Callable[[int], Any]


class Arrays:
    """One plugin's kind of array, on one device."""

    def __init__(self) -> None:
        self.device = (dlpack.CPU, 0)
        self.stream = dlpack.Stream()

    def open(self, gpu: int) -> None:
        """`gpu` is the CUDA device's number, or -1 on the host."""
        if gpu >= 0:
            self.device = (dlpack.CUDA, gpu)

    def viewer(self, geometry: Geometry) -> Viewer:
        """A function from an address to a view. Buffers move, so each run needs new views."""
        return functools.partial(dlpack.Array, geometry, self.device, self.stream)

    @contextlib.contextmanager
    def on_stream(self, handle: int) -> Iterator[None]:
        """Makes the harness's stream current in the libraries that the plugin has imported."""
        self.stream.handle = handle
        gpu = self.device[1]
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        with contextlib.ExitStack() as stack:
            stack.callback(self.stream.reclaim)
            if torch is not None and torch.cuda.is_available():
                torch.cuda.set_device(gpu)
                stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(handle, gpu)))
            if cupy is not None:
                stack.enter_context(cupy.cuda.Device(gpu))
                stack.enter_context(self.cupy_stream(cupy))
            yield

    def cupy_stream(self, cupy: Any) -> Any:
        if not hasattr(cupy.cuda, "ExternalStream"):
            return cupy.cuda.Stream.from_external(self.stream)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return cupy.cuda.ExternalStream(self.stream.handle, self.device[1])


class NumpyArrays(Arrays):
    takes_bf16 = False

    def __init__(self) -> None:
        super().__init__()
        self.numpy = importlib.import_module("numpy")

    def dtype(self, name: str) -> Any:
        row = abi.DTYPES[name]
        if row.in_numpy:
            return self.numpy.dtype(row.npy)
        if not row.is_fp8 and not self.takes_bf16:
            raise NotImplementedError(f"NumPy has no {name}")
        try:
            return self.numpy.dtype(getattr(importlib.import_module("ml_dtypes"), row.torch))
        except ImportError:
            raise NotImplementedError(f"NumPy has no {name}; install ml_dtypes") from None

    def viewer(self, geometry: Geometry) -> Viewer:
        ndarray, dtype = self.numpy.ndarray, self.dtype(geometry.dtype)
        shape, strides = geometry.shape, geometry.byte_strides
        if geometry.empty:
            return lambda address: ndarray(shape, dtype)
        last = sum((shape[d] - 1) * strides[d] for d in range(len(shape)))
        memory = (ctypes.c_char * (last + geometry.itemsize)).from_address
        return lambda address: ndarray(shape, dtype, memory(address), 0, strides)


class MlDtypesArrays(NumpyArrays):
    """For the kernels of users' ops. Others were written when NumPy plugins got no bf16 case."""

    takes_bf16 = True


class TorchArrays(Arrays):
    def __init__(self) -> None:
        super().__init__()
        self.torch = importlib.import_module("torch")
        self.from_dlpack = importlib.import_module("torch.utils.dlpack").from_dlpack

    def open(self, gpu: int) -> None:
        super().open(gpu)
        if gpu >= 0 and not self.torch.cuda.is_available():
            raise NotImplementedError(f"PyTorch {self.torch.__version__} cannot use CUDA")

    def viewer(self, geometry: Geometry) -> Viewer:
        torch = self.torch
        dtype = getattr(torch, abi.DTYPES[geometry.dtype].torch)
        if abi.DTYPES[geometry.dtype].is_fp8:  # PyTorch had these long before its DLPack did.
            as_bytes = self.viewer(geometry._replace(dtype="u8"))
            return lambda address: as_bytes(address).view(dtype)
        if geometry.empty:
            device = f"cuda:{self.device[1]}" if self.device[0] == dlpack.CUDA else "cpu"
            return lambda address: torch.empty(geometry.shape, dtype=dtype, device=device)
        export, from_dlpack = dlpack.Exporter(geometry, self.device, False), self.from_dlpack
        return lambda address: from_dlpack(export(address))


KINDS: dict[str, type[Arrays]] = {
    "numpy": NumpyArrays,
    "ml_dtypes": MlDtypesArrays,
    "torch": TorchArrays,
    "dlpack": Arrays,
}
