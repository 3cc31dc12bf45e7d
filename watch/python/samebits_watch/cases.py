"""A process's distinct calls as cases, for `samebits watch --cases`."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import re
import struct
from collections import Counter
from pathlib import Path
from typing import Any

import torch

from . import settings
from .aten_calls import AtenCall, Inexpressible
from .built_in import built_in_cases
from .forms import Form
from .layouts import layout_of
from .records import Records

Named = dict[str, Any]

NPY_DTYPES = {
    "f64": "<f8", "f32": "<f4", "f16": "<f2", "bf16": "<V2", "e4m3": "<V1", "e5m2": "<V1",
    "i64": "<i8", "i32": "<i4", "i8": "|i1", "u8": "|u1", "bool": "|b1",
}  # fmt: skip


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def saved(tensor: Any, folder: Path) -> str:
    """Writes a .npy file that only its owner can read, and returns its path from the case file."""
    layout, packed = layout_of(tensor), tensor.detach().cpu().contiguous()
    header = repr(
        {"descr": NPY_DTYPES[layout.dtype], "fortran_order": False, "shape": tuple(layout.shape)}
    )
    header += " " * (-(len(header) + 11) % 64) + "\n"
    start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()
    elements = (ctypes.c_char * packed.nbytes).from_address(packed.data_ptr())
    digest = hashlib.sha256(start)
    digest.update(elements)
    folder.mkdir(0o700, exist_ok=True)
    path = folder / f"{digest.hexdigest()[:16]}.npy"
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(start)
        file.write(elements)
    return f"{folder.name}/{path.name}"


def tensor_keys(inputs: Named, keep: bool, written: Any = ()) -> Named:
    """A case's "strides", and its "inputs" if it is to have the real ones."""
    inputs = {name: tensor for name, tensor in inputs.items() if tensor is not None}
    strides = {
        name: list(tensor.stride())
        for name, tensor in inputs.items()
        if not tensor.is_contiguous() and name not in written
    }
    keys: Named = {"strides": strides} if strides else {}
    if keep and settings.TENSOR_FOLDER:
        folder = Path(settings.TENSOR_FOLDER)
        keys["inputs"] = {name: {"file": saved(tensor, folder)} for name, tensor in inputs.items()}
    return keys


def arguments_of(form: Form, args: Any, kwargs: Named) -> Named:
    given = dict(form.op.named(args, kwargs))
    return {
        argument.name: given.get(argument.name, argument.default_value)
        for argument in form.op.func._schema.arguments
    }


def foreach_items(arguments: Named) -> dict[int, Named]:
    """A `_foreach` call as calls on lists of one, by place, for each distinct set of layouts."""
    lists = {name: value for name, value in arguments.items() if isinstance(value, (list, tuple))}
    distinct: dict[tuple[Any, ...], int] = {}
    for place, items in enumerate(zip(*lists.values())):
        distinct.setdefault(tuple(layout_of(t) for t in items if torch.is_tensor(t)), place)
    return {
        place: arguments | {name: [value[place]] for name, value in lists.items()}
        for place in distinct.values()
    }


class Draft:
    """A call's cases, less what only its results show."""

    def __init__(self, form: Form, args: Any, kwargs: Named, keep: bool) -> None:
        self.form, self.keep = form, keep
        self.aten: list[tuple[int | None, AtenCall, Named]] = []
        self.cases = [
            {
                "op": case.op,
                "dtype": layout_of(case.like).dtype,
                "shape": list(case.like.shape),
                "params": case.params,
                **tensor_keys(case.inputs, keep),
            }
            for case in built_in_cases(form.op.short, arguments_of(form, args, kwargs))
        ]
        if self.cases:
            return
        given = dict(form.op.named(args, kwargs))
        is_foreach = form.op.short.startswith("_foreach_")
        for place, arguments in foreach_items(given).items() if is_foreach else [(None, given)]:
            call = AtenCall(form.op, arguments)
            self.aten.append((place, call, tensor_keys(call.tensors, keep, call.inplace)))

    def finished(self, returned: Any, written: list[Any]) -> list[tuple[Named, str]]:
        """Each case, with the line of Python that defines its op if it needs one."""
        found = [(case, "") for case in self.cases]
        for place, call, keys in self.aten:
            results = self.form.op.new_results(returned, written)
            definition = call.definition(
                results if place is None else [(0, t) for _, t in results[place : place + 1]]
            )
            stem = re.sub("_+", "_", f"aten_{self.form.op.short}_")
            op = stem + short_hash(repr(definition))
            sizes = {name: size for size, name in call.sizes.items()}
            case = {"op": op, "dtype": call.dtype, "sizes": sizes, "params": call.params, **keys}
            found.append((case, f"samebits.aten_op({op!a}, {definition!a})"))
        return found


class Cases:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.written: set[str] = set()
        self.covered = 0
        self.missed: Counter[str] = Counter()

    def draft(self, form: Form, args: Any, kwargs: Named, keep: bool) -> Draft | None:
        try:
            return Draft(form, args, kwargs, keep)
        except Inexpressible:
            return None

    def write(self, draft: Draft, returned: Any, written: list[Any]) -> None:
        try:
            cases = draft.finished(returned, written)
        except Inexpressible:
            return
        site = draft.form.line.site
        note = f"{site['op']} at {site.get('file', '?')}:{site.get('line', 0)}"
        for case, definition in cases:
            shape = "x".join(map(str, case.get("shape") or case.get("sizes", {}).values()))
            parts = ["kept" * draft.keep, case["op"], case["dtype"], shape]
            name = "/".join([*filter(None, parts), short_hash(json.dumps(case))])
            if name not in self.written:
                self.written.add(name)
                members = {key: value for key, value in case.items() if value != {}}
                text = json.dumps({"name": name, **members, "note": note})
                self.records.write("case", name=name, case=text, definition=definition)
        draft.form.is_case = True

    def count(self, form: Form) -> None:
        if form.is_case:
            self.covered += 1
        else:
            self.missed[form.op.name] += 1

    def finish(self) -> None:
        self.records.write("coverage", covered=self.covered, missed=self.missed)
        self.covered = 0
        self.missed.clear()
