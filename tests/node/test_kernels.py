import math
import re

import numpy as np
import pytest
import torch

from benchmarks.node_cost import forecast_cost, sizes
from gridcast.node.network import CompactNetwork
from gridcast_core.errors import UserError
from gridcast_mcu import reference
from gridcast_mcu.agreement import compare
from gridcast_mcu.blob import pack
from gridcast_mcu.emulator import emulate
from gridcast_mcu.model import LARGEST, Shape, window_inputs
from gridcast_mcu.project import SOURCES
from gridcast_mcu.quantise import quantise
from tests.node.helpers import BUILT_IN, SIGNAL, random_model, require_port, simulated_load

SHAPES = [
    Shape("gru", (13, 7, 5), lags=5, horizon=4, time_of_day=True),
    Shape("rnn", (14,), lags=1, horizon=96),
    Shape("lstm", (7, 13), lags=7, horizon=2, time_of_day=True),
]


@pytest.fixture(scope="module", params=["host", "qemu"])
def node(request):
    require_port(request.param)
    with emulate(BUILT_IN, request.param) as node:
        yield node


def random_network(shape):
    torch.manual_seed(0)
    network = CompactNetwork(shape, SIGNAL)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return network


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_both_kernels_answer_as_torch_does(node, shape):
    network, readings = random_network(shape), simulated_load(32)
    expected = network.predict(window_inputs(readings, shape, SIGNAL)[shape.lags - 1 :])
    assert expected.std() > 1
    for model, share_of_range in (network.to_model(), 1e-5), (quantise(network.to_model()), 1e-3):
        node.push(pack(model))
        answers = node.stream(readings)
        assert np.isnan(answers[: shape.lags - 1]).all()
        np.testing.assert_allclose(answers[shape.lags - 1 :], expected, rtol=0, atol=share_of_range * 100)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_numpy_repeats_the_integer_kernel_through_gaps_spikes_and_clock_changes(node, shape):
    model = quantise(random_model(shape, gain=3))
    node.push(pack(model))
    for start in "2024-03-30 20:00", "2024-10-26 20:00":
        readings = simulated_load(64, start)
        readings.iloc[[0, 16, 17, 18, 40, 41, 42, 43, 44]] = np.nan
        readings.iloc[[20, 60]] = 1e300, -1e9
        outcome = compare(node, model, readings)
        assert (outcome.mismatches, outcome.largest_difference) == (0, 0)
        assert outcome.forecasts > 30


def test_the_largest_shape_fits_a_default_build():
    require_port("host")
    model = random_model(LARGEST)
    with emulate(pack(quantise(model)), "host") as node:
        assert compare(node, quantise(model), simulated_load(98)).agrees
        node.push(pack(model))
        assert compare(node, model, simulated_load(98)).agrees


def test_a_reading_far_out_of_range_saturates_and_never_wraps(node):
    # Untrained, the network repeats its input. SIGNAL was trained on 0 to 100, so it stops at -150 and 250.
    node.push(pack(quantise(CompactNetwork(Shape(units=(12,), lags=1), SIGNAL).to_model())))
    assert node.ask("reading 200") == "forecast 200"
    assert node.ask("reading -100") == "forecast -100"
    for magnitude in "251", "450", "65536", "2147483648", "1e30", "1e999":
        assert node.ask(f"reading {magnitude}") == "forecast 250 saturated"
        assert node.ask(f"reading -{magnitude}") == "forecast -150 saturated"


def test_comparison_notices_another_model(node):
    node.push(pack(quantise(random_model(Shape(units=(12,)), seed=1))))
    outcome = compare(node, quantise(random_model(Shape(units=(12,)), seed=2)), simulated_load(20))
    assert (outcome.agrees, outcome.mismatches) == (False, 9)


def test_the_table_holds_tanh():
    entries = re.findall(r"-?\d+", (SOURCES / "src/tanh_table.c").read_text().partition("{")[2])
    assert list(map(int, entries)) == reference.TANH_TABLE.tolist()
    for x in -20, -3.3, -0.01, 0, 0.66, 7.99, 20:
        approximation = reference.IntegerArithmetic().tanh(np.int64(x * 65536)) / 32768
        assert approximation == pytest.approx(math.tanh(x), abs=1.3e-4)


def test_the_clock_inputs_follow_sine_and_cosine_of_local_time():
    readings = simulated_load(4, "2024-06-01 00:00", freq="6h")
    waves = window_inputs(readings, Shape(lags=1, time_of_day=True), SIGNAL)[:, 0, 1:]
    np.testing.assert_array_equal(waves, [[0, 1], [1, 0], [0, -1], [-1, 0]])


def test_weights_beyond_the_integer_range_are_refused():
    with pytest.raises(UserError, match="lower learning rate"):
        quantise(random_model(Shape(), gain=1e5))


def test_instructions_code_and_ram_are_within_budget():
    require_port("qemu")
    multiply_adds = 63_097
    assert 2 * multiply_adds < forecast_cost(Shape(), "integer")[0] < 290_000
    assert forecast_cost(LARGEST, "integer")[1] < 4096
    assert sizes()[0] < 12_000
