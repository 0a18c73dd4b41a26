"""Which battery to buy: its capacity and its power, by net present value."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.executor import open_executor
from gridcast.inputs import load_inputs
from gridcast.life_settings import LifeSettings, Quote
from gridcast.results.size_study import SizeStudy
from gridcast.runtime.fetched_prices import with_past_prices
from gridcast.site import Site, as_site
from gridcast.studies.finance import PRICED, assumed_prices
from gridcast.studies.operators import with_batteries
from gridcast.studies.period import missing_seasons, recorded_period, repeated_days, with_years_from
from gridcast.studies.sizing import Candidate, Sizing
from gridcast_core.errors import UserError
from gridcast_scheduler.assets.battery import Battery

ANY_BATTERY = Battery(capacity_kwh=1, charge_kw=1, discharge_kw=1)


def size(
    site: Site | Path | str,
    quotes: Sequence[Mapping[str, Any]] = (),
    *,
    cache: Path | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    history: pd.DataFrame | None = None,
) -> SizeStudy:
    """Find the best capacity and power under perfect foresight, then replay sizes near it on forecasts.

    The site's battery gives the kind and the prices, and its own size is tried too. `quotes` are tried beside
    those under `[life]`: each has `capacity_kwh` and `power_kw`, and may have `cost`, `name` and `cell`.
    """
    site = as_site(site)
    tariff = site.required_tariff()
    if len(site.battery) > 1 or not all(battery.power_kw for battery in site.battery):
        raise UserError("size chooses one battery. Keep one [[battery]] table, with a power above 0.")
    settings = LifeSettings.parse(dict(site.life) | {"quote": [*site.life.quote, *quotes]}, "The quotes")
    own = [Quote(name="Given size", capacity_kwh=b.capacity_kwh, power_kw=b.power_kw) for b in site.battery]
    kind = site.battery[0] if site.battery else ANY_BATTERY
    new = kind.model_copy(update={"initial_health": 1.0})

    inputs, folder = with_past_prices(load_inputs(site, history)), Path(cache) if cache else None
    first, count = repeated_days(inputs, most_years=1)
    recorded = recorded_period(inputs, first, count, settings.retrain_days, folder)
    sizing = Sizing(with_batteries(with_years_from(site, first), [new]), recorded.days, settings)
    given = [*own, *settings.quote]
    most_at_once = 2 + len(given)  # with the two sizes that are proposed first
    with open_executor(min(workers or os.cpu_count() or 1, most_at_once), cluster) as executor:
        candidates = sizing.candidates(given, executor, folder and folder / "cases")

    notes = [*tariff.hidden_peaks(inputs.step), *tariff.remarks, *missing_seasons(inputs, first, count)]
    notes += [*_warnings(kind, sizing, candidates), *recorded.notes]
    optimum = {**sizing.optimum._asdict(), "saving_bound": sizing.bound(sizing.optimum)}
    last = first + timedelta(days=count - 1)
    return SizeStudy(site, settings, kind, optimum, candidates, (first, last), list(dict.fromkeys(notes)))


def _warnings(kind: Battery, sizing: Sizing, candidates: Sequence[Candidate]) -> Iterator[str]:
    yield from assumed_prices([kind], *PRICED)
    if any(found > 0.999 * most for found, most in zip(sizing.optimum, sizing.model.largest, strict=True)):
        yield (
            "With foresight, a battery larger than the site can use would still pay, by trading. The search "
            "stops there. Set the connection's limits under [grid], and check that export is paid so."
        )
    if more := sizing.untried:
        yield f"An untried size may be worth more. Add --quote {more.capacity_kwh:g}:{more.power_kw:g}."
    doubts = {
        "it takes the tariff's tiers, steps, minimums or net metering as linear": not sizing.model.is_bound,
        "it leaves the flexible devices unplanned": sizing.microgrid.devices,
        "it is found on longer steps than the data's": sizing.is_coarse,
    }
    if reasons := [words for words, holds in doubts.items() if holds]:
        yield f"The saving with foresight is an estimate, and no strict bound: {', and '.join(reasons)}."
    for candidate in candidates:
        if not candidate.is_sound:
            yield (
                f"With {candidate.name}, {candidate.figures['failed_plans']:g} days could not be planned, "
                "so it is not recommended."
            )
