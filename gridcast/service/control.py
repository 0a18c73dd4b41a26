"""From fresh signals to a command: by the plan where there is one, and else by the fallback orders."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf, isfinite
from typing import NamedTuple

import pandas as pd

from gridcast.runtime.lag import LagFilter
from gridcast.runtime.site_runtime import SiteRuntime
from gridcast.service.clock import Clock, utc
from gridcast.service.job_meter import JobMeter
from gridcast.service.messages import Command
from gridcast.service.overrides import Overrides
from gridcast.service.signals import load_kw, supplied_kw
from gridcast.site import Site
from gridcast_core.names import GENERATION
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.arrays import TINY_KW
from gridcast_scheduler.assets.base import DeviceOrder
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.controller import Readings, SetPoints
from gridcast_scheduler.findings import amount
from gridcast_scheduler.order import Mode, Order
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.state import State

FULL_SHARE, PROBE_SHARE = 0.99, 0.03
"""Of `pv.inverter_kw`: the output at which it counts as full, and the PV that is then taken to be clipped."""
RESTING_SHARE = 0.005
"""Below this share of their power, the batteries' moves need no reason."""


class TimedOrders(NamedTuple):
    start: float
    step_s: float
    orders: Sequence[Order]

    def at(self, now: float) -> tuple[Order, float] | None:
        """Return the order in force, and the hours that are left of its step."""
        step, into_s = divmod(now - self.start, self.step_s)
        hours_left = (self.step_s - into_s) / 3600
        return (self.orders[int(step)], hours_left) if 0 <= step < len(self.orders) else None


