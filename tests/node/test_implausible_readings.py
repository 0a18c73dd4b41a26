"""Codes and glitches, sent to a model that was trained on 0 to 100 kW."""

from dataclasses import replace

import numpy as np
import pytest

from gridcast.node.settings import NodeSettings
from gridcast.node.windows import split_windows
from gridcast_mcu.blob import unpack
from gridcast_mcu.model import Shape
from gridcast_mcu.plausible import CODES
from gridcast_mcu.reference import believed
from tests.node.helpers import RECENT_SIGNAL, fields, integer_blob, simulated_load, update_lines

SHAPE = Shape(units=(5,), lags=2, horizon=2, scaling="recent")
NO_VALUES = "4294967295 4294967.295 -2147483648 65535 6553.5 655.35 -32768 999 -99.9 3.4028235e38 1e999"
NO_VALUES += " 200000 -1e30 inf -Infinity -nan"


@pytest.fixture
def send(board):
    """Send some readings after a reset, and return the replies and then the status."""
    board(*update_lines(integer_blob(SHAPE)))
    return lambda *readings: board("cap 500 15", *(f"reading {kw}" for kw in readings), "status")[1:]


def held(replies):
    return ["held" in reply for reply in replies[2:-1]]


def test_no_value_counts_as_missing_however_often_it_comes(send):
    expected = send(40, 50, "missing", "missing", 60, *["missing"] * 5, 70, 80)[:-1]
    for code in NO_VALUES.split():
        assert send(40, 50, code, code, 60, *[code] * 5, 70, 80)[:-1] == expected, code
    assert not any("peak" in reply for reply in expected)


def test_status_counts_what_was_ignored(send):
    assert fields(send(40, 65535, "missing", 50, 1e9)[-1])["ignored"] == "2"


def test_a_new_peak_or_a_first_export_is_taken_at_once(send):
    replies = send(40, 50, 1000, 50, 2000, 50, -100, 0, 99.9)
    assert not any(held(replies))
    assert replies[2].endswith("peak")


def test_a_lone_jump_is_ignored_and_a_second_reading_makes_it_a_level(send):
    assert held(send(40, 50, 2500, 50, -150, 50)) == [True, False, True, False]
    assert held(send(40, 50, 9000, 9000, 9999, 65535, 9500)) == [True, False, False, True, False]


def test_a_large_site_may_draw_what_is_a_code_elsewhere(board, send):
    board(*update_lines(integer_blob(SHAPE, signal=replace(RECENT_SIGNAL, centre=3e4, half_range=3e4))))
    assert held(send(2e4, 3e4, 65535, 9999, 4294967295, -9999)) == [False, False, True, True]


def test_fixed_scaling_ignores_a_code_and_saturates_on_the_rest(board):
    replies = board(*(f"reading {kw}" for kw in (10, 20, 30, 4294967295, 1e9)))
    assert [reply.split()[-1] for reply in replies[3:]] == ["held", "saturated"]


@pytest.mark.parametrize("scaling", ["recent", "fixed"])
def test_the_twin_ignores_the_same_readings(board, scaling):
    rng, readings = np.random.default_rng(0), simulated_load(3000)
    codes = rng.choice(CODES, 3000) / 10.0 ** rng.integers(5, size=3000) * (1 + rng.normal(0, 2e-7, 3000))
    kinds = [readings, codes, 10 ** rng.uniform(1, 6, 3000), readings * np.nan]
    readings[:] = np.choose(rng.integers(4, size=3000), kinds) * rng.choice([1, 1, -1], 3000)
    readings = readings.clip(-3.4028234e38, 3.4028234e38).astype(np.float32)
    blob = integer_blob(replace(SHAPE, scaling=scaling))
    replies = board(*update_lines(blob), *(f"reading {kw:.9g}\nstatus" for kw in readings))
    theirs = [int(fields(reply)["ignored"]) for reply in replies if reply.startswith("status")]
    assert theirs == (readings.notna() & believed(unpack(blob), readings).isna()).cumsum().tolist()
    assert 300 < theirs[-1] < 1500


def test_codes_in_the_history_stay_out_of_the_training_range():
    clean = simulated_load(600)
    clean.iloc[[20, *range(100, 150)]], clean.iloc[300] = np.nan, 99.9
    coded = clean.fillna(4294967295)
    coded.iloc[20] = -999
    assert split_windows(coded, NodeSettings()).readings.equals(clean)
