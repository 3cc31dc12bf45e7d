"""The ops that the loaded plugins define, behind the callbacks of harness/case/defined.h."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

from .. import _reference
from .._bridge import abi
from .._bridge.backend import read_params
from .._bridge.errors import PluginError, print_once
from .._bridge.plugin import Kernel, Plugin
from . import definition
from .backward import Backward
from .code import library_of
from .definition import Op, name_of
from .drawn import check_repeatable, draw_inputs
from .kernels import Caller, Differentiator
from .model import Model, Question, definition_of
from .samples import Slot
from .tensors import BadOp
from .trial import model_of


class Array(ctypes.Structure):
    """reference/array.h"""

    _fields_ = (
        ("dtype", c_int),
        ("rank", c_int),
        ("shape", c_int64 * abi.MAX_RANK),
        ("count", c_int64),
        ("data", c_void_p),
    )


SHAPES = CFUNCTYPE(c_void_p, c_void_p, c_char_p)
TRUTH = CFUNCTYPE(c_int, c_void_p, POINTER(abi.Problem), POINTER(Array), c_void_p, c_void_p)
DRAW = CFUNCTYPE(c_int, c_void_p, c_char_p, ctypes.c_uint64, c_int, c_void_p, c_void_p)


def sentence(error: BaseException) -> str:
    if isinstance(error, (BadOp, _reference.BadReference)):
        return " ".join(str(error).split())
    return " ".join(f"{type(error).__name__}: {error}".split())


class Catalogue:
    """It owns the callbacks, so it has to live as long as the process."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.models: dict[str, Model | Backward] = {}
        self.digests: dict[str, str] = {}
        self.descriptors: list[dict[str, Any]] = []
        # The parts of a large case are evaluated on several threads, but tracing has global state.
        self.lock = threading.Lock()
        self.announce: Callable[[str], None] = lambda doing: None
        self.reply = ctypes.create_string_buffer(0)
        self.callbacks = SHAPES(self.shapes), TRUTH(self.truth), DRAW(self.draw)
        # One call of an op's `draw` gives all the inputs, which are then asked for one by one.
        self.drawn = functools.lru_cache(maxsize=1)(self._draw_all)
        self.repeatable: set[Op] = set()

    def add(self, op: Op, given: str) -> None:
        """A file that is both a plugin and imported by one defines its ops twice."""
        digest = definition_of(op)
        if op.name in self.digests:
            if self.digests[op.name] != digest:
                raise PluginError(f"the op {op.name} has two definitions that differ; rename one")
            return
        try:
            model = model_of(op)
        except (BadOp, _reference.BadReference) as error:
            if (cause := error.__cause__) is not None:
                print_once(cause)
            raise PluginError(f"the op {op.name}: {sentence(error)}") from None
        self.register(model, digest, given)
        self.digests[op.name] = digest

    def add_twins(self) -> None:
        """They come last, since an op of the user's may have a twin's name."""
        for descriptor in self.descriptors[:]:
            model = self.models[descriptor["name"]]
            if isinstance(model, Model) and Backward.exists_for(model):
                try:
                    self.register(Backward(model), descriptor["definition"], descriptor["plugin"])
                except PluginError:
                    continue

    def register(self, model: Model | Backward, digest: str, given: str) -> None:
        descriptor = model.descriptor() | {"definition": digest, "plugin": given}
        descriptor["draws"] = model.op.draws
        why = ctypes.create_string_buffer(abi.MESSAGE_BYTES)
        if not self.library.samebits_define_op(
            json.dumps(descriptor).encode(), *self.callbacks, why
        ):
            raise PluginError(why.value.decode(errors="replace"))
        self.models[model.name] = model
        self.descriptors.append(descriptor)

    def read_question(self, text: bytes) -> tuple[Model | Backward, Question]:
        asked = json.loads(text)
        model = self.models[asked.pop("op")]
        for name, param in model.op.params.items():
            if param["kind"] == "real":
                asked["params"][name] = float(asked["params"][name])
        return model, Question(**asked)

    def answer(self, text: bytes) -> bytes:
        try:
            model, question = self.read_question(text)
            answer: Any = {"tensors": [slot.answer() for slot in model.slots(question)]}
        except BaseException as error:
            answer = {"error": abi.encode(sentence(error), abi.MESSAGE_BYTES).decode()}
        return json.dumps(answer).encode()

    @contextlib.contextmanager
    def running(self, doing: str) -> Iterator[None]:
        """A crash or a hang in here is no kernel's."""
        with self.lock:
            self.announce(doing)
            try:
                yield
            finally:
                self.announce("")

    def shapes(self, context: int | None, question: bytes) -> int:
        with self.running(f"running the reference of {json.loads(question)['op']}"):
            self.reply = ctypes.create_string_buffer(self.answer(question))
        return ctypes.addressof(self.reply)

    def _draw_all(self, text: bytes, seed: int) -> list[Any]:
        model, question = self.read_question(text)
        slots = dict(zip(model.inputs, model.slots(question)))
        draw = functools.partial(draw_inputs, model.op, slots, question.values, seed)
        drawn = draw()
        if model.op not in self.repeatable:
            check_repeatable(model.op, drawn, draw())
            self.repeatable.add(model.op)
        return drawn

    def draw(
        self, context: int | None, question: bytes, seed: int, tensor: int, into: int, why: int
    ) -> int:
        try:
            with self.running(f"running `draw` of {json.loads(question)['op']}"):
                drawn = self.drawn(question, seed)[tensor]
        except MemoryError:
            return abi.OUT_OF_MEMORY
        except BaseException as error:
            return abi.say(why, abi.ERROR, sentence(error))
        if drawn is None:
            return abi.UNSUPPORTED
        self.library.samebits_write_array(c_void_p(into), c_void_p(drawn.ctypes.data))
        return abi.OK

    def values_of(self, array: Array) -> Any:
        values = importlib.import_module("numpy").empty(array.shape[: array.rank])
        self.library.samebits_read_array(ctypes.byref(array), c_void_p(values.ctypes.data))
        return values

    def truth(self, context: int | None, problem: Any, inputs: Any, into: int, why: int) -> int:
        try:
            with self.running(f"running the reference of {problem[0].op.decode()}"):
                self.fill(problem[0], inputs, c_void_p(into))
        except BaseException as error:
            if isinstance(error, MemoryError) or isinstance(error.__cause__, MemoryError):
                return abi.OUT_OF_MEMORY
            return abi.say(why, abi.ERROR, sentence(error))
        return abi.OK

    def fill(self, problem: abi.Problem, inputs: Any, into: c_void_p) -> None:
        model = self.models[problem.op.decode()]
        count = len(model.inputs)
        slots = [
            Slot(tuple(tensor.shape[: tensor.rank]), abi.dtype_name(tensor.dtype))
            for tensor in problem.tensors[: problem.tensor_count]
        ]
        read = read_params(problem, {"later": [], "params": model.op.params}, [])
        params = {name: read[name] for name in model.op.params}
        truths = model.truths([self.values_of(inputs[t]) for t in range(count)], slots, params)
        for t, truth in enumerate(truths, count):
            if tuple(truth.value.shape) != slots[t].shape:
                mend = "correct `outputs`" if model.op.outputs else "let only the sizes decide it"
                raise BadOp(
                    f"the reference {name_of(model.op.reference)} returned {model.tensors[t]} with "
                    f"the shape {list(truth.value.shape)}, but the op has {list(slots[t].shape)}; "
                    + mend
                )
            if not self.library.samebits_set_truth(into, t, c_void_p(truth.address)):
                raise MemoryError

    def kernels_of(self, plugin: Plugin, files: Iterable[str]) -> list[tuple[str, Kernel]]:
        """Its decorated kernels, each with its function's name. Those that it merely imports from
        another of the plugins in `files` belong to that one."""
        others = {Path(file).resolve() for file in files} - {Path(plugin.file).resolve()}
        own = [kernel for kernel in plugin.defined.kernels if kernel.file not in others]
        found = [pair for kernel in own for pair in self.offers(kernel, plugin)]
        stated = {(kernel.op, kernel.variant) for _, kernel in found if kernel.listed}
        return [(name, k) for name, k in found if k.listed or (k.op, k.variant) not in stated]

    def offers(self, kernel: definition.Kernel, plugin: Plugin) -> Iterator[tuple[str, Kernel]]:
        twin = self.models.get(f"{kernel.op.name}_backward")
        model = twin if kernel.backward else self.models[kernel.op.name]
        if model is None or kernel.backward != isinstance(model, Backward):
            raise PluginError(
                f"{kernel.op.name} has no backward twin, which needs a PyTorch reference that "
                "autograd can differentiate and that changes no argument"
            )
        stated = "ARRAYS" in plugin.members or plugin.device == "cuda"
        arrays = kernel.arrays or (plugin.arrays if stated else library_of(kernel.function))
        arrays = arrays or model.library
        if (arrays, plugin.device) == ("numpy", "cuda"):
            raise PluginError('DEVICE = "cuda" needs arrays="torch" or "dlpack"')
        caller = Caller(model, kernel.function)
        promises = list(["run_to_run"] if kernel.promises is None else kernel.promises)
        kind = "ml_dtypes" if arrays == "numpy" else arrays
        yield caller.__name__, Kernel(model.name, kernel.variant, caller, [], promises, [], kind)
        if isinstance(twin, Backward) and not kernel.backward and arrays == "torch":
            gradients = Differentiator(twin, caller)
            derived = Kernel(twin.name, kernel.variant, gradients, [], promises, [], kind, False)
            yield caller.__name__, derived
