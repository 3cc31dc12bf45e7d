"""Checks of how PyTorch references are followed. Each raises if it fails."""

import functools

import judge
import models
import numpy as np
import torch
from samebits import _reference
from torch.nn import functional as F


def draw(*shape, dtype=torch.bfloat16, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def grade(reference, args, got, dtype="bf16", **options):
    truth = _reference.evaluate(reference, args, **options)[-1]
    got = got.contiguous()
    return judge.grade_of([judge.verdicts(truth, got.data_ptr(), dtype)])


def refusal(reference, *args):
    try:
        _reference.signature(reference, args)
        _reference.evaluate(reference, args)
    except _reference.BadReference as error:
        return error
    raise AssertionError("the reference was accepted")


def check_signature_lists_results_changes_and_gradients():
    def add_norm(x, residual, *, weight):
        residual.add_(x)
        return {"y": models.llama_norm(residual, weight), "rest": (x.float().sum(-1), x.argmax())}

    x, residual = draw(4, 8).requires_grad_(), draw(4, 8).requires_grad_()
    before = residual.detach().clone()
    outputs = _reference.signature(add_norm, (x, residual), {"weight": draw(8)}).outputs
    assert [(o.kind, o.path, o.shape, o.dtype, o.differentiable) for o in outputs] == [
        ("result", ("y",), (4, 8), "bf16", True),
        ("result", ("rest", 0), (4,), "f32", True),
        ("result", ("rest", 1), (), "i64", False),
        ("changed", (1,), (4, 8), "bf16", False),
        ("gradient", (0,), (4, 8), "bf16", False),
        ("gradient", (1,), (4, 8), "bf16", False),
    ]
    upstream = [draw(4, 8), torch.ones(4)]
    truths = _reference.evaluate(add_norm, (x, residual), {"weight": draw(8)}, upstream=upstream)
    assert tuple(t.output for t in truths) == outputs
    assert torch.equal(residual, before) and x.grad is None


def check_casts_to_16_bits_do_not_lower_the_truth():
    x, weight = draw(4, 64), draw(64)
    (truth,) = _reference.evaluate(models.llama_norm, (x, weight))
    h = x.double()
    expected = weight.double() * h / (h.square().mean(-1, keepdim=True) + 1e-6).sqrt()
    np.testing.assert_allclose(truth.value, expected, rtol=1e-14)


def check_quantisation_is_part_of_the_definition():
    x = draw(64)
    (truth,) = _reference.evaluate(lambda x: x.to(torch.float8_e4m3fn).to(x.dtype), (x,))
    assert np.array_equal(truth.value, x.to(torch.float8_e4m3fn).double())


def check_copies_must_be_exact():
    def shuffle(x, packed):
        y = torch.cat([x.T.flip(0)[1:], x.amax(0, keepdim=True), models.unpack(packed).to(x.dtype)])
        y[0, ::2] = 0
        return y.relu()

    args = draw(8, 8, dtype=torch.float32), torch.arange(16, dtype=torch.uint8).view(2, 8) * 13
    right = shuffle(*args)
    assert grade(shuffle, args, right, "f32") == "wide"
    right[3, 3] = right[3, 3].nextafter(torch.tensor(9.0))
    assert grade(shuffle, args, right, "f32") == "wrong"


def check_modules_are_followed_and_left_alone():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.GELU())
    x, state = draw(32, 8, dtype=torch.float32), torch.get_rng_state()
    first, second = (_reference.evaluate(net, (x,))[0] for _ in range(2))
    assert not net[1].running_mean.any() and net[1].num_batches_tracked == 0
    assert torch.equal(state, torch.get_rng_state())
    assert all(np.array_equal(a, second.parts[name]) for name, a in first.parts.items())
    assert grade(net, (x,), net(x).detach(), "f32") == "wide"
    np.testing.assert_allclose(first.value, net.double()(x.double()).detach(), atol=1e-13)


def check_values_alone_are_the_same_values():
    args = draw(16, 256), draw(256, 64).to(torch.float8_e4m3fn), torch.ones(64)
    (full,), (plain,) = (_reference.evaluate(models.fp8_product, args, bounds=b) for b in (1, 0))
    assert np.array_equal(full.value, plain.value) and list(plain.parts) == ["value"]


