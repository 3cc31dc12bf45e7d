"""`samebits import flashinfer-bench`. tests/torch runs what it writes."""

import ast
import json
import sys

import numpy
import pytest

from tests.cli.definitions import OFFSETS, SUMS, WORKLOAD, trace, write_data_set

WORKLOADS = "set/workloads/reduce/segment_sums.jsonl"


@pytest.fixture(autouse=True)
def data_set(sb, monkeypatch):
    monkeypatch.setenv("SAMEBITS_PYTHON", sys.executable)
    write_data_set(sb)


def convert(sb, code=0):
    err = sb("import", "flashinfer-bench", "set", "--out", "all.json", code=code).err
    return err, json.loads((sb.folder / "all.json").read_text())["cases"]


def test_both_layouts_give_cases(sb):
    sb.write("set/traces/again.jsonl", trace(WORKLOAD | {"uuid": "second"}))
    err, (scatter, sums) = convert(sb)
    assert "2 definitions gave 2 ops, and 3 of 3 workloads gave 2 cases" in err
    assert "checking the constraint tokens == offsets[-1].item()" in err
    assert "Running the cases runs that code" in err
    assert (scatter["name"], scatter["sizes"]) == ("op_7_scatter/only", {"n": 6})
    assert (sums["dtype"], sums["sizes"], sums["params"]) == (
        "bf16",
        WORKLOAD["axes"],
        {"gain": 0.5},
    )
    assert numpy.load(sb.folder / sums["inputs"]["offsets"]["file"]).tolist() == [0, 4, 9]


