"""The later dtypes and the key `dtypes`, in case files. tests/torch runs kernels on them."""

import json
import sys

import numpy
import pytest

SUM = {"op": "reduce", "shape": [1, 2], "params": {"dims": 1}}


def printed(sb, *cases):
    text = sb("check", "--print", sb.cases(*cases), code=0).out
    return [json.loads(line.rstrip(",")) for line in text.splitlines() if '"op"' in line]


def test_a_dtype_that_changes_nothing_leaves_the_name_alone(sb):
    [plain] = printed(sb, SUM)
    assert printed(sb, SUM | {"dtypes": {"x": "float32"}}) == [plain]
    [mixed] = printed(sb, SUM | {"dtypes": {"x": "torch.float8_e4m3fn", "y": "f32"}})
    assert mixed["dtypes"] == {"x": "e4m3"}
    assert mixed["name"] != plain["name"]
    assert printed(sb, mixed) == [mixed]


def test_sweeps_reach_them(sb):
    cases = printed(sb, SUM | {"name": "s", "sweep": {"dtypes.x": ["float8_e5m2", "f16"]}})
    assert {case["name"]: case["dtypes"] for case in cases} == {
        "s/dtypes.x=e5m2": {"x": "e5m2"},
        "s/dtypes.x=f16": {"x": "f16"},
    }


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"dtypes": {"z": "f16"}}, 'unknown tensor "z"'),
        ({"dtypes": {"x": "float8_e4m3fnuz"}}, "unknown dtype"),
        ({"dtypes": "e4m3"}, '"dtypes" goes by tensor'),
        ({"dtypes": {"x": "i8"}}, "x cannot be i8, since this op's bounds are for floats"),
        ({"dtype": "e4m3", "inputs": {"x": [1, 500]}}, "500 is too large for e4m3"),
        ({"dtype": "e4m3", "inputs": {"x": [1, "inf"]}}, "has no infinity"),
        ({"op": "softmax_backward", "dtypes": {"x": "f16"}}, "reads results that softmax saved"),
        ({"op": "cross_entropy", "params": {}, "dtypes": {"labels": "f16"}}, "use i32 or i64"),
    ],
)
def test_mistakes_are_named(sb, case, message):
    assert message in sb("check", sb.cases(SUM | case), code=2).text


def test_a_result_may_saturate_or_overflow_only_beyond_the_range(sb):
    rows = {
        ("e4m3", 400, 200): ([448, "nan"], [-448, 416]),
        ("e4m3", 400, 50): ([448], ["nan"]),
        ("e4m3", 400, 16): ([416], [448, "nan"]),
        ("e4m3", "-inf", 1): ([-448, "nan"], [448]),
        ("e4m3", "nan", 1): (["nan"], [448]),
        ("e5m2", 60000, 9000): ([57344, "inf"], ["nan", "-inf", 49152]),
        ("e5m2", 50000, 1): ([49152], [57344, "inf"]),
    }
    cases, wanted = [], {}
    for (dtype, *x), (right, wrong) in rows.items():
        for y in right + wrong:
            name = f"{dtype} {x} {y}"
            given = {"dtypes": {"y": dtype}, "inputs": {"x": x}, "observed": {"y": [y]}}
            cases.append(SUM | given | {"name": name})
            wanted[name] = "pass" if y in right else "fail"
    results = sb.run(sb.cases(*cases), code=1).results
    assert {r["case"]: r["status"] for r in results if "observed" in r["kernel"]} == wanted


@pytest.mark.parametrize(
    ("dtype", "descr", "total"), [("e4m3", "<V1", 4.5), ("e5m2", "<f1", 5), ("f32", "<f1", 5)]
)
def test_files_as_ml_dtypes_saves_them(sb, dtype, descr, total):
    with (sb.folder / "x.npy").open("wb") as file:
        header = {"descr": descr, "fortran_order": False, "shape": (2,)}
        numpy.lib.format.write_array_header_1_0(file, header)
        file.write(b"\x3c\x44")
    case = SUM | {"dtypes": {"x": dtype}, "inputs": {"x": "x.npy"}, "observed": {"y": [total]}}
    assert sb.run(sb.cases(case), code=0).result(kernel="observed/default")["status"] == "pass"


INTEGER_OPS = """
import numpy as np
import samebits

def _ascending(sizes, seed):
    return {"ends": np.sort(np.random.default_rng(seed).integers(0, 9, sizes["N"]))}

@samebits.op(a="M K", b="K N")
def product(a, b):
    return a.astype(np.int32) @ b.astype(np.int32)

@product.kernel
def right(a, b):
    return np.einsum("mk,kn", a, b, dtype=np.int32)

@product.kernel
def unsigned(a, b):
    return right(a, b.view(np.uint8))

@product.kernel
def one_off(a, b):
    return right(a, b) | 1

for name, draw in [("lengths", _ascending), ("misdrawn", lambda sizes, seed: {"ends": [1]})]:
    ends = samebits.Tensor("N", dtype="i32")
    op = samebits.define_op(name, lambda ends: ends[1:] - ends[:-1], {"ends": ends}, draw=draw)
    op.kernel("absolute")(lambda ends: np.abs(np.diff(ends)))
"""


def test_integers_as_data_and_inputs_that_an_op_draws(sb):
    sizes, dtypes = {"M": 4, "K": 64, "N": 5}, {"a": "i8", "b": "i8"}
    cases = sb.cases(
        {"op": "product", "sizes": sizes, "dtypes": dtypes},
        {"op": "lengths", "sizes": {"N": 20}},
        {"op": "misdrawn", "sizes": {"N": 20}},
    )
    plugin = sb.write("mine.py", INTEGER_OPS)
    outcome = sb.run(
        cases, "--plugin", plugin, "--jobs=1", "--repeat=2", env={"SAMEBITS_PYTHON": sys.executable}
    )
    assert {(r["op"], r["kernel"]): r["status"] for r in outcome.results} == {
        ("product", "mine/right"): "pass",
        ("product", "mine/unsigned"): "fail",
        ("product", "mine/one_off"): "fail",
        ("lengths", "mine/absolute"): "pass",
    }, outcome.text
    assert "INCOMPLETE: case misdrawn" in outcome.text
    assert "`draw` of misdrawn gave ends the shape [1], but the op has [20]" in outcome.text
