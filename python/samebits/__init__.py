"""Checks that a kernel is right, and that it gives the same bits on every run."""
