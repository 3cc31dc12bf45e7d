"""Each kind of finding, promises, and results that a case brings with it."""

import math
import random
import re
import struct

import pytest

CPU = ["--backend", "cpu"]
PAIR = {"name": "pair", "op": "softmax", "shape": [2], "inputs": {"x": [0, 1.0986123]}}
RIGHT = [0.25, 0.75]


def write_npy(sb, name, values):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({len(values)},), }}\n".encode()
    data = struct.pack(f"<{len(values)}f", *values)
    (sb.folder / name).write_bytes(
        b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + data
    )
    return name


@pytest.mark.parametrize(
    ("variant", "kind", "tensor", "at", "elements"),
    [
        ("wrong", "wrong", "y", [1, 2], 1),
        ("gives_nan", "wrong", "y", [0, 0], 1),
        ("varies", "nondeterministic", "y", [0, 1], 1),
        ("skips_last_row", "unwritten", "y", [2, 0], 7),
        ("changes_input", "input_changed", "x", [0, 3], 1),
        ("unpromised_wrong", "wrong", "y", [1, 2], 1),
    ],
)
def test_a_fault_is_named_and_placed(sb, rows, mine, variant, kind, tensor, at, elements):
    outcome = sb.run(rows, *mine(variant), code=1)
    assert [r["case"] for r in outcome.results if r["status"] == "fail"] == ["unlucky"]
    [finding] = outcome.result(case="unlucky")["findings"]
    assert (finding["kind"], finding["tensor"]) == (kind, tensor)
    assert (finding["first"]["at"], finding["elements"]) == (at, elements)


@pytest.mark.parametrize("repeats", [1, 100])
def test_one_element_past_the_end_is_caught(sb, rows, mine, repeats):
    outcome = sb.run(rows, *mine("overruns"), "--repeat", repeats, code=1)
    [finding] = outcome.result(case="unlucky")["findings"]
    assert (finding["kind"], finding["byte_offset"]) == ("out_of_bounds", 3 * 7 * 4)


@pytest.mark.parametrize(
    ("geometry", "kinds"),
    [
        ({"shape": [8]}, []),
        ({"shape": [7]}, ["out_of_bounds"]),
        ({"shape": [2, 4], "strides": {"x": [8, 1], "y": [8, 1]}}, ["out_of_bounds"]),
    ],
)
def test_copying_an_inputs_guard_over_an_outputs_is_caught(sb, plugin, geometry, kinds):
    path = sb.cases({"op": "dropout", "params": {"p": 0}, **geometry})
    assert sb.run(path, "--plugin", plugin("copier"), code=len(kinds)).kinds() == kinds


def test_exact_allocations_change_no_result(sb, rows, mine):
    plain, apart = (
        [r["digests"] for r in sb.run(rows, *mine("healthy"), *option, code=0).results]
        for option in ([], ["--exact-allocations"])
    )
    assert plain == apart


def test_a_failure_shows_all_that_is_needed(sb, mine):
    path = sb.cases({"name": "flat", "op": "softmax", "shape": [3, 7], "inputs": {"x": 0}})
    text = sb.run(path, *mine("wrong"), code=1).out
    assert "FAIL flat: softmax on mine/wrong\n  wrong y: 1 of 21 elements are wrong" in text
    assert "y[1, 2] = 0.75 (0x3f400000); the reference: 0.142857142857 (0x3e124925)" in text
    assert "in 100 of 100 runs" in text
    assert f"reproduce: {sb.program} triage flat cases.json --plugin " in text
    assert text.splitlines()[-1].startswith("FAIL: 0 pass, 1 fail, 0 known, 0 unsupported")


def test_variation_shows_both_bit_patterns_and_the_runs(sb, rows, mine):
    outcome = sb.run(rows, *mine("varies"), code=1)
    assert outcome.result(case="unlucky")["distinct"] == 2
    assert "1 of 21 elements vary; 50 of 100 runs differ" in outcome.out
    low, high = re.search(r"y\[0, 1\] = .*\((0x\w+)\).*\((0x\w+)\)", outcome.out).groups()
    assert int(high, 16) - int(low, 16) == 1


