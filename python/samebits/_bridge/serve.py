"""The worker's life: import the plugins, then let the library serve the supervisor."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import sys
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._op.tensors import BadOp
from . import abi
from .arrays import KINDS, Arrays
from .backend import Backend
from .errors import describe
from .plugin import Plugin
from .sources import watch_sources

if TYPE_CHECKING:
    from .._op.catalogue import Catalogue

# These are defined in harness/result/protocol.h.
SOCKET, GPU_LOCK = 3, 4
LOADING_PLUGIN, LOADING_WORKER = 5, 6


def send(message: bytes) -> None:
    try:
        with open(SOCKET, "wb", closefd=False) as supervisor:
            supervisor.write(message + b"\n")
    except ConnectionError:
        sys.exit()  # the other workers finished the run while this one started


def tell(key: str, value: object) -> None:
    send(json.dumps({key: value}).encode())


def announce(activity: int, text: str) -> None:
    """Tells the supervisor what to blame a crash on."""
    tell("phase", {"text": text, "activity": activity})


def explain(error: BaseException, file: str) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            f"{error} in {sys.executable}. Install it there, activate an environment that has it, "
            "or name another interpreter in SAMEBITS_PYTHON"
        )
    if isinstance(error, BadOp):
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == file]
        return "".join(lines[-1:]) + str(error)
    return describe(error, file)


class Plugins:
    """The imported plugins, and the library with their ops registered."""

    def __init__(self, library: str, files: dict[str, str]) -> None:
        """`files` has each plugin's file, by the name that the user gave."""
        # The plugins come first, so that their packages get their own libstdc++, OpenMP and cuDNN.
        self.imported: dict[str, tuple[Plugin, Arrays]] = {}
        self.failures: dict[str, str] = {}
        for given, file in files.items():
            announce(LOADING_PLUGIN, f"loading the plugin {given}")
            with self.blaming(file):
                plugin = Plugin(file)
                self.imported[file] = plugin, KINDS[plugin.arrays]()
        announce(LOADING_WORKER, f"loading {library} into {sys.executable}")
        self.library = ctypes.CDLL(library)
        self.library.samebits_tables.restype = ctypes.c_char_p
        abi.DTYPES.update({key: abi.Dtype(**row) for key, row in self.tables()["dtypes"].items()})
        self.catalogue: Catalogue | None = None
        for given, file in files.items():
            for op in self.imported[file][0].defined.ops if file in self.imported else ():
                announce(LOADING_PLUGIN, f"trying the op {op.name} of the plugin {given}")
                if file not in self.failures:
                    with self.blaming(file):
                        self.open_catalogue().add(op, given)
        if self.catalogue is not None:
            self.catalogue.add_twins()
        self.backends: list[Backend] = []

    def open_catalogue(self) -> Catalogue:
        """A plugin that defines no op does not wait for these imports."""
        from .._op.catalogue import Catalogue

        self.catalogue = self.catalogue or Catalogue(self.library)
        return self.catalogue

    def tables(self) -> Any:
        return json.loads(self.library.samebits_tables())

    @contextlib.contextmanager
    def blaming(self, file: str) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.failures[file] = explain(error, file)

    def load(self, name: bytes, why: int) -> int | None:
        file = os.fsdecode(name)
        if file in self.imported and file not in self.failures:
            with self.blaming(file):
                plugin, arrays = self.imported[file]
                decorated = (
                    self.catalogue.kernels_of(plugin, self.imported) if self.catalogue else []
                )
                ops = self.tables()["ops"]
                self.backends.append(Backend(self.library, plugin, arrays, ops, decorated))
                for sentence in plugin.passed_over:
                    tell("warning", f"{file}: {sentence}")
                return ctypes.addressof(self.backends[-1].struct)
        abi.say(why, abi.ERROR, self.failures.get(file, "Python was not asked to import it"))
        return None


def serve(library: str, program: str, files: dict[str, str]) -> int:
    for descriptor in (SOCKET, GPU_LOCK):
        os.set_inheritable(descriptor, False)
    watch_sources()
    plugins = Plugins(library, files)
    if plugins.catalogue is not None:
        plugins.catalogue.announce = functools.partial(tell, "reference")
    worker = plugins.library.samebits_python_worker
    return int(worker(os.fsencode(program), abi.LOADER(plugins.load)))


def define(library: str, files: dict[str, str]) -> int:
    """Describes the plugins' ops, and answers the supervisor's questions about them."""
    os.set_inheritable(SOCKET, False)
    plugins = Plugins(library, files)
    for given, file in files.items():
        if file in plugins.failures:
            tell("error", f"bad plugin {given}: {plugins.failures[file]}")
            return 0
    tell("ops", plugins.catalogue.descriptors if plugins.catalogue else [])
    with contextlib.suppress(ConnectionError), open(SOCKET, "rb") as questions:
        questions.readline()  # the setup, which says no more than the arguments do
        for question in questions:
            send(plugins.open_catalogue().answer(question))
    return 0
