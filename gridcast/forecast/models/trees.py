"""LightGBM on the networks' inputs, with one model for each quantile."""

from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gridcast.forecast.features.batch import SampleBatch
from gridcast.forecast.features.samples import MEMORY_DAYS, TrainingData
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.models.base import State
from gridcast.forecast.models.on_nodes import FeatureGraphModel
from gridcast.forecast.quantiles import BAND
from gridcast.forecast.settings import ModelSettings

ROWS = 24_000
"""With `OPTIONS`, chosen on the development cases for accuracy within a few seconds."""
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
class Trees(FeatureGraphModel):
    boosters: list[lightgbm.Booster]

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        """Add trees for as long as the validation loss falls."""
        rows = _rows(data.samples.train, settings.seed, ROWS)
        held_out = _rows(data.samples.validation, settings.seed, ROWS // 6).set_reference(rows)
        stopping = {"valid_sets": [held_out], "callbacks": [lightgbm.early_stopping(30, verbose=False)]}
        boosters = [_boost(rows, level, settings.trees, settings.seed, **stopping) for level in BAND]
        return cls(settings, data.samples.nodes, boosters)

    @classmethod
    def restore(
        cls, spec: FeatureSpec, nodes: tuple[str, ...], settings: ModelSettings, state: State
    ) -> Self:
        texts = [state[str(level)].numpy().tobytes().decode() for level in BAND]
        return cls(settings, nodes, [lightgbm.Booster(model_str=text) for text in texts])

    def outputs(self, batch: SampleBatch) -> Tensor:
        samples, horizon, patch = batch.target.shape
        sample, step = torch.cartesian_prod(torch.arange(samples), torch.arange(horizon)).T
        rows = _features(batch, sample, step)
        quantiles = np.sort(np.array([booster.predict(rows, num_threads=1) for booster in self.boosters]).T)
        return torch.from_numpy(quantiles).float().reshape(samples, horizon, 1, 3).expand(-1, -1, patch, -1)

    def fine_tune(self, data: TrainingData) -> None:
        seed = self.settings.seed
        rows = _rows(data.samples.whole, seed, ROWS)
        # A few weeks choose the count only roughly, and too few trees cost more than too many.
        counts = [min(self.settings.trees, booster.num_trees() * 5 // 4 + 15) for booster in self.boosters]
        self.boosters = [_boost(rows, level, count, seed) for level, count in zip(BAND, counts, strict=True)]

    def state(self) -> State:
        texts = [bytearray(booster.model_to_string().encode()) for booster in self.boosters]
        return {
            str(level): torch.frombuffer(text, dtype=torch.uint8)
            for level, text in zip(BAND, texts, strict=True)
        }


def _features(batch: SampleBatch, sample: Tensor, step: Tensor) -> NDArray[Any]:
    """Return a row for each step: its own inputs and, where there is a window, that of the target's node."""
    context = batch.inputs.shape[1] - batch.target.shape[1]
    own = batch.inputs[sample, context + step].flatten(1)
    return (
        torch.cat([own, batch.inputs[sample, :context, 0, 0], step[:, None]], dim=1) if context else own
    ).numpy()


def _rows(batch: SampleBatch, seed: int, most: int) -> lightgbm.Dataset:
    """Draw steps by stratified sampling on their weight in the loss, so that PV's nights cost no time."""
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
