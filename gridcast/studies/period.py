"""Which of a site's recorded days stand for its years."""

from copy import copy
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from gridcast.inputs import Inputs
from gridcast.life_settings import YEAR_DAYS
from gridcast.site import Site
from gridcast.studies.recorded_days import SHORT_GAP, Recorded, recorded_days
from gridcast_core.days import DAY, steps_between
from gridcast_core.errors import UserError
from gridcast_core.names import column_name

LEARNING_DAYS = 21
"""The history's first days only train the forecasts, unless they are needed to make up a year."""
SAME_WEEKDAY_A_YEAR_ON, BORROWED = 364 * DAY, 84 * DAY


def repeated_days(inputs: Inputs, most_years: int) -> tuple[date, int]:
    """Return the latest whole years that have load and prices, or else whole billing months, or else days."""
    tariff, history = inputs.site.required_tariff(), inputs.history
    load = history.filter(items=["load_kw"]).dropna(how="all").index
    usable = history.reindex(columns=["load_kw", *map(column_name, tariff.columns)]).dropna().index
    if usable.empty:
        needed = " and ".join(["load_kw", *tariff.columns])
        raise UserError(
            f"The history has no step with {needed}. It has the columns: {', '.join(history.columns)}."
        )
    first = max(
        load[0].date() + timedelta(days=LEARNING_DAYS), (usable[0] - inputs.step).date() + timedelta(days=1)
    )
    end = (usable[-1] + inputs.step + (pd.Timedelta(0) if tariff.columns else SHORT_GAP)).date()
    if (end - first).days < 7:
        raise UserError(
            f"A study needs {LEARNING_DAYS} days to learn from and at least 7 to repeat, but the history "
            f"runs from {usable[0]:%Y-%m-%d} to {usable[-1]:%Y-%m-%d}. Give a year or more if you can."
        )
    begin = (usable[0] - SHORT_GAP).date() + timedelta(days=1)
    every_month = [day for day in pd.date_range(begin, end).date if day.day == tariff.billing_day]
    months = every_month if len(every_month) == 13 else [day for day in every_month if day >= first]
    years = min((len(months) - 1) // 12, most_years)
    if len(months) > 2:
        first, end = months[-1 - 12 * years if years else 0], months[-1]
    return first, (end - first).days


def recorded_period(
    inputs: Inputs, first: date, count: int, retrain_days: float, cache: Path | None
) -> Recorded:
    """Forecast the repeated days. If a year has no weeks before it, its own last weeks stand in for them."""
    readings = inputs.history["load_kw"].dropna().index
    unlearnt = min(LEARNING_DAYS - (first - readings[0].date()).days, count)
    if unlearnt <= 0 or readings[-1] - readings[0] < SAME_WEEKDAY_A_YEAR_ON - DAY:
        return recorded_days(inputs, first, count, retrain_days, cache=cache)
    wrapped, history = copy(inputs), inputs.history
    earlier = history.shift(freq=-SAME_WEEKDAY_A_YEAR_ON).loc[
        readings[0] - BORROWED : readings[0] - inputs.step
    ]
    index = steps_between(
        min(earlier.index[0], history.index[0]), history.index[-1] + inputs.step, inputs.step
    )
    wrapped.history = history.combine_first(earlier).reindex(index)
    parts = [recorded_days(wrapped, first, unlearnt, retrain_days, cache=cache)]
    if count > unlearnt:  # on the history as it is, or the last weeks would find themselves a year before
        later = first + timedelta(days=unlearnt)
        parts.append(recorded_days(inputs, later, count - unlearnt, retrain_days, cache=cache))
    notes = [f"The first {unlearnt} days are forecast as if the history's last weeks had come before them."]
    notes += [note for part in parts for note in part.notes]
    return Recorded([day for part in parts for day in part.days], list(dict.fromkeys(notes)))


def with_years_from(site: Site, first: date) -> Site:
    """Bill a yearly peak on each twelve repeated months. Cut at New Year, they would have two lower peaks."""
    return site.model_copy(update={"tariff": site.required_tariff().with_years_from(first)})


def missing_seasons(inputs: Inputs, first: date, count: int) -> list[str]:
    """Say that the days fall short of a year, and so if they miss the load that would set its peak."""
    if count >= YEAR_DAYS:
        return []
    notes = [
        f"Only {count} recorded days stand for every year, so the seasons that they lack are not "
        "represented. Give twelve whole billing months if you can."
    ]
    load_kw, end = inputs.history["load_kw"], first + timedelta(days=count)
    highest = pd.DatetimeIndex(load_kw.index)[int(load_kw.argmax())]
    if inputs.site.required_tariff().has_demand_charge and not first <= highest.date() < end:
        notes.append(
            f"The history's highest load, {load_kw.max():,.0f} kW on {highest:%Y-%m-%d}, is not among those "
            "days. The real demand charges, and the battery that suits them, may be larger."
        )
    return notes
