"""Usage, and the commands that judge nothing."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

FORWARD_OPS = [
    "softmax",
    "log_softmax",
    "cross_entropy",
    "max_pool",
    "avg_pool",
    "dropout",
    "layer_norm",
    "attention",
    "bias_dropout_add_layer_norm",
]


def test_help_lists_commands_that_have_their_own(sb):
    commands = re.findall(r"^  ([a-z]+) ", sb("--help", code=0).out, re.MULTILINE)
    assert {"run", "check", "list", "describe", "doctor", "bench"} <= set(commands)
    for command in commands:
        assert sb(command, "--help", code=0).out.startswith(f"usage: samebits {command}")


def test_version_is_the_reports(sb, rows):
    versions = sb.run(rows, "--backend", "cpu").report["environment"]["versions"]
    assert sb("--version", code=0).out == f"samebits {versions['samebits']}\n"


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ("", "usage: samebits COMMAND"),
        ("rnu", "samebits run"),
        ("worker", "started by samebits itself"),
        ("check", "usage: samebits check"),
        ("describe", "usage: samebits describe"),
        ("describe sofmax", 'did you mean "softmax"'),
        ("doctor extra", "usage: samebits doctor"),
        ("check rows.json --repeat 3", "unknown option --repeat"),
        ("run --repeats 3", "did you mean --repeat?"),
        ("run --filter", "--filter needs GLOB"),
        ("run --strict=yes", "takes no value"),
        ("run --repeat 0", "--repeat takes"),
        ("run --repeat 3x", "--repeat takes"),
        ("run --seed -1", "--seed takes"),
        ("run --seed 18446744073709551616", "--seed takes"),
        ("run --tier large", "smoke, full or huge"),
        ("run --shard 0/2", "I from 1 to N"),
        ("run --shard 3/2", "I from 1 to N"),
        ("run --shard 2", "I from 1 to N"),
        ("run --timeout 0", "positive"),
        ("run --timeout nan", "positive"),
        ("run --jobs 0", "--jobs takes"),
        ("run --backend ,", "--backend takes"),
        ("run rows.json --backend cpu,gpu", 'unknown backend "gpu"'),
        ("run missing.json", "missing.json"),
    ],
)
def test_bad_usage_exits_2_and_says_why(sb, rows, args, complaint):
    outcome = sb(*args.split(), code=2)
    assert complaint in outcome.err
    assert outcome.out == ""


def test_check_counts_and_prints_expanded_cases(sb):
    path = sb.cases({"op": "softmax", "shape": [2, 3], "sweep": {"dtype": ["f32", "f16"]}})
    assert sb("check", path, code=0).out == "2 valid cases in 1 file\n"
    printed = [json.loads(line) for line in sb("check", "--print", path).out.splitlines()]
    assert [(c["dtype"], c["params"]["dims"]) for c in printed] == [("f32", [1]), ("f16", [1])]


@pytest.mark.parametrize("command", ["check", "run", "list"])
def test_every_mistake_is_reported_before_anything_runs(sb, rows, command):
    sb.write("a.json", '[\n{"op": "softmax", "shape": [2], "dtpye": "f32"}]')
    sb.write("b.json", "{")
    outcome = sb(command, rows, "a.json", "b.json", code=2)
    assert re.search(r'^a\.json:2: .*did you mean "dtype"', outcome.err, re.MULTILINE)
    assert "b.json:1:" in outcome.err
    assert outcome.out == ""


def test_every_op_is_listed_described_and_has_a_cpu_kernel(sb):
    ops = sb("list", "--ops", code=0).out.split()
    assert {"reduce", *FORWARD_OPS, *(f"{op}_backward" for op in FORWARD_OPS)} <= set(ops)
    kernels = sb("list", "--kernels", "--backend", "cpu", code=0).out.splitlines()
    assert sorted(line.split()[1:] for line in kernels) == sorted([op, "cpu/scalar"] for op in ops)
    for op in ops:
        assert re.search(r"^  \w+ +output ", sb("describe", op, code=0).out, re.MULTILINE)


def test_describe_gives_roles_and_defaults(sb):
    text = sb("describe", "max_pool", code=0).out
    assert re.search(r"indices +optional output +i64", text)
    assert re.search(r"kernel .*required", text)
    assert re.search(r"ceil_mode .*default false", text)


def test_list_shows_chosen_cases_and_plugin_kernels(sb, rows, plugin):
    outcome = sb("list", rows, "--filter", "after", "--plugin", plugin("flawed"), code=0)
    assert [line.split() for line in outcome.out.splitlines()] == [
        ["case", "softmax", "smoke", "after"],
        ["kernel", "softmax", "flawed/only"],
    ]


def test_bench_times_each_kernel(sb, rows, mine):
    outcome = sb.reporting("bench", rows, *mine("healthy", "declines"), code=0)
    assert outcome.result(case="unlucky", kernel="mine/healthy")["milliseconds"] > 0
    assert "milliseconds" not in outcome.result(case="unlucky", kernel="mine/declines")
    assert re.search(r"mine/healthy +[\d.]+ ms", outcome.out)


def test_a_full_standard_output_is_not_success(sb):
    with Path("/dev/full").open("w") as full:
        assert "standard output" in sb("list", "--ops", stdout=full, code=3).err


def test_a_link_to_the_program_finds_its_backends_and_cases(sb):
    link = sb.folder / "link"
    link.symlink_to(sb.program)
    sb.program = link
    sb.run("--backend", "cpu", "--filter", "founding-1-matrix*", code=0)


def test_a_program_without_its_backends_says_so(sb, rows):
    sb.program = shutil.copy(sb.program, sb.folder)
    assert "cpu backend" in sb("run", rows, code=3).err


def test_no_writable_folder_and_no_standard_input_are_needed(sb, rows):
    options = {"env": {"TMPDIR": "/nonexistent"}, "preexec_fn": lambda: os.close(0)}
    assert len(sb.run(rows, "--backend", "cpu", code=0, **options).results) == 3
