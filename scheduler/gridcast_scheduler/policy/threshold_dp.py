"""The levels of charge at which buying, serving, storing and selling stop paying.

Working backwards, each course keeps its own cost to go for every charge. A step's levels are chosen on
the mean of those, so they know how errors persist through a day, but never which course is the true one.
"""

from typing import NamedTuple

import numpy as np

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.simulation.scenario_rollout import ScenarioRollout

POINTS = 25


class Levels(NamedTuple):
    kwh: Floats
    """As [step, 4, design], in the order of `Trial.step`."""
    to_go: Floats
    """The mean cost after each step, as [step, design, point]."""


def charge_grid(rollout: ScenarioRollout) -> Floats:
    return np.linspace(0, rollout.usable_kwh, POINTS)


def best_levels(rollout: ScenarioRollout, cap_kw: Floats, excess_price: Floats, wear: Floats) -> Levels:
    """Solve several designs at once.

    Each has a cap and a price on every kWh above it, as [step, design], and the wear of a discharge from each
    point of the charge grid down to the lowest, as [design, point].
    """
    battery, stored, designs = rollout.battery, charge_grid(rollout), len(wear)
    all_net_kw, all_export_kw = rollout.net_kw[:, :, None], rollout.export_kw[:, :, None]
    count, held = all_net_kw.shape[1], rollout.held_cost(stored)
    to_go = np.broadcast_to(-rollout.end_value * stored, (designs, count, POINTS))
    rows = POINTS * np.arange(designs * count).reshape(designs, count, 1)
    wear_at = np.repeat(wear[:, None], count, axis=1)

    into, out, tie = battery.charge_efficiency, battery.discharge_efficiency, 100 * rollout.horizon.tie_price
    buy, sell, surplus = rollout.buy, rollout.sell, rollout.surplus_price
    # At equal cost, the battery neither buys nor sells, but does store a surplus and serve the load.
    prices = np.array([buy / into + tie, buy * out + tie, surplus / into - tie, sell * out - tie]).T
    spared = np.array([0, 1, 0, 1])[:, None, None] * wear

    levels, means = np.empty((rollout.steps, 4, designs)), np.empty((rollout.steps, designs, POINTS))
    for step in reversed(range(rollout.steps)):
        to_go = to_go + rollout.hours[step] * held
        means[step] = to_go.sum(axis=1) / count
        level = stored[(means[step] + prices[step, :, None, None] * stored - spared).argmin(axis=2)]
        level[1::2] = np.maximum(level[1::2], level[0])
        levels[step] = level

        net_kw, export_kw, cap = all_net_kw[step], all_export_kw[step], cap_kw[step, :, None, None]
        after, grid_kw = rollout.step(step, stored, net_kw, export_kw, level[:, :, None, None], cap)
        position = after * ((POINTS - 1 - 1e-9) / rollout.usable_kwh)
        below = position.astype(int)
        share, below = position - below, below + rows
        to_go = _between(to_go, below, share) + np.maximum(wear_at - _between(wear_at, below, share), 0)
        to_go += rollout.energy_cost(step, grid_kw, net_kw, export_kw)
        to_go += rollout.hours[step] * excess_price[step, :, None, None] * np.maximum(grid_kw - cap, 0)
    return Levels(levels, means)


def _between(values: Floats, below: np.ndarray, share: Floats) -> Floats:
    low = values.take(below)
    return np.asarray(low + share * (values.take(below + 1) - low))
