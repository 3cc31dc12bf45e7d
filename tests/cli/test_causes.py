"""The conditions that a job provokes, the related cases that it runs, and the causes it names."""

import math

import pytest

SUMS = {"name": "sums", "op": "reduce", "shape": [5, 12], "params": {"dims": 1}}
PITCHED = {"strides": {"x": [16, 1]}}


@pytest.fixture
def subtle(sb, plugin):
    """Gives the result of one kernel of plugins/subtle.c on one case."""

    def run(variant, *args, code=1, **changes):
        kernel = ["--plugin", plugin("subtle"), "--kernel", f"subtle/{variant}"]
        return sb.run(sb.cases(SUMS | changes), *kernel, *args, code=code).result()

    return run


@pytest.fixture
def specimen(sb):
    """Gives a shipped specimen's first finding on a case that its healthy twin passes."""

    def run(variant, **case):
        kernels = [f"--kernel=specimen/{name}" for name in (variant, "healthy")]
        path = sb.cases({"name": "one", **case})
        outcome = sb.run(path, "--backend", "specimen", *kernels, "--repeat", 4, code=1)
        assert outcome.result(kernel="specimen/healthy")["status"] == "pass"
        return outcome.result(kernel=f"specimen/{variant}")["findings"][0]

    return run


@pytest.mark.parametrize(
    ("variant", "changes", "cause", "words"),
    [
        ("adds_to_output", {}, "uninitialized_read", "the output held"),
        ("reads_workspace", {}, "uninitialized_read", "the workspace held"),
        ("reads_past_row", PITCHED, "overread", "outside the tensors"),
        ("ignores_pitch", PITCHED, "wrong_stride", "outside the tensors, and matches x read"),
        ("minds_address", {}, "address_dependent", "addresses"),
        ("errs_in_first_run", {}, "stale_state", "every later run"),
    ],
)
def test_a_provoked_condition_is_named(subtle, variant, changes, cause, words):
    finding = subtle(variant, **changes)["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("nondeterministic", cause)
    assert words in finding["message"]


@pytest.mark.parametrize("changes", [{}, PITCHED, {"shape": [3, 0]}])
def test_a_healthy_kernel_minds_no_condition(subtle, changes):
    assert subtle("healthy", "--tier", "full", code=0, **changes)["findings"] == []


def test_alignment_is_named_by_experiment_where_no_model_fits(subtle):
    [finding] = subtle("minds_alignment", shape=[3, 5])["findings"]
    assert (finding["kind"], finding["cause"]) == ("wrong", "misaligned")
    assert "right once each row of x" in finding["message"]


def test_observed_values_that_are_listed_by_columns(sb):
    x = [[math.sin(5 * row + column) for column in range(5)] for row in range(3)]
    y = [[math.exp(v) / sum(map(math.exp, row)) for v in row] for row in x]
    x, y = ([row[column] for column in range(5) for row in rows] for rows in (x, y))
    case = {"op": "softmax", "shape": [3, 5], "layout": "column_major"}
    case |= {"inputs": {"x": {"values": x}}, "observed": {"y": {"values": y}}}
    outcome = sb.run(sb.cases(case), "--backend", "cpu", code=1)
    [finding] = outcome.result(kernel="observed/default")["findings"]
    assert finding["cause"] == "wrong_layout"
    assert "listed in column-major order" in finding["message"]


def test_an_output_skipped_for_an_empty_input(subtle):
    [finding] = subtle("skips_empty", shape=[3, 0])["findings"]
    assert (finding["kind"], finding["cause"]) == ("unwritten", "empty_tensor")


def test_batch_invariance_is_held_to_its_promise_and_otherwise_measured(subtle):
    [finding] = subtle("minds_batch")["findings"]
    assert (finding["kind"], finding["cause"]) == ("batch_variant", "batch_size")
    assert finding["shape"] == [1, 12]
    assert subtle("healthy", "--tier", "full", code=0)["batch_invariant"] is True


def test_the_exact_pass_sees_an_error_within_the_bound(subtle):
    result = subtle("inexact")
    [finding] = result["findings"]
    assert (finding["kind"], finding["check"]) == ("wrong", "exact")
    assert result["bound_share"] < 1
    assert finding["cause"] != "stale_state", "it is as inexact in a new process"


def test_the_effects_check_sees_a_parameter_that_the_case_leaves_at_its_default(specimen):
    finding = specimen("ignores_eps", op="layer_norm", shape=[4, 9])
    assert (finding["check"], finding["cause"]) == ("effects", "ignored_input")
    assert "eps" in finding["message"]


def test_the_effects_check_sees_an_input_that_must_not_matter(specimen):
    finding = specimen("shift_by_label", op="cross_entropy", shape=[8, 9])
    assert (finding["check"], finding["cause"]) == ("effects", "spurious_input")


@pytest.mark.parametrize(
    ("variant", "p", "cause"),
    [
        ("mask_shared_by_rows", 0.5, "rng_correlated"),
        ("fixed_seed", 0.5, "rng_seed"),
        ("seed_from_clock", 0.5, "rng_seed"),
        ("rate_in_16ths", 0.03, "rng_rate"),
        ("missing_scale", 0.5, "wrong_scale"),
    ],
)
def test_the_dropout_contract(specimen, variant, p, cause):
    assert specimen(variant, op="dropout", shape=[64, 128], params={"p": p})["cause"] == cause


def test_a_shared_mask_is_blamed_on_the_dim_that_shares_it(specimen):
    finding = specimen("mask_shared_by_rows", op="dropout", shape=[256, 64])
    assert "1 apart in dim 0 share their fate in 8192 of 8192 pairs" in finding["message"]


def test_escalation_finds_what_shows_only_at_larger_sizes(subtle):
    assert subtle("varies_when_large", code=0)["strength"]["weak"]
    result = subtle("varies_when_large", "--tier", "full")
    [finding] = result["findings"]
    assert (finding["kind"], finding["check"]) == ("nondeterministic", "escalation")
    assert finding["shape"] == result["escalation"][-1]["shape"] != SUMS["shape"]


@pytest.mark.parametrize(
    ("changes", "runs", "weakness"),
    [
        ({"inputs": {"x": {"value": 1}}}, 40, "no sum on these inputs"),
        ({}, 40, "too small"),
        ({"shape": [256, 256]}, 5, "too few runs"),
        ({"shape": [256, 256]}, 40, None),
    ],
)
def test_a_pass_gives_its_strength(subtle, changes, runs, weakness):
    strength = subtle("healthy", "--repeat", runs, code=0, **changes)["strength"]
    assert (1 - strength["flake_rate_below"]) ** (runs - 1) == pytest.approx(0.05, rel=0.01)
    assert strength["weak"] == (weakness is not None)
    assert weakness is None or weakness in strength["why"]


def test_shrinking_keeps_the_explanation(sb):
    case = "matmul-dtypes/dtype=f32,layout=row_major,math=ieee"
    kernel = ["--backend", "specimen", "--kernel", "*/tf32_operands", "--no-witnesses"]
    outcome = sb.reporting("triage", case, *kernel, "--repeat", 2, code=1)
    first, last = outcome.result()["findings"][0], outcome.report["shrinking"]["finding"]
    assert first["model"] == last["model"] == "tf32_inputs"
    assert first["explanation"] == last["explanation"]
    error = abs(
        float(last["first"]["got"]["decimal"]) - float(last["first"]["expected"]["decimal"])
    )
    assert last["largest_error"] == pytest.approx(error, rel=1e-3)
    smallest = outcome.out.split("smallest case")[1]
    assert "f32 input, strides [1, 1]: " in smallest
    assert "largest error: " in smallest
