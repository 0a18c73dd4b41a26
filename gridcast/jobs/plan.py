"""The daily job: train if needed, forecast, and schedule."""

from datetime import date, datetime
from pathlib import Path

import pandas as pd

from gridcast.inputs import load_inputs
from gridcast.results.day_plan import DayPlan
from gridcast.runtime.models import ready_forecaster
from gridcast.runtime.outlook import known_for_plan, outlook_of
from gridcast.runtime.present import present_state
from gridcast.site import Site
from gridcast.times import issue_window
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.state import State


def plan(
    site: Site,
    day: date | str | None = None,
    *,
    issued_at: datetime | str | None = None,
    soc: float | None = None,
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
    tariff = site.required_tariff()
    inputs = load_inputs(site, history, future)
    start, end = issue_window(site.timezone, inputs.step, day, issued_at)
    # Whatever can be refused is refused before the training.
    inputs = inputs.as_of(start)
    inputs.require_recent(start)
    known = known_for_plan(inputs, start, end)
    tariff.rates(known.ahead)
    warnings = inputs.require_weather(known, end)
    present = present_state(site, start, inputs, state, soc, peak_kw)

    forecast = ready_forecaster(site, inputs, start).predict(known)
    checked = Scheduler(site).plan(outlook_of(inputs, known, forecast, end), present.state)
    return DayPlan(
        site,
        checked,
        forecast.table.loc[: end - inputs.step],
        warnings=(*warnings, *present.warnings, *known.warnings, *checked.notes),
        notes=(
            *tariff.hidden_peaks(inputs.step),
            *present.notes,
            *known.notes,
            *forecast.notes,
            *inputs.notes,
        ),
        data_faults=tuple(known.data_faults),
    )
