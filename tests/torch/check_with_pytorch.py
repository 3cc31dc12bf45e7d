"""samebits.check on PyTorch and JAX arrays on the CPU. test_check.py runs this file."""

import ctypes

import numpy as np
import pytest
import samebits
import torch
from torch.nn import functional


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


GATE, UP = normal(2, 8, 96)


def swiglu(gate, up):
    return functional.silu(gate) * up


def wide_swiglu(gate, up):
    return swiglu(gate.float(), up.float()).to(gate.dtype)


def findings(*args, **options):
    with pytest.raises(samebits.Failure) as caught:
        samebits.check(*args, **options)
    return [(finding["kind"], finding.get("tensor")) for finding in caught.value.findings]


def leaves():
    return GATE.clone().requires_grad_(), UP.clone().requires_grad_()


def test_grades():
    assert samebits.check(wide_swiglu, (GATE, UP), reference=swiglu, batch=(0, 0)).grade == "wide"
    assert samebits.check(swiglu, (GATE, UP), reference=swiglu).grade == "stepwise"
    assert findings(swiglu, (GATE, UP), reference=swiglu, require=["wide"]) == [("wrong", "out")]


def test_a_reference_may_leave_out_its_last_cast():
    def reference(gate, up):
        return swiglu(gate.double(), up.double())

    assert samebits.check(wide_swiglu, (GATE, UP), reference=reference).grade == "wide"


def overwriting_swiglu(factor):
    """Its backward pass writes the gradients over its saved tensors and its upstream gradient."""

    class SwiGLU(torch.autograd.Function):
        @staticmethod
        def forward(context, gate, up):
            context.save_for_backward(gate, up)
            return wide_swiglu(gate, up)

        @staticmethod
        def backward(context, upstream):
            gate, up = context.saved_tensors
            g, u, d = gate.float(), up.float(), upstream.float()
            s = torch.sigmoid(g)
            gate.data.copy_(d * u * s * (1 + g * (1 - s)))
            upstream.copy_(d * g * s * factor)
            return gate, upstream

    return SwiGLU.apply


def test_gradients_are_checked_and_the_arguments_are_left_alone():
    args, state = leaves(), torch.get_rng_state()
    result = samebits.check(overwriting_swiglu(1), args, reference=swiglu, batch=0)
    assert list(result.report["digests"]) == ["out", "grad_gate", "grad_up"]
    assert findings(overwriting_swiglu(1.05), args, reference=swiglu) == [("wrong", "grad_up")]
    assert len(samebits.check(overwriting_swiglu(1), args).report["digests"]) == 3
    assert args[0].equal(GATE) and args[0].grad is None and args[0]._version == 0
    assert torch.get_rng_state().equal(state)


def test_a_kernel_without_gradients():
    def kernel(gate, up):
        return wide_swiglu(gate, up).detach()

    with pytest.raises(ValueError, match="have no gradient, but gate, up requires one"):
        samebits.check(kernel, leaves(), reference=swiglu)
    with torch.no_grad():
        assert samebits.check(kernel, leaves(), reference=swiglu).grade == "wide"
    half = findings(lambda g, u: wide_swiglu(g, u.detach()), leaves(), reference=swiglu)
    assert half == [("wrong", "grad_u")]


def test_an_argument_that_is_changed_in_place_has_a_gradient_too():
    def add_and_square(x, residual):
        residual.add_(x)
        return residual * residual

    x, residual = leaves()
    result = samebits.check(add_and_square, (x, residual.clone()), reference=add_and_square)
    assert list(result.report["digests"]) == ["out", "new_residual", "grad_x", "grad_residual"]


@pytest.mark.parametrize(
    "empty",
    [
        torch.empty_like,
        lambda x: x.new_empty(x.shape),
        lambda x: torch.empty_strided(x.shape, (1, len(x)), dtype=x.dtype),
    ],
)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_memory_that_the_kernel_allocates_is_poisoned(empty, mode):
    @mode()
    def kernel(x):
        y = empty(x)
        y[:, :64] = x[:, :64]
        return y

    assert findings(kernel, (GATE,), repeats=5) == [("unwritten", "out")]


def test_memory_that_the_kernel_allocates_is_guarded():
    def overrunning(x):
        y = torch.zeros_like(x)
        ctypes.memmove(y.data_ptr() + 2, x.data_ptr(), x.nbytes)
        return y

    def growing(x):
        return torch.empty(1, dtype=x.dtype).resize_(x.shape).copy_(x)

    assert findings(overrunning, (GATE,), repeats=2) == [("out_of_bounds", "out")]
    assert samebits.check(growing, (GATE,), repeats=2).runs == 2


@pytest.mark.parametrize(
    "given",
    [
        GATE.T,
        GATE[1::2, 3:50],
        GATE[0].expand(4, 96),
        GATE[0, 0],
        GATE[:0],
        GATE.to(torch.float8_e4m3fn),
        GATE > 0,
        (GATE * 100).to(torch.int16),
    ],
    ids=["transposed", "sliced", "expanded", "scalar", "empty", "e4m3", "bool", "int16"],
)
def test_layouts_and_dtypes(given):
    def reference(x):
        return x.float() * 3

    def kernel(x):
        assert (x.dtype, x.stride()) == (given.dtype, given.stride())
        assert x.data_ptr() % 16 == given.data_ptr() % 16
        return reference(x)

    assert samebits.check(kernel, (given,), reference=reference, repeats=3).runs == 3


