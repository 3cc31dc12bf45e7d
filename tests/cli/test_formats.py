"""JUnit, Markdown and HTML from every command, `samebits report`, and the maps of findings."""

import json
import random
import re
import xml.etree.ElementTree as ET
from collections import Counter
from html.parser import HTMLParser

import pytest
from conftest import Samebits
from samples import HOSTILE, KINDS, SHOWN, UNSHOWABLE, outputs, write_large, write_samples

CPU = ["--backend", "cpu"]
VERDICTS = {0: "PASS", 1: "FAIL", 3: "INCOMPLETE"}


@pytest.fixture(scope="module")
def samples(tmp_path_factory, plugin):
    return write_samples(Samebits(tmp_path_factory.mktemp("samples")), plugin)


def junit(path):
    """Each test's outcome element, or None, by class and name. Checks what CI servers rely on."""
    root = ET.parse(path).getroot()
    [suite] = root
    cases = suite.findall("testcase")
    tests = {(case.get("classname"), case.get("name")): case.find("*") for case in cases}
    assert len(tests) == len(cases) == int(suite.get("tests")) == int(root.get("tests"))
    counts = tags(tests)
    for count, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
        assert int(suite.get(count)) == counts[tag]
    assert set(root.attrib) == {"name", "tests", "failures", "errors", "time"}
    assert all(float(case.get("time")) >= 0 for case in cases)
    return tests


def tags(tests):
    return Counter("pass" if outcome is None else outcome.tag for outcome in tests.values())


def assert_verdict(folder, name, code):
    word = VERDICTS[code]
    assert re.match(f"## samebits \\w+: {word}\n", (folder / f"{name}.md").read_text())
    assert f"<h1>{word}</h1>" in (folder / f"{name}.html").read_text()
    counts = tags(junit(folder / f"{name}.xml"))
    assert (counts["failure"] > 0) == (code == 1)
    assert code == 1 or (counts["error"] > 0) == (code == 3)


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_the_commands_verdict(samples, kind):
    code = samples.outcomes[kind].code
    assert code == (0 if kind in ("bench", "compare") else 1)
    assert_verdict(samples.folder, kind, code)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_report_renders_as_it_did_at_first(samples, kind):
    first = samples.outcomes[kind]
    again = samples("report", f"{kind}.json", *outputs("again"), code=first.code)
    assert json.loads((samples.folder / "again.json").read_text()) == first.report
    for suffix in "xml", "md", "html":
        made = (samples.folder / f"{name}.{suffix}" for name in (kind, "again"))
        assert next(made).read_text() == next(made).read_text()
    if kind == "triage":
        for part in "strides [7, 1]", "wrong y: 1 of 21", "Smallest case", "FAIL: mine/wrong":
            assert part in again.out
    else:
        assert first.out.splitlines()[:-1] == again.out.splitlines()[: first.out.count("\n") - 1]


def test_junit_of_a_run(samples):
    tests = junit(samples.folder / "run.xml")
    summary = samples.outcomes["run"].report["summary"]
    skipped = summary["known"] + summary["unsupported"]
    assert tags(tests) == {"pass": summary["pass"], "failure": summary["fail"], "skipped": skipped}
    wrong = tests["softmax.mine/wrong", "unlucky"]
    assert wrong.get("message").startswith("1 of 21 elements are wrong")
    assert "y[1, 2] = 0.75" in wrong.text and "reproduce: samebits triage unlucky" in wrong.text
    for variant, reason in ("declines", "no rows of seven"), ("unpromised", "the manual says so"):
        outcome = tests[f"softmax.mine/{variant}", "unlucky"]
        assert outcome.tag == "skipped"
        assert reason in outcome.get("message") and reason in outcome.text


def test_junit_of_a_diff_goes_by_the_changes(samples):
    tests = junit(samples.folder / "diff.xml")
    changes = samples.outcomes["diff"].report["changes"]
    assert len(tests) == len(changes)
    for change in changes:
        name = change["case"] + (" [gone]" if change["class"] == "engine_gone" else "")
        outcome = tests[f"{change['op']}.{change['kernel']}", name]
        assert (outcome is not None and outcome.tag == "failure") == change["fails"]
    assert tests["softmax.library/still_failing", "after"].tag == "skipped"
    assert tests["softmax.library/engine0", "after [gone]"].tag == "skipped"
    assert tests["softmax.library/fixed", "after"].tag == "system-out"
    assert "the reference" in tests["softmax.library/newly_wrong", "after"].text


def test_unsupported_in_both_reports_is_not_a_pass(samples):
    samples("diff", "run.json", "run.json", "--junit=same.xml", code=0)
    assert junit(samples.folder / "same.xml")["softmax.mine/declines", "unlucky"].tag == "skipped"


