"""From the tables that a caller gives `predict` to the task that a model is given."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast import arguments
from gridcast.forecast.arrays import Rows
from gridcast.forecast.features.spec import WEATHER, FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.storage import FittedModel
from gridcast_core.days import DAY, HOUR
from gridcast_core.errors import UserError

FURTHEST = 8 * DAY


@dataclass(frozen=True)
class Request:
    task: Task
    """With a late meter it starts before `index`: that is an earlier issue time, which training has seen."""
    index: pd.DatetimeIndex
    """The steps that were asked for."""
    silence: pd.Timedelta
    """How long before them the readings stop."""

    @classmethod
    def of(cls, model: FittedModel, past: pd.DataFrame | pd.Series, ahead: arguments.Horizon) -> Self:
        spec, step = model.spec, model.spec.step
        past = arguments.as_table(past, "past", spec.target, step)
        ahead = arguments.as_ahead(ahead, past, step, FURTHEST)
        declared = _check(spec, past, ahead)
        first, last = (time.tz_convert(model.trained_until.tz) for time in ahead.index[[0, -1]])
        start = first - model.look_back // step * step
        past = arguments.as_numbers(past.loc[start : first - step], spec.categories, [spec.target, *declared])
        known = arguments.as_numbers(ahead[declared], spec.categories, declared)
        line = SeriesTimeline(spec, [past, known], start, max(last + step, first + DAY))
        row = line.row(first)
        seen = np.flatnonzero(np.isfinite(line.measured[:row]))
        silence = step * int(row - 1 - seen[-1] if len(seen) else row)
        late = min(silence, spec.settings.horizon_hours / 2 * HOUR) // step
        return cls(Task(line, row - late, late + len(ahead)), pd.DatetimeIndex(ahead.index), silence)

    @property
    def rows(self) -> Rows:
        return self.task.rows[-len(self.index) :]


def _check(spec: FeatureSpec, past: pd.DataFrame, ahead: pd.DataFrame) -> list[str]:
    """Refuse tables that the model cannot forecast from. Return the known-ahead columns that it reads."""
    arguments.require_columns(past, [spec.target], ", which this model forecasts")
    declared = sorted({column for name, column in spec.declared.items() if name in spec.drivers})
    for argument, table in (("past", past), ("ahead", ahead)):
        for name in (name for name in declared if name not in table):
            lack = f"`{argument}` lacks '{name}', which this model was told is known ahead."
            if name not in WEATHER:
                raise UserError(f"{lack} Add it, with NaN where it is unknown.")
            warnings.warn(f"{lack} The usual weather is assumed.", stacklevel=5)
    arguments.require_known_categories(ahead, spec.categories)
    hours, asked = spec.settings.horizon_hours, len(ahead) * spec.step
    if asked > (FURTHEST if hours >= 24 else spec.horizon * spec.patch * spec.step):
        advice = "Choose a nearer day." if hours >= 24 else f"Raise forecast.horizon_hours from {hours:g}."
        raise UserError(f"{asked / HOUR:g} hours ahead is beyond this model's reach. {advice}")
    return [name for name in declared if name in ahead]
