"""What a table of steps costs."""

from dataclasses import dataclass

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.assets.demand_management import DemandResponse
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.outlook import series
from gridcast_scheduler.tariff import bill


@dataclass(frozen=True)
class Cost:
    energy: float
    demand: float
    """What these steps add to the billing period's demand charges."""
    wear: float
    """Of batteries, beyond resting at their lowest allowed charge, and of vehicles that feed the building."""
    other: float = 0.0
    """Standing charges, fuel, shed load, carbon, and demand-response penalties less rewards."""

    @property
    def total(self) -> float:
        return self.energy + self.demand + self.wear + self.other

    def summary(self) -> dict[str, float]:
        return {**vars(self), "total": self.total}


def cost_of(horizon: Horizon, table: Table, with_batteries: bool = True) -> Cost:
    """Return the cost of a table that covers the horizon, from its powers alone."""
    microgrid, hours, grid_kw = horizon.microgrid, horizon.hours, table["grid_kw"]
    record = Record(table, horizon.timeline, horizon.state)
    paid = bill(horizon.rates, grid_kw, horizon.state.peaks)
    spent = [asset.spending(record) for asset in (microgrid.assets if with_batteries else microgrid.devices)]
    other = paid.fixed + sum(spending.other for spending in spent)
    other += response_cost(horizon, grid_kw)
    if microgrid.carbon:
        burnt_kg = sum(g.carbon_kg_per_kwh * table[g.column].sum() for g in microgrid.generator) * hours
        imported = hours * float(horizon.carbon_price @ np.maximum(grid_kw, 0))
        other += imported + microgrid.carbon.price_per_kg * burnt_kg
    return Cost(paid.energy, paid.demand, float(sum(spending.wear for spending in spent)), float(other))


def response_baseline_kw(window: DemandResponse, horizon: Horizon) -> Floats:
    if window.baseline_kw is None:
        return np.maximum(horizon.net_kw, 0)
    return np.maximum(series(horizon.frame, window.baseline_kw, "demand_response.baseline_kw"), 0)


def response_cost(horizon: Horizon, grid_kw: Floats) -> float:
    """Return the penalties of demand response, less its rewards."""
    cost, import_kw = 0.0, np.maximum(grid_kw, 0)
    for window in horizon.microgrid.demand_response:
        hours = window.share(horizon.timeline) * ~horizon.outage * horizon.hours
        over_kw = np.maximum(import_kw - (window.cap_kw or 0), 0)
        cut_kw = np.maximum(response_baseline_kw(window, horizon) - import_kw, 0)
        cost_per_hour = (window.penalty_per_kwh or 0) * over_kw - (window.reward_per_kwh or 0) * cut_kw
        cost += float(hours @ cost_per_hour)
    return cost
