"""What a check returns or raises."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Finding = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """A check that passed."""

    grade: str | None
    """The tightest that the kernel met: "wide", "stepwise" or "narrow". None with no reference."""
    batch_invariant: bool | None
    """Whether each row kept its bits in other batches. None if that was not measured."""
    runs: int
    """How many runs were compared bit for bit."""
    checks: tuple[str, ...]
    """The checks that were made."""
    report: dict[str, Any] = field(repr=False)
    """Everything that the job measured, as in one of a report's results."""


class Failure(AssertionError):
    """The kernel has a fault."""

    findings: list[Finding]
    """What is wrong, as in a report."""
    smaller: tuple[tuple[Any, ...], dict[str, Any]] | None
    """The positional and keyword arguments of a smaller call that fails too, if one was found."""

    def __init__(
        self,
        message: str,
        findings: list[Finding] | None = None,
        smaller: tuple[tuple[Any, ...], dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(message)
        self.findings = findings or []
        self.smaller = smaller


class Incomplete(AssertionError):
    """The check could not be made, or could not have failed."""


# Tracebacks and pickles then use the public names.
Result.__module__ = Failure.__module__ = Incomplete.__module__ = "samebits"


def failures_in(report: dict[str, Any]) -> list[Finding]:
    return [finding for finding in report.get("findings", []) if not finding.get("declared")]


def element_lines(label: str, tensor: str, element: dict[str, Any]) -> Iterator[str]:
    place = f"{tensor}{element['at']}" if element["at"] else tensor
    got = element["got"]["decimal"]
    if "expected" not in element:
        yield f"{label} {place} = {got}"
        return
    expected = element["expected"]["decimal"]
    yield f"{label} {place} = {got}; {element['expected_from']}: {expected}"
    error, size = abs(float(got) - float(expected)), abs(float(expected))
    if math.isfinite(error) and error > 0:
        relative = error / size if size else math.inf
        bound = f", where {element['bound']:.3g} is allowed" if element.get("bound") else ""
        yield f"  absolute error {error:.3g}{bound}; relative error {relative:.3g}"


def advice_for(finding: Finding) -> str | None:
    """The harness's own advice speaks of plans and cases, so this speaks of check's keywords."""
    meets, cause = finding.get("traits", {}).get("meets", []), finding["cause"]
    model = finding.get("model")
    if finding.get("check") == "special_values":
        return "if the kernel is not meant for such values, pass special_values=False"
    if "stepwise" in meets:
        return "the result meets stepwise; to be wide, keep every step in f32 and round once"
    if model == "truncated_results":
        return "round the result to nearest when it is stored"
    if "tf32" in meets and (cause == "unknown" or model == "tf32_inputs"):
        return (
            'if the kernel multiplies in TF32, as tl.dot does by default, pass precision=["tf32"]'
        )
    if "narrow" in meets and (cause == "unknown" or model == "narrow_results"):
        return (
            'if the kernel sums in 16 bits, sum in f32 or declare accumulator="bf16" or "f16"; '
            "if not, compare its formula and constants with the reference"
        )
    if finding["kind"] == "nondeterministic" and cause == "summation_order":
        return "if the kernel may sum in any order, as atomic adds do, pass promises=[]"
    if finding["kind"] == "input_changed":
        return "if that is meant, change it in the reference too, or give the kernel a clone"
    if cause == "wrong_stream":
        return "launch the kernel on the current stream"
    if finding["kind"] == "crash":
        return "this CUDA error is sticky, so the GPU is unusable until the process ends"
    return None


def finding_lines(finding: Finding) -> Iterator[str]:
    tensor = finding.get("tensor", "")
    yield f"{finding['kind']}{' ' if tensor else ''}{tensor}: {finding['message']}"
    label = "worst" if "worst" in finding else "first"
    if label in finding:
        # A wrong output has a worst element of its own only if that is not also the first.
        shown = "worst" if "bound" in finding[label] else label
        yield from (f"  {line}" for line in element_lines(shown, tensor, finding[label]))
    yield f"  cause: {finding['cause']}"
    if "advice" in finding:
        yield f"  advice: {finding['advice']}"
