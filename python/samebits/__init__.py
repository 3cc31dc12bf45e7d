"""Checks that a kernel is right, and that it gives the same bits on every run."""

from ._install import get_include

__all__ = ["get_include"]
