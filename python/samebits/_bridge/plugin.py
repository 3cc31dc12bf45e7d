"""Importing a plugin's file, and finding its kernels and settings."""

from __future__ import annotations

import ast
import difflib
import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from .._op import definition
from . import abi
from .errors import PluginError
from .misnamed import attributes_read, names_read, setting_meant
from .origin import file_of, holders, installed_package

ARRAYS = ("numpy", "torch", "dlpack")
SETTINGS = ("ARRAYS", "DEVICE", "PROVIDES", "PROMISES", "KNOWS", "PREPARE")
# Other ways to spell the end of an op's name.
ENDINGS = {r"_?(bwd|bw|grad|back)$": "backward", r"_?(fwd|forward)$": "", r"_?[123]d": ""}


@dataclass
class Kernel:
    op: str
    variant: str
    function: Callable[..., object]
    provides: list[str]
    promises: list[str]
    knows: list[str]  # later parameters, later dtypes and features
    arrays: str | None = None  # if not the plugin's
    listed: bool = True  # or else it is offered only for a case of its op
    allocates: bool = False  # what it allocates gets poison and guards


def one_of(what: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    allowed = ", ".join(map(repr, choices))
    raise PluginError(
        f"{what} has {value!r}; "
        + (f"use {allowed}" if choices else "the op has no optional output")
    )


def some_of(what: str, values: Any, choices: Collection[str]) -> list[str]:
    if not isinstance(values, (list, tuple, set, frozenset)):
        raise PluginError(f"{what} must be a list of names, not {values!r}")
    return [one_of(what, value, choices) for value in values]


def nearest(name: str, choices: Iterable[str], likeness: float = 0.8) -> str | None:
    """The choice that the name was probably meant to be."""
    name = name.lower()
    for ending, spelling in ENDINGS.items():
        name = re.sub(ending, spelling, name)
    by_letters = {choice.lower().replace("_", ""): choice for choice in choices}
    letters = name.replace("_", "")
    close = difflib.get_close_matches(letters, by_letters, 1, likeness)
    shuffled = [other for other in by_letters if sorted(other) == sorted(letters)]
    return next((by_letters[match] for match in close + shuffled), None)


def parameters(
    function: Callable[..., object], follow_wrapped: bool = True
) -> inspect.Signature | None:
    try:
        return inspect.signature(function, follow_wrapped=follow_wrapped)
    except (TypeError, ValueError):
        return None


def takes_two(function: Callable[..., object]) -> bool:
    """A decorator may take other arguments than the function that it wraps."""
    signature = parameters(function, follow_wrapped=False)
    if signature is None or any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values()):
        signature = parameters(function)
    try:
        return signature is None or signature.bind(None, None) is not None
    except TypeError:
        return False


def takes_tensors(function: Callable[..., object]) -> bool:
    signature = parameters(function)
    return signature is not None and list(signature.parameters)[:1] == ["tensors"]


def names_in(tree: ast.AST, context: type[ast.expr_context]) -> set[str]:
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return {node.id for node in names if isinstance(node.ctx, context)}


