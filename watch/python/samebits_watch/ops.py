"""What an op's schema says about it, and what PyTorch's schemas leave out."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterator
from typing import Any

import torch

from . import settings

# These return memory that nothing has written.
ALLOCATORS = {
    "empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided",
}  # fmt: skip
# These compute nothing, though their schemas do not say so.
IDLE = {"_unsafe_view", "record_stream", "resize_", "resize_as_", "_resize_output_", "set_"}
# A copy cannot vary, and its result may be unwritten memory, or still be on its way to the host.
COPIES = {"_to_copy", "clone", "copy_", "_pin_memory", "pin_memory", "to", "_foreach_copy_"}
# These do not read the elements of their first argument.
OVERWRITERS = {
    "bernoulli_", "cauchy_", "copy_", "exponential_", "fill_", "geometric_", "log_normal_",
    "normal_", "random_", "uniform_", "zero_", "_foreach_copy_", "_foreach_zero_",
}  # fmt: skip
# These may leave some of their first argument as it was.
PARTIAL_WRITERS = {
    "index_copy_", "index_fill_", "index_put_", "_index_put_impl_", "masked_fill_",
    "masked_scatter_", "put_", "scatter_",
}  # fmt: skip
# Arguments that some ops change without declaring it.
UNDECLARED = {"dropout_state", "noise", "reserve", "running_mean", "running_var", "workspace"}
# Scratch, and saved state that an op fills only in part: results by name or place, and the
# arguments by which backward ops get them.
SCRATCH_NAMES = {
    "bag_size", "cum_seq_k", "cum_seq_q", "debug_attn_mask", "dropout_state", "log_alpha",
    "maximum_indices", "offset2bag", "philox_offset", "philox_seed", "reserve", "reserveSpace",
    "rng_state", "total_weight", "unused", "workspace",
}  # fmt: skip
SCRATCH_RESULTS: dict[str, set[int | str]] = {
    "_batch_norm_impl_index": {3},
    "_batch_norm_no_update": {1, 2, 3},
    "_batch_norm_with_update": {3},
    "_ctc_loss": {1},
    "_cudnn_rnn": {3, 4},
    "_efficient_attention_forward": {1},
    "_embedding_bag": {1, 2, 3},
    "_embedding_bag_forward_only": {1, 2, 3},
    "_native_batch_norm_legit_no_training": {1, 2},
    "_scaled_dot_product_efficient_attention": {1},
    "cudnn_batch_norm": {3},
    "embedding_bag": {1, 2, 3},
    "mkldnn_rnn_layer": {3},
}
SCRATCH_ARGUMENTS = {
    "_efficient_attention_backward": "logsumexp",
    "_scaled_dot_product_efficient_attention_backward": "logsumexp",
}
# PyTorch computes their gradients by other formulas while any dispatch mode is on.
WARY_GRADIENTS = {
    "aten.cumprod.default", "aten.masked_fill.Tensor", "aten.max.default", "aten.median.default",
    "aten.min.default", "aten.nanmedian.default", "aten.prod.default", "aten.prod.dim_int",
}  # fmt: skip
COLLECTIVE_NAMESPACES = {
    "c10d", "_c10d_functional", "_c10d_functional_autograd", "c10d_functional", "_dtensor",
    "symm_mem",
}  # fmt: skip


class Op:
    def __init__(self, func: Any) -> None:
        schema = func._schema
        self.func = func
        self.run = func._op if type(func) is torch._ops.OpOverload else func
        self.name = str(func)
        self.custom = func.namespace != "aten"
        self.short = "" if self.custom else schema.name.partition("::")[2]
        self.argument_names: list[str] = [argument.name for argument in schema.arguments]
        self.written = {a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write}
        self.unread = self.unread_arguments(schema)
        self.result_names = [r.name or f"result {i}" for i, r in enumerate(schema.returns)]
        if self.result_names == ["result 0"]:
            self.result_names = ["its result"]
        self.scratch_results = SCRATCH_RESULTS.get(self.short, set()) | {
            i for i, name in enumerate(self.result_names) if self.is_scratch(name)
        }

        self.allocates = self.short in ALLOCATORS
        self.copies = self.short in COPIES
        self.may_leave_blank = self.custom or self.short in PARTIAL_WRITERS
        self.has_wary_gradient = self.name in WARY_GRADIENTS
        self.communicates = func.namespace in COLLECTIVE_NAMESPACES
        self.skipped = any(
            fnmatch.fnmatchcase(name, glob)
            for glob in settings.SKIPPED_OPS
            for name in (self.name, self.name.rpartition(".")[0], schema.name)
        )
        self.seeded = self.custom or torch.Tag.nondeterministic_seeded in func.tags
        # Set once the op is seen to draw from Python's or NumPy's generator.
        self.draws_elsewhere = False
        self.idle = (
            self.allocates
            or self.short in IDLE
            or (func.is_view and not self.custom)
            or torch.Tag.inplace_view in func.tags
            or not (self.written or any("Tensor" in str(r.type) for r in schema.returns))
        ) and not self.communicates
        # Whether it is written in terms of other ops, which autocast would see.
        self.nests = (
            self.custom
            or self.has_kernel("CompositeImplicitAutograd")
            or (not self.idle and not self.copies and self.has_kernel("CompositeExplicitAutograd"))
            or "linalg" in self.short
        )

    def has_kernel(self, key: str) -> bool:
        name = self.func.name()
        return bool(
            torch._C._dispatch_has_kernel(name)
            and torch._C._dispatch_has_kernel_for_dispatch_key(name, key)
        )

    def is_scratch(self, name: str) -> bool:
        return not self.custom and (
            name in SCRATCH_NAMES or name == SCRATCH_ARGUMENTS.get(self.short)
        )

    def unread_arguments(self, schema: Any) -> set[str]:
        unread = {a.name for a in schema.arguments if a.is_out or self.is_scratch(a.name)}
        takes_shape = self.short.endswith("_like") or self.short.startswith("new_")
        return unread | {"self"} if takes_shape or self.short in OVERWRITERS else unread

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        yield from zip(self.argument_names, args)
        yield from kwargs.items()

    def new_results(self, returned: Any, written: list[Any]) -> list[tuple[int, Any]]:
        """The tensors that a call returned, with their places, less scratch and its arguments."""
        values = returned if len(self.result_names) > 1 else (returned,)
        return [
            (place, tensor)
            for place, value in enumerate(values)
            if place not in self.scratch_results
            for tensor in tensors_in(value)
            if not any(tensor is argument for argument in written)
        ]


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []
