"""The searches that run inside one fit: feature selection, evolved weights, and GGO during training."""

import torch

from gridcast.forecast.features.samples import SplitSamples
from gridcast.forecast.networks import Network
from gridcast.forecast.networks.rbagcn import Rbagcn
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.training.geese import train_with_geese
from gridcast.forecast.training.loop import OnEpoch, TrainingRun, pinball, predict, train_network
from gridcast.tuning.optimizers import OPTIMIZERS
from gridcast.tuning.optimizers.base import Array
from gridcast.tuning.selection import Selection, select_features

HYBRIDS = {"ga_dnn": "ga", "abmo_ann": "bmo"}
POPULATION, GENERATIONS, SCORED_SAMPLES = 20, 30, 64
"""Chosen for speed: evolution only gives gradient training its start."""

UNFILTERED_NODES = ("recent_readings", "recent_days", "similar_days", "usual_day", "calendar")
MOST_ROWS = 50_000
MOST_LAGS = 12


def train_as_set(
    network: Network, samples: SplitSamples, settings: ModelSettings, on_epoch: OnEpoch | None = None
) -> TrainingRun:
    """Do what `train_network` does, with the search that a hybrid model or the `ggo` setting asks for."""
    if settings.model in HYBRIDS:
        evolve_weights(network, samples, settings, HYBRIDS[settings.model])
    if settings.ggo and isinstance(network, Rbagcn):
        return train_with_geese(network, samples, settings, on_epoch)
    return train_network(network, samples, settings, on_epoch)


def evolve_weights(network: Network, samples: SplitSamples, settings: ModelSettings, optimizer: str) -> None:
    """Replace a new network's weights by the fittest on training loss, each within its initial range."""
    weights = list(network.parameters())
    # Layers that start at zero have no range of their own. They get a tenth of the usual one.
    reach = [float(weight.detach().abs().max()) or 0.1 / weight.shape[-1] ** 0.5 for weight in weights]
    sizes = [weight.numel() for weight in weights]
    batch = samples.train[:: max(1, len(samples.train) // SCORED_SAMPLES)]

    def loss(genes: Array) -> float:
        for weight, values, bound in zip(
            weights, torch.split(torch.tensor(genes), sizes), reach, strict=True
        ):
            weight.detach().copy_(bound * values.view_as(weight))
        return float(pinball(predict(network, batch), batch, settings.loss))

    search = OPTIMIZERS[optimizer](sum(sizes), POPULATION, settings.seed)
    loss(search.run(loss, POPULATION * (GENERATIONS + 1)))


def select_nodes(samples: SplitSamples, settings: ModelSettings) -> Selection:
    """Select among the samples' nodes with the optimizer `settings.select`, on the training part alone.

    A row is one step ahead of one issue time. A node's columns are its channels at that step and, where the
    network reads a window, its first channel at the latest steps of that window.
    """
    context, horizon = samples.spec.context, samples.train.target.shape[1]
    batch = samples.train[:: 1 + len(samples.train) * horizon // MOST_ROWS]
    lags = batch.inputs[:, max(0, context - MOST_LAGS) : context, :, 0].mT[:, None]
    columns = torch.cat([batch.inputs[:, context:], lags.expand(-1, horizon, -1, -1)], dim=-1).flatten(0, 1)
    scored = batch.weight > 0
    target = ((batch.target * scored).sum(dim=-1) / scored.sum(dim=-1)).flatten()
    overlapping = int((batch.age_days <= batch.age_days[-1] + settings.horizon_hours / 24).sum())
    return select_features(
        {name: columns[:, node].numpy() for node, name in enumerate(samples.nodes)},
        target.numpy(),
        optimizer=settings.select or "pdo",
        seed=settings.seed,
        exempt=UNFILTERED_NODES,
        gap=overlapping * horizon,
    )
