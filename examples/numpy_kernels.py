"""Two NumPy kernels, one of them faulty: samebits run --plugin numpy_kernels.py --op softmax"""

import numpy as np

np.seterr(all="ignore")  # some cases hold NaNs and infinities


def _widened(x):
    return x.astype(np.promote_types(x.dtype, np.float32))


def softmax(tensors, params):
    x, dims = _widened(tensors["x"]), tuple(params["dims"])
    e = np.exp(x - x.max(dims, keepdims=True, initial=-np.inf))
    tensors["y"][...] = e / e.sum(dims, keepdims=True)


def softmax__unshifted(tensors, params):
    """Right on ordinary inputs, but exp overflows on large ones."""
    e = np.exp(_widened(tensors["x"]))
    tensors["y"][...] = e / e.sum(tuple(params["dims"]), keepdims=True)
