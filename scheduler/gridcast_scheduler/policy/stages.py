"""The steps that the dynamic program works through: the horizon's own, and then the next day by the hour."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from gridcast_scheduler.arrays import Floats, Indices, Numbers, extremes
from gridcast_scheduler.battery_rule import GridBounds
from gridcast_scheduler.costs import response_baseline_kw
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.import_targets import band_price
from gridcast_scheduler.model.stability import steadied_prices
from gridcast_scheduler.policy.error_model import (
    UNLIKELY,
    ErrorFilter,
    error_weights,
    net_quantiles,
    persistence_of,
)
from gridcast_scheduler.tariff.billing import energy_cost
from gridcast_scheduler.valuation.end_value import guessed_prices
from gridcast_scheduler.valuation.recent_days import recent_past

OVERLOAD_PRICES, CRITICAL_PRICES = 10, 100
"""Mean prices for a kWh past the import limit, and for one that an outage or a firm cap lacks."""


@dataclass(slots=True)
class Stage:
    """What the grid allows and costs in one step."""

    hours: float
    buy: float
    sell: float
    pv_kw: float
    limit_kw: float
    cap_kw: float
    export_kw: float
    reexports: bool
    curtailable_kw: float
    curtail_below_kw: float
    penalties: list[tuple[float, float]]
    """Levels of import, each with the price of a kWh above it."""
    rewards: list[tuple[float | None, float]]
    """Baselines, each with the reward for a kWh below it. None stands for the net load."""
    valley_kw: float = -inf
    """The batteries fill the exchange up to this."""
    band_bottom: tuple[float, float] | None = None
    """Its level, and the price of a kWh below it."""

    @property
    def marginal_buy(self) -> float:
        return self.buy + sum(reward for _, reward in self.rewards)

    def bounds(self, net_kw: Numbers, cap_kw: Numbers, charge_cap_kw: Numbers = None) -> GridBounds:
        floor_kw = -self.export_kw if self.reexports else np.clip(net_kw, -self.export_kw, 0)
        if self.band_bottom:
            floor_kw = np.maximum(floor_kw, self.valley_kw)
        if self.cap_kw < inf:
            cap_kw = extremes(cap_kw)[0](cap_kw, self.cap_kw)
        return GridBounds(floor_kw, cap_kw, self.limit_kw, charge_cap_kw=charge_cap_kw)

    def cost(self, grid_kw: Floats, net_kw: Numbers) -> Floats:
        """Return the cost of an exchange, once generation has been curtailed where that pays."""
        below_band = self.band_bottom and self.band_bottom[1] * np.maximum(self.band_bottom[0] - grid_kw, 0)
        if self.curtail_below_kw > -inf:
            spare_kw = np.maximum(self.curtailable_kw, -net_kw) if self.curtailable_kw else 0.0
            grid_kw = np.maximum(grid_kw, np.minimum(grid_kw + spare_kw, self.curtail_below_kw))
        cost = energy_cost(grid_kw, self.buy, self.sell)
        for level_kw, price in self.penalties:
            cost += price * np.maximum(grid_kw - level_kw, 0)
        for baseline_kw, reward in self.rewards:
            cost -= reward * np.maximum((net_kw if baseline_kw is None else baseline_kw) - grid_kw.clip(0), 0)
        return self.hours * (cost if below_band is None else cost + below_band)


Span = tuple[Stage, ErrorFilter, Floats, float]
"""Stages taken as one, with the net load's quantiles and the devices' draw."""


@dataclass(frozen=True)
class Stages:
    each: list[Stage]
    filters: list[ErrorFilter]
    error_weights: list[float]
    like: Indices
    """The step of the horizon whose devices and demand charges each stage has."""
    quantiles_kw: Floats
    """The net load without the devices, as [stage, score]."""
    devices_kw: Floats

    @classmethod
    def of(cls, horizon: Horizon, devices_kw: Floats, cap_kw: Floats, planned_kw: Floats) -> "Stages":
        """The linear program gives the devices' draw, the fixed cap, and its exchange before curtailing."""
        next_day, next_buy, next_sell = guessed_prices(horizon)
        quantiles_kw, steps = _within_experience(horizon, net_quantiles(horizon)), horizon.steps
        if len(quantiles_kw) >= steps + next_day.size:
            next_kw = quantiles_kw[steps : steps + next_day.size].reshape(
                *next_day.shape, quantiles_kw.shape[1]
            )
        else:
            next_kw = quantiles_kw[next_day]
        like, next_hours = np.append(np.arange(steps), next_day[:, 0]), horizon.hours * next_day.shape[1]
        metered_steps = max(horizon.meter_hours / horizon.hours, 1) if horizon.rates.demand else 1
        own = ErrorFilter.for_steps_of(horizon.hours, persistence_of(horizon), metered_steps)
        later = ErrorFilter.for_steps_of(next_hours, own.persistence)

        buy, sell = (
            np.append(*prices) for prices in zip(steadied_prices(horizon), (next_buy, next_sell), strict=True)
        )
        each = list(_ordinary(horizon, like, next_hours, buy, sell))
        _add_events(each[:steps], horizon, cap_kw, planned_kw)
        return cls(
            each,
            [own] * steps + [later] * len(next_day),
            error_weights(horizon, quantiles_kw).tolist(),
            like,
            np.vstack([quantiles_kw[:steps], next_kw.mean(axis=1)]),
            np.append(devices_kw, devices_kw[next_day].mean(axis=1)),
        )

    def joined(self, first: int, last: int) -> Span:
        stage, count = self.each[last], last + 1 - first
        if count == 1:
            return stage, self.filters[last], self.quantiles_kw[last], self.devices_kw[last]
        stage = replace(self.each[(first + last) // 2], hours=count * stage.hours)
        quantiles_kw, devices_kw = (
            kw[first : last + 1].sum(axis=0) / count for kw in (self.quantiles_kw, self.devices_kw)
        )
        return (
            stage,
            ErrorFilter.for_steps_of(stage.hours, self.filters[last].persistence),
            quantiles_kw,
            devices_kw,
        )


def _within_experience(horizon: Horizon, quantiles_kw: Floats) -> Floats:
    """No charge is kept each day for an overload that is unlikely, and has not been seen in weeks."""
    past = recent_past(horizon) if horizon.connection_kw < inf and not horizon.rates.demand else None
    if not past or np.isnan(past.net_kw).mean() > 0.5:
        return quantiles_kw
    return np.minimum(quantiles_kw, np.maximum(quantiles_kw[:, [UNLIKELY]], np.nanmax(past.net_kw)))


def _ordinary(
    horizon: Horizon, like: Indices, next_hours: float, buy: Floats, sell: Floats
) -> Iterator[Stage]:
    limit_kw, given_kw = horizon.connection_kw, horizon.microgrid.grid.export_limit_kw
    export_kw = inf if given_kw is None else given_kw
    overload = [(limit_kw, OVERLOAD_PRICES * horizon.price_scale)] * (limit_kw < inf)
    columns = buy, sell, horizon.pv_kw[like], horizon.curtailable_of(horizon.flows)[like]
    for number, (bought, sold, pv_kw, curtailable_kw) in enumerate(np.transpose(columns).tolist()):
        yield Stage(
            horizon.hours if number < horizon.steps else next_hours,
            bought,
            sold,
            pv_kw,
            limit_kw=limit_kw,
            cap_kw=limit_kw,
            export_kw=export_kw,
            reexports=horizon.tariff.reexport,
            curtailable_kw=curtailable_kw,
            curtail_below_kw=0.0 if sold < 0 else -export_kw,
            penalties=list(overload),
            rewards=[],
        )


def _add_events(stages: list[Stage], horizon: Horizon, cap_kw: Floats, planned_kw: Floats) -> None:
    """Lay the band, demand response and outages on the horizon's own steps."""
    microgrid, critical = horizon.microgrid, CRITICAL_PRICES * horizon.price_scale
    for stage, fixed_kw, grid_kw in zip(stages, cap_kw.tolist(), planned_kw.tolist(), strict=True):
        stage.cap_kw = fixed_kw
        if (band := microgrid.import_band) and band.max_kw is not None:
            stage.penalties.append((band.max_kw, band_price(horizon, band)))
        if band and band.min_kw is not None:
            stage.valley_kw = min(band.min_kw, grid_kw)
            stage.band_bottom = band.min_kw, band_price(horizon, band)
    for window in microgrid.demand_response:
        share, baseline_kw = window.share(horizon.timeline), response_baseline_kw(window, horizon)
        price = critical if window.penalty_per_kwh is None else min(window.penalty_per_kwh, critical)
        for step in np.flatnonzero(share).tolist():
            if window.cap_kw is not None:
                stages[step].penalties.append((window.cap_kw, price * share[step]))
            if window.reward_per_kwh:
                agreed_kw = None if window.baseline_kw is None else baseline_kw[step]
                stages[step].rewards.append((agreed_kw, window.reward_per_kwh * share[step]))
    for stage in (stages[step] for step in np.flatnonzero(horizon.outage)):
        stage.limit_kw = stage.cap_kw = stage.export_kw = stage.curtail_below_kw = 0.0
        stage.penalties, stage.rewards, stage.band_bottom = [(0.0, critical)], [], None
