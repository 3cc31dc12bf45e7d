"""samebits.check on NumPy arrays, in this process. tests/torch has the other libraries."""

import ctypes
import gc
import itertools
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import pytest
import samebits

from tests.cli.conftest import PROGRAM, ROOT

np = pytest.importorskip("numpy")
# A library that is built with sanitizers cannot be loaded into this interpreter.
pytestmark = pytest.mark.slow


def normal(*shape, dtype="float32"):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


X, W = normal(8, 48), normal(48)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def rms_norm(x, weight, eps=1e-6):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * weight


def twice(x):
    return x + x


def failure(*args, **options):
    with pytest.raises(samebits.Failure) as caught:
        samebits.check(*args, **options)
    return caught.value


def found(*args, **options):
    finding = failure(*args, **options).findings[0]
    return finding["kind"], finding["cause"]


def elements_at(array, first, count):
    """Elements by their distance from the array's first, whether or not they belong to it."""
    memory = (ctypes.c_char * (count * array.itemsize)).from_address
    return np.frombuffer(memory(array.ctypes.data + first * array.itemsize), array.dtype)


def test_an_honest_kernel_passes_every_check():
    result = samebits.check(rms_norm, (X, W), {"eps": 1e-5}, reference=rms_norm, batch=(0, None))
    assert (result.grade, result.batch_invariant, result.runs) == ("wide", True, 100)
    assert set(result.checks) >= {"repeats", "memory", "new_inputs", "special_values", "batch"}


def test_a_failure_shows_the_worst_element_and_a_smaller_input():
    def kernel(x, weight):
        y = rms_norm(x, weight)
        y[:, 40] *= 1.01
        return y

    error = failure(kernel, (X, W), reference=rms_norm)
    lines = str(error).splitlines()
    assert lines[0] == "kernel fails on x: float32[8, 48], weight: float32[48]"
    assert lines[1].startswith("  wrong out: 8 of 384 elements are wrong")
    assert lines[2].startswith("    worst out[") and ", 40] = " in lines[2]
    assert "absolute error" in lines[3] and lines[3].endswith("relative error 0.01")
    assert lines[-1].startswith("  a smaller input fails too: x[")
    args, kwargs = error.smaller
    assert [array.shape for array in args] == [(1, 48), (48,)] and kwargs == {}
    assert failure(kernel, args, reference=rms_norm).findings[0]["elements"] == 1
    assert pickle.loads(pickle.dumps(error)).findings == error.findings


def unwritten(x):
    y = np.empty_like(x)
    y[:, :40] = twice(x[:, :40])
    return y


def overrunning(x):
    y = twice(x)
    elements_at(y, y.size, 2)[:] = 1
    return y


def writing_past_its_input(x):
    elements_at(x, x.size, 1)[:] = 1
    return twice(x)


def overreading(x):
    return twice(x) + 0 * elements_at(x, x.size, 1)


def reading_scratch(x):
    return twice(x) + 0 * np.empty(48, x.dtype)


def address_dependent(x):
    return twice(x) + (x.ctypes.data >> 8 & 1)


def cached_by_address():
    cache = {}
    return lambda x: cache.setdefault(x.ctypes.data, twice(x))


def cached_by_shape():
    cache = {}
    return lambda x: cache.setdefault(x.shape, twice(x))


def flaky():
    calls = itertools.count()
    return lambda x: twice(x) + (next(calls) % 29 == 28)


@pytest.mark.parametrize("reference", [twice, None])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: unwritten, ("unwritten", "dropped_tail")),
        (lambda: overrunning, ("out_of_bounds", "overrun")),
        (lambda: writing_past_its_input, ("out_of_bounds", "overrun")),
        (lambda: overreading, ("nondeterministic", "overread")),
        (lambda: reading_scratch, ("nondeterministic", "uninitialized_read")),
        (lambda: address_dependent, ("nondeterministic", "address_dependent")),
        (cached_by_address, ("wrong", "stale_state")),
        (cached_by_shape, ("wrong", "stale_state")),
        (flaky, ("nondeterministic", "race")),
    ],
)
def test_faults_that_need_no_reference(make, expected, reference):
    assert found(make(), (X,), reference=reference) == expected


