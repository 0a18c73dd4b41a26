"""Fast evolutionary programming. Yao, Liu and Lin, IEEE Transactions on Evolutionary Computation 3:82, 1999.

The green-energy paper expands FEP as "Free Energy Perturbation" and gives no equations. This is the
optimizer that usually goes by those letters.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer

OPPONENTS = 10


class FastEvolutionaryProgramming(Optimizer):
    title = "Fast evolutionary programming"

    def start(self) -> None:
        self.sigma = np.full_like(self.x, 0.2)

    def iterate(self) -> Iteration:
        children, costs = yield from self.score(self.x + self.sigma * self.rng.standard_cauchy(self.x.shape))
        shared = self.rng.standard_normal((self.size, 1)) / np.sqrt(2 * self.dimensions)
        sigma = self.sigma * np.exp(shared + self.normal() / np.sqrt(2 * np.sqrt(self.dimensions)))
        costs = np.append(self.cost, costs)
        wins = (costs[:, None] <= self.rng.choice(costs, (len(costs), OPPONENTS))).sum(axis=1)
        survivors = np.lexsort((costs, -wins))[: self.size]
        self.x, self.cost = np.vstack([self.x, children])[survivors], costs[survivors]
        self.sigma = np.vstack([self.sigma, sigma])[survivors]
