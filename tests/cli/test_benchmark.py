"""The scripts behind docs/speed.md."""

import importlib
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from conftest import ROOT

BENCHMARK = [sys.executable, ROOT / "scripts/benchmark.py"]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module


def test_the_page_shows_the_recorded_figures(script):
    figures = json.loads((ROOT / "reports/speed.json").read_text())
    assert (ROOT / "docs/speed.md").read_text() == script("summarize_speed").page(figures)


def test_speeds_are_against_the_right_peer(script):
    common = {"dtype": "f32", "shape": [2, 3], "layout": "row_major", "params": {}, "copy": 0.5}
    common |= {"main": True, "cudnn_plain": None}
    rows = [
        common | {"op": "softmax", "ours": 1, "cudnn": 8, "pytorch": 9},
        common | {"op": "dropout", "ours": 2, "cudnn": None, "pytorch": 1},
        common | {"op": "max_pool", "ours": None, "cudnn": 1, "pytorch": 1},
        common | {"op": "conv", "ours": 4, "cudnn": 1, "cudnn_plain": 3, "pytorch": 1},
        common | {"op": "matmul", "ours": 1, "cudnn": 0.1, "pytorch": 3},
    ]
    figures = {"kernels": {"machine": "a GPU", "rows": rows}}
    page = script("summarize_speed").page(figures)
    assert "| 2 of 3 | 2.00 (target 1.5: met) | 0.50 (target 0.95: **missed**) |" in page
    assert "| 2 of 2 | 1.50 | 0.75 (target 0.5: met) |" in page
    assert page.count("not measured yet") == 4
    chart = ElementTree.fromstring(script("summarize_speed").chart(figures))
    bars = {item.get("class"): float(item.get("width")) for item in chart if item.get("height")}
    assert bars["good"] == pytest.approx(3 * bars["bad"], abs=0.3)


@pytest.mark.slow
def test_scaling_is_measured_at_ten_times_the_work(sb):
    out = sb.folder / "figures.json"
    args = ["--samebits", sb.program, "--kernel", "specimen/healthy", "--shrink", "200"]
    subprocess.run([*BENCHMARK, "scaling", out, *args], check=True, capture_output=True)
    rows = json.loads(out.read_text())["rows"]
    work = [row["cases"] * row["repeats"] * row["shape"][0] for row in rows]
    assert [10 * small for small in work[::2]] == work[1::2]
    assert rows[1]["supervisor_megabytes"] > 1


def test_the_busy_share_is_that_of_the_gpu_in_use(sb):
    lines = r"GPU-a, Idle, 0\nGPU-b, Mock, 20\nGPU-a, Idle, [N/A]\nGPU-b, Mock, 60\n"
    mock = f"#!/bin/sh\nprintf '{lines}'; touch sampled; exec sleep 60\n"
    (sb.folder / sb.write("nvidia-smi", mock)).chmod(0o755)
    command = ["sh", "-c", "until [ -e sampled ]; do sleep 0.01; done; exit 7"]
    env = os.environ | {"PATH": f"{sb.folder}:{os.environ['PATH']}"}
    options = {"cwd": sb.folder, "env": env, "timeout": 30}
    assert subprocess.call([*BENCHMARK, "busy", "out.json", "--", *command], **options) == 7
    figures = json.loads((sb.folder / "out.json").read_text())
    assert (figures["machine"], figures["share"]) == ("Mock", pytest.approx(0.4))


@pytest.mark.parametrize(
    ("result", "plain"),
    [
        ({"launched": ["sm80_xmma_fprop_implicit_gemm_f32f32_ffma", "convertTensor_kernel"]}, True),
        ({"launched": ["winogradWgradOutput4x4"], "engine": {"notes": []}}, False),
        ({"launched": ["sm90_xmma_gemm_f32f32_tf32f32_f32"]}, False),
        ({"engine": {"notes": ["TENSOR_CORE"]}}, False),
        ({"precision": ["fft"]}, False),
        ({"promises": []}, False),
    ],
)
def test_an_engine_is_plain_by_its_notes_and_its_kernels(script, result, plain):
    assert script("benchmark").is_plain({"promises": ["run_to_run"]} | result) == plain
