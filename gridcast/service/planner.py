"""One plan, made as `gridcast plan` makes it. This runs in the worker process."""

import json
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gridcast.forecast.models.catalogue import fewest_days
from gridcast.inputs import Inputs, Known
from gridcast.runtime.model_store import ModelStore
from gridcast.runtime.outlook import Outlooks
from gridcast.runtime.present import Present, present_state
from gridcast.runtime.site_forecast import SiteForecast
from gridcast.runtime.site_runtime import SiteRuntime
from gridcast.service.archive import Archive, Expected
from gridcast.service.history import JoinedHistory
from gridcast.service.plan_request import Planned, PlanRequest
from gridcast.service.savings import saving_so_far
from gridcast.site import FLOWS
from gridcast_core.days import DAY, HOUR, day_end, step_of, steps_between
from gridcast_core.errors import UserError
from gridcast_core.files import json_text
from gridcast_core.names import column_name
from gridcast_datasets.steps import onto
from gridcast_scheduler.assets.states import EvState
from gridcast_scheduler.plan import Plan

FORMAT_VERSION = 1
PRICES_DUE = 9 * HOUR
"""Day-ahead prices are out in the early afternoon, so known prices should always reach this far."""


def plan_now(request: PlanRequest) -> Planned:
    """Plan from the step under way to the end of tomorrow, or as far as prices are known."""
    site, tariff = request.site, request.site.required_tariff()
    now = pd.Timestamp(round(request.now * 1000), unit="ms", tz=site.timezone)
    with Archive(request.folder) as archive:
        history = JoinedHistory(site, archive, now)
    start, inputs = history.start, history.for_forecasts()
    predict, learning = _forecaster(inputs, start)
    end, late = _end_of_prices(inputs, start, day_end(now.date() + timedelta(days=1), site.timezone))
    guessed = _set_levels(history, request)
    present = _present(history, request)

    outlooks = Outlooks(inputs, predict, is_live=False)
    caps = (*site.demand_response, *filter(None, [request.overrides.cap]))
    capped = site.model_copy(update={"demand_response": caps})
    plan = SiteRuntime(capped, partial(outlooks.at, end=end), present.state, start.timestamp).replan()

    forecast = outlooks.forecast.table.join(outlooks.known.ahead).loc[: end - inputs.step]
    peaks_kw = [
        present.state.peaks.get(charge, {}).get(period, 0.0)
        for charge, periods in tariff.current_periods(start).items()
        for period in periods
    ]
    warnings = [*filter(None, [late]), *guessed, *_doubts(outlooks, end), *present.warnings]
    content = plan.summary() | {
        "format_version": FORMAT_VERSION,
        "issued_at": now,
        "step_minutes": 60 * plan.horizon.hours,
        "warnings": [*warnings, *(shortfall.sentence for shortfall in plan.shortfalls), *plan.notes],
        "notes": [
            *learning,
            *tariff.hidden_peaks(inputs.step),
            *present.notes,
            *outlooks.known.notes,
            *outlooks.forecast.notes,
        ],
        "so_far": saving_so_far(history),
        "steps": _rows(plan.table),
        "forecast": _rows(forecast),
    }
    return Planned(
        plan,
        json.dumps(json.loads(json_text(content)), separators=(",", ":")),
        _expected(plan, forecast),
        None if guessed else plan.next_state,
        max(peaks_kw, default=None),
        late,
        bool(outlooks.price_warnings),
    )


def _forecaster(inputs: Inputs, start: pd.Timestamp) -> tuple[Callable[[Known], SiteForecast], list[str]]:
    site, load_kw = inputs.site, inputs.before(start).get("load_kw")
    days = 0 if load_kw is None else load_kw.count() * inputs.step / DAY
    if days < 1:
        raise UserError(
            f"Plans need a day of readings, and there are {24 * days:.1f} hours so far. "
            "To plan at once, name a history file under [data]."
        )
    inputs.require_recent(start)
    flows = [name for name in FLOWS if name in inputs.history]
    if days < (needed := 1 + max(fewest_days(site.forecast.for_target(name), name) for name in flows)):
        return _days_so_far, [
            f"Until there are {needed} days of readings, the forecast repeats those so far."
        ]
    return ModelStore(inputs, site.forecast.folder).predict, []


