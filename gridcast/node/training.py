"""Fitting one compact network."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gridcast.forecast.training.descent import Descent
from gridcast.node.network import CompactNetwork
from gridcast.node.settings import NodeSettings
from gridcast.node.windows import Windows, WindowSplit
from gridcast_core.progress import track
from gridcast_mcu.model import HEADROOM, QUANTILES, Array, NodeModel
from gridcast_mcu.usual_day import UsualDays

BATCH = 128
WINDOWS_IN_EPOCH = 4096
MOST_VALIDATION_WINDOWS = 4096
GRADIENT_LIMIT = 1.0
ABSOLUTE_WEIGHT = 0.05
"""Squared error alone hardly minds a small steady offset, such as PV output at night."""
FINE_TUNING_SHARE = 0.25
"""The share of the epochs and of the learning rate that pretrained weights are adapted with."""


@dataclass(frozen=True)
class Fit:
    """A network at its best epoch."""

    network: CompactNetwork
    split: WindowSplit
    settings: NodeSettings
    best_epoch: int
    validation_rmse: float

    @cached_property
    def forecasts(self) -> pd.DataFrame:
        """The test period one step ahead: `actual`, `persistence` and `torch`."""
        test = self.split.test
        columns = {"actual": test.actual, "persistence": test.persistence}
        columns["torch"] = self.network.predict(test.scaled)[..., 0]
        return pd.DataFrame({name: steps[:, 0] for name, steps in columns.items()}, test.timestamps)

    @cached_property
    def model(self) -> NodeModel:
        """The float model, with the usual days as they stand at the end of the history."""
        signal, shape = self.split.signal, self.settings.shape
        usual_days = UsualDays(self.split.readings, signal, shape.lags).latest() if shape.recent else None
        return self.network.to_model(signal, usual_days)


def rmse(forecasts: Array, actual: Array) -> float:
    return float(np.sqrt(np.mean((forecasts - actual) ** 2)))


def train(split: WindowSplit, settings: NodeSettings) -> Fit:
    """Fit with Adam, and keep the epoch that does best on the validation period."""
    examples = training_examples(split.training)
    batches = math.ceil(min(len(split.training), WINDOWS_IN_EPOCH) / BATCH)
    judged = np.random.default_rng(0).permutation(len(split.validation))[:MOST_VALIDATION_WINDOWS]
    windows, actual = split.validation.scaled[judged], split.validation.actual[judged]

    with _repeatable(settings.seed):
        network = CompactNetwork(settings.shape, settings.dropout)

        def judge(epoch: int) -> tuple[float, Fit]:
            forecasts = network.predict(windows)
            error = rmse(forecasts[..., 0], actual)
            misses = torch.from_numpy(actual[..., None] - forecasts)
            score = float(pinball_loss(misses).mean()) if settings.shape.recent else error
            return score, Fit(deepcopy(network), split, settings, epoch, error)

        adapting = settings.pretrained and network.load_pretrained()
        share = FINE_TUNING_SHARE if adapting else 1
        epochs = math.ceil(share * settings.epochs)
        descend = adam(network, share * settings.learning_rate, epochs * batches)
        best_score, best = judge(0)
        if not adapting:
            best_score = math.inf
        for epoch in track(range(1, epochs + 1), f"Training a {settings.shape}"):
            for rows in torch.randperm(len(split.training))[:WINDOWS_IN_EPOCH].tensor_split(batches):
                descend(*(tensor[rows] for tensor in examples))
            score, fit = judge(epoch)
            if score < best_score:
                best_score, best = score, fit
            elif epoch - best.best_epoch >= settings.patience:
                break
    return best


def training_examples(windows: Windows) -> list[Tensor]:
    """Return the inputs, the scaled targets, and the weights that turn scaled errors back into kW."""
    scaled = windows.scaled
    targets = (windows.actual[..., None].astype(np.float32) - scaled.origin) / scaled.scale
    if not scaled.shape.recent:
        targets = np.clip(targets, -HEADROOM, HEADROOM)
    return [torch.from_numpy(array) for array in (scaled.inputs, targets, scaled.scale / scaled.scale.mean())]


def adam(network: CompactNetwork, learning_rate: float, steps: int) -> Callable[..., None]:
    """Return a function that takes one step on a batch of examples. The rate falls to zero along a cosine."""
    optimizer = Descent(network.parameters(), "adam")
    rates = (learning_rate * (1 + math.cos(math.pi * step / steps)) / 2 for step in count())

    def descend(inputs: Tensor, targets: Tensor, weights: Tensor) -> None:
        network.train()
        misses = targets - network(inputs)
        if network.shape.recent:
            loss = weights * pinball_loss(misses)
        else:
            loss = misses**2 + ABSOLUTE_WEIGHT * misses.abs()
        torch.autograd.backward(loss.mean())
        torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_LIMIT)
        optimizer.step(next(rates))

    return descend


def pinball_loss(misses: Tensor) -> Tensor:
    """Map actual less forecast, [..., quantile], to its loss."""
    return misses * (torch.tensor(QUANTILES) - (misses < 0).float())


@contextmanager
def _repeatable(seed: int) -> Iterator[None]:
    """Seed torch and hold it to one thread, which is also fastest at this size. Then put both back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)
