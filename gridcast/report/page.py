"""Fill a template. Everything is escaped, so a user's text stays text."""

import math
from base64 import b64encode
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


def render(template: str, **context: Any) -> str:
    """Return a whole page. Its template extends `base.html.j2` and sets `title`."""
    return _environment().get_template(template).render(context)


def number(value: float | None, digits: int = 0) -> str:
    """Format with thousands separators and a true minus sign. What is undefined is a dash."""
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:z,.{digits}f}".replace("-", "−")


def money(value: float | None, currency: str = "", digits: int = 2) -> str:
    """Format an amount with its currency."""
    return f"{number(value, digits)}\N{NO-BREAK SPACE}{currency}".strip()


def percent(share: float | None, digits: int = 0) -> str:
    """Format a fraction as a percentage."""
    return "–" if share is None or not math.isfinite(share) else f"{number(100 * share, digits)}%"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("gridcast.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, money=money, percent=percent)
    plotly_gz = files("gridcast.report").joinpath("plotly/plotly-cartesian.min.js.gz").read_bytes()
    environment.globals.update(
        plotly_base64=Markup(b64encode(plotly_gz).decode()), version=version("gridcast")
    )
    return environment
