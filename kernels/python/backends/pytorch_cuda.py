"""PyTorch's CUDA kernels: samebits run --plugin pytorch_cuda"""

from samebits_pytorch.kernels import members

globals().update(members("cuda"))
