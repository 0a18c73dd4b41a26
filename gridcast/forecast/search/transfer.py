"""Handing a trained recurrent network's weights to one of another shape."""

from collections.abc import Mapping

import torch
from torch import Tensor

from gridcast.forecast.networks import Network

OPEN, SHUT = 4.0, -4.0
PASS_THROUGH = {1: (0.0,), 3: (0.0, SHUT, 0.0), 4: (OPEN, SHUT, 0.0, OPEN)}
"""By number of gates (RNN, GRU, LSTM), the biases with which a layer forgets and repeats its input."""


def inherit(network: Network, donor: Mapping[str, Tensor]) -> None:
    """Copy into a new RNN, LSTM or GRU the part of the donor's state that fits.

    New units keep their own initial weights but start with no say over old ones, so a network that is only
    wider forecasts exactly what its donor did. A new layer starts by nearly repeating the one below.
    """
    own = network.state_dict()
    for name, weight in own.items():
        layer, _, kind = name.rpartition(".")
        recurrent = own.get(f"{layer}.weight_hh_l0")
        gates = 1 if recurrent is None else len(recurrent) // recurrent.shape[1]
        # PyTorch stacks the gates by rows: [gate, unit, input].
        new = weight.view(gates, len(weight) // gates, -1)
        if name in donor:
            old = donor[name].view(gates, len(donor[name]) // gates, -1)
        else:
            old = _repeater(kind, new[:, : own[f"{layer}.weight_ih_l0"].shape[1]])
        units, inputs = min(new.shape[1], old.shape[1]), min(new.shape[2], old.shape[2])
        new[:, :units] = 0
        new[:, :units, :inputs] = old[:, :units, :inputs]


def _repeater(kind: str, like: Tensor) -> Tensor:
    """Return one of the four tensors of a layer that passes its input on, as in Net2DeeperNet."""
    gates, units, inputs = like.shape
    weight = torch.zeros_like(like)
    if kind == "weight_ih_l0":
        weight[min(2, gates - 1)] = torch.eye(units, inputs)  # the rows of the candidate state
    elif kind == "bias_ih_l0":
        weight += torch.tensor(PASS_THROUGH[gates])[:, None, None]
    return weight
