"""Ops from the Definition files of FlashInfer-Bench and SOL-ExecBench.

`samebits import flashinfer-bench` writes a plugin that calls `define` for each of them."""

from ._ops import ImportedOp, define

__all__ = ["ImportedOp", "define"]
