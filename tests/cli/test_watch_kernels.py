"""`samebits watch` on CUDA programs, with the mock driver and CUPTI of tests/replay."""

import functools
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from conftest import PROGRAM, ROOT

MOCK = PROGRAM.parent / "tests/replay"
SOURCE = ROOT / "tests/replay/programs.c"
ENVIRONMENT = {"LD_LIBRARY_PATH": str(MOCK), "SAMEBITS_CUPTI": str(MOCK / "libcupti.so.13")}

pytestmark = pytest.mark.skipif(not (MOCK / "programs").exists(), reason="built without CUPTI")


def line_of(mark, source=SOURCE):
    lines = source.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def names(kernels):
    return [kernel["kernel"] for kernel in kernels]


@pytest.fixture
def watch(sb):
    """Watches one of the programs, and checks that it prints what it prints when left alone."""

    def run(*words, code, options=(), same=True, **variables):
        command = [MOCK / "programs", *words]
        env = ENVIRONMENT | variables
        outcome = sb.reporting("watch", *options, "--", *command, env=env, code=code)
        alone = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        assert outcome.report["watch"]["exit_status"] == 0
        assert "signal" not in outcome.report["watch"]
        assert not same or outcome.out == alone.stdout
        outcome.kernels = outcome.report["watch"].get("kernels")
        return outcome

    return run


def reasons(outcome):
    return {kernel["kernel"]: kernel["reason"] for kernel in outcome.kernels["skipped"]}


def test_a_finding_says_which_kernel_where_and_how_much(watch):
    outcome = watch("memory", code=1)
    [found] = outcome.kernels["findings"]
    assert found == {
        "kernel": "void scatter<float>(float*)",
        "library": str(MOCK / "programs"),
        "site": {"file": found["site"]["file"], "line": line_of("SCATTER"), "function": "memory"},
        "grid": [4, 1, 1],
        "block": [32, 1, 1],
        "instance": 1,
        "at": found["at"],
        "outcomes": 11,
        "differing_words": 2,
        "written_words": 999,
        "fate": "copied",
        "launches": 1,
        "runs": 10,
        "differing_runs": 10,
    }
    assert found["site"]["file"].endswith("tests/replay/programs.c")
    assert "1 kernel varies; 2 distinct launches were replayed" in outcome.err
    assert f"programs.c:{line_of('SCATTER')} in memory" in outcome.err
    assert "10 of 10 replays of 1 launch differed" in outcome.err


@pytest.mark.parametrize("way", ["pitched", "pool", "mapped", "managed", "pinned", "registered"])
def test_each_kind_of_memory_is_compared_and_restored(watch, way):
    kernels = watch("memory", way, code=1).kernels
    assert names(kernels["findings"]) == ["void scatter<float>(float*)"]
    assert (kernels["examined"], kernels["others"], kernels["skipped"]) == (2, [], [])


def test_the_report_follows_the_schema_and_has_every_rendering(watch, sb):
    files = ["--html", "page.html", "--junit", "junit.xml", "--markdown", "summary.md"]
    outcome = watch("memory", code=1, options=files)
    assert "CUDA launches" in (sb.folder / "page.html").read_text()
    assert "void scatter<float>(float*)" in (sb.folder / "summary.md").read_text()
    [failed] = ElementTree.parse(sb.folder / "junit.xml").findall(".//testcase[failure]")
    assert "programs/void scatter<float>(float*)" in " ".join(failed.attrib.values())
    schema = json.loads((ROOT / "reports/report.schema.json").read_text())
    pytest.importorskip("jsonschema").validate(outcome.report, schema)


def test_each_kind_of_launch_is_replayed(watch):
    kernels = watch("launches", code=1, same=False).kernels
    assert names(kernels["findings"]) == ["ex", "cooperative", "per_thread", "packed"]
    assert kernels["findings"][0]["shared_bytes"] == 128
    assert kernels["skipped"] == []


def test_a_child_that_ends_abruptly_is_watched(watch):
    assert len(watch("memory", "in-child", code=1).kernels["findings"]) == 1


@pytest.mark.parametrize("program", ["frees", "threads"])
def test_a_steady_program_passes_with_its_own_results(watch, program):
    assert watch(program, code=0).kernels["examined"] >= 2


@pytest.mark.parametrize(
    ("then", "fate"),
    [
        ("reused", "overwritten"),
        ("filled", "overwritten"),
        ("staged", "overwritten"),
        ("left", "unread"),
    ],
)
def test_scratch_is_listed_and_is_no_finding(watch, then, fate):
    outcome = watch("scratch", then, code=0)
    assert [(k["kernel"], k["fate"]) for k in outcome.kernels["others"]] == [("splits", fate)]
    assert "reached nothing" in outcome.err


def test_what_is_left_of_varying_bytes_still_counts(watch):
    assert names(watch("scratch", "half-filled", code=1).kernels["findings"]) == ["splits"]


