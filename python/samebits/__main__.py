"""The `samebits` command of a wheel. It tells the program about this Python, and becomes it."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NoReturn

from ._install import program


def nvidia_folders() -> list[str]:
    """Where NVIDIA's wheels keep their libraries, in the order in which Python would import."""
    sites = [Path(site) for site in sys.path if Path(site).is_absolute()]
    folders = [str(folder) for site in sites for folder in sorted(site.glob("nvidia/*/lib"))]
    # The loader would split a path at these.
    return [folder for folder in folders if ":" not in folder and ";" not in folder]


def command_name() -> str:
    """What the commands that samebits prints begin with."""
    script = sys.argv[0]
    return "samebits" if script in (__file__, shutil.which("samebits")) else script


def main() -> NoReturn:
    os.environ["SAMEBITS_WHEEL_PYTHON"] = sys.executable
    os.environ["SAMEBITS_WHEEL_LIBRARIES"] = ":".join(nvidia_folders())
    # Python ignores these, and the program would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program(), [command_name(), *sys.argv[1:]])
    except OSError as error:
        print(f"samebits: cannot run {program()}: {error.strerror}", file=sys.stderr)
        sys.exit(3)  # Python's own status, 1, would pass for a finding


if __name__ == "__main__":
    main()
