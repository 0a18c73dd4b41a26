"""Genetic algorithm. Holland, Adaptation in Natural and Artificial Systems, 1975.

Two-way tournaments, uniform crossover, Gaussian mutation and one elite.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Array, Iteration, Optimizer

CROSSOVER = 0.8
MUTATION = 0.05


class Genetic(Optimizer):
    title = "Genetic algorithm"

    def iterate(self) -> Iteration:
        crossed = (self.scalars() < CROSSOVER) & (self.r() < 0.5)
        children = np.where(crossed, self._tournament(), self._tournament())
        children += (self.r() < MUTATION) * 0.2 * self.normal()
        yield from self.move(children[1:], self.order()[1:])

    def _tournament(self) -> Array:
        one, other = self.rng.integers(self.size, size=(2, self.size))
        winners: Array = self.x[np.where(self.cost[one] <= self.cost[other], one, other)]
        return winners
