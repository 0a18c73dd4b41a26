import math
import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.node_cost import DEFAULT, forecast_cost, runtime_bytes
from gridcast.node.network import CompactNetwork
from gridcast_core.errors import UserError
from gridcast_mcu import reference
from gridcast_mcu.agreement import compare
from gridcast_mcu.blob import pack
from gridcast_mcu.calibration import calibrated
from gridcast_mcu.client import connect
from gridcast_mcu.emulator import powered
from gridcast_mcu.inputs import TimeKnown
from gridcast_mcu.model import LARGEST, Shape
from gridcast_mcu.project import SOURCES
from gridcast_mcu.quantise import quantise
from tests.node.helpers import (
    RECENT_SIGNAL,
    SIGNAL,
    full_windows,
    random_model,
    require,
    require_port,
    signal_for,
    simulated_load,
    update_lines,
    usual_days_for,
)

SHAPES = [
    Shape("gru", (13, 7, 5), lags=5, horizon=4, time_of_day=True),
    Shape("rnn", (14,), lags=1, horizon=96),
    Shape("lstm", (7, 13), lags=7, horizon=2, time_of_day=True),
    Shape("gru", (7,), lags=6, horizon=3, scaling="recent"),
]


@pytest.fixture(scope="module", params=["host", "qemu"])
def node(request, sanitized, tmp_path_factory):
    require_port(request.param)
    project = shutil.copytree(sanitized, tmp_path_factory.mktemp("node") / "project")
    with powered(project, request.param) as device, connect(device) as node:
        yield node


def random_network(shape):
    torch.manual_seed(0)
    network = CompactNetwork(shape)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return network


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_both_kernels_answer_as_torch_does(node, shape):
    network, readings = random_network(shape), simulated_load(32)
    expected = np.full((len(readings), shape.horizon, 2), np.nan, np.float32)
    expected[shape.lags - 1 :] = network.predict(full_windows(readings, shape))
    assert np.nanstd(expected) > 1
    expected = calibrated(expected, readings, signal_for(shape))
    real = network.to_model(signal_for(shape), usual_days_for(shape))
    for model, share_of_range in (real, 1e-5), (quantise(real), 1e-3):
        node.push(pack(model))
        answers = node.stream_quantiles(readings, upper=shape.recent)
        np.testing.assert_allclose(answers, expected, rtol=0, atol=share_of_range * 100)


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


def test_the_largest_shape_fits_a_default_build(project):
    model = random_model(LARGEST)
    with powered(project, "host") as device, connect(device) as node:
        node.push(pack(quantise(model)))
        assert compare(node, quantise(model), simulated_load(98)).agrees
        node.push(pack(model))
        assert compare(node, model, simulated_load(98)).agrees


def test_a_reading_far_out_of_range_saturates_and_never_wraps(node):
    # Untrained, the network repeats its input. SIGNAL was trained on 0 to 100, so it stops at -150 and 250.
    node.push(pack(quantise(CompactNetwork(Shape(units=(12,), lags=1)).to_model(SIGNAL))))
    assert node.ask("reading 200") == "forecast 200"
    assert node.ask("reading -100") == "forecast -100"
    for magnitude in "251", "450", "65536", "2000000000", "1e30":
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
    waves = full_windows(readings, Shape(lags=1, time_of_day=True)).inputs[:, 0, 1:]
    np.testing.assert_array_equal(waves, [[0, 1], [1, 0], [0, -1], [-1, 0]])


def test_weights_beyond_the_integer_range_are_refused():
    with pytest.raises(UserError, match="lower learning rate"):
        quantise(random_model(Shape(), gain=1e5))


def test_instructions_code_and_ram_are_within_budget():
    require_port("qemu")
    multiply_adds = 16 * 96 * (9 + 32)
    instructions, ram = forecast_cost(DEFAULT, "integer")
    assert 2 * multiply_adds < instructions < 300_000
    assert ram < 4096
    assert runtime_bytes() < 14_000


def test_all_but_the_ports_compiles_for_xtensa_and_needs_no_libc(project):
    require([tool for tool in ["xtensa-lx106-elf-gcc"] if not shutil.which(tool)])
    subprocess.run(["make", "-s", "xtensa"], cwd=project, check=True)
    needed = subprocess.check_output(["xtensa-lx106-elf-nm", "-uj", "bin/xtensa.o"], cwd=project, text=True)
    # The compiler leaves its float routines, such as __addsf3, to the chip's ROM.
    assert {name[:7] for name in needed.split() if not name.startswith("__")} == {"gc_hal_"}


@pytest.mark.parametrize("build", ["Makefile", "main/CMakeLists.txt", "build_opt.h"])
def test_every_build_forbids_fused_multiply_adds(build):
    assert "-ffp-contract=off -fno-fast-math" in (SOURCES / build).read_text()


@pytest.mark.parametrize(
    ("clock", "step"),
    [*((clock, "1h") for clock in TimeKnown), (TimeKnown.DATE, "10min"), (TimeKnown.DATE, "25min")],
)
def test_the_twin_learns_the_usual_days_as_the_node_does(board, clock, step):
    readings = simulated_load(350, "2024-03-29 01:00", freq=step).round(2)
    readings.iloc[[50, 200, 201, 202, 203]], readings.iloc[100] = np.nan, 1e30
    signal = replace(RECENT_SIGNAL, step_seconds=pd.Timedelta(step).seconds, days_off=(0, 5))
    model = replace(quantise(random_model(SHAPES[-1], signal=signal)), usual_days=None)
    stamps = ["", "{:%H:%M}{}", "{:%Y-%m-%dT%H:%M}{}"][clock]
    lines = [f"reading {kw} {stamps.format(start, start.isoformat()[-6:])}" for start, kw in readings.items()]
    replies = board(*update_lines(pack(model)), *lines)[-len(lines) :]
    theirs = [reply.split()[1:4] if reply.startswith("forecast") else [np.nan] * 3 for reply in replies]
    np.testing.assert_array_equal(np.float32(theirs), reference.answers(model, readings, clock)[..., 0])
