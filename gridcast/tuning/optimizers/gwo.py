"""Grey wolf optimizer. Mirjalili, Mirjalili and Lewis, Advances in Engineering Software 69:46, 2014."""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class GreyWolf(Optimizer):
    title = "Grey wolf optimizer"

    def start(self) -> None:
        self.leaders, self.leader_costs = self.x[:0], self.cost[:0]

    def iterate(self) -> Iteration:
        pack, costs = np.vstack([self.leaders, self.x]), np.append(self.leader_costs, self.cost)
        top = costs.argsort(kind="stable")[:3]
        self.leaders, self.leader_costs = pack[top], costs[top]
        yield from self.move(np.mean([self.encircle(leader) for leader in self.leaders], axis=0))
