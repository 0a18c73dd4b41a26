"""The real-time rule of one battery: a threshold policy within bounds on the grid exchange.

It takes floats for live control and replays, and arrays that broadcast for a batch of scenarios.
"""

from math import inf
from typing import NamedTuple

from gridcast_scheduler.arrays import Numbers, extremes
from gridcast_scheduler.assets.battery import Battery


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


def battery_step(
    battery: Battery, to: Thresholds, bounds: GridBounds, net_kw: Numbers, soc: Numbers, soc_per_kw: float
) -> tuple[Numbers, Numbers]:
    """Return the power, positive on discharge, and the charge that it leads to.

    `soc_per_kw` is the step's time left over the present capacity. Each line overrides those above it.
    """
    lesser, greater = extremes(soc)
    filled, drained = soc_per_kw * battery.charge_efficiency, soc_per_kw / battery.discharge_efficiency

    def soc_for(grid_kw: Numbers) -> Numbers:
        draw_kw = grid_kw - net_kw
        return soc + lesser(draw_kw * filled, draw_kw * drained)

    after = lesser(greater(soc_for(0.0), lesser(soc, to.serve_to)), greater(soc, to.store_to))
    after = greater(lesser(after, to.sell_to), to.buy_to)
    after = greater(after, soc_for(bounds.floor_kw))
    after = lesser(after, soc_for(bounds.cap_kw))
    if battery.backup_soc:
        after = greater(after, lesser(soc, battery.backup_soc))
    if bounds.limit_kw < inf:
        after = lesser(after, soc_for(bounds.limit_kw))
    lowest = greater(soc - battery.discharge_kw * drained, lesser(soc, battery.soc_min))
    highest = lesser(soc + battery.charge_kw * filled, greater(soc, battery.soc_max))
    after = lesser(greater(after, lowest), highest)
    drop = soc - after
    return lesser(drop / filled, drop / drained), after
