"""Putting the arrays that a kernel returns into the harness's memory."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from . import abi, dlpack
from .errors import PluginError

# Each holds every value of those before it.
INTEGERS = ("bool", "uint8", "int16", "int32", "int64")


class Tensors(dict[str, Any]):
    """What a kernel gets. It notes the names that the kernel asks for."""

    def __init__(self, views: Mapping[str, Any]) -> None:
        super().__init__(views)
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.asked.add(name)
        return super().__getitem__(name)

    def __missing__(self, name: str) -> Any:
        raise KeyError(
            f"{name!r} is not among {', '.join(self)}; an optional output has to be in PROVIDES"
        )


def leaves(value: Any, key: object = None, numbers: bool = False) -> list[tuple[object, Any]]:
    """The arrays in a result, each with its key in a dict or a named tuple. With `numbers`,
    Python's numbers count too."""
    if numbers and isinstance(value, (int, float)):
        return [(key, value)]
    if isinstance(value, Mapping):
        return [leaf for name, item in value.items() for leaf in leaves(item, name, numbers)]
    if isinstance(value, (tuple, list)):
        keys = getattr(value, "_fields", None) or getattr(value, "__match_args__", ())
        keys = keys if len(keys) == len(value) else [None] * len(value)
        return [leaf for name, item in zip(keys, value) for leaf in leaves(item, name, numbers)]
    return [(key, value)] if hasattr(value, "shape") and hasattr(value, "dtype") else []


def dtype_of(array: Any) -> str:
    name = str(array.dtype).removeprefix("torch.")
    return abi.DTYPES[name].torch if isinstance(array, dlpack.Array) else name


def can_store(got: str, wanted: str, promotes: bool) -> bool:
    """NumPy and CuPy promote to f64 freely, so such a result is rounded here. So is no other."""
    if wanted in INTEGERS:
        return got in INTEGERS[: INTEGERS.index(wanted) + 1] or (got == "int8" and wanted[0] == "i")
    return got == wanted or (promotes and got == "float64" and "float" in wanted)


def as_array(result: Any, view: Any) -> Any:
    """A Python number has no dtype, so it gets one that the output can take."""
    if not isinstance(result, (int, float)):
        return result
    wanted = dtype_of(view)
    is_whole = isinstance(result, bool if wanted == "bool" else int)
    is_whole = is_whole and wanted in (*INTEGERS, "int8")
    return importlib.import_module("numpy").array(result, wanted if is_whole else "float64")


def check_result(function: str, name: str, array: Any, view: Any) -> None:
    if tuple(array.shape) != tuple(view.shape):
        raise PluginError(
            f"the kernel {function} returned {name} with the shape {list(array.shape)}; "
            f"return the shape {list(view.shape)}"
        )
    got, wanted = dtype_of(array), dtype_of(view)
    if not can_store(got, wanted, promotes=not is_torch(array)):
        raise PluginError(
            f"the kernel {function} returned {name} as {got}; convert it to {wanted}, or give "
            f'{name} its dtype in the case\'s "dtypes"'
        )


def is_torch(array: Any) -> bool:
    return hasattr(array, "detach")


def store(view: Any, array: Any) -> None:
    if isinstance(view, dlpack.Array):
        on_host = view.__dlpack_device__()[0] == dlpack.CPU
        if on_host and not is_torch(array):
            view = importlib.import_module("numpy").asarray(view)
        else:
            has_cupy = not is_torch(array) and importlib.util.find_spec("cupy") is not None
            library = importlib.import_module("cupy" if has_cupy else "torch")
            view = library.from_dlpack(view)
            array = array if is_torch(array) else library.from_dlpack(array)
    if not is_torch(view):
        view[...] = array.detach().cpu().numpy() if is_torch(array) else array
    elif is_torch(array):
        view.copy_(array.detach())
    else:
        copy = importlib.import_module("numpy").array(array)
        view.copy_(importlib.import_module("torch").from_numpy(copy))


def in_order(found: list[tuple[object, Any]], names: Sequence[str | None]) -> list[Any]:
    """The arrays by the outputs' names if they have them all, and otherwise as they came."""
    by_key = dict(found)
    if len(by_key) == len(names) and by_key.keys() == set(names):
        return [by_key[name] for name in names]
    return [array for _, array in found]


def refuse_count(function: str, count: int, names: Sequence[str]) -> PluginError:
    got = "no array" if count == 0 else "1 array" if count == 1 else f"{count} arrays"
    return PluginError(f"the kernel {function} returned {got}; return {', '.join(names)}")


def keep_returned(function: str, returned: object, tensors: Tensors, outputs: list[str]) -> bool:
    """Stores what a kernel of (tensors, params) returns. One that writes its outputs itself may
    return anything, such as the value of its last call, so what does not fit is then ignored.
    False if nothing was stored."""
    found = leaves(returned)
    may_have_written = not tensors.asked.isdisjoint(outputs) or not tensors.asked
    views = [tensors[name] for name in outputs]
    arrays = in_order(found, outputs)
    own = [any(array is view for view in tensors.values()) for array in arrays]
    if not found or (may_have_written and all(own)):
        return False
    try:
        if len(arrays) != len(outputs):
            raise refuse_count(function, len(arrays), outputs)
        for name, array, view in zip(outputs, arrays, views):
            check_result(function, name, array, view)
    except PluginError:
        if may_have_written:
            return False
        raise
    for array, view in zip(arrays, views):
        if array is not view:
            store(view, array)
    return True
