"""The controller: a pure function from an order and live readings to set-points."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan
from typing import Any, Protocol

import pandas as pd

from gridcast_core.errors import UserError
from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import TINY_KW
from gridcast_scheduler.assets.base import Offer
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.battery_rule import UNBOUNDED, GridBounds, Headroom, battery_step, headroom
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.offers import device_offers, lowered, waiting
from gridcast_scheduler.order import Mode, Order
from gridcast_scheduler.readings import Readings as Readings

SHORTEST_HOURS = 1e-6
SOC_TOLERANCE = 0.01
"""A battery's own estimate of its charge may pass empty or full by this much, and be rounded to it."""


@dataclass(frozen=True, slots=True)
class SetPoints:
    """What every device should do now, and the grid exchange that follows from that."""

    power_kw: dict[str, float]
    """By name, with the signs of plan.csv: batteries and generators supply, other devices draw."""
    curtailed_kw: float
    grid_kw: float
    unserved_kw: float
    """Load that an outage leaves no power for."""
    pv_clipped_kw: float = 0.0
    """The part of `curtailed_kw` that the inverter clips by itself."""


class _ReadingsInput(Settings, revalidate_instances="always"):
    readings: Readings


class Controller(Protocol):
    """A policy's real-time half, for one plan."""

    @property
    def orders(self) -> Sequence[Order]:
        """Each step's order. A controller that knows more than these does better than plan.csv alone."""

    def set_points(self, microgrid: Microgrid, step: int, readings: Readings) -> SetPoints:
        """Answer readings that are known to be valid."""

    def error_after(self, step: int, error: float, net_kw: float) -> float:
        """Return what later calls are to find as `Progress.error`, given a finished step's mean net load."""


@dataclass(frozen=True)
class OrderController:
    """Follows fixed orders. Within a step, their cap is on the billing interval's mean."""

    orders: Sequence[Order]

    def set_points(self, microgrid: Microgrid, step: int, readings: Readings) -> SetPoints:
        order, progress = self.orders[step], readings.progress
        if progress is None or progress.step_left == 1 or progress.interval_left > progress.step_left + 1e-9:
            return dispatch(microgrid, order, readings)
        cap_kw = progress.allowed_kw(max(order.import_cap_kw, readings.peak_kw))
        charge_cap_kw = max(min(order.charge_cap_kw, order.import_cap_kw), readings.peak_kw)
        order = replace(order, import_cap_kw=cap_kw, charge_cap_kw=charge_cap_kw)
        return dispatch(microgrid, order, readings, peak_kw=0.0)

    def error_after(self, step: int, error: float, net_kw: float) -> float:
        return 0.0


def control(
    microgrid: Microgrid, order: "Order | Mapping[str, Any] | pd.Series[Any] | str", readings: Readings
) -> SetPoints:
    """Return what every device should do now, given an `Order` or a row of plan.csv.

    Devices follow the plan, but wait while they have slack and the cap has no room. Batteries absorb the
    forecast's error as their modes allow. If the connection would still be overloaded, devices give way in
    turn. Generation is held back last.
    """
    order = Order.parse(microgrid, order)
    return dispatch(
        microgrid, order, _unrounded(microgrid, order, valid_readings(microgrid, order, readings))
    )


def _unrounded(microgrid: Microgrid, order: Order, readings: Readings) -> Readings:
    """Take a charge in whole percent to be on its planned way to the reserve, where it could be.

    Otherwise each percent would jolt the power, and ever more as the step runs out.
    """
    levels = dict(readings.levels)
    for battery in microgrid.battery:
        entry, soc = order.batteries[battery.name], levels[battery.name]
        capacity_kwh = battery.capacity_kwh * readings.health.get(battery.name, battery.initial_health)
        planned = entry.reserve_soc - battery.gain_kw(entry.power_kw) * readings.hours / capacity_kwh
        is_heading = entry.power_kw > 0 or entry.mode == Mode.CHARGE
        is_inside = battery.floor_soc < soc < battery.soc_max
        if is_heading and is_inside and is_whole_percent(soc) and abs(planned - soc) < SOC_TOLERANCE:
            levels[battery.name] = planned
    return replace(readings, levels=levels)


def is_whole_percent(soc: float) -> bool:
    return abs(100 * soc - round(100 * soc)) < 1e-6


