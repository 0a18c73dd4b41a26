"""The default policy: the linear program plans the devices, and a value function runs the batteries.

docs/policy.md explains the method.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Table, held_back_kw
from gridcast_scheduler.assets.base import SLACK, Record
from gridcast_scheduler.check import check_physics
from gridcast_scheduler.controller import SetPoints
from gridcast_scheduler.costs import cost_of
from gridcast_scheduler.errors import PlanRejected
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.solved import SolvedModel
from gridcast_scheduler.model.tables import with_orders
from gridcast_scheduler.order import Order, orders_in
from gridcast_scheduler.policy.base import Decision
from gridcast_scheduler.policy.corridor import Corridor
from gridcast_scheduler.policy.lp_orders import LpOrderPolicy
from gridcast_scheduler.policy.peak_ladder import PeakLadder
from gridcast_scheduler.policy.slack import device_slack
from gridcast_scheduler.policy.stages import Stages
from gridcast_scheduler.policy.value_controller import StepDecision, ValueController
from gridcast_scheduler.policy.value_function import battery_shares, value_function
from gridcast_scheduler.policy.waiting import Waiting
from gridcast_scheduler.readings import Readings
from gridcast_scheduler.simulation.execution import rollout

CYCLE_PRICE_SHARE = 0.9
"""Just below the dual of a daily limit on cycles, so that the use which set that price still pays."""


class ValuePolicy:
    """With no doubt about the forecast, the linear program's own orders are the best."""

    def needs_scenarios(self, horizon: Horizon) -> bool:
        """It plans on them where some of what it plans cannot answer the errors in real time."""
        devices = horizon.microgrid.devices
        return not (_is_steered(horizon) and all(d.slack_suffix and horizon.rates.demand for d in devices))

    def decide(self, solved: SolvedModel) -> Decision:
        builder, horizon, planned = solved.builder, solved.builder.horizon, LpOrderPolicy().decide(solved)
        if not _is_steered(horizon):
            return planned
        recorder = _Recorder(_controller(solved, planned))
        table = rollout(horizon, builder.assets, recorder)
        if not _keeps_what_the_program_does(horizon, table, planned.table, recorder.choices):
            return planned
        rows = {name: column for name, column in planned.table.items() if name not in table}
        rows |= _as_rows(horizon, recorder.choices, table, rows)
        rows |= device_slack(horizon, builder.assets, table, rows["charge_cap_kw"])
        table = with_orders(table, rows, builder.batteries)
        names = [battery.name for battery in horizon.microgrid.battery]
        prices = {
            name: np.array([choice.stored_price(name) for choice in recorder.choices]) for name in names
        }
        controller = replace(recorder.controller, orders=orders_in(horizon.microgrid, table))
        return Decision("value_function", table, cost_of(horizon, table), prices, controller)


def _is_steered(horizon: Horizon) -> bool:
    """Whether the forecast is in doubt, and anything on the site can answer its errors."""
    microgrid, scenarios = horizon.microgrid, horizon.outlook.scenarios.items()
    can_wait = horizon.rates.demand and any(device.slack_suffix for device in microgrid.devices)
    return bool(microgrid.battery or can_wait) and any(
        np.abs(kw - horizon.flows.get(name, 0.0)).max(initial=0) > TINY_KW for name, kw in scenarios
    )


def _controller(solved: SolvedModel, planned: Decision) -> ValueController:
    horizon, blocks, table = solved.builder.horizon, solved.builder.batteries, planned.table
    devices_kw = sum((d.sign * table[d.column] for d in horizon.microgrid.devices), np.zeros(horizon.steps))
    stages = Stages.of(horizon, devices_kw, table["fixed_cap_kw"], table["grid_kw"] - held_back_kw(table))
    ladder = PeakLadder.of(horizon, stages)
    shares = list(zip(blocks, battery_shares(blocks), strict=True))
    values = {
        block.asset.name: value_function(
            block, share, stages, ladder, CYCLE_PRICE_SHARE * solved.cycle_price(block)
        )
        for block, share in shares
    }
    is_bound = np.isfinite(table["fixed_cap_kw"]).any() or any(
        battery.soc_end is not None or battery.backup_soc for battery in horizon.microgrid.battery
    )
    corridors = {block.asset.name: Corridor.of(block, share, table) for block, share in shares if is_bound}
    program = orders_in(horizon.microgrid, table | {"grid_floor_kw": horizon.grid_floor_kw})
    waiting = Waiting.of(horizon, solved.builder.assets, table, stages)
    kept = {
        block.asset.name: _later_cycles(block, table) for block in blocks if block.asset.max_cycles_per_day
    }
    return ValueController(program, program, stages, ladder, values, corridors, waiting, kept)


