"""The closed loop. `plan`, a replay and a live site differ only in their clock and their readings."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf

import pandas as pd

from gridcast.runtime.cycles import RunningCycles
from gridcast.runtime.short_caps import order_around_cap
from gridcast.runtime.steadying import Steadying
from gridcast_core.errors import UserError
from gridcast_scheduler.arrays import LARGEST
from gridcast_scheduler.controller import (
    OrderController,
    Readings,
    SetPoints,
    dispatch,
    net_load_kw,
    valid_readings,
)
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import Order
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.policy.self_consumption import fallback_order
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.meter import ProgressMeter
from gridcast_scheduler.state import State

FALLBACK_HOURS = 1 / 60
"""With no plan and no time in the readings, a set-point is taken to hold for this long."""


class SiteRuntime:
    """One site in operation: `observe` its readings, `replan` now and then, and `control` it.

    `outlook_at` forecasts from a time on. Without it, `follow` plans that were made elsewhere. `clock` gives
    seconds since 1970.
    """

    def __init__(
        self,
        microgrid: Microgrid,
        outlook_at: Callable[[pd.Timestamp], Outlook] | None = None,
        state: State | None = None,
        clock: Callable[[], float] = time.time,
        scheduler: Scheduler | None = None,
    ) -> None:
        self.microgrid, self.outlook_at, self.clock = microgrid, outlook_at, clock
        self.scheduler = scheduler or Scheduler(microgrid)
        self.state = state or State()
        """What the next plan starts from."""
        self._running: _RunningPlan | None = None
        self._readings: Readings | None = None
        self._supplied_kw: float | None = None
        self._grid_kw = self._net_kw = 0.0
        self._steadying = Steadying(microgrid)
        self._cycles = RunningCycles(microgrid)

    @property
    def plan(self) -> Plan | None:
        """The plan in force. With none, the batteries follow `fallback_order`."""
        running = self._running
        return running.plan if running and running.step_at(self.clock()) is not None else None

    def replan(self, explain: bool = True) -> Plan:
        """Plan from now on. Where that raises an error, the plan in force stays for as long as it lasts."""
        if self.outlook_at is None:
            raise UserError("This runtime has no outlook_at to plan from. Give it a plan to follow.")
        now = pd.Timestamp(self.clock(), unit="s", tz=self.microgrid.timezone)
        state = self._cycles.brought_into(self.state, self.clock())
        plan = self.scheduler.plan(self.outlook_at(now), state, explain)
        self.follow(plan)
        return plan

    def follow(self, plan: Plan | None) -> None:
        """Put a plan in force that was made elsewhere, or withdraw the one that is."""
        now, earlier = self.clock(), self._running
        self._running = _RunningPlan(plan, now) if plan else None
        if (
            self._running
            and earlier
            and earlier.step_at(now - 1e-3) is not None
            and now >= self._running.start
        ):
            earlier.meter.advance(now - earlier.start, self._grid_kw, self._net_kw)
            self._running.meter.take_over(earlier.meter)

    def observe(
        self, readings: Readings, grid_kw: float | None = None, supplied_kw: float | None = None
    ) -> None:
        """Take the present readings. `grid_kw` is the exchange since the last, by default as ordered.

        Where the load was worked out from the grid meter, `supplied_kw` is the measured power of the
        batteries, less that of the devices, that went into it. It shows when meters lag each other.
        """
        if grid_kw is not None:
            if not abs(grid_kw) < LARGEST:
                raise UserError(f"grid_kw is {grid_kw}. Give a power, or None where it was not measured.")
            self._grid_kw = grid_kw
        if running := self._running:
            running.meter.advance(self.clock() - running.start, self._grid_kw, self._net_kw)
        self._readings, self._supplied_kw = readings, supplied_kw

    def control(self, order: Order | None = None, exact: bool = False) -> SetPoints:
        """Return what each device should do now. The runtime keeps the time, and counts energy and peaks.

        An `order` overrules the plan, as for a cap from outside. The readings then give time and peak.
        `exact` readings, as a replay's, have the right `hours`, and are neither checked nor steadied.
        """
        if (readings := self._readings) is None:
            raise UserError("There is nothing to control by yet. Observe some readings first.")
        now, running, microgrid = self.clock(), self._running, self.microgrid
        readings = self._cycles.counted(
            readings, now, self.state, running.plan.state if running else self.state
        )
        if order is None and running and (step := running.step_at(now)) is not None:
            running.meter.advance(now - running.start, self._grid_kw, self._net_kw)
            order = running.plan.controller.orders[step]
            around_cap = (
                None if exact else order_around_cap(running.plan.horizon, order, (now - running.start) / 3600)
            )
            if not exact:
                readings = self._steadied(order, running.timed(readings, now), now, step != running.step)
            readings = running.counted(readings, step, 0.0 if exact else self._steadying.margin_kws)
            if around_cap:
                set_points = OrderController([around_cap]).set_points(microgrid, 0, readings)
            else:
                set_points = running.plan.controller.set_points(microgrid, step, readings)
        else:
            order = order or self.fallback_order(readings.peak_kw)
            readings = readings if readings.hours > 0 else replace(readings, hours=FALLBACK_HOURS)
            readings = self._steadied(order, readings, now, is_new_step=True)
            set_points = dispatch(microgrid, order, readings)
        self._grid_kw, self._net_kw = set_points.grid_kw, net_load_kw(microgrid, readings)
        if not exact:
            self._steadying.ordered(microgrid, set_points.power_kw)
        self._cycles.ordered(readings, set_points.power_kw, now, order.outage)
        return set_points

    def fallback_order(self, peak_kw: float = 0.0) -> Order:
        """Return the order for a time with no plan: to hold a known peak so far, or else self-consumption."""
        microgrid, tariff = self.microgrid, self.microgrid.tariff
        if not (tariff and tariff.has_demand_charge):
            return fallback_order(microgrid)
        now = pd.date_range(
            pd.Timestamp(self.clock() // 60, unit="m", tz=microgrid.timezone), periods=1, freq="min"
        )
        metered_kw = self._running.meter.peaks_kw if self._running else {}
        paid_kw = [
            max(c.floor_kw(self.state.peaks), metered_kw.get(c.key, 0.0)) for c in tariff.demand_charges(now)
        ]
        return fallback_order(microgrid, max(min(paid_kw, default=inf), peak_kw))

    def _steadied(self, order: Order, readings: Readings, now: float, is_new_step: bool) -> Readings:
        readings = valid_readings(self.microgrid, order, readings)
        return self._steadying.steadied(self.microgrid, readings, now, is_new_step, self._supplied_kw)


class _RunningPlan:
    """A plan against the clock, with what has been metered since it came into force."""

    def __init__(self, plan: Plan, now: float) -> None:
        self.plan, self.start = plan, plan.index[0].timestamp()
        self.meter = ProgressMeter(plan.horizon, plan.controller, max(now - self.start, 0.0))
        self.step: int | None = None
        self._step_began: tuple[float, Mapping[str, float]] = 1.0, {}
        """The hours that were left of the step at its first readings, and the levels then."""

    def step_at(self, now: float) -> int | None:
        step = int((now - self.start) // self.meter.step_s)
        return step if 0 <= step < self.plan.horizon.steps else None

    def timed(self, readings: Readings, now: float) -> Readings:
        step_s = self.meter.step_s
        return replace(readings, hours=(step_s - (now - self.start) % step_s) / 3600)

    def counted(self, readings: Readings, step: int, margin_kws: float) -> Readings:
        if step != self.step:
            self.step, self._step_began = step, (readings.hours, readings.levels)
        progress = self.meter.progress()
        progress.interval_kw += margin_kws / self.meter.interval_s
        progress.start_hours, progress.start_levels = self._step_began
        return replace(readings, peak_kw=max(self.meter.peak_kw(step), readings.peak_kw), progress=progress)
