"""ONNX's backend tests, as an outside authority for the reference."""

import json
import re
import subprocess

import numpy as np
import pytest

from tests.cli.conftest import ROOT


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    script = ROOT / "scripts/onnx_cases.py"
    said = subprocess.check_output(["/usr/bin/python3", script, folder], text=True)
    return folder, said, json.loads((folder / "cases.json").read_text())["cases"]


def test_every_test_is_converted_or_counted(converted):
    _, said, cases = converted
    tests, total, made = map(int, re.match(r"(\d+) of (\d+) tests became (\d+)", said).groups())
    assert tests + sum(map(int, re.findall(r"(\d+) left out: ", said))) == total
    assert made == len(cases) >= tests >= 218  # as in ONNX 1.12
    assert {case["name"].split("/")[0] for case in cases} == {"node", "pytorch-converted"}


def test_the_reference_and_the_cpu_backend_pass_them_all(sb, converted):
    folder, _, cases = converted
    outcome = sb.run("--backend", "cpu", folder, code=0)
    for kernel in ("reference/f64", "cpu/scalar"):
        passed = [r for r in outcome.results if (r["kernel"], r["status"]) == (kernel, "pass")]
        assert len(passed) == len(cases)


def test_each_case_would_show_an_error_of_one_part_in_10000(sb, converted):
    folder, _, cases = converted
    for number, case in enumerate(cases):
        for given in case["inputs"].values():
            given["file"] = str(folder / given["file"])
        name, given = next(iter(case["expected"].items()))
        np.save(sb.folder / f"{number}.npy", np.load(folder / given["file"]) * 1.0001)
        case["expected"] = {name: given | {"file": f"{number}.npy"}}
    outcome = sb.run("--backend", "cpu", "--kernel", "reference/f64", sb.cases(*cases), code=1)
    assert outcome.report["summary"]["fail"] == len(cases)
