"""Reading a function's code: a digest of what it computes, and the libraries that it uses."""

from __future__ import annotations

import ast
import enum
import functools
import hashlib
import importlib.util
import inspect
import linecache
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._bridge.origin import is_installed, is_installed_file, members_of

LIBRARIES = ("numpy", "torch", "triton", "samebits")
NO_HOME = Path(sys.base_prefix) / "none"
# These do not change what a function computes, or depend on Python's version.
IGNORED_FIELDS = {"annotation", "ctx", "decorator_list", "kind", "returns", "type_comment"}


def package_of(value: object) -> str:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return (module if isinstance(module, str) else type(value).__module__).partition(".")[0]


@functools.lru_cache(maxsize=16)
def functions_in(source: str) -> list[ast.FunctionDef | ast.Lambda]:
    nodes = ast.walk(ast.parse(source))
    return [node for node in nodes if isinstance(node, (ast.FunctionDef, ast.Lambda))]


def syntax_of(function: object) -> list[ast.AST]:
    """The function's definition, or several lambdas that share its line, or nothing."""
    code = getattr(function, "__code__", None)
    if not isinstance(code, CodeType):
        return []
    try:
        nodes = functions_in("".join(linecache.getlines(code.co_filename)))
    except (SyntaxError, ValueError):
        return []
    return [
        node
        for node in nodes
        if getattr(node, "name", "<lambda>") == code.co_name
        and [*getattr(node, "decorator_list", []), node][0].lineno == code.co_firstlineno
    ]


def is_idle(node: object, owner: object) -> bool:
    """A docstring, or an empty part of an f-string, which only some versions of Python keep."""
    if isinstance(owner, ast.JoinedStr):
        return isinstance(node, ast.Constant) and node.value == ""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def spell(node: object, owner: object = None) -> str:
    """A tree with no positions, comments or docstrings. Empty fields are left out, since each
    version of Python adds some."""
    if isinstance(node, list):
        return "[" + ",".join(spell(item) for item in node if not is_idle(item, owner)) + "]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = [
        f"{name}={spell(value, node)}"
        for name, value in sorted(ast.iter_fields(node))
        if name not in IGNORED_FIELDS and value is not None and value != []
    ]
    return f"{type(node).__name__}({','.join(fields)})"


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def names_used(function: FunctionType) -> set[str]:
    """Globals, attributes and imported modules."""
    return {name for code in codes_in(function.__code__) for name in code.co_names}


def own_module(name: str, package: str | None) -> ModuleType | None:
    """Imports one of the user's modules. An installed package, which may be slow to import or
    missing, is left alone."""
    try:
        name = importlib.util.resolve_name(name, package)
        spec = importlib.util.find_spec(top := name.partition(".")[0])
        places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        files = [Path(place).resolve() for place in places if place and Path(place).exists()]
        if all(is_installed_file(file, NO_HOME) for file in files) or top in LIBRARIES:
            return None
        return importlib.import_module(name)
    except Exception:  # the function may never reach this import
        return None


