"""Stacked RNN, LSTM and GRU layers."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from gridcast.forecast.networks.base import InputShape, Network, activation, units_of
from gridcast.forecast.settings import ModelSettings

BUILT_IN = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
GATES = {"rnn": 1, "lstm": 4, "gru": 3}


class AnyActivationLayer(nn.Module):
    """PyTorch's layer, with its weight names and gate order, but another function in place of tanh."""

    def __init__(self, cell: str, inputs: int, width: int, act: nn.Module) -> None:
        super().__init__()
        self.cell, self.width, self.act = cell, width, act

        def weights(*columns: int) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(GATES[cell] * width, *columns) - 1) / width**0.5)

        self.weight_ih_l0, self.weight_hh_l0 = weights(inputs), weights(width)
        self.bias_ih_l0, self.bias_hh_l0 = weights(), weights()

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        state = memory = inputs.new_zeros(len(inputs), self.width)
        states = []
        for fed in (inputs @ self.weight_ih_l0.T + self.bias_ih_l0).unbind(1):
            kept = torch.addmm(self.bias_hh_l0, state, self.weight_hh_l0.T)
            if self.cell == "rnn":
                state = self.act(fed + kept)
            elif self.cell == "gru":
                reset, update = (fed + kept)[:, : -self.width].sigmoid().chunk(2, dim=1)
                state = torch.lerp(
                    self.act(fed[:, -self.width :] + reset * kept[:, -self.width :]), state, update
                )
            else:
                admit, forget, new, emit = (fed + kept).chunk(4, dim=1)
                memory = forget.sigmoid() * memory + admit.sigmoid() * self.act(new)
                state = emit.sigmoid() * self.act(memory)
            states.append(state)
        return torch.stack(states, dim=1), state


class Recurrent(Network):
    """`units` are the widths of the layers."""

    def __init__(self, shape: InputShape, settings: ModelSettings, cell: str) -> None:
        units = units_of(settings)
        super().__init__(shape, settings, units[-1])
        self.layers = nn.ModuleList(
            BUILT_IN[cell](*sizes, batch_first=True)
            if settings.activation in (None, "tanh")
            else AnyActivationLayer(cell, *sizes, activation(settings, "tanh"))
            for sizes in pairwise((shape.features, *units))
        )

    def encode(self, inputs: Tensor) -> Tensor:
        state = inputs.flatten(2)
        for depth, layer in enumerate(self.layers):
            state, _ = layer(self.dropout(state) if depth else state)
        return state[:, self.shape.context :]
