"""A feed-forward network. Each step of the horizon sees its own inputs and the whole window."""

from itertools import pairwise

from torch import Tensor, nn

from gridcast.forecast.networks.base import InputShape, Network, activation, units_of
from gridcast.forecast.settings import ModelSettings


class Dense(Network):
    """`units` are the widths of the layers."""

    def __init__(self, shape: InputShape, settings: ModelSettings, act: str = "relu") -> None:
        units = units_of(settings)
        super().__init__(shape, settings, units[-1])
        self.entry = nn.Linear(shape.features, units[0])
        self.window = (
            nn.Linear(shape.context * shape.features, units[0], bias=False) if shape.context else None
        )
        self.layers = nn.Sequential(activation(settings, act))
        for sizes in pairwise(units):
            self.layers.extend([self.dropout, nn.Linear(*sizes), activation(settings, act)])

    def encode(self, inputs: Tensor) -> Tensor:
        state = self.entry(inputs[:, self.shape.context :].flatten(2))
        if self.window is not None:
            state = state + self.window(inputs[:, : self.shape.context].flatten(1))[:, None]
        result: Tensor = self.layers(state)
        return result
