"""Usage: summarize_upgrade.py FOLDER [NOTE]...

Prints reports/upgrade.md from the reports that `scripts/record upgrade compare itself import` kept.
Each note becomes a paragraph.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from summarize_gpu_runs import STATUSES, Json, backend, load, machine, table

MOST_CAUSES = 6  # of one class, unless they fail


def causes(diff: Json) -> Iterator[list[object]]:
    for name in diff["classes"]:
        groups = [group for group in diff["groups"] if group["class"] == name]
        shown = [g for i, g in enumerate(groups) if g["fails"] or i < MOST_CAUSES]
        for group in shown:
            example = f"`{group['example']['case']}`"
            yield [f"`{name}`", group["count"], group["message"].replace("*", "\\*"), example]
        if rest := groups[len(shown) :]:
            yield [f"`{name}`", sum(g["count"] for g in rest), f"{len(rest)} other causes", ""]


def upgrade(folder: Path) -> Iterator[str]:
    for report in load(folder, "upgrade") + load(folder, "compare"):
        diff = report["diff"]
        old, new = diff["old"]["environment"]["cudnn"], report["environment"]["cudnn"]
        cases = report["cases"]
        yield f"## cuDNN {old} against {new}, on the {cases['tier']} tier"
        yield (
            f"{machine(report)}. One run of each on {cases['run']} cases. "
            f"`samebits {report['command']}` exited {report['exit']}:"
        )
        yield f"    {diff['verdict']}"
        if diff["groups"]:
            yield table(["class", "jobs", "cause", "example"], causes(diff))
        yield from (f"Incomplete: {sentence}" for sentence in report["incomplete"][:5])


def itself(folder: Path) -> Iterator[str]:
    if reports := load(folder, "itself-*"):
        cases = reports[0]["cases"]
        yield "## An install against itself"
        yield (
            f"{machine(reports[0])}. {cases['run']} cases of the {cases['tier']} tier, with "
            "`--fail-on bits_changed`: `samebits compare`, then runs with the one before as "
            "`--baseline`."
        )
        rows = ([i + 1, r["exit"], r["diff"]["verdict"]] for i, r in enumerate(reports))
        yield table(["diff", "exit", "verdict"], rows)


def imported(folder: Path) -> Iterator[str]:
    for report in load(folder, "import"):
        yield "## A PyTorch workload, imported"
        yield (
            "`scripts/record.d/import_workload.py` makes two ResNet-18 training steps and three "
            "attention calls, with cuDNN's log on. `samebits import cudnn-log` then reads that:"
        )
        lines = (folder / "import-log.txt").read_text().splitlines()
        yield "\n".join(f"    {line}" for line in lines)
        yield (
            f"{machine(report)}. On every kernel but the numbered engines, `run` "
            f"exited {report['exit']}. These are cuDNN's jobs:"
        )
        jobs = [r for r in report["results"] if backend(r) == "cudnn"]
        counts = Counter((r["op"], r["status"]) for r in jobs)
        cases = Counter(op for op, _ in {(r["op"], r["case"]) for r in report["results"]})
        rows = ([f"`{op}`", cases[op], *(counts[op, s] for s in STATUSES)] for op in sorted(cases))
        yield table(["op", "cases", *STATUSES], rows)


def main() -> int:
    if len(sys.argv) < 2:
        print(__doc__, file=sys.stderr)
        return 2
    folder = Path(sys.argv[1])
    origin = (
        "`scripts/record upgrade compare itself import` makes these runs, and "
        "`scripts/summarize_upgrade.py` prints this page."
    )
    blocks = [*upgrade(folder), *itself(folder), *imported(folder)]
    print("\n\n".join(["# Upgrade checks on a GPU", origin, *sys.argv[2:], *blocks]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
