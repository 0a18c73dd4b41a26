"""The upper quantile's calibration, with a network whose band is 512 kW, so that a notch is 1 kW."""

from dataclasses import replace

import numpy as np
import pytest

from gridcast.node.scoring import lead_scores
from gridcast.node.settings import NodeSettings
from gridcast.node.windows import split_windows
from gridcast_mcu.blob import pack
from gridcast_mcu.calibration import calibrated
from gridcast_mcu.model import Shape
from gridcast_mcu.quantise import quantise
from gridcast_mcu.reference import answers
from tests.node.helpers import RECENT_SIGNAL, fields, fixed_band, random_model, simulated_load, update_lines


def uppers(status):
    return np.float32(fields(status)["upper"].split(","))


@pytest.fixture
def notches(board):
    """Type some readings after a reset, and return how far each lead's band has been widened."""
    board(*fixed_band(512, lowest=0))

    def after(*readings):
        status = board(*(f"reading {reading}" for reading in readings), "status")[-1]
        return (uppers(status) - float(fields(status)["median"].split(",")[0]) - 512).tolist()

    return after


def test_a_pass_widens_its_leads_band_by_nine_notches_and_any_other_reading_narrows_it_by_one(notches):
    assert notches(100) == [0, 0, 0, 0]
    assert notches(100, 612) == [-1, 0, 0, 0]
    assert notches(100, 613) == [9, 0, 0, 0]
    # The third reading is under 400 + 511, its quantile from one step before, and over 100 + 512.
    assert notches(100, 400, 700) == [-2, 9, 0, 0]


def test_nothing_is_scored_at_zero_or_across_a_missing_reading(notches):
    assert notches(*[0] * 9) == [0, 0, 0, 0]
    assert notches(100, "missing", 700, 700) == notches("100 10:00", "700 10:30", 700) == [-1, 0, 0, 0]


def test_the_band_stays_between_half_and_four_times_the_networks(notches):
    assert notches(*[100] * 300) == [-256] * 4
    assert notches(*range(1000, 1000 + 3000 * 30, 3000), *[1000, 19_000] * 200)[0] == 3 * 512


def test_the_calibration_outlasts_a_reset_as_of_midnight_but_not_a_clear(board, notches):
    notches("100 2026-03-02T23:15", 700, 1300, 1300)
    assert notches(100)[0] == 18
    assert uppers(board("clear", "reading 100", "status")[-1])[0] == 612


@pytest.mark.parametrize("band", [0.8, 1.28, 2.2])
def test_one_reading_in_ten_passes_whatever_the_networks_band(band):
    # Standard normal readings pass these 21%, 10% and 1.4% of the time.
    readings = simulated_load(3000)
    readings[:] = np.random.default_rng(0).normal(size=3000)
    issued = calibrated(np.tile(np.float32([0, band]), (3000, 2, 1)), readings, RECENT_SIGNAL)
    passed = readings.to_numpy()[1002:] > issued[1000:-2, 1, 1]
    assert passed.mean() == pytest.approx(0.1, abs=0.005)


def test_the_twin_calibrates_as_the_node_does_through_gaps_and_beyond_the_tracked_leads(board):
    shape = Shape(units=(5,), lags=3, horizon=18, scaling="recent")
    model = random_model(shape, signal=replace(RECENT_SIGNAL, lowest=0, highest=100))
    model.maps[-1].bias[1] += 1
    model, readings = quantise(model), (simulated_load(400) - 20).clip(lower=0).round(2)
    readings.iloc[[50, 120, 121, *range(200, 206)]], readings.iloc[300] = np.nan, 65535
    sent = readings.drop(readings.index[[120, 121]])
    lines = (f"reading {kw} {start.isoformat()}\nstatus" for start, kw in sent.items())
    theirs = [uppers(reply) for reply in board(*update_lines(pack(model)), *lines) if "upper=" in reply]
    ours = np.delete(answers(model, readings)[..., 1], [120, 121], axis=0)
    np.testing.assert_array_equal(theirs, ours[~np.isnan(ours[:, 0])])


def test_zeros_are_left_out_of_the_share_above_the_quantile():
    split = split_windows((simulated_load(1000) - 50).clip(lower=0), NodeSettings())
    never_above_zero = np.zeros((*split.test.actual.shape, 2))
    assert (split.test.actual == 0).mean() > 0.3
    assert (lead_scores(never_above_zero, split)["above_upper"] == 1).all()
