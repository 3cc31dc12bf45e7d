"""Usage: python3 tests/compat/freeze.py NAME

Freezes what this build stores in tests/compat/NAME, from the cases, rules and plugins there.
tests/cli/test_compat.py then holds every later build to it. SAMEBITS names the program.

Refreeze a folder only until its release is out. For a release that adds to a format, copy the last
folder under a new name, add to its inputs, and freeze that.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ROWS = "rows.json --plugin plugin.so --known rules.json"
# Each stored file, the exit code, and the command that writes it, in order.
STORED = [
    ("baseline.json", 0, "run ops.json keys.json --backend cpu"),
    ("report.json", 1, f"run {ROWS} --jobs 1 --journal journal.jsonl"),
    ("shard-1.json", 1, f"run {ROWS} --shard 1/2"),
    ("shard-2.json", 1, f"run {ROWS} --shard 2/2"),
    ("diff.json", 1, "diff shard-1.json report.json"),
    ("fleet.json", 1, "fleet shard-1.json report.json"),
    ("triage.json", 1, f"triage rows/seed=1 {ROWS} --kernel plugin/wrong --out triage"),
    ("selftest.json", 0, "selftest rows.json --plugin plugin.so --specimens key.json"),
    ("bench.json", 0, "bench rows.json --plugin plugin.so --kernel plugin/right"),
]


def prepare(frozen, folder):
    """Copies a frozen folder, and builds its plugin with nothing of today's tree."""
    shutil.copytree(frozen, folder, dirs_exist_ok=True)
    flags = ["-std=c11", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "plugin.c", "-o", "plugin.so"], cwd=folder, check=True)


def anonymous(text, environment):
    """Without the host's name and the libraries' folders."""
    for path in environment["libraries"]:
        text = text.replace(json.dumps(path), json.dumps(f"/lib/{Path(path).name}"))
    return text.replace(f'"host":{json.dumps(environment["host"])}', '"host":"host"')


def main():
    if len(sys.argv) != 2 or not (ROOT / "tests/compat" / sys.argv[1]).is_dir():
        sys.exit(__doc__)
    frozen = ROOT / "tests/compat" / sys.argv[1]
    program = Path(os.environ.get("SAMEBITS", ROOT / "build/samebits")).resolve()
    env = {"PATH": os.defpath, "SAMEBITS_OPENCL_DEVICE": "none"}
    shutil.copy(ROOT / "kernels/include/samebits/plugin.h", frozen)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(frozen, folder)
        for file, code, command in STORED:
            arguments = [program, *command.split(), "--report", file]
            done = subprocess.run(arguments, cwd=folder, env=env, capture_output=True, text=True)
            if done.returncode != code:
                sys.exit(f"{command} exited {done.returncode}:\n{done.stdout}{done.stderr}")
        environment = json.loads((folder / "report.json").read_text())["environment"]
        for file in ["journal.jsonl", *(file for file, _, _ in STORED)]:
            text = anonymous((folder / file).read_text(), environment)
            if name in text or str(program.parent) in text:
                sys.exit(f"{file} names a folder of this machine")
            (frozen / file).write_text(text)


if __name__ == "__main__":
    main()
