"""`samebits watch` on the programs in watched/."""

import json
import re
import struct
import subprocess
from pathlib import Path

import pytest

from tests.cli.conftest import ROOT, Samebits
from tests.torch.test_pytorch import ENV, PYTHON, pytestmark

__all__ = ["pytestmark"]

WATCHED = Path(__file__).parent / "watched"
VARYING = WATCHED / "varying.py"
LINES = {
    name: number
    for number, line in enumerate(VARYING.read_text().splitlines(), 1)
    for name in re.findall(r"  # (\w+)$", line)
}


@pytest.fixture(scope="module")
def sb(tmp_path_factory):
    return Samebits(tmp_path_factory.mktemp("watch"))


@pytest.fixture(scope="module")
def runs(sb):
    """The varying program, before and after its changes."""
    started = [
        sb.start(
            *("watch", "--skip-op=planted::logged", f"--report={name}.json", "--"),
            *(PYTHON, VARYING, name),
            env=ENV,
        )
        for name in ("old", "new")
    ]
    outcomes = [sb.finish(process, 1) for process in started]
    for name, outcome in zip(("old", "new"), outcomes, strict=True):
        outcome.report = json.loads((sb.folder / f"{name}.json").read_text())
    return outcomes


@pytest.fixture(scope="module")
def diff(sb, runs):
    return sb.reporting("diff", "old.json", "new.json", code=1)


def test_a_steady_program_passes_and_computes_what_it_would_have(sb):
    command = [PYTHON, WATCHED / "steady.py"]
    options = {"input": "its input", "text": True, "capture_output": True, "env": ENV}
    plain = subprocess.run(command, check=True, **options)
    watched = subprocess.run([sb.program, "watch", "--repeat=3", *command], **options)
    assert watched.returncode == 0, watched.stderr
    assert "graphs 2" in plain.stdout and plain.stdout.endswith("its input\n")
    assert watched.stdout == plain.stdout


def test_each_op_that_varies_is_named_with_its_line(runs):
    found = {
        (site["op"], site["file"], site["line"], site.get("backward", False), finding["process"])
        for finding in runs[0].report["watch"]["findings"]
        for site in [finding["form"]["site"]]
    }
    assert found == {
        (f"{op}.default", str(VARYING), LINES[line], backward, process)
        for op, line, backward, process in [
            ("planted.jitter", "forward", False, "main"),
            ("planted.jitter_", "in_place", False, "main"),
            ("planted.if_negative", "later", False, "main"),
            ("planted.jitter", "custom_backward", True, "main"),
            ("aten.tanh_backward", "forward_line", True, "main"),
            ("planted.jitter", "thread", False, "main"),
            ("planted.jitter", "child", False, "ForkProcess-1"),
        ]
    }
    assert f"through {VARYING}:{LINES['own_backward']}\n" in runs[0].err


def test_a_finding_says_how_much_varied_and_what_cures_it(runs):
    forward, in_place, later, *_ = runs[0].report["watch"]["findings"]
    counts = "runs", "differing_runs", "elements", "differing_elements"
    assert [forward[name] for name in counts] == [10, 9, 8, 2]
    assert 0 < forward["largest_difference"] < 1.001
    assert forward["remedy"].startswith("Call torch.use_deterministic_algorithms(True)")
    assert in_place["result"] == "x" and in_place["remedy"].startswith("It varies under")
    assert later["instance"] == 4


def test_what_was_not_run_again_is_counted(runs):
    assert runs[0].out == "logged\n"
    assert [(gap["count"], gap["hides"]) for gap in runs[0].report["watch"]["gaps"]] == [
        (1, False),
        (2, True),
    ]
    assert runs[0].report["incomplete"] == [
        "not examined (2): calls on sparse, nested or quantized tensors"
    ]


def digest(values):
    """watch/digest/digest.h, for f32."""
    total, mask = 0, (1 << 64) - 1
    for index, value in enumerate(values):
        x = int.from_bytes(struct.pack("<f", value), "little") ^ (index + 1) * 0x9E3779B97F4A7C15
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            x &= mask
            x = (x ^ x >> shift) * factor
        total += x
    return f"{total & mask:016x}"


