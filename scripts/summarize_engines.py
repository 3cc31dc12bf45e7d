"""Usage: summarize_engines.py [--note TEXT]... REPORT...

Prints docs/repeatability.md from reports of `samebits run`, such as those that
`scripts/record engines` keeps. Runs on one GPU model and cuDNN version are taken together, and a
job's last result counts. Each note becomes a paragraph.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from summarize_gpu_runs import STATUSES, Json, backend, judged, machine, table

ATTENTION_REPORTS = {
    "public-attention-backward-length-704": "pytorch/pytorch/issues/196678",
    "public-attention-backward-one-query": "NVIDIA/cudnn-frontend/issues/1072",
}


def plain(text: object) -> str:
    return re.sub(r"([\\`*_<>\[\]&])", r"\\\1", " ".join(str(text).split()))


def code(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"


def variant(result: Json) -> str:
    """An engine's settings count as that engine."""
    return re.sub(r"^(engine\d+)_k.*", r"\1", result["kernel"].partition("/")[2])


def in_number_order(name: str) -> tuple[int, str]:
    numbered = re.fullmatch(r"engine(\d+)", name)
    return (int(numbered[1]) if numbered else -1, name)


def grouped(results: Iterable[Json], key: Callable[[Json], str]) -> dict[str, list[Json]]:
    groups = defaultdict(list)
    for result in results:
        groups[key(result)].append(result)
    return {name: groups[name] for name in sorted(groups, key=in_number_order)}


def promised(result: Json) -> bool:
    return "run_to_run" in result.get("promises", [])


def undeclared(result: Json) -> list[Json]:
    """Its findings, but for variation that its plan, or its plan for a larger shape, declares."""
    return [
        finding
        for finding in result["findings"]
        if finding["kind"] != "nondeterministic"
        or (promised(result) and "does not promise run_to_run" not in finding.get("known", ""))
    ]


def varied(result: Json) -> bool:
    """Not `distinct`, which also counts the poison in elements that were never written."""
    return any(finding["kind"] == "nondeterministic" for finding in result["findings"])


def broke_promise(result: Json) -> bool:
    return any(finding["kind"] == "nondeterministic" for finding in undeclared(result))


def verdict(results: list[Json]) -> tuple[str, int]:
    """With the number of jobs that show it."""
    if broken := sum(map(broke_promise, results)):
        causes = {
            f["cause"] for r in results for f in undeclared(r) if f["kind"] == "nondeterministic"
        }
        why = ", ".join(map(code, sorted(causes)))
        return f"**labelled deterministic, seen to vary** ({why})", broken
    if varying := sum(map(varied, results)):
        return "varies, as documented", varying
    return "repeats" if all(map(promised, results)) else "may vary, but was not seen to", 0


def names(variants: Iterable[str]) -> str:
    """Engines are many, so they go by their numbers."""
    ordered = sorted(set(variants), key=in_number_order)
    numbers = [str(number) for number, _ in map(in_number_order, ordered) if number >= 0]
    engines = [f"engine{'s' * (len(numbers) > 1)} {', '.join(numbers)}"] if numbers else []
    return ", ".join([code(name) for name in ordered if in_number_order(name)[0] < 0] + engines)


def repeatability(results: list[Json]) -> Iterator[str]:
    varying, steady = [], []
    for op, of_op in grouped((r for r in results if r["runs"] > 1), lambda r: r["op"]).items():
        kernels = grouped(of_op, variant)
        verdicts = {name: verdict(jobs) for name, jobs in kernels.items()}
        for bits in sorted({bits for bits, _ in verdicts.values()}):
            alike = {name: count for name, (its, count) in verdicts.items() if its == bits}
            if bits == "repeats":
                steady.append([code(op), names(alike), sum(len(kernels[name]) for name in alike)])
            else:
                counts = (
                    f"{names([name])}: {n} of {len(kernels[name])}" for name, n in alike.items()
                )
                varying.append([code(op), bits, "; ".join(counts)])
    if varying:
        yield "### Kernels that vary, or may"
        yield table(["op", "bits", "kernel: jobs that varied"], varying)
    yield "### Kernels that repeat"
    yield table(["op", "kernels", "jobs"], steady)
    if skipped := sum(r.get("engine", {}).get("settings_skipped", 0) for r in results):
        yield f"Across these jobs, {skipped:.2g} further combinations of knob values were not run."


