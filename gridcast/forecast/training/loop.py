"""The one training loop, for every network."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from gridcast.forecast.features.batch import SampleBatch
from gridcast.forecast.features.samples import MEMORY_DAYS, SplitSamples
from gridcast.forecast.networks import Network
from gridcast.forecast.quantiles import BAND
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.threads import one_thread
from gridcast.forecast.training.descent import Descent
from gridcast_core.errors import UserError
from gridcast_core.progress import track

FULL_HORIZON_EVERY = 4
"""Other batches stop after one day, which costs half as much and is what is mostly asked for."""


def pinball(outputs: Tensor, batch: SampleBatch, central: str = "pinball") -> Tensor:
    """Return the mean pinball loss over the recent level. `central` may replace the median's term."""
    error = batch.target[..., None] - outputs
    losses = error * (outputs.new_tensor(BAND) - (error < 0).float())
    if central != "pinball":
        middle = error[..., 1].square() if central == "mse" else error[..., 1].abs()
        losses = torch.stack([losses[..., 0], middle, losses[..., 2]], dim=-1)
    return (losses.mean(dim=-1) * batch.weight).sum() / (batch.weight > 0).sum().clamp(min=1)


def predict(network: Network, batch: SampleBatch) -> Tensor:
    """Return the outputs [sample, horizon, step in patch, quantile], without dropout."""
    network.eval()
    with torch.no_grad(), one_thread():
        chunks = zip(torch.split(batch.inputs, 64), torch.split(batch.detail, 64), strict=True)
        return torch.cat([network(*chunk) for chunk in chunks])


class TrainingRun:
    """A training run. `on_epoch` may change its network, optimizer, `rate_factor` and `validation`."""

    def __init__(self, network: Network, samples: SplitSamples, settings: ModelSettings) -> None:
        device = _device(settings.device)
        self.network, self.settings = network.to(device), settings
        self.train, self.validation = samples.train.to(device), samples.validation.to(device)
        decay = settings.weight_decay / (1 if settings.optimizer == "adamw" else 500)
        self.optimizer = Descent(network.parameters(), settings.optimizer, decay)
        self.epoch, self.epochs = 0, settings.epochs
        self.batches = min(settings.epoch_batches, math.ceil(len(samples.train) / settings.batch_size))
        self.rate_factor = 1.0
        """Multiplies the schedule's rate."""
        self.losses: list[float] = []
        """The validation loss after each epoch."""
        self.best_loss = math.inf
        self._day = samples.spec.patches(24)
        self._draws = np.random.default_rng(settings.seed)

    @property
    def validation_loss(self) -> float:
        return self.losses[-1]

    def rate(self, progress: float) -> float:
        """Return the learning rate when this share of the run is done."""
        # After the one-cycle schedule (Smith, 2018): up over the first 15%, down over the last 70%.
        cycle = min(0.04 + progress / 0.15, 1.0, 0.02 + (1 - progress) / 0.7)
        scheduled = cycle if self.settings.schedule == "one_cycle" else 1
        return self.settings.learning_rate * self.rate_factor * scheduled

    def draw(self, count: int) -> list[SampleBatch]:
        """Return training batches, in which recent samples are likelier."""
        age = self.train.age_days.cpu().double().numpy()
        chance = 0.5 ** ((age - age.min()) / MEMORY_DAYS)
        picks = self._draws.choice(len(age), (count, self.settings.batch_size), p=chance / chance.sum())
        first_day = self.train.shortened(self._day)
        return [
            (first_day if (number + 1) % FULL_HORIZON_EVERY else self.train)[torch.from_numpy(pick)]
            for number, pick in enumerate(picks)
        ]

    def step(self, batch: SampleBatch, rate: float) -> None:
        """Take one gradient step."""
        if not self.network.training:
            self.network.train()
        samples, _, nodes, channels = batch.inputs.shape
        keep = 1 - self.settings.input_dropout
        kept = (torch.rand(samples, 1, nodes, channels) < keep).to(batch.inputs.device) / keep
        loss = pinball(self.network(batch.inputs * kept, batch.detail), batch, self.settings.loss)
        (loss / batch.weight.mean().clamp(min=1e-6)).backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(self.optimizer.weights, 1.0, foreach=True)
        self.optimizer.step(rate)

    def validate(self) -> float:
        return float(pinball(predict(self.network, self.validation), self.validation))


OnEpoch = Callable[[TrainingRun], bool | None]


def train_network(
    network: Network, samples: SplitSamples, settings: ModelSettings, on_epoch: OnEpoch | None = None
) -> TrainingRun:
    """Train in place and keep the best epoch's weights. `on_epoch` ends the run by returning true.

    If no epoch gives a finite validation loss, `best_loss` is infinite.
    """
    run = TrainingRun(network, samples, settings)
    best, best_epoch = deepcopy(network.state_dict()), 0
    with _seeded(settings.seed):
        for epoch in track(range(run.epochs), f"Training {settings.model} on {samples.spec.target}"):
            for number, batch in enumerate(run.draw(run.batches)):
                run.step(batch, run.rate((epoch + number / run.batches) / run.epochs))
            run.epoch = epoch + 1
            run.losses.append(run.validate())
            if run.validation_loss < run.best_loss:
                run.best_loss, best_epoch = run.validation_loss, run.epoch
                best = deepcopy(network.state_dict())
            stop = on_epoch is not None and on_epoch(run)
            if stop or run.epoch - best_epoch >= settings.patience or not math.isfinite(run.validation_loss):
                break
    network.load_state_dict(best)
    network.cpu()
    return run


def fine_tune(network: Network, samples: SplitSamples, settings: ModelSettings) -> None:
    """Train briefly on all the samples, so that the latest weeks are not lost to validation."""
    run = TrainingRun(network, samples, settings)
    run.train = samples.whole.to(run.train.inputs.device)
    batches = run.draw(2 * run.batches)
    with _seeded(settings.seed):
        for number, batch in enumerate(batches):
            run.step(batch, 0.3 * run.rate(number / len(batches)))
    network.cpu()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def _device(name: str) -> torch.device:
    try:
        return torch.ones(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError):
        raise UserError(
            f"forecast.device is '{name}', which PyTorch cannot use on this machine. Set it to \"cpu\"."
        ) from None
