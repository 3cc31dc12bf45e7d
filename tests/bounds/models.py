"""References as LLM kernel authors write them, with honest kernels and faulty ones.

Run it to see how much of its limits each kernel uses; an argument multiplies the number of rows.
"""

import math
import sys
from dataclasses import dataclass, field

import judge
import torch
from samebits import _reference
from torch.nn import functional as F

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Model:
    reference: object
    inputs: object  # takes a Draw
    faults: dict = field(default_factory=dict)
    honest: dict = field(default_factory=dict)  # beyond the reference itself, eager and fused


class Draw:
    def __init__(self, dtype, scale, seed):
        self.dtype, self.rows = DTYPES[dtype], 16 * scale
        self.generator = torch.Generator().manual_seed(seed)

    def data(self, *shape, scale=1.0, mean=0.0):
        return (torch.randn(shape, generator=self.generator) * scale + mean).to(self.dtype)

    def __call__(self, *shape, **options):
        return self.data(*shape, **options).requires_grad_()

    def integers(self, limit, *shape):
        return torch.randint(limit, shape, generator=self.generator)


def fused(function):
    """Computes in f32, and rounds each result once."""

    def kernel(*args):
        return function(*(a.float() if a.dtype in DTYPES.values() else a for a in args))

    return kernel


def rounded_to(x, like):
    return x.to(like.dtype).float()


def rotary(x, positions, base=10000.0, dtype=torch.float32):
    half = x.shape[-1] // 2
    frequencies = 1.0 / base ** (torch.arange(half, dtype=torch.float32) / half)
    angles = (positions[:, None].float() * frequencies).to(dtype).float().repeat(1, 2)[:, None]
    turned = torch.cat([-x[..., half:], x[..., :half]], -1)
    return x * angles.cos().to(x.dtype) + turned * angles.sin().to(x.dtype)


def complex_rotary(x, positions, sign=1):
    angles = torch.outer(positions.float(), 1e4 ** -(torch.arange(0, 64, 2) / 64))
    turns = torch.polar(torch.ones_like(angles), sign * angles)[:, None]
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * turns).flatten(-2).type_as(x)


def llama_norm(x, weight, eps=1e-6):
    h = x.float()
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


def plain_layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + 1e-5) * weight + bias


def narrow_sum(x):
    total = torch.zeros_like(x[:, 0])
    for column in x.unbind(1):
        total = total + column
    return total[:, None]


def jsd(student, teacher, beta=0.5):
    p, q = teacher.log_softmax(-1), student.log_softmax(-1)
    mixture = torch.lerp(q.exp(), p.exp(), beta).log()
    parts = [F.kl_div(mixture, x, reduction="none", log_target=True).sum(-1) for x in (p, q)]
    return beta * parts[0] + (1 - beta) * parts[1]


def plain_attention(q, k, v, scale=1.0):
    scores = q @ k.mT * (scale / math.sqrt(q.shape[-1]))
    scores = scores + torch.full(scores.shape[-2:], -torch.inf, dtype=q.dtype).triu(1)
    powers = (scores - scores.amax(-1, keepdim=True).detach()).exp()
    return powers / powers.sum(-1, keepdim=True) @ v


def flash_attention(q, k, v):
    scores = q.float() @ k.float().mT * (math.log2(math.e) / math.sqrt(q.shape[-1]))
    scores = scores + torch.full(scores.shape[-2:], -torch.inf).triu(1)
    powers = (scores - scores.amax(-1, keepdim=True).detach()).exp2()
    return rounded_to(powers, q) @ v.float() / powers.sum(-1, keepdim=True)


def decode_by_heads(q, k, v):
    y = torch.zeros_like(q)
    for h in range(len(q)):
        y[h] = ((q[h].float() @ k.float().T) * 0.125).softmax(-1) @ v.float()
    return y


def route(logits, k=4, skip=0, normalise=True):
    weights, experts = logits.softmax(-1).topk(k + skip, -1)
    keep = [*range(k - 1), k - 1 + skip]
    weights, experts = weights[:, keep], experts[:, keep] if skip else experts
    return weights / weights.sum(-1, keepdim=True) if normalise else weights, experts