def _later_cycles(block: BatteryBlock, table: Table) -> Floats:
    horizon = block.horizon
    so_far = np.cumsum(
        block.asset.cycles_of(table[block.asset.column] * ~horizon.outage, horizon.hours / block.capacity_kwh)
    )
    days = np.array(horizon.timeline.days)
    return np.asarray(so_far[np.searchsorted(days, days, side="right") - 1] - so_far)


@dataclass
class _Recorder:
    """Runs a controller, and keeps its choices."""

    controller: ValueController
    choices: list[StepDecision] = field(default_factory=list)

    @property
    def orders(self) -> list[Order]:
        return [choice.order for choice in self.choices]

    def set_points(self, microgrid: Microgrid, step: int, readings: Readings) -> SetPoints:
        self.choices.append(choice := StepDecision(self.controller, microgrid, step, readings))
        return choice.set_points

    def error_after(self, step: int, error: float, net_kw: float) -> float:
        return self.controller.error_after(step, error, net_kw)


def _keeps_what_the_program_does(
    horizon: Horizon, table: Table, planned: Table, choices: list[StepDecision]
) -> bool:
    """A value function only weighs a limit or a target, where the program's own plan is bound to keep it."""
    microgrid, last = horizon.microgrid, horizon.plan_steps - 1
    try:
        check_physics(microgrid, Record(table, horizon.timeline, horizon.state))
    except PlanRejected:
        return False
    losses = [
        table["grid_kw"] - planned["fixed_cap_kw"],
        table.get("unserved_kw", 0.0) - planned.get("unserved_kw", 0.0),
    ]
    losses += [choice.throttled_kw for choice in choices if choice.offers]
    for battery in microgrid.battery:
        ours, theirs = (each[f"{battery.name}_soc"] for each in (table, planned))
        if battery.backup_soc and not horizon.outage.any():
            start = horizon.state.battery(battery.name).soc
            losses.append(battery.capacity_kwh * (np.minimum(theirs, min(battery.backup_soc, start)) - ours))
        if battery.soc_end is not None:
            missed = abs(ours[last] - battery.soc_end) - abs(theirs[last] - battery.soc_end)
            losses.append(battery.capacity_kwh * missed)
    return all(np.max(loss) <= SLACK for loss in losses)


def _as_rows(horizon: Horizon, choices: list[StepDecision], table: Table, planned: Table) -> Table:
    """Return the orders of plan.csv, which give the same powers on the forecast day.

    A row cannot let its cap yield. So where no battery is holding it, it is the peak that the day and the
    month are likely to reach anyway.
    """
    grid_kw, held_kw = table["grid_kw"], np.array([choice.order.import_cap_kw for choice in choices])
    if not horizon.microgrid.battery:
        held_kw = planned["import_cap_kw"]
    likely_kw = np.full(horizon.steps, np.inf)
    for charge in horizon.rates.demand:
        likely_kw[charge.covers] = np.minimum(likely_kw[charge.covers], charge.peak_kw(grid_kw))
    is_holding = (grid_kw > held_kw - TINY_KW) & (table["battery_kw"] > -TINY_KW)
    cap_kw = np.where(is_holding, held_kw, np.max([held_kw, likely_kw, planned["import_cap_kw"]], axis=0))
    charge_cap_kw = np.minimum(held_kw, [choice.level_kw for choice in choices])
    rows: Table = {
        "import_cap_kw": np.maximum(np.minimum(cap_kw, planned["fixed_cap_kw"]), grid_kw),
        "charge_cap_kw": np.maximum(np.minimum(charge_cap_kw, planned["fixed_cap_kw"]), grid_kw),
        "grid_floor_kw": horizon.grid_floor_kw,
    }
    for name in choices[0].order.batteries:
        entries = [choice.order.batteries[name] for choice in choices]
        rows[f"{name}_mode"] = np.array([entry.mode.value for entry in entries])
        for key in ("reserve_soc", "ceiling_soc", "refill_soc"):
            rows[f"{name}_{key}"] = np.round([getattr(entry, key) for entry in entries], 10)
        stored_to = np.where(
            table[f"{name}_kw"] < -TINY_KW, table[f"{name}_soc"], 0
        )  # as a limit may force it
        rows[f"{name}_ceiling_soc"] = np.maximum(rows[f"{name}_ceiling_soc"], stored_to).clip(0, 1)
    return rows
