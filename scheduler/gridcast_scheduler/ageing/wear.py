"""The price of wear, as convex costs that a linear program can carry.

Depth follows Xu et al. 2018, IEEE Trans. Power Systems 33:2248. The capacity is split into stores of rising
price. Charge fills the cheapest store with room and discharge drains the cheapest with energy, so a cycle
pays for its depth wherever in the range it lies, as in rainflow counting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, inf
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridcast_scheduler.ageing.cells.cell import Cell
from gridcast_scheduler.ageing.damage import Ageing, Damage
from gridcast_scheduler.arrays import Floats

LIFE_LOSS = 0.2
"""The capacity that a battery has lost when its price is used up."""
LEAST_LOSS = 0.02
PRIOR_LIFE = 0.02
"""The weights start from this share of a life in which time and cycles did equal harm. Without it, one idle
first day would make cycles look five times dearer, and the battery would stay idle."""
SEGMENT = 0.1


class LifeWeights(NamedTuple):
    """The share of a whole life that one unit of each damage uses up."""

    calendar: float
    cycle: float


def growth_until(cell: Cell, damage: Damage, loss: float) -> float:
    """Return the factor by which both damages must grow until this much of the capacity is lost."""
    a, b, factor = cell.calendar_exponent, cell.cycle_exponent, 1.0
    if not any(damage):
        return inf
    for _ in range(12):  # for the built-in cells, each round cuts the error at least fourfold
        factor *= (loss / ((factor * damage.calendar) ** a + (factor * damage.cycle) ** b)) ** (2 / (a + b))
    return factor


def life_weights(cell: Cell, damage: Damage) -> LifeWeights:
    """Weigh damage by how much sooner it brings the end of life, if the battery goes on as it has.

    Fade is steepest when a cell is new. Pricing that slope would keep a new battery from ever cycling.
    """
    a, b = cell.calendar_exponent, cell.cycle_exponent
    calendar = damage.calendar + PRIOR_LIFE * (LIFE_LOSS / 2) ** (1 / a)
    cycle = damage.cycle + PRIOR_LIFE * (LIFE_LOSS / 2) ** (1 / b)
    by_cycles = (cycle * growth_until(cell, Damage(calendar, cycle), LIFE_LOSS)) ** b
    by_cycles = min(max(by_cycles, LEAST_LOSS), LIFE_LOSS - LEAST_LOSS)
    by_time = LIFE_LOSS - by_cycles
    slope = a * by_time + b * by_cycles
    return LifeWeights(a * by_time ** (1 - 1 / a) / slope, b * by_cycles ** (1 - 1 / b) / slope)


def life_used(cell: Cell, before: Ageing, after: Ageing, resting_damage: float) -> float:
    """Return the share of a life between two states, beyond resting, by the weights that a plan would use."""
    start, end = before.damage(cell), after.damage(cell)
    weights = life_weights(cell, start)
    by_time = weights.calendar * (end.calendar - start.calendar - resting_damage)
    return by_time + weights.cycle * (end.cycle - start.cycle)


@dataclass(frozen=True)
class WearPrices:
    """Wear beyond resting at the lowest allowed charge. Energy is measured at the cell."""

    store_kwh: Floats
    """The size of each depth store, cheapest first."""
    stored_kwh: Floats
    """What each holds at the start."""
    store_price: Floats
    """The cost of a kWh that leaves each."""
    hold_above_kwh: Floats
    hold_price: Floats
    """Each hour costs `hold_price[k]` for every kWh held above `hold_above_kwh[k]`."""

    def cost(self, stored_kwh: ArrayLike, hours: float, leaked_kwh: Floats | float = 0.0) -> float:
        """Return the wear of a path: the energy in the battery at the start and after each step.

        What each step loses to self-discharge is no part of a cycle.
        """
        path = np.asarray(stored_kwh, dtype=float)
        cycled = path + np.append(0.0, np.cumsum(leaked_kwh + np.zeros(len(path) - 1)))
        return float(self.cycle_costs(cycled).sum() + hours * self.hold_costs(path[1:]).sum())

    def hold_costs(self, stored_kwh: Floats) -> Floats:
        """Return the wear of an hour at each charge."""
        costs = np.zeros_like(stored_kwh)
        for knee_kwh, price in zip(self.hold_above_kwh, self.hold_price, strict=True):
            costs += price * np.maximum(stored_kwh - knee_kwh, 0)
        return costs

    def cycle_costs(self, stored_kwh: Floats) -> Floats:
        """Return the wear of each step's discharge."""
        stores = DepthStores(self.store_kwh, self.stored_kwh, self.store_price)
        return np.array([stores.move(gain_kwh) for gain_kwh in np.diff(stored_kwh).tolist()])


class DepthStores:
    """The stores as a path goes by.

    The cheapest `k` stores together act as one buffer, which fills and drains until it is full or empty.
    What it cannot supply pays the rise to the next store's price.
    """

    def __init__(self, sizes: Floats, contents: Floats, prices: Floats) -> None:
        self.first_price, *self.rises = np.diff(prices, prepend=0.0).tolist()
        self.sizes, self.levels = sizes.cumsum().tolist(), contents.cumsum().tolist()

    def move(self, gain_kwh: float) -> float:
        """Take one step, and return its wear."""
        cost: float = -self.first_price * min(gain_kwh, 0.0)
        for k, rise in enumerate(self.rises):
            reached = self.levels[k] + gain_kwh
            cost -= rise * min(reached, 0.0)
            self.levels[k] = min(max(reached, 0.0), self.sizes[k])
        return cost


