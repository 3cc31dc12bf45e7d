"""A plugin's kernels behind the callbacks of the plugin ABI."""

from __future__ import annotations

import ctypes
import itertools
import platform
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .._op.definition import name_of
from . import abi
from .allocations import watching
from .arrays import KINDS, Arrays, Viewer
from .dlpack import Geometry
from .errors import PluginError, report
from .misnamed import PLAN_SETTINGS
from .plugin import Kernel, Plugin, nearest, one_of, some_of
from .results import Tensors, keep_returned

# A report gives the versions of those that the plugins have imported.
LIBRARIES = ("numpy", "torch", "triton", "cupy", "jax", "jaxlib")


@dataclass
class Plan:
    """What a plugin's PREPARE gets. It may change `provides` and the fields after it."""

    op: str
    variant: str
    dtype: str
    tensors: dict[str, Geometry]
    params: dict[str, Any]
    provides: list[str]
    promises: list[str]
    accumulator: str
    precision: list[str] = field(default_factory=list)
    generator: str = "own"
    note: str = ""


def check_amended(plan: Plan, returned: object, read: set[str]) -> None:
    """Refuses what PREPARE meant for the plan and put elsewhere. The plugin may keep attributes of
    its own there, and those that it reads are in `read`."""
    if (isinstance(returned, Plan) and returned != plan) or (
        isinstance(returned, dict) and not set(PLAN_SETTINGS).isdisjoint(returned)
    ):
        raise PluginError(
            "what PREPARE returns is ignored; set the fields of the plan that it gets"
        )
    for name in sorted(vars(plan).keys() - {known.name for known in fields(plan)} - read):
        if name.startswith("_"):
            continue
        begun = (known for known in PLAN_SETTINGS if len(name) >= 3 and known.startswith(name))
        meant = nearest(name, PLAN_SETTINGS, 0.7) or next(begun, None)
        meant = "promises" if name in abi.PROMISES else meant
        meant = "precision" if name in abi.PRECISION else meant
        if meant is not None:
            raise PluginError(
                f"plan.{name} is not a field, and nothing reads it; did you mean plan.{meant}?"
            )


@dataclass
class Prepared:
    kernel: Kernel
    params: dict[str, Any]
    viewers: list[tuple[str, int, Viewer]]  # with each tensor's name and place
    outputs: list[str]

    def call(self, tensors: Tensors) -> None:
        kernel = self.kernel
        returned = kernel.function(tensors, copied(self.params))
        if returned is not None:
            name = name_of(kernel.function)
            kernel.allocates |= keep_returned(name, returned, tensors, self.outputs)


def read_params(problem: abi.Problem, op: dict[str, Any], knows: list[str]) -> dict[str, Any]:
    """A later parameter is left out unless the kernel knows it, since a kernel may pass its
    parameters on as keywords."""
    params = {"seed": problem.seed}
    for param in problem.params[: problem.param_count]:
        name = param.name.decode()
        if name in op["later"] and name not in knows:
            continue
        params[name] = {
            "int": param.ints[0],
            "flag": param.ints[0] != 0,
            "real": param.real,
            "word": (param.word or b"").decode(),
        }.get(op["params"][name]["kind"], param.ints[: param.count])
    return params


def present_tensors(problem: abi.Problem, op: dict[str, Any]) -> dict[str, int]:
    """The place of each tensor that the problem has, by name."""
    params = problem.params[: problem.param_count]
    in_use = {p.name.decode() for i, p in enumerate(params) if problem.later_in_use >> i & 1}
    unset = {p.name.decode() for p in params if p.count == 1 and p.ints[0] == 0}
    unset = set() if "sizes" in op else unset  # a user's op always has all its tensors
    absent = {name for name, param in op["brought_by"].items() if param not in in_use}
    names = [tensor.name.decode() for tensor in problem.tensors[: problem.tensor_count]]
    return {n: i for i, n in enumerate(names) if n not in absent and f"has_{n}" not in unset}


def declare(offer: abi.Kernel, knows: list[str], op: dict[str, Any]) -> None:
    offer.features = sum({1 << abi.FEATURES.index(n) for n in knows if n in abi.FEATURES})
    offer.later_dtypes = sum({1 << abi.DTYPES[n].number for n in knows if n in abi.DTYPES})
    offer.later_params = " ".join(n for n in knows if n in op["later"]).encode()


def bits(what: str, names: Any, choices: tuple[str, ...]) -> int:
    return sum({1 << choices.index(name) for name in some_of(what, names, choices)})


def copied(params: dict[str, Any]) -> dict[str, Any]:
    """What a kernel does to its parameters must not reach its next run."""
    return {name: value[:] if type(value) is list else value for name, value in params.items()}


