"""The JSON report, the journal, the progress bar and reproduce lines."""

import contextlib
import json
import os
import pty
import re
import resource
import shlex
import subprocess

import pytest

CPU = ["--backend", "cpu"]
AWKWARD_NAMES = [
    "two words",
    "it's $(touch oops) `touch oops`; *",
    "--strict",
    "%s%n",
    "naïve/行",
    "\x1b[2J\x9b31m\r",
    "line\nPASS: 1 pass",
]


def test_the_report_has_its_fixed_names(sb, rows, mine):
    outcome = sb.run(rows, *mine("wrong", "declines", "unpromised", "crashes"), code=1)
    report = outcome.report
    assert (report["format"], report["exit"]) == (1, 1)
    assert {"devices", "driver", "cuda", "cudnn"} <= set(report["environment"])
    assert {"generator", "digest", "arithmetic"} <= set(report["environment"]["versions"])
    assert report["summary"] == {"pass": 6, "fail": 2, "known": 3, "unsupported": 1}
    for result in outcome.results:
        assert {"device", "runs", "distinct", "digests", "findings"} <= set(result)
        assert result["op"] == "softmax"
        assert re.fullmatch("[0-9a-f]{32}", result["case_digest"])
        assert result["reproduce"].startswith(f"samebits triage {result['case']} ")
        assert ("reason" in result) == (result["status"] in ("known", "unsupported"))
    wrong = outcome.result(case="unlucky", kernel="mine/wrong")
    assert re.fullmatch("[0-9a-f]{32}", wrong["digests"]["y"])
    assert {"kind", "cause", "tensor", "message"} <= set(wrong["findings"][0])


def test_every_member_is_documented(sb, rows, mine):
    def keys(item):
        if isinstance(item, dict):
            return set(item).union(
                *(keys(v) for k, v in item.items() if k not in ("digests", "errors", "variables"))
            )
        return set().union(*map(keys, item)) if isinstance(item, list) else set()

    variants = mine("wrong", "varies", "overruns", "unpromised_varies", "declines", "crashes")
    documented = re.findall(r"`(\w+)`", (sb.root / "docs/reports.md").read_text())
    assert keys(sb.run(rows, *variants, code=1).report) - set(documented) == set()


def test_the_journal_holds_the_reports_results(sb, rows, mine):
    sb.write("journal", "an older run\n" * 1000)
    outcome = sb.run(rows, *mine("crashes"), "--journal", "journal", code=1)
    head, *lines = map(json.loads, (sb.folder / "journal").read_text().splitlines())
    assert head["environment"] == outcome.report["environment"]
    assert [line["start"]["case"] for line in lines[::3]] == ["before", "unlucky", "after"]
    assert [line["result"] for line in lines[1::3]] == outcome.results
    assert [line["done"]["case"] for line in lines[2::3]] == ["before", "unlucky", "after"]


@pytest.mark.parametrize("option", ["--report", "--journal"])
@pytest.mark.parametrize("path", ["missing/file", ".", "rows.json/file", "./rows.json"])
def test_an_output_that_cannot_be_written_is_refused_first(sb, rows, option, path):
    outcome = sb("run", rows, option, path, code=2)
    assert path in outcome.err
    assert outcome.out == ""
    sb("check", rows, code=0)


def test_report_and_journal_cannot_share_a_file(sb, rows):
    assert "overwrite" in sb("run", rows, "--report", "x", "--journal", "x", code=2).err


def test_a_report_that_fails_late_exits_3_unless_there_is_a_finding(sb, rows, mine):
    for variant, code in [("healthy", 3), ("wrong", 1)]:
        outcome = sb("run", rows, *mine(variant), "--report", "/dev/full", code=code)
        assert "/dev/full: cannot write" in outcome.err


def test_a_full_disk_exits_3_and_keeps_the_old_report(sb, rows):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    sb.write("old.json", "old")
    outcome = sb("run", rows, *CPU, "--report", "old.json", preexec_fn=limit, code=3)
    assert "cannot write the journal" in outcome.out
    assert (sb.folder / "old.json").read_text() == "old"
    assert sorted(path.name for path in sb.folder.iterdir()) == ["old.json", "rows.json"]


