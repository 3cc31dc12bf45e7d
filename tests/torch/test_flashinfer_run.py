"""Running imported Definitions. tests/cli/test_import_definitions.py tests the importer itself."""

import pytest

from tests.cli.conftest import Samebits
from tests.cli.definitions import SUMS, trace, write_data_set
from tests.cli.test_pages import blocks, commands
from tests.torch.test_pytorch import ENV, QUICKLY, pytestmark

__all__ = ["pytestmark"]

KERNELS = """
import torch
from all_ops import OPS

for _op in OPS.values():
    _op.kernel("reference")(_op.run)

@OPS["segment_sums"].kernel("fills")
def _(rows, gain, offsets, sums, total):
    running = torch.cat([torch.zeros(1, 16), rows.float().cumsum(0)])
    sums.copy_((running[offsets[1:]] - running[offsets[:-1]]) * gain)
    total.fill_(offsets[-1])

@OPS["segment_sums"].kernel("forgets_gain")
def _(rows, gain, offsets):
    return OPS["segment_sums"].run(rows, 1.0, offsets)

@OPS["7-scatter"].kernel("copies")
def _(a, A, index, keep, shift):
    return a.index_add(0, index, A.float() * keep[:, None]) + shift

@OPS["7-scatter"].kernel("overwrites")
def _(a, A, index, keep, shift):
    return a.index_copy(0, index, A.float() * keep[:, None]) + shift
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    sb = Samebits(tmp_path_factory.mktemp("definitions"))
    write_data_set(sb)
    sb("import", "flashinfer-bench", "set", "--out", "all.json", code=0)
    plugin = sb.write("mine.py", KERNELS)
    return sb.run("all.json", "--plugin", plugin, *QUICKLY, env=ENV, code=1)


def test_honest_kernels_pass_and_faulty_ones_fail(outcome):
    assert {(r["op"], r["kernel"]): r["status"] for r in outcome.results} == {
        ("segment_sums", "mine/reference"): "pass",
        ("segment_sums", "mine/fills"): "pass",
        ("segment_sums", "mine/forgets_gain"): "fail",
        ("op_7_scatter", "mine/reference"): "pass",
        ("op_7_scatter", "mine/copies"): "pass",
        ("op_7_scatter", "mine/overwrites"): "fail",
    }, outcome.text


def test_structured_inputs_do_not_stop_the_check_for_stale_results(outcome):
    for result in outcome.results:
        assert result["status"] == "fail" or "new_inputs" in result["checks"]


def test_the_manuals_example_passes(sb):
    source = "def run(rows):\n    return rows * (rows * rows).mean(-1, keepdim=True).rsqrt()\n"
    rows, name = {"shape": ["tokens", "width"], "dtype": "float32"}, "rmsnorm_h4096"
    axes = {axis: SUMS["axes"][axis] for axis in rows["shape"]}
    tensors = {"inputs": {"rows": rows}, "outputs": {"y": rows}}
    sb.write("flashinfer-trace/a.json", {"name": name, "axes": axes, "reference": source} | tensors)
    sb.write("flashinfer-trace/a.jsonl", trace({"axes": {"tokens": 3}}, name))
    sb.write("my_kernels.py", source.replace("run", "rmsnorm"))
    sb.write("mine.py", blocks(sb, "docs/import.md", "python")[0].replace('"cuda"', '"cpu"'))
    importing, running = commands(sb, "docs/import.md")[2:]
    sb(*importing, env=ENV, code=0)
    assert "PASS: 1 pass" in sb(*running, *QUICKLY, "--checks=core", env=ENV, code=0).out
