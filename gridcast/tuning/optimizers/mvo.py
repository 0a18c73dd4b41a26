"""Multi-verse optimizer. Mirjalili et al., Neural Computing and Applications 27:495, 2016."""

import numpy as np

from gridcast.tuning.optimizers.base import EPSILON, Iteration, Optimizer


class MultiVerse(Optimizer):
    title = "Multi-verse optimizer"

    def iterate(self) -> Iteration:
        cost = self.finite_costs()
        cost -= min(cost.min(), 0)  # Inflation rates are probabilities.
        inflation = cost[:, None] / (np.linalg.norm(cost) + EPSILON)
        points = np.where(self.r() < inflation, self.borrowed(self.size + 1 - self.ranks()), self.x)
        wormhole = self.best + (1 - self.s ** (1 / 6)) * self.anywhere(self.size)
        yield from self.move(np.where(self.r() < 0.2 + 0.8 * self.s, wormhole, points))
