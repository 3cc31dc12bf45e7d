"""samebits.check on a GPU. Run it with an interpreter that has PyTorch for CUDA, and with -s to see
the times and the failures' text. The tests for Triton, CuPy and JAX need those too."""

import importlib
import importlib.util
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import samebits

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def optional(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


torch = optional("torch")
HAS_GPU = torch is not None and torch.cuda.is_available()
pytestmark = pytest.mark.skipif(not HAS_GPU, reason="needs a GPU, and PyTorch for CUDA")
triton = optional("triton") if HAS_GPU else None
needs_triton = pytest.mark.skipif(triton is None, reason="needs Triton")

if triton is not None:
    import triton.language as tl

    @triton.jit
    def swiglu_forward(gate, up, out, loaded, stored):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        g = tl.load(gate + at, at < loaded, 0).to(tl.float32)
        u = tl.load(up + at, at < loaded, 0).to(tl.float32)
        tl.store(out + at, g * tl.sigmoid(g) * u, at < stored)

    @triton.jit
    def swiglu_backward(gate, up, upstream, count, factor):
        at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
        g = tl.load(gate + at, at < count, 0).to(tl.float32)
        u = tl.load(up + at, at < count, 0).to(tl.float32)
        d = tl.load(upstream + at, at < count, 0).to(tl.float32)
        s = tl.sigmoid(g)
        tl.store(gate + at, d * u * s * (1 + g * (1 - s)), at < count)
        tl.store(up + at, d * g * s * factor, at < count)


def normal(*shape, dtype="bfloat16"):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator).to("cuda", getattr(torch, dtype))


def swiglu(gate, up):
    return torch.nn.functional.silu(gate) * up


def triton_swiglu(gate, up, excess=0):
    out, count = torch.empty_like(gate), gate.numel()
    swiglu_forward[(triton.cdiv(count, 1024),)](gate, up, out, count, count + excess)
    return out


def timed(label, function, *args, **options):
    torch.cuda.synchronize()
    started = time.perf_counter()
    result = function(*args, **options)
    torch.cuda.synchronize()
    print(f"\n{label}: {time.perf_counter() - started:.3f} s, {result}")
    return result


def found(*args, **options):
    with pytest.raises(samebits.Failure) as caught:
        samebits.check(*args, **options)
    print(f"\n{caught.value}")
    first = caught.value.findings[0]
    return first["kind"], first.get("tensor"), first["cause"]


STICKY = """
import samebits, sys, torch
x = torch.randn(8, device="cuda")
sys.stdin.read()
for kernel in (lambda x: x[torch.full((8,), 1 << 20, device="cuda")], torch.clone):
    try:
        samebits.check(kernel, (x,), reference=torch.clone)
    except AssertionError as error:
        print(type(error).__name__, error, flush=True)
"""


