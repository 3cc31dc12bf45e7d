"""Bounds that are derived from NumPy references, which must need no PyTorch."""

import random
import sys

import numpy as np
import pytest

# The judge is loaded into this interpreter, which a build with sanitizers cannot be.
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def judge():
    from tests.bounds import judge

    return judge


@pytest.fixture(scope="module")
def derive(judge):
    from samebits import _reference

    return _reference


def draw(*shape, dtype="f2", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def softmax(x):
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True, dtype="f4").astype(x.dtype)


def layer_norm(x):
    h = np.asarray(x, dtype=np.float32)
    return (h - np.mean(h, -1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)


def attention(x):
    q, k, v = np.split(x.astype("f4").reshape(2, 8, 48), 3, axis=-1)
    scores = np.einsum("...qd,...kd", q, k).swapaxes(-1, -2) / np.sqrt(16)
    scores = np.where(np.tril(np.ones((8, 8), bool)), scores, -np.inf)
    return softmax(scores) @ v


def rotary(x):
    angles = np.outer(np.arange(len(x)) * 100, 1e4 ** -np.linspace(0, 1, 24))
    y = np.empty_like(x)
    y[:, 0::2] = x[:, 0::2] * np.cos(angles) - x[:, 1::2] * np.sin(angles)
    y[:, 1::2] = x[:, 0::2] * np.sin(angles) + x[:, 1::2] * np.cos(angles)
    return y


def by_rows(x):
    y = np.zeros(x.shape, np.float32)
    for i, row in enumerate(x.astype("f4")):
        y[i] += row / float(np.linalg.norm(row))
    np.add.at(y, [0, 0, 3], x[:3])
    return y


def routing(x):
    weights = softmax(x)
    chosen = np.argsort(-weights, axis=-1)[:, :4]
    dense = np.zeros_like(x)
    np.put_along_axis(dense, chosen, np.take_along_axis(weights, chosen, -1), -1)
    return dense


def top_sum(x):
    return np.take_along_axis(x.astype("f4"), np.argpartition(-x, 4)[:, :4], -1).sum(-1)


def quantised(x):
    scale = np.abs(x).max(-1, keepdims=True) / 7
    codes = (np.clip(np.round(x / scale), -7, 7) + 8).astype(np.uint8)
    packed = codes[:, ::2] | codes[:, 1::2] << 4
    return (np.stack([packed & 15, packed >> 4], -1).reshape(x.shape).astype(np.int8) - 8) * scale


def windows(x):
    padded = np.pad(np.maximum(x, 0).astype("f4"), ((0, 0), (1, 1)))
    three = np.lib.stride_tricks.sliding_window_view(padded, 3, axis=1)
    return np.concatenate([three.dot(np.array([0.1, 0.7, 0.2])), np.tanh(padded).cumsum(1)], 1)


REFERENCES = [softmax, layer_norm, attention, rotary, by_rows, routing, top_sum, quantised, windows]


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@pytest.mark.parametrize("reference", REFERENCES)
def test_a_reference_passes_as_its_own_kernel(judge, derive, reference, dtype):
    x = draw(16, 48, dtype="float" + dtype[1:])
    (truth,) = derive.evaluate(reference, (x,), dtypes={("result", ()): dtype})

    def grade(y):
        y = np.ascontiguousarray(y, x.dtype)
        return judge.grade_of([judge.verdicts(truth, y.ctypes.data, dtype)])

    assert grade(reference(x)) in ("wide", "stepwise")
    assert grade(reference(x) * (1.01 if dtype == "f16" else 1.0002)) == "wrong"


def test_casts_and_buffers_do_not_lower_the_truth(derive):
    x = draw(16, 48)
    np.testing.assert_allclose(
        derive.evaluate(rotary, (x,))[0].value, rotary(x.astype("f8")), atol=1e-14
    )
    powers = np.exp(x.astype("f8"))
    expected = powers / powers.sum(-1, keepdims=True)
    np.testing.assert_allclose(derive.evaluate(softmax, (x,))[0].value, expected, rtol=1e-14)
    assert "torch" not in sys.modules and type(np.zeros(1)) is np.ndarray


def test_changes_in_place_are_found_even_if_they_change_no_value(derive):
    def update(x, state, unused):
        state["cache"][1] *= x
        return x.sum(), [x > 0]

    args = np.ones(3, "f2"), {"cache": np.ones((2, 3), "f4")}, np.ones(2)
    assert [(o.kind, o.path, o.shape, o.dtype) for o in derive.signature(update, args).outputs] == [
        ("result", (0,), (), "f16"),
        ("result", (1, 0), (3,), "bool"),
        ("changed", (1, "cache"), (2, 3), "f32"),
    ]


@pytest.mark.parametrize("extreme", [np.maximum, np.minimum])
def test_a_running_extreme_is_followed(judge, derive, extreme):
    def running(x):
        return extreme.accumulate(x * x + x, axis=-1)

    x = draw(8, 40)
    (truth,) = derive.evaluate(running, (x,))
    assert np.array_equal(truth.value, running(x.astype("f8")))
    for got, is_wrong in ((running(x), False), (x * x + x, True)):
        grade = judge.grade_of([judge.verdicts(truth, got.ctypes.data, "f16")])
        assert (grade == "wrong") == is_wrong


def test_bf16_can_be_held_in_f32(judge, derive):
    def cut(a):
        return ((a.view("u4") + 0x8000) & 0xFFFF0000).astype("u4").view("f4")

    x = cut(draw(64, dtype="f4"))
    (truth,) = derive.evaluate(lambda x: x * x * x, (derive.Stored(x, "bf16"),))
    got = (cut(cut(x * x) * x).view("u4") >> 16).astype("u2")
    assert judge.grade_of([judge.verdicts(truth, got.ctypes.data, "bf16")]) == "stepwise"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda x: x @ x, "raised ValueError"),
        (lambda x: None, "returned no array"),
        (lambda x: x + np.random.rand(), "is random, through numpy.random"),
        (lambda x: x + random.random(), "is random, through the random module"),
        (lambda x: x + np.random.default_rng().random(), "is random"),
        (np.fft.rfft, "uses numpy.fft.rfft"),
        (lambda x: np.float32(x) * 2, "x.astype would do"),
    ],
)
def test_bad_references_are_refused(derive, reference, message):
    state = random.getstate()
    with pytest.raises(
        derive.BadReference, match=f"the reference {reference.__name__} .*{message}"
    ):
        derive.signature(reference, (draw(4, 8),))
    assert random.getstate() == state and type(np.zeros(1)) is np.ndarray
