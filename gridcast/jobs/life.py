"""A whole-life study: the site's recorded years, repeated while the battery fades and is replaced."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.executor import open_executor
from gridcast.inputs import Inputs, load_inputs
from gridcast.life_settings import YEAR_DAYS, LifeSettings
from gridcast.results.life_study import LifeStudy
from gridcast.runtime.fetched_prices import with_past_prices
from gridcast.site import Site
from gridcast.studies.cases import STRATEGIES, Case, Sweep, cases_of
from gridcast.studies.life import Life
from gridcast.studies.recorded_days import SHORT_GAP, recorded_days
from gridcast.studies.replay import DEFAULT
from gridcast.studies.sweep import run_cases
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_core.settings import word

LEARNING_DAYS = 21
"""The history's first days only train the forecasts."""
LIMITS = (
    "The cell models leave out knees, resistance growth, self-heating and plating in the cold. "
    "The load repeats unchanged. A cycle's C-rate is its mean while current flows."
)


def life(
    site: Site,
    years: float | None = None,
    *,
    strategies: Sequence[str] | None = None,
    sweep: Mapping[str, Any] | None = None,
    full: bool = False,
    cache: Path | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    history: pd.DataFrame | None = None,
) -> LifeStudy:
    """Live the battery's life once for each strategy, and once for each case of the sweep.

    `sweep` takes lists for `wear_price` and `size` (multiples), `cell`, `temp_c`, `planning_cell` and
    `forecast_error`, and `each_year=True`. `full` adds a usual range of each. With a `cache` folder,
    an interrupted study resumes.
    """
    if not site.battery:
        raise UserError("A life study needs a battery. Add a [[battery]] table to the site file.")
    tariff = site.required_tariff()
    if strategies is None:
        strategies = [name for name in STRATEGIES if name != "peak_shaver" or tariff.has_demand_charge]
    settings = site.life if years is None else LifeSettings.parse(dict(site.life) | {"years": years}, "life")
    varied, strategies = Sweep.parse(sweep or {}, "sweep"), [word(name) for name in strategies]
    if unknown := [name for name in strategies if name not in STRATEGIES]:
        raise UserError(f"'{unknown[0]}' is not a strategy. Choose from {', '.join(STRATEGIES)}.")
    inputs, folder = with_past_prices(load_inputs(site, history)), Path(cache) if cache else None
    first, count = _repeated_days(inputs, settings, whole=full or varied.each_year)
    recorded = recorded_days(inputs, first, count, settings.retrain_days, cache=folder)
    cases = cases_of(site, recorded.days, strategies, varied, full)
    with open_executor(min(workers or os.cpu_count() or 1, len(cases)), cluster) as executor:
        results = run_cases(site, recorded.days, cases, settings, executor, folder and folder / "cases")
    lives = {case: result for case, result in results.items() if isinstance(result, Life)}
    failures = {
        case.name: str(result) if isinstance(result, UserError) else repr(result)
        for case, result in results.items()
        if isinstance(result, Exception)
    }
    if not lives:
        raise UserError(f"Every case failed. The first: {next(iter(failures.values()))}")
    notes = [*tariff.hidden_peaks(inputs.step), *tariff.remarks, *_warnings(site, lives, count)]
    notes += [*recorded.notes, LIMITS]
    return LifeStudy(site, settings, lives, failures, (first, first + timedelta(days=count - 1)), notes)


def _repeated_days(inputs: Inputs, settings: LifeSettings, whole: bool) -> tuple[date, int]:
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
            f"A life study needs {LEARNING_DAYS} days to learn from and at least 7 to repeat, but the "
            "history "
            f"runs from {usable[0]:%Y-%m-%d} to {usable[-1]:%Y-%m-%d}. Give a year or more if you can."
        )
    months = [day for day in pd.date_range(first, end).date if day.day == tariff.billing_day]
    years = min(
        (len(months) - 1) // 12,
        settings.history_years,
        settings.history_years if whole else ceil(settings.years),
    )
    if len(months) > 2:
        first, end = months[-1 - 12 * years if years else 0], months[-1]
    count = (end - first).days
    return first, count if whole else min(count, settings.days)


def _warnings(site: Site, lives: Mapping[Case, Life], count: int) -> Iterator[str]:
    if count < YEAR_DAYS:
        yield (
            f"Only {count} recorded days stand for every year, so the seasons that they lack are not "
            "represented."
        )
    for battery in site.battery:
        if "replacement_cost_per_kwh" not in battery.model_fields_set:
            yield (
                f"{battery.name} is taken to cost {battery.replacement_cost_per_kwh:g} a kWh. Set its "
                "replacement_cost_per_kwh."
            )
        if not battery.fades:
            yield (
                f"{battery.name} names no cell, so it is aged as {battery.cell_model.name}. Its plans "
                "keep their flat wear price."
            )
    for case, life in lives.items():
        if failed := life.figures["failed_plans"]:
            yield (
                f"In {case.name}, {failed:g} plans were impossible, and the self-consumption rule ran "
                "instead."
            )
        if case == Case(DEFAULT):
            yield from (
                warning for battery in life.figures["batteries"].values() for warning in battery["warnings"]
            )
    if unpriced := sorted({case.cell for case in lives if case.cell} - set(site.life.cell_cost_per_kwh)):
        yield (
            f"The price of {' and '.join(unpriced)} is taken to be the battery's own. "
            "Set cell_cost_per_kwh under [life]."
        )
