"""The digests of a process's first calls, in order."""

from __future__ import annotations

import json
import weakref
from collections import Counter
from typing import Any, Optional

from . import settings
from .digests import Digests, Unavailable
from .forms import Form
from .layouts import Layout
from .records import Records, microseconds

# A form, its thread as JSON, the time, the digests of inputs and results, scalars, seed and blank.
Call = tuple[Form, str, int, list[Optional[int]], list[int], list[Any], str, bool]


class Trace:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.digests = Digests()
        self.room = settings.DIGESTS
        self.forms = 0
        self.counts: Counter[str] = Counter()  # of calls, by thread
        # Calls wait here while any of their digests are on a GPU.
        self.waiting: list[Call] = []
        self.holding = False
        # Storages from `empty` that no op has filled. A kernel that is no op may have.
        self.blank: weakref.WeakSet[Any] = weakref.WeakSet()

    def take(self, tensors: list[Any], layouts: list[Layout]) -> list[Any]:
        try:
            return self.digests.take(tensors, layouts)
        except Unavailable as error:
            self.records.lacking(str(error))
            self.room = 0
            return [None] * len(tensors)

    def blank_inputs(self, form: Form, tensors: list[Any]) -> list[int]:
        """The places, among the inputs, of blank memory that the op copies or writes into."""
        return [
            place
            for place, i in enumerate(form.read)
            if (form.op.copies or i in form.written) and tensors[i].untyped_storage() in self.blank
        ]

    def note_written(self, results: list[Any], from_blank: bool) -> None:
        for tensor in results:
            storage = tensor.untyped_storage()
            if from_blank:
                self.blank.add(storage)
            elif storage.nbytes() == tensor.nbytes:
                self.blank.discard(storage)

    def add(
        self,
        form: Form,
        thread: str,
        digests: tuple[Any, Any],
        scalars: Any,
        seed: str,
        blank: bool,
    ) -> None:
        if self.room <= 0:
            return
        self.room -= 1
        self.counts[thread] += 1
        call = form, thread, microseconds(), *digests, scalars, seed, blank
        if not self.digests.used:
            self.write([call])
            return
        self.waiting.append(call)
        if not self.holding:
            self.holding = True
            self.records.write("holding", digests=True)

    def line_of(self, call: Call) -> str:
        form, thread, at, inputs, results, scalars, seed, blank = call
        before = ""
        if form.number < 0:
            form.number, self.forms = self.forms, self.forms + 1
            before = (
                json.dumps({"record": "form", "form": form.record()}, ensure_ascii=False) + "\n"
            )
        members = f'"form":{form.number},"at":{at}'
        for name, words in (
            ("inputs", map(self.digests.text, inputs)),
            ("results", map(self.digests.text, results)),
            ("scalars", map(repr, scalars)),
            ("seed", [seed]),
        ):
            text = " ".join(words)
            members += f',"{name}":"{text}"' if text else ""
        members += f',"thread":{thread}' if thread else ""
        members += ',"blank":true' if blank else ""
        return f'{before}{{"record":"call","call":{{{members}}}}}\n'

    def write(self, calls: list[Call]) -> None:
        """Forms are known by their place in the file, so they are numbered as they are written."""
        with self.records.lock:
            self.records.write_lines("".join(map(self.line_of, calls)))

    def finish(self) -> None:
        """This is the one time that digests wait for a GPU."""
        self.room = 0
        if not self.holding:
            return
        self.holding = False
        calls, self.waiting = self.waiting, []
        try:
            self.digests.read()
            self.write(calls)
        except Unavailable as error:
            self.records.lacking(str(error))
        self.records.write("holding", digests=False)
