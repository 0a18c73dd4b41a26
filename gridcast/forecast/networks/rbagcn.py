"""RBAGCN: features as nodes, aggregated locally and then through clusters, with a gated recurrent stage.

After the bi-level aggregation of Yuan et al., IEEE/ACM TASLP 31:2325 (2023). The microgrid paper that
applies it to load gives few equations, so the details are a reconstruction.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from gridcast.forecast.features.batch import CHANNELS
from gridcast.forecast.networks.base import InputShape, Network, activation, units_of
from gridcast.forecast.settings import ModelSettings

LAGS = (1, 2)
CLUSTERS = 4
LEAST_SIMILARITY = 0.3


class Rbagcn(Network):
    """`units` are the widths of a node, of the GRU, and of any dense layers after it."""

    edges: Tensor
    """[node, node]: the correlation graph."""
    memory: Tensor
    """[lag, node]: the weight of each node's link to its own earlier steps."""

    def __init__(self, shape: InputShape, settings: ModelSettings, linked: bool = True) -> None:
        from torch_geometric.nn import DenseGCNConv, Linear  # takes seconds, which other models are spared

        units = units_of(settings)
        width, *later = units if len(units) > 1 else units * 2
        super().__init__(shape, settings, later[-1])
        self.linked, self.threshold = linked, settings.edge_threshold
        self.register_buffer("edges", torch.eye(shape.nodes))
        self.register_buffer("memory", torch.zeros(len(LAGS), shape.nodes))
        self.embedding = nn.Parameter(torch.randn(shape.nodes, CHANNELS, width) / math.sqrt(CHANNELS))
        self.identity = nn.Parameter(0.1 * torch.randn(shape.nodes, width))
        self.first, self.second = DenseGCNConv(width, width), DenseGCNConv(width, width)
        self.to_cluster, self.from_cluster = Linear(width, width), Linear(width, width)
        self.alpha = nn.Parameter(torch.tensor(0.5))
        self.act = activation(settings, "relu")
        self.recurrent = nn.GRU(shape.nodes * width, later[0], batch_first=True)
        self.dense = nn.Sequential(*(nn.Linear(*sizes) for sizes in pairwise(later)))

    def graph_weights(self) -> list[Tensor]:
        """The paper's W1 to W4."""
        return [
            self.first.lin.weight,
            self.second.lin.weight,
            self.to_cluster.weight,
            self.from_cluster.weight,
        ]

    def fit_graph(self, inputs: Tensor) -> None:
        if not self.linked:
            return
        signal = inputs[..., 0] - inputs[..., 0].mean(dim=(0, 1))
        unit = normalize(signal.flatten(0, 1), dim=0)
        strength = (unit.T @ unit).abs()
        self.edges = (strength * (strength >= self.threshold)).fill_diagonal_(1)
        power = signal.square().mean(dim=(0, 1)) + 1e-9
        echoes = [(signal[:, lag:] * signal[:, :-lag]).mean(dim=(0, 1)) / power for lag in LAGS]
        self.memory = torch.stack(echoes).nan_to_num().clamp(0, 1)

    def encode(self, inputs: Tensor) -> Tensor:
        state = self._aggregate_locally(inputs)
        values = self.act(self.to_cluster(state))
        gathered = self._attend(state, values) @ values if self.linked else values
        state = torch.lerp(state, self.act(self.from_cluster(gathered)), self.alpha.clamp(0, 1))
        output, _ = self.recurrent(state.flatten(2))
        result: Tensor = self.dense(output[:, self.shape.context :])
        return result

    def attention(self, inputs: Tensor) -> Tensor:
        """Return [batch, time, node, node]: the share of each node's attention that each other node gets."""
        state = self._aggregate_locally(self.soft_clip(inputs))
        return self._attend(state, self.act(self.to_cluster(state)))

    def _aggregate_locally(self, inputs: Tensor) -> Tensor:
        """Twice add the weighted mean of each node's neighbours and of its own two earlier steps."""
        state = torch.einsum("btnc,ncw->btnw", inputs, self.embedding).contiguous() + self.identity
        total = self.edges.sum(dim=1) + self.memory.sum(dim=0)
        neighbours, memory = self.edges / total[:, None], (self.memory / total)[..., None]
        for layer in (self.first, self.second):
            # Rows that sum to at most 1 pass the layer's own normalisation unchanged.
            message = layer(state.flatten(0, 1), neighbours, add_loop=False).view_as(state)
            if self.linked:
                earlier = pad(state, (0, 0, 0, 0, 2, 0))
                message = message + layer.lin(memory[0] * earlier[:, 1:-1] + memory[1] * earlier[:, :-2])
            state = state + self.act(message)
        return state

    def _attend(self, state: Tensor, values: Tensor) -> Tensor:
        """Attend over clusters of similar nodes, and return the weight that falls to each member.

        A cluster's vector is its members' mean, so its score is their mean score and it is never built.
        """
        with torch.no_grad():
            direction = normalize(state, dim=-1)
            similarity = 1 - (direction @ direction.mT).clamp(-1, 1).acos() / math.pi
            dropped = (similarity < LEAST_SIMILARITY) & (self.edges == 0)
            cluster = (CLUSTERS * similarity).long().clamp(0, CLUSTERS - 1).masked_fill(dropped, CLUSTERS)
            empty = state.new_zeros(*cluster.shape[:-1], CLUSTERS + 1)
            size = empty.scatter_add(-1, cluster, torch.ones_like(similarity)).gather(-1, cluster)
        scores = state @ values.mT / math.sqrt(state.shape[-1])
        cluster_score = empty.scatter_add(-1, cluster, scores).gather(-1, cluster) / size
        weight = cluster_score.clamp(-30, 30).exp() * (~dropped / size)
        return weight / (weight.sum(dim=-1, keepdim=True) + 1e-20)
