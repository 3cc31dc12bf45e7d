"""The dispatch mode through which we see each op. Each Python thread has its own, and autograd
hands it on to the threads that run that thread's backward passes."""

from __future__ import annotations

import json
import threading
from typing import Any

import torch
from torch._C._dynamo import eval_frame
from torch.utils._python_dispatch import TorchDispatchMode

from . import kernels
from .dispatch import Caller
from .ops import Op
from .sites import Tracer
from .watcher import Watcher

modes_below = torch._C._len_torch_dispatch_stack
NO_DISPATCH = torch._C._disabled_torch_dispatch_impl
NO_KEYWORDS: dict[str, Any] = {}

# By the id of PyTorch's object, which the Op keeps alive. An op that only passes by has its caller.
ops: dict[int, tuple[Op, Any]] = {}
tracer = Tracer()


class Mode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True
    watcher = Watcher()

    def __init__(self, thread: threading.Thread) -> None:
        super().__init__()
        self.thread = "" if thread is threading.main_thread() else json.dumps(thread.name)
        # The last op's result, if its gradient is to be computed with the mode off.
        self.wary: Any = None

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise torch.compile would run the program's functions uncompiled."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """PyTorch's wrapper imports the compiler, and is slow. We mark the code below instead."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or NO_KEYWORDS
        if modes_below():
            # These are PyTorch's own, which trace the program with fake tensors.
            return func(*args, **kwargs)
        if self.wary is not None:
            self.step_aside_for(self.wary.grad_fn)
        known = ops.get(id(func))
        if known is None:
            if not isinstance(func, torch._ops.OpOverload):
                Mode.watcher.skip("calls of higher-order ops, such as torch.cond")
                return func(*args, **kwargs)
            op = Op(func)
            known = ops[id(func)] = op, Caller(op) if op.nests else op.run
        op, run = known
        if types and any(kind.__torch_dispatch__ is not NO_DISPATCH for kind in types):
            # A subclass turns the call into calls on plain tensors, which come to us in turn.
            tracer.pass_by(op.short)
            return NotImplemented
        if not op.idle:
            return self.observe(op, run, args, kwargs)
        tracer.pass_by(op.short)
        returned = run(*args, **kwargs)
        if op.allocates and Mode.watcher.trace.room > 0 and returned.layout == torch.strided:
            Mode.watcher.trace.blank.add(returned.untyped_storage())
        return returned

    def observe(self, op: Op, run: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A fault of ours is recorded, and never reaches the program."""
        watcher = Mode.watcher
        call = None
        try:
            changes_view = bool(op.written and args) and is_view(args[0])
            call = watcher.before(op, tracer.site(op.short, changes_view), args, kwargs)
            if call is not None and watcher.cases is not None:
                watcher.draft_cases(call, args, kwargs, self.thread)
        except Exception as error:
            watcher.fault(error)
        if call is None:
            return run(*args, **kwargs)
        if kernels.library is not None:
            kernels.library.sb_watch_enter(call.form.line.json)
        try:
            returned = call.form.run(*args, **kwargs)
        except BaseException:
            call.form.calls = 0  # so that the next call is examined
            if kernels.library is not None:
                kernels.library.sb_watch_leave()
            raise
        try:
            watcher.after(call, returned, self.thread)
        except Exception as error:
            watcher.fault(error)
        if op.has_wary_gradient and torch.is_grad_enabled():
            self.wary = returned if any(t.requires_grad for t in call.tensors) else None
        return returned

    def step_aside_for(self, node: Any) -> None:
        """A result gets its node after its op has left us, so this is done at the next op."""
        self.wary = None
        left: list[Any] = []

        def before(*_: Any) -> None:
            left.append(leave())

        def after(*_: Any) -> None:
            if (mode := left.pop()) is not None:
                torch._C._push_on_torch_dispatch_stack(mode)

        if node is not None:
            node.register_prehook(before)
            node.register_hook(after)


def enter(thread: threading.Thread) -> None:
    """A `with` would also set flags that are shared by all threads, and that the compiler reads."""
    torch._C._push_on_torch_dispatch_stack(Mode(thread))


def leave() -> Mode | None:
    """Takes the mode off this thread, unless the program has another on top of it."""
    depth = torch._C._len_torch_dispatch_stack()
    if depth > 0 and isinstance(top := torch._C._get_dispatch_stack_at(depth - 1), Mode):
        torch._C._pop_torch_dispatch_stack(None)
        return top
    return None


def is_view(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value._is_view()


# torch.compile is to leave our code alone, and all that it calls.
eval_frame.set_code_exec_strategy(
    Mode.__torch_dispatch__.__code__,
    eval_frame._FrameExecStrategy(eval_frame._FrameAction.SKIP, eval_frame._FrameAction.SKIP),
)