def imported_values(function: FunctionType) -> dict[str, object]:
    """What the function imports from the user's modules in its own body."""
    values: dict[str, object] = {}
    package = function.__globals__.get("__package__")
    for node in (node for tree in syntax_of(function) for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            values |= {alias.name: own_module(alias.name, None) for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            source = "." * node.level + (node.module or "")
            members = members_of(own_module(source, package))
            for alias in node.names if members else ():
                name = f"{members['__name__']}.{alias.name}"
                values[name] = (
                    members[alias.name] if alias.name in members else own_module(name, None)
                )
    return {name: value for name, value in values.items() if value is not None}


def outside_values(function: FunctionType) -> dict[str, object]:
    """What the function reads from its closure and its module."""
    nodes = [node for tree in syntax_of(function) for node in ast.walk(tree)]
    loaded = {node.id for node in nodes if isinstance(node, ast.Name)}
    names = names_used(function) & loaded if nodes else names_used(function)
    values = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            values[name] = cell.cell_contents
        except ValueError:
            continue
    return values


class Reader:
    """Spells out a value, with the user's own functions and constants that it leads to. Code from
    an installed package counts only by its name."""

    def __init__(self, root: object, with_elements: bool) -> None:
        self.home, self.with_elements = package_of(root), with_elements
        self.seen: dict[int, object] = {}  # keeping a value stops another from getting its id
        self.open: set[int] = set()
        self.libraries: set[str] = set()

    def is_foreign(self, value: object) -> bool:
        package = package_of(value)
        if package in LIBRARIES:
            self.libraries.add(package)
            return True
        return package != self.home and is_installed(package, NO_HOME)

    def read(self, value: Any) -> str:
        if isinstance(value, enum.Enum):
            return self.read([value.name, value.value])
        if value is None or isinstance(value, (int, float, complex, str, bytes)):
            return f"{type(value).__name__} {value!s}"
        if isinstance(value, (list, tuple, set, frozenset, Mapping)):
            return self.read_items(value)
        if isinstance(value, functools.partial):
            return self.read([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return self.read([value.__func__, value.__self__])
        foreign = self.is_foreign(value)
        if isinstance(value, ModuleType):
            return f"module {value.__name__}"
        if id(value) in self.seen:
            return "again"
        self.seen[id(value)] = value
        return self.read_object(value, foreign)

    def read_items(self, value: Any) -> str:
        if id(value) in self.open:
            return "again"
        self.open.add(id(value))
        items = list(map(self.read, list(value.items() if isinstance(value, Mapping) else value)))
        self.open.remove(id(value))
        return f"[{','.join(sorted(items) if isinstance(value, (set, frozenset)) else items)}]"

    def read_object(self, value: Any, foreign: bool) -> str:
        kind = type(value)
        if isinstance(value, FunctionType) and not self.is_foreign_code(value):
            return self.read_function(value)
        if package_of(kind) in ("numpy", "torch") and hasattr(kind, "tolist"):
            elements = ascii(value.tolist()) if self.with_elements else ""
            return f"{value.dtype} {hashlib.sha256(elements.encode()).hexdigest()}"
        if hasattr(kind, "state_dict"):
            public = {k: v for k, v in vars(value).items() if not k.startswith("_")}
            return self.read([kind, public, value.state_dict(), [*value.children()]])
        if hasattr(value, "__wrapped__") and (not foreign or package_of(kind) == "samebits"):
            return self.read(value.__wrapped__)
        if isinstance(value, type) and not foreign:
            return self.read_class(value)
        if not foreign and not self.is_foreign(kind):
            return self.read([kind, getattr(value, "__dict__", None)])
        is_dtype = "dtype" in kind.__name__.lower() and not isinstance(value, type)
        return str(value if is_dtype else getattr(value, "__name__", kind.__name__))

    def read_class(self, kind: type) -> str:
        """Python adds special members of its own, and others in each version."""
        if issubclass(kind, enum.Enum):
            return self.read({member.name: member.value for member in kind})
        members = {
            name: getattr(member, "__func__", getattr(member, "fget", member))
            for name, member in vars(kind).items()
        }
        kept = {
            name: member
            for name, member in members.items()
            if not name.startswith("_")
            or (
                syntax_of(member)
                and isinstance(member, FunctionType)
                and not self.is_foreign_code(member)
            )
        }
        return self.read([kind.__bases__, kept])

    def is_foreign_code(self, function: FunctionType) -> bool:
        """A decorator's wrapper claims the module of what it wraps, so its globals are asked."""
        module = sys.modules.get(str(function.__globals__.get("__name__")))
        return module is not None and self.is_foreign(module)

    def read_function(self, function: FunctionType) -> str:
        trees: list[Any] = syntax_of(function)
        parts: list[object] = [spell([tree.args, tree.body]) for tree in trees]
        for code in () if trees else codes_in(function.__code__):
            constants = [item for item in code.co_consts if not isinstance(item, CodeType)]
            parts.append([code.co_code.hex(), [*code.co_names], constants])
        parts += [[*(function.__defaults__ or ())], function.__kwdefaults__]
        self.libraries |= names_used(function).intersection(LIBRARIES)
        attributes = sorted(names_used(function))
        # Only a digest is worth an import, since a kernel's module may compile code as it loads.
        imported = imported_values(function) if self.with_elements else {}
        for name, value in sorted((imported | outside_values(function)).items()):
            parts.append([name, value])
            if isinstance(value, ModuleType) and not self.is_foreign(value):
                parts.append(self.members_used(value, attributes, [value]))
        return self.read(parts)

    def members_used(self, module: ModuleType, names: list[str], above: list[object]) -> object:
        """As in `package.module.helper`, a member may be another module of the user's."""
        members = members_of(module)
        used = {name: members[name] for name in names if name in members}
        for name, value in used.items():
            if isinstance(value, ModuleType) and value not in above and not self.is_foreign(value):
                used[name] = self.members_used(value, names, [*above, value])
        return used


def digest_of(reference: object, rest: object) -> str:
    text = Reader(reference, with_elements=True).read([reference, rest])
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:32]


def library_of(function: object) -> str | None:
    """Whether the function's code shows that it works on "torch" or "numpy" arrays."""
    reader = Reader(function, with_elements=False)
    reader.read(function)
    if not reader.libraries.isdisjoint(("torch", "triton")):
        return "torch"
    return "numpy" if "numpy" in reader.libraries else None


def module_prefers_torch(function: Any) -> bool:
    members = getattr(inspect.unwrap(function), "__globals__", {})
    if members.get("ARRAYS") in ("numpy", "torch"):
        return bool(members["ARRAYS"] == "torch")
    return any(isinstance(m, ModuleType) and package_of(m) == "torch" for m in members.values())


def words_compared(function: Any, name: str) -> list[str]:
    """The strings that the function compares this argument with."""
    found = []
    for node in (node for tree in syntax_of(inspect.unwrap(function)) for node in ast.walk(tree)):
        if isinstance(node, ast.Compare) and getattr(node.left, "id", None) == name:
            constants = [item for item in ast.walk(node) if isinstance(item, ast.Constant)]
            found += [item.value for item in constants if isinstance(item.value, str)]
    return found
