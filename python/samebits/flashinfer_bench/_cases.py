"""From a Workload to a case."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from . import _axes, _blobs
from ._files import Json, Unsupported, Workload, member
from ._records import FLOATS, input_spec

LARGEST_TENSOR = 2**38  # in bytes


def case_dtype(record: Json) -> str:
    """The op fixes every tensor's dtype. The case's is the one that its steps may be rounded to."""
    used = {entry.get("dtype") for entry in record["inputs"] + record["outputs"]}
    return next((dtype for dtype in FLOATS if dtype in used), "f32")


def scalar_of(spec: Json, argument: str, kind: str) -> Any:
    value = spec.get("value")
    if not isinstance(value, (int, float)) or abs(value) >= 1e308 or math.isnan(value):
        raise (Unsupported if isinstance(value, float) else ValueError)(
            f"the scalar {argument} is not a finite number"
        )
    if kind != "real" and (value % 1 != 0 or abs(value) >= (2 if kind == "flag" else 2**63)):
        raise ValueError(f"the scalar {argument} does not fit its dtype")
    return {"real": float, "int": int, "flag": bool}[kind](value)


def content_of(entry: Json, shape: list[int], workload: Workload, data: Path) -> Json | None:
    """An input's member of `inputs`, or None for the op's own default."""
    spec = input_spec(workload.content, entry["argument"])
    kind = member(spec, "type", str)
    if kind == "safetensors":
        name, content = _blobs.as_npy(spec, workload.file, entry["dtype"], shape)
        data.mkdir(exist_ok=True)
        (data / name).write_bytes(content)
        return {"file": f"{data.name}/{name}"}
    if kind == "scalar":
        if shape:
            raise ValueError(f"the tensor {entry['argument']} is given a scalar")
        held = "real" if entry["dtype"] in (*FLOATS, "e4m3", "e5m2") else "int"
        return {"value": scalar_of(spec, entry["argument"], held)}
    if kind not in ("random", "custom"):
        raise Unsupported(f"an input of the type {kind}")
    # With unscaled weights, a few layers overflow f16.
    is_weight = re.search(r"(^|_)(weight|proj)s?[0-9]*$", entry["argument"]) and len(shape) > 1
    if kind == "random" and is_weight and entry["dtype"] in FLOATS and "custom" not in entry:
        return {"std": 2.0 ** -(max(shape[-1], 1).bit_length() // 2)}
    return None


def case_of(record: Json, workload: Workload, data: Path) -> Json:
    given = member(workload.content, "axes", dict)
    arguments = [entry["argument"] for entry in record["inputs"]]
    for argument in member(workload.content, "inputs", dict, {}):
        member(workload.content["inputs"], argument, dict)
        if argument not in arguments:
            raise ValueError(f"the definition has no input {argument}")
    sizes = {size: member(given, axis, int) for axis, size in record["sizes"].items()}
    params = {
        i["name"]: scalar_of(input_spec(workload.content, i["argument"]), i["argument"], i["kind"])
        for i in record["inputs"]
        if "kind" in i
    }
    axes = _axes.resolve(record, sizes | params)
    for axis, value in given.items():
        if axes.get(axis, value) != value:
            raise ValueError(f"the workload gives {axis} another value than the definition does")
    inputs = {}
    for entry in record["inputs"] + record["outputs"]:
        if "shape" in entry:
            size = int(_blobs.FORMATS[entry["dtype"]][1][2])
            if (
                size * math.prod(max(dim, 1) for dim in _axes.shape_of(entry, axes))
                > LARGEST_TENSOR
            ):
                raise Unsupported("a tensor of more than 256 GiB")
    for entry in record["inputs"]:
        if "shape" in entry:
            inputs[entry["name"]] = content_of(entry, _axes.shape_of(entry, axes), workload, data)
    inputs = {name: content for name, content in inputs.items() if content is not None}
    case = {"op": record["op"], "dtype": case_dtype(record), "sizes": sizes}
    return case | {key: value for key, value in [("params", params), ("inputs", inputs)] if value}


def structures_of(record: Json, cases: list[Json]) -> list[Json]:
    """Integers that come from files, such as a page table, fit only each other and their sizes.
    For an op that has any, this lists each set of sizes with the files of its first case."""
    integers = [entry["name"] for entry in record["inputs"] if entry.get("dtype") in ("i32", "i64")]
    found: dict[str, Json] = {}
    for case in cases:
        given = case.get("inputs", {})
        files = {name: given[name]["file"] for name in integers if "file" in given.get(name, {})}
        known = found.setdefault(repr(case["sizes"]), {"sizes": case["sizes"], "files": files})
        known["files"] = known["files"] or files
    return list(found.values()) if any(known["files"] for known in found.values()) else []
