"""Opening saved reports, as other programs and accidents leave them."""

import json
import os

import pytest
from conftest import Samebits


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    sb = Samebits(tmp_path_factory.mktemp("saved"))
    names = ['a "quoted" \\', "] } , :", "naïve/行"]
    path = sb.cases(*({"name": name, "op": "softmax", "shape": [2, 3]} for name in names))
    sb.run(path, "--backend=cpu", code=0)
    return sb.folder / "report.json"


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda report: json.dumps(report, indent=2, sort_keys=True),
        lambda report: json.dumps(dict(reversed(report.items())), separators=(",", ":")),
        lambda report: "\ufeff" + json.dumps(report, indent="\t").replace("\n", "\r\n"),
        lambda report: json.dumps(report | {"from a later version": [{"a": None}]}),
    ],
)
def test_any_spacing_and_order_is_the_same_report(sb, saved, rewrite):
    report = json.loads(saved.read_text())
    outcome = sb.reporting("diff", saved, sb.write("new.json", rewrite(report)), code=0)
    assert outcome.results == report["results"]
    assert [change["class"] for change in outcome.report["changes"]] == ["same"] * 3


def test_a_report_may_come_through_a_pipe(sb, saved):
    reader, writer = os.pipe()
    os.write(writer, saved.read_bytes())
    os.close(writer)
    sb("diff", saved, f"/dev/fd/{reader}", pass_fds=[reader], code=0)
    os.close(reader)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"format": 1', '"format": 2', "format 2 is newer than format 1"),
        ('"format": 1', '"format": "1"', '"format" must be 1'),
        ('"exit": 0', '"exit": 0, "exit": 1', '"exit" is given twice'),
        ('"exit": 0', '"exit" 0', "not valid JSON: expected ':'"),
        ('"warnings": []', '"warnings": [7]', '"warnings" must be a list of text'),
        ('"runs":', '"runs"', "not valid JSON at byte"),
        ('"status":"pass"', '"status":"fine"', 'result 1 needs a "status"'),
        ('"findings":[]', '"findings":[1]', 'result 1 has "findings" that are not'),
        ('"kernel":"cpu/scalar"', '"kernel":7', 'result 1 needs a "case" and a "kernel"'),
    ],
)
def test_damage_is_refused_with_its_line(sb, saved, old, new, complaint):
    text = saved.read_text()
    line = text[: text.index(old)].count("\n") + 1
    bad = sb.write("bad.json", text.replace(old, new, 1))
    assert f"bad.json:{line}: {complaint}" in sb("diff", saved, bad, code=2).err


def test_a_report_that_is_cut_short_is_refused(sb, saved):
    text = saved.read_bytes()
    for size in [1, 5, len(text) // 2, text.rindex(b",\n"), len(text) - 4, len(text) - 2]:
        (sb.folder / "cut.json").write_bytes(text[:size])
        assert "the report is cut short" in sb("diff", saved, "cut.json", code=2).err


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "the file is empty"),
        (b"[]", "it does not start with '{'"),
        (b'{"format": 1, "cases": []}', 'it has no "results"'),
        (b'{"format":1}\n{"start":{}}\n', "it looks like a journal"),
        (b'{"format": 1, "results": []} {}', "more text after the report"),
        (b'{"format": 1, "results": [' + b"[" * 5000 + b"]" * 5000 + b"]}", "not valid JSON"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_report_is_refused(sb, saved, content, complaint):
    (sb.folder / "other").write_bytes(content)
    assert complaint in sb("diff", saved, "other", code=2).err
