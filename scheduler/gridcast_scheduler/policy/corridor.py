"""The charges from which the batteries can still keep every limit and target that the linear program keeps.

A value function only weighs these, on a coarse grid. The program's own path keeps them. So does any path that
is no further from it than the spare power of the steps to come can make up.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Table, held_back_kw
from gridcast_scheduler.battery_rule import headroom, power_between
from gridcast_scheduler.controller import SetPoints
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.order import BatteryOrder, Mode
from gridcast_scheduler.readings import Readings

SURE_POWER_SHARE = 0.8
"""Of a battery's power. The rest is a margin for the forecast's errors."""


@dataclass(frozen=True)
class Corridor:
    """One battery's, by step."""

    capacity_kwh: float
    soc: list[list[float]]
    """The lowest and the highest charge to end at."""
    gain_kw: list[list[float]]
    """The least and the most that its cells can gain, whatever other batteries do within their own."""

    @classmethod
    def of(cls, block: BatteryBlock, share: float, table: Table) -> Self:
        """`table` is the program's plan, and `share` this battery's part of the room that it leaves."""
        horizon, battery = block.horizon, block.asset
        power_kw, path = table[battery.column], table[f"{battery.name}_soc"]
        less_kw, more_kw = _spare_kw(block, share, table)
        gains_kw = np.array(
            [
                [battery.gain_kw(kw) for kw in powers_kw.tolist()]
                for powers_kw in (power_kw + less_kw, power_kw, power_kw - more_kw)
            ]
        )
        falls, rises = (np.diff(gains_kw, axis=0) * horizon.hours / block.capacity_kwh).tolist()

        floor = battery.soc_min if horizon.outage.any() else min(battery.floor_soc, block.start_level)
        soc, below, above = [], np.inf, np.inf
        for step, planned in reversed(list(enumerate(path.tolist()))):
            if step == horizon.plan_steps - 1 and battery.soc_end is not None:
                below = above = 0.0
            below = min(below, max(planned - floor, 0.0))
            soc.append([planned - below, planned + above])
            below, above = below + rises[step], above + falls[step]
        return cls(block.capacity_kwh, soc[::-1], gains_kw[::2].T.tolist())


def _spare_kw(block: BatteryBlock, share: float, table: Table) -> tuple[Floats, Floats]:
    """Return how much less than planned it could draw in each step, and how much more."""
    horizon, battery, microgrid = block.horizon, block.asset, block.horizon.microgrid
    power_kw, left_kw = table[battery.column], table["grid_kw"] - held_back_kw(table)
    unaided_kw = left_kw + table["battery_kw"]
    # A peak yields to these, but only as far as the program lets it.
    bears_on_peaks = horizon.outage.any() or any(b.soc_end is not None for b in microgrid.battery)
    up_kw = table["import_cap_kw" if bears_on_peaks else "fixed_cap_kw"] - left_kw
    down_kw = table["grid_kw"] + horizon.exportable_kw(unaided_kw)

    room = headroom(microgrid, battery, horizon.pv_kw, -unaided_kw)
    charge_kw = min([battery.charge_kw, *(knee.kw for knee in battery.charge_taper)])
    discharge_kw = 0.0 if battery.max_cycles_per_day else battery.discharge_kw
    charged_kw, given_kw = (
        sum((sign * table[b.column]).clip(0) for b in microgrid.battery) for sign in (-1, 1)
    )
    more_kw = np.minimum(
        share * np.maximum(room.charge_kw - charged_kw, 0) + power_kw.clip(0),
        SURE_POWER_SHARE * charge_kw + power_kw,
    )
    less_kw = np.minimum(
        share * np.maximum(room.discharge_kw - given_kw, 0) - power_kw.clip(max=0),
        SURE_POWER_SHARE * discharge_kw - power_kw,
    )
    return (
        np.minimum(less_kw, share * down_kw).clip(0) * (room.clipped_kw == 0),
        np.minimum(more_kw, share * up_kw).clip(0),
    )


def steered(
    corridors: Mapping[str, Corridor], microgrid: Microgrid, step: int, readings: Readings, chosen: SetPoints
) -> dict[str, BatteryOrder]:
    """Return orders that keep every battery in its corridor, or none where the chosen powers do that."""
    orders, is_inside = {}, True
    for battery in microgrid.battery:
        name, corridor = battery.name, corridors[battery.name]
        (lowest, highest), (least_kw, most_kw) = corridor.soc[step], corridor.gain_kw[step]
        soc, soc_per_kw = (
            battery.rested(readings.levels[name], readings.hours),
            readings.hours / corridor.capacity_kwh,
        )
        gain_kw = battery.gain_kw(chosen.power_kw[name])
        is_inside &= lowest - 1e-8 <= soc + gain_kw * soc_per_kw <= highest + 1e-8
        if (
            battery.max_cycles_per_day and battery.soc_end is not None
        ):  # it may need those cycles to get there
            is_inside &= gain_kw > least_kw - TINY_KW
        to = min(max(soc + min(max(gain_kw, least_kw), most_kw) * soc_per_kw, lowest), highest, 1.0)
        power_kw = power_between(battery, soc, to, soc_per_kw)
        orders[name] = BatteryOrder(Mode.DISCHARGE if to < soc else Mode.CHARGE, to, to, 0.0, power_kw)
    return {} if is_inside else orders
