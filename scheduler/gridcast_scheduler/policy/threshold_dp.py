"""Backward dynamic programming over the state of charge, for each scenario.

A step's thresholds are chosen on the mean of the scenarios' costs to go. So they know how errors persist
through a day, but never which scenario is the true one.
"""

from typing import NamedTuple

import numpy as np

from gridcast_scheduler.arrays import Floats, Indices
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.battery_rule import Thresholds
from gridcast_scheduler.simulation.scenario_rollout import ScenarioRollout

POINTS = 25
"""The size of the grid of charges. Time grows in proportion, and thresholds are as fine as its steps."""


class ThresholdDesigns(NamedTuple):
    thresholds: Floats
    """As [step, 4, design], in the order of `Thresholds`."""
    cost_to_go: Floats
    """The mean cost after each step, as [step, point, design]."""


def soc_grid(battery: Battery) -> Floats:
    return np.linspace(battery.floor_soc, battery.soc_max, POINTS)


def design_thresholds(
    rollout: ScenarioRollout, cap_kw: Floats, excess_price: Floats, wear: Floats
) -> ThresholdDesigns:
    """Solve several designs at once, on arrays of [point, design, scenario].

    Each has a cap and a price on every kWh above it, as [step, design], and the wear of a discharge from each
    point of the grid down to the lowest, as [point, design].
    """
    battery, grid = rollout.battery, soc_grid(rollout.battery)
    soc, designs, scenarios = grid[:, None, None], wear.shape[1], rollout.net_kw.shape[2]
    stored_kwh = soc * rollout.block.capacity_kwh
    hold_cost = rollout.block.wear.hold_costs(stored_kwh)
    to_go = np.broadcast_to(-rollout.end_value * stored_kwh, (POINTS, designs, scenarios))
    wear_at = np.repeat(wear[:, :, None], scenarios, axis=2)
    within_point = np.arange(designs * scenarios).reshape(designs, scenarios)
    points_per_soc = (POINTS - 1 - 1e-9) / (grid[-1] - grid[0])

    # What each action pays or earns for a kWh in the cells. At equal cost, the battery neither buys nor
    # sells, but does store a surplus and serve the load.
    into, out, tie = battery.charge_efficiency, battery.discharge_efficiency, 100 * rollout.horizon.tie_price
    buy, sell, surplus = rollout.buy, rollout.sell, rollout.sell * ~rollout.curtails
    prices = np.array([buy / into + tie, buy * out + tie, surplus / into - tie, sell * out - tie]).T
    discharges = np.array([0, 1, 0, 1])[:, None, None]
    action_costs = prices[:, :, None, None] * stored_kwh[:, 0] - discharges * wear  # [step, 4, point, design]

    thresholds, means = np.empty((rollout.steps, 4, designs)), np.empty((rollout.steps, POINTS, designs))
    for step in reversed(range(rollout.steps)):
        to_go = to_go + rollout.hours[step] * hold_cost
        means[step] = to_go.sum(axis=2) / scenarios
        best = grid[(means[step] + action_costs[step]).argmin(axis=1)]
        best[1::2] = np.maximum(best[1::2], best[0])  # never discharge below what it buys up to
        thresholds[step] = best

        cap = cap_kw[step, :, None]
        after, grid_kw = rollout.step(step, soc, Thresholds(*best[:, :, None]), cap)
        position = (after - grid[0]) * points_per_soc
        point = position.astype(int)
        share, below = position - point, point * within_point.size + within_point
        to_go = _interpolated(to_go, below, share) + np.maximum(
            wear_at - _interpolated(wear_at, below, share), 0
        )
        to_go += rollout.energy_cost(step, grid_kw)
        to_go += rollout.hours[step] * excess_price[step, :, None] * np.maximum(grid_kw - cap, 0)
    return ThresholdDesigns(thresholds, means)


def _interpolated(values: Floats, below: Indices, share: Floats) -> Floats:
    """Return the values a share of the way from these flat indices to the next point of the grid."""
    low = values.take(below)
    return np.asarray(low + share * (values[1:].take(below) - low))
