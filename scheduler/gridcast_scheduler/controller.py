"""The controller: a pure function from one row of a plan and live readings to set-points."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from math import inf

from gridcast_core.errors import UserError
from gridcast_scheduler.arrays import TINY_KW
from gridcast_scheduler.assets.base import Offer, Order
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.battery_rule import BatteryOrder, Bounds, battery_kw
from gridcast_scheduler.microgrid import Microgrid


@dataclass(frozen=True, slots=True)
class Readings:
    load_kw: float
    """The building's load without the managed devices. In an outage, what is still switched on."""
    hours: float
    """The time left in the plan's step."""
    levels: Mapping[str, float]
    """By name: a battery's state of charge, the kWh that a vehicle still needs, a store's temperature."""
    pv_kw: float = 0.0
    """What PV could make if it were not held back."""
    wind_kw: float = 0.0
    other_generation_kw: float = 0.0
    peak_kw: float = 0.0
    """The billing period's peak so far. There is no gain in defending a lower cap."""
    present: Mapping[str, float] = field(default_factory=dict)
    """0 for a vehicle that is not plugged in, or the share of the time left for which it is."""
    health: Mapping[str, float] = field(default_factory=dict)
    """Each battery's share of its nameplate capacity. By default its `initial_health`."""


@dataclass(frozen=True, slots=True)
class SetPoints:
    power_kw: dict[str, float]
    """By name, with the signs of plan.csv: batteries and generators supply, other devices draw."""
    curtailed_kw: float
    grid_kw: float
    unserved_kw: float
    """Load that an outage leaves no power for."""


def control(microgrid: Microgrid, order: Order, readings: Readings) -> SetPoints:
    """Return what every device should do now.

    Devices follow the plan, and batteries absorb the forecast's error as their modes allow. If the connection
    would still be overloaded, devices give way in turn. Generation is held back last.
    """
    site = _Site(microgrid, order, readings)
    offers = {
        device.name: device.offer(
            order,
            _level(readings, device.name, device.has_level),
            readings.hours,
            readings.present.get(device.name, 1.0),
        )
        for device in microgrid.devices
    }
    draws = {name: offer.wanted_kw for name, offer in offers.items()}
    grid_kw, supplies = site.settle(draws.values())
    for name, offer in offers.items():
        if (over_kw := grid_kw - site.bounds.limit_kw) > TINY_KW:
            draws[name] = _lowered(offer, over_kw)
        elif (under_kw := site.bounds.floor_kw - grid_kw) > TINY_KW and draws[name] < 0:
            draws[name] = min(draws[name] + under_kw, offer.minimum_kw, 0.0)
        else:
            continue
        grid_kw, supplies = site.settle(draws.values())

    floor_kw = max(min(order["grid_floor_kw"], site.bounds.cap_kw), -site.exportable_kw)
    curtailed_kw = min(max(floor_kw - grid_kw, 0.0), inf if site.outage else site.curtailable_kw)
    unserved_kw = max(grid_kw, 0.0) if site.outage else 0.0
    power_kw = supplies | {device.name: device.sign * draws[device.name] for device in microgrid.devices}
    return SetPoints(power_kw, curtailed_kw, grid_kw + curtailed_kw - unserved_kw, unserved_kw)


class _Site:
    """The site's net load in one instant, and how its batteries answer it."""

    def __init__(self, microgrid: Microgrid, order: Order, readings: Readings) -> None:
        self.microgrid, self.order, self.readings = microgrid, order, readings
        self.outage, grid = bool(order.get("outage")), microgrid.grid
        pv_kw, wind_kw, other_kw = readings.pv_kw, readings.wind_kw, readings.other_generation_kw
        self.net_kw = readings.load_kw - pv_kw - wind_kw - other_kw
        if not abs(self.net_kw) < inf or not readings.hours > 0:
            raise UserError("The controller needs a number for each power, and some time left in the step.")
        made_kw = max(pv_kw, 0.0) + max(wind_kw, 0.0) + max(other_kw, 0.0)
        self.curtailable_kw = (
            made_kw
            if self.outage
            else max(pv_kw, 0.0) * microgrid.pv.curtailable + max(wind_kw, 0.0) * microgrid.wind.curtailable
        )
        self.exportable_kw = self.export_limit_kw = (
            0.0 if self.outage else inf if grid.export_limit_kw is None else grid.export_limit_kw
        )
        # Where the plan itself holds generation back, it wants the batteries' room for something better.
        self.held_back_kw = self.curtailable_kw if order["curtailed_kw"] > TINY_KW else 0.0
        self.bounds = Bounds(
            floor_kw=-self.exportable_kw - self.held_back_kw,
            cap_kw=min(max(order["import_cap_kw"], readings.peak_kw), order["fixed_cap_kw"]),
            limit_kw=0.0 if self.outage else inf if grid.import_limit_kw is None else grid.import_limit_kw,
        )

    def settle(self, draws: Collection[float]) -> tuple[float, dict[str, float]]:
        """Return the grid exchange and each battery's power. Each sees what the others leave, twice over."""
        if not self.microgrid.required_tariff().reexport:
            surplus_kw = -self.net_kw - sum(max(draw_kw, 0.0) for draw_kw in draws)
            self.exportable_kw = min(self.export_limit_kw, max(surplus_kw, 0.0))
            self.bounds = self.bounds._replace(floor_kw=-self.exportable_kw - self.held_back_kw)
        batteries = self.microgrid.battery
        several = len(batteries) > 1
        supplies = {battery.name: self.order[battery.column] if several else 0.0 for battery in batteries}
        grid_kw = self.net_kw + sum(draws) - sum(supplies.values())
        for battery in batteries * (1 + several):
            grid_kw += supplies[battery.name]
            supplies[battery.name] = self._answer(battery, grid_kw, f"{battery.name}_" if several else "")
            grid_kw -= supplies[battery.name]
        return grid_kw, supplies

    def _answer(self, battery: Battery, net_kw: float, prefix: str) -> float:
        order, readings = self.order, self.readings
        mode, reserve, ceiling = (order[prefix + key] for key in ("mode", "reserve_soc", "ceiling_soc"))
        told = BatteryOrder(mode, reserve, ceiling, order.get(f"{prefix}refill_soc", 0.0))
        capacity_kwh = battery.capacity_kwh * readings.health.get(battery.name, battery.initial_health)
        soc = _level(readings, battery.name, required=True)
        return battery_kw(battery, told, self.bounds, net_kw, soc, capacity_kwh / readings.hours)


def _level(readings: Readings, name: str, required: bool) -> float:
    level = readings.levels.get(name, inf if required and readings.present.get(name, 1) else 0.0)
    if not abs(level) < inf:
        raise UserError(f"The controller has no reading for '{name}'. Add it to the readings' levels.")
    return level


def _lowered(offer: Offer, by_kw: float) -> float:
    """Return a lower draw that the device can run at: past a minimum power it stops, or starts at that."""
    draw_kw = max(offer.wanted_kw - by_kw, offer.least_kw)
    if min(offer.minimum_kw, 0) < draw_kw < max(offer.minimum_kw, 0):
        return min(offer.minimum_kw, 0.0)
    return draw_kw
