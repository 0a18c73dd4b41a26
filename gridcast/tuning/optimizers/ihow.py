"""iHow Optimization Algorithm (El-kenawy et al., 2024): a reconstruction.

The green-energy paper gives the move and the knowledge factor K = 2 - 2t/T. How the two weights follow
from K, and greedy acceptance, are gridcast's choices.
"""

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class IHow(Optimizer):
    title = "iHOW (reconstructed)"

    def iterate(self) -> Iteration:
        knowledge = 2 - 2 * self.s
        from_peer = knowledge * (self.r() - 0.5) * (self.others(1)[0] - self.x)
        from_best = (2 - knowledge / 2) * self.r() * (self.best - self.x)
        yield from self.improve(self.x + from_peer + from_best)
