"""A few gradient steps on one site's own history."""

from copy import deepcopy

import numpy as np

from gridcast.forecast.pretraining.days import GRAPH_DAYS, HOURS, Batch, Building
from gridcast.forecast.pretraining.hiding import with_less_known
from gridcast.forecast.pretraining.learning import Learner
from gridcast.forecast.pretraining.network import DayGraphNetwork

STEPS, WINDOWS, LEARNING_RATE, MOMENTUM = 20, 3, 0.0006, 0.6
"""Chosen on the development buildings of benchmarks/forecast_buildings.py."""
FULL_DAYS = 365
"""A shorter history gets fewer steps, as the network would otherwise learn it by heart."""
MEMORY_DAYS = 365
"""The half-life of a window's chance to be drawn."""


def adapted(network: DayGraphNetwork, building: Building, seed: int) -> DayGraphNetwork:
    """Return a copy of the network that has learnt from the building."""
    days = np.isfinite(building.load).sum() / HOURS
    if days < GRAPH_DAYS:
        return network
    steps, random = round(STEPS * min(1, days / FULL_DAYS) ** 0.5), np.random.default_rng(seed)
    last_days = building.last_days()
    chances = 0.5 ** ((last_days[-1] - last_days) / MEMORY_DAYS)
    learner = Learner(deepcopy(network), weight_decay=0, momentum=MOMENTUM)
    for step in range(steps):
        ends = HOURS * (1 + random.choice(last_days, WINDOWS, p=chances / chances.sum()))
        ends[0] -= random.integers(HOURS)
        windows = [building.window(end) for end in ends]
        windows[0] = with_less_known(windows[0], random)
        learner.step(Batch.of(windows), LEARNING_RATE * (1 - step / steps))
    return learner.network
