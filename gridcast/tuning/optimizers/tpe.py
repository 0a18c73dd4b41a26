"""Optuna's tree-structured Parzen estimator. Bergstra et al., NeurIPS 24, 2011.

It sees the same coordinates and first population as the others, and proposes a batch at a time.
"""

import numpy as np

from gridcast.tuning.optimizers.base import Iteration, Optimizer


class ParzenEstimator(Optimizer):
    title = "Optuna's TPE"

    def start(self) -> None:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(n_startup_trials=self.size, seed=int(self.rng.integers(2**31)))
        self.study = optuna.create_study(sampler=sampler)
        self.axes: dict[str, optuna.distributions.BaseDistribution] = {
            str(axis): optuna.distributions.FloatDistribution(-1, 1) for axis in range(self.dimensions)
        }
        for point, cost in zip(self.x.tolist(), self.cost.tolist(), strict=True):
            params = dict(zip(self.axes, point, strict=True))
            self.study.add_trial(optuna.create_trial(params=params, distributions=self.axes, value=cost))

    def iterate(self) -> Iteration:
        trials = [self.study.ask(self.axes) for _ in range(self.size)]
        yield from self.move(np.array([[trial.params[axis] for axis in self.axes] for trial in trials]))
        for trial, cost in zip(trials, self.cost.tolist(), strict=True):
            self.study.tell(trial, cost)
