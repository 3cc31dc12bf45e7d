"""samebits.check: adapts a call's arrays and functions to one job of the harness."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._bridge import abi
from .._reference import BadReference
from . import modules, native, process
from .arguments import Arguments, parameter_names
from .checker import Checker
from .job import Settings
from .libraries import library_of
from .results import Failure, Incomplete, Result

__tracebackhide__ = True  # pytest then leaves this file's frames out

__all__ = ["Failure", "Incomplete", "Result", "check"]

PROMISES = {name: 1 << bit for bit, name in enumerate(abi.PROMISES) if name != "portable"}
PRECISION = {
    "tf32": 1 << abi.PRECISION.index("tf32_inputs"),
    "reduced_sums": 1 << abi.PRECISION.index("reduced_sums"),
}
OWN_MODULES = ("samebits.", "contextlib")
GRADES = (None, "wide", "stepwise", "narrow")
ACCUMULATORS = ("f16", "bf16", "f32", "f64")


def one_of(keyword: str, name: object, choices: Iterable[str]) -> str:
    if isinstance(name, str) and name in choices:
        return name
    close = difflib.get_close_matches(str(name), list(choices), 1)
    mend = f"did you mean {close[0]!r}?" if close else f"use {', '.join(map(repr, choices))}"
    raise ValueError(f"{keyword} has {name!r}; {mend}")


def bits_of(keyword: str, names: Iterable[str] | str, choices: dict[str, int]) -> int:
    names = [names] if isinstance(names, str) else names
    return sum({choices[one_of(keyword, name, choices)] for name in names})


def check_call(kernel: object, args: object, kwargs: object, reference: object) -> None:
    if not callable(kernel):
        raise TypeError(f"the kernel must be a function, not a {type(kernel).__name__}")
    if reference is not None and not callable(reference):
        raise TypeError(
            f"reference must be a function, not a {type(reference).__name__}, since samebits runs "
            "it in f64 and on other inputs"
        )
    if not isinstance(args, (tuple, list)):
        mend = "; for one argument, write (x,)" if library_of(args) else ""
        raise TypeError(f"args must be a tuple of arguments, not a {type(args).__name__}{mend}")
    if not isinstance(kwargs, Mapping) or not all(isinstance(key, str) for key in kwargs):
        mend = "; give the reference as reference=..." if callable(kwargs) else ""
        raise TypeError(f"kwargs must be a dict of keyword arguments{mend}")


def check_demands(demanded: int, arguments: Arguments, reference: object) -> None:
    if demanded & PROMISES["batch_invariant"] and arguments.rows is None:
        raise ValueError("batch_invariant needs batch, which gives each argument's batch dim")
    if demanded & PROMISES["wide"] and reference is None:
        raise ValueError("wide is a grade of accuracy, so it needs a reference")


def settings_of(
    repeats: int | None,
    promises: Iterable[str],
    require: Iterable[str],
    precision: Iterable[str],
    accumulator: str | None,
    special_values: bool,
) -> Settings:
    if repeats is not None and not 1 <= operator.index(repeats) <= native.MAX_REPEATS:
        raise ValueError(f"repeats must be from 1 to {native.MAX_REPEATS}, not {repeats}")
    promised = bits_of("promises", promises, PROMISES)
    return Settings(
        repeats=operator.index(repeats or 0),
        promises=promised,
        # A promise that cannot be checked must not pass, so any but the default is required.
        require=bits_of("require", require, PROMISES) | promised & ~PROMISES["run_to_run"],
        precision=bits_of("precision", precision, PRECISION),
        accumulator=accumulator and one_of("accumulator", accumulator, ACCUMULATORS),
        special_values=special_values,
    )


def without_own_frames(error: BaseException) -> BaseException:
    """Starts each traceback in the chain where it leaves this package."""
    link: BaseException | None = error
    while link is not None:
        place = link.__traceback__
        while place and place.tb_frame.f_globals.get("__name__", "").startswith(OWN_MODULES):
            place = place.tb_next
        link = link.with_traceback(place).__cause__
    return error


def check(
    kernel: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    reference: Callable[..., Any] | None = None,
    batch: int | Sequence[Any] | Mapping[Any, Any] | None = None,
    require: Iterable[str] = (),
    repeats: int | None = None,
    promises: Iterable[str] = ("run_to_run",),
    precision: Iterable[str] = (),
    accumulator: str | None = None,
    special_values: bool = True,
) -> Result:
    """Checks that `kernel(*args, **kwargs)` is right, repeats its bits and stays in its memory.

    The arrays may be PyTorch's, NumPy's, JAX's or CuPy's, on the CPU or CUDA. The kernel runs on
    copies of them. Arguments that require a gradient have their gradients checked too, and so do a
    module's parameters.

    Args:
        reference: A function in PyTorch or NumPy that takes the same arguments. It is run in f64,
            and each element's error bound comes from its steps. Without it, values are not judged.
        batch: Each argument's batch dim or None, as vmap's in_dims. With it, the rows are also run
            in batches of other sizes.
        require: What the kernel has to show: "batch_invariant" or "wide".
        repeats: How many runs are compared. The default is 100.
        promises: Pass [] for a kernel whose bits may vary, as they do with atomic adds.
        precision: Methods that round more than plain sums do: "tf32" or "reduced_sums".
        accumulator: The dtype of the kernel's sums, if it is narrower than f32: "f16" or "bf16".
        special_values: Whether to try zeros, and far smaller and larger values than those given.

    Raises:
        Failure: The kernel has a fault.
        Incomplete: The check could not be made, or could not have failed.
        TypeError, ValueError: The arguments or the functions do not fit together.
    """
    try:
        kwargs = {} if kwargs is None else kwargs
        check_call(kernel, args, kwargs, reference)
        settings = settings_of(repeats, promises, require, precision, accumulator, special_values)
        native.library()
        names = parameter_names([kernel, reference], len(args))
        if type(batch) is int:  # it does not cover a module's parameters
            batch = dict.fromkeys([*range(len(args)), *kwargs], batch)
        results = []
        for function, truth, keywords in modules.calls_of(kernel, reference, args, kwargs):
            arguments = Arguments(args, keywords, names, batch)
            check_demands(settings.require, arguments, truth)
            checker = Checker(function, truth, settings)
            with process.borrowed(arguments.gpu):
                results.append(checker.conclude(arguments, checker.judge(arguments, settings)))
        return max(results, key=lambda result: GRADES.index(result.grade))
    except (Failure, Incomplete, BadReference) as error:
        raise without_own_frames(error) from error.__cause__