def test_the_reference_may_be_written_in_the_other_library():
    x = GATE.float()
    assert samebits.check(torch.tanh, (x,), reference=lambda x: np.tanh(x.astype("f4"))).grade
    assert samebits.check(torch.tanh, (GATE,), reference=lambda x: np.tanh(x)).grade == "wide"
    assert samebits.check(np.tanh, (x.numpy(),), reference=torch.tanh).grade == "wide"


def test_modules_function_transforms_and_sizes_that_follow_the_values():
    linear = torch.nn.Linear(96, 8).bfloat16()
    assert "special_values" in samebits.check(linear, (GATE,), reference=linear, repeats=2).checks
    slopes = torch.vmap(torch.func.grad(lambda x: x.float().sin().sum()))
    assert samebits.check(slopes, (GATE,), reference=torch.cos, repeats=2).grade == "wide"
    assert samebits.check(lambda x: x[x > 1], (GATE,), reference=lambda x: x[x > 1]).grade == "wide"
    assert samebits.check(lambda x: x.max().item(), (GATE,), reference=torch.max).grade == "wide"
    with torch.inference_mode():
        assert samebits.check(swiglu, (GATE + 0, UP), reference=swiglu, repeats=2).grade


def test_a_random_reference_is_refused():
    with pytest.raises(ValueError, match="is random"):
        samebits.check(torch.clone, (GATE,), reference=functional.dropout)


def test_a_compiled_kernel_never_falls_back_to_eager():
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return lambda *args: [result + 0 for result in graph(*args)]

    compiled = torch.compile(lambda g, u: wide_swiglu(g, u), backend=backend, dynamic=False)
    result = samebits.check(compiled, (GATE, UP), reference=swiglu, batch=0)
    assert result.batch_invariant is not None and len(graphs) == 4
    with (
        torch._dynamo.config.patch(recompile_limit=4),
        pytest.raises(samebits.Incomplete) as caught,
    ):
        samebits.check(compiled, (GATE.T, UP.T), reference=swiglu)
    assert "torch.compiler.reset()" in str(caught.value)


def test_jax():
    jax = pytest.importorskip("jax")
    jnp = jax.numpy

    def reference(x, keep, shift):
        return np.where(keep, np.tanh(x), 0), shift >> 1

    def kernel(x, keep, shift):
        return jnp.where(keep, jnp.tanh(x), 0), shift >> 1

    x = jnp.asarray(GATE.float().numpy(), jnp.bfloat16)
    args = x, x > 0, jnp.arange(8, dtype=jnp.uint32) << 29
    donating = jax.jit(kernel, donate_argnums=0)
    assert samebits.check(donating, args, reference=reference, batch=0).batch_invariant
    wrong = jax.jit(lambda x, keep, shift: kernel(x * 1.1, keep, shift))
    assert findings(wrong, args, reference=reference) == [("wrong", "out_0")]


@pytest.fixture
def briefly(monkeypatch):
    """Options for a test that needs only the verdict on its own inputs."""
    monkeypatch.setattr("samebits._check.shrink.Shrinker.shrink", lambda *_: "")
    return {"repeats": 2, "special_values": False}


def smoothed_loss(logits, labels):
    return functional.cross_entropy(logits.float(), labels, label_smoothing=0.1).to(logits.dtype)


def loss_with_stored_rows(counts_ignored):
    """Stores each row's loss and gradient in bf16, and scales the gradient later."""

    class Loss(torch.autograd.Function):
        @staticmethod
        def forward(context, logits, labels):
            count = len(labels) if counts_ignored else (labels >= 0).sum()
            with torch.enable_grad():
                x = logits.detach().float().requires_grad_()
                rows = functional.cross_entropy(x, labels, reduction="none", label_smoothing=0.1)
                (gradient,) = torch.autograd.grad(rows.sum() / count, x)
            context.save_for_backward(gradient.bfloat16())
            return (rows / count).bfloat16().sum()

        @staticmethod
        def backward(context, dy):
            return context.saved_tensors[0] * dy, None

    return lambda logits, labels: Loss.apply(logits, labels)


def test_a_mean_loss_that_counts_one_ignored_row_of_64(briefly):
    labels = torch.arange(64) * 7
    labels[3] = -100
    args = (2 * normal(64, 500)).requires_grad_(), labels
    assert samebits.check(
        loss_with_stored_rows(False), args, reference=smoothed_loss, **briefly
    ).grade
    found = findings(loss_with_stored_rows(True), args, reference=smoothed_loss, **briefly)
    assert ("wrong", "grad_logits") in found


def test_tied_tokens_do_not_excuse_the_gradients_of_experts(briefly):
    def layer(x, router, experts):
        weights, chosen = (x @ router).softmax(-1).topk(2, -1)
        return ((x[:, None, None] @ experts[chosen])[:, :, 0] * weights[..., None]).sum(1)

    def wide(*args):
        return layer(*(a.float() for a in args)).bfloat16()

    def too_large(x, router, experts):
        experts = experts.float()
        return wide(x, router, experts + 0.04 * (experts - experts.detach()))

    args = [a.requires_grad_() for a in (normal(128, 16), normal(16, 4) / 4, normal(4, 16, 16))]
    assert samebits.check(wide, args, reference=layer, **briefly).grade == "wide"
    assert findings(too_large, args, reference=layer, **briefly) == [("wrong", "grad_experts")]