def check_equal_scores_may_be_picked_in_any_order_but_once_each():
    def top(x):
        return x.topk(2).indices

    x = torch.tensor([[1.0, 3, 3, 3, 0], [5, 4, 3, 2, 1]]).bfloat16()
    for first, expected in (
        ([1, 2], "wide"),
        ([3, 1], "wide"),
        ([2, 2], "wrong"),
        ([1, 0], "wrong"),
    ):
        assert grade(top, (x,), torch.tensor([first, [0, 1]])) == expected, first
    assert grade(top, (x,), torch.tensor([[1, 2], [1, 0]])) == "wrong"


def check_a_stable_sort_has_one_answer():
    def order(x):
        return x.argsort(stable=True)

    assert grade(order, (torch.tensor([2.0, 1, 1]),), torch.tensor([2, 1, 0]), "f32") == "wrong"


def check_what_a_tied_index_gathers_follows_it():
    def pick(scores, table):
        return table[scores.argmax(-1)]

    args = torch.tensor([[2.0, 2, 0], [0, 1, 2]]), torch.tensor([10.0, 11, 500])
    for got, expected in (([10, 500], "wide"), ([11, 500], "wide"), ([500, 500], "wrong")):
        assert grade(pick, args, torch.tensor(got).float(), "f32") == expected, got
    assert grade(pick, args, torch.tensor([10.0, 499]), "f32") == "wrong"


def check_the_gradient_of_relu_may_go_either_way_only_near_0():
    def reference(x):
        return F.relu(x * 0.1 - 0.3)

    args = (torch.tensor([3.0, 2.9, 4.0], requires_grad=True),)
    for got, expected in (([0, 0, 0.1], "wide"), ([0.1, 0, 0.1], "wide"), ([0, 0.1, 0.1], "wrong")):
        assert (
            grade(reference, args, torch.tensor(got), "f32", upstream=[torch.ones(3)]) == expected
        )


def check_tf32_is_allowed_only_on_request():
    a, b = draw(32, 256, dtype=torch.float32), draw(256, 32, dtype=torch.float32, seed=1)
    cut = torch.matmul(*((x.view(torch.int32) & ~0x1FFF).view(torch.float32) for x in (a, b)))
    assert grade(torch.matmul, (a, b), cut, "f32") == "wrong"
    assert grade(torch.matmul, (a, b), cut, "f32", tf32=True) == "wide"
    coarse = a.bfloat16().float() @ b.bfloat16().float()
    assert grade(torch.matmul, (a, b), coarse, "f32", tf32=True) == "wrong"


def check_a_sum_in_16_bits_is_narrow():
    x = draw(8, 300)
    (truth,) = _reference.evaluate(lambda x: x.sum(-1), (x,))
    got = models.narrow_sum(x)
    assert [v.used <= 1 for v in judge.verdicts(truth, got.data_ptr(), "bf16")] == [0, 0, 1]


def check_a_scale_may_move_into_a_product():
    x, weight, scale = draw(32, 128), draw(128, 64, seed=1), draw(64, seed=2)
    assert grade(lambda x, w, s: x @ w * s, (x, weight, scale), x @ (weight * scale)) == "stepwise"


def check_a_bracket_may_be_multiplied_out():
    # Near -1.28 the gradient of SiLU cancels, and autograd's two terms each have their own errors.
    gate = (draw(20000, dtype=torch.float32) * 0.03 - 1.28).half().requires_grad_()
    dy = draw(20000, dtype=torch.float16, seed=1)
    (got,) = torch.autograd.grad(gate * torch.sigmoid(gate), gate, dy)
    assert grade(F.silu, (gate,), got, "f16", upstream=[dy]) == "stepwise"


def check_f64_has_bounds_of_its_own():
    x = draw(8, 300, dtype=torch.float64) / 3
    assert grade(lambda x: x.softmax(-1), (x,), x.log_softmax(-1).exp(), "f64") == "wide"
    assert grade(lambda x: x.softmax(-1), (x,), x.softmax(-1) * (1 + 1e-12), "f64") == "wrong"


