"""samebits.check on modules, long references and the steps of model code. test_check.py runs this
file."""

import copy
import itertools
import time
from functools import partial

import pytest
import samebits
import torch
from torch.nn import functional

check = partial(samebits.check, repeats=2)


def normal(*shape, dtype=torch.bfloat16, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def failure(*args, **options):
    with pytest.raises(samebits.Failure) as caught:
        check(*args, **options)
    return caught.value


X = normal(16, 64)


def newton_schulz(x, c=2.0315, steps=5):
    x = x / (x.norm() + 1e-7)
    for _ in range(steps):
        a = x @ x.T
        x = 3.4445 * x + (-4.775 * a + c * a @ a) @ x
    return x


@pytest.mark.parametrize("steps", [6, 10])
def test_a_bound_that_dwarfs_the_truth_passes_nothing(steps):
    reference = partial(newton_schulz, steps=steps)
    for kernel in (partial(reference, c=2.1), torch.zeros_like):
        with pytest.raises(samebits.Incomplete, match="fewer steps"):
            check(kernel, (X,), reference=reference)


def test_a_part_whose_bounds_allow_anything_must_still_be_near():
    def both(x, c=2.0315):
        return torch.cat([x / 16, newton_schulz(x, c)])

    assert check(both, (X.float(),), reference=both, special_values=False).grade
    with pytest.raises(samebits.Incomplete, match="over 5% off"):
        check(partial(both, c=2.1), (X.float(),), reference=both, special_values=False)


def test_a_truth_that_cancels_to_zero_can_pass():
    def reference(x):
        return x.exp(), (x - x.mean(-1, keepdim=True)).sum(-1)

    assert check(reference, (normal(8, 50, dtype=torch.float32),), reference=reference).grade


def test_results_that_are_all_zero_or_nan_pass_nothing():
    with pytest.raises(samebits.Incomplete, match="0 or NaN"):
        check(lambda x, w: 2 * x @ w, (X, X.new_zeros(64, 8)), reference=torch.mm)
    with pytest.raises(samebits.Incomplete, match="NaN"):
        check(lambda x: 2 * x.log().sum(-1), (X,), reference=lambda x: x.log().sum(-1))
    assert check(torch.zeros_like, (X,), reference=torch.zeros_like).grade


def test_large_values_show_a_missing_cap_and_a_square_in_f16():
    def capped(x):
        return (30 * (x / 30).tanh()).softmax(-1)

    def narrow_norm(x):
        return x * (x * x).float().mean(-1, keepdim=True).add(1e-6).rsqrt().half()

    assert check(capped, (X,), reference=capped).grade
    norm = partial(functional.rms_norm, normalized_shape=(64,), eps=1e-6)
    for kernel, x, reference in (
        (lambda x: x.softmax(-1), X, capped),
        (narrow_norm, X.half(), norm),
    ):
        assert failure(kernel, (x,), reference=reference).findings[0]["check"] == "special_values"


class Norm(torch.nn.Module):
    def __init__(self, use=lambda weight: weight):
        super().__init__()
        self.weight, self.use = torch.nn.Parameter(torch.ones(64).bfloat16()), use

    def forward(self, x):
        return functional.rms_norm(x, (64,), None, 1e-6) * self.use(self.weight)


def test_a_modules_parameters_are_checked():
    x, norm = X.clone().requires_grad_(), Norm()
    before = norm.weight
    reference = torch.nn.RMSNorm(64, 1e-6).bfloat16()
    assert "grad_self_weight" in check(norm, (x,), reference=reference, batch=0).report["digests"]
    assert norm.weight is before and before.grad is None and (before == 1).all()
    doubled = failure(Norm(lambda w: 2 * w - w.detach()), (x,), reference=reference, batch=0)
    assert [finding["tensor"] for finding in doubled.findings] == ["grad_self_weight"]
    assert doubled.smaller[1] == {}
    assert failure(Norm(lambda w: 1), (X,), reference=reference).findings[0]["tensor"] == "out"


def test_a_module_may_have_more_parameters_than_one_job_has_room_for():
    def module(last):
        return torch.nn.Sequential(*(Norm() for _ in range(8)), last).float()

    kernel, reference = module(Norm(lambda w: 2 * w - w.detach())), module(Norm())
    x = X[:2].float().requires_grad_()
    found = failure(kernel, (x,), reference=reference, special_values=False)
    assert [finding["tensor"] for finding in found.findings] == ["grad_self_8_weight"]


def test_a_module_for_inference_needs_no_gradient():
    linear = torch.nn.Linear(64, 8).bfloat16()
    kernel = copy.deepcopy(linear)
    packed = linear.weight.detach().T.contiguous()
    kernel.forward = lambda x: torch.addmm(kernel.bias.detach(), x, packed)
    assert check(kernel, (X,), reference=linear).grade


def swish(factor=1, read=lambda upstream: upstream):
    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return functional.silu(x)

        @staticmethod
        def backward(context, upstream):
            x = context.saved_tensors[0].float()
            return (factor * read(upstream) * x.sigmoid() * (1 + x * (-x).sigmoid())).bfloat16()

    return Swish.apply, (X.clone().requires_grad_(),)


def test_a_backward_pass_must_follow_the_upstream_gradients_strides():
    assert check(*swish(), reference=functional.silu).grade
    found = failure(
        *swish(read=lambda a: a.as_strided(a.shape, (64, 1))), reference=functional.silu
    )
    assert "transposed upstream" in str(found) and found.findings[0]["cause"] == "wrong_stride"
    assert "likely mistake" not in str(found) and "stopped early" not in str(found)


def test_a_search_that_runs_out_of_time_says_so(monkeypatch):
    def message():
        return failure(torch.cos, (X[:2],), reference=torch.sin).findings[0]["message"]

    assert "no likely mistake" in message()
    with monkeypatch.context() as patch:
        clock = itertools.count(step=10)
        patch.setattr(time, "thread_time", lambda: next(clock))
        hurried = message()
    assert "stopped early" in hurried and "likely mistake" not in hurried


def test_a_narrow_accumulator_excuses_only_sums():
    assert "accumulator" not in str(failure(*swish(1.03), reference=functional.silu))
    assert failure(*swish(1.03), reference=functional.silu, accumulator="bf16")

    def softmax(x, factor=1):
        powers = (x.float() - x.float().amax(-1, keepdim=True)).exp()
        return (factor * powers / sum(powers.bfloat16().unbind(-1))[:, None]).bfloat16()

    assert check(softmax, (X,), reference=lambda x: x.softmax(-1), accumulator="bf16").grade


def test_stores_to_one_place_may_come_in_any_order():
    def store(cache, slots, rows):
        cache[slots] = rows

    def reversed_store(cache, slots, rows, shift=0):
        store(cache, slots.flip(0) + shift, rows.flip(0))

    arguments = X, torch.tensor([3, 9, 3, 1]), normal(4, 64, seed=1)
    for reference in (
        store,
        lambda cache, slots, rows: cache.index_copy_(0, slots, rows),
        lambda cache, slots, rows: cache.scatter_(0, slots[:, None].expand_as(rows), rows),
    ):
        assert check(reversed_store, arguments, reference=reference).grade
    assert failure(partial(reversed_store, shift=1), arguments, reference=store)


def w8a8(x):
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    q = (x / scale).round().clamp(-127, 127).to(torch.int8)
    return (torch._int_mm(q, q.flip(0).T) * scale).to(x.dtype)


def optimiser_step(x):
    parts = list(x.clone().unbind())[:3]
    norms = torch._foreach_norm(parts)
    torch._foreach_div_(parts, norms)
    roots = torch._foreach_sqrt(torch._foreach_add(torch._foreach_mul(parts, parts), 1.0))
    torch._foreach_addcdiv_(parts, list(x[3:6]), roots, [-0.1, 0.2, 0.3])
    torch._foreach_lerp_(parts, list(x[6:9]), 0.1)
    return torch.stack(torch._foreach_maximum(parts, -0.25))


def solved(x, **options):
    a = x[:, :16].float() / 8 + torch.eye(16)
    return torch.linalg.solve_triangular(a, x[:, 16:32].float(), **options).to(x.dtype)


STEPS = {
    "int_mm": w8a8,
    "foreach": optimiser_step,
    "frexp": lambda x: torch.ldexp(x, -torch.frexp(x.abs().amax(-1, keepdim=True)).exponent),
    "mantissa": lambda x: torch.frexp(x).mantissa,
    "cummax": lambda x: (x * 3).cummax(-1).values - x.cummin(0).values,
    "lower": partial(solved, upper=False, unitriangular=True),
    "upper": partial(solved, upper=True, left=False),
}


@pytest.mark.parametrize("name", STEPS)
def test_steps_of_model_code(name):
    reference = STEPS[name]
    assert check(reference, (X,), reference=reference).grade
    assert failure(lambda x: reference(x) * 1.05, (X,), reference=reference)


def test_elu_needs_no_expm1():
    def kernel(x):
        return torch.where(x > 0, x, x.exp() - 1)

    assert check(kernel, (normal(32, 256, dtype=torch.float32),), reference=functional.elu).grade


def test_the_search_for_a_cause_makes_up_no_labels():
    labels, seen = torch.tensor([5, -100, *range(14)]), set()

    def reference(x, labels):
        seen.update(labels.tolist())
        return functional.cross_entropy(x, labels, reduction="none")

    def kernel(x, labels):
        return functional.cross_entropy(2 * x, labels, reduction="none")

    assert failure(kernel, (X, labels), reference=reference, batch=0)
    assert seen == set(labels.tolist())
