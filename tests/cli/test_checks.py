"""The checks on related cases: at any size, and when a case requires them."""

# ruff: noqa: F811

import textwrap

import pytest
from own_kernels import SOFTMAX, VARIED, excuse, found, run  # noqa: F401

STALE_PRODUCTS = {
    "by_shape": "_once(x.shape, lambda: _product(x, w))",
    "by_address": "_once((x.shape, x.ctypes.data, w.ctypes.data), lambda: _product(x, w))",
    "by_x_alone": "_once(x.tobytes(), lambda: _product(x, w))",
    "by_weight_alone": "_once((x.shape, w.tobytes()), lambda: _product(x, w))",
    "weight_by_address": "_product(x, _once((x.shape, w.ctypes.data), w.copy))",
}


@pytest.mark.parametrize("sample_above", ["1e18", "1e5"])
@pytest.mark.parametrize("cache", [*STALE_PRODUCTS, None])
def test_a_stale_product_fails_at_a_large_size(run, cache, sample_above):
    source = f"""
        def matmul(t, p):
            x, w = t["x"], t["weight"]
            t["y"][...] = {STALE_PRODUCTS.get(cache, "_product(x, w)")}
    """
    case = {"op": "matmul", "shape": [200, 300], "params": {"n": 250}}
    env = {"SAMEBITS_SAMPLE_ABOVE": sample_above}
    result = run(source, case, "--checks=core,new_inputs", env=env, code=int(bool(cache))).result()
    assert "new_inputs" in result["checks"]
    causes = [(finding["check"], finding["cause"]) for finding in result["findings"]]
    assert causes == ([("new_inputs", "stale_state")] if cache else [])


@pytest.mark.parametrize("sample_above", ["1e18", "1e5"])
def test_one_stale_element_fails(run, sample_above):
    source = """
        def softmax(t, p):
            e = np.exp(t["x"].astype(np.float64))
            y = e / e.sum(tuple(p["dims"]), keepdims=True)
            y[211, 307] = _once(y.shape, y.copy)[211, 307]
            t["y"][...] = y
    """
    case = {"op": "softmax", "shape": [600, 600], "repeats": 2}
    env = {"SAMEBITS_SAMPLE_ABOVE": sample_above}
    result = run(source, case, "--checks=core,new_inputs", env=env, code=1).result()
    assert [(f["check"], f["elements"]) for f in result["findings"]] == [("new_inputs", 1)]


@pytest.mark.parametrize(
    ("dx", "code"),
    [
        ([2, 3, 0, 0], 0),
        ([0, 5, 0, 0], 0),
        ([0, 2, 3, 0], 0),
        ([0, 0, 3, 0], 1),
        ([2, 5, 0, 0], 1),
        ([0, 0, 0, 0], 1),
    ],
)
def test_just_one_nan_of_a_window_gets_its_gradient(sb, dx, code):
    """The third window holds one NaN, and its gradient is 0."""
    case = {
        "op": "max_pool_backward",
        "shape": [1, 1, 4],
        "params": {"kernel": [2], "stride": 1},
        "inputs": {"x": {"values": ["nan", "nan", "nan", 1]}, "dy": {"values": [2, 3, 0]}},
        "observed": {"dx": {"values": dx}},
    }
    result = sb.run(sb.cases(case), "--backend=cpu", code=code).result(kernel="observed/default")
    messages = [finding["message"] for finding in result["findings"]]
    expected = f"3 elements may share a total of 5 in any way, but they add up to {sum(dx)}"
    assert messages == [expected] * code


def test_a_remembered_denominator_fails_though_the_output_moves(run):
    source = """
        def softmax(t, p):
            e = np.exp(t["x"].astype(np.float64))
            dims = tuple(p["dims"])
            t["y"][...] = e / _once((e.shape, dims), lambda: e.sum(dims, keepdims=True))
    """
    result = run(source, {"op": "softmax", "shape": [64, 4096]}, code=1).result()
    assert found(result) == [("wrong", "new_inputs")]


