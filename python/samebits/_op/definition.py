"""`samebits.op`: what the user wrote, checked as far as that needs no run of the reference."""

from __future__ import annotations

import inspect
import math
import re
import sys
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, Union

from .tensors import BadOp, Dim, Tensor, Values

Function = TypeVar("Function", bound=Callable[..., Any])
Shape = Union[str, Sequence[Dim], Tensor]

PACKAGE = f"{Path(__file__).parents[1]}/"
KINDS = {"bool": "flag", "int": "int", "float": "real", "str": "word"}
PROMISES = ("run_to_run", "batch_invariant", "wide")


@dataclass
class Kernel:
    op: Op
    backward: bool
    variant: str
    function: Callable[..., Any]
    promises: Sequence[str] | None
    arrays: str | None
    file: Path  # where it was offered


@dataclass
class Collected:
    ops: list[Op] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)


# While a plugin is being imported, the last item gets its ops and kernels.
collecting: list[Collected] = []


def name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


class Kernels:
    """The place where kernels join an op, or its backward twin."""

    def __init__(self, op: Op, backward: bool) -> None:
        self._op, self._backward = op, backward

    def kernel(
        self,
        name: str | Callable[..., Any] | None = None,
        *,
        promises: Sequence[str] | None = None,
        arrays: str | None = None,
    ) -> Any:
        """A decorator that offers a function as a kernel, and gives it back unchanged.

        The function takes the reference's arguments. It returns the results, or writes them into
        arguments that have the outputs' names. `promises` may list "run_to_run", which is the
        default, "batch_invariant" and "wide". `arrays` is "numpy", "torch" or "dlpack"."""
        if callable(name):
            return self.kernel()(name)
        promises = [promises] if isinstance(promises, str) else promises
        for promise in promises or ():
            if promise not in PROMISES:
                raise BadOp(
                    f"a kernel of {self._op.name} cannot promise {promise!r}; "
                    f"use {', '.join(PROMISES)}"
                )
        check_arrays(arrays, ("numpy", "torch", "dlpack"))

        def offer(function: Function) -> Function:
            frames = (
                frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())
            )
            file = Path(next(file for file in frames if not file.startswith(PACKAGE))).resolve()
            variant = name or re.sub(r"\W", "", name_of(function), flags=re.ASCII)
            kernel = Kernel(self._op, self._backward, variant, function, promises, arrays, file)
            if collecting:
                collecting[-1].kernels.append(kernel)
            return function

        return offer


def check_arrays(arrays: str | None, choices: Sequence[str]) -> None:
    if arrays is not None and arrays not in choices:
        raise BadOp(f"arrays is {arrays!r}; use {' or '.join(map(repr, choices))}")


