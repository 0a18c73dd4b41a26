"""Differential evolution, rand/1/bin. Storn and Price, Journal of Global Optimization 11:341, 1997."""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer

WEIGHT = 0.5
CROSSOVER = 0.9


class DifferentialEvolution(Optimizer):
    title = "Differential evolution"

    def iterate(self) -> Iteration:
        x1, x2, x3 = self.others(3)
        crossed = self.r() < CROSSOVER
        crossed[np.arange(self.size), self.rng.integers(self.dimensions, size=self.size)] = True
        yield from self.improve(np.where(crossed, x1 + WEIGHT * (x2 - x3), self.x))
