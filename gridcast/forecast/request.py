"""From the tables that a caller gives `predict` to the task that a model is given."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast import arguments
from gridcast.forecast.arrays import Rows
from gridcast.forecast.features.batch import naive_forecasts
from gridcast.forecast.features.spec import LOOK_BACK, WEATHER, FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.unusual import corrected, idle_days
from gridcast.forecast.postprocess.idle import IdleRegime
from gridcast.forecast.settings import NAIVE_MODELS
from gridcast.forecast.storage import FittedModel
from gridcast_core.days import DAY, HOUR, rows_between
from gridcast_core.errors import UserError

FURTHEST, FURTHEST_WITHOUT_INPUTS = 36 * DAY, 8 * DAY
"""To the end of the 35th day after the issue, and of the seventh."""
YEAR_BEFORE_FROM = 320 * DAY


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
        first, last = (ahead.index[row].tz_convert(model.trained_until.tz) for row in (0, -1))
        start = first - model.look_back // step * step
        past = arguments.as_numbers(
            rows_between(past, start, first), spec.categories, [spec.target, *declared]
        )
        past = corrected(past, spec.target)
        known = arguments.as_numbers(ahead[declared], spec.categories, declared) if declared else None
        tables = [each for each in (_remembered(model, past, start, first), past, known) if each is not None]
        line = SeriesTimeline(spec, tables, start, max(last + step, first + DAY))
        row = line.row(first)
        seen = np.flatnonzero(np.isfinite(line.measured[:row]))
        silence = step * int(row - 1 - seen[-1] if len(seen) else row)
        late = min(silence, spec.settings.horizon_hours / 2 * HOUR) // step
        return cls(Task(line, row - late, late + len(ahead)), pd.DatetimeIndex(ahead.index), silence)

    @property
    def rows(self) -> Rows:
        return self.task.rows[-len(self.index) :]

    def naive(self) -> pd.DataFrame:
        """Return the `seasonal_naive` and `persistence` forecasts, to compare with."""
        naive = naive_forecasts(self.task.timeline, self.rows, self.rows[:1])
        return pd.DataFrame(np.transpose(naive), self.index, list(NAIVE_MODELS))

    def without_idle_days(self) -> tuple[Task, IdleRegime | None]:
        """Return the task with gaps in place of idle days, and how the site may go on if it is idle now."""
        line = self.task.timeline
        days = idle_days(line, self.rows[0])
        # Older ones no longer weigh on the usual day, and last year's break foretells this year's.
        is_recent = np.arange(len(days.past)) > line.fine_table.day[self.rows[0]] - LOOK_BACK.days
        hidden = (days.past | days.closed) & is_recent
        task = replace(self.task, timeline=line.without_days(hidden)) if hidden.any() else self.task
        return task, IdleRegime.at(line, self.rows, days)


def _remembered(
    model: FittedModel, past: pd.DataFrame, start: pd.Timestamp, issued_at: pd.Timestamp
) -> pd.DataFrame | None:
    """Return the readings that the model learnt from, where `past` lacks the last weeks or last year's."""
    end = past.index[0] if len(past) else issued_at
    if end <= issued_at - LOOK_BACK:
        end = min(end, issued_at - YEAR_BEFORE_FROM)
    if end <= start or (model.trained_until - start) % model.spec.step:
        return None
    return rows_between(model.learnt_from, start, end)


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
    if hours < 24:
        reach, advice = spec.horizon * spec.patch * spec.step, f"Raise forecast.horizon_hours from {hours:g}."
    elif spec.drivers:
        reach, advice = FURTHEST, "Choose a nearer day."
    else:
        reach, advice = FURTHEST_WITHOUT_INPUTS, "Choose a nearer day, or train it with known-ahead columns."
    if asked > reach:
        raise UserError(f"{asked / HOUR:g} hours ahead is beyond this model's reach. {advice}")
    return [name for name in declared if name in ahead]
