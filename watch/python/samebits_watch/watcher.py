"""What happens around each of a process's calls."""

from __future__ import annotations

import math
import threading
import time
from typing import Any

import torch

from . import generators, kernels, settings
from .cases import Cases, Draft
from .forms import Form, Line, flatten
from .layouts import Layout, Unsupported, layout_of
from .ops import Op
from .records import Records, microseconds
from .remedies import remedy_for
from .replay import Replay
from .sites import Site
from .trace import Trace

# Shapes may follow the data, so only this many forms of one line are sure to be run again.
FORMS_IN_LINE = 32
MOST_FORMS = 200_000
Tensor = torch.Tensor


def is_capturing() -> bool:
    return bool(torch.cuda.is_initialized() and torch._C._cuda_isCurrentStreamCapturing())


class Call:
    """One call, between our work before it and our work after it."""

    def __init__(self, form: Form, tensors: list[Any], scalars: list[Any]) -> None:
        self.form, self.tensors, self.scalars = form, tensors, scalars
        self.traced = self.is_captured = False
        self.draft: Draft | None = None
        self.finding: dict[str, Any] | None = None
        self.failure: tuple[str, bool] | None = None  # of its replay, as a gap
        self.inputs: list[Any] | None = None  # digests, if the call may change its inputs
        self.used: list[Any] = []  # generators
        self.states: list[bytes] = []


