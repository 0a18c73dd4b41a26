"""Greylag Goose Optimization. El-kenawy et al., Expert Systems with Applications 238:122147, 2024.

Greedy acceptance, and keeping at least one goose in each group, are gridcast's choices.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Array, Iteration, Optimizer


class GreylagGoose(Optimizer):
    title = "Greylag Goose Optimization"

    def start(self) -> None:
        self.explorers = self.size // 2
        self.stagnant = 0

    def iterate(self) -> Iteration:
        exploring = (self.rng.permutation(self.size) < self.explorers)[:, None]
        z = 1 - self.s**2
        if self.t % 2:
            flock = np.where(exploring, self.others(1)[0], self.best)
            points = self.x + self.r() * (1 + z) * self.scalars() * (self.x - flock)
        else:
            sentries = [self.encircle(sentry) for sentry in self.x[self.order()[:3]]]
            points = np.where(exploring, self._explore(z), np.mean(sentries, axis=0))
        before = self.best_cost
        yield from self.improve(points)
        self._regroup(improved=self.best_cost < before)

    def _explore(self, z: float) -> Array:
        x, best = self.x, self.best
        w1, w2, w3, w4 = (self.scalars(0, 2) for _ in range(4))
        p1, p2, p3 = self.others(3)
        stride = (2 - 2 * self.s) * self.scalars(-1, 1)
        turn = self.scalars(-1, 1)
        paddle = w1 * p1 + z * w2 * (p2 - p3) + (1 - z) * w3 * (x - p1)
        spiral = w4 * np.abs(best - x) * np.exp(turn) * np.cos(2 * np.pi * turn)
        spiral += 2 * w1 * (self.scalars() + self.scalars()) * best
        direct = np.where(np.abs(stride) < 1, self.encircle(best, stride), paddle)
        return np.where(self.scalars() < 0.5, direct, spiral)

    def _regroup(self, improved: bool) -> None:
        self.stagnant = 0 if improved else self.stagnant + 1
        if improved:
            self.explorers = max(self.explorers - 1, 1)
        elif self.stagnant == 3:
            self.explorers, self.stagnant = min(self.explorers + 1, self.size - 1), 0
