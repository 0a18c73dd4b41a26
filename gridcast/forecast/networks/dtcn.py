"""A dynamic temporal convolutional network: residual blocks (Bai et al., 2018), each gated by its input.

The paper leaves "dynamic" undefined, so the gate is a reconstruction.
"""

import math

from torch import Tensor, nn

from gridcast.forecast.networks.base import InputShape, Network, activation, units_of
from gridcast.forecast.settings import ModelSettings


class GatedBlock(nn.Module):
    def __init__(self, width: int, dilation: int, settings: ModelSettings) -> None:
        super().__init__()
        self.branch = nn.Sequential()
        for _ in range(2):
            self.branch.append(nn.ConstantPad1d(((settings.kernel - 1) * dilation, 0), 0.0))
            self.branch.append(nn.Conv1d(width, width, settings.kernel, dilation=dilation))
            self.branch.extend([activation(settings, "relu"), nn.Dropout(settings.dropout)])
        self.gate = nn.Conv1d(width, width, 1)

    def forward(self, state: Tensor) -> Tensor:
        result: Tensor = state + self.branch(state) * self.gate(state).sigmoid()
        return result


class Dtcn(Network):
    """The first of `units` is the number of channels."""

    def __init__(self, shape: InputShape, settings: ModelSettings) -> None:
        width = units_of(settings)[0]
        super().__init__(shape, settings, width)
        reach = shape.context + shape.day
        blocks = settings.blocks or max(
            1, math.ceil(math.log2((reach - 1) / (2 * (settings.kernel - 1)) + 1))
        )
        self.entry = nn.Linear(shape.features, width)
        self.blocks = nn.Sequential(*(GatedBlock(width, 2**block, settings) for block in range(blocks)))

    def encode(self, inputs: Tensor) -> Tensor:
        state: Tensor = self.blocks(self.entry(inputs.flatten(2)).mT).mT
        return state[:, self.shape.context :]
