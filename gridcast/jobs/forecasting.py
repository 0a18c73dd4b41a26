"""The `train` and `forecast` jobs."""

from collections.abc import Sequence
from datetime import date, datetime
from pathlib import Path

import pandas as pd

from gridcast.forecast.arguments import as_levels
from gridcast.inputs import Known, load_inputs
from gridcast.runtime.model_store import ModelStore
from gridcast.runtime.models import SiteForecaster, fit_target
from gridcast.runtime.site_forecast import SiteForecast
from gridcast.site import Site, as_site
from gridcast.times import issue_window, parse_time
from gridcast_core.names import column_name


def train(
    site: Site | Path | str,
    targets: Sequence[str] = (),
    until: str | datetime | None = None,
    history: pd.DataFrame | None = None,
) -> SiteForecaster:
    """Train a model of each target, by default the site's flows, on the readings before `until`.

    Nothing is written. `plan` finds the models once they are saved in `site.forecast.folder`.
    """
    site = as_site(site)
    inputs = load_inputs(site, history)
    end = parse_time(until, site.timezone) if until else inputs.history.index[-1] + inputs.step
    if not targets:
        return ModelStore(inputs).forecaster(Known(inputs.before(end), pd.DataFrame(index=[end])))
    past = inputs.before(end)
    models = {name: fit_target(site, inputs, past, name) for name in map(column_name, targets)}
    return SiteForecaster(site, models)


def forecast_day(
    site: Site | Path | str,
    day: str | date | None = None,
    issued_at: str | datetime | None = None,
    history: pd.DataFrame | None = None,
    future: pd.DataFrame | None = None,
    quantiles: Sequence[float] | str | None = None,
) -> SiteForecast:
    """Forecast every flow from the issue time to the end of `day`, training first where needed.

    `quantiles` replaces `forecast.quantiles`.
    """
    site = as_site(site)
    settings = site.forecast.model_copy(update={"quantiles": as_levels(quantiles, site.forecast)})
    inputs = load_inputs(site.model_copy(update={"forecast": settings}), history, future)
    start, end = issue_window(site.timezone, inputs.step, day, issued_at)
    inputs.require_recent(start)
    known = inputs.known_at(start, end)
    weather_notes = inputs.require_weather(known, end)
    forecast = ModelStore(inputs, site.forecast.folder).predict(known)
    notes = [*forecast.notes, *known.notes, *weather_notes, *known.warnings, *known.data_faults]
    return SiteForecast(forecast.quantiles, forecast.scenarios, notes, input_files=site.input_files)
