"""Top-k routing. Scores in bf16 often tie, and any of the tied experts is a right answer."""

import pytest
import samebits
import torch
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def reference(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    weights, experts = logits.float().softmax(-1).topk(k)
    return weights / weights.sum(-1, keepdim=True), experts


def kernel(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Of experts that tie, it takes the last."""
    experts = logits.argsort(dim=-1, stable=True)[:, -k:].flip(-1)
    return logits.gather(-1, experts).float().softmax(-1), experts


def skips_the_last_expert(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    return kernel(logits[:, :-1], k)


def arguments() -> tuple[Tensor, int]:
    torch.manual_seed(0)
    return torch.randn(128, 64).to(DEVICE, torch.bfloat16), 4


def test_routing() -> None:
    samebits.check(kernel, arguments(), reference=reference, batch=(0, None))


def test_an_expert_that_is_never_chosen_fails() -> None:
    with pytest.raises(samebits.Failure):
        samebits.check(skips_the_last_expert, arguments(), reference=reference)
