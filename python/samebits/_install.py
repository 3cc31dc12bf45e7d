"""Where the program and the shared library that belong to this package are."""

from __future__ import annotations

import ctypes
import functools
import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent


@functools.cache
def program() -> Path:
    """The samebits program. A wheel holds a whole prefix inside the package, and an archive holds
    the package in share/samebits/python. A checkout uses the program that $SAMEBITS names, or else
    the one in its build folder."""
    root = PACKAGE.parent.parent
    if (PACKAGE / "_prefix").is_dir():
        return PACKAGE / "_prefix/bin/samebits"
    if not (root / "meson.build").exists():
        return root.parent.parent / "bin/samebits"
    return Path(os.environ.get("SAMEBITS") or root / "build/samebits").resolve()


def library_path() -> Path:
    """The harness as a shared library, which lies where harness/base/paths.c looks for it."""
    folder = program().parent
    for path in (folder / "kernels/python/python.so", folder.parent / "lib/samebits/python.so"):
        if path.exists():
            return path
    raise ImportError(
        f"samebits has no python.so to go with {program()}. In a checkout, build it with "
        "scripts/run, or set SAMEBITS to the program in another build folder"
    )


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL(str(library_path()))


def get_include() -> str:
    """The folder that holds samebits/plugin.h, for compiling a plugin in C or CUDA."""
    installed = program().parents[1] / "include"
    checkout = PACKAGE.parents[1] / "kernels/include"
    return str(installed if (installed / "samebits").is_dir() else checkout)
