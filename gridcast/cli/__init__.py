"""Thin commands over the Python API, which loads on first use, so that `--help` is instant."""
