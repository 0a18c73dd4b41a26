"""Bat algorithm. Yang, Nature Inspired Cooperative Strategies for Optimization, 2010."""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class Bat(Optimizer):
    title = "Bat algorithm"

    def start(self) -> None:
        self.velocity = np.zeros_like(self.x)
        self.loudness = np.ones((self.size, 1))
        self.pulse = np.zeros((self.size, 1))

    def iterate(self) -> Iteration:
        self.velocity += 2 * self.r() * (self.x - self.best)
        nearby = self.best + 0.1 * self.loudness * self.normal()
        flights = np.where(self.scalars() > self.pulse, nearby, self.x + self.velocity)
        points, costs = yield from self.score(flights)
        taken = (costs < self.cost) & (self.scalars() < self.loudness)[:, 0]
        self.x[taken], self.cost[taken] = points[taken], costs[taken]
        self.loudness[taken] *= 0.9
        self.pulse[taken] = 0.5 * (1 - np.exp(-0.9 * self.t))
