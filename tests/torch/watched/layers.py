"""A program with a call of each kind that becomes a case, and one of them varying."""

import random

import torch
import torch.nn.functional as F

torch.manual_seed(0)
x = torch.linspace(-2, 2, 2 * 4 * 6 * 6).sin().view(2, 4, 6, 6).requires_grad_()
weight, table = torch.randn(4, 2, 3, 3, requires_grad=True), torch.randn(9, 6, requires_grad=True)
index = torch.tensor([0, 2, 2, 1])
results = [
    F.conv2d(x.contiguous(memory_format=torch.channels_last), weight, None, 2, 1, groups=2),
    F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    F.avg_pool2d(x, 2),
    F.adaptive_avg_pool2d(x, 4),
    F.adaptive_max_pool2d(x, (2, 3)),
    F.batch_norm(x, torch.zeros(4), torch.ones(4), training=True),
    F.layer_norm(x, (6, 6), eps=1e-3),
    F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
    torch.native_dropout(x, 0.25, True)[0],
    x.softmax(1),
    x.index_add(1, index, x),
    F.silu(x.bfloat16()),
    F.embedding(index, table) @ table.t(),
    F.cross_entropy(table[:4], torch.tensor([1, -100, 5, 0])),
    x.masked_fill(x > 0, -torch.inf).exp(),
]
torch.stack([result.mean().float() for result in results]).sum().backward()
with torch.no_grad():
    torch._foreach_addcmul_([x, weight], [x.grad, weight.grad], [x, weight], 0.5)

library = torch.library.Library("aten", "IMPL")
chance = random.SystemRandom().random
library.impl("cosh", lambda x: x * chance(), "CPU", allow_override=True)
torch.tensor([[0.5, -3.0], [1.0, 2.0]], dtype=torch.bfloat16).t().cosh()
