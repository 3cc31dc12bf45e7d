"""--resume, and runs that are killed at random moments.

SAMEBITS_KILLS=100 makes that many kills, on a suite of two seconds."""

import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import Samebits

RESUME = ["--journal", "j", "--resume"]


def verdicts(outcome):
    keys = ["case", "kernel", "status", "runs", "digests"]
    return [[*map(r.get, keys), [f["kind"] for f in r["findings"]]] for r in outcome.results]


@pytest.fixture
def three(rows, mine):
    """Nine jobs, of which one fails."""
    return [rows, *mine("crashes", "declines", "healthy"), "--repeat", 3]


def test_a_journal_cut_anywhere_gives_the_same_report(sb, three):
    whole = sb.run(*three, *RESUME, code=1)
    assert "resumed" not in whole.report
    journal = sb.folder / "j"
    text = journal.read_bytes()
    ends = [i + 1 for i, byte in enumerate(text) if byte == ord("\n")]
    for size in [0, 5, ends[0] - 1, ends[0], ends[2] - 1, ends[6], ends[9] + 40, len(text)]:
        journal.write_bytes(text[:size])
        outcome = sb.run(*three, *RESUME, code=1)
        assert verdicts(outcome) == verdicts(whole), size
        assert outcome.report["summary"] == whole.report["summary"]
        assert (outcome.report["incomplete"], outcome.report["cases"]["run"]) == ([], 3)
        kept = text[: text.rfind(b"\n", 0, size) + 1]
        assert outcome.report.get("resumed", 0) == kept.count(b'{"result"')
        assert journal.read_bytes().startswith(kept)
        lines = [json.loads(line) for line in journal.read_text().splitlines()]
        assert [line["result"] for line in lines if "result" in line] == outcome.results
    assert journal.read_bytes() == text


def test_a_job_that_was_under_way_is_named(sb, three):
    sb.run(*three, *RESUME, code=1)
    sb.write("j", "".join((sb.folder / "j").read_text().splitlines(keepends=True)[:4]))
    [warning] = sb.run(*three, *RESUME, code=1).report["warnings"]
    assert warning.startswith("case before: mine/declines was under way")


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: "\0" * len(line),
        lambda line: line[:50],
        lambda line: line.replace('"pass"', '"fine"'),
        lambda line: line.replace('"before"', '"stranger"'),
        lambda line: line + line,
        lambda line: "[1]\n" + line,
    ],
)
def test_nothing_after_damage_is_trusted(sb, three, damage):
    whole = sb.run(*three, *RESUME, code=1)
    lines = (sb.folder / "j").read_text().splitlines(keepends=True)
    lines[4] = damage(lines[4])
    sb.write("j", "".join(lines))
    outcome = sb.run(*three, *RESUME, code=1)
    assert verdicts(outcome) == verdicts(whole)
    assert "the journal is damaged here" in outcome.report["warnings"][0]


def test_another_run_is_refused_and_its_journal_kept(sb, rows, plugin):
    copy = Path(shutil.copy(plugin("mine"), sb.folder / "mine.so"))
    args = [rows, "--plugin", copy.name, "--kernel", "*/healthy", *RESUME]
    sb.run(*args, code=0)
    text = (sb.folder / "j").read_text()
    rule = {"kernel": "mine/wrong", "op": "softmax", "kind": "wrong", "reason": "it is"}
    for more, complaint in [
        (["--repeat", 2], "repeats was 0, and is 2"),
        (["--seed", 1], "the cases differ"),
        (["--filter", "after"], "the cases differ"),
        (["--strict"], "strict was false, and is true"),
        (["--kernel", "*/wrong"], "kernels was"),
        (["--checks", "core"], 'checks was not given, and is ["core"]'),
        (["--backend", "cpu"], "backends was"),
        (["--tier", "full"], "tier was"),
        (["--known", sb.write("k.json", {"format": 1, "rules": [rule]})], "rules differ"),
    ]:
        assert complaint in sb.run(*args, *more, code=2).err
    assert "TF32" in sb.run(*args, code=2, env={"NVIDIA_TF32_OVERRIDE": "0"}).err
    assert sb.run(*args, "--jobs", 2, "--timeout", 9, code=0).report["resumed"] == 3
    copy.write_bytes(copy.read_bytes() + b"rebuilt")
    assert "the build of samebits or of a plugin differs" in sb.run(*args, code=2).err
    assert (sb.folder / "j").read_text() == text


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("my notes", "not a samebits journal"),
        ('{\n"format": 1,\n"results": []}\n', "not a samebits journal"),
        ('{"format":1,"command":"run","results":[]}', "not a samebits journal"),
        ('{"format":1,"cases":[]}', "not a samebits journal"),
        ('{"format":2}\n', "from a newer samebits"),
    ],
)
def test_a_file_that_is_no_journal_is_left_alone(sb, rows, text, complaint):
    sb.write("j", text)
    assert complaint in sb.run(rows, "--backend=cpu", *RESUME, code=2).err
    assert (sb.folder / "j").read_text() == text


