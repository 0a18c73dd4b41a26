"""The networks, by name. A new one is a file here, a line below and a name in the settings."""

from collections.abc import Callable
from functools import partial

import torch

from gridcast.forecast.features.samples import SplitSamples
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.networks.base import InputShape, Network, units_of
from gridcast.forecast.networks.dense import Dense
from gridcast.forecast.networks.dtcn import Dtcn
from gridcast.forecast.networks.hedam import Hedam
from gridcast.forecast.networks.rbagcn import Rbagcn
from gridcast.forecast.networks.recurrent import Recurrent
from gridcast.forecast.settings import ModelSettings

__all__ = ["Network", "blank_network", "build_network", "units_of"]

_BUILDERS: dict[str, Callable[[InputShape, ModelSettings], Network]] = {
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


def blank_network(spec: FeatureSpec, nodes: int, settings: ModelSettings) -> Network:
    """Return the network `settings.model`, initialised from `settings.seed`."""
    shape = InputShape(nodes, spec.context, spec.day_ahead)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(settings.seed)
        return _BUILDERS[settings.model](shape, settings)


def build_network(samples: SplitSamples, settings: ModelSettings) -> Network:
    """Return an untrained network for these samples, with any graph drawn from their training part."""
    network = blank_network(samples.spec, len(samples.nodes), settings)
    network.fit_graph(samples.train.inputs)
    return network
