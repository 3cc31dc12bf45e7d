"""Finding the Definitions and Workloads in a folder, in either project's layout."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Unsupported(ValueError):
    """Something valid that samebits cannot represent."""


@dataclass
class Summary:
    """For each reason, the names of what it applies to."""

    without: dict[str, list[str]] = field(default_factory=dict)
    unsupported: dict[str, list[str]] = field(default_factory=dict)
    damaged: dict[str, list[str]] = field(default_factory=dict)

    def refuse(self, what: str, error: Exception) -> None:
        reasons = self.unsupported if isinstance(error, Unsupported) else self.damaged
        reasons.setdefault(str(error), []).append(what)


@dataclass
class Workload:
    file: Path
    line: int
    content: Json

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass
class Source:
    file: Path
    content: Json
    workloads: list[Workload] = field(default_factory=list)


def member(holder: object, key: str, kind: type, default: Any = None) -> Any:
    """A member of a JSON object. Without a default, it has to be there."""
    value = holder.get(key) if isinstance(holder, dict) else None
    value = default if value is None else value
    value = int(value) if kind is int and isinstance(value, float) and value.is_integer() else value
    if not isinstance(value, kind) or (kind is int and (isinstance(value, bool) or value < 0)):  # type: ignore[operator]
        kinds = {int: "a whole number from 0 up", str: "text", list: "a list", dict: "an object"}
        raise ValueError(f'"{key}" is missing, or is not {kinds[kind]}')
    return value


def files_below(root: Path, summary: Summary) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        summary.refuse(error.filename, ValueError(error.strerror))

    seen = set()
    for folder, below, names in os.walk(root, onerror=unreadable, followlinks=True):
        if os.path.realpath(folder) in seen:
            below.clear()
            continue
        seen.add(os.path.realpath(folder))
        below[:] = sorted(name for name in below if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith((".json", ".jsonl")) and not name.startswith("."):
                yield Path(folder, name)


def refuse_pointer(start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("the file is a Git LFS pointer; run `git lfs pull`")


def read_text(file: Path) -> str:
    if not file.is_file():
        raise ValueError("it is not a regular file")
    try:
        data = file.read_bytes()
    except OSError as error:
        raise ValueError(error.strerror) from None
    refuse_pointer(data)
    return data.decode(json.detect_encoding(data))


def parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError("it is not valid JSON") from error


def pieces_of(text: str, by_line: bool) -> Iterator[tuple[int, str]]:
    """Each JSON value's text, with its line. jq and editors spread a record over several lines."""
    by_line = by_line and not re.match(r"\s*\[\s*\n", text)
    starts = r"\n(?=\{)" if re.match(r"\s*\{\s*\n", text) else r"\n"
    line = 1
    for piece in re.split(starts, text) if by_line else [text]:
        if piece.strip() or not by_line:
            yield line, piece
        line += piece.count("\n") + 1


def records_in(file: Path, summary: Summary) -> Iterator[tuple[int, Json]]:
    """Each JSON object in a file, with its line."""
    try:
        text = read_text(file)
    except ValueError as error:
        summary.refuse(str(file), error)
        return
    for line, piece in pieces_of(text, by_line=file.suffix.lower() == ".jsonl"):
        try:
            value = parse(piece)
        except ValueError as error:
            summary.refuse(f"{file}:{line + getattr(error.__cause__, 'lineno', 1) - 1}", error)
            continue
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield line, item


def owner_of(workload: Workload, name: object, sources: list[Source]) -> Source:
    """A Trace names its Definition, and a bare Workload lies beside it."""
    if name is None:
        found = [source for source in sources if source.file.parent == workload.file.parent]
        if len(found) != 1:
            raise ValueError(f"the workload names no definition, and {len(found)} lie beside it")
        return found[0]
    found = [source for source in sources if source.content.get("name") == name]
    if not found:
        raise ValueError(f"the folder has no definition {name}")
    shared = [len(Path(os.path.commonpath([s.file, workload.file])).parts) for s in found]
    first, *others = (source for source, count in zip(found, shared) if count == max(shared))
    for other in others:
        if other.content != first.content:
            raise ValueError(f"{first.file} and {other.file} both define {name}; remove one")
    return first


def find(root: Path, summary: Summary) -> list[Source]:
    """Other JSON, such as a Solution, is passed over."""
    sources, workloads = [], []
    for file in files_below(root, summary):
        for line, record in records_in(file, summary):
            if "axes" in record and ("reference" in record or "outputs" in record):
                sources.append(Source(file, record))
            elif isinstance(record.get("workload"), dict):
                workloads.append(
                    (Workload(file, line, record["workload"]), record.get("definition"))
                )
            elif "axes" in record or ("uuid" in record and "inputs" in record):
                workloads.append((Workload(file, line, record), record.get("definition")))
            elif file.name == "definition.json" or "definitions" in file.relative_to(root).parts:
                summary.refuse(str(file), ValueError('a definition needs "axes" and "reference"'))
    for workload, name in workloads:
        try:
            owner_of(workload, name, sources).workloads.append(workload)
        except ValueError as error:
            summary.refuse(workload.place, error)
    return sources
