"""The worth of the energy that a plan leaves in a battery.

The next day is taken to resemble the last one, or with a small chance, that day without its generation.
Backward dynamic programming through it is exact: the marginal worth of stored energy stays a falling
staircase, to which every chance to charge or discharge adds one stair at its price.
"""

import numpy as np

from gridcast_scheduler.arrays import Floats, Indices
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.battery_rule import headroom
from gridcast_scheduler.horizon import Horizon

# Set by hand, on the development data that docs/benchmarks/studies.md names.
SLICES = 8
NO_GENERATION_PROBABILITY = 0.25
PRICE_MARKDOWN_SD = 2.0
DISCOUNT = 0.98
"""At equal prices, energy is better used now than kept for a day that is only guessed at."""

Stair = tuple[float, float]
"""A price for each kWh in the cells, and the kWh that it holds for."""


def guessed_prices(horizon: Horizon) -> tuple[Indices, Floats, Floats]:
    """Return the next day by the hour: the steps that each hour resembles, and its prices to buy and sell.

    Market prices move from day to day by as much as within one, and keeping energy for a price that does not
    come loses more than a right guess gains. So they are marked down by some standard deviations.
    """
    per_hour = max(round(1 / horizon.hours), 1)
    whole_hours = len(horizon.next_day.like) // per_hour * per_hour
    steps, buy, sell = (values[:whole_hours].reshape(-1, per_hour) for values in horizon.next_day[:3])
    markdown = PRICE_MARKDOWN_SD * buy.std() * (not horizon.next_day.is_known)
    return (
        steps.astype(np.intp),
        buy.mean(axis=1) - markdown,
        np.minimum(sell, buy).mean(axis=1) - min(markdown, PRICE_MARKDOWN_SD * sell.std()),
    )


def last_value(battery: Battery, buy: Floats, sell: Floats, wear_per_kwh: float) -> float:
    """Beyond the next day, a kWh may be used or sold, and is worth no more than it costs to replace."""
    used = (buy.mean() + max(sell.mean(), 0)) / 2 * battery.discharge_efficiency - wear_per_kwh
    return float(max(min(used, np.median(buy) / battery.charge_efficiency), 0.0))


def end_values(battery: Battery, capacity_kwh: float, wear_per_kwh: float, horizon: Horizon) -> Floats:
    """Return the worth of a stored kWh in each equal slice of the usable range, lowest slice first."""
    steps, buy, sell = guessed_prices(horizon)
    share = battery.capacity_kwh / sum(other.capacity_kwh for other in horizon.microgrid.battery)
    usable_kwh = (battery.soc_max - battery.soc_min) * capacity_kwh
    export_kw = horizon.microgrid.grid.export_limit_kw
    sell = np.minimum(sell, buy) * (export_kw != 0)
    sale_kw = 0 if not horizon.tariff.reexport else np.inf if export_kw is None else export_kw
    into, out = battery.charge_efficiency, battery.discharge_efficiency
    at_last = last_value(battery, buy, sell, wear_per_kwh)

    def through(net_kw: Floats, pv_kw: Floats) -> Floats:
        def kwh(power_kw: Floats | float, efficiency: float) -> Floats:
            return np.asarray(np.broadcast_to(power_kw, steps.shape).sum(axis=1) * horizon.hours * efficiency)

        net = net_kw[steps] * share
        room = headroom(horizon.microgrid, battery, pv_kw[steps], -net)
        charge_kw = np.minimum(battery.charge_kw, room.charge_kw)
        discharge_kw = np.minimum(battery.discharge_kw, room.discharge_kw)
        served, absorbed = (
            np.clip(net, 0, discharge_kw),
            np.minimum(np.maximum(-net, 0) + room.clipped_kw * share, charge_kw),
        )
        level = (
            np.minimum(np.maximum(horizon.free_peak_kw[steps], net_kw.max()), horizon.connection_kw) * share
        )
        bought = np.clip(level - np.maximum(net, 0), 0, charge_kw - absorbed)
        sold = np.minimum(discharge_kw - served, sale_kw * share)
        chances = [
            (np.maximum(sell, 0) / into, kwh(absorbed, into)),
            (buy / into, kwh(bought, into)),
            (buy * out - wear_per_kwh, kwh(served, 1 / out)),
            (sell * out - wear_per_kwh, kwh(sold, 1 / out)),
        ]
        stairs = [(at_last, usable_kwh)]
        for hour in np.array(chances).transpose(2, 0, 1)[::-1].tolist():
            stairs = _an_hour_earlier(stairs, hour, usable_kwh)
        prices, widths = np.array(stairs).T
        worth = np.interp(
            np.linspace(0, usable_kwh, SLICES + 1),
            np.append(0, widths.cumsum()),
            np.append(0, (np.maximum(prices, 0) * widths).cumsum()),
        )
        return np.asarray(np.diff(worth) * SLICES / usable_kwh)

    usual = through(horizon.load_kw - horizon.generation_kw, horizon.pv_kw)
    dark = through(horizon.load_kw, 0 * horizon.pv_kw) if horizon.generation_kw.any() else usual
    return DISCOUNT * (usual + NO_GENERATION_PROBABILITY * (dark - usual))


def _an_hour_earlier(stairs: list[Stair], chances: list[list[float]], usable_kwh: float) -> list[Stair]:
    """Merge in an hour's two chances to charge and two to discharge, and keep what fits the battery."""
    skip, room = chances[0][1] + chances[1][1], usable_kwh
    kept = []
    for price, width in sorted([*stairs, *((price, width) for price, width in chances)], reverse=True):
        taken = min(width - skip, room)
        skip = max(skip - width, 0.0)
        if taken > 0:
            kept.append((price, taken))
            room -= taken
    return kept
