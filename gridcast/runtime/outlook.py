"""What the scheduler is fed: forecasts and prices, on steps as fine as the prices change."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from gridcast.forecast.request import FURTHEST
from gridcast.inputs import Inputs, Known
from gridcast.runtime.fetched_prices import with_prices_ahead
from gridcast.runtime.price_steps import at_price_step
from gridcast.runtime.site_forecast import SiteForecast
from gridcast_core.days import DAY, HOUR, step_of
from gridcast_scheduler.outlook import Outlook


@dataclass
class Outlooks:
    """Makes the outlook of each issue time, and keeps what the last one rested on."""

    inputs: Inputs
    predict: Callable[[Known], SiteForecast]
    is_live: bool = True
    """Someone can still mend the data, so a hole in the weather is refused and not bridged."""
    with_next_day: bool = True
    """Forecast 24 hours more, by which the policy values what a plan leaves in the batteries."""
    known: Known = field(init=False)
    forecast: SiteForecast = field(init=False)
    warnings: list[str] = field(default_factory=list)
    price_warnings: list[str] = field(default_factory=list)
    """Say which of a feed's prices had to be assumed."""

    def at(self, issued_at: pd.Timestamp, end: pd.Timestamp) -> Outlook:
        inputs, site = self.inputs, self.inputs.site
        beyond = site.planning.look_ahead_hours * HOUR
        looks_on = self.with_next_day and site.battery and site.planning.scenarios
        next_day = DAY if looks_on and end + beyond + DAY - issued_at < FURTHEST else 0 * DAY
        known = inputs.known_at(issued_at, end, beyond + next_day)
        priced = with_prices_ahead(site, known.ahead.loc[known.ahead.index < end + beyond], end)
        self.known = replace(known, ahead=priced.frame, notes=[*known.notes, *priced.notes])
        self.price_warnings = priced.warnings
        if self.is_live:  # before any time goes into training
            site.required_tariff().rates(self.known.ahead)
            self.warnings = [*priced.warnings, *inputs.require_weather(self.known, end), *self.known.warnings]
        forecast = self.predict(
            replace(self.known, ahead=priced.frame.combine_first(known.ahead)) if next_day else self.known
        )
        self.forecast = forecast.first(len(priced.frame))
        return _outlook(inputs, self.known, forecast, end, priced.finer)


def _outlook(
    inputs: Inputs,
    known: Known,
    forecast: SiteForecast,
    end: pd.Timestamp,
    fetched: dict[str, "pd.Series[float]"],
) -> Outlook:
    """Join a forecast's medians and scenarios with the prices."""
    frame = known.ahead.assign(**{name: table["q50"] for name, table in forecast.quantiles.items()})
    recorded = {name: prices.loc[prices.index < end] for name, prices in inputs.reading.finer.items()}
    future = inputs.future
    coming = {name: future.frame[name] for name in future.frame.columns} | future.finer if future else {}
    frame = at_price_step(frame, inputs.site, [coming, recorded, fetched])
    parts, count = inputs.step // step_of(frame.index), inputs.site.planning.scenarios
    scenarios = {
        name: np.repeat(paths[:count, : len(known.ahead)].astype(float), parts, axis=1)
        for name, paths in forecast.scenarios.items()
        if count
    }
    quantiles = {
        name: {
            float(column[1:]) / 100: np.repeat(kw, parts)
            for column, kw in zip(table.columns.tolist(), table.to_numpy(float).T, strict=True)
        }
        for name, table in (forecast.tails or forecast.quantiles).items()
        if count
    }
    return Outlook(frame, scenarios, end, data_step=inputs.step, past=known.past, quantiles=quantiles)
