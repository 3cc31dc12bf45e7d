"""The checks that stop a run which tested nothing from passing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def run(script, path, stdin=""):
    command = [sys.executable, ROOT / script, path]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def suite(passed, result="OK", output=""):
    counts = f"[====] Synthesis: Tested: {passed} | Passing: {passed} | Failing: 0 | Crashing: 0"
    return {"name": "suite", "result": result, "stdout": "", "stderr": f"{output}\n{counts}"}


@pytest.mark.parametrize(
    ("suites", "status", "text"),
    [
        ([suite(2), suite(3)], 0, "unit tests: 5 passed, 0 failed, 0 skipped"),
        ([suite(2), suite(0, output="[SKIP] a::b: no GPU")], 0, "skipped a::b: no GPU"),
        ([suite(2), suite(0, output="[SKIP] a::b: Test is disabled")], 1, "no test ran in: suite"),
        ([suite(2, "FAIL", "10 byte(s) leaked")], 1, "10 byte(s) leaked"),
        ([{"name": "slow", "result": "TIMEOUT", "stdout": ""}], 1, "slow: 0 passed, 1 failed"),
        ([], 1, "no unit test ran"),
    ],
)
def test_unit_test_summary(tmp_path, suites, status, text):
    log = tmp_path / "testlog.json"
    if suites:
        log.write_text("\n".join(map(json.dumps, suites)))
    result = run("scripts/summarize_unit_tests.py", log)
    assert result.returncode == status
    assert text in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("ops", "complaint"),
    [
        ("softmax\n", ""),
        ("softmax\nreduce\ndropout\nconv\n", "for: conv, dropout, reduce"),
        ("", "no ops"),
    ],
)
def test_every_op_needs_a_pass_on_the_cpu_backend(tmp_path, ops, complaint):
    report = tmp_path / "report.json"
    results = [
        {"op": "softmax", "kernel": "cpu/scalar", "status": "pass"},
        {"op": "reduce", "kernel": "cpu/scalar", "status": "unsupported"},
        {"op": "dropout", "kernel": "reference/f64", "status": "pass"},
    ]
    report.write_text(json.dumps({"results": results}))
    result = run(".ci/check_ops.py", report, ops)
    assert result.returncode == (1 if complaint else 0)
    assert complaint in result.stderr
