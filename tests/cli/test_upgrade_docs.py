"""The commands of docs/upgrade.md and docs/ci.md, with a plugin in cuDNN's place. tests/slurm runs
those that need Slurm."""

import re
import shlex

import pytest


@pytest.mark.parametrize("page", ["upgrade.md", "ci.md"])
def test_commands(sb, plugin, page):
    sb.write("old-cudnn/release", "1")
    sb.write("new-cudnn/release", "2")
    few = [sb.cases(*({"op": "softmax", "shape": [2, n], "repeats": 2} for n in (3, 4)))]
    few += ["--plugin", plugin("library"), "--kernel=library/same"]
    blocks = re.findall(r"```sh\n(.*?)```", (sb.root / "docs" / page).read_text(), re.S)
    commands = [line for line in "".join(blocks).splitlines() if line.startswith("samebits ")]
    assert len(commands) >= 4
    for command in commands:
        words = shlex.split(command)[1:]
        no_new_driver = "--expect-change driver" in command
        outcome = sb(
            *words, *few * (words[0] in ("run", "compare")), code=3 if no_new_driver else 0
        )
        assert ("INCOMPLETE: --expect-change driver" in outcome.out) == no_new_driver
