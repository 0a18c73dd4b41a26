"""HEDAM: an LSTM encoder, and a GRU decoder with additive attention (Bahdanau et al., 2015).

The paper gives no sizes or equations, so this is a reconstruction.
"""

import torch
from torch import Tensor, nn

from gridcast.forecast.networks.base import InputShape, Network, units_of
from gridcast.forecast.settings import ModelSettings


class Hedam(Network):
    """The first of `units` is the width of both halves."""

    def __init__(self, shape: InputShape, settings: ModelSettings) -> None:
        width = units_of(settings)[0]
        super().__init__(shape, settings, width)
        self.encoder = nn.LSTM(shape.features, width, batch_first=True)
        self.keys, self.query = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)
        self.decoder = nn.GRUCell(shape.features + width + 1, width)

    def encode(self, inputs: Tensor) -> Tensor:
        steps = inputs.flatten(2)
        window = steps[:, : max(1, self.shape.context)]
        memory, _ = self.encoder(window)
        keys, state, previous = self.keys(memory), memory[:, -1], window[:, -1, :1]
        states = []
        for step in steps[:, self.shape.context :].unbind(1):
            attention = self.score((keys + self.query(state)[:, None]).tanh()).softmax(dim=1)
            state = self.decoder(torch.cat([step, (attention * memory).sum(dim=1), previous], dim=1), state)
            previous = self.head(state)[:, 1:2]
            states.append(state)
        return torch.stack(states, dim=1)
