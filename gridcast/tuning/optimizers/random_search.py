"""Random search, the reference to beat. Bergstra and Bengio, JMLR 13:281, 2012."""

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class RandomSearch(Optimizer):
    title = "Random search"

    def iterate(self) -> Iteration:
        yield from self.move(self.anywhere(self.size))
