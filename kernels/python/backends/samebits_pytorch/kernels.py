"""The ops as kernels, in PyTorch's default mode and in its deterministic one."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator

import torch
from samebits._op.aten import offer_kernels

from .ops import OPS, OTHER_GRADIENTS, Forward, Named
from .plans import prepare

Kernel = Callable[[Named, Named], None]
REFUSALS = ("not implemented for '", "is not correctly aligned")
# The public function also imports the compiler, to tell it too, which costs each worker seconds.
set_deterministic = getattr(
    torch._C, "_set_deterministic_algorithms", torch.use_deterministic_algorithms
)


def run_forward(forward: Forward, tensors: Named, params: Named) -> None:
    for name, result in forward(tensors, params).items():
        if name in tensors:
            store(tensors[name], result, name)


def run_backward(forward: Forward, inputs: list[str], tensors: Named, params: Named) -> None:
    leaves = [tensors[name].requires_grad_() for name in inputs]
    name, result = next(iter(forward(tensors, params).items()))
    # Handing over to autograd's thread for the GPU takes longer than most of these kernels.
    with torch.autograd.set_multithreading_enabled(False):
        gradients = torch.autograd.grad(result, leaves, tensors[f"d{name}"])
    for place, name in enumerate(inputs):
        store(tensors[f"d{name}"], gradients[place], f"d{name}")


def store(output: torch.Tensor, result: torch.Tensor, name: str) -> None:
    if result.shape != output.shape:  # copy_ would broadcast
        raise ValueError(f"PyTorch's {name} is {list(result.shape)}, not {list(output.shape)}")
    output.copy_(result)


@contextlib.contextmanager
def mode(deterministic: bool, on_gpu: bool, narrowed: bool = False) -> Iterator[None]:
    set_deterministic(deterministic)
    tf32 = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    if on_gpu:
        allow_tf32(narrowed, narrowed)
    try:
        yield
    except RuntimeError as error:
        if "does not have a deterministic implementation" in str(error):
            raise NotImplementedError(str(error).partition(", but you set")[0]) from None
        if any(words in str(error) for words in REFUSALS):
            raise NotImplementedError(str(error)) from None
        raise
    finally:  # other plugins share this PyTorch
        set_deterministic(False)
        if on_gpu:
            allow_tf32(*tf32)


def in_mode(kernel: Kernel, deterministic: bool, on_gpu: bool) -> Kernel:
    def run(tensors: Named, params: Named) -> None:
        with mode(deterministic, on_gpu, params.get("math") == "tf32"):
            kernel(tensors, params)

    return run


def allow_tf32(in_matmul: bool, in_cudnn: bool) -> None:
    torch.backends.cuda.matmul.allow_tf32 = in_matmul
    torch.backends.cudnn.allow_tf32 = in_cudnn


def members(device: str) -> Named:
    """Everything that a plugin for this device has to define."""
    if device == "cuda":
        # Some releases refuse deterministic matrix products without it.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    kernels: dict[str, Kernel] = {}
    for forward, _, inputs in OPS:
        kernels[forward.__name__] = functools.partial(run_forward, forward)
        if inputs:
            kernels[f"{forward.__name__}_backward"] = functools.partial(
                run_backward, forward, inputs
            )
    for name, (forward, inputs) in OTHER_GRADIENTS.items():
        kernels[name] = functools.partial(run_backward, forward, inputs)

    offer_kernels("default", functools.partial(mode, False, device == "cuda"))
    offer_kernels("deterministic", functools.partial(mode, True, device == "cuda"))

    found: Named = {
        "ARRAYS": "torch",
        "DEVICE": device,
        "PROVIDES": {},
        "PREPARE": functools.partial(prepare, device == "cuda"),
    }
    for suffix in ("", "__deterministic"):
        found |= {
            op + suffix: in_mode(k, bool(suffix), device == "cuda") for op, k in kernels.items()
        }
        found["PROVIDES"] |= {f.__name__ + suffix: optional for f, optional, _ in OPS}
    return found
