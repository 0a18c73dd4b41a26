"""A whole-life study: the site's recorded years, repeated while the battery fades and is replaced."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.executor import open_executor
from gridcast.inputs import load_inputs
from gridcast.life_settings import LifeSettings
from gridcast.results.life_study import LifeStudy
from gridcast.runtime.fetched_prices import with_past_prices
from gridcast.site import Site, as_site
from gridcast.studies.cases import STRATEGIES, Case, Sweep, cases_of
from gridcast.studies.finance import PRICED, assumed_prices
from gridcast.studies.life import Life
from gridcast.studies.period import missing_seasons, recorded_period, repeated_days, with_years_from
from gridcast.studies.replay import DEFAULT
from gridcast.studies.sweep import run_cases
from gridcast_core.errors import UserError
from gridcast_core.settings import word

LIMITS = (
    "The building's use is taken to stay as it was. The cell models leave out the sudden fade of an old "
    "cell, rising resistance, self-heating and damage from charging in the cold."
)


def life(
    site: Site | Path | str,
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
    site = as_site(site)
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
    if full or varied.each_year:
        first, count = repeated_days(inputs, settings.history_years)
    else:
        first, count = repeated_days(inputs, min(settings.history_years, ceil(settings.years)))
        count = min(count, settings.days)
    recorded = recorded_period(inputs, first, count, settings.retrain_days, folder)
    cases, billed = cases_of(site, recorded.days, strategies, varied, full), with_years_from(site, first)
    with open_executor(min(workers or os.cpu_count() or 1, len(cases)), cluster) as executor:
        results = run_cases(billed, recorded.days, cases, settings, executor, folder and folder / "cases")
    lives = {case: result for case, result in results.items() if isinstance(result, Life)}
    failures = {
        case.name: str(result) if isinstance(result, UserError) else repr(result)
        for case, result in results.items()
        if isinstance(result, Exception)
    }
    if not lives:
        raise UserError(f"Every case failed. The first: {next(iter(failures.values()))}")
    notes = [*tariff.hidden_peaks(inputs.step), *tariff.remarks, *missing_seasons(inputs, first, count)]
    notes += [*_warnings(site, lives), *recorded.notes, LIMITS]
    return LifeStudy(site, settings, lives, failures, (first, first + timedelta(days=count - 1)), notes)


def _warnings(site: Site, lives: Mapping[Case, Life]) -> Iterator[str]:
    yield from dict.fromkeys(assumed_prices(site.battery, *PRICED))
    for battery in site.battery:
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
