"""Firefly algorithm. Yang, Stochastic Algorithms: Foundations and Applications, 2009.

Attraction 1, absorption 1/dimensions and the fading noise are gridcast's choices.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Array, Iteration, Optimizer


class Firefly(Optimizer):
    title = "Firefly algorithm"

    def iterate(self) -> Iteration:
        yield from self.move(firefly_moves(self))


def firefly_moves(swarm: Optimizer) -> Array:
    """Draw each member towards every brighter one in turn, then add noise."""
    points = swarm.x.copy()
    for light, cost in zip(swarm.x, swarm.cost, strict=True):
        attraction = np.exp(-((light - points) ** 2).mean(axis=1)) * (cost < swarm.cost)
        points += attraction[:, None] * (light - points)
    return points + 0.4 * (1.01 - swarm.s) * (swarm.r() - 0.5)
