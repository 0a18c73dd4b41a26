"""Sinh Cosh Optimizer. Bai et al., Knowledge-Based Systems 282:111081, 2023."""

import numpy as np

from gridcast.tuning.optimizers.base import EPSILON, Array, Iteration, Optimizer


class SinhCosh(Optimizer):
    title = "Sinh Cosh Optimizer"

    def start(self) -> None:
        self.next_bounding = 1 / 1.55

    def iterate(self) -> Iteration:
        yield from self.move(self._bounded() if self.s > self.next_bounding else self._stepped())

    def _stepped(self) -> Array:
        x, best, s = self.x, self.best, self.s
        exploring = (10 - 9 * s ** (1 / np.tanh(s + EPSILON))) * self.r() > 1
        q, sign = self.r(), np.sign(self.r() - 0.5)
        if s <= 1 / 3.6:
            weight = 3 * (0.45 - 1.3 * s) * self.r() * (np.cosh(q) + 0.388 * np.sinh(q) - exploring)
            return np.asarray(best + sign * self.r() * weight * x)
        weight = 2 * self.r() * (0.5 - s)
        explore = sign * np.abs(0.003 * weight * best - x)
        exploit = self.r() * np.tanh(q) * np.abs(weight * best - x)
        return x + np.where(exploring, explore, exploit)

    def _bounded(self) -> Array:
        """Scatter the population between the two best points, ever more often until the gaps vanish."""
        gap = (1 - self.next_bounding) / 4.6
        self.next_bounding = self.next_bounding + gap if gap >= self.s / self.t else np.inf
        second = self.x[self.order()[1]]
        return np.asarray(self.best + (1 - self.s) * np.abs(self.best - second) * self.anywhere(self.size))
