"""The weeks before a plan, and what the batteries could have made of them under a cap on import."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridcast_core.days import HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_scheduler.arrays import Flags, Floats
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.tariff import DemandCharge
from gridcast_scheduler.tariff.settings import column_named

PAST_DAYS = 28
PRICE_LEVELS = np.linspace(0, 1, 17)
"""The quantiles at which the range of prices is cut."""


class Past(NamedTuple):
    """The last whole 24-hour days before the horizon, as [day, step] and oldest first."""

    net_kw: Floats
    """With gaps as NaN."""
    import_price: Floats
    charges: tuple[DemandCharge, ...]

    @property
    def hours(self) -> float:
        return 24 / len(self.net_kw[0])

    def counted(self, name: str) -> Flags:
        """Return the steps that a demand charge would have counted."""
        covers = [charge.covers for charge in self.charges if charge.name == name]
        return np.asarray(np.reshape(covers, (-1, *self.net_kw.shape)).any(axis=0))


@lru_cache(maxsize=2)
def recent_past(horizon: Horizon) -> Past | None:
    past, tariff = horizon.outlook.past, horizon.tariff
    if past is None or len(past) < 2 or "load_kw" not in past:
        return None
    step, first = step_of(past.index), past.index[0]
    shape = PAST_DAYS, round(24 * HOUR / step)
    rows = (horizon.frame.index[0] - first) // step + np.arange(-shape[0] * shape[1], 0)
    index = pd.date_range(first + int(rows[0]) * step, periods=len(rows), freq=step)
    index, rows = (
        index.tz_convert(horizon.timeline.zone),
        np.where((rows >= 0) & (rows < len(past)), rows, -1),
    )
    net_kw = np.append(horizon.past_net_kw, np.nan)[rows].reshape(shape)
    prices = {}
    for name in tariff.columns:
        if (column := column_named(past, name)) is not None:
            prices[name] = pd.Series(np.append(column, np.nan)[rows], index).ffill().bfill()
    try:
        rates = tariff.rates(pd.DataFrame(prices, index))
    except UserError:  # prices that are not known show nothing to gain
        return Past(net_kw, np.zeros(shape), tariff.demand_charges(index))
    return Past(net_kw, rates.import_price.reshape(shape), rates.demand)


def lowest_peaks(horizon: Horizon, net_kw: Floats, hours: float, ready_share: float = 1.0) -> Floats:
    """Return the lowest cap that the batteries could hold through each row from full, by bisection."""
    batteries = horizon.microgrid.battery
    net_kw = np.where(np.isnan(net_kw), -np.inf, net_kw)
    high = net_kw.max(axis=1).clip(0)
    if not batteries:
        return np.asarray(high)
    ready_kwh = ready_share * _deliverable_kwh(horizon).sum()
    round_trip = np.mean([b.charge_efficiency * b.discharge_efficiency for b in batteries])
    charge_kw = sum(b.charge_kw for b in batteries)
    low = (high - sum(b.discharge_kw for b in batteries)).clip(0)
    for _ in range(10):
        cap = (low + high) / 2
        over_kw = np.maximum(net_kw - cap[:, None], -charge_kw)
        spent_kwh = hours * np.maximum(over_kw, over_kw * round_trip).cumsum(axis=1)
        below_full_kwh = spent_kwh - np.minimum.accumulate(np.minimum(spent_kwh, 0), axis=1)
        holds = below_full_kwh.max(axis=1) <= ready_kwh
        low, high = np.where(holds, low, cap), np.where(holds, cap, high)
    return np.asarray(high)


def daily_arbitrage(horizon: Horizon, past: Past, counted: Flags, caps_kw: Floats) -> Floats:
    """Return what a cycle a day would have earned under each cap on the counted steps, but for a constant.

    At any price, as much is shifted as can be bought below it, be used above it, and fits the batteries.
    """
    batteries, sizes_kwh = horizon.microgrid.battery, _deliverable_kwh(horizon)
    is_read = ~np.isnan(past.net_kw)
    net_kw, price = np.nan_to_num(past.net_kw), past.import_price
    each = [
        (
            b.charge_efficiency * b.discharge_efficiency,
            b.prices(horizon.state, b.cell_temperature(horizon.frame)).store_price.mean()
            / b.discharge_efficiency,
        )
        for b in batteries
    ]
    round_trip, wear = np.average(each, axis=0, weights=sizes_kwh + 1e-9)
    cost, worth = price / round_trip, price - wear
    edges = np.quantile([cost, worth], PRICE_LEVELS, method="nearest")
    levels = (edges[1:] + edges[:-1]) / 2

    charge_kw = sum(b.charge_kw for b in batteries if b.grid_charging)
    surplus_kw, deficit_kw = (-net_kw).clip(0, charge_kw), net_kw.clip(0)
    room_kw = caps_kw[:, None] - np.where(counted, deficit_kw, -np.inf)[:, None]  # as [day, cap, step]
    bought_kw = room_kw.clip(0, ((charge_kw - surplus_kw) * is_read)[:, None])
    stored_kw = bought_kw @ (cost[..., None] < levels) + surplus_kw.sum(axis=1)[:, None, None]
    used_kw = deficit_kw.clip(0, sum(b.discharge_kw for b in batteries))[:, None] @ (
        worth[..., None] > levels
    )
    shifted_kwh = np.minimum(past.hours * np.minimum(round_trip * stored_kw, used_kw), sizes_kwh.sum())
    return np.asarray(shifted_kwh.sum(axis=0) @ np.diff(edges) / is_read.mean(axis=1).sum())


def _deliverable_kwh(horizon: Horizon) -> Floats:
    return np.array(
        [
            b.present_kwh(horizon.state) * (b.soc_max - b.floor_soc) * b.discharge_efficiency
            for b in horizon.microgrid.battery
        ]
    )
