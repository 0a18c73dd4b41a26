"""GGO during training: geese adjust RBAGCN's W1 to W4, alpha and learning rate between epochs.

The microgrid paper has each goose hold the four matrices whole, which is too many numbers to search. Here
it holds ten, after population-based training (Jaderberg et al., 2017): for each matrix a scale and a step
along its recent change, then alpha and the rate. The paper gives the fitness's weights but not its formula.
"""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gridcast.forecast.features.batch import SampleBatch
from gridcast.forecast.features.samples import SplitSamples
from gridcast.forecast.networks.rbagcn import Rbagcn
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.training.loop import OnEpoch, TrainingRun, predict, train_network
from gridcast.tuning.optimizers.base import Array
from gridcast.tuning.optimizers.ggo import GreylagGoose

GEESE, ITERATIONS, COORDINATES = 6, 4, 10
PROBE_BATCHES = 20
LEAST_GAIN = 0.005
RATES = (1e-5, 1e-2)
"""These sizes and limits are not the paper's. They keep a round to about 600 gradient steps."""


def train_with_geese(
    network: Rbagcn, samples: SplitSamples, settings: ModelSettings, on_epoch: OnEpoch | None = None
) -> TrainingRun:
    """Train as usual, with geese scored on the first half of validation and stopping judged on the second."""
    ages = samples.validation.age_days
    half = len(ages) // 2
    clear_of_second_half = int((ages[:half] >= ages[half] + settings.horizon_hours / 24).sum())
    flock = _GooseSearch(
        network, replace(samples, validation=samples.validation[: clear_of_second_half or half])
    )
    # After ten epochs and then every five, or proportionally sooner in a short run.
    first, every = min(10, math.ceil(0.4 * settings.epochs)), min(5, math.ceil(0.2 * settings.epochs))

    def between_epochs(run: TrainingRun) -> bool:
        if on_epoch is not None and on_epoch(run):
            return True
        if run.epoch in range(first, run.epochs, every):
            flock.adjust(run)
        return False

    return train_network(
        network, replace(samples, validation=samples.validation[half:]), settings, between_epochs
    )


def composite_fitness(forecast: Tensor, actual: Tensor, span: float) -> float:
    """Return 0.6 MSE + 0.3 MAE + 0.1 (1 - R²), with the target min-max scaled by its training `span`."""
    error = (forecast - actual) / span
    mse, variance = error.square().mean(), (actual / span).var(correction=0)
    return float(0.6 * mse + 0.3 * error.abs().mean() + 0.1 * mse / (variance + 1e-12))


class _GooseSearch:
    def __init__(self, network: Rbagcn, samples: SplitSamples) -> None:
        self.network, self.samples = network, samples
        self.earlier = self._weights()
        actual = _actual(samples.train)
        self.span = float(actual.max() - actual.min()) or 1.0

    def adjust(self, run: TrainingRun) -> None:
        """Run one round. Only the winning adjustment is kept, so the model gains no extra gradient steps."""
        seed = run.settings.seed + run.epoch
        drift = [now - then for now, then in zip(self._weights(), self.earlier, strict=True)]
        rate = run.rate(run.epoch / run.epochs)
        clone = deepcopy(self.network)
        probe = TrainingRun(clone, self.samples, run.settings.model_copy(update={"seed": seed}))
        batches = probe.draw(PROBE_BATCHES)
        scored: dict[bytes, float] = {}

        def fitness(goose: Array) -> float:
            if goose.tobytes() not in scored:
                clone.load_state_dict(self.network.state_dict())
                probe.optimizer.moments = deepcopy(run.optimizer.moments)
                scored[goose.tobytes()] = self._score(probe, batches, _apply(goose, clone, drift, rate))
            return scored[goose.tobytes()]

        incumbent = np.zeros(COORDINATES)
        fittest = GreylagGoose(COORDINATES, GEESE, seed, incumbent).run(fitness, GEESE * (ITERATIONS + 1))
        if fitness(fittest) < (1 - LEAST_GAIN) * fitness(incumbent):
            run.rate_factor *= _apply(fittest, self.network, drift, rate) / rate
        self.earlier = self._weights()

    def _score(self, probe: TrainingRun, batches: list[SampleBatch], rate: float) -> float:
        # The same batches and dropout for every goose, so that only its own choices differ.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(probe.settings.seed)
            for batch in batches:
                probe.step(batch, rate)
        batch = probe.validation
        median = batch.physical(predict(probe.network, batch))[..., 1]
        return composite_fitness(median[batch.weight > 0], _actual(batch), self.span)

    def _weights(self) -> list[Tensor]:
        return [weight.detach().cpu().clone() for weight in self.network.graph_weights()]


def _actual(batch: SampleBatch) -> Tensor:
    return (batch.base + batch.spread * batch.target)[batch.weight > 0]


def _apply(goose: Array, network: Rbagcn, drift: list[Tensor], rate: float) -> float:
    """Change the network as the goose says, and return its learning rate."""
    scales, steps, (alpha, speed) = np.split(goose, [4, 8])
    with torch.no_grad():
        for weight, change, scale, step in zip(network.graph_weights(), drift, scales, steps, strict=True):
            weight.mul_(1 + 0.1 * scale).add_(change.to(weight.device), alpha=0.5 * step)
        network.alpha.add_(0.2 * alpha).clamp_(0, 1)
    return float(np.clip(rate * 3**speed, min(RATES[0], rate), max(RATES[1], rate)))