def test_a_digest_follows_the_order_of_the_elements_and_not_their_layout(runs):
    main = runs[0].report["watch"]["processes"][0]
    *same, flipped = [
        call["inputs"]
        for call in main["calls"]
        if main["forms"][call["form"]]["site"]["op"] == "aten.sgn.default"
    ]
    assert same == [digest(range(120))] * 3
    assert flipped == digest([row + 19 - i for row in range(0, 120, 20) for i in range(20)])


def test_a_diff_finds_each_thread_s_first_difference(diff):
    differences = diff.report["watch_diff"]["differences"]
    found = {
        d["thread"]: (d["cause"], d["new"]["form"]["site"]["op"])
        for d in differences
        if not d.get("varies")
    }
    assert found == {
        "op_changed": ("op", "planted.upgraded.default"),
        "op_replaced": ("replaced", "aten.div.Tensor"),
        "seed_changed": ("seed", "aten.rand.generator"),
        "data_changed": ("data", "aten.add.Tensor"),
    }
    assert differences[0]["new"]["form"]["site"]["line"] == LINES["forward"]
    assert [d["old"]["ops"] for d in differences if d["cause"] == "replaced"] == [
        ["aten.mul.Tensor", "aten.add.Tensor"]
    ]
    assert "FAIL: planted.jitter.default is the first op whose inputs agree" in diff.out


@pytest.fixture(scope="module")
def layers(sb):
    options = "--repeat=2", "--cases=out/calls.json", "--keep-tensors", "--keep-call=2"
    (sb.folder / "out").mkdir()
    return sb.reporting("watch", *options, PYTHON, WATCHED / "layers.py", env=ENV, code=1)


def test_the_calls_become_cases_that_the_pytorch_plugin_runs(sb, layers):
    missed = {op["op"].split(".")[1] for op in layers.report["watch"]["cases"]["missed"]}
    assert missed == {"linspace", "randn", "zeros", "ones"}
    options = "--plugin=pytorch", "--kernel=*/default", "--checks=core", "--repeat=1", "--jobs=1"
    outcome = sb.run(*options, "out/calls.json", env=ENV, code=0)
    assert {result["status"] for result in outcome.results} == {"pass"}
    ops = {re.sub("_[0-9a-f]{8}$", "", result["op"]) for result in outcome.results}
    pools = [f"{kind}_pool" for kind in ("max", "avg", "adaptive_max", "adaptive_avg")]
    both_ways = [*pools, "batch_norm", "layer_norm", "attention", "dropout", "softmax", "aten_silu"]
    assert ops >= {op + ending for op in both_ways for ending in ("", "_backward")}
    assert ops >= {"conv", "conv_backward_data", "conv_backward_filter", "matmul", "index_add"}
    assert ops >= {"aten_embedding", "aten_foreach_addcmul", "aten_nll_loss_backward"}


def test_real_tensors_are_kept_only_for_the_calls_that_were_asked_for(sb, layers):
    cases = json.loads((sb.folder / "out/calls.json").read_text())["cases"]
    named, varying = [case for case in cases if "inputs" in case]
    assert named["op"].startswith("aten_sin_") and varying["op"].startswith("aten_cosh_")
    file = sb.folder / "out" / varying["inputs"]["self"]["file"]
    assert file.read_bytes().endswith(struct.pack("<4H", 0x3F00, 0x3F80, 0xC040, 0x4000))
    assert varying["strides"] == {"self": [1, 2]}
    assert file.stat().st_mode & 0o077 == 0 and len(list(file.parent.iterdir())) == 2


def test_the_reports_follow_the_schema(runs, diff, layers):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads((ROOT / "reports/report.schema.json").read_text())
    for outcome in (runs[0], diff, layers):
        jsonschema.validate(outcome.report, schema)
