"""Reptile Search Algorithm. Abualigah et al., Expert Systems with Applications 191:116158, 2022.

The reduce function is the paper's (best - x) / best. Circulating code omits those brackets.
"""

from gridcast.tuning.optimizers.base import EPSILON, Iteration, Optimizer


class ReptileSearch(Optimizer):
    title = "Reptile Search Algorithm"

    def iterate(self) -> Iteration:
        x, best, s = self.x, self.best, self.s
        difference = 0.1 + (x - x.mean(axis=1, keepdims=True)) / (2 * best + EPSILON)
        reduce = (best - self.borrowed()) / (best + EPSILON)
        sense = 2 * self.rng.integers(-1, 2) * (1 - s)
        if s < 1 / 4:
            points = best - 0.005 * best * difference - reduce * self.r()
        elif s < 1 / 2:
            points = best * self.borrowed() * sense * self.r()
        elif s < 3 / 4:
            points = best * difference * self.r()
        else:
            points = best - EPSILON * best * difference - reduce * self.r()
        yield from self.improve(points)