def test_junit_of_a_selftest_and_a_fleet(samples):
    def types(kind):
        tests = junit(samples.folder / f"{kind}.xml")
        return sorted("pass" if test is None else test.get("type") for test in tests.values())

    assert types("selftest") == ["false_alarm", "missed", "pass"]
    assert types("fleet") == ["differs", "pass", "pass"]


def test_each_device_has_tests_of_its_own(samples):
    report = samples.outcomes["run"].report
    twice = [result | {"device": device} for result in report["results"] for device in (0, 1)]
    saved = samples.write("twice.json", report | {"results": twice})
    samples("report", saved, "--junit=twice.xml", code=1)
    assert ("softmax.mine/wrong", "unlucky [device 1]") in junit(samples.folder / "twice.xml")


def test_an_incomplete_run_does_not_look_green(sb, rows, mine):
    sb("run", rows, *mine("healthy", "has_no_memory"), *outputs("out"), code=3)
    assert_verdict(sb.folder, "out", 3)
    assert "no room" in junit(sb.folder / "out.xml")["samebits.verdict", "incomplete"].text
    assert "**Incomplete:** case unlucky" in (sb.folder / "out.md").read_text()


@pytest.mark.parametrize(
    ("status", "head", "code"),
    [
        ("pass", {}, 0),
        ("fail", {}, 1),
        ("fail", {"exit": 0, "summary": {"pass": 1}}, 1),
        ("pass", {"exit": 1}, 1),
        ("pass", {"exit": 3}, 3),
        ("pass", {"exit": 0, "incomplete": ["a case was lost"]}, 3),
        ("unsupported", {}, 3),
    ],
)
def test_a_report_from_a_script_gets_the_worst_verdict_in_it(sb, status, head, code):
    result = {"case": "c", "kernel": "mine/k", "status": status}
    saved = sb.write("saved.json", {"format": 1, "results": [result], **head})
    outcome = sb("report", saved, *outputs("out"), code=code)
    assert outcome.out.splitlines()[-1].startswith(VERDICTS[code])
    assert_verdict(sb.folder, "out", code)


def test_report_refuses_what_is_no_report(sb, rows):
    for path in rows, "missing.json", sb.write("cut.json", '{"format": 1, "results": [{"ca'):
        assert path in sb("report", path, "--html=page.html", code=2).err
    assert not (sb.folder / "page.html").exists()


def test_one_file_that_fails_does_not_stop_the_others(sb, rows):
    outcome = sb("run", rows, *CPU, "--junit=/dev/full", "--markdown=out.md", code=3)
    assert "/dev/full: cannot write" in outcome.err
    assert "3 pass" in (sb.folder / "out.md").read_text()


@pytest.mark.parametrize("command", [["run"], ["bench"], ["triage", "after", "--repeat=2"]])
def test_a_file_on_standard_output_has_it_alone(sb, rows, command):
    outcome = sb(*command, rows, *CPU, "--junit=/dev/stdout", code=0)
    assert ET.fromstring(outcome.out).tag == "testsuites"
    assert "cpu/scalar" in outcome.err


def test_the_smallest_case_keeps_its_exact_numbers(samples):
    smallest = {"op": "softmax", "shape": [2], "inputs": {"x": [0.1 + 0.2, -0.0]}}
    saved = samples.write("exact.json", samples.outcomes["triage"].report | {"smallest": smallest})
    assert '"x":[0.30000000000000004,-0]' in samples("report", saved, code=1).out


def test_hostile_text_stays_text_in_junit(samples):
    tests = junit(samples.folder / "hostile.xml")
    for shown in SHOWN:
        assert tests[f"softmax.mine/wrong{shown}", shown].get("message") == shown
        assert tests[f"{shown}.other/x", shown].text == shown


def test_hostile_text_adds_no_element_to_the_page(samples):
    def elements(name):
        found = set()
        parser = HTMLParser()
        parser.handle_starttag = lambda tag, attributes: found.add(tag)
        parser.feed((samples.folder / name).read_text())
        return found

    assert elements("hostile.html") - elements("run.html") == {"b"}  # of "Incomplete:"
    page = (samples.folder / "hostile.html").read_text()
    assert "<!--" not in page and page.count("<b>") == len(HOSTILE)
    assert page.count("<script") == page.count("</script>") == 4


@pytest.mark.parametrize("suffix", ["xml", "md"])
def test_what_cannot_be_shown_is_spelled_out(samples, suffix):
    text = (samples.folder / f"hostile.{suffix}").read_bytes().decode()
    assert UNSHOWABLE.isdisjoint(text)
    assert r"\xff\xc0\xaf\xed\xa0\x80" in text.replace("\\\\", "\\")


