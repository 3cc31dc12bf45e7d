"""The floating-point formats that a step's result may be rounded to."""

from __future__ import annotations

import math
from typing import NamedTuple


class Format(NamedTuple):
    roundoff: float  # the largest relative error of one rounding
    smallest: float  # normal number
    largest: float

    def rounded(self, value: float) -> float:
        """The nearest value with this precision, whether or not it is too large."""
        if not 0 < abs(value) < 1e300:
            return value
        spacing = 2 * self.roundoff * max(2.0 ** (math.frexp(value)[1] - 1), self.smallest)
        return round(value / spacing) * spacing if spacing > 0 else value


FORMATS = {
    "f64": Format(2.0**-53, 2.0**-1022, 1.7976931348623157e308),
    "f32": Format(2.0**-24, 2.0**-126, 3.4028234663852886e38),
    "f16": Format(2.0**-11, 2.0**-14, 65504.0),
    "bf16": Format(2.0**-8, 2.0**-126, 3.3895313892515355e38),
    "e4m3": Format(2.0**-4, 2.0**-6, 448.0),
    "e5m2": Format(2.0**-3, 2.0**-14, 57344.0),
    "e4m3fnuz": Format(2.0**-4, 2.0**-7, 240.0),
    "e5m2fnuz": Format(2.0**-3, 2.0**-15, 57344.0),
}

_NAMES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "float8_e4m3fnuz": "e4m3fnuz",
    "float8_e5m2fnuz": "e5m2fnuz",
    "complex64": "c64",
    "complex128": "c128",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
}
_known: dict[object, str] = {}


def dtype_name(dtype: object) -> str:
    """Our name for a PyTorch or NumPy dtype, or theirs if we have none."""
    if dtype not in _known:
        name = str(dtype).removeprefix("torch.")
        _known[dtype] = _NAMES.get(name, name)
    return _known[dtype]


def is_fp8(dtype: str) -> bool:
    return dtype.startswith(("e4m3", "e5m2"))


def is_integer(dtype: str) -> bool:
    return dtype == "bool" or (dtype[0] in "iu" and dtype[1:].isdigit())


def coarser(a: Format | None, b: Format | None) -> Format | None:
    if a is None or b is None or a == b:
        return a or b
    return Format(
        max(a.roundoff, b.roundoff), max(a.smallest, b.smallest), min(a.largest, b.largest)
    )
