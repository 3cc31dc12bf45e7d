"""Grades, the promise `wide`, and results that a loose bound cannot vouch for."""

import sys

import pytest

KERNELS = """
import numpy as np

def _wide(a): return a.astype(np.float32)
def _h(t, p):
    x = _wide(t["x"])
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + p["eps"])
def _running_sum(a): return np.add.accumulate(a, -1, np.float16)[..., -1:]

def rms_norm__fused(t, p): t["y"][...] = _h(t, p) * t["weight"]
def rms_norm__eager(t, p): t["y"][...] = _h(t, p).astype(t["y"].dtype) * t["weight"]
def rms_norm__narrow(t, p):
    mean = _wide(_running_sum(t["x"] * t["x"])) / t["x"].shape[-1]
    t["y"][...] = t["x"] / np.sqrt(mean + p["eps"]) * t["weight"]
def rms_norm__zeros(t, p): t["y"][...] = 0
def rms_norm__high(t, p): t["y"][...] = 1.1 * _h(t, p) * t["weight"]

def _attend(t, p, keys=slice(None)):
    if p["causal"] or p["has_bias"]: raise NotImplementedError
    scores = _wide(t["q"]) @ _wide(t["k"][:, :, keys]).swapaxes(2, 3) * p["scale"]
    exps = np.exp(scores - scores.max(-1, keepdims=True))
    return exps / exps.sum(-1, keepdims=True) @ _wide(t["v"][:, :, keys])
def attention__right(t, p): t["y"][...] = _attend(t, p)
def attention__high(t, p): t["y"][...] = 1.01 * _attend(t, p)
def attention__zeros(t, p): t["y"][...] = 0
def attention__faintest_lost(t, p):
    faintest = (_wide(t["k"][0, 0]) @ _wide(t["q"][0, 0, 0])).argmin()
    t["y"][...] = _attend(t, p, np.arange(t["k"].shape[2]) != faintest)

def _attend_backward(factor):
    def run(t, p):
        q, k, v, dy = (_wide(t[name]) for name in ("q", "k", "v", "dy"))
        y = _softmax(q @ k.swapaxes(2, 3) * p["scale"])
        ds = _through_softmax(y, dy @ v.swapaxes(2, 3)) * p["scale"]
        t["dq"][...], t["dk"][...] = factor * ds @ k, ds.swapaxes(2, 3) @ q
        t["dv"][...] = y.swapaxes(2, 3) @ dy
    return run
attention_backward__right = _attend_backward(1)
attention_backward__high = _attend_backward(1.1)
attention_backward__zeros = _attend_backward(0)
attention_backward__negated = _attend_backward(-1)

def _softmax(x):
    exps = np.exp(x - x.max(-1, keepdims=True))
    return exps / exps.sum(-1, keepdims=True)
def _through_softmax(y, dy): return y * (dy - (y * dy).sum(-1, keepdims=True))
def _sum(a): return _wide(a).sum(-1, keepdims=True).astype(a.dtype)
def softmax__exp2(t, p):
    x = t["x"]
    exps = np.exp2((_wide(x - x.max(-1, keepdims=True)) * np.log2(np.e)).astype(x.dtype))
    t["y"][...] = exps / _sum(exps)
def softmax_backward__right(t, p): t["dx"][...] = _through_softmax(_wide(t["y"]), _wide(t["dy"]))
def softmax_backward__no_sum(t, p): t["dx"][...] = _wide(t["y"]) * t["dy"]
def softmax_backward__autograd(t, p):
    exps = np.exp(t["x"] - t["x"].max(-1, keepdims=True))
    total = _sum(exps)
    t["dx"][...] = (t["dy"] / total - _sum(t["dy"] * (exps / total / total))) * exps

def conv__zeros(t, p): t["y"][...] = 0
def conv__rough(t, p):
    y = np.einsum("nchw,kc->nkhw", t["x"], t["weight"][:, :, 0, 0])
    t["y"][...] = y + np.roll(y, 1, -1) * 1e-5
"""
NORM = {"op": "rms_norm", "dtype": "f16", "shape": [4, 4096]}
ATTENTION = {"op": "attention", "dtype": "f16", "shape": [1, 1, 1, 128], "params": {"kv_len": 2048}}
ENV = {"SAMEBITS_PYTHON": sys.executable}
NARROW = "def PREPARE(plan): plan.accumulator = plan.dtype"