class Backend:
    """It owns everything that `struct` points to, so it has to live as long as the worker."""

    def __init__(
        self,
        harness: ctypes.CDLL,
        plugin: Plugin,
        arrays: Arrays,
        ops: dict[str, Any],
        decorated: Sequence[tuple[str, Kernel]] = (),
    ) -> None:
        self.harness, self.plugin = harness, plugin
        self.ops = ops
        self.kernels = plugin.kernels(ops, decorated)
        kinds = {kernel.arrays for kernel in self.kernels}
        self.arrays = {kind: arrays if kind is None else KINDS[kind]() for kind in kinds}
        self.prepared: dict[int, Prepared] = {}
        self.serials = itertools.count(1)
        self.setup = abi.Setup()
        self.unrecorded = list(LIBRARIES)
        callbacks = abi.PREPARE(self.prepare), abi.RUN(self.run), None, abi.RELEASE(self.release)
        self.offers: list[abi.Kernel] = []
        for i, kernel in enumerate(self.kernels):
            offer = abi.Kernel(kernel.op.encode(), kernel.variant.encode(), i, *callbacks)
            declare(offer, kernel.knows, ops[kernel.op])
            self.offers.append(offer)
        self.struct = abi.Backend(
            abi.VERSION,
            ctypes.sizeof(abi.Backend),
            plugin.name.encode(),
            abi.DEVICES.index(plugin.device),
            abi.OPEN(self.open),
            abi.LIST(self.offer),
        )

    def open(self, address: int, why: int) -> int:
        try:
            self.setup = abi.Setup.from_buffer_copy(abi.Setup.from_address(address))
            self.record("python", platform.python_version())
            self.record_libraries()
            for arrays in self.arrays.values():
                arrays.open(self.setup.device)
        except BaseException as error:
            return report(error, self.plugin.file, why)
        return abi.OK

    def record(self, name: str, version: object) -> None:
        self.setup.record(self.setup.recorder, name.encode(), str(version).encode())

    def record_libraries(self) -> None:
        for name in self.unrecorded[:]:
            version = getattr(sys.modules.get(name), "__version__", None)
            if version is not None:
                self.record(name, version)
                self.unrecorded.remove(name)

    def offer(self, problem: int | None, sink: int) -> None:
        op = abi.Problem.from_address(problem).op if problem else None
        add = abi.Sink.from_address(sink).add
        for kernel, offer in zip(self.kernels, self.offers):
            if kernel.listed if op is None else offer.op == op:
                add(sink, ctypes.addressof(offer), ctypes.sizeof(offer))

    def prepare(self, kernel: int, problem: int, plan: int, why: int) -> int:
        try:
            self.make_plan(
                self.kernels[abi.Kernel.from_address(kernel).user],
                abi.Problem.from_address(problem),
                abi.Plan.from_address(plan),
            )
        except BaseException as error:
            return report(error, self.plugin.file, why)
        return abi.OK

    def make_plan(self, kernel: Kernel, problem: abi.Problem, out: abi.Plan) -> None:
        op = self.ops[kernel.op]
        params, optional = read_params(problem, op, kernel.knows), op["optional"]
        places, tensors = present_tensors(problem, op), {}
        for name, place in places.items():
            tensor = problem.tensors[place]
            shape, strides = tensor.shape[: tensor.rank], tensor.strides[: tensor.rank]
            tensors[name] = Geometry(abi.dtype_name(tensor.dtype), tuple(shape), tuple(strides))
        plan = Plan(
            kernel.op,
            kernel.variant,
            abi.dtype_name(problem.dtype),
            dict(tensors),
            copied(params),
            kernel.provides[:],
            kernel.promises[:],
            abi.dtype_name(out.accumulator),
        )
        if self.plugin.prepare is not None:
            check_amended(plan, self.plugin.prepare(plan), self.plugin.attributes)

        provides = some_of("plan.provides", plan.provides, optional)
        floats = [name for name, dtype in abi.DTYPES.items() if dtype.is_float and dtype.size > 1]
        accumulator = one_of("plan.accumulator", plan.accumulator, floats)
        generator = one_of("plan.generator", plan.generator, abi.GENERATORS)
        out.optional_outputs = sum({1 << places[name] for name in provides if name in places})
        out.promises = bits("plan.promises", plan.promises, abi.PROMISES)
        out.precision = bits("plan.precision", plan.precision, abi.PRECISION)
        out.accumulator = abi.DTYPES[accumulator].number
        out.generator = abi.GENERATORS.index(generator)
        out.note = abi.encode(str(plan.note), abi.NOTE_BYTES)
        viewers = [
            (name, places[name], self.arrays[kernel.arrays].viewer(geometry))
            for name, geometry in tensors.items()
            if name in provides or name not in optional
        ]
        outputs = [
            name for name, _, _ in viewers if problem.tensors[places[name]].role >= abi.OUTPUT
        ]
        out.state = next(self.serials)
        self.prepared[out.state] = Prepared(kernel, params, viewers, outputs)

    def run(self, address: int, why: int) -> int:
        try:
            call = abi.Call.from_address(address)
            prepared = self.prepared[call.plan[0].state]
            if self.plugin.device == "cuda":
                with self.arrays[prepared.kernel.arrays].on_stream(call.stream):
                    self.launch(call, prepared)
            else:
                self.launch(call, prepared)
        except BaseException as error:
            return report(error, self.plugin.file, why)
        return abi.OK

    def launch(self, call: abi.Call, prepared: Prepared) -> None:
        data = call.data
        tensors = Tensors({name: view(data[place]) for name, place, view in prepared.viewers})
        if prepared.kernel.allocates:
            with watching(self.harness, ctypes.addressof(call), self.setup.device):
                prepared.call(tensors)
        else:
            prepared.call(tensors)

    def release(self, plan: int) -> None:
        del self.prepared[abi.Plan.from_address(plan).state]
        self.record_libraries()  # a kernel may import its framework when it first runs
