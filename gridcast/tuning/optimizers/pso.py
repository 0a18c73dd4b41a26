"""Particle swarm optimization. Kennedy and Eberhart, 1995, with Clerc's constriction constants."""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer

INERTIA = 0.729
PULL = 1.494
TOP_SPEED = 0.4


class ParticleSwarm(Optimizer):
    """The population holds each particle's own best point."""

    title = "Particle swarm optimization"

    def start(self) -> None:
        self.position = self.x.copy()
        self.velocity = np.zeros_like(self.x)

    def iterate(self) -> Iteration:
        pull = self.r() * (self.x - self.position) + self.r() * (self.best - self.position)
        self.velocity = (INERTIA * self.velocity + PULL * pull).clip(-TOP_SPEED, TOP_SPEED)
        self.position = (self.position + self.velocity).clip(-1, 1)
        yield from self.improve(self.position)
