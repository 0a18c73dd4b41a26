"""DOAVNS, the diversity-oriented adaptive VNS of the TinyML solar-forecasting paper: partly reconstructed.

Where the paper's prose and pseudocode differ on parents, this follows the pseudocode, which restores lost
diversity. Both thresholds decay by its equations. The first diversity threshold is the mean half-range.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Array, Iteration
from gridcast.tuning.optimizers.firefly import firefly_moves
from gridcast.tuning.optimizers.vns import VariableNeighbourhood

REPLACED = 2
CROSSOVER = 0.1
MUTATION = 0.1


class DiversityOrientedVNS(VariableNeighbourhood):
    title = "DOAVNS (partly reconstructed)"

    def start(self) -> None:
        super().start()
        self.psi = 1.5
        self.least_diversity = 1.0

    def iterate(self) -> Iteration:
        diverse = np.abs(self.x - self.x.mean(axis=0)).mean() >= self.least_diversity
        worst = self.order()[-REPLACED:]
        yield from self.move(np.array([self._offspring(diverse) for _ in worst]), worst)
        self.neighbourhood[worst] = 0
        if self.rng.random() > self.psi:
            yield from self.improve(firefly_moves(self))
        else:
            yield from super().iterate()
        self.psi -= self.s
        self.least_diversity *= 1 - self.s

    def _offspring(self, diverse: bool) -> Array:
        first, second = self.rng.choice(self.x, 2, replace=False)
        parent = self.best if diverse else first
        child = np.where(self.rng.random(self.dimensions) < CROSSOVER, second, parent)
        mutated = self.rng.random(self.dimensions) < MUTATION
        if not mutated.any() and np.array_equal(child, parent):
            mutated[self.rng.integers(self.dimensions)] = True
        return np.where(mutated, self.anywhere(1)[0], child)
