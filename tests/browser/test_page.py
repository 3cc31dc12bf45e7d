"""The HTML page, in headless Chromium. SAMEBITS_SCREENSHOTS names a folder for pictures."""

import os
import re
from itertools import pairwise
from pathlib import Path

import pytest

from tests.browser.chromium import Chromium
from tests.cli.samples import KINDS, SHOWN, UNSHOWABLE, write_large
from tests.cli.watched import EXAMINED, VARYING, recording

LINES = ".results > table > tbody > tr:has(.name)"
OPEN_ALL = "document.querySelectorAll('[aria-expanded=false]').forEach((node) => node.click())"
FOCUSED = "document.activeElement.ariaLabel ?? document.activeElement.textContent"

# The least contrast of any text with the nearest background behind it, as WCAG 2 defines it.
LEAST_CONTRAST = """(() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((v) => v / 255)
    .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    .reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (node) => getComputedStyle(node).backgroundColor.startsWith("rgba")
    ? behind(node.parentElement) : getComputedStyle(node).backgroundColor;
  return Math.min(...[...document.querySelectorAll("header *, main *")]
    .filter((node) => [...node.childNodes].some((child) => child instanceof Text))
    .map((node) => light(getComputedStyle(node)[node.tagName === "text" ? "fill" : "color"])
      / light(behind(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
})()"""


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Chromium(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def page(chromium, samples):
    """page("run") opens that sample. Any error in it, or any request from it, fails the test."""

    def open_sample(name, *args, **options):
        chromium.open(samples.folder / f"{name}.html", *args, **options)
        return chromium

    chromium.problems.clear()
    yield open_sample
    assert chromium.problems == []
    assert len([url for url in chromium.requests if not url.startswith("data:")]) == 1


def kernels(tab):
    return tab.each(LINES, "node.cells[3].textContent")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("baseline", "merge")])
def test_each_kind_leads_with_its_verdict_and_opens_every_row(page, samples, kind):
    tab = page(kind)
    verdict = "FAIL" if samples.outcomes[kind].code else "PASS"
    assert tab.each("h1", "[node.textContent, node.offsetTop < 100]") == [[verdict, True]]
    if folder := os.environ.get("SAMEBITS_SCREENSHOTS"):
        tab.screenshot(Path(folder) / f"{kind}.png")
    tab.evaluate(OPEN_ALL)
    details = tab.each(".opened", "node.innerText.trim()")
    assert details and all(details)
    assert not re.search(r"undefined|NaN|\[object|\bnull\b", tab.each("main")[0])
    assert "NaN" not in tab.each("main", "node.innerHTML")[0]


def test_the_matrix_counts_and_filters(page, samples):
    tab = page("run")
    assert tab.each(".matrix .cell", "node.ariaLabel") == [
        "reduce on cpu: 1 pass",
        "softmax on cpu: 3 pass",
        "softmax on mine: 4 fail, 3 known, 13 pass, 1 not tested",
    ]
    assert len(kernels(tab)) == len(samples.outcomes["run"].results)
    assert tab.each(f"{LINES} .badge")[:5] == ["✕ fail"] * 4 + ["▲ known"]
    tab.click(".matrix .cell", "3")
    assert kernels(tab) == ["cpu/scalar"] * 3
    tab.click(".filters button", "Clear")
    tab.click(".chips button", "unsupported")
    assert kernels(tab) == ["mine/declines"]
    tab.click(".causes button", "nondeterministic")
    assert kernels(tab) == ["mine/varies"]


def test_the_address_holds_the_filters(page):
    tab = page("run")
    tab.click(".chips button", "known")
    fragment = tab.evaluate("location.hash")
    assert kernels(page("run", fragment)) == ["mine/unpromised"] * 3
    assert kernels(page("run", "#order=error"))[0] == "mine/wrong"
    assert kernels(page("run", "#order=constructor&group=x&op=none")) == []


def test_the_keyboard_is_enough(page):
    tab = page("run")
    tab.press("/", *"UNLUCKY (")
    assert sorted(kernels(tab)) == ["mine/errs", "mine/skips_last_row", "mine/varies", "mine/wrong"]
    tab.click(".filters button", "Clear")
    for _ in range(12):
        tab.press("Tab")
        if tab.evaluate(FOCUSED) == "reduce on cpu: 1 pass":
            break
    tab.press("ArrowDown", "ArrowRight", "ArrowRight")
    assert tab.evaluate(FOCUSED).startswith("softmax on mine")
    tab.press("ArrowLeft", "Enter")
    assert tab.evaluate(FOCUSED) == "Results"
    tab.press("Tab", "Tab", "Enter")
    assert tab.evaluate(FOCUSED) == "before"
    assert "samebits triage before" in tab.each(".opened:not([hidden])")[0]


