"""On a GPU, `stray` has to fail and the others have to pass."""

import torch

ARRAYS = "dlpack"
DEVICE = "cuda"


def softmax(tensors, params):
    assert torch.cuda.current_stream().cuda_stream == tensors["x"].stream
    torch.from_dlpack(tensors["y"]).copy_(torch.from_dlpack(tensors["x"]).softmax(-1))


def softmax__own_stream(tensors, params):
    """DLPack tells samebits which stream the tensors were taken for."""
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.from_dlpack(tensors["y"]).copy_(torch.from_dlpack(tensors["x"]).softmax(-1))


def softmax__stray(tensors, params):
    x, y = torch.from_dlpack(tensors["x"]), torch.from_dlpack(tensors["y"])
    with torch.cuda.stream(torch.cuda.default_stream()):
        y.copy_(x.softmax(-1))
