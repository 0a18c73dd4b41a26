"""What every network shares: a linear path from the inputs, and a head whose quantiles cannot cross."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gridcast.forecast.features.batch import CHANNELS, DETAILS, FIRST_SHAPE
from gridcast.forecast.settings import ModelSettings

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "sigmoid": nn.Sigmoid,
}


@dataclass(frozen=True)
class InputShape:
    nodes: int
    context: int
    """The steps before the horizon."""
    day: int
    """The steps in a day."""

    @property
    def features(self) -> int:
        return self.nodes * CHANNELS


DEFAULT_UNITS = {
    "rbagcn": (16, 32),
    "rbagcn_no_edges": (16, 32),
    "ann": (96,),
    "ga_dnn": (128, 64, 32),
    "abmo_ann": (100,),
}


def units_of(settings: ModelSettings) -> tuple[int, ...]:
    """Return the widths of the network's layers: those set, or its own default."""
    return settings.units or DEFAULT_UNITS.get(settings.model, (32,))


def activation(settings: ModelSettings, default: str) -> nn.Module:
    return ACTIVATIONS[settings.activation or default]()


class Network(nn.Module, ABC):
    """A subclass supplies `encode`, in which no step may depend on a later step of the horizon."""

    def __init__(self, shape: InputShape, settings: ModelSettings, width: int) -> None:
        super().__init__()
        self.shape = shape
        self.dropout = nn.Dropout(settings.dropout)
        # Both start at zero, so an untrained network forecasts the baseline.
        self.head = nn.Linear(width, 3 + DETAILS - FIRST_SHAPE)
        self.linear = nn.Linear(shape.features, 3, bias=False)
        for parameter in (*self.head.parameters(), self.linear.weight):
            nn.init.zeros_(parameter)

    def fit_graph(self, inputs: Tensor) -> None:
        """Take whatever is fixed rather than learnt from the training inputs."""

    @abstractmethod
    def encode(self, inputs: Tensor) -> Tensor:
        """Map [batch, time, node, channel] to [batch, horizon, width]."""

    @staticmethod
    def soft_clip(inputs: Tensor) -> Tensor:
        """Bound what the layers see. A large level shift still passes whole along the linear path."""
        return inputs / (1 + inputs.abs() / 4)

    def forward(self, inputs: Tensor, detail: Tensor) -> Tensor:
        """Return [batch, horizon, step in patch, quantile]."""
        learnt = self.head(self.dropout(self.encode(self.soft_clip(inputs))))[:, :, None]
        straight = self.linear(inputs[:, self.shape.context :].flatten(2))[:, :, None]
        below, middle, above = (learnt[..., :3] + straight).unbind(-1)
        median = middle + (learnt[..., 3:] * detail[..., FIRST_SHAPE:]).sum(-1)
        return torch.stack(
            [median - below.clamp(-6, 4).exp(), median, median + above.clamp(-6, 4).exp()], dim=-1
        )
