"""From a Definition to the record that describes its op. A record is plain data:

op, description, reference   the op's name; the Definition's text
constants, expressions       by axis, a number; an expression over earlier axes
sizes                        by variable axis, its name in a case
constraints                  those that concern only axes and scalars
inputs, outputs              in order, each with its `argument` there and its `name` here. A
                             parameter has a `kind`, and a tensor a `shape` and a `dtype`
generator                    the function in `reference` that makes custom inputs, or ""
writes, changes              whether `reference` changes any tensor in place; the inputs among them
structures                   see structures_of in _cases.py
"""

from __future__ import annotations

import keyword
import re

from ._axes import names_in
from ._files import Json, Source, Summary, Unsupported, member
from ._reference_text import study

DTYPES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "int64": "i64",
    "int32": "i32",
    "int8": "i8",
    "uint8": "u8",
    "bool": "bool",
}
FLOATS = ("bf16", "f16", "f32", "f64")  # of 16 bits or more, the coarsest first
NO_RANGE = (
    "a known range for random integers, which get 0 to 1023; if that is too little, as for packed "
    "bits, or too much, set the input's 'low' and 'high' in the Python file"
)
LIMITS = {"tensors": 20, "scalars": 12, "variable axes": 8, "dims in a tensor": 8}


class Names:
    """Gives names that a case can tell apart. Case files ignore letter case and underscores."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.taken: set[str] = set()

    def add(self, wanted: str) -> str:
        plain = "_".join(re.findall("[A-Za-z0-9]+", wanted[:120]))
        if not plain[:1].isalpha() or keyword.iskeyword(plain):
            plain = f"{self.prefix}_{plain}".rstrip("_")
        name, number = plain, 1
        while (key := name.lower().replace("_", "")) in self.taken:
            number += 1
            name = f"{plain}_{number}"
        self.taken.add(key)
        return name


def read_axes(definition: Json, names: Names) -> Json:
    constants, sizes, waiting = {}, {}, {}
    for axis, spec in member(definition, "axes", dict).items():
        kind = member(spec, "type", str)
        if kind == "const":
            constants[axis] = member(spec, "value", int)
        elif kind == "var":
            sizes[axis] = names.add(axis)
        elif kind == "expr":
            waiting[axis] = member(spec, "expression", str)
        else:
            raise Unsupported(f"an axis of the type {kind}")
    expressions: Json = {}
    while waiting:
        known = {*constants, *sizes, *expressions}
        ready = [a for a in waiting if (used := names_in(waiting[a])) is not None and used <= known]
        if not ready:
            raise ValueError(f"the axis {next(iter(waiting))} is not arithmetic on other axes")
        expressions.update({axis: waiting.pop(axis) for axis in ready})
    return {"constants": constants, "sizes": sizes, "expressions": expressions}


def read_tensor(spec: object, axes: Json) -> Json:
    dtype = member(spec, "dtype", str)
    if dtype not in DTYPES:
        raise Unsupported(f"the dtype {dtype}")
    shape: list[object] = []
    for dim in member(spec, "shape", list, []):
        if isinstance(dim, str) and dim in axes:
            shape.append(dim)
        elif re.fullmatch("[0-9]{1,15}", str(dim)):
            shape.append(int(dim))
        else:
            raise ValueError(f"a shape has the axis {dim}, which is not defined")
    return {"shape": shape, "dtype": DTYPES[dtype]}


def input_spec(workload: Json, argument: str) -> Json:
    """What a workload says about an input. One that it leaves out is random."""
    inputs = workload.get("inputs")
    spec = inputs.get(argument) if isinstance(inputs, dict) else None
    return spec if isinstance(spec, dict) else {"type": "random"}


def read_input(source: Source, argument: str, spec: Json) -> Json:
    given = {str(input_spec(w.content, argument).get("type")) for w in source.workloads}
    if isinstance(spec, dict) and spec.get("shape") is None:
        dtype = member(spec, "dtype", str)
        kind = "flag" if dtype == "bool" else "int" if "int" in dtype else "real"
        if given <= {"scalar"}:
            return {"kind": kind}
        # A scalar that is drawn travels as a tensor of one element.
        held = {"flag": "bool", "int": "i64", "real": "f64" if dtype == "float64" else "f32"}[kind]
        entry: Json = {"shape": [], "dtype": held, "scalar": True}
    else:
        entry = read_tensor(spec, source.content["axes"])
    if "custom" in given:
        entry["custom"] = True
    elif entry["dtype"] in ("i32", "i64") and given <= {"random"}:
        entry.update(low=0, high=1023)  # mostly indices; those projects draw up to this
    elif re.search(r"(^|_)(r?std|var|variance)[0-9]*$", argument) and entry["dtype"] in FLOATS:
        entry["positive"] = True
    return entry


def check_limits(record: Json) -> None:
    tensors = [entry for entry in record["inputs"] + record["outputs"] if "shape" in entry]
    if not record["outputs"] or len(tensors) == len(record["outputs"]):
        raise Unsupported("no input tensor, or no output")
    counts = {
        "tensors": len(tensors),
        "scalars": sum("kind" in entry for entry in record["inputs"]),
        "variable axes": len(record["sizes"]),
        "dims in a tensor": max(len(entry["shape"]) for entry in tensors),
    }
    for what, count in counts.items():
        if count > LIMITS[what]:
            raise Unsupported(f"more than {LIMITS[what]} {what}")


def record_of(source: Source, ops: Names, summary: Summary) -> Json:
    definition, names = source.content, Names("arg")
    name = member(definition, "name", str)
    if definition.get("op_type") == "sampling":
        raise Unsupported("sampling, whose reference draws random numbers")
    inputs, outputs = member(definition, "inputs", dict), member(definition, "outputs", dict)
    ours = [names.add(argument) for argument in [*inputs, *outputs]]
    record = {"op": "", "description": member(definition, "description", str, "")}
    record |= read_axes(definition, names)
    record["inputs"] = [
        {"argument": argument, "name": ours.pop(0), **read_input(source, argument, spec)}
        for argument, spec in inputs.items()
    ]
    record["outputs"] = [
        {"argument": argument, "name": ours.pop(0), **read_tensor(spec, definition["axes"])}
        for argument, spec in outputs.items()
    ]
    check_limits(record)
    known = {*definition["axes"], *(i["argument"] for i in record["inputs"] if "kind" in i)}
    constraints = [str(text) for text in member(definition, "constraints", list, [])]
    record["constraints"] = [
        text for text in constraints if (used := names_in(text)) is not None and used <= known
    ]
    is_custom = any("custom" in entry for entry in record["inputs"])
    record["generator"] = member(definition, "custom_inputs_entrypoint", str) if is_custom else ""
    record["reference"] = member(definition, "reference", str)
    record |= study(record["reference"], list(inputs), record["generator"])
    packed = record.pop("packed")
    for entry in record["inputs"]:
        if "high" in entry and entry["dtype"] == "i32" and entry["argument"] in packed:
            entry.update(low=-(2**31), high=2**31 - 1)
        elif "high" in entry:
            summary.without.setdefault(NO_RANGE, []).append(f"{entry['argument']} of {name}")
    for text in constraints:
        if text not in record["constraints"]:
            summary.without.setdefault(f"checking the constraint {text}", []).append(name)
    record["op"] = ops.add(name)
    return record
