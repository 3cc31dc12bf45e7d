"""Usage: samebits list --ops | check_ops.py REPORT.json

Fails unless the report has a pass on the cpu backend for every op named on standard input.
"""

import json
import sys
from pathlib import Path


def main() -> None:
    ops = set(sys.stdin.read().split())
    if not ops:
        sys.exit("no ops were listed")
    results = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["results"]
    passed = {r["op"] for r in results if r["status"] == "pass" and r["kernel"].startswith("cpu/")}
    if missed := sorted(ops - passed):
        sys.exit(f"no case passed on the cpu backend for: {', '.join(missed)}")
    print(f"each of {len(ops)} ops passed on the cpu backend")


if __name__ == "__main__":
    main()
