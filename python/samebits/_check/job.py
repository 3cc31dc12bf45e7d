"""One job of the harness, and the callbacks through which it runs the user's functions."""

from __future__ import annotations

import contextlib
import ctypes
import json
import math
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .._bridge import abi
from . import native
from .arguments import Arguments, Input
from .form import Form, size_of, tensors_of
from .kernel import Kernel, OtherResults, Plan
from .libraries import HOST, WIDENED, carrier, held_as, is_float
from .reference import Reference
from .results import Incomplete

# A kernel that compiles for each shape is given other batch sizes until it has done so this often.
# torch.compile would otherwise reach its limit, and run the function eagerly from then on.
MOST_COMPILATIONS = 3
# What a kernel may raise to say that it cannot run, through no fault of its own.
DECLINES = ("NotImplementedError", "FailOnRecompileLimitHit")


@dataclass(frozen=True)
class Settings:
    repeats: int = 0
    promises: int = 1
    require: int = 0
    precision: int = 0
    accumulator: str | None = None
    special_values: bool = True
    plain: bool = False  # make no check on related inputs
    tied: bool = False  # some input may have been computed from another
    transposed_upstream: bool = False  # the backward pass gets gradients that are not contiguous
    search_seconds: float = 2.0  # of processor time, for running the reference on likely mistakes


def compiled_graphs() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0


def message_of(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split()).rstrip(":")


