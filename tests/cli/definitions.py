"""A small data set with one problem in FlashInfer-Bench's layout and one in SOL-ExecBench's."""

import json
import struct

SUMS = {
    "name": "segment_sums",
    "op_type": "reduce",
    "axes": {
        "tokens": {"type": "var"},
        "segments": {"type": "var"},
        "edges": {"type": "var"},
        "width": {"type": "const", "value": 16},
    },
    "constraints": ["edges == segments + 1", "tokens == offsets[-1].item()"],
    "inputs": {
        "rows": {"shape": ["tokens", "width"], "dtype": "bfloat16"},
        "gain": {"shape": None, "dtype": "float32"},
        "offsets": {"shape": ["edges"], "dtype": "int32"},
    },
    "outputs": {
        "sums": {"shape": ["segments", "width"], "dtype": "bfloat16"},
        "total": {"shape": None, "dtype": "int64"},
    },
    "reference": """
import torch

def run(rows, gain, offsets):
    edges = offsets.tolist()
    assert edges == sorted(edges) and edges[-1] == len(rows)
    sums = torch.stack([rows[a:b].float().sum(0) for a, b in zip(edges, edges[1:])])
    return {"total": edges[-1], "sums": (sums * gain).to(rows.dtype)}
""",
}
OFFSETS = {"type": "safetensors", "path": "./blob/a.safetensors", "tensor_key": "offsets"}
WORKLOAD = {
    "uuid": "first",
    "axes": {"tokens": 9, "segments": 2, "edges": 3},
    "inputs": {"gain": {"type": "scalar", "value": 0.5}, "offsets": OFFSETS},
}
SCATTER = {
    "name": "7-scatter",
    "axes": {
        "sources": {"type": "expr", "expression": "doubled + 1"},
        "doubled": {"type": "expr", "expression": "2 * n"},
        "n": {"type": "var"},
    },
    "custom_inputs_entrypoint": "make",
    "inputs": {
        "a": {"shape": ["n", "8"], "dtype": "float32"},
        "A": {"shape": ["sources", "8"], "dtype": "float8_e4m3fn"},
        "index": {"shape": ["sources"], "dtype": "int64"},
        "keep": {"shape": ["sources"], "dtype": "bool"},
        "shift": {"shape": None, "dtype": "float32"},
    },
    "outputs": {"out": {"shape": ["n", "8"], "dtype": "float32"}},
    "reference": """
import torch

def make(axes, device):
    n, sources = axes["n"], axes["sources"]
    return {
        "a": torch.randn(n, 8),
        "A": torch.randn(sources, 8).to(torch.float8_e4m3fn),
        "index": torch.randint(n, (sources,)),
        "keep": torch.rand(sources) < 0.8,
        "shift": 0.25,
    }

def run(a, A, index, keep, shift):
    assert isinstance(shift, float) and keep.dtype == torch.bool
    a.index_add_(0, index, A.float() * keep[:, None])
    return a + shift
""",
}


def trace(workload, name="segment_sums"):
    return json.dumps({"definition": name, "workload": workload, "solution": None}) + "\n"


def write_data_set(sb):
    sb.write("set/definitions/reduce/segment_sums.json", SUMS)
    sb.write("set/workloads/reduce/segment_sums.jsonl", trace(WORKLOAD))
    sb.write("set/solutions/one.json", {"name": "one", "definition": "segment_sums"})
    header = json.dumps({"offsets": {"dtype": "I32", "shape": [3], "data_offsets": [4, 16]}})
    content = struct.pack("<Q", len(header)) + header.encode() + struct.pack("<4i", -1, 0, 4, 9)
    (sb.folder / "set/blob").mkdir()
    (sb.folder / "set/blob/a.safetensors").write_bytes(content)

    custom = {name: {"type": "custom"} for name in SCATTER["inputs"]}
    sb.write("set/L1/scatter/definition.json", SCATTER)
    workload = {"uuid": "only", "axes": {"n": 6}, "inputs": custom}
    sb.write("set/L1/scatter/workload.jsonl", json.dumps(workload))
