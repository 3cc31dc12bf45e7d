"""kernels/python/check.h in ctypes."""

from __future__ import annotations

import ctypes
import functools
import json
import os
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

from .. import _install
from .._bridge import abi

MAX_TENSORS = 20
MAX_REPEATS = 10_000_000


class Array(Structure):
    """sb_array, of reference/array.h."""

    _fields_ = (
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * abi.MAX_RANK),
        ("count", c_int64),
        ("data", c_size_t),
    )


class Input(Structure):
    _fields_ = (
        ("values", c_void_p),
        ("offset", c_int64),
        ("strides", c_int64 * abi.MAX_RANK),
        ("has_strides", c_bool),
    )


class Run(Structure):
    _fields_ = (
        ("tensors", POINTER(abi.Tensor)),
        ("data", POINTER(c_size_t)),
        ("plan", c_int64),
        ("poison", c_uint8),
        ("quiet", c_bool),
        ("as_written", c_bool),
    )


SHAPES = CFUNCTYPE(None, c_char_p, POINTER(c_char_p))
TRUTH = CFUNCTYPE(None, POINTER(Array), c_bool, c_bool, c_void_p, POINTER(c_int))
RUN = CFUNCTYPE(None, POINTER(Run), POINTER(c_int), c_void_p)


class Call(Structure):
    _fields_ = (
        ("descriptor", c_char_p),
        ("shapes", SHAPES),
        ("truth", TRUTH),
        ("run", RUN),
        ("inputs", POINTER(Input)),
        ("rows", c_int64),
        ("repeats", c_int64),
        ("dtype", c_int),
        ("accumulator", c_int),
        ("promises", c_uint32),
        ("require", c_uint32),
        ("precision", c_uint32),
        ("on_gpu", c_bool),
        ("gradients", c_bool),
        ("plain", c_bool),
        ("special_values", c_bool),
        ("tied", c_bool),
        ("stopped", c_bool),
    )


# Each function's result, and then its parameters.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "samebits_check": (c_char_p, POINTER(Call), c_char_p),
    "samebits_check_start": (c_char_p, c_char_p),
    "samebits_check_open_gpu": (c_int, c_int, POINTER(c_uint64), c_char_p),
    "samebits_check_copy": (None, c_void_p, c_void_p, c_size_t),
    "samebits_check_wait": (None,),
    "samebits_check_keep_inputs": (None, c_bool),
    "samebits_check_take_truth": (c_bool, c_void_p, c_int, c_void_p),
}


@functools.cache
def library() -> ctypes.CDLL:
    """The harness, set up for checks. The first call also fills abi.DTYPES."""
    harness = _install.library()
    for name, (result, *parameters) in PROTOTYPES.items():
        function = getattr(harness, name)
        function.restype, function.argtypes = result, parameters
    tables = json.loads(harness.samebits_check_start(os.fsencode(_install.program())))
    abi.DTYPES.update({name: abi.Dtype(**row) for name, row in tables["dtypes"].items()})
    return harness


def new_message() -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(abi.MESSAGE_BYTES)
