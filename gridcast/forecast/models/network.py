"""Any of the papers' networks, trained on the site."""

import math
from dataclasses import dataclass
from typing import Self

from torch import Tensor

from gridcast.forecast.features.batch import SampleBatch
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.models.base import State
from gridcast.forecast.models.on_nodes import FeatureGraphModel
from gridcast.forecast.networks import Network, blank_network, build_network
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.training import loop
from gridcast.forecast.training.searches import train_as_set
from gridcast_core.errors import UserError


@dataclass
class NetworkModel(FeatureGraphModel):
    network: Network

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        network = build_network(data.samples, settings)
        if not math.isfinite(train_as_set(network, data.samples, settings).best_loss):
            raise UserError(
                f"Training {settings.model} on {data.spec.target} diverged. "
                f"Lower forecast.learning_rate from {settings.learning_rate:g}."
            )
        return cls(settings, data.samples.nodes, network)

    def outputs(self, batch: SampleBatch) -> Tensor:
        return loop.predict(self.network, batch)

    def fine_tune(self, data: TrainingData) -> None:
        loop.fine_tune(self.network, data.samples, self.settings)

    def state(self) -> State:
        return self.network.state_dict()

    @classmethod
    def restore(
        cls, spec: FeatureSpec, nodes: tuple[str, ...], settings: ModelSettings, state: State
    ) -> Self:
        network = blank_network(spec, len(nodes), settings)
        network.load_state_dict(state)
        return cls(settings, nodes, network)