@pytest.fixture
def judge(sb):
    def run(variant, case, declarations="", *args, code):
        plugin = ["--plugin", sb.write("k.py", KERNELS + declarations), f"--kernel=k/{variant}"]
        return sb.run(*plugin, sb.cases(case), "--repeat=2", *args, code=code, env=ENV)

    return run


@pytest.mark.parametrize(
    ("variant", "declarations", "grade", "code"),
    [
        ("fused", "", "wide", 0),
        ("eager", "", "stepwise", 0),
        ("narrow", "", "narrow", 1),
        ("narrow", NARROW, "narrow", 0),
        ("fused", NARROW, "wide", 0),
        ("zeros", "", None, 1),
        ("zeros", NARROW, None, 1),
    ],
)
def test_a_result_has_the_tightest_grade_that_it_meets(judge, variant, declarations, grade, code):
    assert judge(variant, NORM, declarations, code=code).result().get("grade") == grade


def advice(outcome):
    return outcome.result()["findings"][0]["advice"]


def test_a_failure_says_what_is_accepted(judge):
    assert "meets only narrow: if the kernel sums in" in advice(judge("narrow", NORM, code=1))
    promise = "PROMISES = {'rms_norm__eager': ['run_to_run', 'wide']}"
    outcome = judge("eager", NORM, promise, code=1)
    assert outcome.result()["grade"] == "stepwise"
    assert "meets stepwise, but the kernel promises wide" in advice(outcome)
    assert advice(outcome) in outcome.out


def test_a_case_may_require_wide_whatever_is_declared(judge):
    case = NORM | {"require": "wide"}
    assert judge("fused", case, code=0).result()["promises"] == ["run_to_run", "wide"]
    assert "the case requires wide" in advice(judge("eager", case, code=1))
    judge("narrow", case, NARROW, code=1)


def test_the_cpu_backend_promises_wide_and_meets_it(sb):
    cases = sb.cases(NORM, ATTENTION, NORM | {"dtype": "f64"})
    for result in sb.run("--backend=cpu", cases, code=0).results:
        assert "wide" in result["promises"]
        assert result["grade"] == "wide"


def test_a_large_case_is_graded_in_parts(judge, monkeypatch):
    monkeypatch.setenv("SAMEBITS_SAMPLE_ABOVE", "100000")
    case = NORM | {"shape": [2048, 1024]}
    result = judge("eager", case, "", "--checks=core", code=0).result()
    assert result["grade"] == "stepwise"
    assert 0 < result["whole_shares"]["mean_square"] < 1


def test_a_rules_limit_counts_in_the_bound_without_steps(judge, sb):
    result = judge("narrow", NORM, code=1).result()
    plain = result["findings"][0]["traits"]["bound_share"]
    assert plain > 2 * result["bound_share"]
    for limit, code in ((0.9 * plain, 1), (1.1 * plain, 0)):
        rule = {"kernel": "k/*", "op": "rms_norm", "kind": "wrong", "reason": "r"}
        rule["when"] = {"share_below": limit}
        rules = sb.write("rules.json", {"format": 1, "rules": [rule]})
        judge("narrow", NORM, "", "--known", rules, code=code)


def test_a_far_result_within_a_loose_bound_is_not_judged(judge):
    result = judge("high", NORM, NARROW, code=3).result()
    assert result["status"] == "unsupported"
    assert "over 5% off" in result["reason"]
    assert "grade" not in result


@pytest.mark.parametrize(("dtype", "math"), [("f16", "ieee"), ("f32", "tf32")])
def test_zeros_fail_under_winograd(judge, dtype, math):
    params = {"out_channels": 4, "kernel": 5, "math": math}
    case = {"op": "conv", "dtype": dtype, "shape": [1, 8, 12, 12], "params": params}
    outcome = judge("zeros", case, "def PREPARE(plan): plan.precision = ['winograd']", code=1)
    assert outcome.result()["bound_share"] < 1


def test_a_failure_names_the_method_that_would_explain_it(judge):
    case = {"op": "conv", "shape": [1, 8, 6, 6], "params": {"out_channels": 4, "kernel": 1}}
    [finding] = judge("rough", case, code=1).result()["findings"]
    assert finding["traits"]["meets"] == ["winograd", "tf32"]
    assert "methods winograd, tf32" in finding["advice"]
    judge("rough", case, "def PREPARE(plan): plan.precision = ['winograd']", code=0)