def test_varying_bytes_are_followed_to_a_much_later_reader(watch):
    [found] = watch("spreads", code=1).kernels["findings"]
    assert (found["kernel"], found["fate"], found["spread_by"]) == ("races", "spread", "update")


@pytest.mark.parametrize(("scratch", "fate"), [("apart", "unread"), ("given", "mixed")])
def test_scratch_is_not_blamed_for_the_next_kernels_race(watch, scratch, fate):
    kernels = watch("neighbours", scratch, code=1, same=False).kernels
    assert names(kernels["findings"]) == ["races"]
    assert [(k["kernel"], k["fate"]) for k in kernels["others"]] == [("splits", fate)]


def test_a_cast_does_not_hide_sums_that_vary(watch):
    [found] = watch("rounding", "cast", code=1).kernels["findings"]
    assert (found["kernel"], found["rounding"], found["spread_by"]) == ("sums", True, "narrows")


def test_unused_sums_are_scratch_and_pointers_are_not_magnified(watch):
    assert names(watch("rounding", "unused", code=0).kernels["others"]) == ["sums"]
    assert names(watch("rounding", "pointers", code=0).kernels["others"]) == ["takes_pointer"]


@pytest.mark.parametrize("way", ["launches", "graph"])
def test_a_loop_that_reads_only_its_last_result_is_no_pass(watch, way):
    assert names(watch("benchmark", way, code=1, same=False).kernels["findings"]) == ["sums"]
    hurried = watch("benchmark", way, code=3, same=False, options=["--replay-time", "0.000001"])
    assert [k["fate"] for k in hurried.kernels["others"]] == ["lost"]


def test_launches_that_xla_is_timing_are_left_alone(watch):
    kernels = watch("waiting", "timer", code=0).kernels
    assert kernels["milliseconds"] < 3000


def test_bytes_that_cannot_be_followed_are_no_pass(watch):
    outcome = watch("lost", code=3)
    assert [k["fate"] for k in outcome.kernels["others"]] == ["lost"]
    assert "it is not known whether that reaches a result" in outcome.err


def test_later_instances_are_replayed_within_the_budget(watch):
    [found] = watch("later", code=1, same=False).kernels["findings"]
    assert found["instance"] == 8
    spent = watch("later", code=0, same=False, options=["--replay-time", "0.000001"])
    assert spent.kernels["launches"] == 2


def test_repeat_sets_the_least_number_of_replays(watch):
    [found] = watch("rare", code=1, options=["--repeat", "30"]).kernels["findings"]
    assert (found["runs"], found["differing_runs"], found["outcomes"]) == (30, 2, 2)


def test_a_write_that_only_replays_make_is_found_and_undone(watch):
    assert names(watch("rare", "stray", code=1).kernels["findings"]) == ["strays"]


def test_a_graphs_kernel_is_named_with_the_line_that_captured_it(watch):
    [found] = watch("graph", "races", code=1).kernels["findings"]
    assert (found["kernel"], found["in_graph"]) == ("races", True)
    assert found["site"]["line"] == line_of("CAPTURED")


def test_a_steady_graph_passes_and_so_does_its_scratch(watch):
    assert watch("graph", code=0).kernels["examined"] == 1
    assert names(watch("graph", "scratch", code=0).kernels["others"]) == ["splits"]


def test_a_change_to_a_graph_is_followed(watch):
    assert names(watch("graph", "updated", code=1).kernels["findings"]) == ["races"]


def test_a_graph_that_cannot_be_examined_is_no_pass(watch):
    assert "cannot be run alone" in reasons(watch("graph", "host", code=3))["accumulates"]
    assert "being captured" in reasons(watch("graph", "beside", code=3))["copies"]
    assert "differed from that of its nodes run in order" in watch("graph", "unordered", code=3).err


@pytest.mark.parametrize(
    ("on", "kernel"), [("stream", "waits"), ("outside", "shakes_hands"), ("branch", "waits")]
)
def test_a_launch_that_waits_never_hangs(watch, on, kernel):
    outcome = watch("waiting", on, code=3, SAMEBITS_WATCH_PATIENCE="0.05")
    assert "waited for other work" in reasons(outcome)[kernel]
    assert outcome.kernels["examined"] == 1


def test_what_cannot_be_restored_is_not_replayed(watch):
    outcome = watch("unrestorable", code=3)
    assert reasons(outcome) == {
        "ncclDevKernel_AllReduce": "it communicates with other GPUs or processes",
        "on_shared": "it uses memory that is shared with another process or API",
        "on_unseen": "it uses memory whose allocation was not seen",
        "on_ordinary": "it is given host memory that is neither pinned nor managed",
        "to_stack": "it is given host memory that is neither pinned nor managed",
        "to_shared": "it uses memory that is shared with another process or API",
        "to_pinned": "memory that the host can write was changing",
    }
    assert outcome.kernels["examined"] == 2
    assert sorted(gap["count"] for gap in outcome.report["watch"]["gaps"]) == [1, 1, 1, 2, 2]


