"""The compact recurrent network, after the TinyML paper's RNN, LSTM and GRU."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from gridcast_mcu.inputs import ScaledWindows
from gridcast_mcu.model import Affine, Array, NodeModel, SeriesSpec, Shape

LAYERS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
WINDOWS_AT_ONCE = 2048
PRETRAINED_FILE = Path(__file__).with_name("pretrained.safetensors")
PRETRAINED_FOR = ("gru", (32,), "recent")
"""The cell, units and scaling of the shipped weights. They serve any lags and horizon."""


class CompactNetwork(nn.Module):
    """Recurrent layers and a linear head, plus a linear path from the newest input.

    That is a skip connection. It starts out as persistence, so the layers have only the change to learn.
    """

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.layers = nn.ModuleList(
            LAYERS[shape.cell](below, units, batch_first=True)
            for below, units in zip((shape.inputs, *shape.units), shape.units, strict=False)
        )
        self.dropout = nn.Dropout(dropout)
        self.skip = nn.Linear(shape.inputs, shape.outputs)
        self.head = nn.Linear(shape.units[-1], shape.outputs)
        for parameter in (*self.skip.parameters(), *self.head.parameters()):
            nn.init.zeros_(parameter)
        if not shape.recent:  # there, an output of zero is persistence already
            nn.init.ones_(self.skip.weight[:, 0])

    def load_pretrained(self) -> bool:
        """Take the shipped weights if they are for this network, and say whether they were."""
        fits = (self.shape.cell, self.shape.units, self.shape.scaling) == PRETRAINED_FOR
        if fits:
            self.load_state_dict(load_file(PRETRAINED_FILE))
        return fits

    def forward(self, inputs: Tensor) -> Tensor:
        """Map [window, position, input] to scaled forecasts, [window, step, quantile]."""
        states = inputs
        for layer in self.layers:
            states = self.dropout(layer(states)[0])  # [window, position, unit]
        answering = slice(-self.shape.answering, None)
        outputs: Tensor = self.skip(inputs[:, answering]) + self.head(states[:, answering])
        return outputs.reshape(len(inputs), self.shape.horizon, -1)

    @torch.no_grad()
    def predict(self, windows: ScaledWindows) -> Array:
        """Return the forecasts in physical units, [window, step, quantile]."""
        self.eval()
        outputs = [self(batch) for batch in torch.split(torch.from_numpy(windows.inputs), WINDOWS_AT_ONCE)]
        return windows.physical(torch.cat(outputs).numpy())

    def to_model(self, signal: SeriesSpec, usual_days: Array | None = None) -> NodeModel:
        """Return the weights as the float model that a node runs."""
        arrays = {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}
        names = [f"layers.{i}.{{}}_{side}_l0" for i in range(len(self.layers)) for side in ("ih", "hh")]
        maps = (
            Affine(arrays[name.format("weight")], arrays[name.format("bias")])
            for name in (*names, "skip.{}", "head.{}")
        )
        return NodeModel(self.shape, signal, tuple(maps), usual_days=usual_days)
