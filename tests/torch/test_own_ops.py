"""Ops with PyTorch references, and their backward twins."""

from tests.torch.test_pytorch import ENV, QUICKLY, pytestmark

__all__ = ["pytestmark"]

PLUGIN = """
import samebits
import torch
import torch.nn.functional as F

@samebits.op(gate="B D", up="B D", batch="B")
def swiglu(gate, up):
    return F.silu(gate) * up

@swiglu.kernel("eager")
def eager(gate, up):
    return (gate.float() * gate.float().sigmoid() * up.float()).to(gate.dtype)

@swiglu.kernel("detached")
def detached(gate, up):
    return gate * gate.sigmoid().detach() * up

@swiglu.backward.kernel("by_hand")
def by_hand(gate, up, dy):
    g, u, d = gate.float(), up.float(), dy.float()
    s = g.sigmoid()
    return (d * u * s * (1 + g * (1 - s))).to(gate.dtype), (d * g * s).to(up.dtype)

@samebits.op(logits="T E", batch="T")
def route(logits, k=2):
    return logits.softmax(-1).topk(k)

@route.kernel("sorts")
def sorts(logits, k):
    values, indices = logits.softmax(-1).sort(descending=True)
    return values[:, :k], indices[:, :k].int()

@samebits.op(x="B D", residual="B D")
def add_into(x, residual):
    residual.add_(x)

add_into.kernel("out")(lambda x, residual: torch.add(x, residual, out=residual))

@samebits.op(x="N")
def scale(x, by=2.0):
    return x * by

class Scale(torch.autograd.Function):
    @staticmethod
    def forward(context, x, by):
        context.by = by
        return torch.mul(x, by, out=torch.empty_like(x))

    @staticmethod
    def backward(context, dy):
        return dy.mul_(context.by), None

scale.kernel("function")(Scale.apply)
scale.kernel("double")(lambda x, by: x.double() * by)

@scale.kernel
def short(x, by):
    y = torch.empty_like(x)
    y[:-1] = x[:-1] * by
    return y
"""


def test_forward_backward_and_in_place_ops_are_judged(sb):
    sweep = {"op": ["swiglu", "swiglu_backward"]}
    cases = sb.cases(
        {"dtype": "bf16", "sizes": {"B": 2, "D": 24}, "sweep": sweep},
        {"op": "route", "sizes": {"T": 6, "E": 8}, "params": {"k": 3}},
        {"op": "add_into", "dtype": "bf16", "sizes": {"B": 4, "D": 8}},
        {"sizes": {"N": 5}, "sweep": {"op": ["scale", "scale_backward"]}},
    )
    outcome = sb.run(cases, "--plugin", sb.write("ops.py", PLUGIN), *QUICKLY, env=ENV, code=1)
    assert {(r["op"], r["kernel"], r["status"]) for r in outcome.results} == {
        ("swiglu", "ops/eager", "pass"),
        ("swiglu", "ops/detached", "pass"),
        ("swiglu_backward", "ops/eager", "pass"),
        ("swiglu_backward", "ops/detached", "fail"),
        ("swiglu_backward", "ops/by_hand", "pass"),
        ("route", "ops/sorts", "pass"),
        ("add_into", "ops/out", "pass"),
        ("scale", "ops/function", "pass"),
        ("scale", "ops/double", "fail"),
        ("scale", "ops/short", "fail"),
        ("scale_backward", "ops/function", "pass"),
        ("scale_backward", "ops/double", "pass"),
        ("scale_backward", "ops/short", "fail"),
    }
    found = {(f["kind"], f.get("tensor")) for r in outcome.results for f in r.get("findings", [])}
    assert found == {("wrong", "dgate"), ("wrong", "dx"), ("error", None), ("unwritten", "y")}
