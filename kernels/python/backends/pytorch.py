"""PyTorch's CPU kernels: samebits run --plugin pytorch"""

from samebits_pytorch.kernels import members

globals().update(members("cpu"))