def check_special_values_must_match_unless_the_reference_overflows():
    x = torch.tensor([[0, -torch.inf, 1], [0, torch.nan, 1]])
    right = x.log_softmax(-1)
    reference = functools.partial(torch.log_softmax, dim=-1)
    assert grade(reference, (x,), right, "f32") == "wide"
    assert grade(reference, (x,), right.nan_to_num(0, neginf=-torch.inf), "f32") == "wrong"
    assert grade(reference, (x,), right.clamp(min=-1e30), "f32") == "wrong"
    x = torch.tensor([1e30, 3.0])
    assert grade(lambda x: x * x / x, (x,), x * x / x, "f32") == "wide"
    assert grade(lambda x: x * x / x, (x,), torch.tensor([1e30, torch.inf]), "f32") == "wrong"


def check_cancellation_leaves_a_check_that_could_not_fail():
    x = draw(64, dtype=torch.float32)
    (truth,) = _reference.evaluate(lambda x: (x + 1e9) - 1e9, (x,))
    got = torch.zeros(64)
    assert judge.verdicts(truth, got.data_ptr(), "f32")[0].blind


def check_three_times_an_honest_error_is_caught():
    for name in ("swiglu", "rotary", "relu_mlp", "int4_product", "scatter"):
        model = models.MODELS[name]
        args = [a.detach() for a in model.inputs(models.Draw("bf16", 4, 0))]
        (truth,) = _reference.evaluate(model.reference, args)
        value = torch.tensor(truth.value)
        got = (value + 3 * (model.reference(*args) - value)).bfloat16()
        assert judge.grade_of([judge.verdicts(truth, got.data_ptr(), "bf16")]) == "wrong", name


def check_a_mean_loss_shows_one_dropped_row_of_64():
    x, labels = 2 * draw(64, 500), torch.arange(64) * 7
    rows = models.cross_entropy(x.float(), labels)
    rounded_twice = (rows.bfloat16() / 64).sum()
    assert grade(F.cross_entropy, (x, labels), rounded_twice) in ("wide", "stepwise")
    assert grade(F.cross_entropy, (x, labels), (rows.mean() * 63 / 64).bfloat16()) == "wrong"


def check_a_recurrence_keeps_its_heads_independent():
    def delta_rule(q, k, v, gate, state):
        y = torch.zeros_like(v)
        for t in range(len(q)):
            state = state * gate[t].float().sigmoid()[:, None, None]
            key = k[t, :, None].float()
            state = state + key.mT @ (v[t, :, None].float() - key @ state)
            y[t] = (q[t, :, None].float() @ state)[:, 0]
        return y

    args = *(draw(4, 16, 64, seed=s) for s in range(3)), draw(4, 16), draw(16, 64, 64).float() / 3
    assert grade(delta_rule, args, delta_rule(*args)) == "wide"
    assert grade(delta_rule, args, delta_rule(*args) * 1.02) == "wrong"


def check_a_sum_of_exponentials_has_no_pole():
    def gated(x, weight):
        h = x @ weight
        return h / (1 + torch.exp(-h))

    args = 8 * draw(16, 256), draw(256, 64, seed=1)
    (truth,) = _reference.evaluate(gated, args)
    assert truth.parts["steps_worst"].max() < 0.05 * truth.value.max()
    assert grade(gated, args, gated(*args)) in ("wide", "stepwise")


def check_only_what_depends_on_an_open_order_is_excused():
    def total(x):
        return x.topk(4, sorted=False).values.sum(-1)

    def values(x):
        return x.topk(4, sorted=False).values

    x = draw(32, 16)
    assert grade(total, (x,), total(x)) == "wide"
    assert grade(total, (x,), total(x) * 1.03) == "wrong"
    assert grade(values, (x,), x.topk(4).values[:, [2, 0, 3, 1]]) == "wide"


def check_a_store_that_truncates_is_wrong():
    def swiglu(gate, up):
        return F.silu(gate) * up

    gate, up = draw(8, 1024), draw(8, 1024, seed=1)
    cut = (swiglu(gate.float(), up.float()).view(torch.int32) >> 16).short().view(torch.bfloat16)
    assert grade(swiglu, (gate, up), cut) == "wrong"

    def nudged(gate, up):
        return gate + gate * up.abs() / 2048

    # Here the nearest value is the one towards 0 every time.
    assert grade(nudged, (gate, up), nudged(gate, up)) == "wide"


