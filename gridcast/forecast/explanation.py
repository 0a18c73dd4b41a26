"""What drives a forecast: SHAP values of its nodes (Lundberg and Lee, 2017), and RBAGCN's graph."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shap
import torch

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.batch import SampleBatch, node_source
from gridcast.forecast.features.profile_nodes import ProfileNodes
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.models.network import NetworkModel
from gridcast.forecast.models.on_nodes import NodeModel
from gridcast.forecast.networks.rbagcn import Rbagcn
from gridcast.forecast.threads import one_thread
from gridcast_core.days import DAY
from gridcast_core.progress import track

DAYS = 14
BACKGROUND_DAYS = 6
COALITIONS = 128
"""Enough to be exact for seven nodes, and a sample for more."""
USUAL, CORRECTION = "usual", "correction"


@dataclass(frozen=True)
class Attribution:
    day: pd.DataFrame
    """For each step: the `usual` forecast, what each node adds, and the `correction` up to the median."""
    importance: pd.Series
    """The mean size of each node's part, over this forecast and those of the days before."""
    edges: pd.DataFrame | None
    """RBAGCN's correlation graph, node by node."""
    attention: pd.DataFrame | None
    """The mean share of each row's attention that goes to each column."""


def attribute(model: Forecaster, past: pd.DataFrame, ahead: pd.DataFrame) -> Attribution:
    """Split the median of the site's own models into parts, here and at the same time on earlier days."""
    spec = model.spec
    line, origin = model.timeline(past, ahead)
    rows = line.row(ahead.index[0]) + np.arange(len(ahead)) - origin // spec.patch * spec.patch
    horizon = rows[-1] // spec.patch + 1
    earlier = origin - DAY // spec.step * np.arange(DAYS - 1, 0, -1)
    origins = np.append(earlier[earlier > line.first_reading], origin)
    batch = model.encode(line, origins, horizon)
    source = node_source(line, origins, horizon)
    background = batch[torch.linspace(0, len(batch) - 1, min(BACKGROUND_DAYS, len(batch))).long()].inputs
    days = []
    for number in track(range(len(batch)), "Explaining"):
        usual, parts = _shap_values(model, batch[number : number + 1], background)
        day = pd.DataFrame({USUAL: usual, **dict(zip(model.nodes, parts, strict=True))})
        for name, effect in source.applied().items() if isinstance(source, ProfileNodes) else ():
            applied = effect[number, -horizon:].repeat(spec.patch)
            day[USUAL], day[name] = day[USUAL] - applied, day.get(name, 0.0) + applied
        days.append(day.iloc[rows])
    importance = pd.concat(days).drop(columns=USUAL).abs().mean().sort_values(ascending=False)
    day = days[-1].set_axis(ahead.index)
    day[CORRECTION] = model.predict(past, ahead)["q50"] - day.sum(axis=1)
    return Attribution(day, importance, *_graph(model, batch))


def _shap_values(model: Forecaster, sample: SampleBatch, background: torch.Tensor) -> tuple[Array, Array]:
    """Return the mean forecast with other days' nodes, and [node, step] for what this day's own add."""

    def medians(present: Array) -> Array:
        own = torch.from_numpy(present > 0.5)[:, None, None, :, None]
        inputs = torch.where(own, sample.inputs, background).flatten(0, 1)
        mixed = replace(sample[torch.zeros(len(inputs), dtype=torch.long)], inputs=inputs)
        outputs = [
            weight * member.outputs(mixed) for member, weight in members if isinstance(member, NodeModel)
        ]
        forecasts = mixed.physical(torch.stack(outputs).sum(dim=0))[..., 1]
        return forecasts.reshape(len(present), len(background), -1).mean(dim=1).double().numpy()

    nodes, members = len(model.nodes), list(zip(model.blend.members, model.blend.weights, strict=True))
    explainer = shap.KernelExplainer(medians, np.zeros((1, nodes)))
    state = np.random.get_state()
    np.random.seed(model.spec.settings.seed)  # SHAP samples coalitions from the global generator
    try:
        values = explainer.shap_values(
            np.ones(nodes), nsamples=max(COALITIONS, 8 * nodes), l1_reg=False, silent=True
        )
    finally:
        np.random.set_state(state)
    return np.atleast_1d(explainer.expected_value), np.reshape(values, (nodes, -1))


def _graph(model: Forecaster, batch: SampleBatch) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    networks = [member.network for member in model.blend.members if isinstance(member, NetworkModel)]
    graphs = [network.eval() for network in networks if isinstance(network, Rbagcn) and network.linked]
    if not graphs:
        return None, None
    with torch.no_grad(), one_thread():
        attention = torch.stack([graph.attention(batch.inputs).mean(dim=(0, 1)) for graph in graphs]).mean(
            dim=0
        )
    names = list(model.nodes)
    return pd.DataFrame(graphs[0].edges.numpy(), names, names), pd.DataFrame(attention.numpy(), names, names)