def test_a_common_factor_fails_though_no_element_does(judge):
    result = judge("high", ATTENTION, code=1).result()
    assert result["bound_share"] < 1 < result["whole_shares"]["factor"]
    assert result["findings"][0]["cause"] == "wrong_scale"


def test_a_suspicion_on_given_inputs_is_settled_on_random_ones(judge):
    case = ATTENTION | {"inputs": {"k": {"fill": "integers", "low": -2, "high": 2}}}
    assert "redrawn" not in judge("right", case, code=0).result()["checks"]
    result = judge("high", case | {"params": {"kv_len": 1000}}, code=1).result()
    assert "worst_case_bound" in result["checks"]
    assert [(f["check"], f["cause"]) for f in result["findings"]] == [("redrawn", "wrong_scale")]


def test_a_key_that_rounding_hides_is_missed_on_decisive_inputs(judge):
    assert "decisive" in judge("right", ATTENTION, code=0).result()["checks"]
    [finding] = judge("faintest_lost", ATTENTION, code=1).result()["findings"]
    assert finding["check"] == "decisive"


@pytest.mark.parametrize("mean", [16, 64])
def test_a_wrong_factor_does_not_pass_on_shifted_inputs(judge, mean):
    case = {"op": "attention_backward", "dtype": "f16", "shape": [1, 1, 64, 64]}
    case["inputs"] = {"k": {"mean": mean}, "v": {"mean": mean}}
    assert "redrawn" in judge("right", case, "", "--checks=exact", code=0).result()["checks"]
    for variant in ("high", "zeros", "negated"):
        judge(variant, case, "", "--checks=exact", code=1)
    reason = judge("right", case, "", "--checks=core", code=3).result()["reason"]
    assert "dq could be 0, negated or 10% off" in reason
    assert "add exact to --checks" in reason


def test_a_job_is_not_judged_if_random_inputs_tell_no_more(sb):
    # Over one element, the gradient is eps times what its terms are.
    case = {"op": "rms_norm_backward", "shape": [2, 1], "params": {"eps": 1e-7}}
    result = sb.run("--backend=cpu", sb.cases(case), code=3).result()
    assert "redrawn" in result["checks"]
    assert "random inputs tell no more" in result["reason"]


@pytest.mark.parametrize("classes", [32000, 50257])
def test_a_gradients_lost_sum_is_missed_on_decisive_inputs(judge, classes):
    case = {"op": "softmax_backward", "dtype": "f16", "shape": [2, classes]}
    for honest in ("right", "autograd"):
        assert "decisive" in judge(honest, case, "", "--checks=exact", code=0).result()["checks"]
    [finding] = judge("no_sum", case, "", "--checks=exact", code=1).result()["findings"]
    assert finding["check"] == "decisive"


@pytest.mark.parametrize(("dy", "code"), [({"std": 100}, 0), ({"mean": 1}, 3)])
def test_autograds_terms_may_underflow(judge, dy, code):
    case = {"op": "softmax_backward", "dtype": "f16", "shape": [2, 32000], "inputs": {"dy": dy}}
    result = judge("autograd", case, "", "--checks=exact", code=code).result()
    assert result["bound_share"] < 1
    assert code == 0 or "over 5% off" in result["reason"]


def test_a_softmax_may_round_the_argument_of_exp2(judge):
    case = {"op": "softmax", "dtype": "f16", "shape": [1024, 16], "inputs": {"x": {"std": 3}}}
    assert judge("exp2", case, "", "--checks=exact", code=0).result()["grade"] == "stepwise"


def test_attention_stays_within_the_range_of_v_at_any_scores(judge):
    case = ATTENTION | {"params": {"kv_len": 2}, "inputs": {"q": 64, "k": -64, "v": 1}}
    judge("right", case, code=0)
    judge("zeros", case, code=1)


def test_triage_takes_a_finding_of_the_whole(sb):
    plugin = ["--plugin", sb.write("k.py", KERNELS), "--kernel=k/high"]
    outcome = sb.reporting("triage", sb.cases(ATTENTION), *plugin, code=1, env=ENV)
    assert outcome.result(kernel="k/high")["findings"][0]["cause"] == "wrong_scale"