def biased_route(logits, bias, gathered=0):
    scores = logits.sigmoid()
    experts = (scores + bias).topk(4, -1).indices
    return (scores + gathered * bias).gather(-1, experts), experts.int()


def experts(x, router, up, down, factor=1.0):
    weights, chosen = (x @ router).softmax(-1).topk(2, -1)
    y = torch.zeros_like(x)
    for e in range(len(up)):
        tokens, slots = torch.where(chosen == e)
        part = F.silu(x[tokens] @ up[e]) @ down[e] * (factor if e == 1 else 1)
        y.index_add_(0, tokens, part * weights[tokens, slots, None])
    return y


def unpack(packed, zero=8):
    return torch.stack([packed & 15, packed >> 4], 1).flatten(0, 1).to(torch.int8) - zero


def int4_product(x, packed, scales, zero=8, shift=0):
    return x @ (unpack(packed, zero).to(x.dtype) * scales.repeat_interleave(32, 0).roll(shift, 0))


def to_fp8(x, limit=448):
    scale = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-4) / limit
    return (x.float() / scale).to(torch.float8_e4m3fn), scale


def fp8_product(x, weight, scale, limit=448):
    codes, own = to_fp8(x, limit)
    return (codes.float() @ weight.float() * own * scale).to(x.dtype)


def to_int8(x, nearest=torch.round):
    scale = x.abs().amax(-1, keepdim=True) / 127
    return nearest(x / scale).clamp(-127, 127).to(torch.int8), scale


def cross_entropy(x, labels, **options):
    return F.cross_entropy(x, labels, reduction="none", **options)


