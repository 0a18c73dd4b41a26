"""Fitting one compact network."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from gridcast.node.network import CompactNetwork
from gridcast.node.settings import NodeSettings
from gridcast.node.windows import WindowSplit
from gridcast_core.progress import track
from gridcast_mcu.model import Array

BATCH = 128
WINDOWS_IN_EPOCH = 4096
MOST_VALIDATION_WINDOWS = 4096
GRADIENT_LIMIT = 1.0
ABSOLUTE_WEIGHT = 0.05
"""Squared error alone hardly minds a small steady offset, such as PV output at night."""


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
        columns["torch"] = self.network.predict(test.inputs)
        return pd.DataFrame({name: steps[:, 0] for name, steps in columns.items()}, test.timestamps)


def rmse(forecasts: Array, actual: Array) -> float:
    return float(np.sqrt(np.mean((forecasts - actual) ** 2)))


def train(split: WindowSplit, settings: NodeSettings) -> Fit:
    """Fit with Adam, and keep the epoch with the lowest RMSE on the validation period."""
    inputs = torch.from_numpy(split.training.inputs)
    targets = torch.from_numpy(split.signal.scaled(split.training.actual))
    validation = split.validation
    judged = np.random.default_rng(0).permutation(len(validation))[:MOST_VALIDATION_WINDOWS]
    batches = math.ceil(min(len(inputs), WINDOWS_IN_EPOCH) / BATCH)

    with _repeatable(settings.seed):
        network = CompactNetwork(settings.shape, split.signal, settings.dropout)
        optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, settings.epochs * batches)
        best = Fit(deepcopy(network), split, settings, 0, math.inf)
        for epoch in track(range(1, settings.epochs + 1), f"Training a {settings.shape}"):
            network.train()
            for rows in torch.randperm(len(inputs))[:WINDOWS_IN_EPOCH].tensor_split(batches):
                optimizer.zero_grad()
                torch.autograd.backward(_loss(network(inputs[rows]), targets[rows]))
                torch.nn.utils.clip_grad_norm_(network.parameters(), GRADIENT_LIMIT)
                optimizer.step()
                schedule.step()
            error = rmse(network.predict(validation.inputs[judged]), validation.actual[judged])
            if error < best.validation_rmse:
                best = Fit(deepcopy(network), split, settings, epoch, error)
            elif epoch - best.best_epoch >= settings.patience:
                break
    return best


def _loss(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    error = outputs - targets
    return (error**2 + ABSOLUTE_WEIGHT * error.abs()).mean()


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
