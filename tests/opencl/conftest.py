"""These tests run the program as those of tests/cli do."""

from tests.cli.conftest import no_gpu, rows, sb

__all__ = ["no_gpu", "rows", "sb"]
