"""The random number generators that a call might draw from."""

from __future__ import annotations

import ctypes
import hashlib
import pickle
import random
import sys
from typing import Any

import torch

from .forms import Form


def state_of(generator: Any) -> bytes:
    if generator.device.type == "cuda":
        return b"%d %d" % (generator.initial_seed(), generator.get_offset())
    state = generator.get_state()
    return ctypes.string_at(state.data_ptr(), state.numel())


def torch_generators(form: Form, values: list[Any]) -> list[Any]:
    """Those among a call's arguments, and the default ones of the host and of its GPUs."""
    given = [value for value in values if isinstance(value, torch.Generator)]
    gpus = form.gpus
    if not gpus and (form.device == "cuda" or form.op.custom) and torch.cuda.is_initialized():
        named = [value.index for value in values if isinstance(value, torch.device)]
        gpus = [index for index in named if index is not None] or [torch.cuda.current_device()]
    return [*given, torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus)]


def other_states() -> tuple[Any, Any]:
    """The states of Python's and NumPy's global generators."""
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and numpy.get_state(legacy=False)


def fingerprints(generators: list[Any], with_others: bool) -> list[bytes]:
    states = [state_of(generator) for generator in generators]
    return states + [pickle.dumps(state) for state in other_states()] if with_others else states


def seed_digest(before: list[bytes], after: list[bytes]) -> str:
    """A digest of the states that a call drew from, or "" if it drew nothing."""
    used = b"".join(old for old, new in zip(before, after) if old != new)
    return hashlib.blake2b(used, digest_size=8).hexdigest() if used else ""


class Snapshot:
    def __init__(self, generators: list[Any], with_others: bool) -> None:
        self.states = [(generator, generator.get_state()) for generator in generators]
        self.others = other_states() if with_others else None
        self.drew_elsewhere = False

    def restore(self) -> None:
        """Only what has moved is set, since other threads share the generators."""
        for generator, state in self.states:
            if not torch.equal(generator.get_state(), state):
                generator.set_state(state)
        if self.others is not None and pickle.dumps(other_states()) != pickle.dumps(self.others):
            self.drew_elsewhere = True
            random.setstate(self.others[0])
            if self.others[1]:
                sys.modules["numpy.random"].set_state(self.others[1])
