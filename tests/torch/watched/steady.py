"""A program in which nothing varies. It prints a digest of each part's results."""

import hashlib
import random
import sys

import numpy
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def show(name, *tensors):
    text = repr([(t.dtype, t.detach().resolve_conj().tolist()) for t in tensors])
    print(name, hashlib.sha256(text.encode()).hexdigest()[:16])


@torch.library.custom_op("steady::product", mutates_args=())
def product(x: torch.Tensor) -> torch.Tensor:
    return x @ x


@torch.library.custom_op("steady::noisy", mutates_args=())
def noisy(x: torch.Tensor) -> torch.Tensor:
    return x + torch.rand_like(x) + random.random() + numpy.random.rand()


@torch.library.custom_op("steady::undeclared", mutates_args=())
def undeclared(count: torch.Tensor) -> torch.Tensor:
    return count.add_(1).clone()


@torch.library.custom_op("steady::padded", mutates_args=())
def padded(x: torch.Tensor) -> torch.Tensor:
    result = torch.empty(2, len(x))
    result[0] = x
    if not torch._C._len_torch_dispatch_stack():  # what an allocator might have left there
        result[1] = random.SystemRandom().random()
    return result


def train():
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(16, 3)
    model = nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9, foreach=True)
    for _ in range(3):
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            y = checkpoint(model, torch.randn(4, 2, 4, 4), use_reentrant=False)
        nn.functional.cross_entropy(y.float(), torch.randint(3, (4,))).backward()
        optimizer.step()
    show("training", *model.state_dict().values())


def compiled(x):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend)
    def function(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y.cos()

    show("compiled", function(x), function(x))
    print("graphs", len(graphs))


def main():
    torch.manual_seed(0)
    random.seed(0)
    numpy.random.seed(0)
    train()
    x = torch.randn(4, 4)
    compiled(x)
    with torch.autocast("cpu"):
        show("autocast", product(x))
        with torch.inference_mode():
            show("inference", torch.tensordot(x, x, 1), nn.functional.dropout(x), x.half())
    z = torch.randn(3, 3, dtype=torch.complex64)
    show("complex", torch.linalg.pinv(z), z.conj() @ z, torch.linalg.solve(z.mH, z))
    show("custom", noisy(x), undeclared(x), x, padded(x[0])[0])
    own = torch.Generator().manual_seed(1)
    show("generator", torch.rand(3, generator=own), own.get_state())
    show("overlapping", x.add_(x), x[0].mul_(x[1]), torch.mm(x, x, out=torch.empty(0)))
    show("transforms", torch.vmap(torch.func.grad(lambda row: row.exp().sum()))(x))
    w = (torch.rand(7, 5) + 0.5).requires_grad_()
    show("products", *torch.autograd.grad(w.prod(1).sum() + w.cumprod(0).sum() + w.prod(), w))
    show("zeros", *torch.autograd.grad((w.sgn() + w).sum(), w))
    try:
        x @ torch.ones(3)
    except RuntimeError as error:
        print(str(error)[:30])
    show("states", torch.get_rng_state())
    print(random.random(), numpy.random.rand(), sys.stdin.read())


main()