def test_a_single_run_is_marked_as_no_evidence_of_repeating(sb, rows, mine):
    outcome = sb.run(rows, *mine("varies"), "--repeat", 1, code=0)
    strength = outcome.result(case="unlucky")["strength"]
    assert (strength["weak"], strength["flake_rate_below"]) == (True, 1)
    assert "3 of 3 passes are weak" in outcome.out


@pytest.mark.parametrize(("variant", "code"), [("healthy", 3), ("varies", 1)])
def test_more_repeats_than_fit_the_timeout_are_no_hang(sb, mine, variant, code):
    path = sb.cases({"op": "softmax", "shape": [3, 7]})
    options = ["--repeat", 10**7, "--timeout", 3, "--tier", "full"]
    outcome = sb.run(path, *mine(variant), *options, code=code)
    assert "escalation" not in outcome.result()
    assert "timeout" not in outcome.kinds()
    assert 100 < outcome.result()["runs"] < outcome.result()["runs_wanted"] == 10**7
    assert "runs within --timeout" in outcome.report["incomplete"][0]


def test_like_failures_are_abridged_unless_verbose(sb, mine):
    path = sb.cases({"op": "softmax", "shape": [2, 7], "sweep": {"seed": [1, 2, 3, 4, 5]}})
    brief = sb.run(path, *mine("overruns"), code=1).out
    assert brief.count("reproduce:") == 2
    assert "and 3 more" in brief
    assert sb.run(path, *mine("overruns"), "--verbose", code=1).out.count("reproduce:") == 5


def test_no_promise_is_known_whether_or_not_it_varied(sb, rows, mine):
    outcome = sb.run(rows, *mine("unpromised_varies"), code=0)
    assert [(r["status"], r["distinct"]) for r in outcome.results] == [
        ("known", 1),
        ("known", 2),
        ("known", 1),
    ]
    assert "the manual says so (seen to vary in 1)" in outcome.out
    strict = sb.run(rows, *mine("unpromised_varies"), "--strict", code=1)
    assert [r["status"] for r in strict.results] == ["fail"] * 3


def test_no_promise_does_not_excuse_wrong_values_at_a_larger_size(sb, mine):
    path = sb.cases({"op": "softmax", "shape": [3, 7]})
    sb.run(path, *mine("unpromised_races"), code=0)
    outcome = sb.run(path, *mine("unpromised_races"), "--tier=full", "--checks=escalation", code=1)
    assert outcome.kinds() == ["nondeterministic", "wrong"]


@pytest.mark.parametrize(
    ("promise", "variant", "kind"),
    [
        ("run_to_run", "unpromised_varies", "nondeterministic"),
        ("batch_invariant", "minds_batch", "batch_variant"),
        ("portable", "one_ulp_up", "not_portable"),
    ],
)
def test_require_demands_a_promise_that_was_not_made(sb, mine, promise, variant, kind):
    case = {"op": "softmax", "shape": [3, 7], "inputs": {"x": 0}}
    sb.run(sb.cases(case), *mine(variant), code=0)
    outcome = sb.run(sb.cases({**case, "require": [promise]}), *mine(variant, "healthy"), code=1)
    assert outcome.kinds(kernel=f"mine/{variant}") == [kind]
    assert outcome.result(kernel="mine/healthy")["status"] == "pass"


@pytest.mark.parametrize(
    ("expected", "status"),
    [
        ({"values": RIGHT}, "pass"),
        ({"values": [0.25, 0.751]}, "fail"),
        ({"values": [0.25, 0.751], "atol": 0.002}, "pass"),
        ({"values": [0.25, 0.751], "rtol": 0.002}, "pass"),
        ({"values": [0.251, 0.75], "rtol": 0.002}, "fail"),
        ({"values": [0.25, "nan"], "atol": 1e9}, "fail"),
    ],
)
def test_expected_checks_the_reference(sb, expected, status):
    path = sb.cases({**PAIR, "expected": {"y": expected}})
    outcome = sb.run(path, *CPU, code=int(status == "fail"))
    assert outcome.result(kernel="reference/f64")["status"] == status
    assert outcome.result(kernel="cpu/scalar")["status"] == "pass"


