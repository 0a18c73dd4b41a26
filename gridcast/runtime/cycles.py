"""What each battery has used of today's `max_cycles_per_day`: by the history, and while it runs."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pandas as pd

from gridcast.inputs import Inputs
from gridcast.metering import battery_power
from gridcast.site import Site
from gridcast_core.days import HOUR, day_start
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import DayCycles
from gridcast_scheduler.controller import Readings
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.state import State


def cycles_today(site: Site, battery: Battery, saved: State, time: pd.Timestamp, inputs: Inputs) -> DayCycles:
    """Readings that run from midnight on replace the count that the plans expected. Others only raise it."""
    day, step = time.tz_convert(site.timezone).date(), inputs.step
    midnight = day_start(day, site.timezone)

    def expected(at: pd.Timestamp) -> float:
        return state_at(site, saved, at).cycles_on(battery.name, day)

    power_kw = battery_power(site, battery, inputs.reading.frame, inputs.meter)[
        midnight : time - step
    ].dropna()
    capacity_kwh = battery.present_kwh(saved) if battery.name in saved.batteries else battery.capacity_kwh
    measured = float(battery.cycles_of(power_kw.to_numpy(), step / HOUR / capacity_kwh).sum())
    read_until = midnight + len(power_kw) * step
    if saved.plan and len(power_kw) and saved.plan.start <= read_until == power_kw.index[-1] + step:
        return DayCycles(day=day, cycles=measured + max(expected(time) - expected(read_until), 0))
    return DayCycles(day=day, cycles=max(measured, expected(time)))


class RunningCycles:
    """Counts the discharge that was ordered, wherever the readings bring no count of their own."""

    def __init__(self, microgrid: Microgrid) -> None:
        self._zone = ZoneInfo(microgrid.timezone)
        self._batteries = [battery for battery in microgrid.battery if battery.max_cycles_per_day]
        self._since, self._valid_hours = 0.0, 0.0
        self._cycles: Mapping[str, float] = {}
        self._per_hour: Mapping[str, float] = {}

    def counted(self, readings: Readings, now: float, *states: State) -> Readings:
        """Return the readings with each battery's count, which is never below that of these states."""
        if not self._batteries:
            return readings
        return replace(readings, cycles={**self._at(now, *states), **readings.cycles})

    def ordered(self, readings: Readings, power_kw: Mapping[str, float], now: float, outage: bool) -> None:
        """Note the set-points that answered counted readings. They hold for the readings' hours at most."""
        self._since, self._valid_hours, self._cycles = now, readings.hours * (not outage), readings.cycles
        self._per_hour = {
            b.name: b.cycles_of(
                power_kw[b.name], 1 / b.capacity_kwh / readings.health.get(b.name, b.initial_health)
            )
            for b in self._batteries
        }

    def brought_into(self, state: State, now: float) -> State:
        for name, cycles in self._at(now, state).items():
            state = state.with_entry("cycles", name, DayCycles(day=self._day(now), cycles=cycles))
        return state

    def _at(self, now: float, *states: State) -> dict[str, float]:
        day, own = self._day(now), {}
        if self._since <= now and self._day(self._since) == day:
            hours = min((now - self._since) / 3600, self._valid_hours)
            own = {name: self._cycles[name] + hours * rate for name, rate in self._per_hour.items()}
        return {
            b.name: max(own.get(b.name, 0.0), *(state.cycles_on(b.name, day) for state in states))
            for b in self._batteries
        }

    def _day(self, now: float) -> date:
        return datetime.fromtimestamp(now, self._zone).date()