def test_a_modules_variables_are_restored_and_nothing_prints_twice(watch):
    outcome = watch("modules", MOCK, code=3)
    assert reasons(outcome) == {
        "prints": "it prints",
        "allocates": "its module allocates from the device's heap",
    }
    assert (outcome.kernels["examined"], outcome.kernels["others"]) == (1, [])


@pytest.mark.parametrize("megabytes", ["1", "8192"])
def test_the_program_can_have_all_of_the_gpus_memory(watch, megabytes):
    [found] = watch("greedy", code=1, MOCK_MEGABYTES=megabytes).kernels["findings"]
    assert found["differing_words"] == 2


def test_a_missing_cupti_or_another_profiler_is_an_error(watch, sb):
    assert "CUPTI could not be loaded" in watch("frees", code=3, SAMEBITS_CUPTI="absent.so").err
    assert "a profiler is already attached" in watch("frees", code=3, MOCK_PROFILER="1").err
    taken = sb("watch", "--", "true", env={"CUDA_INJECTION64_PATH": "/opt/profiler.so"}, code=3)
    assert "a profiler is already attached" in taken.err


PYTHON_PROGRAM = """\
import ctypes, os, sys
driver = ctypes.CDLL("libcuda.so.1")
ours = ctypes.CDLL(os.environ["SAMEBITS_WATCH_CUDA"])
ours.sb_watch_leave.restype = ctypes.c_char_p
without_gil, with_gil = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
without_gil.race_once.restype = with_gil.race_once.restype = ctypes.c_uint64
def read(address):
    driver.cuMemcpyDtoH_v2((ctypes.c_char * 40)(), ctypes.c_uint64(address), ctypes.c_size_t(40))
without_gil.start()
read(without_gil.race_once())
read(with_gil.race_once())
site = b'{"op": "aten.put.default", "file": "model.py", "line": 5}'
ours.sb_watch_enter(site)
ours.sb_watch_result(ctypes.c_uint64(with_gil.race_once()), ctypes.c_uint64(4000))
print(ours.sb_watch_leave().decode(), ours.sb_watch_leave())
unread = with_gil.race_once()
ours.sb_watch_pause(1)
read(with_gil.race_once())
read(unread)
"""


def test_python_lines_and_ops_are_named_and_cupti_is_found_in_a_wheel(sb):
    packages = sb.folder / "site-packages"
    (packages / "nvidia/cu13/lib").mkdir(parents=True)
    shutil.copy(MOCK / "libcupti.so.13", packages / "nvidia/cu13/lib")
    shutil.copy(MOCK / "libcuda.so.1", sb.folder)
    library = shutil.copy(MOCK / "libprograms.so", packages)
    command = [sys.executable, sb.write("train.py", PYTHON_PROGRAM), library]
    outcome = sb.reporting("watch", "--", *command, env={"LD_LIBRARY_PATH": str(sb.folder)}, code=1)
    findings = outcome.report["watch"]["kernels"]["findings"]
    assert [(f["site"]["file"].split("/")[-1], f["site"]["line"], f["fate"]) for f in findings] == [
        ("train.py", 10, "copied"),
        ("train.py", 11, "copied"),
        ("model.py", 5, "result"),
    ]
    assert outcome.out == "races None\n"


ON_GPU = ROOT / "tests/replay/on_gpu.cu"


@pytest.fixture(scope="session")
def compile_for_gpu(tmp_path_factory):
    @functools.cache
    def build():
        program = tmp_path_factory.mktemp("gpu") / "on_gpu"
        subprocess.run(["nvcc", "-g", "-arch=native", ON_GPU, "-o", program], check=True)
        return program

    return build


@pytest.mark.parametrize(
    ("name", "code", "findings", "skipped"),
    [
        ("steady", 0, 0, 0),
        ("memory", 1, 7, 0),
        ("graph", 1, 1, 0),
        ("pool", 1, 1, 0),
        ("obstacles", 3, 0, 2),
    ],
)
def test_programs_on_a_real_gpu(sb, gpu, compile_for_gpu, name, code, findings, skipped):
    command = [compile_for_gpu(), name]
    outcome = sb.reporting("watch", "--", *command, code=code)
    assert outcome.out == subprocess.run(command, capture_output=True, text=True, check=True).stdout
    kernels = outcome.report["watch"]["kernels"]
    assert (len(kernels["findings"]), len(kernels["skipped"])) == (findings, skipped)
    if name in ("graph", "pool"):
        mark = "CAPTURED" if name == "graph" else "POOL"
        assert kernels["findings"][0]["site"]["line"] == line_of(mark, ON_GPU)
