"""Fused add and RMS norm, in place. A kernel may change the arguments that its reference does."""

import pytest
import samebits
import torch
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def reference(x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6) -> None:
    residual += x
    x.copy_(residual * torch.rsqrt(residual.square().mean(-1, keepdim=True) + eps) * weight)


def kernel(x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6) -> None:
    total = x.float() + residual.float()
    residual.copy_(total)
    x.copy_(torch.rms_norm(total, weight.shape, weight.float(), eps))


def forgets_the_residual(x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6) -> None:
    kernel(x, residual.clone(), weight, eps)


def arguments() -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    shapes = [(8, 512), (8, 512), (512,)]
    return tuple(torch.randn(shape).to(DEVICE, torch.bfloat16) for shape in shapes)


def test_add_rms_norm() -> None:
    samebits.check(kernel, arguments(), reference=reference, batch=(0, 0, None))


def test_a_residual_that_is_not_updated_fails() -> None:
    with pytest.raises(samebits.Failure):
        samebits.check(forgets_the_residual, arguments(), reference=reference)
