"""A heat pump's coefficient of performance: a number, a column, or a curve over its source's temperature."""

from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter

from gridcast_core.settings import Settings, listed
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.settings import NumberOrColumn

HIGHEST_COP = 20


class CopPoint(Settings):
    temp_c: float
    """The temperature of the heat pump's source."""
    cop: float = Field(gt=0, le=HIGHEST_COP)
    """The data sheet's COP there."""


_curve = TypeAdapter(Annotated[tuple[CopPoint, ...], Field(min_length=2)])
_number_or_column = TypeAdapter[float | str](NumberOrColumn)


def _cop(given: Any) -> float | str | tuple[CopPoint, ...]:
    if isinstance(given, list | tuple | dict):
        points = sorted(_curve.validate_python(listed(given)), key=lambda point: point.temp_c)
        if len({point.temp_c for point in points}) < len(points):
            raise ValueError("two points have the same temp_c. Give one cop for each temperature.")
        return tuple(points)
    cop = _number_or_column.validate_python(given)
    if isinstance(cop, float) and not 0 < cop <= HIGHEST_COP:
        raise ValueError(f"{cop:g} is out of range. A COP is above 0 and at most {HIGHEST_COP}.")
    return cop


Cop = Annotated[float | str | tuple[CopPoint, ...], BeforeValidator(_cop)]


def cop_at(curve: tuple[CopPoint, ...], source_c: Floats) -> Floats:
    """Interpolate between the points. Beyond them, the nearest one holds."""
    return np.interp(source_c, [point.temp_c for point in curve], [point.cop for point in curve])
