"""Copying a tensor from a safetensors file to a .npy file. It needs no package but Python's own."""

from __future__ import annotations

import hashlib
import math
from pathlib import Path

from ._files import Json, Unsupported, member, parse, refuse_pointer

# By our name: the dtype in safetensors, and in .npy.
FORMATS = {
    "f64": ("F64", "<f8"),
    "f32": ("F32", "<f4"),
    "f16": ("F16", "<f2"),
    "bf16": ("BF16", "<V2"),
    "e4m3": ("F8_E4M3", "|V1"),
    "e5m2": ("F8_E5M2", "|V1"),
    "i64": ("I64", "<i8"),
    "i32": ("I32", "<i4"),
    "i8": ("I8", "|i1"),
    "u8": ("U8", "|u1"),
    "bool": ("BOOL", "|b1"),
}
LONGEST_HEADER = 100_000_000


def locate(path: str, workload_file: Path) -> Path:
    """A relative path starts at the data set's root, which is some folder above the workload."""
    if "://" in path:
        raise Unsupported("a tensor at a URL")
    for folder in workload_file.absolute().parents:
        if (folder / path).is_file():
            return folder / path
    raise ValueError("its safetensors file is missing; download the data set's blob folder")


def read(file: Path, key: str, dtype: str, shape: list[int]) -> bytes:
    code, descr = FORMATS[dtype]
    with file.open("rb") as stream:
        refuse_pointer(stream.read(64))
        stream.seek(0)
        length = int.from_bytes(stream.read(8), "little")
        if not 0 < length <= min(LONGEST_HEADER, file.stat().st_size - 8):
            raise ValueError("its safetensors file is damaged")
        entry = member(parse(stream.read(length).decode()), key, dict)
        if entry.get("dtype") != code or entry.get("shape") != shape:
            found = f"{entry.get('dtype')} {entry.get('shape')}"
            raise ValueError(f"the tensor {key} is {found} in its file, and not {code} {shape}")
        size, offsets = math.prod(shape) * int(descr[2]), member(entry, "data_offsets", list)
        begin = member({"data_offsets": offsets[0] if offsets else None}, "data_offsets", int)
        if offsets != [begin, begin + size] or 8 + length + begin + size > file.stat().st_size:
            raise ValueError("its safetensors file is damaged")
        stream.seek(8 + length + begin)
        return stream.read(size)


def as_npy(spec: Json, workload_file: Path, dtype: str, shape: list[int]) -> tuple[str, bytes]:
    """The .npy file's name and content. Equal tensors get one name."""
    try:
        file = locate(member(spec, "path", str), workload_file)
        data = read(file, member(spec, "tensor_key", str), dtype, shape)
    except OSError as error:
        raise ValueError(f"its safetensors file cannot be read: {error.strerror}") from None
    header = repr({"descr": FORMATS[dtype][1], "fortran_order": False, "shape": tuple(shape)})
    header += " " * (-(len(header) + 11) % 64) + "\n"
    content = b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data
    return hashlib.sha256(content).hexdigest()[:20] + ".npy", content
