"""Prairie Dog Optimization. Ezugwu et al., Neural Computing and Applications 34:20017, 2022."""

from gridcast.tuning.optimizers.base import EPSILON, Iteration, Optimizer


class PrairieDog(Optimizer):
    title = "Prairie Dog Optimization"

    def iterate(self) -> Iteration:
        x, best, s = self.x, self.best, self.s
        predator = 1.5 * (1 - s) ** (2 * s) * (1 if self.t % 2 else -1)
        digging = predator * self.rng.standard_normal()
        colony = self.r() * (best - self.borrowed()) / (best + EPSILON)
        food = best * (0.005 + (x - x.mean(axis=1, keepdims=True)) / (2 * best + EPSILON))
        if s < 1 / 4:
            points = best - 0.1 * food - colony * self.levy()
        elif s < 1 / 2:
            points = best * self.borrowed() * digging * self.levy()
        elif s < 3 / 4:
            points = best * predator * self.r()
        else:
            points = best - EPSILON * food - colony * self.r()
        yield from self.improve(points)
