"""What PyTorch cannot express, and what it promises of the rest."""

from __future__ import annotations

from typing import Any

# The CUDA kernels that the documentation of torch.use_deterministic_algorithms and of
# scaled_dot_product_attention calls nondeterministic, with their numbers of spatial dims.
# 1-D pools run as 2-D ones.
VARYING = {
    "conv": (1, 2, 3),
    "conv_backward_data": (1, 2, 3),
    "conv_backward_filter": (1, 2, 3),
    "max_pool_backward": (3,),
    "avg_pool_backward": (3,),
    "adaptive_avg_pool_backward": (1, 2, 3),
    "adaptive_max_pool_backward": (1, 2),
    "index_add": None,
    "cross_entropy": None,
    "attention_backward": None,
}

# The kernels that keep partial sums in a 16-bit case's own dtype, on the CPU and on CUDA.
POOL_GRADIENTS = {
    "max_pool_backward",
    "avg_pool_backward",
    "adaptive_max_pool_backward",
    "adaptive_avg_pool_backward",
}
NARROW_ON_CPU = {
    *POOL_GRADIENTS,
    "conv_backward_data",
    "conv_backward_filter",
    "layer_norm_backward",
}
NARROW_ON_CUDA = {*POOL_GRADIENTS, "batch_norm_backward", "index_add"}

# The ATen ops that go to cuBLAS, among those of the cases that `samebits watch` writes.
PRODUCTS = {"addbmm", "addmm", "addmv", "baddbmm", "linear", "matmul", "mv"}

# cuDNN uses Winograd's method only for these, with no stride or dilation.
WINOGRAD_FILTERS = ([3, 3], [5, 5])


def need(condition: bool, reason: str) -> None:
    if not condition:
        raise NotImplementedError(f"PyTorch {reason}")


def check_window(op: str, shape: tuple[int, ...], params: dict[str, Any]) -> None:
    rank = len(shape) - 2
    begins, ends = params["pads"][:rank], params["pads"][rank:]
    need(begins == ends, "pads both ends of a dim alike")
    if op.startswith("conv"):
        return
    need(
        all(begins[d] <= params["kernel"][d] // 2 for d in range(rank)),
        "pads a pool by at most half its window",
    )
    if op.startswith("avg_pool"):
        need(set(params["dilation"]) == {1}, "has no dilated average pool")
        need(
            rank < 3 or all(shape[2 + d] >= params["kernel"][d] for d in range(rank)),
            "has no 3-D average pool whose window is larger than the input",
        )


def methods(op: str, dtype: str, params: dict[str, Any]) -> list[str]:
    """PyTorch does not say which method a library chose, so these are all that it may choose."""
    chosen = ["tf32_inputs"] if (dtype, params["math"]) == ("f32", "tf32") else []
    if op != "matmul" and set(params["dilation"]) == {1}:
        stride = max(params["stride"])
        if stride <= (1 if op == "conv_backward_filter" else 2):
            chosen.append("fft")
        if stride == 1 and list(params["kernel"]) in WINOGRAD_FILTERS:
            chosen.append("winograd")
    if dtype in ("f16", "bf16"):
        chosen.append("reduced_sums")  # cuBLAS's split sums, which PyTorch allows by default
    return chosen


def prepare(on_gpu: bool, plan: Any) -> None:
    if plan.op.startswith("aten_"):
        if on_gpu and plan.op.split("_")[1] in PRODUCTS:
            plan.precision = methods("matmul", plan.dtype, {"math": "ieee"})
        return
    shape = next(iter(plan.tensors.values())).shape
    narrow = plan.dtype in ("f16", "bf16")
    if plan.op.startswith(("conv", "batch_norm")) or "pool" in plan.op:
        need(shape[1] > 0 and plan.params.get("out_channels") != 0, "needs at least one channel")
    if "offset" in plan.params and 0 < plan.params["p"] < 1:
        need(plan.params["offset"] == 0, "has no offset among dropout's arguments")
    if "pads" in plan.params:
        check_window(plan.op, shape, plan.params)

    if plan.op == "layer_norm" and narrow and not on_gpu:
        plan.provides = []  # its statistics have the 16-bit dtype there, and ours are f32
    if narrow and plan.op in (NARROW_ON_CUDA if on_gpu else NARROW_ON_CPU):
        plan.accumulator = plan.dtype
    if on_gpu and plan.op.startswith(("conv", "matmul")):
        plan.precision = methods(plan.op, plan.dtype, plan.params)
    if on_gpu and plan.variant == "default" and plan.op in VARYING:
        ranks = VARYING[plan.op]
        if ranks is None or len(shape) - 2 in ranks:
            plan.promises = []
            plan.note = "PyTorch documents this CUDA kernel as nondeterministic"
