"""What a table of steps costs, and the baseline that a plan is measured against."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridcast_scheduler.arrays import Table
from gridcast_scheduler.assets.base import Part, Record
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.tables import flow_table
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
    microgrid, grid_kw = horizon.microgrid, table["grid_kw"]
    record = Record(table, horizon.timeline, horizon.state)
    paid = bill(horizon.rates, grid_kw, horizon.state.peaks)
    spent = [asset.spending(record) for asset in (microgrid.assets if with_batteries else microgrid.devices)]
    other = paid.fixed + sum(spending.other for spending in spent)
    other += sum(window.cost(horizon, grid_kw) for window in microgrid.demand_response)
    if microgrid.carbon:
        burnt_kg = (
            sum(g.carbon_kg_per_kwh * table[g.column].sum() for g in microgrid.generator) * horizon.hours
        )
        other += (
            horizon.hours * float(horizon.carbon_price @ np.maximum(grid_kw, 0))
            + microgrid.carbon.price_per_kg * burnt_kg
        )
    return Cost(paid.energy, paid.demand, float(sum(spending.wear for spending in spent)), float(other))


def unmanaged(horizon: Horizon, parts: Sequence[Part]) -> Table:
    """Return the steps with no battery and no plan. Generation is still held back where it loses money."""
    draws = [part.unmanaged_kw() for part in parts]
    net_kw = horizon.net_kw + sum(draws)
    spillable_kw = np.where(horizon.outage, np.inf, horizon.curtailable_of(horizon.flows))
    curtailed_kw = np.clip(horizon.grid_floor_kw - net_kw, 0, spillable_kw)
    unserved_kw = np.maximum(net_kw, 0) * horizon.outage
    return flow_table(horizon, parts, draws, net_kw + curtailed_kw - unserved_kw, curtailed_kw, unserved_kw)


def worth_left(parts: Sequence[Part], table: Table, baseline: Table) -> float:
    """Return the worth of what a table leaves in store, less the work it puts off, against the baseline."""

    def worth(steps: Table) -> float:
        return sum((part.worth_after(part.asset.sign * steps[part.asset.column]) for part in parts), 0.0)

    return worth(table) - worth(baseline)
