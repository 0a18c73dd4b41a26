"""Artificial bee colony. Karaboga, Erciyes University report TR06, 2005."""

import numpy as np
from numpy.typing import NDArray

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class BeeColony(Optimizer):
    title = "Artificial bee colony"

    def start(self) -> None:
        self.failures = np.zeros(self.size, dtype=int)

    def iterate(self) -> Iteration:
        yield from self._forage(np.arange(self.size))
        cost = self.finite_costs()
        nectar = np.where(cost < 0, 1 - cost, 1 / (1 + np.abs(cost)))
        yield from self._forage(self.rng.choice(self.size, self.size, p=nectar / nectar.sum()))
        exhausted = np.flatnonzero(self.failures >= self.size * self.dimensions)
        if len(exhausted):
            yield from self.move(self.anywhere(len(exhausted)), exhausted)
            self.failures[exhausted] = 0

    def _forage(self, sources: NDArray[np.intp]) -> Iteration:
        points = self.x[sources]
        partners = self.x[(sources + self.rng.integers(1, self.size, self.size)) % self.size]
        changed = np.arange(self.dimensions) == self.rng.integers(self.dimensions, size=(self.size, 1))
        points += changed * self.scalars(-1, 1) * (points - partners)
        improved = yield from self.improve(points, sources)
        for source, better in zip(sources, improved, strict=True):
            self.failures[source] = 0 if better else self.failures[source] + 1