class Op(Kernels):
    """An op of the user's. Calling it calls its reference. `samebits.op` explains the arguments."""

    def __init__(
        self,
        name: str,
        reference: Callable[..., Any],
        inputs: Mapping[str, Shape],
        *,
        outputs: Sequence[str] | Mapping[str, Shape] | None = None,
        batch: str | None = None,
        inplace: Sequence[str] = (),
        choices: Mapping[str, Sequence[str]] | None = None,
        sizes: Sequence[str] = (),
        requires: Callable[[Values], object] | None = None,
        draw: Callable[[Values, int], Mapping[str, Any]] | None = None,
        example: Values | None = None,
        arrays: str | None = None,
        backward: bool = True,
        tf32: bool = False,
        definition: str | None = None,
        doc: str | None = None,
    ) -> None:
        super().__init__(self, backward=False)
        self.backward = Kernels(self, backward=True)
        self.name = self.__name__ = name
        self.reference = self.__wrapped__ = reference
        self.__doc__ = doc or inspect.cleandoc(reference.__doc__ or "")
        self.batch, self.requires, self.example = batch, requires, dict(example or {})
        self.arrays, self.has_backward, self.definition = arrays, backward, definition
        self.tf32 = tf32
        self.inplace = [inplace] if isinstance(inplace, str) else list(inplace)
        self.choices, self.draw = dict(choices or {}), draw
        self.output_names = outputs.split() if isinstance(outputs, str) else list(outputs or ())
        try:
            check_arrays(arrays, ("numpy", "torch"))
            self.signature = inspect.signature(reference)
            self.inputs = self._order_inputs(as_tensors(inputs))
            self.outputs = as_tensors(outputs) if isinstance(outputs, Mapping) else None
            self.params = self._find_params()
            self.sizes = self._find_sizes(sizes)
            self._check_names()
        except ValueError as error:
            raise BadOp(f"the op {name}: {error}") from None
        if collecting:
            collecting[-1].ops.append(self)

    @property
    def draws(self) -> bool:
        return self.draw is not None or any(tensor.unique for tensor in self.inputs.values())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.reference(*args, **kwargs)

    def _order_inputs(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        arguments = self.signature.parameters
        for name in [*inputs, *self.choices]:
            if name not in arguments:
                raise BadOp(f"its reference has no argument {name}; it has {', '.join(arguments)}")
        if not inputs:
            raise BadOp('it has no input; give each tensor argument a shape, as in x="B D"')
        return {name: inputs[name] for name in arguments if name in inputs}

    def _find_params(self) -> dict[str, dict[str, Any]]:
        """An argument whose default is of no parameter's kind always keeps that default."""
        params = {}
        for name, argument in self.signature.parameters.items():
            if name in self.inputs or argument.kind in (
                argument.VAR_POSITIONAL,
                argument.VAR_KEYWORD,
            ):
                continue
            param = describe_param(argument, self.choices.get(name, ()))
            if param is not None:
                params[name] = param
            elif argument.default is argument.empty:
                raise BadOp(
                    f'nothing says what {name} is; give a tensor its shape, as in {name}="B D", '
                    "and a parameter a default"
                )
        return params

    def _find_sizes(self, given: Sequence[str]) -> list[str]:
        names = list(given)
        for name, tensor in [*self.inputs.items(), *(self.outputs or {}).items()]:
            try:
                names += tensor.names
            except BadOp as error:
                raise BadOp(f"the shape of {name}: {error}") from None
        for name in names:
            if name in self.params and self.params[name]["kind"] != "int":
                raise BadOp(f"the parameter {name} is used as a size, so it must be an integer")
        return [name for name in dict.fromkeys(names) if name not in self.params]

    def check_ranges(self, drawn: Collection[str]) -> None:
        """No default suits both indices and packed weights. Small values would leave most of a
        packed word's bits untested. An op with a `definition` was generated with its cases."""
        for name, tensor in self.inputs.items():
            is_wide = re.search("i(nt)?(32|64)", str(tensor.dtype))
            if self.definition is None and is_wide and tensor.high is None and name not in drawn:
                raise BadOp(
                    f'nothing says which integers {name} holds; give it a range, as in high="V-1", '
                    "or for packed bits low=-2**31, high=2**31-1"
                )

    def _check_names(self) -> None:
        for name in self.example.keys() - {*self.sizes, *self.params}:
            raise BadOp(f"example names {name}, which is neither a size nor a parameter")
        for name in set(self.inplace) - self.inputs.keys():
            raise BadOp(f"inplace names {name}, which is not an input")
        for name, tensor in self.inputs.items():
            if tensor.high is None and (tensor.unique or tensor.low != 0):
                raise BadOp(
                    f"{name} has `low` or `unique`, which are for integers; give `high` too"
                )
        if self.draw is None:
            self.check_ranges(drawn=())
        if self.batch is None:
            return
        if self.batch not in self.sizes:
            raise BadOp(f"batch is {self.batch!r}; use one of its sizes: {', '.join(self.sizes)}")
        for name, tensor in self.inputs.items():
            if tensor.names.count(self.batch) > (self.batch in tensor.dims):
                raise BadOp(
                    f"the batch size {self.batch} must be one whole dim of {name}, or no part of "
                    "it; leave out `batch` if the rows are not computed apart"
                )


def as_tensors(shapes: Mapping[str, Shape]) -> dict[str, Tensor]:
    for name, shape in shapes.items():
        if not isinstance(shape, (str, tuple, list, Tensor)):
            raise BadOp(f'the shape of {name} is {shape!r}; write a string such as "B D"')
    return {n: shape if isinstance(shape, Tensor) else Tensor(shape) for n, shape in shapes.items()}


def describe_param(argument: inspect.Parameter, choices: Sequence[str]) -> dict[str, Any] | None:
    """A parameter as harness/case/defined.h has it. An annotation may be a type or its text."""
    annotation, default = argument.annotation, argument.default
    text = annotation.__name__ if isinstance(annotation, type) else str(annotation)
    literals = re.findall(r"""['"]([^'"]*)['"]""", text) if "Literal[" in text else []
    words = [*choices, *literals]
    if default is argument.empty:
        kind = "word" if words else KINDS.get(text) if text != "str" else None
    elif text == "float" and type(default) is int:
        kind = "real"
    else:
        kind = KINDS.get(type(default).__name__.removesuffix("64"))
    if kind is None or (isinstance(default, float) and not math.isfinite(default)):
        return None
    param: dict[str, Any] = {"name": argument.name, "kind": kind, "doc": DOCS[kind]}
    if default is not argument.empty:
        param["default"] = int(default) if kind == "int" else default
    if kind == "word":
        param["words"] = list(dict.fromkeys(words + [default] * isinstance(default, str)))
    return param


DOCS = {"flag": "true or false", "int": "an integer", "real": "a number", "word": "a word"}
OPTIONS = tuple(inspect.signature(Op.__init__).parameters)[4:]


def define_op(
    name: str, reference: Callable[..., Any], inputs: Mapping[str, Shape], **options: Any
) -> Op:
    """Defines an op as `samebits.op` does, for code that generates definitions. Here an input may
    have any name. Three more options serve such code:

    `sizes` names sizes that no shape string does, for dims that are functions. `definition` is a
    text that stands for the op's functions in its digest. `doc` replaces its docstring."""
    return Op(name, reference, inputs, **options)


def op(*positional: str, **shapes: Any) -> Callable[[Callable[..., Any]], Op]:
    """Makes a reference, written in NumPy or PyTorch, an op that case files can name.

        @samebits.op(x="B D", weight="D", batch="B")
        def scale(x, weight, factor=1.0):
            return x * weight * factor

    Each tensor argument gets its shape, as a string or a `samebits.Tensor`. The other arguments are
    the op's parameters. The op has the function's name, unless a name comes first. The options:

    batch      the size whose rows are computed apart, for the batch invariance check
    outputs    the results' names. A dict gives their shapes too, and the reference is then not
               tried in advance, so `inplace` has to list the inputs that it changes
    choices    by parameter, the words that a case may give it
    requires   a function of a dict of the sizes and parameters. If it returns False or raises
               ValueError, the op does not have them
    draw       a function of that dict and a seed, which returns a dict of the inputs that random
               values do not suit, such as ascending offsets
    example    small sizes and parameters that the reference accepts, if samebits finds none
    arrays     "numpy" or "torch", if the reference's code does not show which it is written in
    tf32       True if kernels may round the operands of f32 products to TF32
    backward   False for a PyTorch reference that is to have no `_backward` twin"""
    if len(positional) > 1 or not all(isinstance(name, str) for name in positional):
        raise BadOp('samebits.op takes the shapes by name, as in @samebits.op(x="B D")')

    def define(reference: Callable[..., Any]) -> Op:
        arguments = inspect.signature(reference).parameters
        options = {k: v for k, v in shapes.items() if k in OPTIONS and k not in arguments}
        inputs = {k: v for k, v in shapes.items() if k not in options}
        return Op(positional[0] if positional else name_of(reference), reference, inputs, **options)

    return define
