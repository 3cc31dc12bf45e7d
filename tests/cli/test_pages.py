"""The commands of the manual's pages, read from the pages. A plugin takes cuDNN's place.

test_plugin_kit.py has those of docs/plugins.md, and tests/slurm those that need Slurm."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest


def blocks(sb, page, language="sh"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", (sb.root / page).read_text(), re.S | re.M)
    return [text for kind, text in found if kind == language]


def commands(sb, page):
    """The arguments of each line that starts with `samebits`."""
    lines = "".join(blocks(sb, page)).splitlines()
    found = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("samebits ")]
    assert len(found) >= 2
    return found


@pytest.fixture
def checkout(sb, no_gpu):
    """Runs a script as if in a checkout that has been built."""
    (sb.folder / "build").symlink_to(sb.program.parent)
    (sb.folder / "scripts").symlink_to(sb.root / "scripts")
    (sb.folder / "reports").mkdir()

    def run(script, code=0):
        shell = ["bash", "-eo", "pipefail", "-c", script]
        options = {"cwd": sb.folder, "env": os.environ | no_gpu, "text": True}
        process = subprocess.Popen(shell, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        return sb.finish(process, code).out

    return run


@pytest.mark.parametrize("page", ["upgrade.md", "ci.md", "formats.md"])
def test_runs_and_reports(sb, plugin, page):
    sb.write("old-cudnn/release", "1")
    sb.write("new-cudnn/release", "2")
    few = [sb.cases(*({"op": "softmax", "shape": [2, n], "repeats": 2} for n in (3, 4)))]
    few += ["--plugin", plugin("library"), "--kernel=library/same"]
    for words in commands(sb, f"docs/{page}"):
        no_new_driver = "--expect-change driver" in " ".join(words)
        outcome = sb(
            *words, *few * (words[0] in ("run", "compare")), code=3 if no_new_driver else 0
        )
        assert ("INCOMPLETE: --expect-change driver" in outcome.out) == no_new_driver


def test_the_first_case_of_your_own(sb):
    [case] = blocks(sb, "docs/own-cases.md", "json")
    sb.write("mine.json", case)
    assert len(sb.run("mine.json", "--backend=cpu", code=0).results) == 4


def test_the_kernel_that_rounds_twice(sb, checkout):
    [kernel] = blocks(sb, "docs/16-bit.md", "python")
    sb.write("norm.py", kernel)
    checkout(blocks(sb, "docs/16-bit.md")[0].splitlines()[0])
    for code, words in enumerate(commands(sb, "docs/16-bit.md")):
        outcome = sb.run(*words[1:], env={"SAMEBITS_PYTHON": sys.executable}, code=code)
        assert [result["grade"] for result in outcome.results] == ["stepwise"]


def test_importing(sb, no_gpu):
    """The page's later commands need PyTorch, so tests/torch runs them."""
    shutil.copy(sb.root / "tests/cli/logs/graphs.log", sb.folder / "api.log")
    for words in commands(sb, "docs/import.md")[:2]:
        out = sb(*words, *["--op=matmul"] * (words[0] == "run"), env=no_gpu, code=0).out
    assert "PASS: " in out


def test_triage(sb, plugin, no_gpu):
    name = "founding-1-softmax-dim-0"
    case = {"name": name, "op": "softmax", "shape": [2, 3], "repeats": 2}
    sb.write("mine.json", [case, case | {"name": "another"}])
    sb.write("one.json", case)
    for words in commands(sb, "docs/triage.md"):
        faulty = "cudnn/max" in words
        words = [{"NAME": name, "cudnn/max": "vendor/wrong"}.get(word, word) for word in words]
        vendor = ["--plugin", plugin("vendor")] * faulty
        sb(*words, *vendor, env=no_gpu, code=int(faulty))
    assert (sb.folder / "bug/repro.c").is_file()


@pytest.mark.slow
def test_adding_an_op(sb, checkout):
    assert "PASS: " in checkout("".join(blocks(sb, "docs/adding-an-op.md")))
    schema = "reports/case.schema.json"
    assert (sb.folder / schema).read_text() == (sb.root / schema).read_text()


def test_the_readmes_failure_and_first_case(sb, checkout):
    [example] = [text for text in blocks(sb, "README.md", "") if text.startswith("$ scripts/run")]
    command, _, shown = example.partition("\n")
    assert shown in checkout(command.replace("$ scripts/run", "build/samebits run"), code=1)
    [own] = [text for text in blocks(sb, "README.md") if "mine.json" in text]
    assert "PASS: " in checkout(own)