PYTHON = {"SAMEBITS_PYTHON": sys.executable, "OPENBLAS_NUM_THREADS": "1"}
SOFTMAX = """
import numpy as np
def softmax(t, p):
    e = np.exp(t["x"].astype("f8"))
    t["y"][...] = e / e.sum(tuple(p["dims"]), keepdims=True)
"""


def assert_refused(sb, args, words, **options):
    text = (sb.folder / "j").read_text()
    assert words in sb.run(*args, code=2, **options).err
    assert (sb.folder / "j").read_text() == text


@pytest.mark.parametrize(
    "plugin",
    [
        "from own import softmax",
        "def softmax(t, p):\n import own\n own.softmax(t, p)",
        "import runpy\ndef softmax(t, p): runpy.run_path('own.py')['softmax'](t, p)",
    ],
)
def test_a_changed_module_is_another_run(sb, rows, plugin):
    args = [rows, "--plugin", sb.write("mine.py", plugin), "--repeat", 2, *RESUME]
    sb.write("own.py", SOFTMAX)
    sb.run(*args[:-1], code=0, env=PYTHON)
    sb.run(*args[:-1], code=0, env=PYTHON)  # from cached bytecode
    sb.write("unused.py", "")
    assert sb.run(*args, code=0, env=PYTHON).report["resumed"] == 3
    assert_refused(sb, args, "PYTHONPATH was", env=PYTHON | {"PYTHONPATH": "other"})
    sb.write("own.py", SOFTMAX + "    t['y'][...] = 0")
    assert_refused(sb, args, "own.py has changed", env=PYTHON)
    sb.write("own.py", SOFTMAX)
    assert sb.run(*args, code=0, env=PYTHON).report["resumed"] == 3


def test_a_module_that_crashed_its_worker_is_compared_too(sb, rows):
    args = [rows, "--plugin", sb.write("mine.py", "def softmax(t, p): import own"), *RESUME]
    sb.write("own.py", "import os\nos._exit(9)")
    sb.run(*args, code=1, env=PYTHON)
    (sb.folder / "own.py").unlink()
    assert_refused(sb, args, "own.py has changed", env=PYTHON)


def test_a_copied_folder_is_held_to_its_own_modules(sb, rows, tmp_path_factory):
    args = [rows, "--plugin", sb.write("mine.py", "from own import softmax"), *RESUME]
    sb.write("own.py", SOFTMAX)
    sb.run(*args, code=0, env=PYTHON)
    sb.folder = shutil.copytree(sb.folder, tmp_path_factory.mktemp("copy") / "work")
    assert sb.run(*args, code=0, env=PYTHON).report["resumed"] == 3
    sb.write("own/__init__.py", "def softmax(t, p): pass")
    assert_refused(sb, args, "own/__init__.py was not loaded then", env=PYTHON)


LAZY = """
def softmax(t, p):
    import importlib
    try:
        import fast
    except ImportError:
        importlib.import_module("own").softmax(t, p)
"""


@pytest.mark.parametrize(
    ("removed", "added", "said"),
    [
        ("second/own.py", "second/own/__init__.py", "second/own has come"),
        (None, "second/own/__init__.py", "second/own has come"),
        (None, "second/own.abi3.so", "second/own has come"),
        (None, "first/own.py", "first/own has come"),
        (None, "third/fast.py", "third/fast has come"),
        ("second/own.py", None, "second/own has come"),
        ("second", None, "second"),
        (None, "third/own.py", None),
        (None, "first/owner.py", None),
    ],
)
def test_an_import_that_would_find_another_file(sb, rows, tmp_path_factory, removed, added, said):
    elsewhere = Samebits(tmp_path_factory.mktemp("elsewhere"))
    folders = [elsewhere.folder / name for name in ("first", "second", "third")]
    for folder in folders:
        folder.mkdir()
    elsewhere.write("second/own.py", SOFTMAX)
    env = PYTHON | {"PYTHONPATH": ":".join(map(str, folders))}
    args = [rows, "--plugin", sb.write("mine.py", LAZY), "--repeat=2", *RESUME]
    sb.run(*args, code=0, env=env)
    if removed:
        (elsewhere.folder / removed).rename(elsewhere.folder / "gone")
    if added:
        elsewhere.write(added, SOFTMAX)
    if said:
        assert_refused(sb, args, said, env=env)
    else:
        assert sb.run(*args, code=0, env=env).report["resumed"] == 3


