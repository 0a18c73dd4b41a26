"""The peak shaver that installers sell: a study's baseline under a demand charge.

It uses no forecast. It stays full, and holds import at the higher of the peak so far and the lowest cap that
would have held over the last four weeks.
"""

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.order import Mode
from gridcast_scheduler.valuation.recent_days import lowest_peaks, recent_past


def peak_shaver_orders(horizon: Horizon) -> Table:
    orders: Table = {"import_cap_kw": np.minimum(_held_kw(horizon), horizon.import_limit_kw)}
    for battery in horizon.microgrid.battery:
        full = np.full(horizon.steps, battery.soc_max)
        orders |= {
            f"{battery.name}_mode": np.where(horizon.outage, Mode.FOLLOW, Mode.CHARGE),
            f"{battery.name}_reserve_soc": np.where(horizon.outage, battery.soc_min, full),
            f"{battery.name}_ceiling_soc": full,
            f"{battery.name}_refill_soc": np.zeros(horizon.steps),
        }
    return orders


def _held_kw(horizon: Horizon) -> Floats:
    """Return each step's cap. Where the past is unknown it is zero, and so rises with the peak."""
    cap_kw, past = np.full(horizon.steps, np.inf), recent_past(horizon)
    for charge in horizon.rates.demand:
        held_kw = 0.0
        if past:
            counted_kw = np.where(past.counted(charge.name), past.net_kw, -np.inf)
            (held_kw,) = lowest_peaks(horizon, counted_kw.reshape(1, -1), past.hours)
        cap_kw[charge.covers] = np.minimum(cap_kw[charge.covers], held_kw)
    return cap_kw
