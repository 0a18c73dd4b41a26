"""The compact recurrent network, after the TinyML paper's RNN, LSTM and GRU."""

import torch
from torch import Tensor, nn

from gridcast_mcu.model import Affine, Array, NodeModel, SeriesSpec, Shape

LAYERS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
WINDOWS_AT_ONCE = 2048


class CompactNetwork(nn.Module):
    """Recurrent layers and a linear head, plus a linear path from the newest input.

    That is a skip connection. It starts out as persistence, so the layers have only the change to learn.
    """

    def __init__(self, shape: Shape, signal: SeriesSpec, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, self.signal = shape, signal
        self.layers = nn.ModuleList(
            LAYERS[shape.cell](below, units, batch_first=True)
            for below, units in zip((shape.inputs, *shape.units), shape.units, strict=False)
        )
        self.dropout = nn.Dropout(dropout)
        self.skip = nn.Linear(shape.inputs, shape.horizon)
        self.head = nn.Linear(shape.units[-1], shape.horizon)
        for parameter in (*self.skip.parameters(), *self.head.parameters()):
            nn.init.zeros_(parameter)
        nn.init.ones_(self.skip.weight[:, 0])

    def forward(self, inputs: Tensor) -> Tensor:
        """Map [window, lag, input] to scaled forecasts, [window, step]."""
        states = inputs
        for layer in self.layers:
            states = self.dropout(layer(states)[0])  # [window, lag, unit]
        outputs: Tensor = self.skip(inputs[:, -1]) + self.head(states[:, -1])
        return outputs

    @torch.no_grad()
    def predict(self, inputs: Array) -> Array:
        """Map [window, lag, input] to forecasts in physical units."""
        self.eval()
        outputs = [self(batch) for batch in torch.split(torch.from_numpy(inputs), WINDOWS_AT_ONCE)]
        return self.signal.physical(torch.cat(outputs).numpy())

    def to_model(self) -> NodeModel:
        """Return the weights as the float model that a node runs."""
        arrays = {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}
        names = [f"layers.{i}.{{}}_{side}_l0" for i in range(len(self.layers)) for side in ("ih", "hh")]
        maps = (
            Affine(arrays[name.format("weight")], arrays[name.format("bias")])
            for name in (*names, "skip.{}", "head.{}")
        )
        return NodeModel(self.shape, self.signal, tuple(maps))
