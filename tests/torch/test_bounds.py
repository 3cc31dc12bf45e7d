"""Bounds that are derived from PyTorch references. tests/bounds/ makes the measurements."""

import json
import os
import subprocess
from pathlib import Path

import pytest

PYTHON = os.environ.get("SAMEBITS_TORCH_PYTHON")
pytestmark = pytest.mark.skipif(
    not PYTHON, reason="no PyTorch: install micromamba, or set SAMEBITS_TORCH_PYTHON"
)
PASSING = ("wide", "stepwise")


@pytest.fixture(scope="module")
def report():
    script = Path(__file__).parents[1] / "bounds" / "report.py"
    done = subprocess.run([PYTHON, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def kernels(measured):
    return [
        (f"{case} {name}", row) for case, rows in measured.items() for name, row in rows.items()
    ]


def test_references_are_followed(report):
    failures = [text for text in report["behaviour"].values() if text]
    assert report["behaviour"] and not failures, "\n".join(failures)


def test_derived_bounds_have_the_size_of_the_built_in_ones(report):
    assert len(report["ratios"]) > 40
    for name, row in report["ratios"].items():
        assert 0.4 < row["wide"] < 2 and 0.4 < row["stepwise"] < 2, (name, row)
        assert row["cpu"] in PASSING, name


def test_derived_bounds_catch_the_specimens_that_built_in_ones_do(report):
    caught = set()
    for name, row in report["specimens"].items():
        derived, built_in = row["faulty"]
        assert derived in (built_in, "wrong"), name
        assert all(grade in PASSING for grade in row["twin"]), name
        if built_in == "wrong":
            caught.add(name.rpartition(" ")[0])
    assert caught == {name.rpartition(" ")[0] for name in report["specimens"]}
    assert len(caught) > 35


def test_honest_kernels_pass_and_faulty_ones_fail(report):
    for name, row in kernels(report["models"]):
        assert row["grade"] in (PASSING if row["honest"] else ["wrong"]), (name, row)


def test_fused_kernels_are_wide_and_eager_ones_are_not(report):
    assert all(rows["fused"]["grade"] == "wide" for rows in report["models"].values())
    for name in ("swiglu", "rotary", "llama_norm", "plain_attention", "to_int8"):
        assert report["models"][f"{name} bf16"]["eager"]["grade"] == "stepwise", name


def test_a_wrong_factor_would_not_have_passed(report):
    assert not [name for name, rows in report["models"].items() if rows["fused"]["blind"]]


def test_honest_kernels_pass_on_inputs_that_are_not_random(report):
    for name, row in kernels(report["patterns"]):
        assert row["grade"] != "wrong" or not row["honest"], (name, row)