@pytest.mark.parametrize(("key", "code"), [("x.tobytes() + dy.tobytes()", 0), ("dy.tobytes()", 1)])
def test_saved_tensors_follow_the_new_inputs(run, key, code):
    source = f"""
        def softmax_backward(t, p):
            x, y, dy = (t[name].astype(np.float64) for name in ("x", "y", "dy"))
            t["dx"][...] = _once({key}, lambda: y * (dy - (y * dy).sum(-1, keepdims=True)))
    """
    run(source, {"op": "softmax_backward", "shape": [200, 200]}, "--checks=new_inputs", code=code)


def test_an_output_with_no_reason_to_move_is_not_called_stale(run):
    """No gradient depends on the bias, and this kernel is inexact just when that changes."""
    source = """
        def layer_norm_backward(t, p):
            x, dy = t["x"].astype(np.float64), t["dy"].astype(np.float64)
            rstd = 1 / np.sqrt(x.var(1, keepdims=True) + p["eps"])
            z, g = (x - x.mean(1, keepdims=True)) * rstd, dy * t["weight"]
            mean = lambda a: a.mean(1, keepdims=True)
            t["dx"][...] = rstd * (g - mean(g) - z * mean(g * z))
            t["dweight"][...] = (dy * z).sum(0)
            t["dbias"][...] = dy.sum(0) + ((dy == 1).all() and not (x == 1).all()) * 1e-3
    """
    case = {"op": "layer_norm_backward", "shape": [8, 64], "inputs": {"x": 1, "dy": 1}}
    run(source, case, "--checks=new_inputs", code=0)


def test_a_result_remembered_without_its_parameters_fails_at_a_large_size(run):
    source = """
        def rms_norm(t, p):
            x = t["x"].astype(np.float64)
            norm = lambda: x / np.sqrt((x * x).mean(-1, keepdims=True) + p["eps"]) * t["weight"]
            t["y"][...] = _once((x.shape, x.tobytes(), t["weight"].tobytes()), norm)
    """
    case = {"op": "rms_norm", "shape": [200, 200], "inputs": {"x": {"fill": "normal", "std": 0.1}}}
    assert found(run(source, case, code=1).result()) == [("wrong", "effects")]


EPS = {
    "p['eps']": 0,
    "p['eps'] if p['eps'] == 1e-5 else _decline()": 0,
    "1e-5": 1,
    "_once(x.shape, lambda: p['eps'])": 1,
}


@pytest.mark.parametrize(("rows", "noise"), [(4, 0), (64, 0), (600, 0), (4, 1e-7), (600, 1e-7)])
@pytest.mark.parametrize("eps", EPS)
def test_an_ignored_parameter_gets_one_verdict_at_any_size(run, rows, noise, eps):
    source = f"""
        PROMISES = {{"layer_norm": {[] if noise else ["run_to_run"]}}}
        def layer_norm(t, p):
            x, d = t["x"].astype(np.float64), tuple(p["dims"])
            z = (x - x.mean(d, keepdims=True)) / np.sqrt(x.var(d, keepdims=True) + ({eps}))
            t["y"][...] = (z * t["weight"] + t["bias"]) * (1 + np.random.rand() * {noise})
    """
    result = run(source, {"op": "layer_norm", "shape": [rows, 768]}, code=EPS[eps]).result()
    assert found(result) == [VARIED] * bool(noise) + [("wrong", "effects")] * EPS[eps]


def test_an_excused_error_for_one_parameter_hides_no_other(sb, run):
    source = """
        def attention(t, p):
            assert not p["causal"]
            q, k, v = (t[name].astype(np.float64) for name in "qkv")
            e = np.exp(q @ k.swapaxes(2, 3) / 2 + t.get("bias", 0))
            t["y"][...] = e / e.sum(-1, keepdims=True) @ v
    """
    case = {"op": "attention", "shape": [1, 1, 8, 4]}
    result = run(source, case, *excuse(sb, kind="error"), code=1).result()
    assert found(result) == [("error", None), ("wrong", "effects")]


