"""Usage: summarize_opencl.py FOLDER

Prints, as Markdown, how many results of the folder's opencl*.json have the cpu backend's digests.
"""

import json
import sys
from pathlib import Path


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    paths = sorted(Path(sys.argv[1]).glob("opencl*.json"))
    reports = [json.loads(path.read_text()) for path in paths]
    results = [result for report in reports for result in report["results"]]
    cpu = {r["case_digest"]: r["digests"] for r in results if r["kernel"] == "cpu/scalar"}
    for environment in (report["environment"] for report in reports):
        if "opencl" in environment:
            print(f"OpenCL on {environment['opencl']}, driver {environment['opencl_driver']}.\n")
    print("| kernel | cases | pass | with the digests of `cpu` |\n| --- | --- | --- | --- |")
    for kernel in sorted({r["kernel"] for r in results} - {"cpu/scalar", "reference/f64"}):
        own = [r for r in results if r["kernel"] == kernel]
        passed = sum(r["status"] == "pass" for r in own)
        same = sum(bool(r["digests"]) and r["digests"] == cpu.get(r["case_digest"]) for r in own)
        print(f"| `{kernel}` | {len(own)} | {passed} | {same} |")
    for reason in sorted({r["reason"] for r in results if "reason" in r})[:3]:
        print(f"\nUnsupported: {reason}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