def mangled(value, chance):
    """With one member in ten missing or of another type. What the loader demands is kept."""
    if isinstance(value, list):
        return [mangled(item, chance) for item in value]
    if not isinstance(value, dict):
        return value
    others = [None, -1e300, 2**62, "", [], [7, None], {}, {"a": [{}]}]
    kept = "format results changes case kernel status class findings digests incomplete warnings"
    return {
        key: item
        if key == "digests"
        else mangled(item, chance)
        if key in kept.split() or chance.random() > 0.1
        else chance.choice(others)
        for key, item in value.items()
    }


@pytest.mark.parametrize("kind", ["run", "triage", "selftest", "bench", "diff", "fleet"])
def test_a_mangled_report_is_rendered_or_refused(samples, kind):
    codes = set()
    for seed in range(6):
        saved = samples.write(
            "mangled.json", mangled(samples.outcomes[kind].report, random.Random(seed))
        )
        codes.add(code := samples("report", saved, "--verbose", *outputs("out")).code)
        if code != 2:
            ET.parse(samples.folder / "out.xml")
    assert {2} != codes <= {0, 1, 2, 3}


@pytest.mark.slow
def test_many_failures_with_long_names_fit_a_comment(sb, samples):
    report = json.loads(
        (sb.folder / write_large(sb, samples.outcomes["run"].report, 1500, 2)).read_text()
    )
    for i, result in enumerate(report["results"]):
        result |= {"op": f"{i}{'|' * 900}", "kernel": f"{i % 40}{'`' * 900}/k", "reason": "r" * 900}
        result["status"] = ["known", "fail", "unsupported", "fail"][i % 4]
    report["warnings"] = report["incomplete"] = ["w" * 5000] * 50
    sb("report", sb.write("large.json", report), "--markdown=out.md", code=1)
    text = (sb.folder / "out.md").read_text()
    assert len(text.encode()) < 65_536
    assert "750 fail" in text and "more left out" in text and "### Not tested" in text


@pytest.mark.slow
def test_junit_of_90000_failures_is_small_enough_for_gitlab(sb):
    result = {"op": "softmax", "kernel": "cudnn/default", "status": "fail", "reason": "why " * 50}
    results = [result | {"case": f"{i:060}"} for i in range(90_000)]
    saved = sb.write("saved.json", json.dumps({"format": 1, "results": results}))
    sb("report", saved, "--junit=out.xml", code=1)
    text = (sb.folder / "out.xml").read_text()
    assert len(text) < 30e6 and text.count('<failure type="fail" message="why') == 90_000


def test_a_failing_engine_comes_with_its_errata_rule(sb, plugin):
    case = sb.cases({"op": "matmul", "shape": [1, 1], "params": {"n": 1}})
    engine = ["--plugin", plugin("engines"), "--kernel=engines/engine1", "--no-shrink"]
    outcome = sb("triage", case, *engine, *outputs("out"), code=1)
    [failure] = junit(sb.folder / "out.xml").values()
    for text in outcome.out, failure.text, (sb.folder / "out.md").read_text():
        assert 'engine: {"index":7}' in text and 'names it: {"rule_id":"r"}' in text


def test_samples_do_not_pass_for_the_whole_tensor(sb, plugin):
    case = sb.cases({"op": "softmax", "shape": [2000, 7], "repeats": 2})
    kernel = ["--plugin", plugin("library", "RELEASE=2"), "--kernel=*/newly_wrong", "--no-shrink"]
    outcome = sb.reporting("triage", case, *kernel, env={"SAMEBITS_SAMPLE_ABOVE": "1000"}, code=1)
    assert "map" not in outcome.result()["findings"][0]
    files = outcome.report["files"]
    assert "input.x.npy" in files and "reference.y.npy" not in files


def test_a_run_maps_its_findings(sb, rows, mine):
    outcome = sb.run(rows, *mine("wrong", "gives_nan", "varies", "skips_last_row"), code=1)

    def finding(variant):
        return outcome.result(case="unlucky", kernel=f"mine/{variant}")["findings"][0]

    decade = len(str(int(finding("wrong")["traits"]["bound_share"]))) - 1
    wrong = finding("wrong")["map"]
    assert (wrong["shape"], wrong["rows"]) == ([3, 7], [".......", "..#....", "......."])
    assert wrong["heat"] == [".......", f"..{decade}....", "......."]
    assert sum(wrong["decades"][:4]) == 20 and wrong["decades"][4 + decade] == 1
    assert finding("gives_nan")["map"]["heat"][0] == "9......"
    assert finding("varies")["map"]["rows"] == [".#.....", ".......", "......."]
    assert finding("skips_last_row")["map"]["rows"] == [".......", ".......", "#######"]
