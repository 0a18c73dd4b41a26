"""What the scheduler is fed: forecasts and prices, on steps as fine as the prices change."""

import numpy as np
import pandas as pd

from gridcast.inputs import Inputs, Known
from gridcast.runtime.price_steps import at_price_step
from gridcast.runtime.site_forecast import SiteForecast
from gridcast_core.days import HOUR, step_of
from gridcast_scheduler.outlook import Outlook


def known_for_plan(inputs: Inputs, issued_at: pd.Timestamp, end: pd.Timestamp) -> Known:
    """Return what a plan for [issued_at, end) may use, with the look-ahead that the site asks for."""
    return inputs.known_at(issued_at, end, inputs.site.planning.look_ahead_hours * HOUR)


def outlook_of(inputs: Inputs, known: Known, forecast: SiteForecast, end: pd.Timestamp) -> Outlook:
    """Join a forecast's medians and scenarios with the prices."""
    frame = known.ahead.assign(**{name: table["q50"] for name, table in forecast.quantiles.items()})
    recorded = {name: prices.loc[prices.index < end] for name, prices in inputs.reading.finer.items()}
    future = inputs.future
    coming = {name: future.frame[name] for name in future.frame.columns} | future.finer if future else {}
    frame = at_price_step(frame, inputs.site, [coming, recorded])
    parts, count = inputs.step // step_of(frame.index), inputs.site.planning.scenarios
    scenarios = {
        name: np.repeat(paths[:count].astype(float), parts, axis=1)
        for name, paths in forecast.scenarios.items()
        if count
    }
    return Outlook(frame, scenarios, end, data_step=inputs.step, past=known.past)