def test_a_report_on_standard_output_has_it_alone(sb, rows, mine):
    args = ["run", rows, *mine("prints"), "--report", "/dev/stdout"]
    outcome = sb(*args, code=0)
    assert json.loads(outcome.out)["summary"]["pass"] == 3
    assert "PASS: 3 pass" in outcome.err
    log = sb.folder / sb.write("log", "earlier\n")
    with log.open("a") as out:
        sb(*args, stdout=out, code=0)
    assert log.read_text().startswith("earlier\n{")


def test_the_report_is_written_even_if_nobody_reads_the_summary(sb, rows, mine):
    reader, writer = os.pipe()
    os.close(reader)
    outcome = sb.run(rows, *mine("wrong"), stdout=writer, code=1)
    os.close(writer)
    assert outcome.report["summary"]["fail"] == 1


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(sb, rows, mine):
    ours, theirs = pty.openpty()
    sb.run(rows, *mine("hangs"), "--timeout", 1, stderr=theirs, code=1)
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert re.match(rb"\r\[\.+\] 0/3 cases, 0 failed", shown)
    assert re.search(rb"\r\[#+\.+\] 2/3 cases, 1 failed", shown)
    assert shown.endswith(b"\r\x1b[K")
    assert sb.run(rows, *CPU, code=0).err == ""


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=ascii)
def test_any_name_is_shown_safely_and_reaches_the_reproduce_command(sb, mine, name):
    path = sb.cases({"name": name, "op": "softmax", "shape": [3, 7]}, name="it's here.json")
    outcome = sb.run(path, *mine("wrong"), code=1)
    assert outcome.result()["case"] == name
    for text in [outcome.out, sb("list", path, *CPU, code=0).out]:
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|^PASS", text, re.MULTILINE)
    [command] = re.findall(r"^  reproduce: (.*)", outcome.out, re.MULTILINE)
    echo = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"], cwd=sb.folder)
    words = echo.decode().split("\0")[:-1]
    assert [name, path] == (words[-2:] if "--" in words else words[2:4])
    assert ("--" in words) == name.startswith("-")


def test_the_reproduce_line_keeps_what_shaped_the_job(sb, rows, mine, plugin):
    args = ["--seed", 2**64 - 1, "--repeat", 5, "--timeout", 1]
    outcome = sb.run(rows, *mine("hangs"), *args, code=1)
    assert shlex.split(outcome.result(case="unlucky")["reproduce"]) == [
        *["samebits", "triage", "unlucky", rows, "--plugin", plugin("mine")],
        *["--kernel", "mine/hangs", "--repeat", "5", "--seed", str(2**64 - 1), "--timeout", "1"],
    ]


def test_a_fault_that_needs_earlier_jobs_is_reproduced_with_them(sb, rows, mine):
    sb.run(rows, *mine("remembers"), "--filter", "unlucky", code=0)
    result = sb.run(rows, *mine("remembers"), code=1).result(status="fail")
    assert result["findings"][0]["cause"] == "stale_state"
    assert "wrong there after the case " in result["findings"][0]["explanation"]
    again = sb.reporting(*shlex.split(result["reproduce"])[1:], code=1)
    assert again.result(status="fail")["case"] == "unlucky"


@pytest.mark.parametrize("name", ["plain", "--strict", "it's [1] *\n"], ids=ascii)
def test_the_reproduce_command_gives_the_same_bits(sb, mine, name):
    path = sb.cases({"name": name, "op": "softmax", "shape": [3, 7]})
    result = sb.run(path, *mine("wrong"), "--seed", 9, "--repeat", 3, code=1).result()
    echo = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {result['reproduce']}"])
    again = sb.reporting(*echo.decode().split("\0")[1:-1], code=1)
    assert again.results[0]["digests"] == result["digests"]
