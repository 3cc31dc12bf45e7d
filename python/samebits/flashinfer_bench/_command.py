"""`samebits import flashinfer-bench`. It runs none of the code that it reads."""

from __future__ import annotations

import json
import pprint
import re
import shlex
import sys
from pathlib import Path

from ._cases import case_of, structures_of
from ._files import Json, Source, Summary, find
from ._records import Names, record_of

OK, USAGE, INCOMPLETE = 0, 2, 3
MARK = "# Made by `samebits import flashinfer-bench`, which overwrites this file.\n"
PLUGIN_START = f"""{MARK}\
# Each `reference` below is code from a Definition file. Running its cases runs that code.
from samebits.flashinfer_bench import define

OPS = {{}}
"""


def say(text: str) -> None:
    """Their names may hold control characters, which must not reach a terminal."""
    print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def cases_of(record: Json, source: Source, data: Path, summary: Summary) -> tuple[list[Json], int]:
    """The distinct cases, and how many workloads gave one."""
    cases: dict[str, Json] = {}
    names, converted = set(), 0
    for workload in source.workloads:
        try:
            case = case_of(record, workload, data)
        except ValueError as error:
            summary.refuse(workload.place, error)
            continue
        converted += 1
        if (key := json.dumps(case)) not in cases:
            uuid = re.sub("[^A-Za-z0-9_-]", "_", str(workload.content.get("uuid", "workload")))
            name = f"{record['op']}/{uuid[:64]}"
            name += f"-{len(cases)}" if name in names else ""
            names.add(name)
            cases[key] = {"name": name, **case}
    return list(cases.values()), converted


def convert(
    sources: list[Source], data: Path, ops: Names, summary: Summary
) -> tuple[dict[str, Json], list[Json], int]:
    """The records by the Definitions' names, the cases, and how many workloads gave one."""
    records: dict[str, Json] = {}
    cases: list[Json] = []
    converted = 0
    for source in sources:
        try:
            record = record_of(source, ops, summary)
        except ValueError as error:
            summary.refuse(f"{source.file} ({counted(len(source.workloads), 'workload')})", error)
            continue
        name = source.content["name"]
        if not source.workloads:
            summary.without.setdefault("cases, since no workload names it", []).append(name)
        if name in records:
            reason = "its name, which an earlier definition has"
            summary.without.setdefault(reason, []).append(f"{source.file} is {record['op']}")
            name = record["op"]
        own, count = cases_of(record, source, data, summary)
        records[name] = record | {"structures": structures_of(record, own)}
        cases += own
        converted += count
    return records, cases, converted


def write(out: Path, plugin: Path, records: dict[str, Json], cases: list[Json]) -> None:
    # Their text enters the plugin only as Python's own quoted literals.
    calls = (
        f"\nOPS[{name!r}] = define(\n{pprint.pformat(record, width=100, sort_dicts=False)},\n"
        "__file__)\n"
        for name, record in records.items()
    )
    plugin.write_text(PLUGIN_START + "".join(calls), encoding="utf-8")
    note = f"Running these cases runs the code of the imported Definitions, in {plugin.name}."
    head = json.dumps({"format": 1, "note": note, "plugins": [plugin.name]})[:-1]
    lines = ",\n".join(json.dumps(case) for case in cases)
    out.write_text(f'{head}, "cases": [\n{lines}\n]}}\n', encoding="utf-8")


def by_file(names: list[str]) -> list[str]:
    """Joins places such as "a.jsonl:1" and "a.jsonl:2" into "a.jsonl:1-2"."""
    runs: dict[str, list[list[int]]] = {}
    for name in names:
        place = re.fullmatch("(.*):([0-9]{1,9})", name)
        own = runs.setdefault(place[1] if place else name, [])
        if place and own and own[-1][1] + 1 >= int(place[2]):
            own[-1][1] = int(place[2])
        elif place:
            own.append([int(place[2])] * 2)
    return [
        file + ":" * bool(own) + ",".join(f"{a}-{b}" if a < b else str(a) for a, b in own)
        for file, own in runs.items()
    ]


def show(summary: Summary) -> None:
    sections = {
        "Converted without": summary.without,
        "Not converted": summary.unsupported,
        "Damaged or missing": summary.damaged,
    }
    for title, reasons in sections.items():
        if reasons:
            say(f"{title}:")
        for reason, names in reasons.items():
            say(f"  {len(names):5}  {reason}")
            for name in by_file(names):
                say(f"           {name}")


def fail(code: int, text: str) -> int:
    say(f"samebits import: {text}")
    return code


def run(folder: Path, out: Path, taken: list[str]) -> int:
    stem = Names("imported").add(out.stem)
    plugin, data = out.with_name(f"{stem}_ops.py"), out.with_name(f"{stem}_data")
    if not folder.is_dir():
        return fail(USAGE, f"{folder} is not a folder; give the one that holds the definitions")
    if plugin.exists() and not plugin.read_bytes().startswith(MARK.strip().encode()):
        return fail(USAGE, f"{plugin} would be overwritten; move it, or give another --out")
    summary, ops = Summary(), Names("op")
    for name in taken:
        ops.add(name)
    sources = find(folder, summary)
    read = {s.file for s in sources} | {workload.file for s in sources for workload in s.workloads}
    if out.exists() and any(map(out.samefile, read)):
        return fail(USAGE, f"--out would overwrite {out}, which this command reads")
    records, cases, converted = convert(sources, data, ops, summary)
    workloads = sum(len(source.workloads) for source in sources)
    say(
        f"{counted(len(sources), 'definition')} gave {counted(len(records), 'op')}, and "
        f"{converted} of {counted(workloads, 'workload')} gave {counted(len(cases), 'case')}."
    )
    show(summary)
    if not sources:
        return fail(USAGE, f"{folder} holds no Definition file")
    if not records:
        return fail(INCOMPLETE, "no definition gives an op, so nothing was written")
    write(out, plugin, records, cases)
    say(f"Wrote {out} and {plugin}. None of the definitions' code has run.")
    say("Running the cases runs that code, with your permissions. Read it first.")
    say("Attach your kernel in a file of your own, mine.py, in the same folder:")
    say(f"    from {plugin.stem} import OPS")
    say(f"    OPS[{next(iter(records))!r}].kernel('mine')(run)")
    say(f"and then: samebits run {shlex.quote(str(out))} --plugin mine.py")
    if summary.damaged:
        return fail(INCOMPLETE, "some files are damaged or missing, so the cases are incomplete")
    return OK if cases else fail(INCOMPLETE, "no workload gives a case")


def main(folder: str, out: str, *taken: str) -> int:
    """`taken` has the names of the built-in ops."""
    try:
        return run(Path(folder), Path(out), list(taken))
    except OSError as error:
        return fail(INCOMPLETE, f"{error.filename or out}: {error.strerror}")
