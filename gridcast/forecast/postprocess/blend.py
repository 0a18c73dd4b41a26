"""Quantile averaging (Vincentization) of several models, and how they earn their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.task import Task
from gridcast.forecast.models.base import Member
from gridcast.forecast.quantiles import BAND, pinball_loss

TOLERANCE = 0.15
"""A kind of model whose validation loss is this much above the best has no weight left."""


@dataclass(frozen=True)
class Blend:
    """It is a `Model` itself."""

    members: Sequence[Member] = ()
    weights: Sequence[float] = ()

    @classmethod
    def weigh(cls, members: Sequence[Member], data: TrainingData) -> Self:
        """Weigh each kind of model by its validation loss, and drop those that earn nothing.

        A few weeks cannot rank close rivals, and fitted weights chase their noise. So the weight falls off
        gently with the loss, and the seeds of one network share theirs equally.
        """
        if len(members) == 1:
            return cls(members, [1.0])
        kinds, tasks = np.array([member.settings.model for member in members]), data.validation_tasks()
        rows = np.concatenate([task.rows for task in tasks])
        levels = data.line.recent_level([task.origin for task in tasks]).repeat(
            [task.steps for task in tasks]
        )
        forecasts = np.array([np.concatenate(member.predict(tasks, BAND)) for member in members])
        seen = np.isfinite(data.labels[rows])
        errors = ((data.labels[rows, None] - forecasts) / levels[:, None])[:, seen]
        loss = {kind: pinball_loss(errors[kinds == kind].mean(axis=0), BAND).mean() for kind in set(kinds)}
        losses = np.nan_to_num([loss[kind] for kind in kinds], nan=np.inf) + 1e-12
        earned = (1 - (losses / losses.min() - 1) / TOLERANCE).clip(0)
        kept = np.flatnonzero(earned).tolist()
        return cls([members[number] for number in kept], (earned[kept] / earned.sum()).tolist())

    def predict(self, tasks: Sequence[Task], levels: Sequence[float]) -> list[Array]:
        by_member = [member.predict(tasks, levels) for member in self.members]
        if len(by_member) == 1:
            return by_member[0]
        return [np.average(each, axis=0, weights=self.weights) for each in zip(*by_member, strict=True)]

    def shares(self) -> dict[str, float]:
        """Return the weight of each kind of model."""
        shares: dict[str, float] = {}
        for member, weight in zip(self.members, self.weights, strict=True):
            shares[member.settings.model] = shares.get(member.settings.model, 0.0) + weight
        return shares