MODELS = {
    "swiglu": Model(
        lambda g, u: F.silu(g) * u,
        lambda d: (d(d.rows, 256, scale=2), d(d.rows, 256)),
        {"quick_gelu": lambda g, u: g * torch.sigmoid(1.03 * g) * u},
        {"spelled": lambda g, u: g * torch.sigmoid(g) * u},
    ),
    "geglu": Model(
        lambda g, u: F.gelu(g, approximate="tanh") * u,
        lambda d: (d(d.rows, 256), d(d.rows, 256)),
        {"no_cube": lambda g, u: 0.5 * g * (1 + torch.tanh(0.7978845608 * g)) * u},
        {
            "spelled": lambda g, u: (
                0.5 * g * (1 + torch.tanh(math.sqrt(2 / math.pi) * (g + 0.044715 * g**3))) * u
            )
        },
    ),
    "rotary": Model(
        rotary,
        lambda d: (d(d.rows, 4, 64), d.integers(4096, d.rows)),
        {
            "other_base": lambda x, p: rotary(x, p, base=10010.0),
            "angles_in_f16": lambda x, p: rotary(x, p, dtype=torch.float16),
        },
    ),
    "complex_rotary": Model(
        complex_rotary,
        lambda d: (d(d.rows, 4, 64), d.integers(4096, d.rows)),
        {"turns_back": lambda x, p: complex_rotary(x, p, -1)},
    ),
    "llama_norm": Model(
        llama_norm,
        lambda d: (d(d.rows, 256), d(256)),
        {"large_eps": lambda x, w: llama_norm(x, w, 0.05)},
        {"library": lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)},
    ),
    "plain_layer_norm": Model(
        plain_layer_norm,
        lambda d: (d(d.rows, 256, mean=1), d(256), d(256)),
        {"large_eps": lambda x, w, b: F.layer_norm(x, w.shape, w, b, 0.1)},
        {"library": fused(lambda x, w, b: F.layer_norm(x, w.shape, w, b))},
    ),
    "group_norm": Model(
        lambda x, w, b: F.group_norm(x, 4, w, b),
        lambda d: (d(d.rows // 4, 16, 8, 8), d(16), d(16)),
        {"other_groups": lambda x, w, b: F.group_norm(x, 2, w, b)},
    ),
    "cross_entropy": Model(
        cross_entropy,
        lambda d: (d(d.rows, 500, scale=2), d.integers(500, d.rows)),
        {"smoothed": lambda x, y: cross_entropy(x, y, label_smoothing=0.05)},
        {"by_logsumexp": fused(lambda x, y: x.logsumexp(-1) - x.gather(1, y[:, None])[:, 0])},
    ),
    "linear_cross_entropy": Model(
        lambda x, w, y: F.cross_entropy((x @ w.T).float(), y),
        lambda d: (d(d.rows, 64), d(200, 64, scale=0.1), d.integers(200, d.rows)),
        {"drops_a_row": lambda x, w, y: F.cross_entropy((x @ w.T).float()[1:], y[1:])},
    ),
    "kl": Model(
        lambda x, p: F.kl_div(x.log_softmax(-1), p.softmax(-1), reduction="batchmean"),
        lambda d: (d(d.rows, 300), d.data(d.rows, 300)),
        {
            "hot": lambda x, p: F.kl_div(
                x.log_softmax(-1), (p / 1.1).softmax(-1), reduction="batchmean"
            )
        },
    ),
    "jsd": Model(
        jsd,
        lambda d: (d(d.rows, 300), d.data(d.rows, 300)),
        {"other_beta": lambda s, t: jsd(s, t, 0.3)},
    ),
    "attention": Model(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        lambda d: tuple(d(d.rows // 16, 2, 48, 32) for _ in range(3)),
        {"scale": lambda q, k, v: plain_attention(q, k, v, 1.05)},
        {"plain": plain_attention, "flash": flash_attention},
    ),
    "plain_attention": Model(
        plain_attention,
        lambda d: tuple(d(d.rows // 16, 2, 48, 32) for _ in range(3)),
        {"scale": lambda q, k, v: plain_attention(q, k, v, 1.05)},
        {"library": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True)},
    ),
    "decode_by_heads": Model(
        decode_by_heads,
        lambda d: (d.data(2 * d.rows, 64), d.data(20, 64), d.data(20, 64)),
        {"too_large": lambda *a: decode_by_heads(*a) * 1.03},
        {"at_once": lambda q, k, v: (q @ k.T * 0.125).softmax(-1) @ v},
    ),
    "short_attention": Model(
        plain_attention,
        lambda d: tuple(d.data(2 * d.rows, 3, 64) for _ in range(3)),
        {"too_large": lambda *a: plain_attention(*a) * 1.03},
    ),
    "relu_mlp": Model(
        lambda x, a, b: F.relu(x @ a + 0.1) @ b,
        lambda d: (d(d.rows, 64), d(64, 128, scale=0.125), d(128, 64, scale=0.1)),
        {"leaky": lambda x, a, b: F.leaky_relu(x @ a + 0.1, 0.02) @ b},
    ),
    "routing": Model(
        route,
        lambda d: (d.data(4 * d.rows, 32),),
        {
            "skips_one": lambda x: route(x, skip=1),
            "not_normalised": lambda x: route(x, normalise=False),
        },
    ),
    "biased_routing": Model(
        biased_route,
        lambda d: (d.data(4 * d.rows, 32), d.data(32, scale=0.1)),
        {"gathers_biased": lambda x, b: biased_route(x, b, 1)},
    ),
    "unsorted_routing": Model(
        lambda x: x.topk(4, sorted=False).indices,
        lambda d: (d.data(4 * d.rows, 32),),
        {"repeats_one": lambda x: x.topk(4).indices[:, [0, 1, 2, 2]]},
        {"rising": lambda x: x.topk(4).indices.flip(-1)},
    ),
    "experts": Model(
        experts,
        lambda d: (
            d.data(2 * d.rows, 32),
            d.data(32, 4, scale=0.2),
            d.data(4, 32, 64, scale=0.2),
            d.data(4, 64, 32, scale=0.125),
        ),
        {"one_too_large": lambda *a: experts(*a, factor=1.1)},
    ),
    "int4_product": Model(
        int4_product,
        lambda d: (d.data(d.rows, 256), d.integers(256, 128, 64).byte(), d.data(8, 64, scale=0.01)),
        {
            "zero_point": lambda *a: int4_product(*a, zero=7),
            "group_edges": lambda *a: int4_product(*a, shift=1),
        },
    ),
    "fp8_product": Model(
        fp8_product,
        lambda d: (
            d.data(d.rows, 256),
            d.data(256, 64).to(torch.float8_e4m3fn),
            d.data(64, scale=0.1, mean=1).float(),
        ),
        {"one_scale": lambda x, w, s: fp8_product(x, w, s.mean())},
    ),
    "to_fp8": Model(
        to_fp8, lambda d: (d.data(d.rows, 256),), {"other_limit": lambda x: to_fp8(x, 432)}
    ),
    "to_int8": Model(
        to_int8,
        lambda d: (d.data(d.rows, 256),),
        {"truncates": lambda x: to_int8(x, torch.trunc)},
    ),
    "cumsum": Model(
        lambda x: x.cumsum(-1),
        lambda d: (d(d.rows, 300),),
        {"carries_in_bf16": lambda x: (x.cumsum(-1) - x).bfloat16().to(x.dtype) + x},
    ),
    "scatter": Model(
        lambda x, i: torch.zeros_like(x[:8]).scatter_add(0, i, x * 0.3),
        lambda d: (d(d.rows, 64), d.integers(8, d.rows, 64)),
        {"overwrites": lambda x, i: torch.zeros_like(x[:8]).scatter(0, i, x * 0.3)},
    ),
    "scaled_mean": Model(
        lambda x: x / x.square().mean(-1, keepdim=True),
        lambda d: (d.data(d.rows, 2048),),
        {"sums_in_bf16": lambda x: x / (narrow_sum(x.square().bfloat16()) / 2048)},
    ),
}


def outputs_of(kernel, args, upstream, truths):
    """The kernel's results and gradients, in the truths' dtypes."""
    args = [a.detach().clone().requires_grad_(a.requires_grad) for a in args]
    names = {**DTYPES, "e4m3": torch.float8_e4m3fn}
    results = [a for _, a in _reference.leaves(kernel(*args))]
    results = [
        a.to(names.get(t.output.dtype, a.dtype)) for a, t in zip(results, truths, strict=False)
    ]
    if upstream:
        wanted = [a for a in args if a.requires_grad]
        results += torch.autograd.grad([a for a in results if a.requires_grad], wanted, upstream)
    return [a.detach().contiguous() for a in results]


def measure(model, dtype, scale=1, seed=0, change=None):
    """By kernel: its grade, and how much of the stepwise limits it uses."""
    draw = Draw(dtype, scale, seed)
    args = model.inputs(draw)
    if change:
        args = [
            change(a.detach()).requires_grad_(a.requires_grad) if a.is_floating_point() else a
            for a in args
        ]
    outputs = _reference.signature(model.reference, args).outputs
    upstream = [draw.data(*o.shape).to(DTYPES[o.dtype]) for o in outputs if o.differentiable]
    truths = _reference.evaluate(model.reference, args, upstream=upstream or None)
    kernels = {"eager": model.reference, "fused": fused(model.reference), **model.honest}
    found = {}
    for name, kernel in {**kernels, **model.faults}.items():
        results = outputs_of(kernel, args, upstream, truths)
        verdicts = [
            judge.verdicts(t, a.data_ptr(), dtype) for t, a in zip(truths, results, strict=False)
        ]
        found[name] = {
            "honest": name in kernels,
            "grade": judge.grade_of(verdicts),
            "used": [min(v[1].used, 1e9) for v in verdicts],
            "blind": any(v[1].blind for v in verdicts),
        }
    return found


if __name__ == "__main__":
    for name, model in MODELS.items():
        for dtype in DTYPES:
            found = measure(model, dtype, *map(int, sys.argv[1:]))
            for kernel, row in found.items():
                used = " ".join(f"{share:.2f}" for share in row["used"])
                print(f"{name:22}{dtype:5}{kernel:16}{row['grade']:9}{used}")
