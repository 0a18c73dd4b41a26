"""Forecast past days as they would have been forecast at the time, and score the result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.forecast.arguments import as_levels
from gridcast.forecast.features.trend import trend_of
from gridcast.forecast.features.unusual import uncurtailed
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.metrics import measure
from gridcast.forecast.models.base import Model
from gridcast.forecast.own_model import name_of, own_forecast
from gridcast.forecast.quantiles import column_names, with_band
from gridcast.forecast.request import Request
from gridcast.forecast.settings import MODELS, NAIVE_MODELS, ForecastSettings
from gridcast.inputs import Inputs, load_inputs
from gridcast.results.backtest import Backtest
from gridcast.runtime.model_store import ModelStore
from gridcast.site import Site, as_site
from gridcast.times import parse_day
from gridcast_core.days import DAY, HOUR, day_end, day_start
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_core.progress import track
from gridcast_datasets.quality import summarise

MOST_FORECASTS = 50_000


@dataclass(frozen=True)
class Window:
    issued_at: pd.Timestamp
    first: pd.Timestamp
    """The first step that is scored."""
    end: pd.Timestamp


def backtest(
    site: Site | Path | str,
    target: str,
    start: str | date,
    days: int,
    models: str | Model | Sequence[str | Model] = (),
    issue_time: str = "00:00",
    retrain_days: int | None = None,
    horizon_hours: float | None = None,
    history: pd.DataFrame | None = None,
    quantiles: Sequence[float] | str | None = None,
    future: pd.DataFrame | None = None,
) -> Backtest:
    """Fit each model before the first issue time, then forecast `days` local days from `start`.

    Each day is forecast at its midnight or, with another `issue_time`, at that time on the day before.
    With `horizon_hours`, forecasts of that length follow one another instead, at least one a day.
    `retrain_days` trains afresh that often. Saved models are neither read nor changed.

    `models` are names, or objects of your own that are a `Model`. Such an object's `fit(past)`, if it has
    one, is called whenever the others are trained. The pinball loss is over `quantiles`.
    """
    site = as_site(site)
    inputs, target = load_inputs(site, history, future), column_name(target)
    own = site.forecast.for_target(target)
    if horizon_hours is not None:
        own = own.changed("backtest", horizon_hours=horizon_hours)
    own = own.changed(quantiles=as_levels(quantiles, own))
    contenders = _contenders(models, own)
    windows, notes = _windows(inputs, parse_day(start, site.timezone), days, issue_time, horizon_hours)
    tables: dict[str, pd.DataFrame] = {}
    seconds = {}
    for name, (settings, given) in contenders.items():
        began = time.process_time()
        tables[name], remarks = _replay(inputs, target, settings, given, windows, retrain_days)
        seconds[name] = time.process_time() - began
        notes += remarks
    by_model, metrics, faults = _score(inputs, target, own, tables, windows)
    if own.trend_target:
        notes.append("These scores are of the smooth MSTL trend, and say nothing of the readings.")
    metrics["cpu_s"] = pd.Series(seconds)
    return Backtest(site, target, by_model, metrics, list(dict.fromkeys([*notes, *faults])))


def _contenders(
    models: str | Model | Sequence[str | Model], settings: ForecastSettings
) -> dict[str, tuple[ForecastSettings, Model | None]]:
    contenders: dict[str, tuple[ForecastSettings, Model | None]] = {}
    listed = models if isinstance(models, Sequence) and not isinstance(models, str) else [models]
    for given in listed or [settings.model]:
        if isinstance(given, str):
            named = [settings.changed("backtest", model=name) for name in given.split(",")]
            contenders |= {each.model: (each, None) for each in named}
            continue
        name = name_of(given)
        name += f"_{len(contenders) + 1}" * (name in (*contenders, *MODELS))
        # A model that learns nothing lays out the tasks, with every sensor in them.
        contenders[name] = settings.changed(model="persistence", max_sensors=64), given
    return contenders


def _score(
    inputs: Inputs,
    target: str,
    settings: ForecastSettings,
    tables: dict[str, pd.DataFrame],
    windows: Sequence[Window],
) -> tuple[dict[str, pd.DataFrame], pd.DataFrame, list[str]]:
    """Add the naive forecasts and score them all. Faulty readings are left out, and listed."""
    first, names = next(iter(tables.values())), column_names(with_band(settings.quantiles))
    references = [name for name in NAIVE_MODELS if name not in tables]
    tables = tables | {name: first.assign(**dict.fromkeys(names, first[name])) for name in references}
    clean, findings = inputs.screened(windows[-1].end)
    clean = uncurtailed(clean)
    tested = clean[target].loc[windows[0].first :]
    actual = (trend_of(tested) if settings.trend_target else tested).reindex(first.index).to_numpy()
    peak = float(clean[target].loc[: windows[0].issued_at - inputs.step].abs().max())
    naive = first["seasonal_naive"].to_numpy()
    metrics = pd.DataFrame(
        {name: measure(table, actual, naive, peak, settings.quantiles) for name, table in tables.items()}
    ).T
    metrics.loc[references, ["coverage", *metrics.filter(like="above_")]] = np.nan  # they have no band
    columns = [*names, "actual", "issued_at", "lead_hours"]
    faults = [f for f in findings if f.column == target and f.end > windows[0].first and f.kind != "stale"]
    return (
        {name: table.assign(actual=actual)[columns] for name, table in tables.items()},
        metrics,
        summarise(faults),
    )


def _replay(
    inputs: Inputs,
    target: str,
    settings: ForecastSettings,
    given: Model | None,
    windows: Sequence[Window],
    retrain_days: int | None,
) -> tuple[pd.DataFrame, list[str]]:
    store = ModelStore(
        inputs, stale_days=retrain_days or inf, growth=ModelStore.growth if retrain_days else inf
    )
    model: Forecaster | None = None
    tables, notes = [], []
    for window in track(windows, f"Forecasting with {name_of(given) if given else settings.model}"):
        issued_at, known = window.issued_at, inputs.known_at(window.issued_at, window.end)
        earlier, model = model, store.model(target, known, settings)
        request = Request.of(model, known.past, known.ahead)
        if given is None:
            prediction = model.answer(request, settings.quantiles, known.weather)
            table = prediction.quantiles
            notes += prediction.notes if window is windows[0] else []
        else:
            if model is not earlier and hasattr(given, "fit"):
                given.fit(inputs.before(issued_at))
            table = own_forecast(given, request, with_band(settings.quantiles))
        table = table.join(request.naive()).loc[window.first :]
        tables.append(
            table.assign(issued_at=issued_at, lead_hours=(pd.DatetimeIndex(table.index) - issued_at) / HOUR)
        )
        notes += known.notes if model.spec.drivers else []
    return pd.concat(tables), notes


def _windows(
    inputs: Inputs, start: date, days: int, issue_time: str, horizon_hours: float | None
) -> tuple[list[Window], list[str]]:
    zone, step, index = inputs.site.timezone, inputs.step, pd.DatetimeIndex(inputs.history.index)
    if days < 1 or not index[0].date() <= start <= index[-1].date():
        raise UserError(
            f"The history runs from {index[0]:%Y-%m-%d} to {index[-1]:%Y-%m-%d}, so it has no {days} days "
            f"from {start} to test. Choose a start inside it and at least one day."
        )
    covered = min(days, (index[-1].date() - start).days + 1)
    notes = [f"The history ends after {covered} of the {days} days asked for."] if covered < days else []
    clock = _clock(issue_time)

    def on_grid(moment: pd.Timestamp) -> pd.Timestamp:
        return moment - (moment - index[0]) % step

    def issue(day: date) -> pd.Timestamp:
        wall = pd.Timestamp(day) + clock - (DAY if clock else 0 * DAY)
        return on_grid(wall.tz_localize(zone, ambiguous=True, nonexistent="shift_forward"))

    dates = [start + timedelta(days=number) for number in range(covered)]
    if horizon_hours is None:
        return [Window(issue(day), day_start(day, zone), day_end(day, zone)) for day in dates], notes
    length, end = max(1, round(horizon_hours * HOUR / step)) * step, day_end(dates[-1], zone)
    issues = pd.date_range(on_grid(day_start(start, zone) + clock), end, freq=min(length, DAY // step * step))
    if len(issues) > MOST_FORECASTS:
        raise UserError(
            f"That is {len(issues):,} forecasts, and the limit is {MOST_FORECASTS:,}. Test fewer days."
        )
    return [Window(moment, moment, min(moment + length, end)) for moment in issues[issues < end]], notes


def _clock(text: str) -> pd.Timedelta:
    hours, _, minutes = text.strip().partition(":")
    if not (
        hours.isdecimal() and (minutes or "0").isdecimal() and int(hours) < 24 and int(minutes or 0) < 60
    ):
        raise UserError(f"The issue time is '{text}'. Write a time of day, from 00:00 to 23:59.")
    return pd.Timedelta(hours=int(hours), minutes=int(minutes or 0))