def test_their_code_is_not_run_and_their_text_stays_text(sb):
    marker = "open('ran', 'w')"
    text = f"\"\"\"'''\\\n{marker}\x1b[2J\ud800"
    changes = {"name": text, "description": text, "constraints": [marker]}
    sb.write("set/odd.json", SUMS | changes | {"reference": f"{marker}\ndef run(): pass"})
    sb.write("set/odd.jsonl", trace(WORKLOAD | {"uuid": text}, text))
    err, cases = convert(sb)
    assert len(cases) == 3 and "\x1b" not in err
    tree = ast.parse((sb.folder / "all_ops.py").read_text())
    assert {node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call)} == {"define"}
    assert text in {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    sb("check", "all.json", "--plugin", "all_ops.py", code=0)
    assert not (sb.folder / "ran").exists()


def test_packed_words_get_every_bit_and_other_random_integers_are_named(sb):
    source = """
def nibbles(words):
    wide = words.unsqueeze(-1)
    return TABLE[(wide >> torch.arange(0, 32, 4)) & 15]

def run(q, raw, slot, plain):
    page = slot >> 4
    return nibbles(q)[page, slot & 15, : q.shape[0] >> 1] + raw.view(torch.uint8) + plain
"""
    inputs = dict.fromkeys(["q", "raw", "slot", "plain"], SUMS["inputs"]["offsets"])
    sb.write("set/int4.json", SUMS | {"name": "int4", "inputs": inputs, "reference": source})
    sb.write("set/int4.jsonl", trace(WORKLOAD | {"inputs": {}}, "int4"))
    words = " ".join(convert(sb)[0].split())
    assert "2 a known range for random" in words and "slot of int4 plain of int4" in words
    described = sb("describe", "int4", "--plugin", "all_ops.py", code=0).out
    assert described.count("from -2147483648 to 2147483647") == 2
    assert described.count("from 0 to 1023") == 2


def test_a_name_that_is_taken_is_changed(sb):
    sb.write("set/more.json", SUMS | {"name": "rmsnorm"})
    sb.write("set/more.jsonl", trace(WORKLOAD, "rmsnorm"))
    assert "rmsnorm_2" in {case["op"] for case in convert(sb)[1]}


def test_what_samebits_lacks_is_named(sb):
    fp4 = {"rows": {"shape": ["tokens"], "dtype": "float4_e2m1"}}
    sb.write("set/fp4.json", SUMS | {"name": "fp4", "inputs": fp4})
    sb.write("set/fp4.jsonl", trace(WORKLOAD, "fp4"))
    sb.write("set/sample.json", SUMS | {"name": "sample", "op_type": "sampling"})
    sb.write("set/unused.json", SUMS | {"name": "unused"})
    words = " ".join(convert(sb)[0].split())
    assert "5 definitions gave 3 ops, and 2 of 3 workloads gave 2 cases" in words
    assert "1 the dtype float4_e2m1 set/fp4.json (1 workload)" in words
    assert "draws random numbers set/sample.json" in words
    assert "1 cases, since no workload names it unused" in words


def test_damage_is_named_and_the_rest_is_kept(sb):
    def with_offsets(**changes):
        return trace(WORKLOAD | {"inputs": WORKLOAD["inputs"] | {"offsets": OFFSETS | changes}})

    sb.write("set/blob/lfs.safetensors", "version https://git-lfs.github.com/spec/v1\n")
    lines = {
        "it is not valid JSON": '{"definition": \n',
        "has no definition other": trace(WORKLOAD, "other"),
        '"edges" is missing': trace(WORKLOAD | {"axes": {"tokens": 9, "segments": 2}}),
        "does not hold": trace(WORKLOAD | {"axes": {"tokens": 9, "segments": 5, "edges": 3}}),
        "not I32 [4]": trace(WORKLOAD | {"axes": {"tokens": 9, "segments": 3, "edges": 4}}),
        "file is missing": with_offsets(path="blob/gone.safetensors"),
        "git lfs pull": with_offsets(path="blob/lfs.safetensors"),
        "file is damaged": with_offsets(path="solutions/one.json"),
    }
    sb.write(WORKLOADS, "".join(lines.values()) + trace(WORKLOAD))
    endless = {"tokens": {"type": "expr", "expression": "__import__('os')"}}
    sb.write("set/odd.json", SUMS | {"name": "odd", "axes": endless})
    err, cases = convert(sb, code=3)
    assert len(cases) == 2 and "the axis tokens is not arithmetic" in err
    listed = err.splitlines()
    for line, reason in enumerate(lines, 1):
        assert reason in listed[listed.index(f"           {WORKLOADS}:{line}") - 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(sb, encoding):
    clean = convert(sb)
    for file in (sb.folder / "set").rglob("*.json*"):
        file.write_bytes((file.read_text() + "\n\n").replace("\n", "\r\n").encode(encoding))
    assert convert(sb) == clean


def test_workloads_as_jq_and_pandas_write_them(sb):
    clean = convert(sb)[1]
    axes = {axis: float(size) for axis, size in WORKLOAD["axes"].items()}
    record = json.loads(trace(WORKLOAD | {"axes": axes}))
    for text in (json.dumps([record], indent=2), (json.dumps(record, indent=2) + "\n") * 2):
        sb.write(WORKLOADS, text)
        assert convert(sb)[1] == clean
    sb.write("set/odd.json", '{\n"name": "odd",\n"axes": {,\n}')
    assert "set/odd.json:3" in convert(sb, code=3)[0]


def test_a_workload_does_not_choose_between_two_definitions(sb):
    [file] = (sb.folder / "set/definitions").rglob("*.json")
    copy = file.with_name("a copy.json")
    copy.write_text(file.read_text())
    assert len(convert(sb)[1]) == 2
    copy.write_text(file.read_text().replace("sums * gain", "sums"))
    err, cases = convert(sb, code=3)
    assert "both define segment_sums" in err and len(cases) == 1


def test_mistakes_in_the_command(sb):
    def refusal(*args):
        return sb("import", "flashinfer-bench", *args, code=2).err

    assert "needs --out" in refusal("set")
    assert "is not a folder" in refusal("nowhere", "--out", "all.json")
    assert "holds no Definition" in refusal("set/blob", "--out", "all.json")
    assert "would overwrite" in refusal("set", "--out", WORKLOADS)
    sb.write("all_ops.py", "mine = 1\n")
    assert "all_ops.py would be overwritten" in refusal("set", "--out", "all.json")
