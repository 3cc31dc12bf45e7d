"""Shipped rules excuse only shipped cases on shipped backends."""

import json
import shutil
import sys

import pytest

CASE = {"name": "row[1]", "op": "softmax", "shape": [3, 7]}
RULE = {
    "kernel": "vendor/*",
    "op": "softmax",
    "kind": ["wrong", "not_portable"],
    "when": {"dtype": "f32"},
    "versions": {"cudnn": {"from": "9.14", "to": "9.19"}},
    "reason": "it halves the row",
    "workaround": "use f64",
}
BACKENDS = "share/samebits/kernels/python/backends"
VENDOR = """
def softmax(t, p):
    t["y"][...] = 0.5 / t["x"].shape[-1]
"""


@pytest.fixture
def install(sb, plugin, monkeypatch):
    """An install with one case and one backend, `vendor`. install(RULE...) gives it its rules, and
    returns the arguments that choose the backend."""
    monkeypatch.setenv("SAMEBITS_PYTHON", sys.executable)
    monkeypatch.setenv("MINE_CUDNN", "9.19.1")
    shutil.copytree(sb.root / "kernels/python", sb.folder / "share/samebits/kernels/python")
    shutil.copytree(sb.root / "python", sb.folder / "share/samebits/python")
    sb.write(f"{BACKENDS}/vendor.py", VENDOR)
    sb.write("share/samebits/cases/one.json", CASE | {"name": "shipped-row"})
    for folder in ("bin", "lib/samebits"):
        (sb.folder / folder).mkdir(parents=True)
    for module in ("kernels/cpu", "kernels/python"):
        for library in (sb.program.parent / module).glob("*.so"):
            shutil.copy(library, sb.folder / "lib/samebits")
    sb.program = shutil.copy(sb.program, sb.folder / "bin")

    def with_rules(*rules):
        sb.write("share/samebits/cases/known/rules.json", list(rules))
        # `mine` is there to record a version of cuDNN.
        kernels = ["--kernel=vendor/*", "--kernel=mine/healthy"]
        return ["--plugin", "vendor", "--plugin", plugin("mine"), *kernels, "--repeat", 2]

    return with_rules


def vendors(outcome, case="*"):
    return outcome.result(kernel="vendor/default", **({} if case == "*" else {"case": case}))


@pytest.mark.parametrize("paths", [[], ["share/samebits/cases/one.json"]])
def test_a_shipped_case_on_a_shipped_backend_is_excused(sb, install, paths):
    assert vendors(sb.run(*paths, *install(RULE), code=0))["status"] == "known"


def test_on_an_own_case_the_fault_fails_and_the_rule_is_help(sb, install):
    outcome = sb.run(sb.cases(CASE), *install(RULE), "--junit", "j.xml", code=1)
    finding = vendors(outcome)["findings"][0]
    assert "known" not in finding and finding["known_fault"]["workaround"] == "use f64"
    for text in (outcome.out, (sb.folder / "j.xml").read_text()):
        assert "a known fault of cudnn 9.14 to 9.19: it halves the row" in text
        assert "to avoid it: use f64" in text


def test_a_copy_of_a_shipped_case_is_the_users(sb, install):
    sb.run(sb.cases(CASE | {"name": "shipped-row"}), *install(RULE), code=1)


def test_the_drafted_rule_accepts_those_cases_on_that_version_alone(sb, install):
    args = [sb.cases(CASE, CASE | {"name": "other"}), *install(RULE)]
    sb.run(*args, "--draft-rules", "ours.json", code=1)
    [rule] = json.loads((sb.folder / "ours.json").read_text())["rules"]
    assert (rule["kernel"], rule["versions"]) == ("vendor/default", {"cudnn": "9.19.1"})
    args += ["--known", "ours.json"]
    assert "known_fault" not in vendors(sb.run(*args, code=0), "other")["findings"][0]
    sb.run(*args, env={"MINE_CUDNN": "9.19.2"}, code=1)
    sb.cases(CASE | {"name": "row1"})
    sb.run(*args, code=1)


def test_the_rule_with_the_most_conditions_describes_the_fault(sb, install):
    vague = RULE | {"when": {}, "reason": "vague"}
    other = RULE | {"when": {"dtype": "f16", "layout": "row_major"}, "reason": "for f16"}
    finding = vendors(sb.run(sb.cases(CASE), *install(vague, RULE, other), code=1))["findings"][0]
    assert finding["known_fault"]["reason"] == RULE["reason"]


def test_an_own_plugin_of_the_same_name_is_neither_excused_nor_described(sb, install):
    args = install(RULE)
    args[1] = sb.write("vendor.py", VENDOR)
    finding = vendors(sb.run(*args, code=1))["findings"][0]
    assert not {"known", "known_fault"} & finding.keys()


def test_a_promise_that_the_user_requires_is_not_excused(sb, install):
    outcome = sb.run(*install(RULE), "--require", "portable", code=1)
    known = {f["kind"]: "known" in f for f in vendors(outcome)["findings"]}
    assert known == {"wrong": True, "not_portable": False}


def test_a_shipped_rule_holds_where_launched_kernels_have_no_names(sb, install):
    args = install(RULE | {"when": {"launched": "*softmax_fw*"}})
    sb.run(*args, code=0)
    assert "known_fault" not in vendors(sb.run(sb.cases(CASE), *args, code=1))["findings"][0]
