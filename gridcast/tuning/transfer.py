"""Handing a trained recurrent network's weights to one of another shape."""

from collections.abc import Mapping

import torch
from torch import Tensor

from gridcast.forecast.networks import Network


def inherit(network: Network, donor: Mapping[str, Tensor]) -> None:
    """Copy into a new RNN, LSTM or GRU the part of the donor's state that fits.

    New units keep their own initial weights but start with no say over old ones, so a network that is only
    wider forecasts exactly what its donor did.
    """
    own = network.state_dict()
    with torch.no_grad():
        for name, weight in own.items():
            # The head reads the top layer, which is another one if the depth differs.
            if name not in donor or (name == "head.weight" and own.keys() != donor.keys()):
                continue
            gates = 1
            if name.startswith("layers."):
                rows, width = own[f"{name.rpartition('.')[0]}.weight_hh_l0"].shape
                gates = rows // width
            # PyTorch stacks the gates by rows: [gate, unit, input].
            new, old = (both.view(gates, len(both) // gates, -1) for both in (weight, donor[name]))
            units, inputs = min(new.shape[1], old.shape[1]), min(new.shape[2], old.shape[2])
            new[:, :units] = 0
            new[:, :units, :inputs] = old[:, :units, :inputs]
