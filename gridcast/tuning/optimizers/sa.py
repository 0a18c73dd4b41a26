"""Simulated annealing, one chain a member. Kirkpatrick, Gelatt and Vecchi, Science 220:671, 1983."""

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class Annealing(Optimizer):
    title = "Simulated annealing"

    def start(self) -> None:
        self.first_temperature = float(self.finite_costs().std())

    def iterate(self) -> Iteration:
        points, costs = yield from self.score(self.x + 0.2 * self.normal())
        temperature = self.first_temperature * 0.001**self.s
        # An exponential draw exceeds the increase with probability exp(-increase / temperature).
        taken = costs <= self.cost + temperature * self.rng.exponential(size=self.size)
        self.x[taken], self.cost[taken] = points[taken], costs[taken]
