"""The prices that a site's `[prices]` tables fetch, wherever its own files have none."""

from dataclasses import dataclass, field, replace

import pandas as pd

from gridcast.inputs import LIVE_WITHIN, Inputs
from gridcast.site import Site
from gridcast.times import now
from gridcast_core.days import DAY, HOUR, step_of, steps_between
from gridcast_datasets.prices import PriceFeed, PricesUnavailable
from gridcast_datasets.steps import onto

LAST_HOUR = HOUR
"""Britain's and Portugal's prices end at 23:00 every day, which needs no warning."""


@dataclass
class PricedFrame:
    """A table with its price columns filled, those columns at the market's step, and what to say of them."""

    frame: pd.DataFrame
    finer: dict[str, "pd.Series[float]"] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def with_prices_ahead(site: Site, frame: pd.DataFrame, end: pd.Timestamp) -> PricedFrame:
    """Fill in the prices of a plan that runs until `end`, and of the look-ahead after it.

    A price that is not out yet is taken to be that of the day before. A plan for a past day does not
    see the prices after `end`.
    """
    priced, index = PricedFrame(frame), pd.DatetimeIndex(frame.index)
    start, step = index[0], step_of(index)
    is_live = now(site.timezone) - start < LIVE_WITHIN + step
    for settings in site.prices:
        feed, name = PriceFeed(settings, site.required_tariff().currency), settings.column
        own = frame.reindex(columns=[name]).loc[: end - step]
        is_given = bool(own[name].notna().all())
        if is_given and not is_live:
            continue
        try:
            fetched = feed.between(start - DAY, index[-1] + step if is_live else end)
        except PricesUnavailable as error:
            if not is_given:
                raise
            priced.notes.append(str(error))
            continue
        known = _joined(own, fetched.per_kwh, start - DAY, index[-1] + step)
        prices = _repeat_days(known).loc[start:]
        if (unknown := known.loc[start : end - step_of(known.index)].isna()).any():
            if prices[unknown.index].isna().any():
                raise PricesUnavailable(
                    f"{feed.service.name} has no price for {prices.isna().idxmax():%Y-%m-%d %H:%M}, nor for "
                    "the day before. Try again later, or give the prices in the file that data.future names."
                )
            assumed = unknown.sum() * step_of(known.index)
            (priced.warnings if assumed > LAST_HOUR else priced.notes).append(
                f"{feed.service.name} has not given prices for {assumed / HOUR:g} h of the plan, from "
                f"{unknown.idxmax():%Y-%m-%d %H:%M}, so those of the day before are assumed. "
                "Plan again once they are out."
            )
        on_steps = onto(prices.to_frame(name), index)[name]
        priced.frame = priced.frame.assign(
            **{name: on_steps.fillna(frame[name]) if name in frame else on_steps}
        )
        priced.finer[name] = prices
        priced.notes.append(fetched.credit)
    return priced


def with_past_prices(inputs: Inputs) -> Inputs:
    """Return the inputs with prices for the whole history, which a study needs and a plan does not."""
    site, table = inputs.site, inputs.reading
    for settings in site.prices:
        name, index = settings.column, pd.DatetimeIndex(table.frame.index)
        own = table.frame.reindex(columns=[name])
        holes = index[own[name].isna()]
        feed = PriceFeed(settings, site.required_tariff().currency)
        if holes.empty or (name in table.frame and not feed.service.has_past):
            continue
        fetched = feed.between(holes[0], holes[-1] + inputs.step)
        own = table.finer[name].to_frame(name) if name in table.finer else own
        prices = _joined(own, fetched.per_kwh, index[0], index[-1] + inputs.step)
        table = replace(
            table,
            frame=table.frame.assign(**{name: onto(prices.to_frame(name), index)[name]}),
            finer=table.finer | ({name: prices} if step_of(prices.index) < inputs.step else {}),
            notes=(*table.notes, fetched.credit),
        )
    return inputs if table is inputs.reading else Inputs(site, table, inputs.future)


def _joined(
    own: pd.DataFrame, fetched: "pd.Series[float]", start: pd.Timestamp, end: pd.Timestamp
) -> "pd.Series[float]":
    """Return the one column of `own`, and the fetched prices in its holes, at the finer of their steps."""
    index = steps_between(start, end, min(step_of(own.index), step_of(fetched.index)))
    return onto(own, index).iloc[:, 0].fillna(onto(fetched.to_frame(), index).iloc[:, 0])


def _repeat_days(prices: "pd.Series[float]") -> "pd.Series[float]":
    """Fill each hole with the last price at that time of day."""
    clock = pd.DatetimeIndex(prices.index)
    return prices.groupby(clock.hour * 60 + clock.minute).ffill().fillna(prices.shift(freq=DAY))