@pytest.mark.parametrize(
    ("runs", "kinds", "distinct"),
    [
        ([RIGHT], [], 1),
        ([RIGHT, RIGHT, RIGHT], [], 1),
        ([[1, 1]], ["wrong"], 1),
        ([RIGHT, RIGHT, [0.25, 0.75000006]], ["nondeterministic"], 2),
        ([RIGHT, [0.25, float("nan")], RIGHT], ["nondeterministic", "wrong"], 2),
        ([RIGHT, [0.2, 0.75], [0.3, 0.75]], ["nondeterministic", "wrong"], 3),
    ],
)
def test_observed_files_are_judged_as_runs(sb, runs, kinds, distinct):
    files = [write_npy(sb, f"run{i}.npy", values) for i, values in enumerate(runs)]
    path = sb.cases({**PAIR, "observed": {"y": {"files": files}}})
    outcome = sb.run(path, *CPU, code=int(bool(kinds)))
    result = outcome.result(kernel="observed/default")
    assert (result["runs"], result["distinct"]) == (len(runs), distinct)
    assert outcome.kinds(kernel="observed/default") == kinds


@pytest.mark.parametrize(("keep_rate", "causes"), [(0.5, []), (0, ["rng_rate"]), (1, ["rng_rate"])])
def test_an_observed_mask_is_tested_where_the_input_is_not_zero(sb, keep_rate, causes):
    draws = random.Random(1)
    x = [draws.choice([0, 1]) for _ in range(400)]
    y = [2 * value * (draws.random() < keep_rate) for value in x]
    case = {"op": "dropout", "shape": [400], "inputs": {"x": x}, "observed": {"y": {"values": y}}}
    result = sb.run(sb.cases(case), *CPU, code=len(causes)).result(kernel="observed/default")
    assert [finding["cause"] for finding in result["findings"]] == causes


def test_observed_outputs_that_cannot_be_judged_leave_the_run_incomplete(sb):
    case = {
        "op": "bias_dropout_add_layer_norm",
        "shape": [2],
        "observed": {"y": {"values": [9, 9]}},
    }
    outcome = sb.run(sb.cases(case), *CPU, code=3)
    assert outcome.result(kernel="observed/default")["status"] == "unsupported"
    assert "observed outputs were not judged" in outcome.report["incomplete"][0]


@pytest.mark.parametrize(
    ("changes", "y", "cause", "words"),
    [
        ({}, [0.2689, 0.7311, 0.5, 0.5], "rounded_values", "only 4 digits"),
        ({"dtype": "f64"}, [0.268941, 0.731059, 0.5, 0.5], "rounded_values", "only 6 digits"),
        ({"dtype": "f64"}, [0.047426, 0.119203, 0.952574, 0.880797], "wrong_dims", "over dim 0"),
        ({"inputs": {}}, [0.26894143, 0.7310586, 0.5, 0.5], "unknown", "inputs at random"),
    ],
)
def test_slips_in_pasting_observed_values_are_named(sb, changes, y, cause, words):
    case = {"op": "softmax", "shape": [2, 2], "inputs": {"x": [1, 2, 4, 4]}, **changes}
    outcome = sb.run(sb.cases({**case, "observed": {"y": {"values": y}}}), *CPU, code=1)
    [finding] = outcome.result(kernel="observed/default")["findings"]
    assert finding["cause"] == cause
    assert words in finding["message"]


@pytest.mark.parametrize(("off", "cause"), [(0, "rounded_values"), (1e-3, "unknown")])
def test_printed_inputs_excuse_only_what_their_digits_can(sb, off, cause):
    x = [math.sin(i + 1) / 7 for i in range(3)]
    case = {"op": "reduce", "shape": [3], "inputs": {"x": [round(value, 4) for value in x]}}
    outcome = sb.run(sb.cases({**case, "observed": {"y": [sum(x) + off]}}), *CPU, code=1)
    assert outcome.result(kernel="observed/default")["findings"][0]["cause"] == cause


def test_signed_zeros_are_both_right_but_differ_between_runs(sb):
    case = {"op": "reduce", "shape": [2], "inputs": {"x": [1, -1]}}
    sb.run(sb.cases({**case, "observed": {"y": {"values": [-0.0]}}}), *CPU, code=0)
    outcome = sb.run(sb.cases({**case, "observed": {"y": {"runs": [[0.0], [-0.0]]}}}), *CPU, code=1)
    assert outcome.kinds(kernel="observed/default") == ["nondeterministic"]


