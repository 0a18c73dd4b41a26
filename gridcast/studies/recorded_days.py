"""A site's past days as a replay needs them: what `plan` would have expected, and what then happened."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import pandas as pd

from gridcast.inputs import Inputs
from gridcast.runtime.outlook import Outlooks
from gridcast.site import FLOWS
from gridcast.studies.forecast_cache import cached_predict
from gridcast.studies.given_forecasts import given_predict
from gridcast.studies.issue_times import IssueTimes, LateInputs, with_published_prices
from gridcast.studies.operators import Day, Stretch
from gridcast_core.days import DAY, HOUR, day_end, day_start, steps_between
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_core.progress import track
from gridcast_datasets.steps import onto
from gridcast_scheduler.valuation.recent_days import PAST_DAYS

MOST_MISSING = 0.25
SHORT_GAP = 2 * HOUR
AT_MIDNIGHT = IssueTimes()


@dataclass(frozen=True)
class Recorded:
    days: Sequence[Day]
    notes: list[str]
    forecast_notes: Sequence[str] = ()
    """What was said of the first forecast alone, such as a cold start. It does not describe a whole year."""


def recorded_days(
    inputs: Inputs,
    first: date,
    count: int,
    retrain_days: float,
    issues: IssueTimes = AT_MIDNIGHT,
    cache: Path | None = None,
    forecasts: pd.DataFrame | Path | str | None = None,
) -> Recorded:
    """Forecast from each issue time, with models that have not seen what follows, or take given `forecasts`.

    Forecasts are kept in `cache`, and used again while the history and the forecast's settings are the same.
    A stretch belongs to the day on which it begins.
    """
    site, last = inputs.site, first + timedelta(days=count - 1)
    tariff, end = site.required_tariff(), day_end(last, site.timezone)
    actual, notes = _actual_flows(inputs, day_start(first, site.timezone), end)
    tariff.rates(inputs.history.reindex(actual.index))  # find a missing price before training
    if issues.meter_delay_hours:
        inputs = LateInputs(inputs, issues.meter_delay_hours * HOUR)
    if forecasts is None:
        predict = cached_predict(inputs, (first, issues), retrain_days, cache)
    else:
        predict = given_predict(inputs, forecasts)
    # A given forecast of the next day may have been made later, so it is not looked at.
    outlooks = Outlooks(inputs, predict, is_live=False, with_next_day=forecasts is None)
    times = issues.between(first, count, inputs)
    kept = [*FLOWS, *map(column_name, tariff.columns)]
    days: dict[date, list[Stretch]] = {}
    for issued_at, until in track(list(pairwise([*times, end])), "Forecasting"):
        outlook = outlooks.at(issued_at, issues.end_of_plan(issued_at, last, inputs))
        known, expected = outlooks.known, outlook.frame.loc[outlook.frame.index < until]
        came = onto(actual.loc[issued_at : until - inputs.step], pd.DatetimeIndex(expected.index))
        past = known.past.loc[issued_at - PAST_DAYS * DAY :].filter(items=kept).copy()
        outlook = with_published_prices(replace(outlook, past=past), inputs)
        notes += known.notes
        if not days:
            forecast_notes = outlooks.forecast.notes
        days.setdefault(issued_at.date(), []).append(Stretch(outlook, expected.assign(**came)))
    return Recorded(list(days.values()), list(dict.fromkeys(notes)), forecast_notes)


def _actual_flows(inputs: Inputs, start: pd.Timestamp, end: pd.Timestamp) -> tuple[pd.DataFrame, list[str]]:
    """Return the measured flows, with gaps filled in so that every step can be run and billed."""
    history, step = inputs.history.filter(items=FLOWS), inputs.step
    index = steps_between(start, end, step)
    readings = history["load_kw"].dropna().index if "load_kw" in history else history.index[:0]
    if readings.empty:
        raise UserError("The history has no readings of load_kw. Name the load's column under [data].")
    span = f"The history runs from {readings[0]:%Y-%m-%d} to {readings[-1]:%Y-%m-%d}"
    if start <= readings[0] or end > readings[-1] + step + SHORT_GAP:
        raise UserError(
            f"{span}, so it cannot replay {start:%Y-%m-%d} to {index[-1]:%Y-%m-%d}. "
            "Choose days within it, with some weeks before them to learn from."
        )
    if (start - history.index[0]) % step:
        raise UserError(
            f"The history's steps do not begin at midnight, as on {start:%Y-%m-%d}. Give finer steps."
        )
    missing = history.reindex(index).isna()
    if (share := missing["load_kw"].mean()) > MOST_MISSING:
        raise UserError(
            f"{span}, but load_kw is missing in {share:.0%} of the days from {start:%Y-%m-%d} to "
            f"{index[-1]:%Y-%m-%d}. Add those readings, or replay other days."
        )
    actual = history.reindex(steps_between(start - 28 * DAY, end, step))
    for name, column in actual.items():
        gap_steps = column.isna().groupby(column.notna().cumsum()).transform("sum")
        column = column.fillna(column.interpolate().where(gap_steps <= SHORT_GAP // step))
        for weeks in (1, -1, 2, -2, 3, -3, 4, -4):
            column = column.fillna(column.shift(weeks * (7 * DAY // step)))
        actual[name] = column.fillna(column.median() if name == "load_kw" else 0.0)
    notes = [
        f"{name} is missing in {count:,} steps ({count / len(index):.1%}). Short gaps are bridged, "
        "and longer "
        "ones repeat a nearby week."
        for name, count in missing.sum().items()
        if count
    ]
    return actual.loc[start:], notes
