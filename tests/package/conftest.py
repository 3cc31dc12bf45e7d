"""Installs and packages of the build that SAMEBITS names, made once, outside the checkout."""

import subprocess
from pathlib import Path

import pytest

from tests.cli.conftest import PROGRAM, ROOT, no_gpu, sb

__all__ = ["no_gpu", "sb"]


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of a `meson install`, moved afterwards."""
    folder = tmp_path_factory.mktemp("install")
    command = ["meson", "install", "-C", PROGRAM.parent, "--no-rebuild", "--quiet"]
    subprocess.run([*command, "--destdir", folder / "staged"], check=True)
    [program] = folder.glob("staged/**/bin/samebits")
    return program.parents[1].rename(folder / "moved é")


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """The archive's path and the package's."""
    folder = tmp_path_factory.mktemp("packages")
    command = [ROOT / "scripts/package", "--from", PROGRAM.parent, "--out", "my dist"]
    made = subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True)
    paths = [Path(line) for line in made.stdout.splitlines()]
    assert sorted(paths) == sorted((folder / "my dist").iterdir())
    return paths


@pytest.fixture(scope="session")
def unpacked(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive") / "some where"
    folder.mkdir()
    subprocess.run(["tar", "-C", folder, "--strip-components=1", "-xf", packages[0]], check=True)
    return folder
