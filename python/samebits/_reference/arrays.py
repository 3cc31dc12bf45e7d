"""What the error analysis needs of an array, for PyTorch and NumPy alike.

The analysis runs in the reference's own library and on its device. Its arrays are all f64.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

from .formats import Format

Array = Any
Shape = tuple[int, ...]

SAMPLE = 64


def is_torch(a: object) -> bool:
    return "torch" in sys.modules and isinstance(a, sys.modules["torch"].Tensor)


def library(a: Array) -> Any:
    """The module for `a`. Callers use only the functions that both libraries spell alike."""
    return sys.modules["torch" if hasattr(a, "is_cuda") else "numpy"]


def size(a: Array) -> int:
    return math.prod(a.shape)


def full(like: Array, value: float, shape: Shape = ()) -> Array:
    xp = library(like)
    if is_torch(like):
        return xp.full(shape, value, dtype=xp.float64, device=like.device)
    return xp.full(shape, value, dtype=xp.float64)


def positions(like: Array, shape: Shape) -> Array:
    """0, 1, 2 and so on, as integers."""
    where = {"device": like.device} if is_torch(like) else {}
    return library(like).arange(math.prod(shape), **where).reshape(shape)


def as_f64(a: Array) -> Array:
    return a.double() if is_torch(a) else a.astype("float64")


def as_i64(a: Array) -> Array:
    return a.long() if is_torch(a) else a.astype("int64")


def spread(a: Array, shape: Shape) -> Array:
    return a if a.shape == shape else library(a).broadcast_to(a, shape)


def compact(a: Array) -> Array:
    """Undoes broadcasting: a dim whose elements all share their memory gets the length 1."""
    strides = a.stride() if is_torch(a) else a.strides
    if 0 not in strides:
        return a
    return a[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)]


def strided(flat: Array, shape: Shape, strides: Shape, offset: int) -> Array:
    """A view of a contiguous vector, with strides in elements."""
    if is_torch(flat):
        return flat.as_strided(shape, strides, flat.storage_offset() + offset)
    return library(flat).lib.stride_tricks.as_strided(
        flat[offset:], shape, [stride * flat.itemsize for stride in strides]
    )


def packed(a: Array, copy: bool = False) -> Array:
    """The elements as a contiguous vector, which is new if `copy` is set."""
    if is_torch(a):
        dense = a.clone(memory_format=library(a).contiguous_format) if copy else a.contiguous()
        return dense.view(-1)
    return a.flatten() if copy else a.ravel()


def at_least(a: Array, low: float) -> Array:
    return a.clamp(min=low) if is_torch(a) else library(a).maximum(a, low)


def at_most(a: Array, high: float) -> Array:
    return a.clamp(max=high) if is_torch(a) else library(a).minimum(a, high)


def finite_or(a: Array, limit: float = 0.0) -> Array:
    """With 0 in the place of NaN, and `limit` in that of infinity."""
    return library(a).nan_to_num(a, nan=0.0, posinf=limit, neginf=-limit)


def add(a: Array | None, b: Array | None) -> Array | None:
    """None stands for zeros."""
    return b if a is None else a if b is None else a + b


def larger(a: Array | None, b: Array | None) -> Array:
    """None stands for zeros, in sizes."""
    return b if a is None else a if b is None else library(a).maximum(a, b)


def total(a: Array, axes: Sequence[int]) -> Array:
    return a.sum(axis=tuple(axes), keepdims=True) if axes else a


def largest(a: Array, axes: Sequence[int]) -> Array:
    return library(a).amax(a, axis=tuple(axes), keepdims=True) if axes else a


def argsort(a: Array) -> Array:
    """Stable, and along the last dim, as the next two are."""
    return a.argsort(dim=-1, stable=True) if is_torch(a) else a.argsort(axis=-1, kind="stable")


def take(a: Array, index: Array) -> Array:
    return a.gather(-1, index) if is_torch(a) else library(a).take_along_axis(a, index, -1)


def running_max(a: Array) -> Array:
    return a.cummax(-1).values if is_torch(a) else library(a).maximum.accumulate(a, -1)


def smallest(a: Array, count: int) -> Array:
    """The places of each row's smallest elements, in any order."""
    if is_torch(a):
        return a.topk(count, largest=False, sorted=False).indices
    return a.argpartition(count - 1, axis=-1)[..., :count]


def rounded(a: Array, to: Format) -> Array:
    """The nearest values with that precision, whether or not they are too large."""
    xp = library(a)
    power = (a.view(xp.int64) & 0x7FF0000000000000).view(xp.float64)
    spacing = xp.clip(power, max(to.smallest, 1e-290), 2.0**1000) * (2 * to.roundoff)
    return xp.round(a / spacing) * spacing


def to_host(a: Array, shape: Shape, dtype: str = "float64") -> Array:
    """A contiguous NumPy array."""
    import numpy

    if is_torch(a):
        a = a.to(getattr(library(a), dtype))
        # All threads fault the pages in for zeros, where a copy from a GPU would do so on one.
        a = (a.new_zeros(a.shape, device="cpu").copy_(a) if a.is_cuda else a).numpy()
    return numpy.asarray(numpy.broadcast_to(a, shape), dtype, order="C")


@functools.lru_cache(maxsize=64)
def _sample_places(count: int, wanted: int, device: object) -> Array:
    import numpy

    # One place in each of equal stretches. Squares keep them out of step with any period.
    steps = numpy.arange(wanted)
    stretch = count // wanted
    places = steps * count // wanted + (steps * steps * 0.6180339887 % 1 * stretch).astype(int)
    return places if device is None else sys.modules["torch"].from_numpy(places).to(device)


def thinned(a: Array, wanted: int) -> Array:
    """A vector of up to this many elements from all over the array."""
    if size(a) <= wanted:
        return a.reshape(-1)
    places = _sample_places(size(a), wanted, a.device if is_torch(a) else None)
    return a.take(places) if is_torch(a) else a.flat[places]


def sample(a: Array) -> list[float]:
    return list(thinned(a, SAMPLE).tolist())
