"""A user's own forecasts of past days, for a replay to plan on in place of gridcast's."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.forecast.quantiles import column_names
from gridcast.inputs import Inputs, Known
from gridcast.runtime.given_forecast import QUANTILE_COLUMNS, central_and_scenarios
from gridcast.runtime.site_forecast import SiteForecast
from gridcast.site import FLOWS
from gridcast_core.errors import UserError
from gridcast_datasets.reader import read_table, tidy
from gridcast_datasets.steps import onto

FAR_BEYOND = 100
"""A forecast in watts is a thousand times too large."""


def given_predict(inputs: Inputs, given: pd.DataFrame | Path | str) -> Callable[[Known], SiteForecast]:
    """`given` has one row for each step, with each flow's central value or quantiles, as forecast.csv has."""
    zone, wanted = inputs.site.timezone, tuple(chain(*QUANTILE_COLUMNS.values()))
    if isinstance(given, Path | str):
        table = read_table(given, zone, wanted=wanted).frame
    else:
        table = tidy(given, zone, name="forecasts", wanted=wanted).frame
    table, flows = table.filter(items=[*FLOWS, *wanted]), [name for name in FLOWS if name in inputs.history]
    for flow in flows:
        if table.columns.intersection([flow, *QUANTILE_COLUMNS[flow]]).empty:
            raise UserError(f"The history has {flow}, but the forecasts do not. Add {flow} or {flow}_q50.")
        _require_kw(table.filter(items=[flow, *QUANTILE_COLUMNS[flow]]), inputs.history[flow])

    def predict(known: Known) -> SiteForecast:
        rows = onto(table, pd.DatetimeIndex(known.ahead.index))
        if (missing := rows.isna().any(axis=1)).any():
            raise UserError(
                f"The forecasts have no value for {missing.idxmax():%Y-%m-%d %H:%M}. "
                "Add it, or replay only the days that they cover."
            )
        central, scenarios, bands = central_and_scenarios(rows, inputs.site.planning.scenarios)
        count = max(map(len, scenarios.values()), default=0)
        return SiteForecast(
            {
                flow: pd.DataFrame(bands.get(flow, {0.5: central[flow]}), rows.index).rename(
                    columns=lambda level: column_names([level])[0]
                )
                for flow in flows
            },
            {flow: scenarios.get(flow, np.tile(central[flow], (count, 1))) for flow in flows if count},
            [],
        )

    return predict


def _require_kw(forecasts: pd.DataFrame, readings: "pd.Series[float]") -> None:
    expected_kw, read_kw = forecasts.max().max(), readings.max()
    if expected_kw > FAR_BEYOND * read_kw > 0:
        raise UserError(
            f"The forecasts of {readings.name} reach {expected_kw:,.0f}, and its readings {read_kw:,.4g} kW. "
            "Give them in kW."
        )