def test_a_stale_dropout_fails_with_its_own_generator(run):
    source = """
        def dropout(t, p):
            kept = np.random.default_rng([p["seed"], p["offset"]]).random(t["x"].shape) >= 0.5
            x = t["x"] if (t["x"] == 1).all() else _once(t["x"].shape, t["x"].copy)
            t["y"][...] = np.where(kept, 2 * x, 0)
    """
    result = run(source, {"op": "dropout", "shape": [8, 64]}, code=1).result()
    assert found(result) == [("wrong", "new_inputs")]


def test_one_term_dropped_from_one_sum_of_a_large_case_fails(run):
    source = """
        def reduce(t, p):
            t["y"].flat = t["x"].sum(1, dtype=np.float64)
            t["y"].flat[17] -= t["x"][17, 0]
    """
    case = {"op": "reduce", "shape": [33, 2**18], "params": {"dims": [1]}, "repeats": 1}
    case["inputs"] = {"x": 0}
    assert found(run(source, case, "--checks=exact", code=1).result()) == [("wrong", "exact")]


def switching_at(condition):
    return f"""
        PROMISES = {{"matmul": ["batch_invariant"]}}

        def matmul(t, p):
            n = len(t["x"])
            y = np.stack([_product(row, t["weight"]) for row in t["x"]]).astype(np.float32)
            t["y"][...] = np.nextafter(y, 0) if {condition} else y
    """


@pytest.mark.parametrize(
    ("rows", "switch"),
    [(100, 3), (100, 13), (100, 17), (100, 31), (100, 65), (100, 101), (1, 2), (1, 16), (4, 257)],
)
def test_a_method_for_one_batch_size_is_found(run, rows, switch):
    case = {"op": "matmul", "shape": [rows, 40], "params": {"n": 8}}
    [finding] = run(switching_at(f"n == {switch}"), case, code=1).result()["findings"]
    assert (finding["kind"], finding["shape"]) == ("batch_variant", [switch, 40])


@pytest.mark.parametrize(("condition", "code"), [("n == 5", 1), ("False", 0)])
def test_a_large_weight_spares_no_batch_size(run, condition, code):
    case = {"op": "matmul", "shape": [2, 1100], "params": {"n": 1000}, "repeats": 1}
    source = switching_at(condition).replace('_product(row, t["weight"])', "row @ t['weight']")
    assert run(source, case, "--checks=batch", code=code).result()["batch_invariant"] == (not code)


def test_a_declined_batch_size_does_not_end_the_check(run):
    declining = """
        def PREPARE(plan):
            if plan.tensors["x"].shape[0] % 4:
                raise NotImplementedError("only whole tiles")
    """
    source = textwrap.dedent(switching_at("n == 12")) + textwrap.dedent(declining)
    case = {"op": "matmul", "shape": [32, 40], "params": {"n": 8}}
    assert found(run(source, case, code=1).result()) == [("batch_variant", "batch")]


@pytest.mark.parametrize("shape", [[4, 4], [64, 64]])
@pytest.mark.parametrize(
    ("draws", "causes"),
    [
        ("np.random.default_rng([seed, offset]).random(n)", []),
        ("np.random.Generator(np.random.Philox(seed).advance(offset // 4)).random(n)", []),
        ("np.random.default_rng(seed).random(n) if offset == 0 else _decline()", []),
        ("np.random.default_rng(seed).random(n)", ["rng_offset"]),
        ("np.random.default_rng(offset).random(n)", ["rng_seed"]),
    ],
)
def test_another_offset_or_seed_gives_another_mask(run, shape, draws, causes):
    source = f"""
        def dropout(t, p):
            seed, offset, n = p["seed"], p["offset"], t["x"].size
            t["y"][...] = np.where(({draws}).reshape(t["x"].shape) >= 0.5, 2 * t["x"], 0)
    """
    result = run(source, {"op": "dropout", "shape": shape}, code=len(causes)).result()
    assert [finding["cause"] for finding in result["findings"]] == causes
    assert "dropout_contract" in result["checks"]


