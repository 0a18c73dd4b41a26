"""Running a plan through the controller, on the load and generation that really came."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION
from gridcast_scheduler.advance import advance, in_force
from gridcast_scheduler.arrays import Table
from gridcast_scheduler.controller import Controller, Readings
from gridcast_scheduler.costs import Cost, cost_of
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.model.tables import flow_table
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan, as_frame
from gridcast_scheduler.simulation.meter import CycleMeter, ProgressMeter
from gridcast_scheduler.state import PlanInForce, State
from gridcast_scheduler.tariff import bill

SHOWN_ORDERS = ("mode", "import_cap_kw", "reserve_soc")
"""The orders that a table of steps shows beside what came of them."""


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
    orders = {name: plan.columns[name][:steps] for name in SHOWN_ORDERS}
    table = rollout(horizon, asset_blocks(horizon), plan.controller) | orders
    is_over = steps == len(plan.index)
    return executed(
        horizon, table, None if is_over else in_force(microgrid, plan.state, plan.index, plan.columns)
    )


def executed(horizon: Horizon, table: Table, plan: PlanInForce | None = None) -> Execution:
    """Return a table of steps that were run, with the state that they lead to."""
    peaks = bill(horizon.rates, table["grid_kw"], horizon.state.peaks).peaks
    state = advance(horizon.microgrid, table, horizon.timeline, horizon.state, peaks)
    return Execution(horizon, table, state.model_copy(update={"plan": plan}))


def rollout(horizon: Horizon, blocks: Sequence[AssetBlock], controller: Controller) -> Table:
    """Return what happens when a controller runs the site through the horizon's flows, in closed loop."""
    microgrid, hours, named = horizon.microgrid, horizon.hours, {block.asset.name: block for block in blocks}
    health = {
        battery.name: battery.present_kwh(horizon.state) / battery.capacity_kwh
        for battery in microgrid.battery
    }
    generation = (horizon.flows.get(name, np.zeros(horizon.steps)).tolist() for name in GENERATION)
    flows = zip(horizon.served_kw(horizon.load_kw).tolist(), *generation, strict=True)
    levels = {name: block.start_level for name, block in named.items()}
    meter, present, rows = ProgressMeter(horizon, controller), {}, []
    net_kw = horizon.net_kw.tolist()
    limited = {b.name: CycleMeter(b, horizon.state) for b in microgrid.battery if b.max_cycles_per_day}
    for step, (load_kw, pv_kw, wind_kw, other_kw) in enumerate(flows):
        for name, block in named.items():
            levels[name], present[name] = block.level_before(step, levels[name]), block.present(step)
        cycles = {name: counter.used(horizon.timeline.days[step]) for name, counter in limited.items()}
        readings = Readings(
            load_kw,
            hours,
            dict(levels),
            pv_kw,
            wind_kw,
            other_kw,
            meter.peak_kw(step),
            present,
            health,
            cycles,
            meter.progress(),
        )
        set_points = controller.set_points(microgrid, step, readings)
        meter.advance((step + 1) * meter.step_s, set_points.grid_kw, net_kw[step])
        for name, counter in limited.items():
            counter.read(
                horizon.timeline.days[step], set_points.power_kw[name], hours * (not horizon.outage[step])
            )
        row = [set_points.grid_kw, set_points.curtailed_kw, set_points.unserved_kw]
        for name, block in named.items():
            row.append(block.asset.sign * set_points.power_kw[name])
            levels[name] = block.level_after(step, levels[name], row[-1])
        rows.append(row)
    grid_kw, curtailed_kw, unserved_kw, *draws_kw = np.array(rows).T
    return flow_table(horizon, blocks, draws_kw, grid_kw, curtailed_kw, unserved_kw)
