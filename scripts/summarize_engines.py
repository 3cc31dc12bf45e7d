"""Usage: summarize_engines.py REPORT...

Prints docs/repeatability.md from reports of `samebits run` and `samebits bench`, such as those that
`scripts/record engines` keeps as engines*.json, varying.json, attention*.json and contraction.json.
Runs on one GPU model and cuDNN version are taken together.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from summarize_gpu_runs import Json, judged, machine, table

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


def varied(result: Json) -> bool:
    return any(r["distinct"] > 1 for r in [result, *result.get("escalation", [])]) or any(
        finding["kind"] == "nondeterministic" for finding in result["findings"]
    )


def verdict(results: list[Json]) -> str:
    if any(varied(r) and promised(r) for r in results):
        return "**labelled deterministic, seen to vary**"
    if any(map(varied, results)):
        return "varies, as documented"
    if all(map(promised, results)):
        return "repeats"
    return "may vary, but was not seen to"


def repeatability(results: list[Json]) -> Iterator[str]:
    rows = []
    for op, of_op in grouped((r for r in results if r["runs"] > 1), lambda r: r["op"]).items():
        quiet: dict[str, list[Json]] = {}
        for name, jobs in grouped(of_op, variant).items():
            if verdict(jobs) == "repeats":
                quiet[name] = jobs
            else:
                rows.append(
                    [code(op), code(name), verdict(jobs), sum(map(varied, jobs)), len(jobs)]
                )
        if quiet:
            names = ", ".join(map(code, quiet))
            rows.append([code(op), names, "repeats", 0, sum(map(len, quiet.values()))])
    yield "### Which kernels repeat"
    yield table(["op", "kernels", "bits", "jobs that varied", "jobs"], rows)
    if skipped := sum(r.get("engine", {}).get("settings_skipped", 0) for r in results):
        yield f"Across these jobs, {skipped:.2g} further combinations of knob values were not run."


def faults(results: list[Json]) -> Iterator[str]:
    found: dict[tuple[str, str, str], dict[tuple[str, str], Json]] = defaultdict(dict)
    for result in results:
        for finding in result["findings"]:
            if finding["kind"] != "nondeterministic" or promised(result):
                why = finding.get("known") or f"new; likely cause: {finding['cause']}"
                found[result["op"], finding["kind"], why][result["case"], result["kernel"]] = result
    yield "### Faults"
    if not found:
        yield "None was found."
        return
    rows = []
    for (op, kind, why), jobs in sorted(found.items()):
        kernels = ", ".join(map(code, grouped(jobs.values(), variant)))
        rows.append([code(op), kernels, code(kind), plain(why), len(jobs), code(min(jobs)[0])])
    yield table(["op", "kernels", "finding", "what is known", "jobs", "example"], rows)


def attention(results: list[Json]) -> Iterator[str]:
    rows = []
    for case, address in ATTENTION_REPORTS.items():
        jobs = [r for r in results if r["case"] == case and r["runs"] > 0]
        wrong = [r for r in jobs if any(f["kind"] == "wrong" for f in r["findings"])]
        names = ", ".join(map(code, grouped(wrong or jobs, variant)))
        outcome = "**wrong** on " if wrong else "not reproduced on " if jobs else "did not run"
        rows.append([f"https://github.com/{address}", code(case), outcome + names])
    yield "### Public reports against attention"
    yield table(["report", "case", "outcome"], rows)


def speed(report: Json) -> Iterator[str]:
    rows = []
    timed = (r for r in report["results"] if "milliseconds" in r)
    for case, jobs in grouped(timed, lambda r: r["case"]).items():
        ours = [r["milliseconds"] for r in jobs if r["kernel"].startswith("cuda/")]
        rivals = [
            r
            for r in jobs
            if r["kernel"].startswith("cudnn/")
            and not {"tf32_inputs", "fft", "winograd"} & set(r.get("precision", []))
        ]
        if ours and rivals:
            best = min(rivals, key=lambda r: r["milliseconds"])
            ratio = f"{best['milliseconds'] / max(ours):.2f}"
            rows.append([code(case), max(ours), best["milliseconds"], code(variant(best)), ratio])
        elif ours:
            rows.append([code(case), max(ours), "", "none", ""])
    yield "## Speed against plain f32 engines"
    yield (
        f"{machine(report)}. Medians in ms. The slowest `cuda` variant stands against cuDNN's "
        "fastest kernel without TF32, FFT or Winograd, whether or not it repeats."
    )
    yield table(["case", "cuda", "cuDNN", "kernel", "speed ratio"], rows)


def page(reports: list[Json]) -> Iterator[str]:
    yield "# Which cuDNN kernels repeat their bits"
    yield (
        "`scripts/record engines` makes these runs, and `scripts/summarize_engines.py` prints this "
        "page. A job is one case on one [kernel](cudnn.md#kernels), and an engine's settings are "
        "counted together. *Repeats* means that no job varied, which is evidence and not proof. "
        "Engine numbers hold for one op and one cuDNN version."
    )
    for name, runs in grouped((r for r in reports if r["command"] == "run"), machine).items():
        jobs = {(r["case"], r["kernel"]): r for run in runs for r in judged(run, "cudnn")}
        results = list(jobs.values())
        yield f"## {plain(name)}"
        yield f"{len(results):,} jobs on {len({case for case, _ in jobs}):,} cases."
        yield from (f"Incomplete: {plain(line)}" for run in runs for line in run["incomplete"][:3])
        yield from repeatability(results)
        yield from faults(results)
        yield from attention(results)
    for report in reports:
        if report["command"] == "bench":
            yield from speed(report)


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    reports = []
    for name in sys.argv[1:]:
        try:
            report = json.loads(Path(name).read_text())
            if not judged(report, "cudnn"):
                raise ValueError("no cuDNN kernel ran in it")
        except (OSError, ValueError, KeyError, TypeError) as error:
            print(f"{name} is not a report to summarize: {error}", file=sys.stderr)
            return 2
        reports.append(report)
    print("\n\n".join(page(reports)))
    return 0


if __name__ == "__main__":
    sys.exit(main())