def valid_readings(microgrid: Microgrid, order: Order, readings: Readings) -> Readings:
    """Return the readings as plain floats, or say which of those that the order needs is wrong."""
    if isinstance(readings, Readings) and isinstance(readings.hours, float) and isnan(readings.hours):
        raise UserError("The readings have no hours. Give the time left in the step, or use SiteRuntime.")
    readings = _ReadingsInput.parse({"readings": readings}, "The controller").readings
    levels = dict(readings.levels)
    devices = [d.name for d in microgrid.devices if d.needs_reading and d.name in order.devices]
    for name in [b.name for b in microgrid.battery] + [n for n in devices if readings.present.get(n, 1)]:
        if name not in levels:
            raise UserError(f"The controller has no reading for '{name}'. Add it to the readings' levels.")
    for name in (battery.name for battery in microgrid.battery):
        if not -SOC_TOLERANCE <= levels[name] <= 1 + SOC_TOLERANCE:
            raise UserError(f"The charge of '{name}' is {levels[name]:g}. Give a fraction: 0.5 is half full.")
        levels[name] = min(max(levels[name], 0.0), 1.0)
    return replace(readings, levels=levels, hours=max(readings.hours, SHORTEST_HOURS))


def dispatch(
    microgrid: Microgrid,
    order: Order,
    readings: Readings,
    offers: Mapping[str, Offer] | None = None,
    peak_kw: float | None = None,
) -> SetPoints:
    """Do what `control` does, on an order and readings that are known to be valid.

    A controller may bring the devices' offers, and a `peak_kw` of 0 once its caps allow for the peak so far.
    """
    site = _PowerBalance(microgrid, order, readings, readings.peak_kw if peak_kw is None else peak_kw)
    devices = [device for device in microgrid.devices if device.name in order.devices]
    if offers is None:
        supply_kw = max(sum(entry.power_kw for entry in order.batteries.values()), 0.0)
        offers = device_offers(microgrid, order, readings, site.charge_cap_kw + supply_kw - site.net_kw)
    draws = {name: offer.wanted_kw for name, offer in offers.items()}
    grid_kw, power_kw = site.settle(draws.values())
    if offers and grid_kw > site.cap_kw + TINY_KW:
        offers = waiting(offers, grid_kw - site.cap_kw)
        draws = {name: offer.wanted_kw for name, offer in offers.items()}
        grid_kw, power_kw = site.settle(draws.values())
    for name, offer in offers.items():
        if (over_kw := grid_kw - site.limit_kw) > TINY_KW:
            draws[name] = lowered(offer, over_kw)
        elif (under_kw := -site.exportable_kw - site.held_back_kw - grid_kw) > TINY_KW and draws[name] < 0:
            draws[name] = min(draws[name] + under_kw, offer.minimum_kw, 0.0)
        else:
            continue
        grid_kw, power_kw = site.settle(draws.values())

    held_back_kw, clipped_kw = site.curtail(grid_kw, power_kw), site.clipped_kw - site.captured_kw(power_kw)
    unserved_kw = max(grid_kw, 0.0) if order.outage else 0.0
    for device in devices:
        power_kw[device.name] = device.sign * draws[device.name]
    return SetPoints(
        power_kw, held_back_kw + clipped_kw, grid_kw + held_back_kw - unserved_kw, unserved_kw, clipped_kw
    )


def net_load_kw(microgrid: Microgrid, readings: Readings) -> float:
    """Return the load and the batteries' standby draw, less the generation that reaches the AC side."""
    pv_kw = min(readings.pv_kw, microgrid.pv.inverter_kw or inf)
    return readings.load_kw + microgrid.standby_kw - pv_kw - readings.wind_kw - readings.other_generation_kw