class Watcher:
    def __init__(self) -> None:
        self.records = Records()
        self.trace = Trace(self.records)
        self.cases = Cases(self.records) if settings.WANTS_CASES else None
        self.lines: dict[tuple[Op, Site], Line] = {}
        self.forms: dict[tuple[Any, ...], Form] = {}
        self.threads: set[str] = set()
        self.seconds_left = settings.REPLAY_SECONDS
        # Replays save and restore the generators, so two must not overlap.
        self.replaying = threading.RLock()

    def skip(self, reason: str, hides: bool = True) -> None:
        """Counts a call that is neither run again nor digested."""
        self.records.gap(reason, hides)
        self.records.lacking(f"it made {reason}")

    def before(self, op: Op, site: Site, args: Any, kwargs: dict[str, Any]) -> Call | None:
        if op.communicates:
            # Its inputs and results have digests where other ops make and use them.
            self.records.gap("calls that communicate with other processes")
            return None
        key: list[Any] = [op, site]
        tensors: list[Any] = []
        scalars: list[Any] = []
        flatten(args, key, tensors, scalars)
        if kwargs:
            key += kwargs
            flatten(kwargs.values(), key, tensors, scalars)
        form = self.forms.get(tuple(key)) or self.new_form(tuple(key), args, kwargs)
        if form.is_meta:
            return None
        if op.custom and any(t.numel() and not t.untyped_storage().nbytes() for t in tensors):
            raise Unsupported("calls on tensors whose memory has been freed")
        call = Call(form, tensors, scalars)
        if (form.device == "cuda" or op.custom) and is_capturing():
            call.is_captured = True
            self.records.lacking("it captured CUDA graphs")
            if not form.examined and not op.copies and kernels.library is None:
                self.records.gap("calls made only while a CUDA graph was captured")
            return call
        form.calls += 1
        if form.calls & (form.calls - 1) == 0 and not form.varies and not op.copies:
            self.examine(call, args, kwargs)
        if self.trace.room > 0:
            self.begin_digests(call, args, kwargs)
        elif self.trace.room == 0 and not is_capturing():
            self.trace.finish()
            self.trace.room = -1
            self.records.lacking(
                f"only its first {settings.DIGESTS} calls have digests (--digests)"
            )
        return call

    def new_form(self, key: tuple[Any, ...], args: Any, kwargs: dict[str, Any]) -> Form:
        if len(self.forms) >= MOST_FORMS:
            self.forms.clear()
        op, site = key[:2]
        line = self.lines.get((op, site)) or self.lines.setdefault((op, site), Line(op, site))
        form = self.forms[key] = Form(op, line, args, kwargs)
        return form

    def may_replay(self, form: Form) -> bool:
        """Calls 2, 4, 8 and so on of a form are run again too, while there is time."""
        first = form.calls == 1
        if form.op.skipped:
            reason, hides = "distinct calls of ops that --skip-op names", False
        elif form.op.custom and has_peers():
            reason, hides = "distinct calls of custom ops, which may wait for other ranks", True
        elif self.seconds_left > 0 or (first and form.number_in_line <= FORMS_IN_LINE):
            return True
        else:
            reason, hides = f"shapes past a line's first {FORMS_IN_LINE} (--replay-time)", False
        if first:
            self.records.gap(reason, hides)
        return False

    def draft_cases(self, call: Call, args: Any, kwargs: dict[str, Any], thread: str) -> None:
        named = call.traced and self.trace.counts[thread] + 1 == settings.KEPT_CALL
        keep = bool(settings.TENSOR_FOLDER) and (named or call.finding is not None)
        if self.cases is not None and (keep or call.form.calls == 1) and not call.is_captured:
            with kernels.paused():
                call.draft = self.cases.draft(call.form, args, kwargs, keep)

    def examine(self, call: Call, args: Any, kwargs: dict[str, Any]) -> None:
        form = call.form
        if not self.may_replay(form):
            return
        start = time.monotonic()
        try:
            with self.replaying, kernels.paused():
                call.finding = self.replay(Replay(form, args, kwargs, call.tensors))
        except (torch.OutOfMemoryError, MemoryError):
            call.failure = "calls with no room in memory to run again", not form.examined
        except Unsupported as error:
            call.failure = str(error), True
        except Exception as error:
            # If the program's own call fails too, this gap is dropped with the call.
            text = f"{type(error).__name__}: {error}".partition("\n")[0]
            call.failure = f"calls of {form.op.name} that failed when run again, with {text}", True
        if form.calls > 1 or form.number_in_line > FORMS_IN_LINE:
            self.seconds_left -= time.monotonic() - start

    def replay(self, replay: Replay) -> dict[str, Any] | None:
        form = replay.form
        found = replay.variation()
        if not form.examined:
            form.examined = True
            self.records.write("examined", op=form.op.name, device=form.device)
        if form.op.may_leave_blank and form.calls == 1:
            places = self.trace.blank_inputs(form, replay.tensors)
            blank = [replay.tensors[form.read[place]] for place in places]
            form.fills_blanks = bool(blank) and (found is not None or replay.overwrites(blank))
        if found is None:
            return None
        form.varies = True
        found.masks.clear()
        largest = found.largest_difference
        return {
            "at": microseconds(),
            "instance": form.calls,
            "runs": settings.REPEATS,
            "differing_runs": found.differing_runs,
            "result": found.result,
            "elements": found.elements,
            "differing_elements": found.differing_elements,
            **({"largest_difference": largest} if math.isfinite(largest) else {}),
            "remedy": remedy_for(replay, found, len(self.threads) <= 1),
        }

    def begin_digests(self, call: Call, args: Any, kwargs: dict[str, Any]) -> None:
        form, op = call.form, call.form.op
        call.traced = True
        if form.written or op.custom or form.copies_to_host:
            call.inputs = self.trace.take([call.tensors[i] for i in form.read], form.read_layouts)
        if op.seeded:
            call.used = generators.torch_generators(form, [*args, *kwargs.values()])
            call.states = generators.fingerprints(call.used, op.draws_elsewhere)

    def results_of(self, call: Call, returned: Any) -> tuple[list[Any], list[Layout]]:
        form = call.form
        if type(returned) is Tensor and not form.written:
            return [returned], [layout_of(returned)]
        results = [call.tensors[i] for i in form.written]
        results += [tensor for _, tensor in form.op.new_results(returned, results)]
        return results, [layout_of(tensor) for tensor in results]

    def after(self, call: Call, returned: Any, thread: str) -> None:
        form = call.form
        launched = None
        try:
            results, layouts = self.results_of(call, returned)
            if kernels.library is not None:
                for tensor, layout in zip(results, layouts):
                    if layout.gpu >= 0 and layout.is_dense:
                        kernels.library.sb_watch_result(tensor.data_ptr(), layout.bytes)
        finally:
            if kernels.library is not None:
                launched = kernels.library.sb_watch_leave()
        if form.results is None:
            form.results = [layout.text for layout in layouts]
            form.kernels = kernels.names_at(launched)
            self.threads.add(thread)
        if call.finding is not None:
            self.records.write("finding", finding={"form": form.record(), **call.finding})
        if call.failure is not None:
            self.records.gap(*call.failure)
        if call.traced:
            self.end_digests(call, results, layouts, thread)
        if self.cases is not None:
            if call.draft is not None:
                self.cases.write(call.draft, returned, results[: len(form.written)])
            self.cases.count(form)

    def end_digests(
        self, call: Call, results: list[Any], layouts: list[Layout], thread: str
    ) -> None:
        form, op, trace = call.form, call.form.op, self.trace
        inputs = call.inputs
        if inputs is None:
            read = [call.tensors[i] for i in form.read]
            both = trace.take(read + results, form.read_layouts + layouts)
            inputs, digests = both[: len(read)], both[len(read) :]
        elif form.copies_to_host:
            # The host may not have the copy yet. Its digests will be those of its source.
            digests = inputs
        else:
            digests = trace.take(results, layouts)
        blank = trace.blank_inputs(form, call.tensors) if form.tracks_blanks else ()
        for place in blank:
            inputs[place] = None
        from_blank = bool(blank) and not form.fills_blanks
        if form.written or from_blank:
            trace.note_written(results, from_blank)
        seed = ""
        if call.states:
            after = generators.fingerprints(call.used, op.draws_elsewhere)
            seed = generators.seed_digest(call.states, after)
        trace.add(
            form, thread, (inputs, digests), call.scalars, seed, from_blank or form.leaves_blanks
        )

    def fault(self, error: Exception) -> None:
        if isinstance(error, Unsupported):
            self.skip(str(error))
        else:
            self.records.fault(error)


def has_peers() -> bool:
    distributed = torch.distributed
    return bool(
        distributed.is_available()
        and distributed.is_initialized()
        and distributed.get_world_size() > 1
    )
