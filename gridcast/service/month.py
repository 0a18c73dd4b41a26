"""A month's savings, from the history files or from the archive, which also shows how the service did."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast import times
from gridcast.inputs import Inputs, load_inputs
from gridcast.jobs.savings import billing_month, month_savings
from gridcast.results.month_savings import MonthSavings
from gridcast.runtime.fetched_prices import with_past_prices
from gridcast.service.archive import Archive
from gridcast.service.history import JoinedHistory
from gridcast.site import FLOWS, Site, as_site
from gridcast.studies.metered import meter_of
from gridcast_core.days import DAY, day_end, day_start
from gridcast_core.errors import UserError
from gridcast_datasets.steps import onto

NOT_FOLLOWING = (" does not follow:", " does the opposite of its set-point", " cannot write:")
"""The words of the alarms. Set-points are pruned after some weeks, and alarms are kept."""


def savings(
    site: Site | Path | str,
    month: str | None = None,
    *,
    archive: Path | str | None = None,
    cache: Path | str | None = None,
    history: pd.DataFrame | None = None,
) -> MonthSavings:
    """Bill a month, as "2026-12", as it was metered and without the batteries. By default it is the last one.

    `archive` is the folder of `gridcast serve`, whose readings outrank the history files'. Forecasts for the
    replay are kept in the folder `cache`.
    """
    site = as_site(site)
    if not site.battery:
        raise UserError("The site has no battery whose savings could be told. Add a [[battery]] table.")
    if archive is not None and history is not None:
        raise UserError("An archive continues the site's own files. Give either archive or history.")
    now, folder = times.now(site.timezone), Path(cache) if cache else None
    period = billing_month(site, month, now.date())
    if archive is None:
        inputs = with_past_prices(load_inputs(site, history))
        return month_savings(inputs, meter_of(inputs), period, folder)
    with Archive(archive) as opened:
        joined = JoinedHistory(site, opened, min(day_start(period.end_day, site.timezone), now))
        inputs = with_past_prices(joined.for_forecasts())
        result = month_savings(inputs, _meter(joined), period, folder)
        return replace(
            result,
            forecast_scores=_forecast_scores(opened, inputs, *result.days),
            lapses=list(_lapses(opened, site.timezone, *result.days)),
        )


def _meter(history: JoinedHistory) -> pd.DataFrame:
    site, means = history.site, history.means
    powers = means.reindex(columns=[battery.column for battery in site.battery])
    live = means.reindex(columns=["grid_kw", *(f"{battery.name}_soc" for battery in site.battery)])
    live["battery_kw"] = powers.sum(axis=1, min_count=1)
    if history.files.frame.empty:
        return live
    return live.combine_first(onto(meter_of(Inputs(site, history.files)), pd.DatetimeIndex(live.index)))


def _forecast_scores(
    archive: Archive, inputs: Inputs, first: date, last: date
) -> dict[str, dict[str, float]]:
    """Score the 24 hours after each day's first plan. Pruning leaves one a day."""
    tables = []
    for number in range((last - first).days + 1):
        start = day_start(first + timedelta(days=number), inputs.site.timezone)
        if plan := next(archive.plans(start, start + DAY), None):
            table = pd.DataFrame(plan["forecast"])
            table.index = pd.to_datetime(table.pop("timestamp"), utc=True).dt.tz_convert(inputs.site.timezone)
            tables.append(table.loc[table.index < table.index[0] + DAY])
    issued, scores = pd.concat(tables) if tables else pd.DataFrame(), {}
    for flow in (flow for flow in FLOWS if f"{flow}_q50" in issued and flow in inputs.history):
        bands = issued[[f"{flow}_q{level}" for level in (10, 50, 90)]].astype(float)
        known = bands.assign(actual=inputs.history[flow].reindex(issued.index).to_numpy()).dropna()
        low, median, high, actual = known.to_numpy().T
        if len(known):
            scores[flow] = {
                "hours": len(known) * inputs.step / pd.Timedelta(hours=1),
                "mean_kw": actual.mean(),
                "mae_kw": abs(median - actual).mean(),
                "bias_kw": (median - actual).mean(),
                "coverage": ((low <= actual) & (actual <= high)).mean(),
            }
    return scores


def _lapses(archive: Archive, zone: str, first: date, last: date) -> Iterator[dict[str, Any]]:
    """An alarm ends when it is cleared or the service stops. One that outlasts the days has no `end`."""
    start, lapses = day_start(first, zone), list[dict[str, Any]]()
    lasting: dict[str, dict[str, Any]] = {}
    for event in reversed(archive.events(start - 31 * DAY, day_end(last, zone))):
        at = pd.Timestamp(event.at).tz_convert(zone)
        cause = next(
            (event.text.split(words)[0] + words for words in NOT_FOLLOWING if words in event.text), None
        )
        if cause and event.kind == "alarm":
            lasting[cause] = {"start": at, "end": None, "text": event.text}
            lapses.append(lasting[cause])
        for key in list(lasting):
            if event.kind in ("start", "stop") or (event.kind, cause) == ("cleared", key):
                lasting.pop(key)["end"] = at
    return (lapse for lapse in lapses if lapse["end"] is None or lapse["end"] > start)
