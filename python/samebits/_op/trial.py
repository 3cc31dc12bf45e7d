"""Running a reference on a small problem, to find its outputs and its mistakes."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _reference
from .code import library_of, module_prefers_torch
from .definition import Op, name_of
from .model import Model, Question, Run, free_name, quietly
from .samples import Slot
from .tensors import BadOp

# All of an op's sizes get each of these in turn, until the reference accepts them.
SIZES = (8, 32, 64, 128, 256, 1024, 6)
MOST_ELEMENTS = 1 << 21
UNSET = {"flag": False, "int": 1, "real": 1.0}


def model_of(op: Op) -> Model:
    shown = op.arrays or library_of(op.reference)
    guesses = ["torch", "numpy"] if module_prefers_torch(op.reference) else ["numpy", "torch"]
    libraries = [shown] if shown else guesses
    model = Model(op, libraries[0])
    if op.outputs is None:
        with quietly():
            question, slots = first_success(model, libraries)
            arrays, results = run_twice(model, question, slots)
            check_shapes_are_fixed(model, question, slots, results)
            truths = _reference.evaluate(model.function(question.params), model.samples(slots))
            outputs = [truth.output for truth in truths]
            model.changed = [model.inputs[o.path[0]] for o in outputs if o.kind == "changed"]
            name_results(model, arrays, results)
            model.trial = question
            find_differentiable(model, question, slots)
    return model


def questions(op: Op) -> Iterator[Question]:
    params = {}
    for name, param in op.params.items():
        unset = param["words"][0] if param["kind"] == "word" else UNSET[param["kind"]]
        params[name] = op.example.get(name, param.get("default", unset))
    for size in SIZES:
        sizes = {name: op.example.get(name, 2 if name == op.batch else size) for name in op.sizes}
        yield Question("f32", sizes, params, {})


def places(libraries: Sequence[str]) -> Iterator[tuple[str, str]]:
    """A reference may hold tensors on a GPU, or make them there."""
    for library in libraries:
        if library == libraries[0] or importlib.util.find_spec(library) is not None:
            yield library, "cpu"
    torch = sys.modules.get("torch")
    if "torch" in libraries and torch is not None and torch.cuda.is_available():
        yield "torch", "cuda"


def first_success(model: Model, libraries: Sequence[str]) -> tuple[Question, list[Slot]]:
    refused: list[tuple[Question, Exception]] = []
    failed: list[tuple[Question, Exception]] = []
    for question in questions(model.op):
        try:
            slots = model.input_slots(question)
        except BadOp as error:
            refused.append((question, error))
            continue
        if failed and max(slot.count for slot in slots) > MOST_ELEMENTS:
            continue
        for model.library, model.device in places(libraries):
            try:
                model.run_plainly(slots, question.params)
                return question, slots
            except BadOp as error:
                failed.append((question, error))
    question, cause = (failed or refused)[0]
    raise BadOp(
        f"with {question.describe()}, {str(cause).rstrip('.')}. Mend that, or if only those sizes "
        'are at fault, give samebits.op some that work, as in example={"D": 96}'
    ) from cause.__cause__


def run_twice(model: Model, question: Question, slots: list[Slot]) -> Run:
    runs = [model.run_plainly(slots, question.params) for _ in range(2)]
    first, second = (
        ascii([array.tolist() for array in arrays + [leaf for _, leaf in results]])
        for arrays, results in runs
    )
    if first != second:
        raise BadOp(
            f"the reference {name_of(model.op.reference)} is random, since two runs on the same "
            "inputs differ; take the random numbers as an input"
        )
    return runs[0]


def check_shapes_are_fixed(
    model: Model, question: Question, slots: list[Slot], results: list[tuple[object, Any]]
) -> None:
    try:
        others = model.run_plainly(slots, question.params, varied=True)[1]
    except BadOp:
        return
    if [tuple(a.shape) for _, a in results] != [tuple(a.shape) for _, a in others]:
        raise BadOp(
            f"the shape of what {name_of(model.op.reference)} returns depends on its inputs' "
            "values; pad the result to a shape that the sizes decide, or state that shape, as in "
            'outputs={"y": "B D"}'
        )


def name_results(model: Model, arrays: list[Any], results: list[tuple[object, Any]]) -> None:
    changed = [arrays[model.inputs.index(name)] for name in model.changed]
    kept = [not any(result is array for array in changed) for _, result in results]
    given = list(model.op.output_names)
    if given and len(given) != sum(kept):
        raise BadOp(f"`outputs` has {len(given)} names, but the reference returns {sum(kept)}")
    for (key, result), is_kept in zip(results, kept):
        number = len(model.results) if sum(kept) > 1 else ""
        usual = [f"y{number}", f"out{number}", f"result{number}"]
        wanted = [key, f"new_{key}"] if isinstance(key, str) and key.isidentifier() else usual
        name = free_name(wanted, model.inputs + model.results)
        model.returned.append(None if not is_kept else given.pop(0) if given else name)
        if is_kept and str(result.dtype).endswith("bool"):
            model.booleans.add(model.results[-1])


def find_differentiable(model: Model, question: Question, slots: list[Slot]) -> None:
    if model.library != "torch" or model.changed or not model.op.has_backward:
        return
    arrays = model.samples(slots)
    for name in model.gradient_inputs():
        arrays[model.inputs.index(name)].requires_grad_()
    with contextlib.suppress(_reference.BadReference):
        outputs = _reference.signature(model.function(question.params), arrays).outputs
        named = zip(model.results, model.results_among(outputs))
        model.differentiable = [name for name, output in named if output.differentiable]
