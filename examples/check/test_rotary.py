"""Rotary embedding, on a strided view of a packed QKV tensor, with positions as integers."""

import pytest
import samebits
import torch
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def angles_of(positions: Tensor, width: int) -> Tensor:
    frequencies = 10000.0 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    return positions[:, None, None] * frequencies


def reference(q: Tensor, positions: Tensor) -> Tensor:
    angles = angles_of(positions, q.shape[-1])
    a, b = q.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(q.dtype)


def kernel(q: Tensor, positions: Tensor) -> Tensor:
    angles = angles_of(positions, q.shape[-1])
    turned = torch.complex(*q.float().chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1).to(q.dtype)


def rounds_the_positions(q: Tensor, positions: Tensor) -> Tensor:
    return kernel(q, positions.bfloat16().float())


def arguments() -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    qkv = torch.randn(24, 3, 4, 64).to(DEVICE, torch.bfloat16)
    return qkv[:, 0], torch.randint(4096, (24,)).to(DEVICE, torch.int32)


def test_rotary() -> None:
    samebits.check(kernel, arguments(), reference=reference, batch=(0, 0))


def test_positions_in_bf16_fail() -> None:
    with pytest.raises(samebits.Failure):
        samebits.check(rounds_the_positions, arguments(), reference=reference)