def kernels_by_op(jobs: list[Json]) -> str:
    by_op = grouped(jobs, lambda r: r["op"])
    return "; ".join(f"{code(op)}: {names(map(variant, of_op))}" for op, of_op in by_op.items())


def faults(results: list[Json]) -> Iterator[str]:
    known, new = defaultdict(list), defaultdict(list)
    for result in results:
        found = undeclared(result)
        for reason in {f["known"] for f in found if "known" in f}:
            known[reason].append(result)
        if unknown := [f for f in found if "known" not in f]:
            kinds = ", ".join(sorted({code(f["kind"]) for f in unknown}))
            new[result["op"], kinds, unknown[0]["cause"]].append(result)
    if not known and not new:
        yield "### Faults"
        yield "None was found."
    if known:
        yield "### Confirmed faults"
        yield "A standalone program showed each, and each has a [rule](cudnn.md#known-behaviours)."
        yield table(
            ["fault", "kernels", "jobs"],
            ([plain(why), kernels_by_op(jobs), len(jobs)] for why, jobs in sorted(known.items())),
        )
    if new:
        yield "### Unconfirmed findings"
        yield "They fail a run until they are [confirmed](cudnn.md#confirming-a-runs-failures)."
        yield table(
            ["kernels", "finding", "likely cause", "jobs", "example"],
            (
                [kernels_by_op(jobs), kinds, code(cause), len(jobs), code(jobs[0]["case"])]
                for (_, kinds, cause), jobs in sorted(new.items())
            ),
        )


def attention(results: list[Json]) -> Iterator[str]:
    rows = []
    for case, address in ATTENTION_REPORTS.items():
        jobs = [r for r in results if r["case"] == case and r["runs"] > 0]
        wrong = [r for r in jobs if any(f["kind"] == "wrong" for f in r["findings"])]
        kernels = names(map(variant, wrong or jobs))
        outcome = "**wrong** on " if wrong else "not reproduced on " if jobs else "did not run"
        rows.append([f"https://github.com/{address}", code(case), outcome + kernels])
    yield "### Public reports against attention"
    yield table(["report", "case", "outcome"], rows)


def outcome(run: Json) -> list[object]:
    backends = ", ".join(code(name) for name in sorted(set(map(backend, run["results"]))))
    counts = [f"{run['summary'][status]:,}" for status in STATUSES]
    cases = run["cases"]
    return [cases["tier"], backends, f"{cases['run']:,}", *counts, run["seconds"], run["exit"]]


def page(reports: list[Json], notes: list[str]) -> Iterator[str]:
    yield "# Which cuDNN kernels repeat their bits"
    yield (
        "`scripts/record engines` makes these runs, and `scripts/summarize_engines.py` prints this "
        "page. A job is one case on one [kernel](cudnn.md#kernels), and an engine's settings are "
        "counted together. *Repeats* means that no job varied, which is evidence and not proof. "
        "Engine numbers hold for one op and one cuDNN version."
    )
    yield from notes
    for name, runs in grouped((r for r in reports if r["command"] == "run"), machine).items():
        jobs = {(r["case"], r["kernel"]): r for run in runs for r in judged(run, "cudnn")}
        results = list(jobs.values())
        yield f"## {plain(name)}"
        yield f"cuDNN accepted {len(results):,} jobs, on {len({case for case, _ in jobs}):,} cases."
        yield table(["tier", "backends", "cases", *STATUSES, "seconds", "exit"], map(outcome, runs))
        yield from (f"Incomplete: {plain(line)}" for run in runs for line in run["incomplete"][:3])
        yield from repeatability(results)
        yield from faults(results)
        yield from attention(results)


def main() -> int:
    arguments, notes = sys.argv[1:], []
    while len(arguments) > 1 and arguments[0] == "--note":
        notes.append(arguments[1])
        arguments = arguments[2:]
    if not arguments or arguments[0].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    reports = []
    for name in arguments:
        try:
            report = json.loads(Path(name).read_text())
            if not judged(report, "cudnn"):
                raise ValueError("no cuDNN kernel ran in it")
        except (OSError, ValueError, KeyError, TypeError) as error:
            print(f"{name} is not a report to summarize: {error}", file=sys.stderr)
            return 2
        reports.append(report)
    print("\n\n".join(page(reports, notes)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
