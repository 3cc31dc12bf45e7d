"""A Triton kernel: samebits run --plugin triton_kernels.py --op softmax"""

import triton
import triton.language as tl

ARRAYS = "torch"
DEVICE = "cuda"


@triton.jit
def _softmax_rows(x, y, n, block: tl.constexpr):
    column = tl.arange(0, block)
    at = tl.program_id(0).to(tl.int64) * n + column
    row = tl.load(x + at, mask=column < n, other=-float("inf")).to(tl.float32)
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, (e / tl.sum(e, 0)).to(y.dtype.element_ty), mask=column < n)


def softmax(tensors, params):
    x, y = tensors["x"], tensors["y"]
    if params["dims"] != [x.dim() - 1] or not (x.is_contiguous() and y.is_contiguous()):
        raise NotImplementedError("only packed tensors, over the last dim")
    n = x.shape[-1]
    if n > 8192 or x.element_size() > 4:
        raise NotImplementedError("only rows that fit in registers, and no f64")
    if x.numel() > 0:
        _softmax_rows[(x.numel() // n,)](x, y, n, block=triton.next_power_of_2(n))