def test_a_kernel_may_change_only_what_the_reference_changes():
    def kernel(x):
        x += x
        return x

    assert found(kernel, (X,), reference=twice)[0] == "input_changed"
    before = X.copy()
    assert samebits.check(kernel, (X,), reference=kernel).grade == "wide"
    assert samebits.check(lambda x: kernel(x).fill, (X,), reference=kernel).grade == "wide"
    assert samebits.check(kernel, (X,), reference=lambda x: kernel(x).fill).grade == "wide"
    assert samebits.check(lambda x: kernel(x).fill, (X,)).grade is None
    assert failure(lambda x: None, (X,), reference=kernel).findings[0]["tensor"] == "new_x"
    assert (before == X).all()


def test_the_very_first_call_is_judged():
    calls = itertools.count()
    assert found(lambda x: twice(x) + (next(calls) == 0), (X,), reference=twice)[1] == "stale_state"


def test_special_values_find_what_normal_draws_do_not():
    def naive(x):
        with np.errstate(all="ignore"):
            return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    error = failure(naive, (X,), reference=softmax)
    assert "with x times 2**" in str(error) and error.findings[0]["cause"] == "overflow"
    assert samebits.check(naive, (X,), reference=softmax, special_values=False).grade == "wide"
    assert samebits.check(naive, (X,), reference=naive).grade == "wide"
    half = (X.astype("float16"), W.astype("float16"))

    def with_eps(eps):
        return lambda x, w: rms_norm(x.astype("float32"), w, eps).astype("float16")

    finding = failure(with_eps(1e-5), half, reference=with_eps(1e-6)).findings[0]
    assert finding["check"] == "special_values"


@pytest.mark.parametrize("mistake", [lambda weight: 1, np.flip])
def test_a_weight_of_ones_hides_nothing(mistake):
    args = X, np.ones_like(W)
    assert samebits.check(rms_norm, args, reference=rms_norm).grade == "wide"
    error = failure(lambda x, weight: rms_norm(x, mistake(weight)), args, reference=rms_norm)
    assert error.findings[0]["check"] == "new_inputs"


def tabled():
    half = np.cos(np.arange(8)[:, None] * 0.7 ** np.arange(24)).astype("float32")
    return np.concatenate([half, half], 1)


# Each kernel agrees with its reference only on inputs like those that it is given.
DOMAINS = {
    "probabilities": (lambda p: p, lambda p: p / p.sum(-1, keepdims=True), (softmax(X),)),
    "unit": (lambda u: u, lambda u: rms_norm(u, 1, 0), (rms_norm(X, 1, 0),)),
    "positive": (lambda x: np.sqrt(x), lambda x: np.sqrt(abs(x)), (abs(X),)),
    "bounded": (lambda x: x + 0, lambda x: np.clip(x, -1, 1), (np.sin(100 * X),)),
    "triangle": (lambda a: np.tril(a) * 2, twice, (np.tril(normal(16, 16)),)),
    "table": (lambda x, c: x * np.tile(c[:, :24], 2), lambda x, c: x * c, (X, tabled())),
    "sorted": (lambda x: x[-1] + x, lambda x: x.max() + x, (np.sort(W),)),
    "labels": (lambda x, i: x[i], lambda x, i: x[i], (X, np.array([7, 0, 3, 3, 1, 2, 5]))),
    "saved": (lambda x, top: x - top, lambda x, _: x - x.max(0), (X, X.max(0))),
}


@pytest.mark.parametrize("name", DOMAINS)
def test_derived_inputs_stay_in_the_domain(name):
    kernel, reference, args = DOMAINS[name]
    assert samebits.check(kernel, args, reference=reference).grade == "wide"