@pytest.fixture(scope="module", autouse=True)
def doomed():
    """A process that will lose its GPU. It starts early, since importing PyTorch takes a while."""
    env = {**os.environ, "PYTHONPATH": str(Path(samebits.__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", STICKY], env=env, text=True, **pipes) as process:
        yield process
        process.kill()


def test_pytorch_passes_and_the_process_is_left_as_it_was():
    args, stream = tuple(normal(2, 64, 1024)), torch.cuda.Stream()
    torch.cuda.synchronize()
    state = torch.cuda.get_rng_state()

    def kernel(gate, up):
        torch.rand(1, device="cuda")
        return swiglu(gate, up)

    with torch.cuda.stream(stream):
        timed("first check", samebits.check, kernel, args, reference=swiglu)
        assert torch.cuda.current_stream() == stream
    assert torch.cuda.get_rng_state().equal(state)
    assert timed("small", samebits.check, swiglu, args, reference=swiglu).grade == "stepwise"
    assert timed("batch", samebits.check, swiglu, args, reference=swiglu, batch=0).batch_invariant
    assert timed("no reference", samebits.check, swiglu, args, batch=0).batch_invariant


def test_layouts_dtypes_and_arguments_on_the_host():
    x = normal(16, 96)

    def kernel(a, b, keep, e4m3, i16, empty, scale, total):
        total += b.sum()
        return torch.where(keep, a * scale, e4m3.to(a.dtype)), i16 + 1, empty + 1, total.cpu()

    args = x.T.contiguous().T, x[1::2, 3:50], x[0].expand(16, 96) > 0, x.to(torch.float8_e4m3fn)
    args += (x * 99).short(), x[:0], torch.tensor(2.0), normal(1, dtype="float32")[0]
    assert timed("layouts", samebits.check, kernel, args, reference=kernel).grade


def test_a_reference_in_numpy():
    numpy = importlib.import_module("numpy")
    assert samebits.check(torch.tanh, (normal(16, 96),), reference=numpy.tanh).grade == "wide"


def test_tf32_and_atomics_have_to_be_declared():
    def tf32(a, b):
        torch.set_float32_matmul_precision("high")
        try:
            return a @ b
        finally:
            torch.set_float32_matmul_precision("highest")

    def add_up(values, index):
        return values.new_zeros(4, 64).index_add_(0, index, values)

    args = tuple(normal(2, 128, 128, dtype="float32"))
    assert found(tf32, args, reference=torch.matmul)[0] == "wrong"
    assert samebits.check(tf32, args, reference=torch.matmul, precision=["tf32"]).grade
    args = normal(2048, 64, dtype="float32"), torch.arange(2048, device="cuda") % 4
    assert found(add_up, args, reference=add_up) == ("nondeterministic", "out", "summation_order")
    assert samebits.check(add_up, args, reference=add_up, promises=[]).grade


def test_other_streams():
    side, x = torch.cuda.Stream(), normal(64, 1024)

    def kernel(x, joins):
        y = torch.empty_like(x)
        if joins:
            side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            torch.add(x, x, out=y)
        if joins:
            torch.cuda.current_stream().wait_stream(side)
        return y

    assert samebits.check(kernel, (x, True), reference=lambda x, _: x + x).grade == "wide"
    assert found(kernel, (x, False), reference=lambda x, _: x + x)[2] == "wrong_stream"


@needs_triton
def test_triton():
    args = tuple(normal(2, 7, 400))
    result = timed("Triton", samebits.check, triton_swiglu, args, reference=swiglu, batch=0)
    assert (result.grade, result.batch_invariant) == ("wide", True)
    timed("Triton again", samebits.check, triton_swiglu, args, reference=swiglu)
    short = found(lambda g, u: triton_swiglu(g, u, -16), args, reference=swiglu)
    assert short[:2] == ("unwritten", "out")
    assert found(lambda g, u: triton_swiglu(g, u, 16), args) == ("out_of_bounds", "out", "overrun")


@needs_triton
def test_triton_gradients():
    class SwiGLU(torch.autograd.Function):
        @staticmethod
        def forward(context, gate, up, factor):
            context.save_for_backward(gate, up)
            context.factor = factor
            return triton_swiglu(gate, up)

        @staticmethod
        def backward(context, upstream):
            gate, up = context.saved_tensors
            if context.factor is None:
                return torch.empty_like(gate), torch.zeros_like(up), None
            grid = (triton.cdiv(gate.numel(), 1024),)
            swiglu_backward[grid](gate, up, upstream.contiguous(), gate.numel(), context.factor)
            return gate, up, None

    def with_factor(factor):
        return lambda gate, up: SwiGLU.apply(gate, up, factor)

    args = [x.clone().requires_grad_() for x in normal(2, 7, 400)]
    for label in ("gradients", "gradients again"):
        assert (
            timed(label, samebits.check, with_factor(1.0), args, reference=swiglu).grade == "wide"
        )
    assert found(with_factor(1.05), args, reference=swiglu)[:2] == ("wrong", "grad_up")
    assert found(with_factor(None), args, reference=swiglu)[:2] == ("unwritten", "grad_gate")


@needs_triton
def test_a_large_op():
    args = tuple(normal(2, 4096, 4096))

    def by_hand(device):
        first = triton_swiglu(*args)
        assert all(triton_swiglu(*args).equal(first) for _ in range(99))
        truth = swiglu(*(x.to(device).double() for x in args))
        torch.testing.assert_close(first.to(device).double(), truth, rtol=2**-7, atol=1e-5)

    for device in ("cuda", "cuda", "cpu"):
        timed(f"by hand, with the f64 reference on {device}", by_hand, device)
    timed("large, no reference", samebits.check, triton_swiglu, args)
    for label in ("large", "large again"):
        assert timed(label, samebits.check, triton_swiglu, args, reference=swiglu).grade == "wide"


CUPY_SOURCE = """
extern "C" __global__ void twice(const float *x, float *y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = 2 * x[i];
}
"""


def test_cupy():
    cupy = pytest.importorskip("cupy")
    launch = cupy.RawKernel(CUPY_SOURCE, "twice")

    def twice(x, excess=0):
        y = cupy.empty_like(x)
        launch((x.size // 256 + 1,), (256,), (x, y, cupy.int32(x.size + excess)))
        return y

    x = cupy.asarray(normal(8, 100, dtype="float32").cpu().numpy())
    result = timed("CuPy", samebits.check, twice, (x,), reference=lambda x: 2 * x, batch=0)
    assert (result.grade, result.batch_invariant) == ("wide", True)
    assert found(twice, (x, -8), reference=lambda x, _: 2 * x)[:2] == ("unwritten", "out")
    assert found(twice, (x, 8)) == ("out_of_bounds", "out", "overrun")
    assert samebits.check(lambda x: x.T, (x[::-1, ::2],), reference=lambda x: x.T).grade == "wide"
    assert cupy.cuda.get_current_stream().ptr == 0


def test_jax():
    jax = pytest.importorskip("jax")
    numpy = importlib.import_module("numpy")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX for CUDA")

    def reference(x, keep):
        return numpy.where(keep, numpy.tanh(x), 0)

    values = normal(8, 96, dtype="float32").cpu().numpy()
    args = jax.numpy.asarray(values, jax.numpy.bfloat16), jax.numpy.asarray(values > -1)
    kernel = jax.jit(lambda x, keep: jax.numpy.where(keep, jax.numpy.tanh(x), 0))
    for label in ("JAX", "JAX again"):
        assert timed(label, samebits.check, kernel, args, reference=reference).grade == "wide"
    wrong = found(lambda x, keep: kernel(x, keep) * 2, args, reference=reference)
    assert wrong[:2] == ("wrong", "out")


def test_a_sticky_error_is_a_failure_that_says_so(doomed):
    output = doomed.communicate("", timeout=60)[0]
    print("\n".join(line for line in output.splitlines() if "Assertion `" not in line))
    assert "Failure <lambda> fails on" in output and "this CUDA error is sticky" in output
    assert "Incomplete GPU 0 cannot be used: an earlier error" in output


@needs_triton
def test_torch_compile():
    compiled = torch.compile(swiglu, options={"compile_threads": 1})
    args = tuple(normal(2, 64, 1024))
    for label in ("torch.compile", "torch.compile again"):
        assert timed(label, samebits.check, compiled, args, reference=swiglu).grade == "wide"
