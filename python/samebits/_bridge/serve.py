"""The worker's life: import the plugins, then let the library serve the supervisor."""

from __future__ import annotations

import ctypes
import json
import os
import sys

from . import abi
from .arrays import KINDS, Arrays
from .backend import Backend
from .errors import describe
from .plugin import Plugin
from .sources import watch_sources

# These are defined in harness/result/protocol.h.
SOCKET, GPU_LOCK = 3, 4
LOADING_PLUGIN, LOADING_WORKER = 5, 6


def tell(key: str, value: object) -> None:
    try:
        os.write(SOCKET, json.dumps({key: value}).encode() + b"\n")
    except ConnectionError:
        sys.exit()  # the other workers finished the run while this one started


def announce(activity: int, text: str) -> None:
    """Tells the supervisor what to blame a crash on."""
    tell("phase", {"text": text, "activity": activity})


def explain(error: BaseException, file: str) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{error} in {sys.executable}. Install it there, activate an environment that has it, "
            "or name another interpreter in SAMEBITS_PYTHON"
        )
    return describe(error, file)


def serve(library: str, program: str, files: dict[str, str]) -> int:
    """`files` has each plugin's file, by the name that the user gave."""
    for descriptor in (SOCKET, GPU_LOCK):
        os.set_inheritable(descriptor, False)
    watch_sources()

    # The plugins come first, so that their packages get their own libstdc++, OpenMP and cuDNN.
    imported: dict[str, tuple[Plugin, Arrays]] = {}
    failures: dict[str, str] = {}
    for given, file in files.items():
        announce(LOADING_PLUGIN, f"loading the plugin {given}")
        try:
            plugin = Plugin(file)
            imported[file] = plugin, KINDS[plugin.arrays]()
        except BaseException as error:
            failures[file] = explain(error, file)
    announce(LOADING_WORKER, f"loading {library} into {sys.executable}")
    backends = []

    def load(name: bytes, text: bytes, why: int) -> int | None:
        file = os.fsdecode(name)
        tables = json.loads(text)
        abi.DTYPES.update({key: abi.Dtype(**row) for key, row in tables["dtypes"].items()})
        if file in imported:
            try:
                backends.append(Backend(*imported[file], tables["ops"]))
                for sentence in imported[file][0].passed_over:
                    tell("warning", f"{file}: {sentence}")
                return ctypes.addressof(backends[-1].struct)
            except BaseException as error:
                failures[file] = explain(error, file)
        abi.say(why, abi.ERROR, failures.get(file, "Python was not asked to import it"))
        return None

    worker = ctypes.CDLL(library).samebits_python_worker
    return int(worker(os.fsencode(program), abi.LOADER(load)))