def test_a_files_content_is_part_of_the_case_digest(sb):
    path = sb.write("sub/case.json", {**PAIR, "inputs": {"x": {"file": "x.npy"}}})
    seen = []
    for values in ([1, 2], [1, 3], [1, 2]):
        write_npy(sb, "sub/x.npy", values)
        seen.append(sb.run(path, *CPU, code=0).result()["case_digest"])
    assert seen[0] == seen[2] != seen[1]


def test_rows_far_apart_give_the_packed_result(sb):
    far = [2**22 + 3, 1]
    case = {"op": "softmax", "shape": [3, 5], "seed": 1}
    cases = [
        {**case, "name": "packed"},
        {**case, "name": "far", "strides": {"x": far, "y": far}, "offset": {"x": 1, "y": 3}},
    ]
    packed, scattered = sb.run(sb.write("far.json", cases), "--backend", "cpu", code=0).results
    assert packed["digests"] == scattered["digests"]


def test_the_other_shape_is_never_far_larger_than_the_case(sb):
    """With its last two dims exchanged, this case's output would have 2^40 elements."""
    case = {"op": "adaptive_avg_pool", "shape": [1, 1, 2**20], "params": {"output_size": 2**20}}
    args = ["--backend=specimen", "--kernel=*/healthy", "--repeat=3", "--timeout=10"]
    assert sb.run(sb.cases(case), *args, code=0).result()["status"] == "pass"


def test_a_varying_output_is_wrong_in_every_run_only_if_that_is_certain(sb, rows, mine):
    variants = {"too_high": True, "too_high_or_low": False, "nan_or_right": False}
    outcome = sb.run(rows, *mine(*variants), env={"MINE_VARIANTS": " ".join(variants)}, code=1)
    for variant, certain in variants.items():
        findings = outcome.result(case="unlucky", kernel=f"mine/{variant}")["findings"]
        [wrong] = [finding for finding in findings if finding["kind"] == "wrong"]
        assert wrong.get("every_run", False) == certain


def test_elements_that_cannot_be_judged_are_counted(sb):
    def case(bias):
        inputs = {"bias": {"values": bias}}
        fields = {"op": "attention", "shape": [1, 1, 2, 4], "params": {"has_bias": True}}
        return sb.cases(fields | {"inputs": inputs})

    assert "undetermined" not in sb.run(case([0, 0, 0, -1e9]), "--backend=cpu", code=0).result()
    half = sb.run(case([0, 0, -1e9, -1e9]), "--backend=cpu", code=0)
    assert half.result()["undetermined"] == {"elements": 5, "of": 10}
    assert "1 result has elements that the inputs leave undetermined" in half.out
    none = sb.run(case([-1e9] * 4), "--backend=cpu", code=3).result()
    assert none["status"] == "unsupported" and "nothing can be judged" in none["reason"]


def test_an_undetermined_case_keeps_its_other_findings(sb):
    fields = {"op": "rms_norm", "shape": [1, 4], "inputs": {"x": {"values": [1e30] * 4}}}
    runs = [[777] * 4, [778] * 4]
    given = {"expected": {"y": {"values": runs[0]}}, "observed": {"y": {"runs": runs}}}
    outcome = sb.run(sb.cases(fields | given), "--backend=cpu", code=1)
    assert outcome.result(kernel="reference/f64")["status"] == "unsupported"
    assert outcome.kinds(kernel="observed/default") == ["nondeterministic"]


@pytest.mark.parametrize(("source", "code"), [(1e-45, 0), (1e-30, 1)])
def test_a_scattered_add_may_flush_a_subnormal_as_a_gpus_atomics_do(sb, source, code):
    inputs = {"x": [0, 1], "index": [0], "source": [source]}
    case = {"op": "index_add", "shape": [2], "params": {"count": 1}, "inputs": inputs}
    sb.run(sb.cases(case | {"observed": {"y": [0, 1]}}), "--backend", "cpu", code=code)
