"""An expert layer. The reference runs every expert on every token, and the kernel only those that
were chosen."""

from functools import partial

import pytest
import samebits
import torch
from torch import Tensor
from torch.nn.functional import silu

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def reference(x: Tensor, experts: Tensor, weights: Tensor, up: Tensor, down: Tensor) -> Tensor:
    every = (silu(x @ up) @ down).transpose(0, 1)
    chosen = every.take_along_dim(experts[..., None], 1)
    return (chosen * weights[..., None]).sum(1)


def kernel(
    x: Tensor,
    experts: Tensor,
    weights: Tensor,
    up: Tensor,
    down: Tensor,
    capacity: int = 2**31,
) -> Tensor:
    # A slot for each choice keeps the order of the sum fixed, as atomic adds would not.
    slots = x.new_zeros(*experts.shape, x.shape[-1])
    for expert in range(len(up)):
        tokens, choices = (experts == expert).nonzero()[:capacity].T
        slots[tokens, choices] = silu(x[tokens] @ up[expert]) @ down[expert]
    return (slots.float() * weights[..., None]).sum(1).to(x.dtype)


def arguments() -> tuple[Tensor, ...]:
    torch.manual_seed(0)
    weights, experts = torch.randn(32, 4).softmax(-1).topk(2)
    x, up, down = torch.randn(32, 64), torch.randn(4, 64, 96) / 8, torch.randn(4, 96, 64) / 8
    x, weights, up, down = (t.to(DEVICE, torch.bfloat16) for t in (x, weights, up, down))
    return x, experts.to(DEVICE), weights, up, down


def test_experts() -> None:
    samebits.check(kernel, arguments(), reference=reference, batch=(0, 0, 0, None, None))


def test_tokens_beyond_an_experts_capacity_fail() -> None:
    with pytest.raises(samebits.Failure):
        samebits.check(partial(kernel, capacity=15), arguments(), reference=reference)
