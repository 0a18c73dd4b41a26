"""Explain a forecast."""

from datetime import date, datetime
from pathlib import Path

import pandas as pd

from gridcast.forecast.explanation import attribute
from gridcast.forecast.settings import NAIVE_MODELS
from gridcast.inputs import load_inputs
from gridcast.results.explanation import Explanation
from gridcast.runtime.model_store import ModelStore
from gridcast.runtime.models import fit_target
from gridcast.site import Site, as_site
from gridcast.times import issue_window
from gridcast_core.days import DAY
from gridcast_core.errors import UserError
from gridcast_core.names import column_name


def explain(
    site: Site | Path | str,
    target: str = "load_kw",
    day: str | date | None = None,
    issued_at: str | datetime | None = None,
    history: pd.DataFrame | None = None,
    future: pd.DataFrame | None = None,
) -> Explanation:
    """Explain the forecast of `day`, by default the history's last whole one. No model is saved."""
    site = as_site(site)
    target = column_name(target)
    model_name = site.forecast.for_target(target).model
    if model_name in ("chronos2", *NAIVE_MODELS):
        raise UserError(f'{model_name} has no inputs to explain. Set forecast.model = "blend".')
    inputs = load_inputs(site, history, future)
    if day is None and issued_at is None:
        measured = pd.DatetimeIndex(inputs.history.filter([target]).dropna().index)
        day = (measured[-1] + inputs.step - DAY).date() if len(measured) else None
    start, end = issue_window(site.timezone, inputs.step, day, issued_at)
    inputs.require_recent(start)
    past, known = inputs.before(start), inputs.known_at(start, end)
    saved = ModelStore(inputs, site.forecast.folder).saved(target, known, past)
    model = saved or fit_target(site, inputs, past, target)
    prediction = model.forecast(known.past, known.ahead, site.forecast.quantiles, known.weather)
    notes = [*prediction.notes, *known.notes]
    if model.pretrained_share:
        notes.append("The parts explain the site's own models. Chronos-2's share counts as a correction.")
    forecast = prediction.quantiles.assign(actual=inputs.history[target])
    attribution = attribute(model, known.past, known.ahead)
    return Explanation(site, target, attribution, forecast, model.shares(), notes)
