"""The cudnn backend under the harness, on host stand-ins; and the page made from its reports."""

import subprocess
import sys

import pytest
from made_up import declined, finding, race, report, result

CONV = {"op": "conv", "shape": [1, 2, 4, 5], "params": {"out_channels": 3, "kernel": 2}}
AT_LARGER_SIZE = "at a larger size, the kernel does not promise run_to_run"


@pytest.fixture
def stand_in(sb):
    plugin = sb.program.parent / "tests/cudnn/host_backend.so"
    if not plugin.exists():
        pytest.skip("built without cuDNN's headers")

    def run(*args, **options):
        quick = ["--repeat=2", "--checks=core"]
        outcome = sb.run(sb.cases(CONV), "--plugin", plugin, *quick, *args, **options)
        [backend] = outcome.report["environment"]["backends"]
        if backend["state"] == "absent":
            pytest.skip(backend["reason"])
        return outcome

    return run


@pytest.mark.slow
def test_each_engine_is_a_kernel_and_only_a_failing_one_gets_an_errata_rule(stand_in):
    outcome = stand_in("--tier=full", env={"STAND_IN_FAULT": "engine1"})
    assert outcome.code == 1, outcome.text
    [failed] = [r for r in outcome.results if r["status"] == "fail" or "errata" in r]
    assert failed["kernel"] == "stand_in/engine1"
    assert failed["engine"]["index"] == failed["errata"]["engine"] == 1
    assert failed["errata"]["input_shape"] == CONV["shape"]
    assert failed["engine"]["settings_skipped"] > 0
    assert outcome.result(kernel="stand_in/fft")["precision"] == ["fft"]
    assert "TENSOR_CORE" not in outcome.result(kernel="stand_in/default")["engine"]["notes"]
    assert any("TF32" in r.get("reason", "") for r in outcome.results)


@pytest.mark.slow
def test_a_setting_beyond_the_cap_can_be_named_in_the_smoke_tier(stand_in):
    outcome = stand_in("--kernel=stand_in/engine1_k2=4_k3=1")
    assert outcome.code == 0, outcome.text
    [only] = outcome.results
    assert only["engine"]["knobs"] == {"TILE_SIZE": 4, "USE_TEX": 1}


def summarize(sb, *reports, options=()):
    totals = {"pass": 1200, "fail": 1, "known": 2, "unsupported": 3}
    head = {"cases": {"tier": "full", "run": 9}, "summary": totals, "seconds": 4, "exit": 1}
    reports = [head | r if isinstance(r, dict) else r for r in reports]
    names = [sb.write(f"{i}.json", content) for i, content in enumerate(reports)]
    command = [sys.executable, "-B", sb.root / "scripts/summarize_engines.py", *options, *names]
    return subprocess.run(command, cwd=sb.folder, capture_output=True, text=True, check=False)


def test_the_page_tells_kept_promises_from_broken_ones(sb):
    one_query = "public-attention-backward-one-query"
    first = report(
        result("a", "cudnn/engine10"),
        result("a", "cudnn/engine9", distinct=4),
        result("a", "cudnn/engine5"),
        result("a", "cudnn/engine5_k2=1", findings=[race(3)]),
        result("a", "cudnn/algo0", promises=[], findings=[race(3, known="as documented")]),
        result("a", "cudnn/default", findings=[race(3, known=AT_LARGER_SIZE)]),
        result("a", "cudnn/algo3", promises=[]),
        result("a", "cudnn/gemm", runs=1),
        result("a", "cuda/tiles"),
        declined("a", "cudnn/fft"),
        result(one_query, op="attention_backward", findings=[finding(known="a <b> | *c*")]),
    )
    newer = report(result(one_query, op="attention_backward"), environment={"cudnn": "9.19.0"})
    page = summarize(sb, first, newer, options=["--note", "By the way."]).stdout
    old, new = page.split("cuDNN 9.19.0")
    assert "| full | `cuda`, `cudnn` | 9 | 1,200 | 1 | 2 | 3 | 4 | 1 |" in old
    assert "\n\nBy the way.\n\n" in old
    assert "| **labelled deterministic, seen to vary** (`unknown`) | engine 5: 1 of 2 |" in old
    assert "| `conv` | varies, as documented | `algo0`: 1 of 1; `default`: 1 of 1 |" in old
    assert "| `conv` | may vary, but was not seen to | `algo3`: 0 of 1 |" in old
    assert "| `conv` | engines 9, 10 | 2 |" in old
    assert not any(name in old for name in ("tiles", "fft", "gemm", "larger size"))
    confirmed, unconfirmed = old.split("### Unconfirmed")
    assert "| `conv`: engine 5 | `nondeterministic` | `unknown` | 1 | `a` |" in unconfirmed
    assert r"| a \<b\> \| \*c\* | `attention_backward`: `default` | 1 |" in confirmed
    assert "length-704` | did not run" in old
    assert "one-query` | **wrong** on `default`" in old
    assert "one-query` | not reproduced on `default`" in new
    assert "None was found." in new


@pytest.mark.parametrize("content", ["{", "[]", report(declined())])
def test_no_page_is_made_of_a_report_without_cudnn_results(sb, content):
    outcome = summarize(sb, content)
    assert (outcome.returncode, outcome.stdout) == (2, "")
    assert "0.json is not a report to summarize" in outcome.stderr
