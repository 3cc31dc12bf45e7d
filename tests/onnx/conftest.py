"""The fixtures of the end-to-end tests serve here too."""

from tests.cli.conftest import sb

__all__ = ["sb"]