class Job:
    def __init__(
        self,
        kernel: Any,
        reference: Reference | None,
        arguments: Arguments,
        form: Form,
        settings: Settings,
    ) -> None:
        self.reference, self.arguments, self.form, self.settings = (
            reference,
            arguments,
            form,
            settings,
        )
        self.tensors = tensors_of(arguments, form)
        self.kernel = Kernel(kernel, arguments, form, self.tensors, settings.transposed_upstream)
        self.call = native.Call()
        self.plans: dict[int, Plan] = {}
        self.answer = b""
        self.runs = self.truths = self.compilations = 0
        self.search_seconds = settings.search_seconds
        self.quickest = math.inf  # the processor time of a run on the caller's own shapes
        self.stopped_by: BaseException | None = None
        self.kernel_error: BaseException | None = None

    def stop(self, error: BaseException) -> None:
        traceback.clear_frames(error.__traceback__)
        self.stopped_by = self.stopped_by or error
        self.call.stopped = True

    def on_shapes(self, question: bytes, answer: Any) -> None:
        rows = json.loads(question)["sizes"].get("rows")
        self.answer = json.dumps({"tensors": [t.described(rows) for t in self.tensors]}).encode()
        answer[0] = self.answer

    def on_truth(
        self, inputs: Any, special: bool, hypothesis: bool, evaluation: int, status: Any
    ) -> None:
        """The first truth is for the caller's own inputs. The reference may refuse any others."""
        assert self.reference is not None
        self.truths += 1
        status[0], started = abi.ERROR, time.thread_time()
        if hypothesis and self.search_seconds <= 0:
            status[0] = abi.UNSUPPORTED
            return
        try:
            truths = self.reference.truths(
                self.arguments, self.form, self.tensors, inputs, special, self.narrow_sums()
            )
            if not hypothesis and not special:
                self.reference.take_note(truths, self.tensors[self.kernel.first_output :])
            for t, truth in enumerate(truths, self.kernel.first_output):
                if not native.library().samebits_check_take_truth(evaluation, t, truth.address):
                    raise MemoryError("there is no room for the reference's results")
            status[0] = abi.OK
        except Exception as error:
            if self.truths == 1:
                self.stop(error)
        self.search_seconds -= hypothesis * (time.thread_time() - started)

    def on_run(self, pointer: Any, status: Any, why: int) -> None:
        run = pointer[0]
        try:
            self.run_kernel(run)
            status[0] = abi.OK
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # they hold views of the harness's memory
            status[0] = self.status_for(error, run.as_written, why)
        self.runs += 1

    def run_kernel(self, run: native.Run) -> None:
        if run.plan not in self.plans:
            self.plans[run.plan] = self.kernel.plan(run)
        plan = self.plans[run.plan]
        is_other_size = plan.rows != self.arguments.rows
        if is_other_size and self.compilations >= MOST_COMPILATIONS:
            raise NotImplementedError("it has been compiled for several sizes already")
        graphs, started = compiled_graphs(), time.thread_time()
        self.kernel.run(run, plan)
        seconds = time.thread_time() - started
        if not is_other_size:
            self.quickest = min(self.quickest, seconds)
        elif compiled_graphs() > graphs or (
            seconds
            > 0.02 + 20 * self.quickest * max(1, (plan.rows or 1) / (self.arguments.rows or 1))
            and not self.settings.require >> abi.PROMISES.index("batch_invariant") & 1
        ):
            self.compilations += 1

    def status_for(self, error: Exception, as_written: bool, why: int) -> int:
        """A kernel is free to refuse any inputs but the caller's own."""
        kind = type(error).__name__
        if isinstance(error, OtherResults) and self.runs == 0:
            self.stop(error)
            return abi.OUT_OF_MEMORY
        if isinstance(error, OtherResults):
            text = "its results are not of the shapes or dtypes that its first run gave"
        elif kind == "FailOnRecompileLimitHit":
            text = "torch.compile has reached its limit of versions; call torch.compiler.reset()"
        else:
            text = message_of(error)
        if not as_written or (kind in DECLINES and self.runs == 0):
            return abi.say(why, abi.UNSUPPORTED, text)
        if isinstance(error, MemoryError) or kind == "OutOfMemoryError":
            return abi.say(why, abi.OUT_OF_MEMORY, text)
        self.kernel_error = self.kernel_error or error
        return abi.say(why, abi.ERROR, text)

    @contextlib.contextmanager
    def catching_escapes(self) -> Iterator[None]:
        """ctypes would print and ignore what escapes from a callback. Ctrl-C can do so before the
        callback's first line, so no `try` within it would help."""
        previous = sys.unraisablehook
        callbacks = {f.__code__ for f in (Job.on_shapes, Job.on_truth, Job.on_run)}

        def hook(unraisable: Any) -> None:
            error, place = unraisable.exc_value, unraisable.exc_traceback
            if isinstance(error, KeyboardInterrupt) or (
                place and place.tb_frame.f_code in callbacks
            ):
                self.stop(error)
            else:
                previous(unraisable)

        sys.unraisablehook = hook
        try:
            yield
        finally:
            sys.unraisablehook = previous

    def descriptor(self) -> bytes:
        tensors = [{"name": t.name, "role": t.role, "shares": t.shares} for t in self.tensors]
        sizes = {} if self.arguments.rows is None else {"sizes": ["rows"], "batch": "rows"}
        return json.dumps({"name": "reference", "tensors": tensors, **sizes}).encode()

    def dtype(self) -> str:
        floats = [t.native for t in self.tensors if is_float(t.native) and size_of(t.native) > 1]
        return carrier(min(floats, key=size_of, default="float32")) or ""

    def narrow_sums(self) -> str | None:
        """The 16-bit dtype to which the kernel may round its sums."""
        reduced = self.settings.precision >> abi.PRECISION.index("reduced_sums") & 1
        declared = {self.settings.accumulator, self.dtype() if reduced else None}
        return next((dtype for dtype in ("bf16", "f16") if dtype in declared), None)

    def fill_call(self) -> None:
        call, settings, dtype = self.call, self.settings, self.dtype()
        accumulator = settings.accumulator or ("f64" if dtype == "f64" else "f32")
        call.descriptor = self.descriptor()
        call.shapes, call.run = native.SHAPES(self.on_shapes), native.RUN(self.on_run)
        call.truth = native.TRUTH(self.on_truth) if self.reference else native.TRUTH()
        call.rows, call.repeats = self.arguments.rows or 0, settings.repeats
        call.dtype, call.accumulator = abi.DTYPES[dtype].number, abi.DTYPES[accumulator].number
        call.promises, call.require = settings.promises, settings.require
        call.precision = settings.precision
        call.on_gpu, call.gradients = self.arguments.gpu != HOST, bool(self.form.gradients)
        call.plain, call.tied = settings.plain, settings.tied
        call.special_values = settings.special_values

    def run(self) -> dict[str, Any]:
        """The job's result, as in a report."""
        inputs = (native.Input * native.MAX_TENSORS)()
        kept = [describe_input(given, inputs[t]) for t, given in enumerate(self.arguments.inputs)]
        upstream = self.reference.upstream(self.arguments, self.form) if self.reference else []
        for t, values in enumerate(upstream, len(kept)):
            inputs[t].values = None if values is None else values.data_ptr()
        self.fill_call()
        self.call.inputs = inputs
        why = native.new_message()
        try:
            with self.catching_escapes():
                text = native.library().samebits_check(self.call, why)
        finally:
            self.call = native.Call()  # the callbacks would keep the arguments alive in a cycle
            kept.clear()
        if self.stopped_by is not None:
            raise self.stopped_by
        if text is None:
            raise Incomplete(f"the check could not be made: {why.value.decode(errors='replace')}")
        report: dict[str, Any] = json.loads(text.decode(errors="replace"))
        return report


def describe_input(given: Input, described: native.Input) -> Any:
    """Returns the array that `described` points into."""
    layout, library, array = given.layout, given.library, given.array
    if layout.native in WIDENED:
        array = library.cast(array, held_as(layout.native))
    array, address = library.packed(array, layout.gpu)
    described.values = address or ctypes.addressof(described)  # an empty array may have none
    if given.is_staged or layout.empty:
        return array
    alignment = library.alignment if layout.gpu == HOST else 256
    described.offset = layout.address % alignment // layout.itemsize
    described.has_strides = not layout.is_packed
    described.strides[: len(layout.shape)] = [
        stride // layout.itemsize for stride in layout.strides
    ]
    return array
