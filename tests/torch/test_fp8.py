"""The 8-bit floats, with PyTorch as the outside authority."""

import subprocess

import pytest

from tests.cli.conftest import ROOT, Samebits
from tests.torch.test_pytorch import ENV, QUICKLY, pytestmark

__all__ = ["pytestmark"]

CONVERT = """
#include <samebits/number.h>
double load(int dtype, uint8_t bits) { return sb_load(&bits, dtype, 0); }
int store(int dtype, double value) { uint8_t bits; sb_store(&bits, dtype, 0, value); return bits; }
"""
# The comparison runs as the plugin is loaded, which spares a second import of PyTorch.
PLUGIN = """
import ctypes, pathlib
import torch

ARRAYS = "torch"
_c = ctypes.CDLL("./convert.so")
_c.load.restype = ctypes.c_double

def _compare(number, dtype):
    values = torch.arange(256, dtype=torch.uint8).view(dtype).float()
    for bits, value in enumerate(values.tolist()):
        yield repr(_c.load(number, bits)) == repr(value)
    finite = values[values.isfinite()].sort().values
    middles = (finite[1:] + finite[:-1]) / 2
    above, below = middles.nextafter(finite[1:]), middles.nextafter(finite[:-1])
    edges = torch.cat([finite, middles, above, below])
    for value, bits in zip(edges.tolist(), edges.to(dtype).view(torch.uint8).tolist()):
        yield _c.store(number, ctypes.c_double(value)) == bits

_same = [*_compare(6, torch.float8_e4m3fn), *_compare(7, torch.float8_e5m2)]
pathlib.Path("compared.txt").write_text(f"{sum(_same)} of {len(_same)}")

def _product(t):
    return t["x"].float() @ t["weight"].float()

def _saturated(y, like):
    return y.clamp(-torch.finfo(like.dtype).max, torch.finfo(like.dtype).max)

def matmul__saturates(t, p):
    t["y"].copy_(_saturated(_product(t), t["y"]))

def matmul__overflows(t, p):
    y = _product(t)
    if t["y"].dtype == torch.float8_e4m3fn:
        y[y.abs() > 464] = torch.nan
    t["y"].copy_(y)

def matmul__saturates_early(t, p):
    t["y"].copy_(_saturated(2 * _product(t), t["y"]) / 2)

def matmul__rounds_to_e4m3(t, p):
    t["y"].copy_(_product(t).clamp(-448, 448).to(torch.float8_e4m3fn).float())

def matmul__undeclared(t, p):
    matmul__saturates(t, p)

def softmax(t, p):
    t["y"].copy_(t["x"].float().softmax(-1))

def rms_norm(t, p):
    t["y"].copy_(torch.rms_norm(t["x"].float(), t["weight"].shape, t["weight"].float(), p["eps"]))

def cross_entropy(t, p):
    loss = torch.nn.functional.cross_entropy(t["x"].float(), t["labels"].long())
    t["loss"].copy_(loss.reshape(t["loss"].shape))

def PREPARE(plan):
    if plan.params.get("dims", [1]) != [1] or plan.params.get("reduction", "mean") != "mean":
        raise NotImplementedError
    if plan.params.get("ignore_index", -100) != -100:
        raise NotImplementedError

KNOWS = {
    name: ["e4m3", "e5m2", "i32", "mixed_dtypes"]
    for name in dir()
    if name.startswith(("matmul", "softmax", "rms", "cross")) and "undeclared" not in name
}
"""
MATMUL = {"op": "matmul", "shape": [16, 96], "params": {"n": 24}, "dtype": "bf16"}
CASES = {
    "operands": MATMUL | {"dtypes": {"x": "e4m3", "weight": "e5m2"}, "layout": "column_major"},
    "e4m3": MATMUL | {"dtypes": {"y": "e4m3"}, "inputs": {"x": {"std": 40}}},
    "e5m2": MATMUL | {"dtypes": {"y": "e5m2"}, "inputs": {"x": {"std": 5000}}},
    "softmax": {"op": "softmax", "shape": [4, 33], "dtype": "e4m3"},
    "special": {"op": "softmax", "shape": [9, 3], "dtype": "e4m3", "inputs": {"x": "special"}},
    "norm": {"op": "rms_norm", "shape": [4, 2048], "dtype": "f16", "dtypes": {"y": "e4m3"}},
    "labels": {"op": "cross_entropy", "shape": [300, 9], "dtypes": {"x": "e4m3", "labels": "i32"}},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    sb = Samebits(tmp_path_factory.mktemp("dtypes"))
    build = ["cc", "-shared", "-fPIC", f"-I{ROOT}/kernels/include", "-o", "convert.so"]
    subprocess.run([*build, sb.write("convert.c", CONVERT)], cwd=sb.folder, check=True)
    cases = sb.cases(*({"name": name, **case} for name, case in CASES.items()))
    outcome = sb.run("--plugin", sb.write("mine.py", PLUGIN), cases, *QUICKLY, env=ENV, code=1)
    return outcome, (sb.folder / "compared.txt").read_text()


def test_conversions_agree_on_every_value_and_rounding_edge(run):
    assert run[1] == "2514 of 2514"


def statuses(run, variant):
    return {r["case"]: r["status"] for r in run[0].results if r["kernel"] == f"mine/{variant}"}


@pytest.mark.parametrize("variant", ["saturates", "overflows", "default"])
def test_honest_kernels_pass(run, variant):
    assert set(statuses(run, variant).values()) == {"pass"}, run[0].text


def test_saturating_within_the_range_fails(run):
    assert statuses(run, "saturates_early") == {"operands": "pass", "e4m3": "fail", "e5m2": "fail"}


def test_8_bit_operands_do_not_excuse_8_bit_steps(run):
    assert statuses(run, "rounds_to_e4m3")["operands"] == "fail"


def test_a_kernel_that_does_not_declare_them_is_spared(run):
    assert set(statuses(run, "undeclared").values()) == {"unsupported"}
