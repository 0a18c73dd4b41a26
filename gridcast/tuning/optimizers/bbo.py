"""Biogeography-based optimization. Simon, IEEE Transactions on Evolutionary Computation 12:702, 2008."""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer

ELITES = 2
MUTATION = 0.01


class Biogeography(Optimizer):
    title = "Biogeography-based optimization"

    def iterate(self) -> Iteration:
        emigration = 1 - self.ranks() / (self.size + 1)
        points = np.where(self.r() < 1 - emigration[:, None], self.borrowed(emigration), self.x)
        points = np.where(self.r() < MUTATION, self.anywhere(self.size), points)
        changed = self.order()[ELITES:]
        yield from self.move(points[changed], changed)
