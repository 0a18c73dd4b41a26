"""The GA of "Genetic Algorithm for the Optimization of a Building Power Consumption Prediction Model".

The better half stay as parents. Crossing two of them gene by gene at a random ratio, and mutating exactly
one gene of each child, are gridcast's reading of it.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Array, Iteration, Optimizer


class BuildingGenetic(Optimizer):
    title = "The building paper's GA (partly reconstructed)"

    def iterate(self) -> Iteration:
        parents, replaced = np.split(self.order(), [self.size // 2])
        yield from self.move(np.array([self._child(self.x[parents]) for _ in replaced]), replaced)

    def _child(self, parents: Array) -> Array:
        pair: Array = self.rng.choice(parents, 2, replace=False)
        from_father = self.rng.random(self.dimensions) < self.rng.uniform(0, 1)
        child: Array = np.where(from_father, pair[0], pair[1])
        gene, draw = self.rng.integers(self.dimensions), self.rng.uniform(-1, 1)
        child[gene] = draw if np.isinf(self.reach[gene]) else child[gene] + draw * self.reach[gene]
        return child