LAYOUTS = {
    "transposed": X.T,
    "sliced": X[1::2, 3:40:3],
    "expanded": np.broadcast_to(W, (5, 48)),
    "reversed": X[::-1, ::-1],
    "scalar": np.array(1.5, "float32"),
    "empty": X[:0],
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_kernel_gets_the_arguments_own_strides(name):
    given, seen = LAYOUTS[name], set()

    def kernel(x):
        seen.add((x.shape, x.strides if x.size else given.strides))
        return twice(x)

    samebits.check(kernel, (given,), reference=twice)
    assert seen == {(given.shape, given.strides)}


def test_other_batches_keep_the_layout():
    def kernel(x, weight):
        assert x.flags.f_contiguous and weight.flags.f_contiguous
        return x * weight.sum(0)

    args = (np.asfortranarray(X), np.asfortranarray(normal(3, 48)))
    result = samebits.check(kernel, args, batch=(0, None), require=["batch_invariant"])
    assert result.report["batches"] > 20


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "uint16", "int32", "uint32", "int64"])
def test_integers_are_exact(dtype):
    given = (np.arange(-24, 24) * 37).astype(dtype)
    assert samebits.check(lambda i: ~i, (given,), reference=lambda i: ~i).grade == "wide"
    assert found(lambda i: i, (given,), reference=lambda i: ~i)[0] == "wrong"


def test_nested_arguments_and_results():
    def reference(pair, scale, *, options):
        return {"sum": pair[0] + pair[1], "parts": (options["w"] * scale, None, pair[0].sum())}

    def kernel(pair, scale, *, options):
        assert pair[0] is pair[1] and options["mode"] == "fast"
        return dict(reversed(reference(pair, scale, options=options).items()))

    call = ([X, X], 3), {"options": {"w": W, "mode": "fast"}}
    digests = samebits.check(kernel, *call, reference=reference).report["digests"]
    assert list(digests) == ["out_sum", "out_parts_0", "out_parts_2"]


def test_aliased_arguments():
    def add_into(out, x):
        out += x.reshape(out.shape)

    assert samebits.check(add_into, (X, X.ravel()), reference=add_into).grade == "wide"
    assert samebits.check(add_into, (X[:, :24], X[:, 24:]), reference=add_into).grade == "wide"
    with pytest.raises(ValueError, match="out is changed in place, and overlaps x"):
        samebits.check(add_into, (X[1:], X[:-1]), reference=add_into)


def test_batch_invariance_is_measured_or_demanded():
    def total(x):
        return x.sum(-1)

    def kernel(x):
        return total(x) if len(x) > 2 else x[:, ::-1].cumsum(-1)[:, -1]

    assert samebits.check(kernel, (X,), reference=total, batch=0).batch_invariant is False
    assert found(kernel, (X,), batch=0, require=["batch_invariant"])[0] == "batch_variant"
    wrong = failure(lambda x: total(x) + (len(x) == 17), (X,), reference=total, batch=0)
    assert "in a batch of 17" in str(wrong)
    flat = samebits.check(lambda x: twice(x).ravel(), (X,), batch={"x": 0})
    assert flat.batch_invariant is True


def test_a_kernel_may_take_only_its_own_shape():
    def kernel(x):
        assert len(x) == 8
        return twice(x)

    assert samebits.check(kernel, (X,), reference=twice, batch=0).batch_invariant is None
    with pytest.raises(samebits.Incomplete, match="batch_invariant"):
        samebits.check(kernel, (X,), reference=twice, batch=0, require="batch_invariant")


@pytest.mark.parametrize("reference", [lambda x: x.sum(-1), None])
def test_sums_in_any_order_have_to_be_declared(reference):
    def kernel(x):
        return x[:, np.random.permutation(48)].sum(-1)

    assert "promises=[]" in str(failure(kernel, (X,), reference=reference))
    assert samebits.check(kernel, (X,), reference=reference, promises=[]).runs == 100


def test_coarser_arithmetic_has_to_be_declared():
    def tf32(a):
        return ((a.view("uint32") + 0x1000) & 0xFFFFE000).view("float32")

    call = (lambda a, b: tf32(a) @ tf32(b), (X, normal(48, 16)))
    assert found(*call, reference=np.matmul) == ("wrong", "low_precision")
    message = str(failure(*call, reference=np.matmul))
    assert "matches the reference with its inputs rounded" in message
    assert 'precision=["tf32"]' in message
    assert samebits.check(*call, reference=np.matmul, precision=["tf32"]).grade
    call = (lambda x: x.cumsum(-1)[:, -1], (normal(64, 256, dtype="float16"),))
    assert "accumulator=" in str(failure(*call, reference=lambda x: x.sum(-1)))
    assert samebits.check(*call, reference=lambda x: x.sum(-1), accumulator="f16").grade == "narrow"


