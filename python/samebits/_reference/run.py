"""Runs a reference, and turns whatever goes wrong in it into an error that says what to do."""

from __future__ import annotations

import contextlib
import random
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from . import arrays
from .choices import WIDEST, Choices
from .formats import FORMATS, dtype_name
from .quantity import Model
from .results import (
    BadReference,
    Path,
    RandomStep,
    Signature,
    Stored,
    UnmodelledStep,
    argument_leaves,
)
from .truth import Truth, truth_of

Function = Callable[..., Any]


def _name(function: Function) -> str:
    inner = getattr(function, "func", function)
    return "the reference " + getattr(inner, "__name__", type(inner).__name__)


@contextlib.contextmanager
def _no_random_numbers() -> Iterator[None]:
    """Notices draws from the global generators of Python and NumPy, and takes them back."""
    import numpy

    python_state, numpy_state = random.getstate(), numpy.random.get_state()
    try:
        yield
    finally:
        now = numpy.random.get_state()
        if random.getstate() != python_state:
            random.setstate(python_state)
            raise RandomStep("the random module")
        if now[2:] != numpy_state[2:] or (now[1] != numpy_state[1]).any():
            numpy.random.set_state(numpy_state)
            raise RandomStep("numpy.random")


@contextlib.contextmanager
def _running(function: Function) -> Iterator[None]:
    import numpy

    name = _name(function)
    try:
        with numpy.errstate(all="ignore"), _no_random_numbers():
            yield
    except RandomStep as step:
        raise BadReference(
            f"{name} is random, through {step}, so it has no one right result: draw the random "
            "numbers or the mask outside it, and pass them as an argument"
        ) from None
    except UnmodelledStep as step:
        raise UnmodelledStep(
            f"{name} uses {step}, whose rounding errors are not modelled: write that step with "
            "simpler operations, or compute it outside and pass the result as an argument"
        ) from step
    except BadReference as error:
        raise BadReference(f"{name} {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        if type(error).__name__ == "OutOfMemoryError":
            raise
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        if "JAX" in str(error) or any(
            f.f_globals.get("__name__", "")[:4] == "jax." for f in frames
        ):
            raise BadReference(
                f"{name} uses JAX, whose steps cannot be followed: write it in NumPy or PyTorch, "
                "though the kernel and the arguments may stay in JAX"
            ) from error
        raise BadReference(
            f"{name} raised {type(error).__name__}: {str(error).rstrip('. ')}.\n"
            "It must run on the same arguments as the kernel: call it by itself, and mend it"
        ) from error


def _tracer(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if any(arrays.is_torch(a) for _, a in argument_leaves(args, kwargs)):
        from . import torch_trace

        return torch_trace
    from . import numpy_trace

    return numpy_trace


def _model(args: Sequence[Any], kwargs: Mapping[str, Any], tf32: bool, bounds: bool) -> Model:
    given = [a for _, a in argument_leaves(args, kwargs) if isinstance(a, Stored) or a.ndim]
    given = given or [a for _, a in argument_leaves(args, kwargs)]
    dtypes = {dtype_name(a.dtype) for a in given} & set(FORMATS)
    return Model(FORMATS["f64" if dtypes == {"f64"} else "f32"], tf32, bounds)


def _demand_outputs(outputs: Sequence[object]) -> None:
    if not outputs:
        raise BadReference(
            "returned no array and changed no argument: return its results, or write them into "
            "the arguments that the kernel changes"
        )


def signature(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
) -> Signature:
    """The reference's outputs: its results, the arguments that it changes, and the gradients."""
    kwargs = kwargs or {}
    model = _model(args, kwargs, tf32=False, bounds=False)
    with _running(function):
        outputs = _tracer(args, kwargs).outputs_of(function, args, kwargs, model)
        _demand_outputs(outputs)
    return Signature(tuple(outputs))


def evaluate(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    upstream: Sequence[Any] | None = None,
    dtypes: Mapping[tuple[str, Path], str] | None = None,
    tf32: bool = False,
    bounds: bool = True,
    sums: str | None = None,
) -> list[Truth]:
    """The truth of each output, in the signature's order. The arguments are left as they are.

    `upstream` has a gradient for each differentiable result. Without it, no gradients are given.
    `dtypes` has the kernel's dtype, by kind and path, for outputs where it is not the reference's.
    `tf32` lets f32 products use TF32. Without `bounds` only the values are computed.
    `sums` is a 16-bit dtype. A kernel that declares it may then round its sums to it, but no more.
    """
    kwargs = kwargs or {}
    trace = _tracer(args, kwargs).trace
    model = _model(args, kwargs, tf32, bounds)
    choices = Choices()
    with _running(function):
        found = trace(function, args, kwargs, upstream, model, choices)
        _demand_outputs(found)
        others: list[list[Any]] = [[] for _ in found]
        for run in range(choices.runs):
            plain = replace(model, bounds=False)
            again = trace(function, args, kwargs, upstream, plain, Choices(choices, run))
            if [output for output, _ in again] != [output for output, _ in found]:
                raise BadReference(
                    "has outputs whose shapes depend on a tie in these inputs: pad them to a "
                    "fixed size, or use inputs with no ties"
                )
            for values, (_, q) in zip(others, again):
                values.append(q.value)
        narrow: list[Any] = [None] * len(found)
        if sums is not None:
            coarser = replace(model, sums=FORMATS[sums])
            narrow = [q for _, q in trace(function, args, kwargs, upstream, coarser, Choices())]
        truths, is_wide_tie = [], choices.width > WIDEST
        for (output, q), values, summed in zip(found, others, narrow):
            dtype = (dtypes or {}).get((output.kind, output.path), output.dtype)
            truths.append(truth_of(replace(output, dtype=dtype), q, values, is_wide_tie, summed))
    return truths


def tied_results(function: Function, args: Sequence[Any]) -> list[Any]:
    """For each output but the gradients: a mask of the elements that a tied index can move, or None
    if there are none."""
    plain, choices = _model(args, {}, tf32=False, bounds=False), Choices()
    with _running(function):
        found = _tracer(args, {}).trace(function, args, {}, None, plain, choices)
    if not choices.sorts:
        return [None] * len(found)
    return [truth.moved for truth in evaluate(function, args)]
