"""The Markdown, as GitHub's own parser reads it."""

import subprocess
import xml.etree.ElementTree as ET

import pytest

from tests.cli.samples import HOSTILE, KINDS, SHOWN

EXTENSIONS = ["table", "strikethrough", "autolink", "tasklist", "footnotes"]
OURS = {"div", "h2", "h3", "p", "ul", "li", "strong", "pre", "code"}
OURS |= {"table", "thead", "tbody", "tr", "th", "td"}


def rendered(path):
    command = [
        "cmark-gfm",
        "--unsafe",
        *(word for name in EXTENSIONS for word in ("-e", name)),
        path,
    ]
    return ET.fromstring(f"<div>{subprocess.check_output(command, encoding='utf-8')}</div>")


def texts(page, path):
    return ["".join(element.itertext()) for element in page.iterfind(path)]


def lines(page):
    return [texts(line, "*") for line in page.iterfind(".//tr")]


@pytest.mark.parametrize("kind", [*KINDS, "hostile"])
def test_it_holds_only_our_elements_and_whole_tables(samples, kind):
    page = rendered(samples.folder / f"{kind}.md")
    assert {element.tag for element in page.iter()} <= OURS
    assert page[0].tag == "h2" and len(page.findall(".//h2")) == 1
    assert page.find("table") is not None
    assert not [text for text in texts(page, "p") if text.startswith("|")]


def test_hostile_text_reads_as_it_was_written(samples):
    page = rendered(samples.folder / "hostile.md")
    for shown in SHOWN:
        assert {shown, f"Incomplete: {shown}"} <= set(texts(page, ".//li"))
        assert ["1", "unsupported", f"other: {shown}"] in lines(page)
        assert [shown, "", "1 unsupported"] in lines(page)
    blocks = texts(page, "pre")
    assert len(blocks) == 10
    assert all(f"FAIL {shown}: " in block for shown, block in zip(SHOWN, blocks, strict=False))
    assert len(page.findall(".//strong")) == len(HOSTILE) + 1


def test_what_a_site_acts_on_after_parsing_is_in_code(samples):
    page = rendered(samples.folder / "hostile.md")
    for code in page.iter("code"):
        code.text = ""
    assert not [word for word in ["@all", "#1", "$x$", ":smile:"] if word in texts(page, ".")[0]]


@pytest.mark.parametrize(
    ("name", "shown"),
    [("a\\|b", r"a\\x7cb"), ("`" * 16 + "<b>", "`" * 15 + r"\x60<b>")],
)
def test_what_parsers_disagree_on_is_spelled_out(sb, name, shown):
    result = {"case": "c", "op": name, "kernel": "mine/k", "status": "pass"}
    sb("report", sb.write("r.json", {"format": 1, "results": [result]}), "--markdown=r.md", code=0)
    assert [shown, "1 pass"] in lines(rendered(sb.folder / "r.md"))


def test_a_run_and_a_diff_say_what_is_wrong(samples):
    run = lines(rendered(samples.folder / "run.md"))
    assert ["op", "cpu", "mine"] in run and ["reduce", "1 pass", ""] in run
    assert ["softmax", "3 pass", "4 fail, 3 known, 13 pass, 1 unsupported"] in run
    diff = lines(rendered(samples.folder / "diff.md"))
    assert ["cudnn", "9.1.0", "9.2.0"] in diff
    for group in samples.outcomes["diff"].report["diff"]["groups"]:
        assert [str(group["count"]), group["class"], group["message"]] in diff