def test_a_module_from_a_temporary_folder_is_no_change(sb, rows):
    lines = [
        "import pathlib, sys, tempfile",
        "with tempfile.TemporaryDirectory() as folder:",
        f"    pathlib.Path(folder, 'made.py').write_text({SOFTMAX!r})",
        "    sys.path.insert(0, folder)",
        "    import made",
        "def softmax(t, p): made.softmax(t, p)",
    ]
    args = [rows, "--plugin", sb.write("mine.py", "\n".join(lines)), "--repeat=2", *RESUME]
    sb.run(*args, code=0, env=PYTHON)
    assert sb.run(*args, code=0, env=PYTHON).report["resumed"] == 3


@pytest.mark.parametrize("name", ["SAMEBITS_SAMPLE_ABOVE", "SAMEBITS_NO_CAPTURE"])
def test_a_variable_that_decides_results(sb, rows, name):
    args = [rows, "--backend=cpu", *RESUME]
    report = sb.run(*args, code=0, env={name: "1e9"}).report
    assert report["environment"]["variables"][name] == "1e9"
    assert_refused(sb, args, name)
    assert_refused(sb, args, name, env={name: "1e18"})


# Shards may be installed in different places, so only a resumed run compares these.
WHEEL_PATHS = ["SAMEBITS_WHEEL_LIBRARIES", "SAMEBITS_WHEEL_PYTHON"]


@pytest.mark.parametrize("name", WHEEL_PATHS)
def test_another_python_environment(sb, rows, name):
    args = [rows, "--plugin", sb.write("mine.py", SOFTMAX), *RESUME]
    sb.run(*args, code=0, env=PYTHON | {name: "/one"})
    assert_refused(sb, args, name, env=PYTHON | {name: "/another"})


def test_every_variable_that_samebits_reads_is_recorded(sb):
    files = [file for part in ("harness", "kernels") for file in (sb.root / part).rglob("*.c*")]
    texts = [file.read_text() for file in files if file.suffix in (".c", ".cu", ".cpp")]
    read = {name for text in texts for name in re.findall(r'getenv\(("SAMEBITS_\w+")', text)}
    recorded = (sb.root / "harness/supervisor/environment.c").read_text()
    assert sorted(name.strip('"') for name in read if name not in recorded) == WHEEL_PATHS


def build_library(sb, name, source, *flags):
    command = ["cc", "-shared", "-fPIC", sb.write("source.c", source), "-o", name, *flags]
    subprocess.run(command, cwd=sb.folder, check=True)


def test_a_library_that_a_kernel_loads_is_compared(sb, rows):
    build_library(sb, "libown.so", "int version = 1;")
    plugin = sb.write("mine.py", SOFTMAX + "    __import__('ctypes').CDLL('./libown.so')")
    args = [rows, "--plugin", plugin, *RESUME]
    sb.run(*args, code=0, env=PYTHON)
    build_library(sb, "libown.so", "int version = 2;")
    assert_refused(sb, args, ": libown.so has changed", env=PYTHON)


def test_a_library_that_comes_earlier_on_the_search_path(sb, rows):
    for folder in ("first", "second"):
        (sb.folder / folder).mkdir()
    build_library(sb, "second/libown.so", "int version = 1;")
    plugin = sb.write("mine.py", SOFTMAX + "    __import__('ctypes').CDLL('libown.so')")
    args, env = [rows, "--plugin", plugin, *RESUME], PYTHON | {"LD_LIBRARY_PATH": "first:second"}
    sb.run(*args, code=0, env=env)
    assert sb.run(*args, code=0, env=env).report["resumed"] == 3
    build_library(sb, "first/libown.so", "int version = 2;")
    assert_refused(sb, args, "first/libown.so has come", env=env)


def test_a_library_that_a_c_plugin_links_is_compared(sb, rows):
    build_library(sb, "libown.so", "int version = 1;")
    flags = ["-D_GNU_SOURCE", f"-I{sb.root}/kernels/include", "-L.", "-Wl,--no-as-needed"]
    source = (sb.root / "tests/cli/plugins/mine.c").read_text()
    build_library(sb, "mine.so", source, *flags, "-lown", "-lm", "-Wl,-rpath,$ORIGIN")
    args = [rows, "--plugin", "mine.so", "--kernel", "*/healthy", *RESUME]
    sb.run(*args, code=0)
    assert sb.run(*args, code=0).report["resumed"] == 3
    build_library(sb, "libown.so", "int version = 2;")
    assert_refused(sb, args, "libown.so has changed")


