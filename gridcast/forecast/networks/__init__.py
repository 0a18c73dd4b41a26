"""The networks, by name. A new one is a file here, a line below and a name in the settings."""

from collections.abc import Callable
from functools import partial

import torch

from gridcast.forecast.design import Design
from gridcast.forecast.networks.base import Network, Shape, units_of
from gridcast.forecast.networks.dense import Dense
from gridcast.forecast.networks.dtcn import Dtcn
from gridcast.forecast.networks.hedam import Hedam
from gridcast.forecast.networks.rbagcn import Rbagcn
from gridcast.forecast.networks.recurrent import Recurrent
from gridcast.forecast.samples import Samples
from gridcast.forecast.settings import ModelSettings

__all__ = ["Network", "blank_network", "build_network", "units_of"]

_BUILDERS: dict[str, Callable[[Shape, ModelSettings], Network]] = {
    "rbagcn": Rbagcn,
    "rbagcn_no_edges": partial(Rbagcn, linked=False),
    "dtcn": Dtcn,
    "hedam": Hedam,
    "rnn": partial(Recurrent, cell="rnn"),
    "lstm": partial(Recurrent, cell="lstm"),
    "gru": partial(Recurrent, cell="gru"),
    "ann": Dense,
    "ga_dnn": Dense,
    "abmo_ann": partial(Dense, act="sigmoid"),
}


def blank_network(design: Design, nodes: int, settings: ModelSettings) -> Network:
    """Return the network `settings.model`, initialised from `settings.seed`."""
    shape = Shape(nodes, design.context, min(design.patches(24), design.horizon))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        return _BUILDERS[settings.model](shape, settings)


def build_network(samples: Samples, settings: ModelSettings) -> Network:
    """Return an untrained network for these samples, with any graph drawn from their training part."""
    network = blank_network(samples.design, len(samples.nodes), settings)
    network.study(samples.train.inputs)
    return network
