"""Follows a PyTorch reference, and its gradients, one ATen op at a time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from . import jumps, quantity, torch_composites, torch_rules
from .choices import Choices
from .formats import FORMATS, dtype_name, is_fp8, is_integer
from .memory import Layout, Memory, Place
from .quantity import Model, Quantity
from .results import (
    BadReference,
    Output,
    RandomStep,
    UnmodelledStep,
    argument_leaves,
    leaves,
    with_leaves,
)

Tensor = Any
Function = Callable[..., Any]

_IMPLICIT = torch._C.DispatchKey.CompositeImplicitAutograd
# These have nothing to do with a tensor's contents.
_NO_CONTENTS = {"_unsafe_view", "sym_size", "sym_stride", "sym_numel", "is_same_size", "resize_"}
_NO_CONTENTS |= {"_assert_async", "_assert_tensor_metadata", "record_stream", "is_pinned", "set_"}
_NO_CONTENTS |= {"unsafe_split", "unsafe_split_with_sizes"}
_EMPTY = {
    "empty",
    "empty_like",
    "empty_strided",
    "empty_permuted",
    "new_empty",
    "new_empty_strided",
}


def _tensors(tree: Any) -> list[Tensor]:
    if isinstance(tree, (tuple, list)):
        return [tensor for branch in tree for tensor in _tensors(branch)]
    return [tree] if isinstance(tree, torch.Tensor) else []


def _place(tensor: Tensor) -> Place:
    dtype = dtype_name(tensor.dtype)
    if tensor.layout != torch.strided or not (dtype in FORMATS or is_integer(dtype)):
        kind = tensor.dtype if tensor.layout == torch.strided else tensor.layout
        raise UnmodelledStep(f"a tensor of {kind}")
    storage = tensor.untyped_storage()
    return Place(
        storage,
        storage.nbytes() // tensor.element_size(),
        Layout(tuple(tensor.shape), tensor.stride(), tensor.storage_offset()),
        dtype,
        lambda layout: tensor.detach().as_strided(*layout).to(torch.float64, copy=True),
    )


@functools.cache
def _facts(op: Any) -> tuple[str, bool, tuple[str, ...]]:
    """An op's name, whether it only makes a view, and the arguments that it writes."""
    name = op.overloadpacket.__name__
    is_view = op.is_view or torch.Tag.inplace_view in op.tags or name in _NO_CONTENTS
    written = (a.name for a in op._schema.arguments if a.alias_info and a.alias_info.is_write)
    return name, (is_view or op.namespace == "profiler") and name != "lift_fresh", tuple(written)


@functools.cache
def _is_made_of_others(op: Any) -> bool:
    name = op.name()
    return bool(
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, _IMPLICIT)
    )