@pytest.mark.parametrize(("shape", "p"), [([16, 32], 0.5), ([64, 256], 0.5), ([64, 256], 0.02)])
@pytest.mark.parametrize(
    ("stream", "causes"),
    [
        ("PCG64(seed).advance(offset)", []),
        ("PCG64(seed).advance(offset * 4)", []),
        ("Philox(seed).advance(offset // 4)", []),
        ("PCG64(seed).advance(offset // 4)", ["rng_offset"]),
        ("PCG64(seed).advance(2**40 - offset // 4)", ["rng_offset"]),
        ("PCG64(0).advance(seed + offset)", ["rng_seed"]),
    ],
)
def test_draws_that_come_again_at_a_shift_are_found(run, shape, p, stream, causes):
    source = f"""
        def dropout(t, p):
            seed, offset = p["seed"], p["offset"]
            kept = np.random.Generator(np.random.{stream}).random(t["x"].shape) >= p["p"]
            t["y"][...] = np.where(kept, t["x"].astype(np.float64) / (1 - p["p"]), 0)
    """
    case = {"op": "dropout", "shape": shape, "params": {"p": p}}
    findings = run(source, case, code=len(causes)).result()["findings"]
    assert [finding["cause"] for finding in findings] == causes


@pytest.mark.parametrize(("key", "later"), [("p['offset']", []), ("0", ["rng_offset"])])
def test_an_excused_keep_rate_hides_no_ignored_offset(sb, run, key, later):
    source = f"""
        def dropout(t, p):
            kept = np.random.default_rng([p["seed"], {key}]).random(t["x"].shape) >= 0.4
            t["y"][...] = np.where(kept, 2 * t["x"], 0)
    """
    case = {"op": "dropout", "shape": [64, 64]}
    result = run(source, case, *excuse(sb, cause="rng_rate"), code=len(later)).result()
    assert [finding["cause"] for finding in result["findings"]] == ["rng_rate", *later]


FLICKERING = """
    calls = 0
    def softmax(t, p):
        global calls
        calls += 1
        t["y"][...] = _softmax(t["x"], p) * (1 + calls % 3 * 1e-7)
"""


@pytest.mark.parametrize("promise", ["batch_invariant", "portable"])
@pytest.mark.parametrize("required", [False, True])
def test_a_stronger_promise_includes_run_to_run(run, promise, required):
    source = textwrap.dedent(FLICKERING) + f"PROMISES = {{'softmax': {[promise] * (not required)}}}"
    result = run(source, SOFTMAX | {"require": [promise] * required}, code=1).result()
    assert result["promises"] == ["run_to_run", promise]
    assert found(result)[0] == ("nondeterministic", None)
    assert "known" not in result["findings"][0]


MINDS_BATCH = """
    def softmax(t, p):
        t["y"][...] = _softmax(t["x"], p) * (1 + (len(t["x"]) == 3) * 2e-7)
"""


@pytest.mark.parametrize(
    ("source", "promise", "option", "kind"),
    [
        (MINDS_BATCH, "batch_invariant", "--checks=core", "batch_variant"),
        (MINDS_BATCH, "portable", "--checks=core", "not_portable"),
        (FLICKERING, "run_to_run", "--repeat=1", "nondeterministic"),
    ],
)
def test_no_option_drops_a_required_promise(run, source, promise, option, kind):
    run(source, SOFTMAX, option, code=0)
    assert run(source, SOFTMAX | {"require": [promise]}, option, code=1).kinds() == [kind]


def test_the_cpu_kernel_runs_a_sampled_case_whole_to_keep_a_requirement(sb):
    case = {"op": "softmax", "shape": [600, 600], "require": ["batch_invariant"]}
    env = {"SAMEBITS_SAMPLE_ABOVE": "1e5"}
    result = sb.run(sb.cases(case), "--backend=cpu", env=env, code=0).result()
    assert {"repeats", "batch"} <= set(result["checks"])


def test_portable_bits_are_compared_between_the_samples(sb, plugin):
    case = {"op": "softmax", "shape": [600, 600], "repeats": 1}
    env = {"CPU_MODULE": str(sb.program.parent / "kernels/cpu/cpu.so")}
    env["SAMEBITS_SAMPLE_ABOVE"] = "1e5"
    args = ["--plugin", plugin("spoiled"), "--kernel=spoiled/middle_bit", "--checks=portable"]
    assert sb.run(sb.cases(case), *args, env=env, code=1).kinds() == ["not_portable"]


def test_a_large_philox_mask_has_to_follow_the_offset(sb, plugin):
    env = {"CPU_MODULE": str(sb.program.parent / "kernels/cpu/cpu.so")}
    args = ["--plugin", plugin("spoiled"), "--kernel=spoiled/no_offset"]
    result = sb.run(
        sb.cases({"op": "dropout", "shape": [600, 600], "repeats": 1}), *args, env=env, code=1
    ).result()
    assert {finding["cause"] for finding in result["findings"]} == {"rng_offset"}


def test_related_cases_follow_repeats_that_ran_out_of_time(run):
    case = SOFTMAX | {"require": ["batch_invariant"]}
    result = run(MINDS_BATCH, case, "--repeat", 10**7, "--timeout", 2, code=1).result()
    assert result["runs"] < result["runs_wanted"]
    assert found(result) == [("batch_variant", "batch")]


def test_many_slow_batches_are_no_hang(run):
    source = """
        import time
        def softmax(t, p):
            time.sleep(0.1)
            t["y"][...] = _softmax(t["x"], p)
    """
    case = SOFTMAX | {"require": ["batch_invariant"]}
    assert run(source, case, "--timeout", 2, code=0).result()["seconds"] > 2


ONE_BATCH_SIZE = """
    def softmax(t, p):
        if len(t["x"]) != 4:
            raise NotImplementedError
        t["y"][...] = _softmax(t["x"], p) * SCALE
"""


@pytest.mark.parametrize(
    ("scale", "excused", "status"),
    [(1, False, "unsupported"), (1.01, True, "unsupported"), (1.01, False, "fail")],
)
def test_a_requirement_that_cannot_be_checked_is_no_pass(sb, run, scale, excused, status):
    case = SOFTMAX | {"require": ["batch_invariant"]}
    source = ONE_BATCH_SIZE.replace("SCALE", str(scale))
    outcome = run(source, case, *(excuse(sb) if excused else []), code=1 if status == "fail" else 3)
    assert outcome.result()["status"] == status
    if status == "unsupported":
        assert "declines every other batch size" in outcome.result()["reason"]


@pytest.mark.parametrize(
    ("rows", "args", "unchecked"),
    [("!= 4", [], ["batch_invariant"]), ("> 4", [], None), ("!= 4", ["--checks=core"], None)],
)
def test_a_promise_that_could_not_be_checked_is_named(run, rows, args, unchecked):
    source = textwrap.dedent(ONE_BATCH_SIZE).replace("SCALE", "1").replace("!= 4", rows)
    source += "PROMISES = {'softmax': ['batch_invariant']}"
    assert run(source, SOFTMAX, *args, code=0).result().get("unchecked_promises") == unchecked


@pytest.mark.parametrize(
    ("fields", "kernel"),
    [
        ({"op": "reduce", "shape": [8]}, "cpu/scalar"),
        (
            {"op": "softmax", "shape": [2, 1], "observed": {"y": {"values": [1, 1]}}},
            "observed/default",
        ),
    ],
)
def test_batch_invariance_needs_rows_and_a_kernel(sb, fields, kernel):
    path = sb.cases(fields | {"require": ["batch_invariant"]})
    result = sb.run(path, "--backend=cpu", code=3).result(kernel=kernel)
    assert result["status"] == "unsupported"
    assert "requires batch_invariant, which cannot be checked" in result["reason"]
