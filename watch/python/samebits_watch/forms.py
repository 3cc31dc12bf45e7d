"""A form is what the calls of one op, from one line, on tensors of the same layouts share."""

from __future__ import annotations

import json
from typing import Any

import torch

from .dispatch import Caller
from .layouts import Unsupported, layout_of
from .ops import Op, tensors_in
from .sites import Site

PLAIN = {
    type(None), bool, int, str, torch.device, torch.dtype, torch.layout, torch.memory_format,
}  # fmt: skip
Tensor = torch.Tensor


def flatten(values: Any, key: list[Any], tensors: list[Any], scalars: list[Any]) -> None:
    """Floating-point arguments stay out of the key, as an optimizer's change on every step."""
    for value in values:
        kind = type(value)
        if kind in PLAIN:
            key.append(value)
        elif isinstance(value, Tensor):
            tensors.append(value)
            key.append(layout_of(value))
        elif kind is float or kind is complex:
            scalars.append(value)
            key.append(kind)
        elif kind is list or kind is tuple:
            key.append(len(value))
            flatten(value, key, tensors, scalars)
        elif isinstance(value, torch.Generator):
            key.append(kind)
        else:
            raise Unsupported("calls that take an object, whose state cannot be restored")


def shown(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        items = [shown(item) for item in value]
        return f"[{len(items)} x ?]" if set(items) == {"?"} else f"[{', '.join(items)}]"
    return "?" if isinstance(value, (float, complex)) else repr(value).removeprefix("torch.")


class Line:
    """One op at one site."""

    def __init__(self, op: Op, site: Site) -> None:
        self.site = {"op": op.name, **{k: v for k, v in site._asdict().items() if v}}
        # The library that watches kernels keeps this by its address.
        self.json = json.dumps(self.site, ensure_ascii=False).encode(errors="replace")
        self.forms = 0


class Form:
    def __init__(self, op: Op, line: Line, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.op, self.line = op, line
        line.forms += 1
        self.number_in_line = line.forms
        named = list(op.named(args, kwargs))
        pairs = [(name, tensor) for name, value in named for tensor in tensors_in(value)]
        # These lists are about the call's tensors, in the order in which `flatten` finds them.
        self.names = [name for name, _ in pairs]
        self.layouts = [layout_of(tensor) for _, tensor in pairs]
        self.read = [i for i, name in enumerate(self.names) if name not in op.unread]
        self.read_layouts = [self.layouts[i] for i in self.read]
        self.written = [i for i, name in enumerate(self.names) if name in op.written]

        self.arguments = ", ".join(
            f"{name}={shown(value)}"
            for name, value in named
            if not tensors_in(value)
            and not isinstance(value, (type(None), torch.Generator, torch.device, torch.layout))
            and name != "pin_memory"
        )
        wanted = [value for _, value in named if isinstance(value, torch.device)]
        devices = {layout.device for layout in self.layouts} | {each.type for each in wanted}
        self.is_meta = "meta" in devices
        self.device = "cuda" if "cuda" in devices else "cpu"
        self.gpus = sorted({layout.gpu for layout in self.layouts} - {-1})
        targets = [each.type for each in wanted] + [self.layouts[i].device for i in self.written]
        self.copies_to_host = op.copies and bool(self.gpus) and "cpu" in targets
        # What a program fetches from a GPU has been written, if only by a kernel that is no op.
        self.tracks_blanks = op.may_leave_blank or (op.copies and not self.copies_to_host)
        is_complex = any(layout.is_complex for layout in self.layouts)
        self.run = Caller(op) if op.nests or is_complex else op.run

        self.calls = 0
        # Whether it was seen to write all of the memory from `empty` that it was given.
        self.fills_blanks = False
        self.examined = self.varies = self.leaves_blanks = self.is_case = False
        # What its first call showed.
        self.results: list[str] | None = None
        self.kernels: list[str] = []
        self.number = -1  # among the forms that have been written

    def record(self) -> dict[str, Any]:
        return {
            "site": self.line.site,
            "device": self.device,
            "inputs": [layout.text for layout in self.read_layouts],
            "results": self.results or [],
            "arguments": self.arguments,
            **({"kernels": self.kernels} if self.kernels else {}),
        }
