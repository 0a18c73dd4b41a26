"""What drives a forecast: SHAP values of its nodes (Lundberg and Lee, 2017), and RBAGCN's graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import shap
import torch

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.batch import SampleBatch, node_source
from gridcast.forecast.features.profile_nodes import ProfileNodes
from gridcast.forecast.features.spec import node_name
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.models.network import NetworkModel
from gridcast.forecast.models.on_nodes import FeatureGraphModel
from gridcast.forecast.networks.rbagcn import Rbagcn
from gridcast.forecast.threads import one_thread
from gridcast_core.days import DAY
from gridcast_core.progress import track

DAYS, WITHHOLDING_DAYS = 14, 7
STRETCHES = {"recent_readings": (0, 1), "recent_days": (1, 7), "year_before": (300, np.inf)}
"""The readings that are withheld from the pretrained network together, by their age in days."""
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
    line, origin = model.timeline(past, ahead)
    earlier = origin - DAY // model.spec.step * np.arange(DAYS - 1, 0, -1)
    origins = np.append(earlier[earlier > line.first_reading], origin)
    steps = line.row(ahead.index[-1]) + 1 - origin
    if all(isinstance(member, FeatureGraphModel) for member in model.blend.members):
        days, graph = _by_node(model, line, origins, steps)
    else:
        tasks = [Task(line, row, steps) for row in origins[-WITHHOLDING_DAYS:]]
        days, graph = [_by_withholding(model, task) for task in track(tasks, "Explaining")], (None, None)
    days = [day.iloc[-len(ahead) :] for day in days]
    importance = pd.concat(days).drop(columns=USUAL).abs().mean().sort_values(ascending=False)
    day = days[-1].set_axis(ahead.index)
    day[CORRECTION] = model.predict(past, ahead, [0.5])["q50"] - day.sum(axis=1)
    return Attribution(day, importance, *graph)


def _by_withholding(model: Forecaster, task: Task) -> pd.DataFrame:
    """Return the forecast from the earlier weeks alone, and what each thing that was withheld adds to it."""
    line, spec = task.timeline, model.spec
    age_days = (task.origin - np.arange(len(line.index))) * (spec.step / DAY)
    stretches = {
        name: (age_days > newest) & (age_days <= oldest) for name, (newest, oldest) in STRETCHES.items()
    }
    stretches = {name: rows for name, rows in stretches.items() if np.isfinite(line.measured[rows]).any()}
    sources = [*stretches, "calendar", *map(node_name, spec.drivers)]
    no_holidays = replace(
        spec,
        place=replace(spec.place, country=None),
        settings=spec.settings.model_copy(update={"closures": ()}),
    )

    def given(present: Array) -> Task:
        withheld = {name for name, is_present in zip(sources, present, strict=True) if not is_present}
        hidden = np.any([age_days <= 0, *(stretches[name] for name in withheld & stretches.keys())], axis=0)
        table = pd.DataFrame(line.fine | {spec.target: np.where(hidden, np.nan, line.measured)}, line.index)
        other = SeriesTimeline(no_holidays if "calendar" in withheld else spec, [table], *line.index[[0, -1]])
        masked = frozenset(name for name in spec.drivers if node_name(name) in withheld)
        return Task(other, other.row(line.index[task.origin]), task.steps, masked)

    def medians(coalitions: Array) -> Array:
        return np.array([model.blend.predict([given(each)], [0.5])[0][:, 0] for each in coalitions])

    usual, parts = _kernel_shap(medians, len(sources), spec.settings.seed)
    return pd.DataFrame({USUAL: usual, **dict(zip(sources, parts, strict=True))})


def _by_node(
    model: Forecaster, line: SeriesTimeline, origins: Rows, steps: int
) -> tuple[list[pd.DataFrame], tuple[pd.DataFrame | None, pd.DataFrame | None]]:
    """Return each origin's usual forecast and its nodes' parts, and RBAGCN's graph."""
    spec = model.spec
    rows = origins[-1] % spec.patch + np.arange(steps)
    horizon = rows[-1] // spec.patch + 1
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
    return days, _graph(model, batch)


def _shap_values(model: Forecaster, sample: SampleBatch, background: torch.Tensor) -> tuple[Array, Array]:
    """Return the mean forecast with other days' nodes, and [node, step] for what this day's own add."""

    def medians(present: Array) -> Array:
        own = torch.from_numpy(present > 0.5)[:, None, None, :, None]
        inputs = torch.where(own, sample.inputs, background).flatten(0, 1)
        mixed = replace(sample[torch.zeros(len(inputs), dtype=torch.long)], inputs=inputs)
        outputs = [
            weight * member.outputs(mixed)
            for member, weight in members
            if isinstance(member, FeatureGraphModel)
        ]
        forecasts = mixed.physical(torch.stack(outputs).sum(dim=0))[..., 1]
        return forecasts.reshape(len(present), len(background), -1).mean(dim=1).double().numpy()

    members = list(zip(model.blend.members, model.blend.weights, strict=True))
    return _kernel_shap(medians, len(model.nodes), model.spec.settings.seed)


def _kernel_shap(medians: Callable[[Array], Array], nodes: int, seed: int) -> tuple[Array, Array]:
    explainer = shap.KernelExplainer(medians, np.zeros((1, nodes)))
    state = np.random.get_state()
    np.random.seed(seed)  # SHAP samples coalitions from the global generator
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
