"""The models that a forecaster blends, behind one interface."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from gridcast.forecast.features.batch import NAIVE, PERSISTENCE, SampleBatch
from gridcast.forecast.features.samples import SplitSamples
from gridcast.forecast.networks import Network
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.training.loop import fine_tune, predict


@dataclass
class Member(ABC):
    settings: ModelSettings
    """Its `model` and `seed` are this member's own."""

    @abstractmethod
    def outputs(self, batch: SampleBatch) -> Tensor:
        """Return [sample, horizon, step in patch, quantile], in spreads from the base."""

    @abstractmethod
    def fine_tune(self, samples: SplitSamples) -> None:
        """Learn from the validation period too, once it has served its purpose."""

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """Return everything that was learnt."""


@dataclass
class NetworkMember(Member):
    network: Network

    def outputs(self, batch: SampleBatch) -> Tensor:
        return predict(self.network, batch)

    def fine_tune(self, samples: SplitSamples) -> None:
        fine_tune(self.network, samples, self.settings)

    def state(self) -> dict[str, Tensor]:
        return self.network.state_dict()


@dataclass
class Naive(Member):
    """Last week's readings (yesterday's for PV and wind), or the last reading. Calibration sizes its band."""

    def outputs(self, batch: SampleBatch) -> Tensor:
        repeated = batch.detail[..., PERSISTENCE if self.settings.model == "persistence" else NAIVE]
        return repeated[..., None] + torch.tensor([-2.0, 0.0, 2.0])

    def fine_tune(self, samples: SplitSamples) -> None:
        """It learns nothing."""

    def state(self) -> dict[str, Tensor]:
        return {}
