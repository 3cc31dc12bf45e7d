"""A CuPy kernel, by way of DLPack: samebits run --plugin cupy_kernels.py --op softmax"""

import cupy as cp

ARRAYS = "dlpack"
DEVICE = "cuda"


def softmax(tensors, params):
    if tensors["x"].dtype not in ("f32", "f64") or 0 in tensors["x"].shape:
        raise NotImplementedError("only f32 and f64, and no empty tensors")
    x, y, dims = cp.from_dlpack(tensors["x"]), cp.from_dlpack(tensors["y"]), tuple(params["dims"])
    e = cp.exp(x - x.max(dims, keepdims=True))
    cp.divide(e, e.sum(dims, keepdims=True), out=y)
