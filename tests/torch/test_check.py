"""Runs samebits.check's examples, and its tests that need PyTorch, in an interpreter with it."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.cli.conftest import ROOT
from tests.torch.test_pytorch import pytestmark

__all__ = ["pytestmark"]

# That interpreter borrows this one's pytest, which is pure Python.
RUN = "import sys; sys.path.append(sys.argv.pop()); import pytest; sys.exit(pytest.main())"


def test_check_with_pytorch():
    tests = [
        "tests/torch/check_with_pytorch.py",
        "tests/torch/check_of_models.py",
        "examples/check",
    ]
    packages = Path(pytest.__file__).parents[1]
    done = subprocess.run(
        [os.environ["SAMEBITS_TORCH_PYTHON"], "-c", RUN, "-qrs", "--noconftest", *tests, packages],
        cwd=ROOT,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