def _days_so_far(known: Known) -> SiteForecast:
    """Each earlier day is a scenario."""
    index, quantiles, scenarios = pd.DatetimeIndex(known.ahead.index), {}, {}
    past = known.past.filter(items=FLOWS).dropna(subset="load_kw")
    clock = pd.DatetimeIndex(past.index)
    for name, column in past.items():
        days = column.groupby([clock.time, clock.date]).mean().unstack().reindex(index.time)
        usual = days.mean(axis=1).interpolate(limit_direction="both").fillna(0)
        paths = np.where(days.isna(), usual.to_numpy()[:, None], days).T
        bands = np.quantile(paths, [0.1, 0.5, 0.9], axis=0).T
        quantiles[str(name)], scenarios[str(name)] = pd.DataFrame(bands, index, ["q10", "q50", "q90"]), paths
    return SiteForecast(quantiles, scenarios, [])


def _end_of_prices(inputs: Inputs, start: pd.Timestamp, end: pd.Timestamp) -> tuple[pd.Timestamp, str | None]:
    """Return how far the site's files give prices, and a warning if that is not far. Feeds fill their own."""
    site, index = inputs.site, steps_between(start, end, inputs.step)
    names = list({*map(column_name, site.required_tariff().columns)} - {feed.column for feed in site.prices})
    prices = inputs.reading.frame.reindex(index=index, columns=names)
    if inputs.future:
        prices = prices.fillna(onto(inputs.future.frame, index))
    unpriced = index[prices.isna().any(axis=1)]
    if unpriced.empty or unpriced[0] == start:  # with none at all, the tariff says what is missing
        return end, None
    warning = f"Prices are known only until {unpriced[0]:%a %H:%M}, so the plan ends there."
    return unpriced[0], warning if unpriced[0] - start < PRICES_DUE else None


def _set_levels(history: JoinedHistory, request: PlanRequest) -> list[str]:
    """Return a warning for each battery whose charge has never been read."""
    site, signals = request.site, request.signals
    for name in (f"{store.name}_c" for store in site.thermal if f"{store.name}_c" in signals):
        history.set_level(name, signals[name])
    return [
        f"The charge of {b.name} has not been read yet, so the plan takes it as half full."
        for b in site.battery
        if not history.set_level(f"{b.name}_soc", signals.get(f"{b.name}_soc"), (b.soc_min + b.soc_max) / 2)
    ]


def _present(history: JoinedHistory, request: PlanRequest) -> Present:
    site, state = request.site, request.state
    find = partial(present_state, site, history.start, history.for_state(), state)
    try:
        present = find(peak_kw=request.peak_kw)
    except UserError:  # `plan` would ask for the peak. A service can only count it from now on.
        present = find(peak_kw=0.0)
        present.warnings.append("The peak before the first reading is not known. Give it with --peak-kw.")
    unplugged = [ev.name for ev in site.ev if request.signals.get(f"{ev.name}_connected") == 0]
    away = dict.fromkeys(unplugged, EvState(connected=False))
    evs = present.state.evs | request.overrides.sessions | away
    jobs = present.state.jobs | request.jobs.progress(history.start.timestamp())
    return replace(present, state=present.state.model_copy(update={"evs": evs, "jobs": jobs}))


def _doubts(outlooks: Outlooks, end: pd.Timestamp) -> list[str]:
    """`plan` refuses a hole in the weather. Here nobody is at hand to mend it, so it only warns."""
    try:
        weather = outlooks.inputs.require_weather(outlooks.known, end)
    except UserError as error:
        weather = [str(error)]
    return [*outlooks.price_warnings, *weather, *outlooks.known.warnings]


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.round(6).rename_axis("timestamp").reset_index().to_dict("records")


def _expected(plan: Plan, forecast: pd.DataFrame) -> list[Expected]:
    table = plan.table.select_dtypes("number").combine_first(onto(forecast, plan.index)).round(6)
    step_s = step_of(plan.index).total_seconds()
    return [
        Expected(
            at.timestamp(), at.timestamp() + step_s, {str(k): v for k, v in row.items() if np.isfinite(v)}
        )
        for at, row in zip(plan.index, table.to_dict("records"), strict=True)
    ]
