"""Thin commands over the Python API. They import it late, so that `--help` is instant."""