def raises(x):
    raise RuntimeError("no such tile")


@pytest.mark.parametrize(
    ("kernel", "args", "options", "message"),
    [
        (twice, (X,), {"reference": raises}, "reference raises raised RuntimeError: no such tile"),
        (twice, (X,), {"reference": np.transpose}, r"twice returns float32\[8, 48\], but the ref"),
        (twice, (X,), {"reference": lambda x: x + np.random.rand()}, "is random"),
        (twice, (X,), {"reference": lambda x: x + np.random.default_rng().random()}, "is random"),
        (twice, (X,), {"reference": lambda x: None}, "returned no array"),
        (twice, (X,), {"reference": X}, "reference must be a function"),
        (print, (X[0, :1],), {"reference": twice}, "the kernel print returns no array"),
        (print, (X[0, :1],), {}, "the kernel print returns no array"),
        (lambda x: x.astype("float16"), (X,), {"reference": abs}, "returns float16 where"),
        (twice, X, {}, r"write \(x,\)"),
        (twice, (3,), {}, "hold no PyTorch, NumPy"),
        (twice, (X * 1j,), {}, "x has the dtype complex64"),
        (twice, (X,), {"batch": 2}, "gives x the dim 2"),
        (twice, (X,), {"batch": (0, 0)}, "an entry for each of the 1 arguments"),
        (rms_norm, (X, W), {"batch": 0}, "8 in x, 48 in weight"),
        (twice, (X,), {"require": ["batch_invariant"]}, "needs batch"),
        (twice, (X,), {"require": ["batch-invariant"]}, "did you mean 'batch_invariant'"),
        (twice, (X,), {"repeats": 0}, "repeats must be"),
        (lambda *xs: xs[0], list(normal(21, 4)), {}, "a check may have 20"),
    ],
)
def test_bad_input_says_what_to_do(kernel, args, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        samebits.check(kernel, args, **options)


@pytest.mark.parametrize("reference", [twice, None])
def test_a_kernel_that_raises_fails_with_its_own_traceback(reference):
    error = failure(raises, (X,), reference=reference)
    assert "error: RuntimeError: no such tile" in str(error)
    assert error.__cause__.__traceback__.tb_frame.f_code is raises.__code__


def test_a_check_that_could_not_have_failed_is_incomplete():
    def cancelling(x):
        return (x + np.float32(1e9)) - np.float32(1e9)

    with pytest.raises(samebits.Incomplete, match="cannot be judged"):
        samebits.check(cancelling, (X,), reference=cancelling)
    for given in (0 * X, np.nan * X, np.arange(8) + 2**60):
        with pytest.raises(samebits.Incomplete, match="was not judged"):
            samebits.check(lambda x: twice(x) + x // 2**60, (given,), reference=twice)


@pytest.mark.parametrize("kernel", [np.ones_like, np.isnan, lambda x: np.sort(np.sign(x), None)])
def test_a_result_that_new_inputs_leave_as_it_was_need_not_be_stale(kernel):
    assert "new_inputs" in samebits.check(kernel, (X,)).checks
    assert "new_inputs" in samebits.check(np.sort, (abs(W),)).checks


def test_the_process_is_left_as_it_was():
    libm, upward = ctypes.CDLL("libm.so.6"), 0x800 if os.uname().machine == "x86_64" else 0x400000

    def state():
        handler = signal.getsignal(signal.SIGINT)
        return random.getstate(), np.random.get_state()[2], handler, sys.unraisablehook

    def kernel(x):
        random.random(), np.random.rand()
        return twice(x)

    given = X.copy()
    alive, before = weakref.ref(given), state()
    libm.fesetround(upward)
    gc.disable()
    try:
        samebits.check(kernel, (given,), reference=twice)
        del given
        assert (libm.fegetround(), alive()) == (upward, None)
    finally:
        libm.fesetround(0)
        gc.enable()
    assert state() == before


def test_ctrl_c_ends_a_check_at_any_point():
    for delay in (0.01, 0.02, 0.03, 0.05):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
            samebits.check(twice, (normal(64, 1024),), reference=twice, repeats=1_000_000)
    assert samebits.check(twice, (X,), reference=twice).grade == "wide"


def test_a_forked_child_can_make_checks():
    samebits.check(twice, (X,))
    child = multiprocessing.get_context("fork").Process(target=samebits.check, args=(twice, (X,)))
    child.daemon = True
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_checks_leak_no_memory():
    def resident_pages_after(checks):
        for _ in range(checks):
            samebits.check(twice, (normal(16, 1024),), reference=twice, repeats=2)
        gc.collect()
        return int(Path("/proc/self/statm").read_text().split()[1])

    before = resident_pages_after(15)
    assert resident_pages_after(50) - before < 400  # an input alone takes 16 pages


def test_pytest_shows_none_of_our_frames(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import numpy, samebits\n"
        "def test_mine():\n"
        "    samebits.check(lambda x: x + 1, (numpy.arange(9.0),), reference=lambda x: x + 2)\n"
        "def test_bad_reference():\n"
        "    samebits.check(abs, (numpy.arange(9.0),), reference=lambda x: 1 / 0)\n"
        "def test_other_shape():\n"
        "    samebits.check(abs, (numpy.arange(9.0),), reference=lambda x: x[1:])\n"
    )
    env = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "SAMEBITS": str(PROGRAM)}
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert "samebits.Failure: <lambda> fails on x: float64[9]" in done.stdout
    assert "ZeroDivisionError" in done.stdout and "the same shapes" in done.stdout
    assert "python/samebits" not in done.stdout


WIDE = normal(16, 1000)


def standardised(x, ddof=0):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True, ddof=ddof))