def contents_after(sizes: Floats, contents: Floats, path: Sequence[float]) -> Floats:
    """Return what each store holds at the end of a path of stored energy."""
    stores = DepthStores(sizes, contents, prices=np.zeros(len(sizes) + 1))
    for gain_kwh in np.diff(path).tolist():
        stores.move(gain_kwh)
    return np.asarray(np.diff(stores.levels, prepend=0.0))


def flat_prices(capacity_kwh: float, soc: float, price_per_kwh: float) -> WearPrices:
    """Return one price on every kWh that leaves the cell."""
    sizes = np.array([capacity_kwh])
    return WearPrices(sizes, soc * sizes, np.array([price_per_kwh]), np.empty(0), np.empty(0))


def cell_prices(
    cell: Cell,
    ageing: Ageing,
    *,
    capacity_kwh: float,
    life_price_per_kwh: float,
    soc: float,
    soc_range: tuple[float, float],
    c_rate: float,
    temp_c: float,
) -> WearPrices:
    """Return a cell model's prices. A whole life costs `life_price_per_kwh` for each nameplate kWh."""
    damage = ageing.damage(cell)
    health = max(cell.health(*damage), 1e-3)
    weights = life_weights(cell, damage)
    depths, charges = _knees(cell, *soc_range)
    depth_slopes = np.diff(_cycle_curve(cell, depths, soc_range, c_rate, temp_c, health)) / np.diff(depths)

    sizes = np.diff([*depths[:-1], 1.0])
    history = [*(reversal.soc for reversal in ageing.reversals), soc]
    first_fill = np.diff(np.minimum(np.cumsum(sizes), history[0]), prepend=0.0)
    contents = contents_after(sizes, first_fill, history)

    present_kwh, per_kwh = capacity_kwh * health, life_price_per_kwh / health
    return WearPrices(
        store_kwh=sizes * present_kwh,
        stored_kwh=contents * present_kwh,
        store_price=per_kwh * weights.cycle * np.maximum.accumulate(depth_slopes),
        hold_above_kwh=charges[:-1] * present_kwh,
        hold_price=per_kwh * weights.calendar * _hold_slopes(cell, soc_range, temp_c),
    )


@lru_cache(maxsize=64)
def _hold_slopes(cell: Cell, soc_range: tuple[float, float], temp_c: float) -> Floats:
    """Return how much steeper an hour's damage gets at each knee, by least squares with no slope falling.

    A curve through the knees themselves would lie below the true one wherever that is concave.
    """
    knees = _knees(cell, *soc_range)[1]
    charges = np.linspace(knees[0], knees[-1], 17)
    damage = cell.calendar_damage(charges, np.array(temp_c), 1 / 24)
    above, rises = np.maximum(charges[:, None] - knees[:-1], 0), np.zeros(len(knees) - 1)
    used = np.ones(len(rises), dtype=bool)
    while used.any():
        rises[used] = np.linalg.lstsq(above[:, used], damage - damage[0])[0]
        if rises.min() >= 0:
            break
        used[rises.argmin()], rises[rises.argmin()] = False, 0.0
    return rises


def _cycle_curve(
    cell: Cell, depths: Floats, soc_range: tuple[float, float], c_rate: float, temp_c: float, health: float
) -> Floats:
    mean_soc = sum(soc_range) / 2
    return np.array([cell.cycle_damage(depth, mean_soc, c_rate, temp_c, health) for depth in depths])


@lru_cache(maxsize=64)
def _knees(cell: Cell, soc_min: float, soc_max: float) -> tuple[Floats, Floats]:
    """Return the depths and charges at which the prices rise.

    They are found once, at a usual stress, so that the optimization model keeps its shape from day to day.
    """
    span = max(soc_max - soc_min, 1e-3)
    depths = np.linspace(0, span, ceil(span / SEGMENT - 1e-9) + 1)
    charges = soc_min + depths
    cycling = _cycle_curve(cell, depths, (soc_min, soc_max), 0.5, 25.0, 1.0)
    resting = cell.calendar_damage(charges, np.array(25.0), 1)
    return depths[_convex_corners(cycling)], charges[_convex_corners(resting)]


def _convex_corners(values: Floats, least_rise: float = 1.15) -> list[int]:
    """Fit rising slopes to evenly spaced values by pooling neighbours, and return where the pools meet.

    Slopes that are nearly equal are pooled too: each pool costs the solver a variable in every step.
    """

    def slope(start: int, end: int) -> float:
        return float(values[end] - values[start]) / (end - start)

    corners = [0]
    for point in range(1, len(values)):
        while len(corners) > 1 and slope(corners[-1], point) <= least_rise * slope(corners[-2], corners[-1]):
            corners.pop()
        corners.append(point)
    return corners