def test_the_version_of_a_plugin_s_component_is_compared(sb, rows, plugin):
    for release in "12":
        (sb.folder / release).mkdir()
        sb.write(f"{release}/release", release)
    args = [rows, "--plugin", plugin("library", 'LIBRARY="mylib"'), "--kernel=*/same", *RESUME]
    sb.run(*args, "--library=mylib=1", code=0)
    assert sb.run(*args, "--library=mylib=1", code=0).report["resumed"] == 3
    assert_refused(sb, [*args, "--library=mylib=2"], 'mylib was "9.1.0", and is "9.2.0"')


def test_resume_needs_a_journal(sb, rows):
    assert "needs the --journal" in sb("run", rows, "--resume", code=2).err


def test_what_was_incomplete_stays_so(sb, rows, mine):
    for _ in range(2):
        outcome = sb.run(rows, *mine("has_no_memory", "healthy"), *RESUME, code=3)
        assert outcome.report["summary"]["pass"] == 5


def test_a_rule_that_matched_before_the_resume_is_not_idle(sb, rows, mine):
    rule = {"kernel": "mine/wrong", "op": "softmax", "kind": "wrong", "reason": "it is"}
    known = sb.write("k.json", {"format": 1, "rules": [rule]})
    args = [rows, *mine("wrong"), "--known", known, *RESUME]
    sb.run(*args, code=0)
    sb.write("j", "".join((sb.folder / "j").read_text().splitlines(keepends=True)[:7]))
    report = sb.run(*args, code=0).report
    assert (report["summary"]["known"], report["warnings"]) == (1, [])


def test_a_run_that_filled_the_disk_can_be_resumed(sb, three):
    whole = sb.run(*three, "--journal", "j", code=1)
    room = (sb.folder / "j").stat().st_size // 2

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    assert "cannot write the journal" in sb("run", *three, "--journal", "j", preexec_fn=limit).out
    outcome = sb.run(*three, *RESUME, code=1)
    assert verdicts(outcome) == verdicts(whole)
    assert outcome.report["resumed"] > 0


def processes_in(folder):
    """A process that has ended has no working folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if (entry / "cwd").readlink() == folder:
                found.append(int(entry.name))
        except OSError:
            pass
    return found


def strike(sb, process, victim, number):
    if victim == "supervisor":
        process.send_signal(number)
        return
    for worker in sorted(set(processes_in(sb.folder)) - {process.pid})[:1]:
        try:
            os.kill(worker, number)
        except ProcessLookupError:
            return


@pytest.mark.slow
def test_random_kills_lose_nothing(sb, mine):
    kills = int(os.environ.get("SAMEBITS_KILLS", "0"))
    sweep = {"seed": {"from": 1, "to": 60 if kills else 8}, "shape.1": [5, 7, 33]}
    path = sb.cases({"op": "softmax", "shape": [16, 1], "sweep": sweep})
    args = [path, "--backend=cpu", "--kernel=cpu/*", *mine("crashes", "healthy"), "--jobs", 2]
    started = time.monotonic()
    whole = sb.run(*args, code=1)
    seconds = time.monotonic() - started
    old = (sb.folder / "report.json").read_text()
    signals = [
        ("supervisor", signal.SIGKILL),
        ("worker", signal.SIGKILL),
        ("supervisor", signal.SIGTERM),
        ("supervisor", signal.SIGINT),
        ("worker", signal.SIGTERM),
    ]
    moments = random.Random(8)
    cut_short = 0
    for n in range(kills or len(signals)):
        (sb.folder / "j").unlink(missing_ok=True)
        kept = sb.folder / sb.write("kept.json", old)
        process = sb.start("run", *args, "--journal", "j", "--report", kept.name)
        time.sleep(moments.uniform(0, 0.8 * seconds))
        strike(sb, process, *signals[n % len(signals)])
        code = sb.finish(process).code  # returns once no worker holds standard error
        report = json.loads(kept.read_text())
        assert code != 0
        assert bool(report["incomplete"]) == (len(report["results"]) < len(whole.results))
        assert processes_in(sb.folder) == []
        outcome = sb.run(*args, *RESUME, code=1)
        assert verdicts(outcome) == verdicts(whole)
        assert outcome.report["incomplete"] == []
        cut_short += outcome.report.get("resumed", 0) < len(whole.results)
    print(f"{cut_short} runs of {seconds:.1f} s were cut short")
    assert cut_short > 0