def check_a_vector_with_a_mean_does_not_join_the_errors_of_rows():
    def product(matrix, scale, vector):
        return (matrix * scale) @ vector

    args = draw(2048, 64), draw(2048, 64, seed=1), draw(64, seed=2) + 2
    assert grade(product, args, product(*args)) == "wide"
    assert grade(product, args, (product(*(a.float() for a in args)) * 1.007).bfloat16()) == "wrong"


def assert_modelled(function, inputs, off=0.05):
    """PyTorch's own kernels pass, and results or gradients that are `off` do not."""

    def scaled(*args):
        return function(*args) * (1 + off)

    def steeper(*args):
        y = function(*args)
        return y + (y - y.detach()) * off

    for dtype in ("f32", "bf16"):
        model = models.Model(function, inputs, {"scaled": scaled, "steeper": steeper})
        for name, row in models.measure(model, dtype).items():
            assert (row["grade"] in ("wide", "stepwise")) == row["honest"], (dtype, name, row)


def check_upsampling_has_gradients():
    for options in (
        {"mode": "bilinear", "scale_factor": 1.7},
        {"mode": "bicubic", "size": (9, 20), "align_corners": True},
    ):
        assert_modelled(functools.partial(F.interpolate, **options), lambda d: (d(2, 3, 12, 7),))


def check_grid_sample_has_gradients():
    def sample(x, grid):
        return F.grid_sample(x.float(), grid.float(), align_corners=False).to(x.dtype)

    assert_modelled(sample, lambda d: (d(2, 3, 6, 7), d(2, 8, 8, 2, scale=0.6)))


def check_embedding_bags():
    def ragged(weight, index, scales):
        offsets = torch.tensor([0, 3, 3, 10])
        return F.embedding_bag(index, weight, offsets, mode="sum", per_sample_weights=scales)

    assert_modelled(ragged, lambda d: (d(20, 32), d.integers(20, 16), d.data(16)))
    assert_modelled(
        lambda weight, index: F.embedding_bag(index, weight, padding_idx=2),
        lambda d: (d(20, 32), d.integers(20, 6, 5)),
    )


def check_an_lstm():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        lstm = torch.nn.LSTM(8, 16, 2, batch_first=True, bidirectional=True)
    lstm.requires_grad_(False)
    # In bf16, the gradient through two layers has room for an error of about 10%.
    assert_modelled(lambda x: lstm(x.float())[0].to(x.dtype), lambda d: (d(4, 3, 8),), off=0.2)


def check_an_underflow_is_allowed_only_if_the_reference_has_it():
    """The quotient's gradient divides by the sum twice, which is far below f16's normal numbers.
    In a longer row it gives 0, and the gradient loses its sum."""

    def spelled_out(x):
        powers = (x - x.amax(-1, True).detach()).exp()
        return powers / powers.sum(-1, True)

    def with_a_sum_near_1(x):
        powers = (x - x.amax(-1, True).detach()).exp() / 1024
        return powers / powers.sum(-1, True)

    def grades(reference, **kernels):
        model = models.Model(reference, lambda d: (d(16, 1000, scale=0.05),), {}, kernels)
        return {name: row["grade"] for name, row in models.measure(model, "f16").items()}

    assert grades(spelled_out)["eager"] == "stepwise"
    found = grades(lambda x: x.softmax(-1), plain=spelled_out, scaled=with_a_sum_near_1)
    assert (found["plain"], found["scaled"]) == ("wrong", "stepwise")


def check_bad_references_are_named():
    def broken(x):
        return x @ x

    def silent(x):
        x + 1

    def noisy(x):
        return F.dropout(x, 0.5)

    def spectral(x):
        return torch.linalg.svdvals(x.float())

    x, state = draw(4, 8), torch.get_rng_state()
    assert "broken raised RuntimeError" in str(refusal(broken, x))
    assert "silent returned no array and changed no argument" in str(refusal(silent, x))
    assert "noisy is random" in str(refusal(noisy, x))
    assert torch.equal(state, torch.get_rng_state())
    error = refusal(spectral, x)
    assert isinstance(error, _reference.UnmodelledStep) and "spectral uses aten._linalg_svd" in str(
        error
    )
    assert "address" in str(refusal(lambda x: x + x.data_ptr() % 2, x))
    assert "NumPy" in str(refusal(lambda x: torch.from_numpy(np.exp(x.float().numpy())), x))
