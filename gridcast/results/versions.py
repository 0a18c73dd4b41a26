"""The libraries that a study's figures depend on."""

from importlib.metadata import version


def versions() -> dict[str, str]:
    return {name: version(name) for name in ("gridcast", "numpy", "pandas", "pyomo", "highspy", "torch")}
