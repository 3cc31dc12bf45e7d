"""Usage: summarize_unit_tests.py BUILD/meson-logs/testlog.json

Meson counts a Criterion program as one test, and both exit 0 when a filter matches nothing. This
prints the real counts, the skips and the failures' output, and fails if a suite ran nothing.
"""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

COUNTS = re.compile(r"Synthesis: Tested: \d+ \| Passing: (\d+) \| Failing: (\d+)")
SKIP = re.compile(r"^\[SKIP\] (.*)$", re.MULTILINE)
FILTERED_OUT = "Test is disabled"
ROUTINE_LINES = ("[RUN ]", "[PASS]", "[SKIP]")


@dataclass
class Suite:
    name: str
    output: str
    passed: int
    failed: int
    skips: list[str]


def read_suite(line: str) -> Suite:
    entry = json.loads(line)
    output = f"{entry.get('stdout') or ''}\n{entry.get('stderr') or ''}"
    skips = [skip for skip in SKIP.findall(output) if not skip.endswith(FILTERED_OUT)]
    counts = COUNTS.search(output)
    # A program that does not use Criterion counts as one test.
    passed, failed = map(int, counts.groups()) if counts else (int(entry["result"] == "OK"), 0)
    if entry["result"] == "SKIP":
        skips.append("the whole program")
    elif entry["result"] != "OK":
        # Criterion counts a test that leaks as passing, and one that times out not at all.
        failed = max(failed, 1)
    return Suite(entry["name"], output, passed, failed, skips)


def tally(suites: list[Suite]) -> str:
    passed = sum(suite.passed for suite in suites)
    failed = sum(suite.failed for suite in suites)
    skipped = sum(len(suite.skips) for suite in suites)
    return f"{passed} passed, {failed} failed, {skipped} skipped"


def main() -> None:
    log = Path(sys.argv[1])
    lines = log.read_text(encoding="utf-8").splitlines() if log.exists() else []
    suites = [read_suite(line) for line in lines]

    for suite in suites:
        print(f"{suite.name}: {tally([suite])}")
        for skip in suite.skips:
            print(f"    skipped {skip}")
        if suite.failed:
            for line in suite.output.strip().splitlines():
                if not line.startswith(ROUTINE_LINES):
                    print(f"    {line}")
    print(f"unit tests: {tally(suites)}", flush=True)

    if any(suite.failed for suite in suites):
        sys.exit(1)
    if empty := [suite.name for suite in suites if not suite.passed and not suite.skips]:
        sys.exit(f"no test ran in: {', '.join(empty)}")
    if not any(suite.passed for suite in suites):
        sys.exit("no unit test ran")


if __name__ == "__main__":
    main()
