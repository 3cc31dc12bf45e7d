"""A product with int4 weights, two to a byte, and a scale for each group of 64.

The reference unpacks the weights. So the bound covers only rounding, and not the much larger error
of quantising, behind which a fault could hide."""

import pytest
import samebits
import torch
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
GROUP = 64


def unpack(packed: Tensor) -> Tensor:
    return torch.stack([packed & 15, packed >> 4], -1).flatten(-2).to(torch.int8) - 8


def reference(x: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    weight = unpack(packed).to(x.dtype) * scales.repeat_interleave(GROUP, -1)
    return x @ weight.T


def kernel(x: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    """It scales each group's sum, where the reference scales each weight."""
    weight = unpack(packed).float().unflatten(-1, (-1, GROUP))
    sums = torch.einsum("mgk,ngk->mng", x.float().unflatten(-1, (-1, GROUP)), weight)
    return (sums * scales).sum(-1).to(x.dtype)


def reuses_a_scale(x: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    return kernel(x, packed, torch.cat([scales[:, :-1], scales[:, -2:-1]], -1))


def arguments() -> tuple[Tensor, Tensor, Tensor]:
    torch.manual_seed(0)
    x = torch.randn(8, 512).to(DEVICE, torch.float16)
    packed = torch.randint(256, (32, 256)).to(DEVICE, torch.uint8)
    scales = torch.empty(32, 512 // GROUP).uniform_(0.010, 0.011).to(DEVICE, torch.float16)
    return x, packed, scales


def test_int4_matmul() -> None:
    samebits.check(kernel, arguments(), reference=reference, batch=(0, None, None))


def test_a_neighbouring_groups_scale_fails() -> None:
    with pytest.raises(samebits.Failure):
        samebits.check(reuses_a_scale, arguments(), reference=reference)
