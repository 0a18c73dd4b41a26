"""Members with weights, and how they earn them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gridcast.forecast.features.batch import SampleBatch
from gridcast.forecast.models.base import Member
from gridcast.forecast.training.loop import pinball

TOLERANCE = 0.15
"""A kind of model whose validation loss is this much above the best has no weight left."""


@dataclass(frozen=True)
class Blend:
    members: Sequence[Member]
    weights: Sequence[float]

    @classmethod
    def weigh(cls, members: Sequence[Member], validation: SampleBatch) -> Self:
        """Weigh each kind of model by its validation loss, and drop those that earn nothing.

        A few weeks cannot rank close rivals, and fitted weights chase their noise. So the weight falls off
        gently with the loss, and the seeds of one network share theirs equally.
        """
        kinds = np.array([member.settings.model for member in members])
        outputs = torch.stack([member.outputs(validation) for member in members])
        loss = {kind: float(pinball(outputs[kinds == kind].mean(0), validation)) for kind in set(kinds)}
        losses = np.nan_to_num([loss[kind] for kind in kinds], nan=np.inf) + 1e-12
        earned = (1 - (losses / losses.min() - 1) / TOLERANCE).clip(0)
        kept = np.flatnonzero(earned).tolist()
        return cls([members[number] for number in kept], (earned[kept] / earned.sum()).tolist())

    def outputs(self, batch: SampleBatch) -> Tensor:
        weighted = [
            weight * member.outputs(batch) for member, weight in zip(self.members, self.weights, strict=True)
        ]
        return torch.stack(weighted).sum(dim=0)

    def shares(self) -> dict[str, float]:
        """Return the weight of each kind of model."""
        shares: dict[str, float] = {}
        for member, weight in zip(self.members, self.weights, strict=True):
            shares[member.settings.model] = shares.get(member.settings.model, 0.0) + weight
        return shares
