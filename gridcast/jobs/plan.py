"""The daily job: train if needed, forecast, and schedule."""

from datetime import date, datetime
from functools import partial
from pathlib import Path

import pandas as pd

from gridcast.inputs import load_inputs
from gridcast.results.day_plan import DayPlan
from gridcast.runtime.model_store import ModelStore
from gridcast.runtime.outlook import Outlooks
from gridcast.runtime.present import present_state
from gridcast.runtime.site_runtime import SiteRuntime
from gridcast.site import Site, as_site
from gridcast.times import issue_window
from gridcast_scheduler.state import Charges, State


def plan(
    site: Site | Path | str,
    day: date | str | None = None,
    *,
    issued_at: datetime | str | None = None,
    soc: Charges | None = None,
    peak_kw: float | None = None,
    state: State | Path | str | None = None,
    history: pd.DataFrame | None = None,
    future: pd.DataFrame | None = None,
) -> DayPlan:
    """Plan from the issue time to the end of `day`, which is tomorrow by default.

    `soc` and `peak_kw` are the charge and the billing month's peak at the issue time. `state` may be the
    folder that plans are saved to, whose state is carried on if it has one. `history` and
    `future` replace the site's files. Models that had to be trained are saved in `site.forecast.folder`.
    """
    site = as_site(site)
    tariff = site.required_tariff()
    inputs = load_inputs(site, history, future)
    start, end = issue_window(site.timezone, inputs.step, day, issued_at)
    inputs = inputs.as_of(start)
    inputs.require_recent(start)
    present = present_state(site, start, inputs, state, soc, peak_kw)
    outlooks = Outlooks(inputs, ModelStore(inputs, site.forecast.folder).predict)
    checked = SiteRuntime(site, partial(outlooks.at, end=end), present.state, start.timestamp).replan()
    known, forecast = outlooks.known, outlooks.forecast
    warnings = (*outlooks.warnings, *present.warnings, *checked.notes)
    notes = (*tariff.hidden_peaks(inputs.step), *present.notes, *known.notes, *forecast.notes, *inputs.notes)
    table = forecast.table.loc[: end - inputs.step]
    return DayPlan(site, checked, table, warnings, notes, data_faults=tuple(known.data_faults))
