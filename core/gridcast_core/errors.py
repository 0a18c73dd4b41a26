"""Mistakes that a user can mend, as opposed to faults in gridcast."""

from importlib import import_module
from types import ModuleType


class UserError(Exception):
    """Its message names the file, the field or row, and the way out. Commands exit with status 2."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a library that only one of gridcast's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs the '{extra}' extra ({error}). "
            f"Install it from gridcast's source folder with: pip install '.[{extra}]'"
        ) from error
