"""Telling the supervisor which files the plugins' code comes from: see harness/result/sources.h."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from importlib.util import source_from_cache
from pathlib import Path
from types import ModuleType
from typing import Any

VARIABLE, DESCRIPTOR = "SAMEBITS_WORKER_SOURCES", 5
PYTHON = (".py", ".pyc", ".pyx", ".zip", ".egg")
# What a plugin may read in order to compile or load it. The C side names shared libraries.
NATIVE = (".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh", ".cl", ".ptx", ".cubin", ".fatbin")

told: set[str] = set()


def tell(record: str) -> None:
    if record not in told:
        told.add(record)
        os.write(DESCRIPTOR, os.fsencode(record) + b"\0")


def source_of(path: Path) -> Path:
    """Python does not open a module whose cached bytecode is up to date."""
    try:
        return Path(source_from_cache(str(path)))
    except ValueError:
        return path


def note_open(event: str, args: tuple[Any, ...]) -> None:
    """Unlike sys.modules, the files that are opened include what is run with exec or runpy."""
    if event != "open" or isinstance(args[0], int):
        return
    name = os.fsdecode(args[0])
    if name.endswith(PYTHON + NATIVE):
        path = source_of(Path(name).absolute())
        if args[2] & (os.O_WRONLY | os.O_RDWR):
            tell(f"-{os.path.realpath(path)}")
        elif os.access(path, os.F_OK):
            tell(str(path))


def note_search(name: str, folders: Sequence[str], found: Path | None) -> None:
    """A file that appears in a folder that was searched may take the module's place."""
    for folder in folders:
        stem = Path(folder).absolute() / name.rpartition(".")[2]
        tell(f"?{stem}")
        if found is not None and found.parent in (stem, stem.parent):
            break


class ImportWatcher:
    """Finds what the finders after it find."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if not hasattr(finder, "find_spec"):
                return None
            if (spec := finder.find_spec(name, path, target)) is not None:
                break
        found = Path(spec.origin).absolute() if spec and spec.origin and spec.has_location else None
        if found is not None:
            tell(f"={name} {found}")
        if found is not None or spec is None or spec.origin is None:
            # An installed package has thousands of modules, and is replaced as a whole.
            inside = (folder for folder in path or () if "-packages/" not in str(folder))
            folders = sys.path if path is None else inside
            note_search(name, [folder for folder in folders if isinstance(folder, str)], found)
        return spec


def watch_sources() -> None:
    if VARIABLE not in os.environ:
        return
    os.set_inheritable(DESCRIPTOR, False)
    # Conda writes the place of an install into its libraries.
    prefix = Path(sys.base_prefix)
    own = prefix / "lib" if (prefix / "conda-meta").is_dir() else Path(os.__file__).parent
    tell(f"-{own.resolve()}/")
    sys.addaudithook(note_open)
    sys.meta_path.insert(0, ImportWatcher())
