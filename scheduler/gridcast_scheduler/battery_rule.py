"""The real-time rule of one battery: from a step's order and the live net load to its power."""

from typing import NamedTuple

from gridcast_scheduler.assets.battery import Battery

ABSORBING = ("charge", "store", "follow")
SUPPLYING = ("serve", "follow")


class BatteryOrder(NamedTuple):
    mode: str
    """charge: buy up to the reserve. discharge: sell down to it. follow: cover the net load both ways.
    store: only absorb a surplus. serve: only cover a deficit. hold: neither."""
    reserve_soc: float
    """Charge below this is spent only to defend the import cap."""
    ceiling_soc: float
    """Room above this is filled only with what cannot be exported."""
    refill_soc: float = 0.0
    """In any mode, charge below this is bought back as soon as the import cap allows."""


class Bounds(NamedTuple):
    """The grid exchange that the battery is to keep the site within."""

    floor_kw: float
    cap_kw: float
    limit_kw: float
    """The connection's own limit, for which even the backup reserve is spent."""


def battery_kw(
    battery: Battery, order: BatteryOrder, bounds: Bounds, net_kw: float, soc: float, kw_per_soc: float
) -> float:
    """Return the power, positive on discharge. `kw_per_soc` is the capacity over the step's time left."""

    def down_to(level: float) -> float:
        return max(soc - level, 0.0) * kw_per_soc * battery.discharge_efficiency

    def up_to(level: float) -> float:
        return -max(level - soc, 0.0) * kw_per_soc / battery.charge_efficiency

    if order.mode == "discharge":
        power = down_to(order.reserve_soc)
    elif net_kw > 0:
        power = min(net_kw, down_to(order.reserve_soc)) if order.mode in SUPPLYING else 0.0
    else:
        power = max(net_kw, up_to(order.ceiling_soc)) if order.mode in ABSORBING else 0.0
    if order.mode == "charge":
        power = min(power, up_to(order.reserve_soc))
    if soc < order.refill_soc:
        power = min(power, up_to(order.refill_soc))
    power = min(power, net_kw - bounds.floor_kw)
    power = max(power, min(net_kw - bounds.cap_kw, down_to(battery.floor_soc)))
    power = max(power, net_kw - bounds.limit_kw)
    return min(
        max(power, up_to(battery.soc_max), -battery.charge_kw), down_to(battery.soc_min), battery.discharge_kw
    )
