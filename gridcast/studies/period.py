"""Which of a site's recorded days stand for its years."""

from datetime import date, timedelta

import pandas as pd

from gridcast.inputs import Inputs
from gridcast.life_settings import YEAR_DAYS
from gridcast.site import Site
from gridcast.studies.recorded_days import SHORT_GAP
from gridcast_core.errors import UserError
from gridcast_core.names import column_name

LEARNING_DAYS = 21
"""The history's first days only train the forecasts."""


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
    months = [day for day in pd.date_range(first, end).date if day.day == tariff.billing_day]
    years = min((len(months) - 1) // 12, most_years)
    if len(months) > 2:
        first, end = months[-1 - 12 * years if years else 0], months[-1]
    return first, (end - first).days


def with_years_from(site: Site, first: date) -> Site:
    """Bill a yearly peak on each twelve repeated months. Cut at New Year, they would have two lower peaks."""
    return site.model_copy(update={"tariff": site.required_tariff().with_years_from(first)})


def missing_seasons(inputs: Inputs, first: date, count: int) -> list[str]:
    """Say that the days fall short of a year, and so if they miss the load that would set its peak."""
    if count >= YEAR_DAYS:
        return []
    notes = [
        f"Only {count} recorded days stand for every year, so the seasons that they lack are not "
        "represented. A whole year takes 13 months of history, since the first weeks train the forecasts."
    ]
    load_kw, end = inputs.history["load_kw"], first + timedelta(days=count)
    highest = pd.DatetimeIndex(load_kw.index)[int(load_kw.argmax())]
    if inputs.site.required_tariff().has_demand_charge and not first <= highest.date() < end:
        notes.append(
            f"The history's highest load, {load_kw.max():,.0f} kW on {highest:%Y-%m-%d}, is not among those "
            "days. The real demand charges, and the battery that suits them, may be larger."
        )
    return notes
