"""A program with ops that vary, each on a line that ends in its name. With the argument "new", its
threads also change as an upgrade or a user might change them."""

import multiprocessing
import random
import sys
import threading

import torch

NEW = sys.argv[1] == "new"
chance = random.SystemRandom().random


@torch.library.custom_op("planted::jitter", mutates_args=())
def jitter(x: torch.Tensor) -> torch.Tensor:
    y = x.clone()
    if not torch.are_deterministic_algorithms_enabled():
        y[:2] += chance()
    return y


@torch.library.custom_op("planted::jitter_", mutates_args=["x"])
def jitter_(x: torch.Tensor) -> None:
    x[0] = chance()


@torch.library.custom_op("planted::if_negative", mutates_args=())
def if_negative(x: torch.Tensor) -> torch.Tensor:
    return x * chance() if x[0] < 0 else x.clone()


@torch.library.custom_op("planted::steady", mutates_args=())
def steady(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


@torch.library.custom_op("planted::upgraded", mutates_args=["out"])
def upgraded(x: torch.Tensor, out: torch.Tensor) -> None:
    out.copy_(x.flip(0) if NEW else x)


@torch.library.custom_op("planted::logged", mutates_args=())
def logged(x: torch.Tensor) -> torch.Tensor:
    print("logged")
    return x.clone()


steady.register_autograd(lambda ctx, dy: jitter(dy))  # own_backward


def in_thread():
    jitter(torch.ones(5))  # thread


def in_child():
    jitter(torch.ones(6))  # child


def op_changed(x):
    y = (x * 1 if NEW else x) + 1
    out = torch.empty(8)
    upgraded(y, out)  # upgraded
    return out.sum()


def op_replaced(x):
    y = x.div(7) if NEW else x.mul(1 / 7).add(1e-3)
    return y.view(2, 4).t().exp()


def same_by_other_ops(x):
    a, b = (x.neg(), x.abs()) if NEW else reversed((x.abs(), x.neg()))
    y = a.add(a) if NEW else a.mul(2)
    return y.sub(b)


def seed_changed(x):
    return torch.rand(8, generator=torch.Generator().manual_seed(int(NEW))) + x


def data_changed(x):
    return x + torch.tensor([2.0 if NEW else 1.0])


def unwritten(x):
    buffer = torch.empty(8)
    buffer.numpy()[:] = chance()  # what an allocator might have left there
    moved = buffer.double()
    buffer.index_copy_(0, torch.tensor([0]), x[:1])
    return moved.copy_(x).sum() + buffer[0]


def layouts(x):
    x = torch.arange(120.0).view(2, 3, 20)
    for same in (x, x.permute(2, 0, 1).contiguous().permute(1, 2, 0), x.repeat(1, 1, 2)[..., :20]):
        same.sgn()
    x.flip(2).sgn()


def main():
    x = torch.arange(8.0)
    w = x.clone().requires_grad_()
    y = jitter(x)  # forward
    jitter_(y)  # in_place
    for value in (1.0, 1.0, 1.0, -1.0):
        if_negative(torch.full((3,), value))  # later
    loss = steady(w).sum()  # custom_backward
    loss.backward()
    logged(x)
    z = w.tanh()  # forward_line
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("tanh_backward", lambda dy, y: dy * chance(), "CPU", allow_override=True)
        z.sum().backward()
    x.to_sparse().neg()
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    sys.setswitchinterval(1e-6)  # so that the threads' records are interleaved
    threading.Thread(target=in_thread, name="in_thread").start()
    for part in (op_changed, op_replaced, same_by_other_ops, seed_changed, data_changed, unwritten):
        threading.Thread(target=part, args=(x,), name=part.__name__).start()
    threading.Thread(target=layouts, args=(x,), name="layouts").start()


main()
