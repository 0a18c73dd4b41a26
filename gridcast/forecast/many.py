"""Forecasts of many meters at once, from and to long tables."""

from collections.abc import Hashable, Sequence
from math import ceil
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.forecast.arguments import (
    as_levels,
    as_numbers,
    as_table,
    categories_of,
    require_known_categories,
)
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.long_tables import ID, TIME, VALUE, about_series, has_zone, split_series
from gridcast.forecast.models.covariates import CovariateEffects
from gridcast.forecast.models.pretrained import Pretrained, forecast_tasks
from gridcast.forecast.place import Place
from gridcast.forecast.pretraining.weights import load_network
from gridcast.forecast.quantiles import column_names
from gridcast.forecast.settings import ForecastSettings
from gridcast_core.days import DAY, HOUR, step_of, steps_between
from gridcast_core.errors import UserError
from gridcast_core.progress import track
from gridcast_datasets.quality import impossible_power

LONGEST_HOURS = 35 * 24
SERIES_AT_ONCE = 16


def forecast_many(
    history: pd.DataFrame,
    horizon_hours: float | None = None,
    timezone: str | None = None,
    country: str | None = None,
    ahead: pd.DataFrame | None = None,
    quantiles: Sequence[float] | None = None,
    weights: Path | str | None = None,
) -> pd.DataFrame:
    """Forecast each meter in `history` with the pretrained network. Return `unique_id, ds, q10, q50, q90`.

    `history` has the columns `unique_id`, `ds` (each interval's start) and `y`, and any covariates. Each
    series needs three days of readings, at its own step of 1 to 60 minutes. Times without a zone are on the
    clock of `timezone`, which is by default the zone of `ds`. `country` gives the public holidays.

    `ahead` has `unique_id`, `ds` and the covariates that are known ahead; call the temperature `temp_c`.
    A forecast starts at its series' first later row in `ahead`, or else after the last one in `history`.
    It covers `horizon_hours`: by default all of `ahead`, or else 24. Spikes in `y` are left out.
    `weights` names a file from `pretrain`.
    """
    if horizon_hours is not None and not (
        isinstance(horizon_hours, int | float | np.number) and 0 < horizon_hours <= LONGEST_HOURS
    ):
        raise UserError(
            f"`horizon_hours` is {horizon_hours!r}. Give a number above 0, up to {LONGEST_HOURS}."
        )
    settings, place = ForecastSettings(), Place(country)
    levels, network = as_levels(quantiles, settings), load_network(Path(weights) if weights else None)
    pasts = split_series(history, "`history`", timezone, [VALUE])
    names, zone = list(pasts), str(pd.DatetimeIndex(next(iter(pasts.values())).index).tz)
    aheads = None if ahead is None else split_series(ahead, "`ahead`", zone)
    values, times = [], []
    for first in track(range(0, len(names), SERIES_AT_ONCE), "Forecasting"):
        tasks = []
        for name in names[first : first + SERIES_AT_ONCE]:
            with about_series(name):
                tasks.append(_task(pasts[name], _rows_of(name, aheads), horizon_hours, place, settings))
        effects = {task.timeline: CovariateEffects.fit(task.timeline, task.origin) for task in tasks}
        for task, forecast in zip(tasks, forecast_tasks(network, tasks, effects, levels), strict=True):
            values.append(forecast.clip(task.timeline.spec.lowest))
            times.append(task.timeline.index[task.rows])
    index = pd.DatetimeIndex(times[0].append(times[1:]))
    keys = {
        ID: pd.Index(names).repeat(list(map(len, times))),
        TIME: index if has_zone(history) else index.tz_localize(None),
    }
    return pd.DataFrame(keys | dict(zip(column_names(levels), np.concatenate(values).T, strict=True)))


def _rows_of(name: Hashable, aheads: dict[Hashable, pd.DataFrame] | None) -> pd.DataFrame | None:
    if aheads is not None and name not in aheads:
        raise UserError("`ahead` has no rows of this series. Add them, with NaN where nothing is known.")
    return None if aheads is None else aheads[name].drop(columns=VALUE, errors="ignore")


def _task(
    past: pd.DataFrame,
    ahead: pd.DataFrame | None,
    hours: float | None,
    place: Place,
    settings: ForecastSettings,
) -> Task:
    covariates = [] if ahead is None else list(ahead.columns)
    for name in (name for name in covariates if name not in past):
        raise UserError(
            f"`ahead` has the column '{name}', and `history` has not. Give it in both, or neither."
        )
    past = as_table(past[[VALUE, *covariates]], "history", VALUE)
    categories = categories_of(past, covariates)
    past = as_numbers(past, categories, list(past.columns))
    read = past.index[past[VALUE].notna().to_numpy()]
    if len(read) < 2 or len(read) * (step := step_of(past.index)) < Pretrained.fewest_days * DAY:
        raise UserError(f"It has under {Pretrained.fewest_days} days of readings. Add more, or leave it out.")
    past[VALUE] = past[VALUE].mask(impossible_power("load_kw", past[VALUE].to_numpy(), HOUR / step))
    start, span, tables = past.index[-1] + step, (hours or 24) * HOUR, []
    if ahead is not None:
        ahead = _known_ahead(ahead[ahead.index > read[-1]], read[-1], step, hours)
        require_known_categories(ahead, categories)
        start, span, tables = ahead.index[0], len(ahead) * step, [as_numbers(ahead, categories, covariates)]
    first, end = start - Pretrained.look_back // step * step, start + span
    spec = FeatureSpec.fit(past, VALUE, settings, place, list(past.columns[1:]), categories)
    line = SeriesTimeline(spec, [past.loc[first : start - step], *tables], max(first, past.index[0]), end)
    return Task(line, line.row(start), len(steps_between(start, end, step)))


def _known_ahead(
    ahead: pd.DataFrame, last_read: pd.Timestamp, step: pd.Timedelta, hours: float | None
) -> pd.DataFrame:
    ahead = as_table(ahead, "ahead", VALUE, step)
    steps = ceil(hours * HOUR / step) if hours else len(ahead)
    if not 0 < steps <= len(ahead) or (ahead.index[0] - last_read) % step:
        span, advice = (f"of {hours:g} hours", ", or lower `horizon_hours`") if hours else ("to forecast", "")
        raise UserError(
            f"`ahead` needs a row for each step {span} after the last reading, at {last_read}. "
            f"Add rows on the history's grid{advice}."
        )
    if ahead.index[steps - 1] - ahead.index[0] >= LONGEST_HOURS * HOUR:
        raise UserError(f"`ahead` covers over {LONGEST_HOURS} hours. Shorten it, or give `horizon_hours`.")
    return ahead.iloc[:steps]
