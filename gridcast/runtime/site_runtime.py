"""The closed loop. `plan`, a replay and a live site differ only in their clock and their readings."""

import time
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from gridcast.runtime.cycles import RunningCycles
from gridcast_core.errors import UserError
from gridcast_scheduler.controller import Readings, SetPoints, dispatch, valid_readings
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import Order
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.policy.self_consumption import fallback_order
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.meter import PeakMeter
from gridcast_scheduler.state import State


class SiteRuntime:
    """One site in operation: `observe` its readings, `replan` now and then, and `control` it.

    `outlook_at` forecasts from a time on, and `clock` gives seconds since 1970.
    """

    def __init__(
        self,
        microgrid: Microgrid,
        outlook_at: Callable[[pd.Timestamp], Outlook],
        state: State,
        clock: Callable[[], float] = time.time,
        scheduler: Scheduler | None = None,
    ) -> None:
        self.microgrid, self.outlook_at, self.clock = microgrid, outlook_at, clock
        self.scheduler = scheduler or Scheduler(microgrid)
        self.state = state
        """What the next plan starts from."""
        self._running: _RunningPlan | None = None
        self._readings: Readings | None = None
        self._grid_kw = 0.0
        self._cycles = RunningCycles(microgrid)

    @property
    def plan(self) -> Plan | None:
        """The plan in force. With none, the batteries follow the self-consumption rule."""
        running = self._running
        return running.plan if running and running.step_at(self.clock()) is not None else None

    def replan(self, explain: bool = True) -> Plan:
        """Plan from now on. Where that raises an error, the plan in force stays for as long as it lasts."""
        now = pd.Timestamp(self.clock(), unit="s", tz=self.microgrid.timezone)
        state = self._cycles.brought_into(self.state, self.clock())
        plan = self.scheduler.plan(self.outlook_at(now), state, explain)
        self.follow(plan)
        return plan

    def follow(self, plan: Plan | None) -> None:
        """Put a plan in force that was made elsewhere, or withdraw the one that is."""
        self._running = _RunningPlan(plan) if plan else None

    def observe(self, readings: Readings, grid_kw: float | None = None) -> None:
        """Take the present readings. `grid_kw` is the exchange since the last, by default as ordered."""
        if self._running:
            self._running.meter_until(self.clock(), self._grid_kw if grid_kw is None else grid_kw)
        self._readings = readings

    def control(self, validate: bool = True, order: Order | None = None) -> SetPoints:
        """Return what each device should do now. The runtime supplies the time left and the peak so far.

        An `order` overrules the plan, as for a cap from outside. The readings then give both.
        """
        if (readings := self._readings) is None:
            raise UserError("There is nothing to control by yet. Observe some readings first.")
        now, running = self.clock(), self._running
        readings = self._cycles.counted(
            readings, now, self.state, running.plan.state if running else self.state
        )
        if order is None and running and (step := running.step_at(now)) is not None:
            controller, peak_kw = running.plan.controller, max(running.meter.peak_kw(step), readings.peak_kw)
            readings = replace(readings, hours=running.hours_left(now), peak_kw=peak_kw)
            order = controller.orders[step]
            if validate:
                readings = valid_readings(self.microgrid, order, readings)
            set_points = controller.set_points(self.microgrid, step, readings)
        else:
            order = order or fallback_order(self.microgrid)
            set_points = dispatch(self.microgrid, order, valid_readings(self.microgrid, order, readings))
        self._grid_kw = set_points.grid_kw
        self._cycles.ordered(readings, set_points.power_kw, now, order.outage)
        return set_points


class _RunningPlan:
    """A plan against the clock, with the peaks that have been metered since it began."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.meter = plan, PeakMeter(plan.horizon)
        self.start, self.step_s = plan.index[0].timestamp(), round(plan.horizon.hours * 3600)
        self._metered_s, self._step_kws = 0.0, 0.0

    def step_at(self, now: float) -> int | None:
        step = int((now - self.start) // self.step_s)
        return step if 0 <= step < self.plan.horizon.steps else None

    def hours_left(self, now: float) -> float:
        return (self.step_s - (now - self.start) % self.step_s) / 3600

    def meter_until(self, now: float, grid_kw: float) -> None:
        """Add up each step's energy, and hand the meter its mean power once the step is over."""
        until_s = min(now - self.start, self.plan.horizon.steps * self.step_s)
        while self._metered_s < until_s:
            step = int(self._metered_s // self.step_s)
            reached_s = min(until_s, step_end_s := (step + 1) * self.step_s)
            self._step_kws += grid_kw * (reached_s - self._metered_s)
            self._metered_s = reached_s
            if reached_s == step_end_s:
                self.meter.read(step, self._step_kws / self.step_s)
                self._step_kws = 0.0