def test_a_heat_map_shows_the_wrong_element(page):
    tab = page("run", "#text=mine/wrong&status=fail")
    squares = tab.each(".finding figure:first-child rect[class]", "node.classList[0]")
    assert squares == ["beyond"] * 9 + ["heat"] + ["beyond"] * 11
    assert tab.each(".finding figure:nth-child(2) svg", "node.ariaLabel") == [
        "1 element beyond the bound"
    ]


def test_errors_lie_on_their_side_of_the_bound(page):
    def offsets(tab, plot, marks, axis):
        middle = f"((box) => box.{axis} + box.{'width' if axis == 'x' else 'height'} / 2)"
        middle += "(node.getBoundingClientRect())"
        limit = tab.each(f"{plot} .limit", middle)[-1]
        found = [place - limit for place in tab.each(f"{plot} {marks}", middle)]
        assert found
        return found

    tab = page("run", "#text=mine/wrong")
    assert (
        max(offsets(tab, ".matrix", ".mark", "x")) < 0 < min(offsets(tab, ".matrix", ".cross", "x"))
    )
    tab = page("diff", "#text=library/newly_wrong")
    assert max(offsets(tab, ".card > figure", ".cross", "y")) < 0
    assert max(offsets(tab, ".card > figure", ".cross", "x")) < 0


def test_a_diff_shows_the_environment_and_each_cause(page, samples):
    tab = page("diff")
    assert ["cudnn", "9.1.0", "9.2.0"] in tab.each(
        ".fitted tr", "[...node.cells].map((c) => c.textContent)"
    )
    groups = samples.outcomes["diff"].report["diff"]["groups"]
    assert {group["message"] for group in groups} <= set(tab.each(".causes button"))


def test_hostile_text_stays_text(page):
    tab = page("hostile")
    tab.evaluate(OPEN_ALL)
    assert tab.each(f"{LINES} .name button") == SHOWN * 2
    assert tab.each(".finding > p") == SHOWN
    assert tab.each(".remark")[1:-1] == SHOWN
    assert tab.evaluate("[window.ran ?? 0, document.images.length, document.scripts.length]") == [
        0,
        0,
        4,
    ]
    assert UNSHOWABLE.isdisjoint("".join(tab.each("header, main", "node.outerHTML")))


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_and_fits_a_phone(page, scheme):
    tab = page("diff", "#status=newly_wrong", scheme=scheme, width=400)
    dark = tab.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4)) < 128")
    assert dark == (scheme == "dark")
    assert tab.evaluate(LEAST_CONTRAST) >= 4.5
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400


def test_100000_results_stay_quick(page, samples):
    """By the page's own processor time, which a busy machine does not lengthen. -s prints it."""

    def seconds():
        tab.evaluate("document.body.offsetHeight")
        metrics = tab.call("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    large = write_large(samples, samples.outcomes["run"].report, 100_000)
    samples("report", large, "--html=large.html", "--junit=large.xml", code=1)
    (samples.folder / large).unlink()
    sizes = {
        suffix: (samples.folder / f"large.{suffix}").stat().st_size for suffix in ("html", "xml")
    }
    assert sizes["html"] < 20e6 and sizes["xml"] < 30e6
    tab = page("large")
    times = [0, seconds()]  # the count starts with each page
    assert tab.each("[role=status]") == ["100,000"]
    tab.click(".chips button", "fail")
    times.append(seconds())
    assert tab.each("[role=status]") == ["2,000 of 100,000"]
    tab.click(".pager button", "Next")
    assert tab.each(".pager span") == ["51 to 100 of 2,000"]
    tab.evaluate("filter = document.querySelector('input'); filter.value = 'shape.1=4999 engine19'")
    tab.evaluate("filter.dispatchEvent(new Event('input'))")
    times.append(seconds())
    assert len(tab.each(".opened .heat")) == 1  # of the very last result
    opening, choosing, searching = (b - a for a, b in pairwise(times))
    print(
        f"{sizes}; opening {opening:.2f} s, a filter {choosing:.2f} s, a search {searching:.2f} s"
    )
    assert opening < 4 and choosing < 1 and searching < 1
    tab.click(".filters button", "Clear")
    tab.evaluate("filter.value = 'shape.1=4999 engine18'; filter.dispatchEvent(new Event('input'))")
    assert "only in the JSON report" in tab.each(".opened")[0]


def test_a_watch_page_draws_its_timeline(chromium, sb):
    sb("watch", "--html=watch.html", *recording(sb, [EXAMINED, VARYING]), code=1)
    chromium.problems.clear()
    chromium.open(sb.folder / "watch.html")
    assert chromium.each("figure .cross title") == ["aten.put.default, <script>.py:12"]
    assert len(chromium.each("figure rect")) == 1
    assert chromium.problems == []