class _Guard(TorchDispatchMode):  # type: ignore[misc]
    """Refuses random ops, and notes what is written, so that the user's tensors can be restored."""

    def __init__(self) -> None:
        super().__init__()
        self.own: set[int] = set()  # the storages of the arguments' copies and of ops' results
        self.written: set[int] = set()
        self._before: dict[int, tuple[Any, Any]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first op would import the compiler, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, is_view, written = _facts(op)
        if _is_made_of_others(op):
            # Autograd takes these apart, but not inside another op. Some only look like views.
            with self:
                return op._op_dk(_IMPLICIT, *args, **kwargs)
        if is_view:
            return op(*args, **kwargs)
        if torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name:
            raise RandomStep(str(op.overloadpacket))
        if written or "batch_norm" in name:
            named = {**dict(zip((a.name for a in op._schema.arguments), args)), **kwargs}
            if not written and named.get("training"):
                written = ("running_mean", "running_var")
            for tensor in _tensors([named.get(argument) for argument in written]):
                self._note_write(tensor.untyped_storage())
        result = self.run(op, args, kwargs)
        if not written and name != "lift_fresh":
            self.own.update(t.untyped_storage()._cdata for t in _tensors(result) if not t.is_sparse)
        return result

    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def _note_write(self, storage: Any) -> None:
        key = storage._cdata
        if key not in self.own and key not in self._before and storage.device.type != "meta":
            self._before[key] = (storage, storage.clone())
        if key in self.own:
            self.written.add(key)

    def restore(self) -> None:
        for storage, before in self._before.values():
            storage.copy_(before)


class Tracer(_Guard):
    def __init__(self, model: Model, choices: Choices) -> None:
        super().__init__()
        self.model = model
        self.choices = choices
        self.memory = Memory(model)
        self._inside: list[Any] = []  # the composite ops that are being followed
        self._numbers: dict[float, Quantity] = {}  # computed values that became Python floats

    def read(self, tensor: Tensor) -> Quantity:
        return self.memory.read(_place(tensor))

    def operand(self, x: Any, like: Tensor) -> Quantity:
        """A tensor or a number, on the device of `like`."""
        q = self.read(x) if isinstance(x, torch.Tensor) else self._numbers.get(x)
        if q is None:
            return quantity.number(self.model, x, like)
        if q.value.device != like.device:
            q = quantity.move(lambda a: a.to(like.device), q)
            if q.candidates is not None:
                q.candidates = replace(q.candidates, pool=q.candidates.pool.to(like.device))
        return q

    def _is_computed(self, tensor: Tensor) -> bool:
        return self.memory.is_computed(tensor.untyped_storage())

    def decided(self, index: Tensor) -> Tensor:
        """Integers or a mask that choose elements, as this run has them."""
        if index.is_floating_point():
            value = jumps.truth_of(self.read(index))
            other = self.choices.decide(value)
            return (value.value if other is None else other).bool()
        is_read = self._is_computed(index) or self.choices.first is not None
        other = self.choices.decide(self.read(index) if is_read else None)
        return index if other is None else other.to(index.dtype)

    def store(self, tensor: Tensor, q: Quantity, is_new: bool = True) -> None:
        place = _place(tensor)
        if q.shape != place.layout.shape and q.value.numel() == tensor.numel():
            q = quantity.reshape(q, place.layout.shape)
        is_whole_number = is_integer(place.dtype)
        if is_whole_number:
            q = replace(q, errors=replace(q.errors, arithmetic=None), step=None, unrounded=False)
        else:
            q = jumps.stored_as(q, place.dtype)
        is_plain = is_whole_number and q.is_exact and q.candidates is None
        if is_plain and (is_new or not self._is_computed(tensor)):
            self.memory.forget(place.owner)
        else:
            self.memory.write(place, q, is_new)

    def _settle(self, tensor: Tensor, q: Quantity) -> None:
        """Gives a new tensor its quantity. Integers steer the reference, so they get the truth."""
        self.store(tensor, q, is_new=not self._is_computed(tensor))
        dtype = dtype_name(tensor.dtype)
        if is_integer(dtype) or is_fp8(dtype):
            same = q.value.numel() == tensor.numel()
            truth = q.value.reshape(tensor.shape) if same else q.value
            if dtype in ("i64", "u64"):  # f64 cannot hold them all, so those that agree are kept
                truth = torch.where(tensor.double() == truth, tensor, truth.to(tensor.dtype))
            tensor.copy_(truth)

    def run(self, op: Any, args: Any, kwargs: Any) -> Any:
        name, _, written = _facts(op)
        if op.namespace == "prims":
            with self:
                return op.impl_aten(*args, **kwargs)
        if name in _EMPTY:
            return op(*args, **kwargs).zero_()
        if name == "_efficientzerotensor":  # it would have no memory
            return torch.ops.aten.zeros(*args, **kwargs)
        if name == "_local_scalar_dense":
            return self.number(args[0])
        if name.startswith("_foreach_"):
            with self:
                return torch_composites.for_each(name.removeprefix("_foreach_"), args, kwargs)
        if written and "batch_norm" not in name:
            return self._in_place(op, name, written, args, kwargs)
        if op.namespace == "aten" and name in torch_rules.INDEXED:
            args = list(args)
            for position in torch_rules.INDEXED[name]:
                args[position] = with_leaves(args[position], self.decided)
        operands = _tensors([*args, *kwargs.values()])
        if name in ("polar", "complex") or any(t.is_complex() for t in operands):
            with self:
                return torch_composites.on_complex(op, name, args, kwargs)
        computed = [t for t in operands if self._is_computed(t)]
        if name not in ("clone", "_to_copy"):
            self.choices.matter |= any(self.read(t).candidates for t in computed)
        rule = torch_rules.RULES.get(name) if op.namespace == "aten" else None
        on_integers = not any(t.is_floating_point() for t in operands)
        if rule is None and not on_integers:
            return self._composite(op, name, args, kwargs)
        result = op(*args, **kwargs)
        results = _tensors(result)
        if on_integers and all(is_integer(dtype_name(t.dtype)) for t in results):
            is_tied = any(self.read(t).errors or self.read(t).unknown is not None for t in computed)
            if is_tied and torch.Tag.pointwise in op.tags and name not in ("where", "clone"):
                rule = torch_rules.on_tied_integers
            elif not is_tied and name not in torch_rules.KEEP_TIES:
                return result
        if rule is None:
            return self._composite(op, name, args, kwargs)
        found = rule(torch_rules.Step(self, op, results), *args, **kwargs)
        tensors = result if isinstance(result, (tuple, list)) else (result,)
        for tensor, q in zip(tensors, found if isinstance(found, tuple) else (found,)):
            if tensor is not None and q is not None:
                self._settle(tensor, q)
        return result

    def number(self, tensor: Tensor) -> Any:
        if not tensor.is_floating_point():
            return self.decided(tensor).item()
        q = self.read(tensor)
        value = q.value.item()
        if q.errors and value != 0:
            self._numbers[value] = quantity.reshape(q, ())
        return value

    def _in_place(self, op: Any, name: str, written: Any, args: Any, kwargs: Any) -> Any:
        """Runs the op that makes a new tensor, and copies that."""
        targets = [kwargs[argument] for argument in written if argument in kwargs] or [args[0]]
        if name == "copy_":
            sources = [args[1]]
        else:
            functional = name.replace("__i", "__") if name.endswith("__") else name.rstrip("_")
            packet = getattr(torch.ops.aten, functional, None)
            if op.namespace != "aten" or packet is None:
                raise UnmodelledStep(str(op.overloadpacket))
            with self:
                rest = {key: value for key, value in kwargs.items() if key not in written}
                sources = _tensors(packet(*args, **rest))
        for target, source in zip(_tensors(targets), sources):
            self.choices.matter |= self._is_computed(source) and bool(self.read(source).candidates)
            if name != "copy_" and target.shape != source.shape:
                target.resize_(source.shape)
            q = torch_rules.cast(self.operand(source, target), source.dtype, target.dtype)
            self.store(target, q, is_new=False)
            is_quantised = source.is_floating_point() and (
                not target.is_floating_point() or target.element_size() == 1
            )
            target.copy_(q.value if is_quantised else source)
        return (
            None if not op._schema.returns else targets[0] if len(targets) == 1 else tuple(targets)
        )

    def _composite(self, op: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Follows the steps inside an op."""
        # Some decompositions are only another name for the op itself.
        steps = None if op in self._inside else torch_composites.steps_of(op, name)
        self._inside.append(op)
        with self:
            try:
                parts = NotImplemented if steps is None else steps(*args, **kwargs)
            except UnmodelledStep as step:
                outer, inner = str(op.overloadpacket), str(step)
                raise UnmodelledStep(
                    inner if inner == outer else f"{outer}, and in it {inner}"
                ) from None
            finally:
                self._inside.pop()
        if parts is NotImplemented:
            raise UnmodelledStep(str(op.overloadpacket))
        result = op(*args, **kwargs)
        many = isinstance(result, (tuple, list))
        for tensor, part in zip(result, parts) if many else [(result, parts)]:
            if (
                isinstance(tensor, torch.Tensor)
                and part is not None
                and part.numel() * tensor.numel()
            ):
                self._settle(tensor, self.read(part))
        return result


def _copies(args: Any, kwargs: Any, guard: _Guard) -> tuple[Any, Any, list[tuple[Output, Tensor]]]:
    """Copies that the reference may change, and the tensors whose gradients are wanted."""
    made: dict[int, tuple[Tensor, Tensor]] = {}
    wanted = []
    for path, a in argument_leaves(args, kwargs):
        if not isinstance(a, torch.Tensor):
            continue
        if id(a) not in made:
            leaf = (a.clone() if a.is_inference() else a).detach().requires_grad_(a.requires_grad)
            with torch.enable_grad():
                made[id(a)] = (leaf, leaf.clone())
            guard.own.add(made[id(a)][1].untyped_storage()._cdata)
        if a.requires_grad:
            wanted.append((_output("gradient", path, a), made[id(a)][0]))
    args, kwargs = with_leaves(
        (tuple(args), dict(kwargs)), lambda a: made[id(a)][1] if id(a) in made else a
    )
    return args, kwargs, wanted


def _output(kind: str, path: Any, tensor: Tensor, differentiable: bool = False) -> Output:
    return Output(kind, path, tuple(tensor.shape), dtype_name(tensor.dtype), differentiable)


@contextlib.contextmanager
def _guarded(guard: _Guard) -> Iterator[None]:
    try:
        with torch.inference_mode(False), torch_composites.eagerly():
            yield
    finally:
        guard.restore()


def _forward(
    function: Function, args: Any, kwargs: Any, guard: _Guard, calls: Any
) -> tuple[list[tuple[Output, Tensor]], list[tuple[Output, Tensor]]]:
    """The results and changed arguments, and the arguments that require a gradient."""
    args, kwargs, wanted = _copies(args, kwargs, guard)
    given = [(p, a) for p, a in argument_leaves(args, kwargs) if isinstance(a, torch.Tensor)]
    with torch.set_grad_enabled(bool(wanted)), guard, calls:
        returned = function(*args, **kwargs)
    outputs = []
    for path, result in leaves(returned):
        if not isinstance(result, torch.Tensor):
            raise BadReference(
                f"takes tensors but returned {type(result).__name__}: use PyTorch throughout"
            )
        outputs.append(
            (_output("result", path, result, bool(wanted) and result.requires_grad), result)
        )
    for path, a in given:
        if a.untyped_storage()._cdata in guard.written:
            outputs.append((_output("changed", path, a), a))
    return outputs, wanted if any(output.differentiable for output, _ in outputs) else []


def outputs_of(function: Function, args: Any, kwargs: Any, model: Model) -> list[Output]:
    guard = _Guard()
    with _guarded(guard):
        outputs, wanted = _forward(function, args, kwargs, guard, torch_composites.Calls(None))
    return [output for output, _ in outputs + wanted]


def _gradients(tracer: Tracer, results: Any, wanted: Any, upstream: Sequence[Tensor]) -> Any:
    if len(upstream) != len(results):
        raise BadReference(f"takes {len(results)} upstream gradients, and got {len(upstream)}")
    for result in results:
        if tracer.model.step_of(dtype_name(result.dtype)):
            tracer.memory.mark_saved(_place(result))
    with tracer:
        gradients = torch.autograd.grad(
            results, [a for _, a in wanted], upstream, allow_unused=True
        )
    return [
        (output, tracer.read(torch.zeros_like(a) if gradient is None else gradient))
        for (output, a), gradient in zip(wanted, gradients)
    ]


def trace(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    upstream: Sequence[Tensor] | None,
    model: Model,
    choices: Choices,
) -> list[tuple[Output, Quantity]]:
    tracer = Tracer(model, choices)
    with _guarded(tracer), contextlib.closing(tracer.memory):
        outputs, wanted = _forward(function, args, kwargs, tracer, torch_composites.Calls(tracer))
        found = [(output, replace(tracer.read(tensor))) for output, tensor in outputs]
        if upstream is not None and wanted:
            results = [tensor for output, tensor in outputs if output.differentiable]
            found += _gradients(tracer, results, wanted, upstream)
    return found
