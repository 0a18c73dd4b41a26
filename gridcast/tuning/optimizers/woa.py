"""Whale optimization algorithm. Mirjalili and Lewis, Advances in Engineering Software 95:51, 2016."""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class Whale(Optimizer):
    title = "Whale optimization algorithm"

    def iterate(self) -> Iteration:
        stride, turn = (2 - 2 * self.s) * self.scalars(-1, 1), self.scalars(-1, 1)
        leader = np.where(np.abs(stride) < 1, self.best, self.others(1)[0])
        spiral = np.abs(self.best - self.x) * np.exp(turn) * np.cos(2 * np.pi * turn) + self.best
        yield from self.move(np.where(self.scalars() < 0.5, self.encircle(leader, stride), spiral))
