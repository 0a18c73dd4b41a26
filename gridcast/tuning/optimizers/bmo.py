"""Barnacles Mating Optimizer. Sulaiman et al., Engineering Applications of AI 87:103330, 2020.

The microgrid paper's "ABMO" is unexplained. It is reconstructed as this method with a mating range that
falls from 70% to 30% of the population. The father's share of each gene is normal, not U(0, 1): children
that always lie between their parents collapse the population, and then lose to random search.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class Barnacles(Optimizer):
    title = "Adaptive Barnacles Mating Optimizer (reconstructed)"

    def iterate(self) -> Iteration:
        father, mother = self.rng.permutation(self.size), self.rng.permutation(self.size)
        ranks, share = self.ranks(), self.normal()
        in_range = np.abs(ranks[father] - ranks[mother]) <= (0.7 - 0.4 * self.s) * self.size
        mated = share * self.x[father] + (1 - share) * self.x[mother]
        children, costs = yield from self.score(np.where(in_range[:, None], mated, self.r() * self.x[mother]))
        costs = np.append(self.cost, costs)
        survivors = costs.argsort(kind="stable")[: self.size]
        self.x, self.cost = np.vstack([self.x, children])[survivors], costs[survivors]
