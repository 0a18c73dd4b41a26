"""Jaya. Rao, International Journal of Industrial Engineering Computations 7:19, 2016.

The paper's |x| is x here, since the absolute value misleads on negative coordinates.
"""

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class Jaya(Optimizer):
    title = "Jaya"

    def iterate(self) -> Iteration:
        x, worst = self.x, self.x[self.order()[-1]]
        yield from self.improve(x + self.r() * (self.best - x) - self.r() * (worst - x))