class _PowerBalance:
    """The site's net load in one instant, and how its batteries answer it."""

    def __init__(self, microgrid: Microgrid, order: Order, readings: Readings, peak_kw: float) -> None:
        self.microgrid, self.order, self.readings = microgrid, order, readings
        self.coupled, self.clipped_kw = microgrid.dc_coupled, microgrid.pv.clipped_kw(readings.pv_kw)
        pv_kw, wind_kw, other_kw = (
            readings.pv_kw - self.clipped_kw,
            readings.wind_kw,
            readings.other_generation_kw,
        )
        self.net_kw: float = net_load_kw(microgrid, readings)
        self.cap_kw = min(max(order.import_cap_kw, peak_kw), order.fixed_cap_kw)
        self.charge_cap_kw = min(max(order.charge_cap_kw, peak_kw), self.cap_kw)
        if order.outage:
            self.limit_kw = self.export_limit_kw = 0.0
            self.curtailable_kw = max(pv_kw, 0.0) + max(wind_kw, 0.0) + max(other_kw, 0.0)
        else:
            grid, pv, wind = microgrid.grid, microgrid.pv, microgrid.wind
            self.limit_kw = inf if grid.import_limit_kw is None else grid.import_limit_kw
            self.export_limit_kw = inf if grid.export_limit_kw is None else grid.export_limit_kw
            self.curtailable_kw = max(pv_kw, 0.0) * pv.curtailable + max(wind_kw, 0.0) * wind.curtailable
        self.exportable_kw = self.export_limit_kw
        # Where the plan itself holds generation back, it wants the batteries' room for something better.
        self.held_back_kw = self.curtailable_kw if order.curtailed_kw > order.pv_clipped_kw + TINY_KW else 0.0

    def settle(self, draws: Collection[float]) -> tuple[float, dict[str, float]]:
        """Return the grid exchange and each battery's power. Several settle in two Gauss-Seidel sweeps."""
        microgrid, orders, readings = self.microgrid, self.order.batteries, self.readings
        if microgrid.tariff and not microgrid.tariff.reexport:
            self.exportable_kw = min(self.export_limit_kw, max(self._surplus_kw(draws), 0.0))
        floor_kw, may_clip = -self.exportable_kw - self.held_back_kw, self.order.pv_clipped_kw > TINY_KW
        bounds = GridBounds(floor_kw, self.cap_kw, self.limit_kw, may_clip, self.charge_cap_kw)
        batteries = microgrid.battery
        if len(batteries) > 1:  # those that take only a surplus answer last, when it is known
            batteries = 2 * tuple(sorted(batteries, key=lambda battery: not battery.grid_charging))
        supplies = {battery.name: orders[battery.name].power_kw for battery in microgrid.battery}
        rest_kw = self.net_kw + sum(draws) - sum(supplies.values())
        for battery in batteries:
            name, hours = battery.name, min(readings.hours, self.order.cap_hours)
            rest_kw, supplies[name] = rest_kw + supplies[name], 0.0
            power_kw, _ = battery_step(
                battery,
                orders[name].thresholds,
                bounds,
                rest_kw - self.captured_kw(supplies),
                battery.rested(readings.levels[name], hours),
                hours / (battery.capacity_kwh * readings.health.get(name, battery.initial_health)),
                self._headroom(battery, draws, supplies) if battery.needs_headroom else UNBOUNDED,
            )
            # The way through the state of charge leaves rounding errors, which no inverter should be sent.
            supplies[name] = min(max(round(power_kw * 1e11) / 1e11, -battery.charge_kw), battery.discharge_kw)
            rest_kw -= supplies[name]
        return rest_kw - self.captured_kw(supplies), supplies

    def captured_kw(self, supplies: Mapping[str, float]) -> float:
        """Return the PV above the inverter's limit that its batteries store."""
        return min(self.clipped_kw, _charge_kw(self.coupled, supplies)) if self.clipped_kw else 0.0

    def curtail(self, grid_kw: float, supplies: Mapping[str, float]) -> float:
        """Return the generation to hold back. What a battery could not do without is never among it."""
        microgrid = self.microgrid
        floor_kw = max(min(self.order.grid_floor_kw, self.cap_kw), -self.exportable_kw)
        if floor_kw <= grid_kw or self.order.outage:
            return max(floor_kw - grid_kw, 0.0)
        banned = [battery for battery in microgrid.battery if not battery.grid_charging]
        captured_kw = self.captured_kw(supplies)
        if _charge_kw(banned, supplies) > captured_kw * any(b.dc_coupled for b in banned) + TINY_KW:
            floor_kw = min(floor_kw, 0.0)
        needed_pv_kw = _charge_kw(self.coupled, supplies) - captured_kw - (microgrid.pv.inverter_kw or inf)
        free_kw = self.curtailable_kw - max(needed_pv_kw, 0.0) * microgrid.pv.curtailable
        return max(min(floor_kw - grid_kw, free_kw), 0.0)

    def _surplus_kw(self, draws: Collection[float]) -> float:
        return -self.net_kw - sum(max(draw_kw, 0.0) for draw_kw in draws)

    def _headroom(self, battery: Battery, draws: Collection[float], others: Mapping[str, float]) -> Headroom:
        microgrid, readings = self.microgrid, self.readings
        surplus_kw = (
            self._surplus_kw(draws) - _charge_kw(microgrid.battery, others) + self.captured_kw(others)
        )
        cycles = inf if self.order.outage else battery.cycles_left(readings.cycles.get(battery.name, 0.0))
        shared_kw = _charge_kw(self.coupled, others), sum(max(others[b.name], 0.0) for b in self.coupled)
        return headroom(microgrid, battery, readings.pv_kw, surplus_kw, cycles, shared_kw)


def _charge_kw(batteries: Sequence[Battery], supplies: Mapping[str, float]) -> float:
    return sum((max(-supplies[battery.name], 0.0) for battery in batteries), 0.0)
