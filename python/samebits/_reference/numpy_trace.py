"""Follows a NumPy reference, whose arrays are replaced by stand-ins that see every step."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy

from . import arrays, jumps, numpy_rules, quantity
from .choices import Choices
from .formats import FORMATS, dtype_name, is_fp8, is_integer
from .memory import Layout, Memory, Place
from .quantity import Model, Quantity
from .results import (
    BadReference,
    Output,
    RandomStep,
    Stored,
    UnmodelledStep,
    argument_leaves,
    leaves,
    with_leaves,
)

Function = Callable[..., Any]

_running = threading.local()
_replacing = threading.RLock()


def _owner(real: Any) -> Any:
    owner = real
    while (real := getattr(real, "base", None)) is not None:
        owner = real if isinstance(real, numpy.ndarray) else owner
    return owner


def _place(real: Any) -> Place:
    dtype = dtype_name(real.dtype)
    if dtype not in FORMATS and not is_integer(dtype):
        raise UnmodelledStep(f"an array of {real.dtype}")
    owner, width = _owner(real), real.itemsize
    offset = real.__array_interface__["data"][0] - owner.__array_interface__["data"][0]

    def load(layout: Layout) -> Any:
        flat = owner.ravel("K").view(real.dtype)
        return arrays.strided(flat, *layout).astype(numpy.float64)

    layout = Layout(real.shape, tuple(stride // width for stride in real.strides), offset // width)
    return Place(owner, owner.nbytes // width, layout, dtype, load)


class Tracer:
    def __init__(self, model: Model, choices: Choices) -> None:
        self.model = model
        self.choices = choices
        self.memory = Memory(model)
        self.written: set[int] = set()  # of the arguments' owners
        self.numbers: dict[float, Quantity] = {}  # computed values that became Python floats

    def __call__(self, x: Any) -> Quantity:
        """The quantity of an operand."""
        if isinstance(x, Traced):
            q = self.memory.read(_place(x.plain))
            self.choices.matter |= q.candidates is not None
            return q
        if isinstance(x, (int, float, numpy.number, numpy.bool_)):
            known = self.numbers.get(float(x))
            return known or quantity.number(self.model, float(x), numpy.empty(()))
        if isinstance(x, (tuple, list)) and any(isinstance(a, Traced) for _, a in leaves(x)):
            return quantity.move(lambda *parts: numpy.stack(parts), *map(self, x))
        real = numpy.asarray(x)
        dtype = _place(real).dtype
        if dtype == "f64":
            return quantity.constant(self.model, real.copy())
        return quantity.exact(self.model, real.astype(numpy.float64), dtype)

    def plain(self, tree: Any) -> Any:
        return with_leaves(tree, lambda a: a.plain if isinstance(a, Traced) else a)

    def decided(self, tree: Any) -> Any:
        """Integers or masks that choose elements, as this run has them."""

        def decide(a: Any) -> Any:
            if not isinstance(a, Traced):
                return a
            q = self(a) if is_integer(dtype_name(a.dtype)) else jumps.truth_of(self(a))
            other = self.choices.decide(q)
            if is_integer(dtype_name(a.dtype)):
                return a.plain if other is None else numpy.asarray(other).astype(a.dtype)
            return (q.value if other is None else other) != 0

        return with_leaves(tree, decide)

    def is_plain(self, tree: Any) -> bool:
        """Whether these are all integers that no tie can change."""
        for _, a in leaves(tree):
            if not is_integer(dtype_name(a.dtype)):
                return False
            is_computed = isinstance(a, Traced) and self.memory.is_computed(_owner(a.plain))
            if is_computed and not self(a).is_exact:
                return False
        return True

    def view(self, real: Any) -> Traced:
        return Traced(self, numpy.asarray(real))

    def is_view(self, real: Any, of: Any) -> bool:
        return isinstance(of, Traced) and _owner(real) is _owner(of.plain)

    def result(self, real: Any, q: Quantity) -> Traced:
        """A new array, which stands for the quantity."""
        made = Traced(self, numpy.array(real))
        if arrays.size(q.value) == made.size:
            q = quantity.reshape(q, made.shape)
        self.store(made.plain, q)
        if is_integer(dtype_name(made.dtype)) or is_fp8(dtype_name(made.dtype)):
            # Integers steer the reference, so they get the truth.
            truth = numpy.broadcast_to(q.value, made.shape).astype(made.dtype)
            numpy.copyto(made.plain, truth, where=made.plain.astype(numpy.float64) != q.value)
        return made

    def store(self, real: Any, q: Quantity) -> None:
        place = _place(real)
        if not is_integer(place.dtype):
            self.memory.write(place, jumps.stored_as(q, place.dtype))
            return
        q = replace(q, errors=replace(q.errors, arithmetic=None), step=None, unrounded=False)
        if q.is_exact and q.candidates is None and not self.memory.is_computed(place.owner):
            self.memory.forget(place.owner)
        else:
            self.memory.write(place, q)

    def cast(self, x: Any, dtype: Any) -> Quantity:
        source = dtype_name(x.dtype if hasattr(x, "dtype") else numpy.asarray(self.plain(x)).dtype)
        name = dtype_name(numpy.dtype(dtype))
        return jumps.cast(self(x), source, name, lambda a: a.astype(dtype).astype(numpy.float64))

    def assign(self, target: Any, key: Any, x: Any) -> None:
        if not isinstance(target, Traced):
            raise UnmodelledStep("a write into an array that it neither made nor was given")
        real, key, q = target.plain, self.decided(key), self.cast(x, target.dtype)

        def put(whole: Any, part: Any) -> Any:
            whole = numpy.array(whole)
            whole[key] = part
            return whole

        part = real[key]
        if isinstance(part, numpy.ndarray) and _owner(part) is _owner(real):
            self.store(part, quantity.reshape(q, q.shape[max(len(q.shape) - part.ndim, 0) :]))
        else:
            self.store(real, quantity.move(put, self(target), q))
        is_copy = self.is_plain(x) and not isinstance(x, (float, list))
        real[key] = self.plain(x) if is_copy else numpy.asarray(q.value).astype(real.dtype)
        self.written.add(id(_owner(real)))


class Traced(numpy.lib.mixins.NDArrayOperatorsMixin):  # type: ignore[misc]
    """Stands in for an array. It is not one, so that no step can pass unseen."""

    def __init__(self, tracer: Tracer, plain: Any) -> None:
        self.tracer = tracer
        self.plain = plain

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return numpy_rules.ufunc(self.tracer, ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_rules.function(self.tracer, function, args, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if not is_integer(dtype_name(self.dtype)):
            raise UnmodelledStep(
                "a conversion to a plain array (as by np.float32(x), where x.astype would do, or "
                "by a library other than NumPy)"
            )
        return numpy.array(self.tracer.decided(self), dtype)

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides", "flags"):
            return getattr(self.plain, name)
        if name in ("T", "mT", "real"):
            return self.tracer.view(getattr(self.plain, name))
        if name.startswith("_") or not hasattr(numpy.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")
        return functools.partial(numpy_rules.method, self.tracer, name, self)

    def __getitem__(self, key: Any) -> Any:
        key = self.tracer.decided(key)
        return numpy_rules.moved(self.tracer, lambda a: a[key], self)

    def __setitem__(self, key: Any, x: Any) -> None:
        self.tracer.assign(self, key, x)

    def __len__(self) -> int:
        return len(self.plain)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.tracer.decided(self))

    def __index__(self) -> int:
        return int(self.tracer.decided(self).__index__())

    def __int__(self) -> int:
        return int(self.tracer.decided(self.astype(numpy.int64)).item())

    def __float__(self) -> float:
        return float(self.item())

    def __repr__(self) -> str:
        return repr(self.plain)

    def item(self) -> Any:
        if is_integer(dtype_name(self.dtype)):
            return self.tracer.decided(self).item()
        q = self.tracer(self)
        value = q.value.item()
        if q.errors and value != 0:
            self.tracer.numbers[value] = quantity.reshape(q, ())
        return value

    def tolist(self) -> Any:
        is_whole = is_integer(dtype_name(self.dtype))
        return (self.tracer.decided(self) if is_whole else self.tracer(self).value).tolist()


def _seen_by_tracer(name: str, original: Function) -> Function:
    @functools.wraps(original)
    def make(*args: Any, **kwargs: Any) -> Any:
        tracer = getattr(_running, "tracer", None)
        caller = sys._getframe(1)
        # Compiled code has no frame, so its calls seem to come from code that never names this.
        is_inner = caller.f_globals.get("__name__", "").startswith(("numpy.", __package__))
        if tracer is None or is_inner or name not in caller.f_code.co_names:
            return original(*args, **kwargs)
        return numpy_rules.made(tracer, name, original, args, kwargs)

    return make


@contextlib.contextmanager
def _following(tracer: Tracer) -> Iterator[None]:
    """NumPy has no hook for the functions that make arrays, so they are replaced for a while.
    Other threads, and NumPy itself, get the usual behaviour from them."""
    with _replacing:
        originals = {name: getattr(numpy, name) for name in numpy_rules.MAKERS}
        try:
            vars(numpy).update({name: _seen_by_tracer(name, f) for name, f in originals.items()})
            _running.tracer = tracer
            yield
        finally:
            _running.tracer = None
            vars(numpy).update(originals)


def trace(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    upstream: Sequence[Any] | None,
    model: Model,
    choices: Choices,
) -> list[tuple[Output, Quantity]]:
    if upstream:
        raise BadReference("is written in NumPy, which has no gradients: write it in PyTorch")
    tracer = Tracer(model, choices)
    made: dict[int, Traced] = {}
    stored: dict[int, str] = {}

    def stand_in(a: Any) -> Any:
        if id(a) not in made:
            made[id(a)] = tracer.view(numpy.array(a.array if isinstance(a, Stored) else a))
            if isinstance(a, Stored):
                value = tracer(made[id(a)]).value
                tracer.store(made[id(a)].plain, quantity.exact(model, value, a.dtype))
                stored[id(made[id(a)])] = a.dtype
        return made[id(a)]

    def output(kind: str, path: Any, a: Any) -> tuple[Output, Quantity]:
        if not isinstance(a, (Traced, numpy.ndarray, numpy.generic)):
            raise BadReference(
                f"takes NumPy arrays but returned {type(a).__name__}: use one library throughout"
            )
        if tracer.numbers and not isinstance(a, Traced):
            raise UnmodelledStep("Python floats in the place of computed values")
        dtype = stored.get(id(a), dtype_name(a.dtype))
        if dtype == "f32" and tracer(a).step == FORMATS["bf16"] and stored:
            dtype = "bf16"
        return Output(kind, path, tuple(a.shape), dtype), tracer(a)

    with contextlib.closing(tracer.memory):
        args, kwargs = with_leaves((tuple(args), dict(kwargs)), stand_in)
        with _following(tracer):
            returned = function(*args, **kwargs)
        given = argument_leaves(args, kwargs)
        return [output("result", path, a) for path, a in leaves(returned)] + [
            output("changed", path, a) for path, a in given if id(a.plain) in tracer.written
        ]


def outputs_of(function: Function, args: Any, kwargs: Any, model: Model) -> list[Output]:
    first, second = (trace(function, args, kwargs, None, model, Choices()) for _ in range(2))
    for (a, ours), (b, theirs) in zip(first, second):
        if a != b or not numpy.array_equal(ours.value, theirs.value, equal_nan=True):
            raise RandomStep("something that changes from call to call")
    return [output for output, _ in first]
