#!/usr/bin/env python3
"""Prints the JSON Schema of case files, from the op descriptors:

build/print_ops | scripts/case_schema.py > reports/case.schema.json
"""

import json
import sys
from typing import Any

Json = dict[str, Any]
WIDTH = 100
MAX_RANK = 8


def ref(name: str) -> Json:
    return {"$ref": f"#/$defs/{name}"}


def list_of(item: Json, **limits: int) -> Json:
    return {"type": "array", "items": item, **limits}


def one_or_list(item: Json, **limits: int) -> Json:
    return {"anyOf": [item, list_of(item, **limits)]}


def closed(members: Json, *required: str) -> Json:
    schema: Json = {"type": "object", "properties": members, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def one_source(members: Json, *sources: str) -> Json:
    return closed(members) | {"oneOf": [{"required": [source]} for source in sources]}


def by_tensor(description: str, item: Json) -> Json:
    return {"description": description, "type": "object", "additionalProperties": item}


TEXT = {"type": "string"}
COUNT = {"type": "integer", "minimum": 0}
PER_DIM = list_of(COUNT, maxItems=MAX_RANK)
REAL = ref("real")
VALUES = {"values": ref("values"), "file": {**TEXT, "description": "a .npy file"}}

# Each fill's keys, and those of them that have no default.
FILLS = {
    "normal": (["mean", "std"], []),
    "uniform": (["low", "high"], ["fill"]),
    "integers": (["low", "high"], ["fill", "low", "high"]),
    "constant": (["value"], ["value"]),
    "ramp": (["start", "step"], []),
    "special": ([], ["fill"]),
}


def input_schema() -> Json:
    overrides = {"set": ref("set")}
    fills = [
        closed({"fill": {"const": fill}, **dict.fromkeys(keys, REAL), **overrides}, *required)
        for fill, (keys, required) in FILLS.items()
    ]
    bare = [fill for fill, (_, required) in FILLS.items() if set(required) <= {"fill"}]
    given = one_source(VALUES | overrides, "values", "file")
    return {"anyOf": [*fills, given, {"enum": bare}, ref("values")]}


def param_schema(param: Json) -> Json:
    limits = {}
    if param["low"] or param["high"]:
        exact = float if param["kind"] == "real" else int
        limits = {"minimum": exact(param["low"]), "maximum": exact(param["high"])}
    integer = {"type": "integer", **limits}
    kinds: dict[str, Json] = {
        "dims": one_or_list(integer, maxItems=MAX_RANK),
        "window": one_or_list(integer, minItems=1, maxItems=3),
        "pads": one_or_list(integer, minItems=1, maxItems=6),
        "int": integer,
        "flag": {"type": "boolean"},
        "real": REAL | limits,
        "word": {"enum": param["words"]},
    }
    default = f"default {param['default']}" if param["default"] else "required"
    return {"description": f"{param['doc']}; {default}", **kinds[param["kind"]]}


def op_rule(name: str, op: Json, definitions: Json) -> Json:
    """What a case must hold if it names this op. Ops share the definitions of equal parameters."""
    members: Json = {}
    required = []
    for key, param in op["params"].items():
        schema = param_schema(param)
        shared = next((known for known in definitions if definitions[known] == schema), None)
        definitions[shared := shared or f"{name}.{key}"] = schema
        spellings = [key, *param["aliases"]]
        members |= dict.fromkeys(spellings, ref(shared))
        if not param["default"]:
            required.append({"anyOf": [{"required": [spelling]} for spelling in spellings]})

    def tensors(*roles: str) -> Json:
        names = [tensor for tensor, role in op["tensors"].items() if role in roles]
        return {"propertyNames": {"enum": names}}

    sections = {"params": closed(members), "inputs": tensors("input")}
    sections |= dict.fromkeys(["dtypes", "strides", "offset"], tensors("input", "saved", "output"))
    sections |= dict.fromkeys(["expected", "observed"], tensors("output"))
    rule: Json = {"properties": sections}
    if required:
        unswept = {"required": ["params"], "properties": {"params": {"allOf": required}}}
        rule["anyOf"] = [{"required": ["sweep"]}, unswept]
    return {"if": {"required": ["op"], "properties": {"op": {"const": name}}}, "then": rule}


def case_keys(ops: Json, dtypes: Json) -> Json:
    promise = {"enum": ["run_to_run", "batch_invariant", "portable", "wide"]}
    runs = list_of({"anyOf": [ref("values"), one_source(VALUES, "values", "file")]}, minItems=1)
    observed = VALUES | {"files": list_of(TEXT, minItems=1), "runs": runs}
    expected = one_source(VALUES | {"rtol": REAL, "atol": REAL}, "values", "file")
    return {
        "op": {**TEXT, "examples": list(ops)},
        "shape": {"description": "of the forward op's first input", **PER_DIM},
        "sizes": by_tensor("for an op that a plugin defines, in place of a shape", COUNT),
        "params": {"description": "`samebits describe OP` lists them", "type": "object"},
        "dtype": {"enum": [name for name in dtypes if dtypes[name]["is_float"]], "default": "f32"},
        "dtypes": by_tensor("a tensor's own dtype", {"enum": list(dtypes)}),
        "layout": {"enum": ["row_major", "column_major", "channels_last"], "default": "row_major"},
        "strides": by_tensor("a tensor's own strides, in elements", PER_DIM),
        "offset": by_tensor("a tensor's start after a 256-byte boundary, in elements", COUNT),
        "inputs": by_tensor("an input's content; standard normal by default", ref("input")),
        "expected": by_tensor("a result known to be right", {"anyOf": [ref("values"), expected]}),
        "observed": by_tensor(
            "what a kernel gave elsewhere",
            {"anyOf": [ref("values"), one_source(observed, *observed)]},
        ),
        "seed": {
            "type": ["integer", "string"],
            "minimum": 0,
            "maximum": 2**64 - 1,
            "pattern": "^([0-9]{1,20}|0x[0-9a-fA-F]{1,16})$",
        },
        "repeats": {"type": "integer", "minimum": 1, "maximum": 10_000_000},
        "tier": {"enum": ["smoke", "full", "huge"], "default": "smoke"},
        "require": one_or_list(promise),
        "name": {**TEXT, "minLength": 1, "maxLength": 1000},
        "note": TEXT,
        "source": {**TEXT, "description": "a URL"},
    }


def sweep_schema(keys: list[str]) -> Json:
    key = f"({'|'.join(key for key in keys if key != 'name')})(\\.[^.,]+)*"
    span = closed(dict.fromkeys(["from", "to", "step"], REAL), "from", "to")
    return {
        "description": "a case for each combination; keys joined by commas change together",
        "type": "object",
        "propertyNames": {"pattern": f"^({key}(, *|$))+$"},
        "additionalProperties": {"anyOf": [{"type": "array", "minItems": 1}, span]},
    }


def schema_of(ops: Json, dtypes: Json) -> Json:
    keys = case_keys(ops, dtypes)
    params: Json = {}
    rules = [op_rule(name, op, params) for name, op in ops.items()]
    words = "[-+]?(nan|inf|0x[0-9a-fA-F]*\\.?[0-9a-fA-F]*([pP][-+]?[0-9]+)?)"
    override = closed({"at": PER_DIM, "value": REAL}, "at", "value")
    nan_bits = {**TEXT, "pattern": "^nan:0x[0-9a-fA-F]+$"}
    plugins = one_or_list({**TEXT, "description": "a .py file that defines ops"})
    header = {"$schema": TEXT, "format": {"const": 1}, "note": TEXT, "plugins": plugins}
    built_in = {"required": ["op", "shape"], "properties": {"op": {"enum": list(ops)}}}
    own = {"required": ["op", "sizes"], "properties": {"op": {"not": {"enum": list(ops)}}}}
    alone = {"format": header["format"], "plugins": plugins}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": "Made by scripts/case_schema.py. `samebits check` has the last word.",
        "title": "samebits cases, format 1",
        "type": ["object", "array"],
        "if": {"type": "array"},
        "then": {"items": ref("listed_case")},
        "else": {
            "if": {"required": ["cases"]},
            "then": closed(header | {"cases": list_of(ref("listed_case"))}),
            "else": ref("case"),
        },
        "$defs": {
            "listed_case": ref("case") | {"properties": dict.fromkeys(alone, False)},
            "case": closed(keys | {"sweep": sweep_schema(list(keys))} | alone)
            | {"anyOf": [built_in, own, {"required": ["sweep"]}], "allOf": rules},
            "real": {"type": ["number", "string"], "pattern": f"^{words}$"},
            "values": {"anyOf": [REAL, list_of(ref("values")), nan_bits, {"type": "boolean"}]},
            "set": one_or_list(override),
            "input": input_schema(),
            **params,
        },
    }


def laid_out(value: Any, indent: str = "", used: int = 0) -> str:
    """JSON with each value on one line, if it fits or holds only words."""
    flat = json.dumps(value)
    words = isinstance(value, list) and all(isinstance(item, str) for item in value)
    if used + len(flat) < WIDTH or words or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        lines = [inner + laid_out(item, inner, len(inner)) for item in value]
    else:
        starts = {f"{inner}{json.dumps(key)}: ": item for key, item in value.items()}
        lines = [start + laid_out(item, inner, len(start)) for start, item in starts.items()]
    return flat[0] + "\n" + ",\n".join(lines) + "\n" + indent + flat[-1]


if __name__ == "__main__":
    tables = json.load(sys.stdin)
    print(laid_out(schema_of(tables["ops"], tables["dtypes"])))
