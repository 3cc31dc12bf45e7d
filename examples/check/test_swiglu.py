"""SwiGLU with a backward pass of its own. Arguments that require a gradient have it checked."""

from typing import Any

import pytest
import samebits
import torch
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def reference(gate: Tensor, up: Tensor) -> Tensor:
    return torch.nn.functional.silu(gate) * up


class SwiGLU(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return (gate.float() * gate.float().sigmoid() * up.float()).to(gate.dtype)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = (saved.float() for saved in ctx.saved_tensors)
        sigmoid = gate.sigmoid()
        slope = sigmoid * (1 + gate * (1 - sigmoid))
        return (dy * up * slope).to(dy.dtype), (dy * gate * sigmoid).to(dy.dtype)


class SwappedGradients(SwiGLU):
    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor, Tensor]:
        return SwiGLU.backward(ctx, dy)[::-1]


def arguments() -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    return tuple(torch.randn(16, 256).to(DEVICE, torch.bfloat16).requires_grad_() for _ in range(2))


def test_swiglu() -> None:
    samebits.check(SwiGLU.apply, arguments(), reference=reference, batch=(0, 0))


def test_a_wrong_gradient_fails() -> None:
    with pytest.raises(samebits.Failure):
        samebits.check(SwappedGradients.apply, arguments(), reference=reference)
