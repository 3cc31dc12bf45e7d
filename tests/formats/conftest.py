"""The fixtures of tests/cli. As there, SAMEBITS names the program."""

import pytest

from tests.cli.conftest import Samebits, plugin, sb  # noqa: F401
from tests.cli.samples import write_samples


@pytest.fixture(scope="session")
def samples(tmp_path_factory, plugin):  # noqa: F811
    return write_samples(Samebits(tmp_path_factory.mktemp("samples")), plugin)