class SiteControl:
    """After a restart it follows the orders in the saved state, until there is a new plan."""

    def __init__(self, site: Site, clock: Clock, state: State | None) -> None:
        self.site = site
        self.peak_kw = 0.0
        self.import_cap_kw = inf
        """The import that the last command defended."""
        self.orders = TimedOrders(0, 1, ())
        if state and (plan := state.plan):
            self.orders = TimedOrders(plan.start.timestamp(), 60 * plan.step_minutes, plan.orders(site))
            state = state_at(site, state, max(pd.Timestamp(utc(clock.now())), pd.Timestamp(plan.start)))
        self.runtime = SiteRuntime(site, state=state, clock=clock.now)
        self.jobs = JobMeter(site)
        self._lag = LagFilter(0.02 * sum(battery.discharge_kw for battery in site.battery))

    def follow(self, plan: Plan) -> None:
        self.runtime.follow(plan)
        self.runtime.state = plan.state
        self.orders = TimedOrders(plan.index[0].timestamp(), round(plan.horizon.hours * 3600), plan.orders)

    def command(
        self, now: float, values: Mapping[str, float], read_at: float, overrides: Overrides
    ) -> Command:
        """`read_at` is the time of the newest of the values."""
        if "grid_kw" not in values:
            return self.resting(now, overrides, "The grid meter is silent, so the batteries rest.")
        site, runtime, planned = self.site, self.runtime, self.orders.at(now)
        order, hours = planned or (self._fallback(values, overrides), site.service.valid_seconds / 3600)
        blind = [b for b in site.battery if not {b.column, f"{b.name}_soc"} <= values.keys()]
        runtime.microgrid = _without(site, blind)
        readings = self._readings(values, read_at, order, hours, overrides)
        # The runtime meters a plan's peaks itself, charge by charge. An order alone must be told.
        is_running = bool(planned and runtime.plan)
        given = replace(readings, peak_kw=self.peak_kw) if planned and not is_running else readings
        runtime.observe(given, values["grid_kw"], supplied_kw=0.0)  # any echo is out of the load already

        set_points = runtime.control() if is_running else None
        if overrides.cap and overrides.cap.cap_kw is not None:
            left_s = overrides.cap_until.timestamp() - now if overrides.cap_until else inf
            cap_kw = min(order.fixed_cap_kw, overrides.cap.cap_kw)
            order = replace(order, fixed_cap_kw=cap_kw, cap_hours=max(left_s, 1) / 3600)
            if set_points and set_points.grid_kw > overrides.cap.cap_kw + TINY_KW:
                set_points = None
        if set_points is None:
            set_points = runtime.control(order=order)
        self.import_cap_kw = min(max(order.import_cap_kw, self.peak_kw), order.fixed_cap_kw)

        power_kw = set_points.power_kw | {
            b.name: 0.0 if b in blind else self._lasting(b, set_points.power_kw[b.name], readings)
            for b in site.battery
        }
        reasons = [f"{b.name} rests, since its power or its charge is not known." for b in blind]
        if not planned:
            is_full = any(entry.mode == Mode.CHARGE for entry in order.batteries.values())
            work = "stay full to hold the peak so far" if is_full else "cover the load and store any surplus"
            reasons.append(f"With no plan, the batteries {work}.")
        return self._command(
            now,
            power_kw,
            source="plan" if planned and not (blind and len(blind) == len(site.battery)) else "fallback",
            pv_limit_kw=self._pv_limit_kw(order, readings, set_points, "pv_kw" in values),
            modes={b.name: Mode.HOLD if b in blind else order.batteries[b.name].mode for b in site.battery},
            reason=" ".join(reasons) or self._purpose(order, set_points, readings),
        )

    def resting(self, now: float, overrides: Overrides, reason: str) -> Command:
        """Return what is safe with no readings. Left to itself, a vehicle could overload the connection."""
        site = self.site
        is_limited = site.grid.import_limit_kw is not None or overrides.cap is not None
        return self._command(
            now,
            {b.name: 0.0 for b in site.battery} | {ev.name: ev.min_kw for ev in site.ev if is_limited},
            source="fallback",
            pv_limit_kw=site.grid.export_limit_kw if site.pv.curtailable else None,
            modes={battery.name: Mode.HOLD for battery in site.battery},
            reason=reason,
        )

    def _command(self, now: float, power_kw: Mapping[str, float], **rest: object) -> Command:
        rounded = {name: round(kw, 3) + 0.0 for name, kw in power_kw.items()}
        times = {"at": utc(now), "valid_until": utc(now + self.site.service.valid_seconds)}
        return Command.model_validate(times | {"power_kw": rounded, "advised_kw": rounded} | rest)

    def _fallback(self, values: Mapping[str, float], overrides: Overrides) -> Order:
        """Vehicles charge at once, as they would by themselves, but give way to the import limit."""
        plugged = [ev for ev in self.site.ev if _presence(ev.name, values, overrides)]
        devices = {ev.name: DeviceOrder(ev.max_kw) for ev in plugged}
        return replace(self.runtime.fallback_order(), devices=devices)

    def _readings(
        self, values: Mapping[str, float], read_at: float, order: Order, hours: float, overrides: Overrides
    ) -> Readings:
        """A level that nothing reports is taken to be as planned, so its device gets the planned power."""
        site = self.site
        levels = {b.name: values.get(f"{b.name}_soc", b.soc_min) for b in site.battery}
        for store in (store for store in site.thermal if store.name in order.devices):
            levels[store.name] = values.get(f"{store.name}_c", order.devices[store.name].level)
        for ev in (ev for ev in site.ev if ev.name in order.devices):
            entry, session = order.devices[ev.name], overrides.sessions.get(ev.name)
            planned_kwh = entry.level + entry.power_kw * hours
            needed_kwh = planned_kwh if session is None or session.needed_kwh is None else session.needed_kwh
            levels[ev.name] = values.get(f"{ev.name}_needed_kwh", needed_kwh)
        jobs = self.jobs.progress(self.runtime.clock())
        levels |= {name: job.hours_done for name, job in jobs.items() if name in order.devices}
        counted = {name for name, session in overrides.sessions.items() if session.needed_kwh is not None}
        reported = {name for name in order.devices if {f"{name}_c", f"{name}_needed_kwh"} & values.keys()}
        unmanaged_kw = sum(
            d.sign * values.get(d.column, 0.0) for d in site.devices if d.name not in order.devices
        )
        pv_kw, wind_kw, other_kw = (values.get(name, 0.0) for name in GENERATION)
        return Readings(
            self._lag.steady(read_at, load_kw(site, values), supplied_kw(site, values)) + unmanaged_kw,
            hours,
            levels,
            pv_kw + _hidden_pv_kw(site, values),
            wind_kw,
            other_kw,
            present={ev.name: _presence(ev.name, values, overrides) for ev in site.ev},
            health={
                b.name: b.present_kwh(self.runtime.state) / b.capacity_kwh
                for b in site.battery
                if b.name in self.runtime.state.batteries
            },
            assumed=frozenset(order.devices.keys() - counted - reported - jobs.keys()),
        )

    def _lasting(self, battery: Battery, power_kw: float, readings: Readings) -> float:
        """Return a power that keeps the charge within its limits, even if no other set-point follows it."""
        soc, capacity_kwh = readings.levels[battery.name], battery.capacity_kwh
        capacity_kwh *= readings.health.get(battery.name, battery.initial_health)
        kw_per_soc = capacity_kwh * 3600 / self.site.service.valid_seconds
        most_kw = max(soc - battery.soc_min, 0) * kw_per_soc * battery.discharge_efficiency
        least_kw = min(soc - battery.soc_max, 0) * kw_per_soc / battery.charge_efficiency
        return min(max(power_kw, least_kw), most_kw)

    def _pv_limit_kw(
        self, order: Order, readings: Readings, set_points: SetPoints, is_metered: bool
    ) -> float | None:
        """An array that is held back does not show what it could make, so the limit is all that would fit."""
        export_limit_kw = self.site.grid.export_limit_kw
        floor_kw = max(order.grid_floor_kw, -inf if export_limit_kw is None else -export_limit_kw)
        if not (self.site.pv.curtailable and isfinite(floor_kw)):
            return None
        if not is_metered:
            return export_limit_kw
        room_kw = max(set_points.grid_kw - floor_kw, 0) + sum(
            battery.charge_kw + min(set_points.power_kw[battery.name], 0)
            for battery in self.runtime.microgrid.battery
            if readings.levels[battery.name] < order.batteries[battery.name].thresholds.store_to - 0.01
        )
        return round(max(readings.pv_kw + (-set_points.curtailed_kw or room_kw), 0), 3)

    def _purpose(self, order: Order, set_points: SetPoints, readings: Readings) -> str:
        if not self.site.battery:
            return "The devices follow the plan."
        battery_kw = sum(set_points.power_kw[name] for name in order.batteries)
        grid_kw, cap_kw = set_points.grid_kw, self.import_cap_kw
        resting_kw = RESTING_SHARE * sum(battery.discharge_kw for battery in self.site.battery)
        if battery_kw > resting_kw:
            if grid_kw > max(0.95 * cap_kw, 0.01):
                return f"The battery holds import at {amount(grid_kw)} kW."
            return "Selling pays now." if grid_kw < -0.01 else "Stored energy is cheaper than import now."
        if battery_kw < -resting_kw:
            return "Energy is worth more later." if grid_kw > 0.01 else "The surplus is worth more later."
        if grid_kw > 0 and all(readings.levels[b.name] < b.floor_soc + 0.01 for b in self.site.battery):
            return "The battery is at its lowest allowed charge."
        return "Neither charging nor discharging pays now."


def _hidden_pv_kw(site: Site, values: Mapping[str, float]) -> float:
    """A full hybrid inverter holds its array back, so only charging a little more shows what is there."""
    charge_kw = sum(max(-values.get(battery.column, 0.0), 0.0) for battery in site.dc_coupled)
    limit_kw = site.pv.inverter_kw if site.dc_coupled else None
    if limit_kw is None or values.get("pv_kw", 0.0) - charge_kw < FULL_SHARE * limit_kw:
        return 0.0
    return PROBE_SHARE * limit_kw


def _presence(name: str, values: Mapping[str, float], overrides: Overrides) -> float:
    session = overrides.sessions.get(name)
    return values.get(f"{name}_connected", float(session is None or session.connected))


def _without(site: Site, blind: Sequence[Battery]) -> Site:
    """Return the site with some batteries stopped, so that the others make up for them."""
    if not blind:
        return site
    stopped = {"charge_kw": 0.0, "discharge_kw": 0.0}
    batteries = tuple(b.model_copy(update=stopped) if b in blind else b for b in site.battery)
    return site.model_copy(update={"battery": batteries})
