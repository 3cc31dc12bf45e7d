"""The steps of one check: learn what the call gives, run the job, and give the verdict."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from .._bridge import abi
from . import modules
from .arguments import Arguments, name_of, window
from .form import Form, reconciled, with_batch_dims
from .job import Job, Settings
from .kernel import OtherResults
from .libraries import carrier
from .reference import Reference
from .results import Failure, Finding, Incomplete, Result, advice_for, failures_in, finding_lines
from .shrink import Shrinker

__tracebackhide__ = True  # pytest then leaves this file's frames out

SHRINKING_REPEATS = 12
ENDINGS = ("error", "crash")  # the kinds of finding after which a kernel has given nothing
TF32 = 1 << abi.PRECISION.index("tf32_inputs")


def may_be_tf32(finding: Finding) -> bool:
    """Only a wrong f32 value, which is shown in eight hex digits, is worth a second judgement."""
    element = finding.get("first") or finding.get("worst")
    return (
        finding["kind"] == "wrong"
        and finding["cause"] in ("low_precision", "unknown")
        and "traits" in finding
        and "check" not in finding
        and element is not None
        and len(element["got"]["hex"]) == len("0x") + 8
    )


class Checker:
    def __init__(self, kernel: Any, reference: Any, settings: Settings) -> None:
        self.kernel, self.settings = kernel, settings
        self.reference = None if reference is None else Reference(reference, settings.precision)
        self.name = name_of(kernel)
        self.kernel_error: BaseException | None = None
        self.form = Form()  # of the latest job

    def run(
        self, arguments: Arguments, form: Form, settings: Settings, judged: bool = True
    ) -> tuple[Job, dict[str, Any]]:
        self.form = form
        job = Job(self.kernel, self.reference if judged else None, arguments, form, settings)
        try:
            return job, job.run()
        except OtherResults as other:
            for result in other.results:
                if carrier(result.native) is None:
                    raise TypeError(
                        f"the kernel {self.name} returns {result.native}, which samebits lacks; "
                        "convert it, or split it into real parts"
                    ) from None
            raise
        finally:
            self.kernel_error = job.kernel_error

    def form_of(self, arguments: Arguments) -> Form:
        """With no reference, the kernel itself shows what it returns and what it changes."""
        if self.reference is not None:
            return self.reference.form(arguments)
        job, report = self.run(arguments, Form(), Settings(repeats=1, plain=True), judged=False)
        findings = failures_in(report)
        if "reason" in report or any(finding["kind"] in ENDINGS for finding in findings):
            self.conclude(arguments, report, shrinks=False)
        names = {finding["tensor"] for finding in findings if finding["kind"] == "input_changed"}
        changed = tuple(t for t, given in enumerate(arguments.inputs) if given.name in names)
        results = tuple(job.kernel.found)
        if not results and not changed:
            raise ValueError(
                f"the kernel {self.name} returns no array and changes no argument, so there is "
                "nothing to check; return its result"
            )
        gradients = tuple(t for t, given in enumerate(arguments.inputs) if given.requires_grad)
        return Form(results, changed, gradients if any(r.differentiable for r in results) else ())

    def find_batch_dims(self, arguments: Arguments, form: Form, rows: int) -> Form:
        """A kernel that takes no other size leaves its results without batch dims."""
        refusal = None
        for size in (rows // 2, 2 * rows)[rows < 4 :]:
            try:
                other = self.form_of(resized(arguments, size))
            except (ValueError, Failure, Incomplete) as error:
                if isinstance(error, Failure) and error.findings[-1]["kind"] == "crash":
                    raise
                refusal = error
                continue
            return with_batch_dims(form, rows, other, size)
        if self.reference is not None:
            raise ValueError(
                f"the reference {self.reference.name} takes no other number of rows in the dims "
                "that batch names; give each argument's batch dim, or None if the rows share it"
            ) from refusal
        return form

    def judge(self, arguments: Arguments, settings: Settings) -> dict[str, Any]:
        """The job starts from the reference's dtypes, so that the kernel's very first call is
        judged too. It starts again if the kernel gives others."""
        form = self.form_of(arguments)
        arguments.refuse_overlap(form.changed)
        if arguments.rows and not settings.plain:
            form = self.find_batch_dims(arguments, form, arguments.rows)
        if self.reference is not None and not settings.plain:
            settings = replace(settings, tied=self.reference.ignores_an_input(arguments))
        for _ in range(2):
            try:
                return self.run(arguments, form, settings)[1]
            except OtherResults as other:
                given = other.results
            if self.reference is not None:
                form = reconciled(arguments, form, given, (self.name, self.reference.name))
        raise ValueError(
            f"the kernel {self.name} does not return the same shapes and dtypes from one call to "
            "the next, so its results cannot be compared"
        )

    def judge_transposed(self, arguments: Arguments, report: dict[str, Any]) -> list[Finding]:
        """Autograd may hand a backward pass any strides. The same bits need no second truth."""
        form = self.form
        if not form.gradients or all(len(r.shape) < 2 for r in form.results if r.differentiable):
            return []
        settings = replace(
            self.settings,
            repeats=1,
            require=0,
            plain=True,
            transposed_upstream=True,
            search_seconds=0,
        )
        other = self.run(arguments, form, settings, judged=False)[1]
        if other.get("digests") != report.get("digests") and not failures_in(other):
            other = self.run(arguments, form, settings)[1]
        findings = [finding for finding in failures_in(other) if finding["kind"] != "error"]
        for finding in findings:
            finding["message"] = f"with a transposed upstream gradient, {finding['message']}"
            if finding["kind"] == "wrong":
                # The cause is known, so what the search said of it does not apply.
                searched = finding.pop("explanation", "")
                finding["message"] = finding["message"].removesuffix(f": {searched}")
                finding.pop("model", None)
                finding["cause"] = "wrong_stride"
                finding["advice"] = "follow the upstream gradient's strides, or make it contiguous"
        return findings

    def review_narrow(self, arguments: Arguments, findings: list[Finding]) -> None:
        """Undeclared, `narrow` has allowed 16 bits for every step, and not only for sums."""
        meets = [finding.get("traits", {}).get("meets", []) for finding in findings]
        if not any("narrow" in grades and "stepwise" not in grades for grades in meets):
            return
        dtype = "f16" if any(i.layout.native == "float16" for i in arguments.inputs) else "bf16"
        settings = replace(
            self.settings, repeats=1, require=0, accumulator=dtype, plain=True, search_seconds=0
        )
        job = Job(self.kernel, self.reference, arguments, self.form, settings)
        again = failures_in(job.run())
        for finding, grades in zip(findings, meets):
            failed = any(other.get("tensor") == finding.get("tensor") for other in again)
            if failed and "narrow" in grades and "stepwise" not in grades:
                grades.remove("narrow")

    def fails_alike(self, arguments: Arguments, finding: Finding) -> bool:
        repeats = SHRINKING_REPEATS if finding["kind"] != "nondeterministic" else 0
        settings = replace(
            self.settings, repeats=repeats, plain="check" not in finding, search_seconds=0
        )
        try:
            findings = failures_in(self.judge(arguments, settings))
        except Exception:  # the failure that has been found stands, whatever happens here
            return False
        keys = ("kind", "tensor", "check")
        return any(all(other.get(key) == finding.get(key) for key in keys) for other in findings)

    def note_tf32(self, arguments: Arguments, findings: list[Finding]) -> None:
        """Adds tf32 to what the findings meet, if the call passes once that is declared."""
        if self.reference is None or self.reference.tf32 or not all(map(may_be_tf32, findings)):
            return
        precision = self.settings.precision | TF32
        settings = replace(
            self.settings,
            precision=precision,
            repeats=SHRINKING_REPEATS,
            plain=True,
            search_seconds=0,
        )
        lenient = Checker(self.kernel, self.reference.function, settings)
        if failures_in(lenient.judge(arguments, settings)):
            return
        for finding in findings:
            finding["traits"].setdefault("meets", []).append("tf32")

    def failure(self, arguments: Arguments, findings: list[Finding], shrinks: bool) -> Failure:
        cause, first = self.kernel_error, findings[0]
        lines = [f"{self.name} fails on {', '.join(map(str, arguments.inputs))}"]
        for finding in findings:
            lines += [f"  {line}" for line in finding_lines(finding)]
        smaller = None
        # A finding about other batches names its smaller input already.
        if (
            shrinks
            and first.get("check") != "batch"
            and all(f["kind"] not in ENDINGS for f in findings)
        ):
            shrinker = Shrinker(arguments, first, lambda other: self.fails_alike(other, first))
            has_parameters = modules.KEYWORD in arguments.template
            if cuts := shrinker.shrink(self.reference is not None and not has_parameters):
                lines.append(f"  a smaller input fails too: {cuts}")
                smaller = shrinker.smallest.fill(
                    [given.array for given in shrinker.smallest.inputs]
                )
                smaller[1].pop(modules.KEYWORD, None)
        failure = Failure("\n".join(lines), findings, smaller)
        failure.__cause__ = cause
        return failure

    def conclude(
        self, arguments: Arguments, report: dict[str, Any], shrinks: bool = True
    ) -> Result:
        findings = failures_in(report)
        if self.reference and any(finding["kind"] == "wrong" for finding in findings):
            self.reference.refuse_variation(arguments)
            if all(finding["kind"] not in ENDINGS for finding in findings):
                with contextlib.suppress(Exception):
                    self.review_narrow(arguments, findings)
                    self.note_tf32(arguments, findings)
        for finding in findings:
            finding.pop("advice", None)
            if advice := advice_for(finding):
                finding["advice"] = advice
        if findings:
            raise self.failure(arguments, findings, shrinks)
        if reason := report.get("reason") or report.get("unchecked"):
            raise Incomplete(f"{self.name} was not judged: {reason}")
        if self.reference and self.reference.has_inexact_integers:
            raise Incomplete(
                f"{self.name} was not judged: a result holds integers beyond 2**53, whose low bits "
                "the reference loses in f64; return their two halves as int32"
            )
        if self.reference and self.reference.gave_nothing(arguments):
            raise Incomplete(
                f"{self.name} was not judged: every right result is 0 or NaN here, so it cannot "
                "be judged; use random arguments"
            )
        if self.reference and (findings := self.judge_transposed(arguments, report)):
            raise self.failure(arguments, findings, shrinks=False)
        checks = tuple(report.get("checks", ()))
        return Result(
            report.get("grade"), report.get("batch_invariant"), report["runs"], checks, report
        )


def resized(arguments: Arguments, rows: int) -> Arguments:
    """The arguments with fewer rows, or with twice as many."""

    def resize(given: Any) -> Any:
        if given.batch_dim is None:
            return given.array
        if rows > given.layout.shape[given.batch_dim]:
            return given.library.doubled(given.array, given.batch_dim)
        return window(given, [given.batch_dim], 0, rows)

    return arguments.changed(resize)
