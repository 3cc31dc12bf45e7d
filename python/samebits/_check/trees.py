"""Values that are nested in tuples, lists and dicts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

Path = tuple[Any, ...]


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(tree, (dict, tuple, list)):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(value, (*path, key))
    else:
        yield path, tree


def mapped(function: Callable[[Path, Any], Any], tree: Any, path: Path = ()) -> Any:
    """The tree with each leaf replaced. A container in which nothing changes is kept as it is."""
    if isinstance(tree, dict):
        items = {key: mapped(function, value, (*path, key)) for key, value in tree.items()}
        return tree if all(items[key] is tree[key] for key in tree) else items
    if isinstance(tree, (tuple, list)):
        values = [mapped(function, value, (*path, i)) for i, value in enumerate(tree)]
        if all(new is old for new, old in zip(values, tree)):
            return tree
        return type(tree)(*values) if hasattr(tree, "_fields") else type(tree)(values)
    return function(path, tree)


class Names:
    """Gives tensors names that the harness accepts, and can tell apart."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def new(self, *parts: object) -> str:
        name = "_".join(re.findall("[A-Za-z0-9]+", " ".join(map(str, parts))))
        stem = name = name if name[:1].isalpha() else f"arg{name}"
        count = 1
        while name.replace("_", "").lower() in self.taken:
            count += 1
            name = f"{stem}_{count}"
        self.taken.add(name.replace("_", "").lower())
        return name
