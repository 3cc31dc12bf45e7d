"""`samebits watch` without PyTorch: starting the program, its records, and diffs of its reports."""

import json
import os
import signal
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

from tests.cli.watched import EXAMINED, VARYING, recording, watch_report


def test_the_program_keeps_its_input_output_and_arguments(sb):
    command = [sb.program, "watch", "sh", "-c", 'cat; echo "$@" >&2', "sh", "--verbose", "a b"]
    done = subprocess.run(command, input="in", text=True, capture_output=True)
    assert (done.returncode, done.stdout) == (3, "in")
    assert done.stderr.startswith("--verbose a b\n") and "nothing was examined" in done.stderr


@pytest.mark.parametrize(
    ("records", "then", "code", "words"),
    [
        ([EXAMINED], "", 0, "PASS"),
        ([EXAMINED], "exit 7", 3, "the program failed, with status 7"),
        ([EXAMINED], "kill -KILL $$", 3, "the program died of signal 9"),
        ([EXAMINED, VARYING], "exit 7", 1, "the program failed"),
        ([EXAMINED, {"record": "gap", "reason": "odd", "count": 2, "hides": False}], "", 0, "odd"),
        ([EXAMINED, {"record": "gap", "reason": "odd", "count": 2, "hides": True}], "", 3, "odd"),
        ([EXAMINED, {"record": "error", "text": "no way"}], "", 3, "INCOMPLETE: no way"),
        ([EXAMINED], 'printf \'{"rec\' >> "$file"', 3, "records are damaged"),
    ],
)
def test_the_verdict(sb, records, then, code, words):
    outcome = sb.reporting("watch", *recording(sb, records, then), code=code)
    assert words in outcome.err and outcome.out == ""
    assert outcome.report["exit"] == code
    assert sb("report", "report.json", code=code).out in outcome.err


def test_a_process_that_outlives_the_program_makes_the_run_incomplete(sb):
    then = 'exec 5<"$file"; flock 5; sleep 30 >/dev/null 2>&1 & echo $!'
    outcome = sb("watch", *recording(sb, [EXAMINED], then))
    os.kill(int(outcome.out), signal.SIGKILL)
    assert outcome.code == 3 and "still running" in outcome.err


def test_a_failed_run_does_not_replace_a_report(sb):
    sb("watch", "--report=kept.json", *recording(sb, [EXAMINED]), code=0)
    sb("watch", "--report=kept.json", *recording(sb, [EXAMINED], "exit 1"), code=3)
    assert json.loads((sb.folder / "kept.json").read_text())["exit"] == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_a_signal_goes_to_the_program(sb, number):
    script = (
        f"import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [{number}]); "
        f"print(flush=True); print(int(signal.sigwait([{number}])))"
    )
    process = sb.start("watch", "--", sys.executable, "-c", script)
    process.stdout.readline()
    process.send_signal(number)
    outcome = sb.finish(process, 3)
    assert outcome.out == f"{number}\n" and "the program" not in outcome.err


def test_the_program_inherits_ignored_and_blocked_signals(sb):
    def prepare():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    plain = subprocess.run(command, preexec_fn=prepare, capture_output=True, text=True).stdout
    assert sb("watch", *command, preexec_fn=prepare, code=3).out == plain


def test_python_keeps_its_own_sitecustomize_and_path(sb):
    sb.write("own/sitecustomize.py", "print('own')\nmark = 5")
    env = {"PYTHONPATH": str(sb.folder / "own"), "TMPDIR": str(sb.folder / "own")}
    command = [sys.executable, "-Bc", "import sys, sitecustomize as s; print(s.mark, sys.path)"]
    plain = subprocess.run(command, env=os.environ | env, capture_output=True, text=True).stdout
    assert plain.startswith("own\n5 [")
    assert sb("watch", *command, env=env, code=3).out == plain
    assert [path.name for path in (sb.folder / "own").iterdir()] == ["sitecustomize.py"]


def test_a_pytorch_that_cannot_be_watched_is_still_imported(sb):
    sb.write("torch/__init__.py", "__version__ = '0.4'")
    script = "import importlib.util as u; u.find_spec('torch'); import torch; print('ran')"
    outcome = sb("watch", sys.executable, "-c", script, code=3)
    assert outcome.out == "ran\n" and "cannot watch the ops of PyTorch 0.4" in outcome.err
    assert "PyTorch 0.4" not in sb("watch", "--no-ops", sys.executable, "-c", script, code=3).err


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([], "usage"),
        (["--", "./absent"], "cannot run ./absent"),
        (["--repeat=1", "true"], "from 2"),
        (["--keep-tensors", "true"], "needs --cases"),
        (["--cases=/dev/null", "true"], "needs a plain file"),
    ],
)
def test_bad_usage(sb, args, words):
    assert words in sb("watch", *args, code=2).err


