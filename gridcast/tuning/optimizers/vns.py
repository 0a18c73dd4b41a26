"""Variable neighbourhood search. Mladenović and Hansen, Computers & Operations Research 24:1097, 1997.

Each member keeps its own neighbourhood. The radii, and one Gaussian trial as the local search, are
gridcast's choices.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer

RADII = np.array([0.05, 0.1, 0.25, 0.5, 1.0])


class VariableNeighbourhood(Optimizer):
    title = "Variable neighbourhood search"

    def start(self) -> None:
        self.neighbourhood = np.zeros(self.size, dtype=int)

    def iterate(self) -> Iteration:
        radius = RADII[self.neighbourhood, None]
        shaken = (self.x + radius * (2 * self.r() - 1)).clip(-1, 1)
        improved = yield from self.improve(shaken)
        improved |= yield from self.improve(shaken + radius / 4 * self.normal())
        self.neighbourhood = np.where(improved, 0, (self.neighbourhood + 1) % len(RADII))
