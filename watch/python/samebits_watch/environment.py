"""The versions and settings that decide which bits PyTorch gives, for a diff to list."""

from __future__ import annotations

import sys

import torch


def environment() -> dict[str, str]:
    """It is taken at the end, since programs choose their settings after they import PyTorch."""
    backends = torch.backends
    values = {
        "torch": torch.__version__,
        "python": sys.version.split()[0],
        "torch_cpu": backends.cpu.get_cpu_capability(),
        "torch_threads": torch.get_num_threads(),
        "torch_deterministic": torch.are_deterministic_algorithms_enabled(),
        "torch_mkldnn": backends.mkldnn.enabled,
        "torch_cpu_matmul_precision": backends.mkldnn.matmul.fp32_precision,
    }
    if torch.cuda.is_initialized():
        matmul = backends.cuda.matmul
        values |= {
            "gpu": torch.cuda.get_device_name(),
            "torch_matmul_precision": matmul.fp32_precision,
            "torch_bf16_reduction": matmul.allow_bf16_reduced_precision_reduction,
            "torch_fp16_reduction": matmul.allow_fp16_reduced_precision_reduction,
            "torch_cudnn_precision": backends.cudnn.conv.fp32_precision,
            "torch_cudnn_benchmark": backends.cudnn.benchmark,
            "torch_cudnn_deterministic": backends.cudnn.deterministic,
        }
        if backends.cudnn.is_available():
            values["cudnn"] = ".".join(map(str, torch._C._cudnn.getRuntimeVersion()))
    for name in ("numpy", "transformers", "triton"):
        if hasattr(sys.modules.get(name), "__version__"):
            values[name] = sys.modules[name].__version__
    return {name: str(value) for name, value in values.items()}
