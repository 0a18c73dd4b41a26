"""What the models that read the feature graph's nodes share: the way from tasks to samples, and back."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.batch import NAIVE, PERSISTENCE, SampleBatch, encode
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.models.base import Member, State
from gridcast.forecast.quantiles import from_scores, typical_scores
from gridcast.forecast.settings import ModelSettings

LEAD_EXPONENT = 0.13
"""With this power of the lead, a week's band holds about 80% on the development sites."""


@dataclass
class FeatureGraphModel(Member):
    """It gives the 10-90% band. Other levels follow from the typical shape of errors."""

    nodes: tuple[str, ...]

    @abstractmethod
    def outputs(self, batch: SampleBatch) -> Tensor:
        """Return [sample, horizon, step in patch, quantile], in spreads from the base."""

    def predict(self, tasks: Sequence[Task], levels: Sequence[float]) -> list[Array]:
        bands = []
        for _, alike in groupby(tasks, lambda task: (task.timeline, task.masked, _is_far(task))):
            bands += self._bands(tuple(alike))
        scores = typical_scores(levels)
        return [from_scores(band, scores * _growth(task)) for task, band in zip(tasks, bands, strict=True)]

    def _bands(self, tasks: tuple[Task, ...]) -> list[Array]:
        samples, bands = _encoded(tasks, self.nodes), list[Array]()
        for horizon, run in groupby(tasks, _patches):
            alike = list(run)
            batch = samples[len(bands) : len(bands) + len(alike)].shortened(horizon)
            by_step = batch.physical(self.outputs(batch)).flatten(1, 2).double().numpy()
            for task, band in zip(alike, by_step, strict=True):
                bands.append(band[task.origin % task.timeline.spec.patch :][: task.steps])
        return bands


@dataclass
class Naive(FeatureGraphModel):
    """Last week's readings (yesterday's for PV and wind), or the last reading. Calibration sizes its band."""

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        return cls(settings, ())

    @classmethod
    def restore(
        cls, spec: FeatureSpec, nodes: tuple[str, ...], settings: ModelSettings, state: State
    ) -> Self:
        return cls(settings, ())

    def outputs(self, batch: SampleBatch) -> Tensor:
        repeated = batch.detail[..., PERSISTENCE if self.settings.model == "persistence" else NAIVE]
        return repeated[..., None] + torch.tensor([-2.0, 0.0, 2.0])


def _patches(task: Task) -> int:
    patch = task.timeline.spec.patch
    return (task.origin % patch + task.steps - 1) // patch + 1


def _is_far(task: Task) -> bool:
    """Samples that are encoded together share the longest horizon, so a very long one goes alone."""
    return _patches(task) > 2 * task.timeline.spec.horizon


def _growth(task: Task) -> Array:
    """Return [step, 1]: how much a load's band grows beyond the leads that were trained."""
    spec = task.timeline.spec
    if task.steps <= spec.horizon * spec.patch:
        return np.ones(1)
    beyond = (np.arange(task.steps)[:, None] / (spec.horizon * spec.patch)).clip(1)
    return np.asarray(beyond ** (LEAD_EXPONENT * spec.follows_calendar))


@lru_cache(maxsize=2)  # a blend's members ask for the same samples in turn
def _encoded(tasks: tuple[Task, ...], nodes: tuple[str, ...]) -> SampleBatch:
    origins, horizon = np.array([task.origin for task in tasks]), max(map(_patches, tasks))
    return encode(tasks[0].timeline, origins, horizon, masked=tasks[0].masked, only=nodes)[0]
