"""This process's file of records, which harness/watch/records.c reads."""

from __future__ import annotations

import fcntl
import json
import os
import sys
import threading
import time
from collections import Counter
from typing import Any

from . import settings


def microseconds() -> int:
    return int((time.monotonic() - settings.START) * 1e6)


def process_name() -> str:
    """A name by which a diff finds this process in another run."""
    parts = [f"rank {os.environ['RANK']}"] if "RANK" in os.environ else []
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().name != "MainProcess":
        parts.append(multiprocessing.current_process().name)
    return ", ".join(parts) or "main"


class Records:
    """The file is made at the first record. What decides the verdict is written as it happens,
    since a process may be killed."""

    def __init__(self) -> None:
        self.file: int | None = None
        self.failed = False
        self.lock = threading.RLock()
        self.gaps: Counter[tuple[str, bool]] = Counter()
        self.lacks: set[str] = set()

    def open(self) -> int:
        path = f"{settings.FOLDER}/{os.getpid()}-{microseconds()}-torch.jsonl"
        self.file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(self.file, fcntl.LOCK_EX)
        self.write("process", name=process_name())
        return self.file

    def close(self) -> None:
        if self.file is not None:
            os.close(self.file)
        self.file, self.failed = None, True

    def write_lines(self, text: str) -> None:
        """A full disk must not stop the program. The reader notices the line that was cut."""
        if self.failed:
            return
        try:
            with self.lock:
                file = self.open() if self.file is None else self.file
            data = text.encode(errors="replace")
            self.failed = os.write(file, data) < len(data)
        except OSError:
            self.failed = True

    def write(self, record: str, **members: Any) -> None:
        self.write_lines(json.dumps({"record": record, **members}, ensure_ascii=False) + "\n")

    def gap(self, reason: str, hides: bool = True) -> None:
        """Counts something that was not run again."""
        if (reason, hides) in self.gaps:
            self.gaps[reason, hides] += 1
        else:
            self.gaps[reason, hides] = 0
            self.write("gap", reason=reason, count=1, hides=hides)

    def lacking(self, reason: str) -> None:
        """Says why some of the process's work has no digests."""
        if reason not in self.lacks:
            self.lacks.add(reason)
            self.write("lacking", reason=reason)

    def fault(self, error: BaseException) -> None:
        text = f"{type(error).__name__}: {error}".partition("\n")[0]
        self.gap(f"calls on which samebits itself failed, with {text}")
        self.lacking("samebits failed on some calls")

    def finish(self) -> None:
        for (reason, hides), count in self.gaps.items():
            if count > 0:
                self.write("gap", reason=reason, count=count, hides=hides)
        self.gaps.clear()
