"""LightGBM on the networks' inputs, with one model for each quantile."""

from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gridcast.forecast.features.batch import SampleBatch
from gridcast.forecast.features.samples import SplitSamples
from gridcast.forecast.models.base import Member
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.training.loop import LEVELS, MEMORY_DAYS

ROWS = 24_000
OPTIONS = {
    "objective": "quantile",
    "learning_rate": 0.07,
    "num_leaves": 20,
    "min_data_in_leaf": 60,
    "feature_fraction": 0.4,
    "max_bin": 31,
    "extra_trees": True,
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}


@dataclass
class Trees(Member):
    boosters: list[lightgbm.Booster]

    @classmethod
    def grow(cls, samples: SplitSamples, settings: ModelSettings) -> Self:
        """Add trees for as long as the validation loss falls."""
        rows = _rows(samples.train, settings.seed, ROWS)
        held_out = _rows(samples.validation, settings.seed, ROWS // 6).set_reference(rows)
        stopping = {"valid_sets": [held_out], "callbacks": [lightgbm.early_stopping(30, verbose=False)]}
        return cls(
            settings, [_boost(rows, level, settings.trees, settings.seed, **stopping) for level in LEVELS]
        )

    @classmethod
    def from_state(cls, state: dict[str, Tensor], settings: ModelSettings) -> Self:
        texts = [state[str(level)].numpy().tobytes().decode() for level in LEVELS]
        return cls(settings, [lightgbm.Booster(model_str=text) for text in texts])

    def outputs(self, batch: SampleBatch) -> Tensor:
        samples, horizon, patch = batch.target.shape
        sample, step = torch.cartesian_prod(torch.arange(samples), torch.arange(horizon)).T
        rows = _features(batch, sample, step)
        quantiles = np.sort(np.array([booster.predict(rows, num_threads=1) for booster in self.boosters]).T)
        return torch.from_numpy(quantiles).float().reshape(samples, horizon, 1, 3).expand(-1, -1, patch, -1)

    def fine_tune(self, samples: SplitSamples) -> None:
        seed = self.settings.seed
        rows = _rows(samples.whole, seed, ROWS)
        # A few weeks choose the count only roughly, and too few trees cost more than too many.
        counts = [min(self.settings.trees, booster.num_trees() * 5 // 4 + 15) for booster in self.boosters]
        self.boosters = [
            _boost(rows, level, count, seed) for level, count in zip(LEVELS, counts, strict=True)
        ]

    def state(self) -> dict[str, Tensor]:
        texts = [bytearray(booster.model_to_string().encode()) for booster in self.boosters]
        return {
            str(level): torch.frombuffer(text, dtype=torch.uint8)
            for level, text in zip(LEVELS, texts, strict=True)
        }


def _features(batch: SampleBatch, sample: Tensor, step: Tensor) -> NDArray[Any]:
    """Return a row for each step: its own inputs and, where there is a window, that of the target's node."""
    context = batch.inputs.shape[1] - batch.target.shape[1]
    own = batch.inputs[sample, context + step].flatten(1)
    return (
        torch.cat([own, batch.inputs[sample, :context, 0, 0], step[:, None]], dim=1) if context else own
    ).numpy()


def _rows(batch: SampleBatch, seed: int, most: int) -> lightgbm.Dataset:
    """Draw steps in proportion to their weight in the loss, so that no time is spent on PV's nights."""
    age = batch.age_days - batch.age_days.min()
    later = torch.arange(batch.target.shape[1]) >= max(24, batch.target.shape[1] // 2)
    chance = batch.weight * 0.5 ** (age[:, None, None] / MEMORY_DAYS) * torch.where(later, 0.25, 1.0)[:, None]
    total = chance.flatten().double().cumsum(0).numpy()
    count = min(most, int((batch.weight > 0).sum()))
    picks = total.searchsorted(
        (np.arange(count) + np.random.default_rng(seed).random(count)) / count * total[-1]
    )
    sample, step, inside = map(torch.from_numpy, np.unravel_index(picks, batch.target.shape))
    labels = batch.target[sample, step, inside].numpy()
    return lightgbm.Dataset(_features(batch, sample, step), labels, params=OPTIONS, free_raw_data=False)


def _boost(rows: lightgbm.Dataset, level: float, trees: int, seed: int, **stopping: Any) -> lightgbm.Booster:
    return lightgbm.train({**OPTIONS, "alpha": level, "seed": seed}, rows, trees, **stopping)
