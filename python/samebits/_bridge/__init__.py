"""Presents a Python file to the worker as a backend of the plugin ABI."""
