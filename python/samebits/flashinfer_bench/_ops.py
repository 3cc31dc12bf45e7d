"""From a record, as _records.py describes it, to an op."""

from __future__ import annotations

import functools
import importlib
import inspect
import json
import linecache
import random
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .._op.definition import Op
from .._op.tensors import Dim, Tensor, Values
from . import _axes

Json = dict[str, Any]
TYPES = {"flag": bool, "int": int, "real": float}


def tensors_of(record: Json, entries: list[Json]) -> dict[str, Tensor]:
    def dim_of(axis: int | str) -> Dim:
        if axis in record["expressions"]:
            return lambda values: int(_axes.resolve(record, values)[str(axis)])
        found: Dim = (record["constants"] | record["sizes"]).get(axis, axis)
        return found

    return {
        entry["name"]: Tensor(
            [dim_of(axis) for axis in entry["shape"]],
            dtype=entry["dtype"],
            low=entry.get("low", 0),
            high=entry.get("high"),
            positive=entry.get("positive", False),
        )
        for entry in entries
        if "shape" in entry
    }


def signature_of(entries: list[Json]) -> inspect.Signature:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature(
        [
            inspect.Parameter(entry["name"], kind, annotation=TYPES.get(entry.get("kind", "")))
            for entry in entries
        ]
    )


def required_count(function: Callable[..., Any]) -> int:
    try:
        arguments = inspect.signature(function).parameters.values()
    except ValueError:  # an extension's function may have no signature
        return 0
    return sum(a.default is a.empty and a.kind < a.VAR_POSITIONAL for a in arguments)


class ImportedOp(Op):
    """An op whose kernels are written as those projects write theirs."""

    def __init__(self, record: Json, folder: Path) -> None:
        self.record, self.folder = record, folder
        changed = [entry["argument"] for entry in record["inputs"]] if record["writes"] else []
        computed = {k: v for k, v in record.items() if k not in ("description", "structures")}
        doc = "".join(c if c.isprintable() else " " for c in record["description"]).strip()
        super().__init__(
            record["op"],
            self.adapt(self.run, record["inputs"], changed),
            tensors_of(record, record["inputs"]),
            outputs=tensors_of(record, record["outputs"]),
            sizes=list(record["sizes"].values()),
            requires=self.check_sizes,
            draw=self.draw_inputs if record["generator"] or record["structures"] else None,
            arrays="torch",
            backward=False,
            definition=json.dumps(computed),
            doc=doc or "An imported Definition.",
        )

    @functools.cached_property
    def code(self) -> dict[str, Any]:
        """This is the one place where the Definition's code is executed."""
        source, module = self.record["reference"], types.ModuleType(f"_definition_{self.name}")
        file = f"<the reference of {self.name}>"
        linecache.cache[file] = (len(source), None, source.splitlines(True), file)
        sys.modules[module.__name__] = module
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
        return vars(module)

    def run(self, *arguments: Any) -> Any:
        """The Definition's own `run`."""
        return self.code["run"](*arguments)

    def adapt(
        self, function: Callable[..., Any], entries: list[Json], copied: Sequence[str]
    ) -> Callable[..., Any]:
        """Only a Definition's outputs count, so inputs that may be changed are passed as copies."""

        def argument_of(entry: Json, value: Any) -> Any:
            if "scalar" in entry:
                return value.item()
            return value.clone() if "shape" in entry and entry["argument"] in copied else value

        @functools.wraps(function, updated=())
        def adapted(*values: Any) -> Any:
            result = function(*map(argument_of, entries, values))
            return None if len(entries) > len(self.record["inputs"]) else self.in_order(result)

        adapted.__signature__ = signature_of(entries)  # type: ignore[attr-defined]
        return adapted

    def in_order(self, result: Any) -> Any:
        """Results may come by name, and a scalar may be a Python number."""
        if isinstance(result, dict):
            result = [result.get(entry["argument"]) for entry in self.record["outputs"]]
        torch = importlib.import_module("torch")
        return [
            torch.tensor(item) if isinstance(item, (int, float)) else item
            for item in (result if isinstance(result, (list, tuple)) else [result])
        ]

    def kernel(self, name: str | Callable[..., Any] | None = None, **options: Any) -> Any:
        """A decorator that offers a function as a kernel. The function takes the arguments of the
        Definition's `run`, in order. It returns the outputs, or takes them as further arguments."""
        if callable(name):
            return self.kernel(None, **options)(name)
        offer = super().kernel(name, **{"arrays": "torch", **options})
        inputs, outputs = self.record["inputs"], self.record["outputs"]

        def adapt_and_offer(function: Callable[..., Any]) -> Callable[..., Any]:
            fills = required_count(function) == len(inputs) + len(outputs)
            offer(self.adapt(function, inputs + outputs * fills, self.record["changes"]))
            return function

        return adapt_and_offer

    def structure_for(self, values: Values) -> Json | None:
        known = self.record["structures"]
        return next((s for s in known if s["sizes"].items() <= values.items()), None)

    def check_sizes(self, values: Values) -> None:
        _axes.resolve(self.record, values)
        if self.record["structures"] and self.structure_for(values) is None:
            raise ValueError("its integer inputs come from a workload; add one, and import again")

    def draw_inputs(self, values: Values, seed: int) -> Json:
        numpy, drawn = importlib.import_module("numpy"), {}
        if self.record["generator"]:
            torch = importlib.import_module("torch")
            random.seed(seed)
            numpy.random.seed(seed % 2**32)
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                generate = self.code[self.record["generator"]]
                made = generate(_axes.resolve(self.record, values), torch.device("cpu"))
            for entry in self.record["inputs"]:
                if "custom" in entry:
                    drawn[entry["name"]] = made[entry["argument"]]
        files = (self.structure_for(values) or {}).get("files", {})
        return drawn | {name: numpy.load(self.folder / file) for name, file in files.items()}


def define(record: Json, plugin: str) -> ImportedOp:
    """Defines the op of one record. `plugin` is the file that holds it."""
    return ImportedOp(record, Path(plugin).resolve().parent)
