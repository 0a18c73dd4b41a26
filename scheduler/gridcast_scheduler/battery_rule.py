"""The real-time rule of one battery: the powers that are open to it, and a threshold policy among them.

It takes floats for live control and replays, and arrays that broadcast for a batch of scenarios.
Within a step, self-discharge comes first: the `soc` given here has been through `Battery.rested`.
"""

from math import inf
from typing import NamedTuple

from gridcast_scheduler.arrays import TINY_KW, Numbers, extremes
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.taper import soc_reached, time_from_empty
from gridcast_scheduler.microgrid import Microgrid


class Thresholds(NamedTuple):
    """The state of charge at which each action stops."""

    buy_to: Numbers
    serve_to: Numbers
    store_to: Numbers
    sell_to: Numbers


class GridBounds(NamedTuple):
    """The grid exchange that the battery is to keep the site within, whatever its thresholds say."""

    floor_kw: Numbers
    cap_kw: Numbers
    limit_kw: float
    """The connection's own limit, for which even the backup reserve is spent."""
    may_clip: bool = False
    """Whether the thresholds decide on PV that the inverter would clip. Otherwise all of it is stored."""
    charge_cap_kw: Numbers = None
    """A lower cap, for which it only stops buying."""


class Headroom(NamedTuple):
    """What the rest of the site, and the day so far, leave a battery in one step."""

    charge_kw: Numbers = inf
    discharge_kw: Numbers = inf
    clipped_kw: Numbers = 0.0
    """PV that is lost unless this battery stores it. While there is any, it cannot discharge."""
    cycles: Numbers = inf

    def captured_kw(self, power_kw: Numbers) -> Numbers:
        """Return the part of a charging power that the meter never sees."""
        if self is UNBOUNDED:
            return 0.0
        lesser, greater = extremes(power_kw + self.clipped_kw)
        return lesser(greater(-power_kw, 0.0), self.clipped_kw)


UNBOUNDED = Headroom()


def headroom(
    microgrid: Microgrid,
    battery: Battery,
    pv_kw: Numbers,
    surplus_kw: Numbers,
    cycles_left: Numbers = inf,
    others_kw: tuple[float, float] = (0.0, 0.0),
) -> Headroom:
    """Return what a shared inverter, a ban on grid charging and a limit on cycles allow.

    `pv_kw` is before clipping. `surplus_kw` is the generation after it, less all other consumption.
    `others_kw` is the charge and the discharge of other batteries on the same inverter.
    """
    if not battery.needs_headroom:
        return UNBOUNDED
    lesser, greater = extremes(pv_kw + surplus_kw)
    charge_kw, discharge_kw, clipped_kw = inf, inf, 0.0
    if battery.dc_coupled:
        pv, (charging_kw, discharging_kw) = microgrid.pv, others_kw
        charge_kw = greater(pv.intake_kw(pv_kw) - charging_kw, 0.0)
        discharge_kw = greater(pv.spare_kw(pv_kw) - discharging_kw, 0.0)
        clipped_kw = greater(pv.clipped_kw(pv_kw) - charging_kw, 0.0)
    if not battery.grid_charging:
        charge_kw = lesser(charge_kw, clipped_kw + greater(surplus_kw, 0.0))
    return Headroom(charge_kw, discharge_kw, clipped_kw, cycles_left)


def soc_range(battery: Battery, room: Headroom, soc: Numbers, soc_per_kw: float) -> tuple[Numbers, Numbers]:
    """Return the lowest and the highest charge that a step can end at.

    `soc_per_kw` is the step's time left over the present capacity.
    """
    lesser, greater = extremes(soc)
    filled, drained = soc_per_kw * battery.charge_efficiency, soc_per_kw / battery.discharge_efficiency
    lowest = greater(soc - battery.discharge_kw * drained, lesser(soc, battery.soc_min))
    highest = lesser(soc + battery.charge_kw * filled, greater(soc, battery.soc_max))
    if room is not UNBOUNDED:
        lowest = greater(lowest, soc - lesser(room.discharge_kw * drained, room.cycles))
        highest = lesser(highest, soc + room.charge_kw * filled)
    if taper := battery.charge_taper:
        time = time_from_empty(taper, battery.charge_kw, soc) + filled
        highest = lesser(highest, soc_reached(taper, battery.charge_kw, time))
    return lowest, highest


def power_between(battery: Battery, soc: Numbers, after: Numbers, soc_per_kw: float) -> Numbers:
    """Return the power, positive on discharge, that takes the charge from `soc` to `after`."""
    drop_kw = (soc - after) / soc_per_kw
    lesser, _ = extremes(drop_kw)
    return lesser(drop_kw / battery.charge_efficiency, drop_kw * battery.discharge_efficiency)


def battery_step(
    battery: Battery,
    to: Thresholds,
    bounds: GridBounds,
    net_kw: Numbers,
    soc: Numbers,
    soc_per_kw: float,
    room: Headroom = UNBOUNDED,
) -> tuple[Numbers, Numbers]:
    """Return the power, positive on discharge, and the charge that it leads to.

    Each line overrides those above it.
    """
    lesser, greater = extremes(soc)
    filled, drained = soc_per_kw * battery.charge_efficiency, soc_per_kw / battery.discharge_efficiency

    def soc_for(grid_kw: Numbers) -> Numbers:
        draw_kw = grid_kw - net_kw
        if battery.dc_coupled:
            draw_kw = greater(draw_kw, -room.discharge_kw) + room.clipped_kw
        return soc + lesser(draw_kw * filled, draw_kw * drained)

    after = lesser(greater(soc_for(0.0), lesser(soc, to.serve_to)), greater(soc, to.store_to))
    buy_to = to.buy_to
    if bounds.charge_cap_kw is not None:
        buy_to = lesser(buy_to, greater(soc, soc_for(bounds.charge_cap_kw)))
    after = greater(lesser(after, to.sell_to), buy_to)
    if battery.dc_coupled or not (isinstance(bounds.floor_kw, float) and bounds.floor_kw == -inf):
        optional_kw = room.clipped_kw * (bounds.floor_kw < net_kw + TINY_KW) if bounds.may_clip else 0.0
        after = greater(after, soc_for(bounds.floor_kw) - optional_kw * filled)
    after = lesser(after, soc_for(bounds.cap_kw))
    if battery.backup_soc:
        after = greater(after, lesser(soc, battery.backup_soc))
    if bounds.limit_kw < inf:
        after = lesser(after, soc_for(bounds.limit_kw))
    lowest, highest = soc_range(battery, room, soc, soc_per_kw)
    after = lesser(greater(after, lowest), highest)
    return power_between(battery, soc, after, soc_per_kw), after