def read_by(module: str, reads: Callable[[ast.AST], set[str]]) -> set[str]:
    file = file_of(module)
    try:
        return set() if file is None else reads(ast.parse(file.read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return set()


def is_used_by(module: str, name: str) -> bool:
    return name in read_by(module, lambda tree: names_in(tree, ast.Load))


class Plugin:
    """A plugin's file, imported as a script's neighbour would be."""

    def __init__(self, file: str) -> None:
        path = Path(file)
        self.file = file
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", path.stem)
        try:
            tree = ast.parse(path.read_bytes(), file)
        except OSError as error:
            raise PluginError(f"cannot read it: {error.strerror}") from None
        self.used = names_in(tree, ast.Load)
        self.read = names_read(tree)
        self.attributes = attributes_read(tree)
        self.assigned = names_in(tree, ast.Store)
        self.assigned |= {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
        self.imported = {n.asname or n.name for n in ast.walk(tree) if isinstance(n, ast.alias)}
        self.passed_over: list[str] = []

        # Its folder comes last, so that a plugin named torch.py can still import torch.
        self.folder = path.resolve().parent
        sys.path.append(str(self.folder))
        module = ModuleType(f"samebits_plugin_{self.name}")
        module.__file__ = file
        sys.modules[module.__name__] = module
        self.members = vars(module)
        self.defined = definition.Collected()
        definition.collecting.append(self.defined)
        try:
            exec(compile(tree, file, "exec", dont_inherit=True), self.members)
        finally:
            definition.collecting.pop()

        for name in self.members.keys() - self.read - set(SETTINGS):
            setting = nearest(name, SETTINGS, 0.85) if name.isupper() else None
            if setting is not None and setting not in self.members:
                raise PluginError(f"{name} is not a setting; did you mean {setting}?")
        self.device = one_of("DEVICE", self.members.get("DEVICE", "cpu"), abi.DEVICES)
        usual = "torch" if self.device == "cuda" and self.defined.kernels else "numpy"
        self.arrays = one_of("ARRAYS", self.members.get("ARRAYS", usual), ARRAYS)
        if (self.arrays, self.device) == ("numpy", "cuda"):
            raise PluginError('DEVICE = "cuda" needs ARRAYS = "torch" or "dlpack"')
        self.prepare = self.members.get("PREPARE")
        if self.prepare is not None and not callable(self.prepare):
            raise PluginError("PREPARE must be a function that takes a plan")
        if self.prepare is not None:
            self.attributes |= read_by(getattr(self.prepare, "__module__", ""), attributes_read)

    def check_settings(self, kernels: Collection[str]) -> None:
        """Refuses what is fit for a setting that the file lacks, and serves nothing else."""
        for name, value in self.members.items():
            if name in self.read or name in SETTINGS or name in kernels or name.startswith("_"):
                continue
            meant = setting_meant(value, nearest(name, SETTINGS), kernels)
            if meant is None or meant in self.members or self.package_of(name) is not None:
                continue
            if name in self.assigned or not self.is_helper(name):
                raise PluginError(
                    f"{name} is not a setting, and nothing uses it; did you mean {meant}? "
                    + self.advice(name)
                )

    def package_of(self, name: str) -> str | None:
        """The installed package that a name was merely imported from, as `reduce` may be from
        functools. None if it stands for a function of the user's."""
        value = self.members[name]
        if (
            name in self.assigned
            or getattr(value, "__module__", None) == self.members["__name__"]
            or takes_tensors(value)
        ):
            return None
        return installed_package(value, self.folder)

    def is_helper(self, name: str) -> bool:
        """`import *` also brings the helpers that another module uses."""
        if name in self.used:
            return True
        starred = name not in self.assigned and name not in self.imported
        return starred and any(is_used_by(module, name) for module in holders(self.members[name]))

    def check_helper(self, name: str, ops: Collection[str]) -> None:
        """A function that is never used, and whose name is nearly an op's, would otherwise go
        untested in silence."""
        stem, _, variant = name.partition("__")
        meant = nearest(stem, ops)
        meant = f"{meant}__{variant}" if meant and variant else meant
        begins = [op for op in ops if name.startswith(f"{op}_")]
        if meant is None and begins and takes_two(self.members[name]):
            op = max(begins, key=len)
            meant = f"{op}__{name[len(op) + 1 :]}"
        if (meant or variant) and self.package_of(name) is None and not self.is_helper(name):
            mend = f"did you mean {meant}?" if meant else "`samebits list --ops` names the ops."
            raise PluginError(f"the function {name} names no op; {mend} {self.advice(name)}")

    def check_undecorated(self, name: str) -> None:
        """An unused function that takes an op's arguments, beside that op's kernels."""
        signature = parameters(self.members[name])
        if signature is None or name not in self.assigned or name in self.used:
            return
        for op in dict.fromkeys(kernel.op for kernel in self.defined.kernels):
            if list(signature.parameters)[: len(op.inputs)] == list(op.inputs):
                self.passed_over.append(
                    f"{name} was passed over; if it is a kernel, decorate it with "
                    f"@{op.name}.kernel; else call it _{name}"
                )
                return

    def advice(self, name: str) -> str:
        how = "import it as" if name in self.imported else "call it"
        return f"If it is a helper, {how} _{name}"

    def serves_an_op(self, name: str, ops: dict[str, Any]) -> bool:
        """Whether this is a part or a helper of a user's op, whatever its name suggests."""
        value, defined = self.members[name], self.defined
        parts = [op.reference for op in defined.ops] + [k.function for k in defined.kernels]
        if isinstance(value, definition.Op) or any(value is part for part in parts):
            return True
        if not callable(value) or takes_tensors(value):
            return False
        return name in self.used if parts else "sizes" in ops.get(name, {})

    def functions(self, ops: dict[str, Any]) -> dict[str, Callable[..., object]]:
        """Its kernels, by name. Whatever else has a kernel's name is noted in `passed_over`."""
        found = {}
        for name, value in self.members.items():
            is_function = callable(value) and not isinstance(value, type)
            if self.serves_an_op(name, ops):
                continue
            if name.partition("__")[0] not in ops:
                if is_function and not name.startswith("_"):
                    self.check_helper(name, ops)
                    self.check_undecorated(name)
            elif not is_function:
                if name not in self.used:
                    kind = "class" if isinstance(value, type) else type(value).__name__
                    self.passed_over.append(f"the {kind} {name} was passed over: it is no function")
            elif package := self.package_of(name):
                self.passed_over.append(
                    f"{name} was passed over, since it comes from the installed package {package}; "
                    f"if it is a kernel, add the line `{name} = {name}`; else import it as _{name}"
                )
            elif takes_two(value):
                found[name] = value
            else:
                raise PluginError(f"{name} must take (tensors, params). {self.advice(name)}")
        return found

    def table(self, setting: str, functions: Collection[str]) -> dict[str, Any]:
        table = self.members.get(setting, {})
        if not isinstance(table, dict):
            raise PluginError(f"{setting} must be a dict, by function name")
        for name in table.keys() - functions:
            meant = nearest(str(name), functions)
            mend = f"; did you mean {meant!r}?" if meant else ""
            raise PluginError(f"{setting} names {name!r}, which is not one of its kernels{mend}")
        return table

    def kernels(self, ops: dict[str, Any], decorated: Sequence[tuple[str, Kernel]]) -> list[Kernel]:
        """`decorated` has its kernels of users' ops, each with its function's name."""
        functions = self.functions(ops)
        if not functions and not self.defined.ops and not self.defined.kernels:
            none = "it has no function named OP or OP__VARIANT; `samebits list --ops` names the ops"
            raise PluginError("; ".join([none, *self.passed_over]))
        names = [*functions, *(name for name, _ in decorated)]
        self.check_settings(names)
        provides = self.table("PROVIDES", functions)
        promises = self.table("PROMISES", names)
        knows = self.table("KNOWS", names)
        dtypes = [name for name, row in abi.DTYPES.items() if row.number >= abi.FIRST_LATER_DTYPE]
        kernels = []
        for name, function in functions.items():
            op, separator, variant = name.partition("__")
            later = [*ops[op]["later"], *dtypes, *abi.FEATURES]
            kernel = Kernel(
                op,
                variant if separator else "default",
                function,
                some_of(f"PROVIDES[{name!r}]", provides.get(name, []), ops[op]["optional"]),
                some_of(f"PROMISES[{name!r}]", promises.get(name, ["run_to_run"]), abi.PROMISES),
                some_of(f"KNOWS[{name!r}]", knows.get(name, []), later),
            )
            kernels.append(kernel)
        for name, kernel in decorated:
            stated = some_of(
                f"PROMISES[{name!r}]", promises.get(name, kernel.promises), abi.PROMISES
            )
            kernels.append(
                replace(kernel, promises=stated, knows=[*dtypes, *abi.FEATURES], allocates=True)
            )
        return kernels
