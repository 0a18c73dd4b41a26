"""Harris hawks optimization. Heidari et al., Future Generation Computer Systems 97:849, 2019."""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class HarrisHawks(Optimizer):
    title = "Harris hawks optimization"

    def iterate(self) -> Iteration:
        x, prey, centre, peer = self.x, self.best, self.x.mean(axis=0), self.others(1)[0]
        energy, jump = (2 - 2 * self.s) * self.scalars(-1, 1), self.scalars(0, 2)
        exploring, soft, heads = np.abs(energy) >= 1, np.abs(energy) >= 0.5, self.scalars() < 0.5
        perch = np.where(
            heads,
            peer - self.r() * np.abs(peer - 2 * self.r() * x),
            prey - centre - self.r() * (2 * self.r() - 1),
        )
        besiege = np.where(
            soft, prey - x - energy * np.abs(jump * prey - x), prey - energy * np.abs(prey - x)
        )
        dive = prey - energy * np.abs(jump * prey - np.where(soft, x, centre))
        diving = (~exploring & heads)[:, 0]

        points, costs = yield from self.score(np.where(exploring, perch, np.where(heads, dive, besiege)))
        taken = ~diving | (costs < self.cost)
        self.x[taken], self.cost[taken] = points[taken], costs[taken]
        if not taken.all():
            zigzag = dive + 0.01 * self.r() * self.levy()
            yield from self.improve(zigzag[~taken], np.flatnonzero(~taken))
