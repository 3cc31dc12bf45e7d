"""triage --sanitize, with a mock GPU and a stand-in for compute-sanitizer."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import PROGRAM

CLEAN = ["COMPUTE-SANITIZER", "ERROR SUMMARY: 0 errors"]
NO_RACE = ["COMPUTE-SANITIZER", "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"]
INVALID = ["Invalid __global__ read of size 4 bytes", "    at k+0x70", "    by thread (0,0,0)", ""]
EXCEPTION = ["Illegal instruction", "    at k+0x70", "    by thread (0,0,0) in block (0,0,0)"]
RACE = "Race reported between Write access at k+0x50"
UNSUPPORTED = [
    "Error: Failed to initialize WDDM debugger interface.",
    "Error: Device not supported",
]


@pytest.fixture
def sanitize(sb, rows, plugin, mock_install, no_gpu):
    """The tools write these logs, and run the worker with the variables of `under`."""
    sb.program = mock_install

    def triage(*args, code, memcheck=CLEAN, racecheck=NO_RACE, under="", **variables):
        for tool, lines in ("memcheck", memcheck), ("racecheck", racecheck):
            sb.write(tool, "".join(f"========= {line}\n" for line in lines))
        script = f"""#!/bin/sh
            cp "$2" "$(echo "$4" | sed "s/%p/$$/")"
            while [ "$2" != worker ]; do shift; done
            exec env {under} "$@"
        """
        (sb.folder / sb.write("bin/compute-sanitizer", script)).chmod(0o755)
        env = no_gpu | {"PATH": f"{sb.folder}/bin:{os.environ['PATH']}", "MOCK_GPUS": "1"}
        env["CARD_SMALL"] = "0"  # triage would spend seconds on larger sizes of a clean kernel
        args = [*(args or ["--plugin", plugin("card")]), "--sanitize", "--no-shrink", "--out=out"]
        return sb.reporting("triage", "unlucky", rows, *args, code=code, env=env | variables)

    return triage


def errors(outcome):
    return [account.get("errors") for account in outcome.report["sanitizer"]]


@pytest.mark.parametrize(
    ("log", "count"),
    [
        (CLEAN, 0),
        ([*INVALID, "ERROR SUMMARY: 1 error"], 1),
        ([*INVALID, "ERROR SUMMARY: 32 errors", "ERROR SUMMARY: 31 errors were not printed."], 32),
        (INVALID * 2, 2),
        ([*EXCEPTION, "ERROR SUMMARY: 1 error"], 1),
        ([*INVALID, "Internal Sanitizer Error: a launch", "ERROR SUMMARY: 2 errors"], 1),
    ],
)
def test_a_kernels_errors_are_counted(sb, sanitize, log, count):
    done = sanitize(memcheck=log, code=min(count, 1))
    assert errors(done) == [count, 0]
    assert done.report["exit"] == done.code
    assert f"memcheck: {count} error" in done.out
    assert log[0] in done.out
    assert (sb.folder / "out/memcheck.log").read_text() == (sb.folder / "memcheck").read_text()


@pytest.mark.parametrize(
    ("level", "counts", "count"),
    [("Warning", "0 errors, 2 warnings", 0), ("Error", "2 errors, 0 warnings", 2)],
)
def test_a_race_fails_unless_it_is_a_warning(sanitize, level, counts, count):
    log = [f"{level}: {RACE}", "    and Read access at k+0x90 [4 hazards]"]
    log += [f"RACECHECK SUMMARY: 2 hazards displayed ({counts})"]
    assert errors(sanitize(racecheck=log, code=min(count, 1))) == [0, count]


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ([*UNSUPPORTED, "ERROR SUMMARY: 2 errors"], "WDDM"),
        (["Error: Target application terminated before first instrumented API call"], "before"),
        (["Confidential compute mode detected.", *CLEAN], "Confidential"),
        (["ERROR SUMMARY: 3 errors"], "none in a kernel"),
        (["COMPUTE-SANITIZER"], "no summary"),
    ],
)
def test_the_tools_own_failure_is_neither_clean_nor_the_kernels(sanitize, log, words):
    done = sanitize(memcheck=log, code=3)
    assert errors(done) == [None, 0]
    assert "memcheck: no result" in done.out
    assert words in done.report["incomplete"][0]


@pytest.mark.parametrize(
    ("under", "words"),
    [
        ("MOCK_BROKEN=0", "fallen off the bus"),
        ("MOCK_GPUS=0", "no NVIDIA driver"),
        ("MOCK_SMALL=0", "memory"),
        ("CARD_CRASHES=0", "signal 11"),
    ],
)
def test_a_clean_log_of_a_run_that_did_not_happen_is_no_result(sanitize, under, words):
    done = sanitize(under=under, code=3)
    assert errors(done) == [None, None]
    assert words in done.report["sanitizer"][0]["reason"]


def test_a_host_kernel_is_not_called_clean(sanitize):
    done = sanitize("--backend=cpu", code=3)
    assert errors(done) == [None, None]
    assert "only CUDA kernels" in done.report["sanitizer"][0]["reason"]


def test_a_gpu_in_exclusive_process_mode_serves_each_step_in_turn(
    sb, sanitize, plugin, mock_install
):
    assert errors(sanitize(code=0, MOCK_EXCLUSIVE="0")) == [0, 0]

    shutil.copytree(Path(mock_install).parents[1], sb.folder / "install")
    sb.program = sb.folder / "install/bin" / PROGRAM.name
    shutil.copy(plugin("card", 'NAME="cuda"'), sb.folder / "install/lib/samebits/cuda.so")
    done = sanitize(code=1, MOCK_EXCLUSIVE="0", CARD_WRONG="0")
    assert [r["kernel"] for r in done.report["witnesses"]] == ["cpu/scalar", "cuda/rows"]
    assert {"card.rows.y.npy", "cuda.rows.y.npy"} <= set(done.report["files"])
    assert (errors(done), done.report["incomplete"]) == ([0, 0], [])


def test_a_missing_sanitizer_is_named(sb, rows):
    nowhere = {"PATH": "/nowhere", "CUDA_HOME": "/nowhere"}
    done = sb("triage", "unlucky", rows, "--sanitize", code=3, env=nowhere)
    assert "needs compute-sanitizer" in done.err
