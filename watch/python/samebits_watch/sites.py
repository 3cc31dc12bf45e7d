"""The line of the program that called an op, or whose gradient the op computes."""

from __future__ import annotations

import functools
import os
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch

# What a file is part of.
FRAMEWORK, PACKAGE, PROGRAM, ENGINE = range(4)
TORCH_FOLDER = str(Path(torch.__file__).parent)
FRAMEWORK_FOLDERS = (f"{TORCH_FOLDER}/", f"{Path(__file__).parent}/")
STANDARD_FOLDER = f"{Path(os.__file__).parent}/"
GENERATED = ("<frozen ", "<eval_with_key>", "<fx_generated", "<torch_generated")
# Autograd numbers each thread's nodes in order. We remember this many of the latest.
NODES = 1 << 18

current_node = torch._C._current_autograd_node
next_node_number = torch._C._autograd._get_sequence_nr


class Site(NamedTuple):
    file: str = ""
    line: int = 0
    function: str = ""
    within: str = ""
    backward: bool = False


class Parts(dict[str, int]):
    def __missing__(self, file: str) -> int:
        if file == f"{TORCH_FOLDER}/autograd/graph.py":
            part = ENGINE
        elif file.startswith(FRAMEWORK_FOLDERS + GENERATED) or is_compiled(file):
            part = FRAMEWORK
        elif "/site-packages/" in file or "/dist-packages/" in file:
            part = PACKAGE
        else:
            part = FRAMEWORK if file.startswith(STANDARD_FOLDER) else PROGRAM
        self[file] = part
        return part


def is_compiled(file: str) -> bool:
    cache = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
    return "/torchinductor_" in file or bool(cache and file.startswith(cache))


parts = Parts()
# A frame's line takes a search to find, so sites are kept by instruction. Each entry holds its code
# objects, so that their ids are not used again.
known: dict[tuple[int, ...], tuple[Site, Any]] = {}
# For each thread: by a node's number, the op and site that made it.
forward_sites: dict[int, dict[int, tuple[int, str, Site]]] = {}


def site_of(inner: FrameType, outer: FrameType) -> Site:
    key = id(inner.f_code), inner.f_lasti, id(outer.f_code), outer.f_lasti
    found = known.get(key)
    if found is None:
        within = "" if inner is outer else f"{inner.f_code.co_filename}:{inner.f_lineno}"
        site = Site(outer.f_code.co_filename, outer.f_lineno or 0, outer.f_code.co_name, within)
        found = known[key] = site, (inner.f_code, outer.f_code)
    return found[0]


def calling_site(in_backward: bool) -> Site | None:
    """The program's innermost line, or else a package's. What called a backward pass is neither."""
    frame: FrameType | None = sys._getframe(2)
    package = None
    while frame is not None:
        part = parts[frame.f_code.co_filename]
        if part:
            if part == PROGRAM:
                return site_of(package or frame, frame)
            if part == PACKAGE:
                package = package or frame
            elif in_backward and frame.f_code.co_name == "_engine_run_backward":
                break
        frame = frame.f_back
    return site_of(package, package) if package and not in_backward else None


def forward_site(node: Any) -> Site:
    """Several threads may have a node of this number. The op's name then tells them apart."""
    number = node._sequence_nr()
    entries = [table.get(number % NODES) for table in list(forward_sites.values())]
    found = [entry for entry in entries if entry and entry[0] == number]
    if len(found) > 1:
        name = node.name().lower()
        found = [e for e in found if name.startswith(e[1].replace("_", "") + "backward")] or found
    return found[0][2] if found else Site()


@functools.cache
def backward_site(forward: Site, own: Site | None) -> Site:
    """A gradient that is written in Python has a line of its own too."""
    if own is None or not forward.file:
        return Site(*(own or forward)[:4], True)
    return Site(*forward[:3], f"{own.file}:{own.line}", True)


class Tracer(threading.local):
    """Autograd makes an op's node just before the op reaches us, so a new number is the op's."""

    def __init__(self) -> None:
        self.number = 0
        self.table = forward_sites[threading.get_ident()] = {}

    def site(self, op_name: str, changes_view: bool = False) -> Site:
        node = current_node()
        site = calling_site(node is not None)
        if node is not None:
            site = backward_site(forward_site(node), site)
        site = site or Site()
        number = next_node_number()
        if number > self.number:
            # Changing a view makes one more node, after the op.
            self.number = number + changes_view
            for made in range(number - 1, self.number):
                self.table[made % NODES] = made, op_name, site
        return site

    def pass_by(self, op_name: str) -> None:
        """For an op that computes nothing, but whose gradient may."""
        if next_node_number() > self.number:
            self.site(op_name)