def test_cases_are_written_once_each_and_none_is_incomplete(sb):
    text = '{"op": "softmax", "shape": [3]}'
    case = {"record": "case", "name": "one", "case": text, "definition": ""}
    coverage = {"record": "coverage", "covered": 1, "missed": {"aten.rand": 2}}
    records = [EXAMINED, case, case, coverage, coverage]
    outcome = sb("watch", "--cases=calls.json", *recording(sb, records), code=0)
    assert "cover 33.3% of the 6 calls" in outcome.err
    assert json.loads((sb.folder / "calls.json").read_text())["cases"] == [json.loads(text)]
    outcome = sb("watch", "--cases=none.json", *recording(sb, [EXAMINED]), code=3)
    assert "none.json was not written" in outcome.err and not list(sb.folder.glob("none*"))


def test_the_renderings_hold_the_finding_as_text(sb):
    files = ["--junit=j.xml", "--markdown=m.md", "--html=p.html"]
    sb("watch", *files, *recording(sb, [EXAMINED, EXAMINED, VARYING]), code=1)
    failing, passing = ET.parse(sb.folder / "j.xml").iter("testcase")
    assert failing.get("name") == "<script>.py:12" and failing.find("failure") is not None
    assert len(passing) == 0
    assert "9 of 10 runs differed" in (sb.folder / "m.md").read_text()
    page = (sb.folder / "p.html").read_text()
    assert '"timeline"' in page and "<script>.py" not in page


STEPS = "load: > a", "f: a > b", "g: b > c", "h: c > d"


@pytest.mark.parametrize(
    ("new", "cause", "op"),
    [
        (STEPS, None, None),
        (["load: > a", "f: a > b", "g: a > x", "g: b > c", "h: c > d"], None, None),
        (["load: > a", "p: a > x", "q: x > b", "g: b > c", "h: c > d"], None, None),
        (["load: > a", "f: a > b", "g: b > x", "h: x > y"], "op", "g"),
        (["load: > a", *["p: a > a"] * 500, "f: a > b", "g: b > x", "h: x > y"], "op", "g"),
        (["load: > a", "g: b > x", "f: a > b", "h: c > d"], "op", "g"),
        (["load: > a", "f: a > b", "p: b > x", "h: x > y"], "replaced", "p"),
        (["load: > a", "f: a > b", "g: b > c", "p: c > x"], "replaced", "p"),
        (["load: > a", "f: z > x", "g: x > y", "h: y > w"], "data", "f"),
        (["load: > a", "f: a > b", "g: b > c", "h: b > x"], "data", "h"),
    ],
)
def test_a_diff_lines_up_the_calls(sb, new, cause, op):
    reports = sb.write("old.json", watch_report(STEPS)), sb.write("new.json", watch_report(new))
    outcome = sb.reporting("diff", *reports, code=1 if cause else 0)
    differences = outcome.report["watch_diff"]["differences"]
    found = [(d["cause"], d["new"]["form"]["site"]["op"]) for d in differences]
    assert found == ([(cause, op)] if cause else [])
    assert sb("report", "report.json", code=outcome.code).out == outcome.out


@pytest.mark.parametrize(
    ("new", "options", "words"),
    [
        (watch_report(STEPS, lacking=["it stopped"]), [], "not compared in full: it stopped"),
        (watch_report(STEPS, name="rank 1"), [], "only the new run has calls from the process"),
        (watch_report(["p: > a"]), [], "nothing was compared"),
        (watch_report(STEPS, exit_status=1), [], "the program failed in the new run"),
        (watch_report(STEPS), ["--expect-change=torch"], "both runs had 2.9"),
    ],
)
def test_a_diff_that_may_have_missed_a_change_is_incomplete(sb, new, options, words):
    reports = sb.write("old.json", watch_report(STEPS)), sb.write("new.json", new)
    assert words in sb("diff", *reports, *options, code=3).out


def test_a_watch_report_is_not_taken_for_a_run_s(sb):
    watch = sb.write("watch.json", watch_report(STEPS))
    run = sb.write("run.json", {"format": 1, "results": []})
    for args in (["diff", watch, run], ["diff", run, watch], ["merge", watch]):
        assert "a watch report has no results" in sb(*args, code=2).err
