"""Digests of tensors, by watch/digest. One on a GPU is queued, and is read when all are taken."""

from __future__ import annotations

import ctypes
import struct
import threading
from typing import Any

import torch

from . import kernels, settings
from .layouts import Layout

# A digest is a number from 0 up. A queued one is the complement of (slot * DEVICES + device).
DEVICES = 256
SLOTS = max(1 << 16, min(settings.DIGESTS * 16, 1 << 23))
pack_address = struct.Struct("Q").pack

on_host = ctypes.CDLL(settings.HOST_DIGEST_LIBRARY).sb_watch_digest_on_host
on_host.restype = ctypes.c_uint64


class Unavailable(Exception):
    """Its text says why no more digests can be taken."""


def checked(code: int) -> int:
    if code < 0:
        raise Unavailable(f"taking digests on the GPU failed, with CUDA error {-code}")
    return code


class Digests:
    def __init__(self) -> None:
        self.library: Any = None
        self.opening = threading.Lock()
        self.used: dict[int, int] = {}  # slots, by device
        self.tables: dict[int, Any] = {}

    def open(self, device: int) -> None:
        if settings.CUDA_DIGEST_LIBRARY is None:
            raise Unavailable("this samebits was built without CUDA")
        if self.library is None:
            library = self.library = ctypes.PyDLL(settings.CUDA_DIGEST_LIBRARY)
            for name in ("open", "queue", "read"):
                getattr(library, f"sb_watch_digest_{name}").restype = ctypes.c_int64
            library.sb_watch_digest_open.argtypes = [ctypes.c_int, ctypes.c_int64]
            library.sb_watch_digest_read.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_int64]
            self.launch = library.sb_watch_digest_queue
            self.launch.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int]
        with kernels.paused():
            checked(self.library.sb_watch_digest_open(device, SLOTS))
        self.used[device] = 0

    def queue(self, device: int, packed: list[bytes]) -> range:
        if device != torch._C._cuda_getDevice():
            with torch.cuda.device(device):
                return self.queue(device, packed)
        if device not in self.used:
            with self.opening:
                if device not in self.used:
                    self.open(device)
        count = len(packed)
        if self.used[device] + count > SLOTS:
            raise Unavailable("the room for digests on the GPU ran out; raise --digests")
        self.used[device] += count
        stream = torch._C._cuda_getCurrentRawStream(device)
        first = ~(checked(self.launch(device, stream, b"".join(packed), count)) * DEVICES + device)
        return range(first, first - count * DEVICES, -DEVICES)

    def take(self, tensors: list[Any], layouts: list[Layout]) -> list[int]:
        """All that are on one GPU share a launch."""
        packed = []
        devices = []
        for tensor, layout in zip(tensors, layouts):
            address = tensor.data_ptr()
            packed.append(pack_address(address) + layout.packed)
            # An empty tensor has no address, nor has one that stands for zeros.
            devices.append(layout.gpu if address else -2)
        if devices and devices[0] >= 0 and devices.count(devices[0]) == len(devices):
            return list(self.queue(devices[0], packed))
        digests = [on_host(item) if gpu == -1 else 0 for item, gpu in zip(packed, devices)]
        for device in set(devices) - {-1, -2}:
            places = [i for i, gpu in enumerate(devices) if gpu == device]
            for place, digest in zip(places, self.queue(device, [packed[i] for i in places])):
                digests[place] = digest
        return digests

    def read(self) -> None:
        """Waits for each GPU, and fetches what was queued on it."""
        for device, count in self.used.items():
            table = self.tables[device] = (ctypes.c_uint64 * count)()
            with kernels.paused(), torch.cuda.device(device):
                checked(self.library.sb_watch_digest_read(device, table, count))

    def text(self, digest: int | None) -> str:
        if digest is None:
            return "-"
        if digest < 0:
            slot, device = divmod(~digest, DEVICES)
            digest = self.tables[device][slot]
        return f"{digest:016x}"
