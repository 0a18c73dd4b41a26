"""Running a plan through the controller, on the load and generation that really came."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION
from gridcast_scheduler.advance import advance, in_force
from gridcast_scheduler.arrays import Table, first_steps
from gridcast_scheduler.controller import Readings, control
from gridcast_scheduler.costs import Cost, cost_of
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.model.tables import flow_table
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan, as_frame
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff import bill


@dataclass(frozen=True)
class Execution:
    horizon: Horizon
    columns: Table
    state: State
    """The state after the last step."""

    @cached_property
    def table(self) -> pd.DataFrame:
        return as_frame(self.columns, self.horizon.frame.index, self.horizon.microgrid)

    @cached_property
    def cost(self) -> Cost:
        return cost_of(self.horizon, self.columns)


def execute(microgrid: Microgrid, plan: Plan, actual: pd.DataFrame) -> Execution:
    """Run the plan's first steps, one for each row of `actual`. The controller sees mean powers."""
    steps = len(actual)
    if steps > len(plan.index) or not (actual.index == plan.index[:steps]).all():
        raise UserError("The actual rows must be the plan's own steps, from its first one on.")
    horizon = Horizon(microgrid, Outlook(actual.set_axis(plan.index[:steps])), plan.state)
    table = follow(horizon, asset_blocks(horizon), first_steps(plan.columns, steps))
    peaks = bill(horizon.rates, table["grid_kw"], plan.state.peaks).peaks
    state = advance(microgrid, table, horizon.timeline, plan.state, peaks)
    still_in_force = (
        in_force(microgrid, plan.state, plan.index, plan.columns) if steps < len(plan.index) else None
    )
    return Execution(horizon, table, state.model_copy(update={"plan": still_in_force}))


def follow(horizon: Horizon, blocks: Sequence[AssetBlock], orders: Table) -> Table:
    """Return what happens when the controller follows these orders through the horizon's flows."""
    microgrid, names = horizon.microgrid, [block.asset.name for block in blocks]
    health = {
        p.asset.name: p.capacity_kwh / p.asset.capacity_kwh for p in blocks if isinstance(p, BatteryBlock)
    }
    generation = (horizon.flows.get(name, np.zeros(horizon.steps)).tolist() for name in GENERATION)
    flows = zip(horizon.served_kw(horizon.load_kw).tolist(), *generation, strict=True)
    rows = zip(*(column.tolist() for column in orders.values()), strict=True)
    meter, levels, steps = _Meter(horizon), {block.asset.name: block.start_level for block in blocks}, []
    for step, ((load_kw, pv_kw, wind_kw, other_kw), row) in enumerate(zip(flows, rows, strict=True)):
        levels = {
            name: block.level_before(step, levels[name]) for name, block in zip(names, blocks, strict=True)
        }
        present = {name: block.present(step) for name, block in zip(names, blocks, strict=True)}
        readings = Readings(
            load_kw, horizon.hours, levels, pv_kw, wind_kw, other_kw, meter.peak_kw(step), present, health
        )
        set_points = control(microgrid, dict(zip(orders, row, strict=True)), readings)
        draws = [block.asset.sign * set_points.power_kw[block.asset.name] for block in blocks]
        levels = {
            n: p.level_after(step, levels[n], kw) for n, p, kw in zip(names, blocks, draws, strict=True)
        }
        meter.read(step, set_points.grid_kw)
        steps.append((set_points.grid_kw, set_points.curtailed_kw, set_points.unserved_kw, *draws))
    grid_kw, curtailed_kw, unserved_kw, *drawn = np.array(steps).T
    table = flow_table(horizon, blocks, drawn, grid_kw, curtailed_kw, unserved_kw)
    return table | {name: orders[name] for name in ("mode", "import_cap_kw", "reserve_soc")}


class _Meter:
    """The peak of each demand charge, as the steps go by. A window counts as far as it has run."""

    def __init__(self, horizon: Horizon) -> None:
        charges = horizon.rates.demand
        self.peaks = list(horizon.paid_peaks_kw)
        self.windows: dict[tuple[int, int], float] = {}
        self.entries: list[list[tuple[int, int, float]]] = [[] for _ in range(horizon.steps)]
        for number, charge in enumerate(charges):
            for window, members in enumerate(charge.windows()):
                for step, weight in members:
                    self.entries[step].append((number, window, weight))

    def peak_kw(self, step: int) -> float:
        return min((self.peaks[number] for number, _, _ in self.entries[step]), default=0.0)

    def read(self, step: int, grid_kw: float) -> None:
        for number, window, weight in self.entries[step]:
            self.windows[number, window] = self.windows.get((number, window), 0.0) + weight * max(
                grid_kw, 0.0
            )
            self.peaks[number] = max(self.peaks[number], self.windows[number, window])
