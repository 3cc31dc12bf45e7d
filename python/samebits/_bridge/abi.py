"""samebits/plugin.h in ctypes. Structs that the harness fills may be longer than they are here."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    memmove,
)
from typing import NamedTuple

VERSION = 1
MAX_RANK = 8
MAX_TENSORS = 20  # reference/op.h
MESSAGE_BYTES = 512
NOTE_BYTES = 256

OK, UNSUPPORTED, ERROR, OUT_OF_MEMORY = range(4)
# Each name is at the place of its number.
DEVICES = ("cpu", "cuda")
GENERATORS = ("own", "philox")
# Each name is at the place of its bit.
PROMISES = ("run_to_run", "batch_invariant", "portable", "wide")
PRECISION = ("tf32_inputs", "fft", "winograd", "reduced_sums")
FEATURES = ("mixed_dtypes", "in_place")
FIRST_LATER_DTYPE = 6
OUTPUT = 2  # the first role of outputs


class Dtype(NamedTuple):
    """One row of the table in samebits/number.h."""

    number: int
    size: int
    is_float: bool
    dlpack: int
    npy: str
    torch: str

    @property
    def in_numpy(self) -> bool:
        return self.npy[1] != "V"

    @property
    def is_fp8(self) -> bool:
        return self.is_float and self.size == 1


# By name. The worker fills it from the C table before it loads a plugin.
DTYPES: dict[str, Dtype] = {}


def dtype_name(number: int) -> str:
    return next(name for name, dtype in DTYPES.items() if dtype.number == number)


class Tensor(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("role", c_int),
        ("dtype", c_int),
        ("rank", c_int32),
        ("alignment", c_uint32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class Param(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("word", c_char_p),
        ("real", c_double),
        ("count", c_int32),
        ("ints", c_int64 * MAX_RANK),
    )


class Problem(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("dtype", c_int),
        ("op", c_char_p),
        ("seed", c_uint64),
        ("tensor_count", c_int32),
        ("param_count", c_int32),
        ("tensors", POINTER(Tensor)),
        ("params", POINTER(Param)),
        ("effort", c_int),
        ("wanted_variant", c_char_p),
        ("features", c_uint32),
        ("later_in_use", c_uint32),
    )


class Plan(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("promises", c_uint32),
        ("optional_outputs", c_uint32),
        ("accumulator", c_int),
        ("generator", c_int),
        ("workspace_bytes", c_uint64),
        ("state", c_void_p),
        ("note", c_char * NOTE_BYTES),
        ("precision", c_uint32),
    )


class Call(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("kernel", c_void_p),
        ("problem", c_void_p),
        ("plan", POINTER(Plan)),
        ("data", POINTER(c_size_t)),
        ("workspace", c_void_p),
        ("stream", c_size_t),
    )


class Setup(Structure):
    _fields_ = (
        ("size", c_uint32),
        ("device", c_int32),
        ("library_dir", c_char_p),
        ("record", CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)),
        ("recorder", c_void_p),
    )


class Sink(Structure):
    _fields_ = (("add", CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)),)


# Callbacks get plain addresses, which cost less than pointer objects.
PREPARE = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)
RUN = CFUNCTYPE(c_int, c_void_p, c_void_p)
RELEASE = CFUNCTYPE(None, c_void_p)
OPEN = CFUNCTYPE(c_int, c_void_p, c_void_p)
LIST = CFUNCTYPE(None, c_void_p, c_void_p)
LOADER = CFUNCTYPE(c_void_p, c_char_p, c_void_p)  # harness/exec/module.h


class Kernel(Structure):
    _fields_ = (
        ("op", c_char_p),
        ("variant", c_char_p),
        ("user", c_size_t),
        ("prepare", PREPARE),
        ("run", RUN),
        ("reset", c_void_p),
        ("release", RELEASE),
        ("source", c_void_p),
        ("features", c_uint32),
        ("later_dtypes", c_uint32),
        ("later_params", c_char_p),
    )


class Backend(Structure):
    _fields_ = (
        ("abi_version", c_uint32),
        ("size", c_uint32),
        ("name", c_char_p),
        ("device", c_int),
        ("open", OPEN),
        ("list", LIST),
    )


def encode(text: str, capacity: int) -> bytes:
    """As much of the text as fits, with its NUL, in `capacity` bytes. No character is split."""
    whole = text.replace("\0", "?").encode(errors="replace")
    return whole[: capacity - 1].decode(errors="ignore").encode()


def say(why: int, status: int, text: str) -> int:
    """Fills the sb_message at `why`, and returns the status."""
    data = encode(text, MESSAGE_BYTES) + b"\0"
    memmove(why, data, len(data))
    return status
