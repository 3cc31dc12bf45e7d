"""Ops that users define with a reference in Python."""
