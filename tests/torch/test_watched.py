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
    assert "FAIL: planted.jitter.default is the first op whose inputs agree" in diff.out


def test_the_reports_follow_the_schema(runs, diff):
    jsonschema = pytest.importorskip("jsonschema")
    schema = json.loads((ROOT / "reports/report.schema.json").read_text())
    for outcome in (runs[0], diff):
        jsonschema.validate(outcome.report, schema)
