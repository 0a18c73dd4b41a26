"""The ways to run a site for a day. Each pays the same bill and ages the same cells, whatever it believes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from gridcast.runtime.site_runtime import SiteRuntime
from gridcast_core.days import step_of
from gridcast_datasets.steps import onto
from gridcast_scheduler.arrays import Table
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import BatteryState
from gridcast_scheduler.controller import Readings, SetPoints
from gridcast_scheduler.errors import PlanningFailed
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.model.baseline import unmanaged
from gridcast_scheduler.model.tables import flow_table, lost_to_clipping
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.policy.base import Policy
from gridcast_scheduler.policy.peak_shaver import peak_shaver_orders
from gridcast_scheduler.policy.self_consumption import execute_unplanned, self_consumption_orders
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.execution import Execution, execute, executed
from gridcast_scheduler.state import State


@dataclass(frozen=True)
class Stretch:
    """What was expected at one issue time, and what then happened until the next."""

    outlook: Outlook
    actual: pd.DataFrame


Day = Sequence[Stretch]


@dataclass(frozen=True)
class Outcome:
    execution: Execution
    plan: Plan | None = None
    failure: str | None = None
    """Why there was no new plan, so that the last one went on, or else the fallback rule ran."""


class Operator(Protocol):
    @property
    def microgrid(self) -> Microgrid: ...

    def run(self, stretch: Stretch, state: State) -> Outcome: ...


@dataclass(frozen=True)
class Rule:
    """No plan. Devices run as they would by themselves, and any battery follows a rule's orders."""

    microgrid: Microgrid
    orders: Callable[[Horizon], Table] = self_consumption_orders

    def run(self, stretch: Stretch, state: State) -> Outcome:
        step, past = stretch.outlook.data_step, stretch.outlook.past
        return Outcome(execute_unplanned(self.microgrid, stretch.actual, state, step, self.orders, past))


@dataclass(frozen=True)
class AsMetered:
    """What the site's real batteries did, shared among them by capacity. In a gap they are taken to rest."""

    microgrid: Microgrid
    battery_kw: "pd.Series[float]"

    def run(self, stretch: Stretch, state: State) -> Outcome:
        horizon = Horizon(self.microgrid, Outlook(stretch.actual, data_step=stretch.outlook.data_step), state)
        blocks, batteries = asset_blocks(horizon), self.microgrid.battery
        metered = onto(self.battery_kw.to_frame(), pd.DatetimeIndex(stretch.actual.index))
        supply_kw, bare = metered.fillna(0).to_numpy()[:, 0], unmanaged(horizon, blocks)
        shares = np.array([battery.capacity_kwh for battery in batteries])
        draws_kw = [*np.outer(shares / shares.sum(), -supply_kw)]
        draws_kw += [device.sign * bare[device.column] for device in self.microgrid.devices]
        captured_kw = horizon.clipped_kw - lost_to_clipping(horizon, draws_kw)
        grid_kw = bare["grid_kw"] + self.microgrid.standby_kw - supply_kw - captured_kw
        site_kw = grid_kw, bare["curtailed_kw"] - captured_kw, np.zeros(horizon.steps)
        return Outcome(executed(horizon, flow_table(horizon, blocks, draws_kw, *site_kw)))


class Planner:
    """A `SiteRuntime` on a recorded clock: it plans on each outlook, and controls what then really came.

    `believed` is the site as the plans see it, where that is not how it is: with free wear, or another cell.
    """

    def __init__(
        self, microgrid: Microgrid, believed: Microgrid | None = None, policy: Policy | None = None
    ) -> None:
        self.microgrid, self._now = microgrid, 0.0
        self.runtime = SiteRuntime(
            microgrid,
            lambda _: self._outlook,
            State(),
            lambda: self._now,
            Scheduler(believed or microgrid, policy),
        )

    def run(self, stretch: Stretch, state: State) -> Outcome:
        runtime, start, failure = self.runtime, stretch.actual.index[0], None
        self._outlook: Outlook = stretch.outlook
        self._now, runtime.state = start.timestamp(), self._as_believed(state)
        if state.plan is None:
            runtime.follow(None)
        try:
            runtime.replan(explain=False)
        except PlanningFailed as error:
            failure = str(error)
        if (plan := runtime.plan) is None:
            rule = (
                peak_shaver_orders
                if self.microgrid.required_tariff().has_demand_charge
                else self_consumption_orders
            )
            execution = execute_unplanned(
                self.microgrid, stretch.actual, state, stretch.outlook.data_step, rule
            )
            return Outcome(execution, failure=failure)
        first = plan.step_at(start)
        columns = {name: column[first:] for name, column in plan.columns.items()}
        self._start, self.orders = self._now, plan.orders[first:]
        plan = replace(plan, state=state, index=plan.index[first:], columns=columns, controller=self)
        return Outcome(execute(self.microgrid, plan, stretch.actual), plan, failure)

    def set_points(self, microgrid: Microgrid, step: int, readings: Readings) -> SetPoints:
        """Move the clock to one of the stretch's steps, and hand the runtime its simulated readings."""
        self._now = self._start + step * round(3600 * readings.hours)
        self.runtime.observe(readings)
        return self.runtime.control(exact=True)

    def error_after(self, step: int, error: float, net_kw: float) -> float:
        return 0.0  # the runtime keeps its own

    def _as_believed(self, state: State) -> State:
        """Plans that believe in another cell still measure the true losses of capacity."""
        for true, believed in zip(
            self.microgrid.battery, self.runtime.scheduler.microgrid.battery, strict=True
        ):
            if true.cell != believed.cell:
                ageing = true.ageing_in(state).translated(true.cell_model, believed.cell_model)
                seen = BatteryState(soc=state.battery(true.name).soc, ageing=ageing)
                state = state.with_entry("batteries", true.name, seen)
        return state


def with_batteries(microgrid: Microgrid, batteries: Sequence[Battery]) -> Microgrid:
    return microgrid.model_copy(update={"battery": tuple(batteries)})


def changed(microgrid: Microgrid, **keys: Any) -> Microgrid:
    """Return the site with these keys changed in every battery."""
    return with_batteries(microgrid, [battery.model_copy(update=keys) for battery in microgrid.battery])


def wear_blind(microgrid: Microgrid) -> Planner:
    """Plans that take wear as free. At equal prices they still charge late, which spares the cells most."""
    return Planner(microgrid, changed(microgrid, wear_cost_per_kwh=0.0))


def foreseen(days: Sequence[Day], most_steps: int) -> Iterator[Stretch]:
    """Join the days into as few stretches as fit, each with what really came as its outlook.

    A stretch ends with a calendar month where it can, and looks one day past its end.
    """
    actual = pd.concat([stretch.actual for day in days for stretch in day])
    actual.index = pd.date_range(actual.index[0], periods=len(actual), freq=step_of(days[0][0].actual.index))
    ends = np.cumsum(np.unique(actual.index.date, return_counts=True)[1])
    start = 0
    while start < len(actual):
        fitting = ends[ends > start][: max(1, ((ends > start) & (ends <= start + most_steps)).sum())]
        month_ends = [end for end in fitting if end == len(actual) or actual.index[end].day == 1]
        end = int((month_ends or fitting)[-1])
        seen = actual.iloc[start : end + ends[0]]
        last = seen.index[end - start] if end < len(actual) else None
        yield Stretch(Outlook(seen, end=last, data_step=days[0][0].outlook.data_step), actual.iloc[start:end])
        start = end