def padded_softmax(x):
    return softmax(np.pad(3 * x, [(0, 0), (0, 24)]))[:, :1000]


@pytest.mark.parametrize(
    ("kernel", "reference", "seen"),
    [
        (padded_softmax, lambda x: softmax(3 * x), "more rows are each off by a factor"),
        (lambda x: standardised(x, 1), standardised, "0.9995 times the truth"),
        (lambda x: np.tanh(x + 0.04473 * x**3), lambda x: np.tanh(x + 0.044715 * x**3), "formula"),
        (lambda x: np.hstack([x[:, :512], -x[:, 512:]]), lambda x: x + 0, "right up to index 511"),
        (lambda x: 0 * x, np.tanh, "out is all zeros"),
    ],
)
def test_a_result_that_no_mistake_reproduces_is_only_described(kernel, reference, seen):
    finding = failure(kernel, (WIDE,), reference=reference).findings[0]
    assert finding["cause"] == "unknown"
    assert seen in finding["explanation"]
    assert "advice" not in finding


def test_rounding_is_named_from_the_results_own_bits():
    def cut(x):
        exact = x.astype("float32") * np.float32(1.1)
        return (exact.view("uint32") & 0xFFFFE000).view("float32").astype("float16")

    finding = failure(
        cut, (WIDE.astype("float16"),), reference=lambda x: x * 1.1, require="wide"
    ).findings[0]
    assert (finding["cause"], finding["model"]) == ("low_precision", "truncated_results")
    finding = failure(
        lambda x: np.tanh(x).astype("float16").astype("float32"), (WIDE,), reference=np.tanh
    ).findings[0]
    assert (finding["cause"], finding["model"]) == ("low_precision", "narrow_results")
    assert "tf32" not in finding["traits"]["meets"]


def test_tf32_is_advised_only_if_declaring_it_would_pass():
    def tf32(a):
        return (a.view("uint32") & 0xFFFFE000).view("float32")

    def reference(a, b):
        return np.tanh(a) @ b

    args = (X, normal(48, 16))
    advised = failure(lambda a, b: tf32(np.tanh(a)) @ tf32(b), args, reference=reference)
    assert 'precision=["tf32"]' in str(advised)
    assert "tf32" not in str(failure(lambda a, b: np.tanh(1.1 * a) @ b, args, reference=reference))
