"""RBAGCN's vectorised stages against the equations, written out as loops."""

import math

import pytest
import torch
from torch.testing import assert_close

from gridcast.forecast.features.batch import CHANNELS
from gridcast.forecast.networks.base import InputShape
from gridcast.forecast.networks.rbagcn import Rbagcn
from gridcast.forecast.networks.recurrent import BUILT_IN, AnyActivationLayer
from tests.forecast.helpers import quick

NODES = 5


@pytest.fixture
def inputs():
    torch.manual_seed(0)
    inputs = torch.randn(200, 6, NODES, CHANNELS)
    inputs[:, :, 1, 0] = -inputs[:, :, 0, 0]
    inputs[:, :, 2, 0] = inputs[:, :1, 2, 0]
    return inputs


def network(inputs, linked=True):
    made = Rbagcn(InputShape(NODES, 0, 24), quick("rbagcn", units=[3, 8]), linked)
    made.fit_graph(inputs)
    return made.requires_grad_(False)


def test_edges_are_correlations_and_autocorrelations(inputs):
    graph, expected = network(inputs), torch.eye(NODES)
    expected[0, 1] = expected[1, 0] = 1
    assert_close(graph.edges, expected)
    assert_close(graph.memory, torch.tensor([[0, 0, 1.0, 0, 0]] * 2), atol=0.08, rtol=0)


def test_local_stage_is_a_weighted_neighbour_mean(inputs):
    graph = network(inputs)
    state = (inputs[0, :, :, :, None] * graph.embedding).sum(dim=2) + graph.identity
    for layer in (graph.first, graph.second):
        before = state.clone()
        for time in range(6):
            for node in range(NODES):
                mean = graph.edges[node] @ before[time]
                mean += sum(
                    graph.memory[lag - 1, node] * before[time - lag, node] for lag in (1, 2) if time >= lag
                )
                mean /= graph.edges[node].sum() + graph.memory[:, node].sum()
                state[time, node] += (layer.lin(mean) + layer.bias).relu()
    assert_close(graph._aggregate_locally(inputs)[0], state)


def test_global_stage_attends_over_cluster_means(inputs):
    graph, states, values = network(inputs), torch.randn(20, NODES, 3), torch.randn(20, NODES, 3)
    gathered = graph._attend(states, values) @ values
    for state, value, result in zip(states, values, gathered, strict=True):
        for node in range(NODES):
            bins = {}
            for other in range(NODES):
                cosine = torch.cosine_similarity(state[node], state[other], dim=0).clamp(-1, 1)
                similarity = 1 - math.acos(cosine) / math.pi
                if similarity >= 0.3 or graph.edges[node, other]:
                    bins.setdefault(min(int(4 * similarity), 3), []).append(value[other])
            clusters = torch.stack([torch.stack(members).mean(dim=0) for members in bins.values()])
            assert_close(result[node], (clusters @ state[node] / math.sqrt(3)).softmax(dim=0) @ clusters)


def test_without_edges_nodes_do_not_mix(inputs):
    graph, changed = network(inputs, linked=False), inputs.clone()
    changed[:, :, 0] += 1
    changed[:, 0] += 1
    assert_close(graph._aggregate_locally(changed)[:, 1:, 1:], graph._aggregate_locally(inputs)[:, 1:, 1:])


@pytest.mark.parametrize("cell", BUILT_IN)
def test_custom_cells_match_pytorch_with_tanh(cell):
    theirs, ours = BUILT_IN[cell](4, 6, batch_first=True), AnyActivationLayer(cell, 4, 6, torch.nn.Tanh())
    ours.load_state_dict(theirs.state_dict())
    steps = torch.randn(3, 9, 4)
    assert_close(ours(steps)[0], theirs(steps)[0])
