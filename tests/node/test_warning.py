"""The peak warning, with a model whose median is the last reading and whose upper quantile is 10 kW more."""

import numpy as np
import pytest

from gridcast_mcu.model import Shape
from tests.node.helpers import fields, fixed_band, integer_blob, update_lines

DAY = "2026-03-02T"


@pytest.fixture
def node(board):
    """Type some lines after a reset, and return the status."""
    board(*fixed_band(10))
    return lambda *lines: fields(board(*lines, "status")[-1])


def brief(status):
    """Rounding hides the calibration, which narrows the band by 0.02 kW a reading."""
    return status["warning"], round(float(status["demand"]), 1), int(status["starts_in"])


def test_the_upper_quantile_raises_the_word_and_the_pin(board, node):
    replies = board("reading 95", "cap 100 15", "reading 90", "reading 91", "cap off", "reading 91")
    assert [reply.endswith(" peak") for reply in replies] == [False, False, False, True, False, False]
    assert replies[3] == "forecast 91 91 91 91 peak"
    assert board.pin == ["high", "low", "high", "low"]


def test_the_running_interval_counts_what_was_read_in_it(node):
    # From 10:00 to 11:00, two readings and two forecasts. The next hour is all forecast.
    start = "cap 100 60", f"reading 500 {DAY}09:45"
    assert brief(node(*start, "reading 200 10:00", "reading 70 10:15")) == (
        "now",
        (200 + 70 + 80 + 80) / 4,
        0,
    )
    assert brief(node(*start, "reading 20 10:00", "reading 95 10:15")) == ("soon", 105, 1800)
    assert brief(node(*start, "reading 150 10:00", "reading 70 10:15")) == ("none", 95, 0)


def test_intervals_follow_the_local_clock(node):
    readings = f"reading 200 {DAY}10:00+05:30", "reading 70 10:14:58+05:30"
    assert brief(node("cap 100 60", *readings)) == ("now", 107.5, 0)


def test_a_step_that_straddles_two_intervals_is_shared_between_them(board, node):
    board(*fixed_band(10, step_seconds=600))
    assert brief(node("cap 100 15", f"reading 170 {DAY}10:00")) == (
        "now",
        round((2 * 170 + 180) / 3, 1),
        0,
    )


def test_with_no_time_any_interval_may_be_the_running_one(node):
    assert brief(node("cap 100 60", "reading 300", "reading 50", "reading 50")) == ("now", 115, 0)


def test_until_the_window_is_full_the_last_reading_warns(board):
    assert board(*fixed_band(10, lags=12), "cap 100 15", "reading 100", "reading 101")[-2:] == [
        "wait 11",
        "wait 10 peak",
    ]


def test_a_model_of_version_1_warns_by_its_one_forecast(board):
    *_, reply, status = board("cap 0 15", "reading 10", "reading 20", "reading 30", "status")
    assert fields(status)["demand"] == fields(status)["upper"] == reply.split()[1]


def test_with_no_readings_the_last_forecast_serves_until_it_runs_out(board, node):
    start = "cap 100 60", f"reading 20 {DAY}10:00", "reading 95 10:15"
    assert brief(node(*start, "~ 1000")) == ("soon", 105, 900)
    assert brief(node(*start, "~ 3500")) == ("now", 105, 0)
    assert node(*start, "~ 3700")["warning"] == "unknown"
    assert board.pin == ["high", "low"]


def test_old_readings_raise_no_warning_once_the_clock_is_set(board, node):
    assert node("cap 100 15", f"time {DAY}12:00", f"reading 500 {DAY}10:00")["warning"] == "unknown"
    assert not board.pin


def test_the_meter_stands_in_while_the_server_is_down(board, node):
    # At 1,000 pulses a kWh, 120 kW is 2,000 pulses a minute.
    start = "cap 100 15", "pulses 1000", f"time {DAY}10:00Z", f"reading 50 {DAY}09:45Z", "~ 900 30000", "~ 5"
    down = node(*start, "~ 60")
    assert (down["source"], down["warning"], down["newest"]) == ("meter", "now", "1772445600")
    assert float(down["median"].split(",")[0]) == pytest.approx(120, rel=0.01)
    assert board.pin == ["high"]
    for stamp in "10:00Z", "":
        up = node(*start, f"reading 60 {stamp}", "~ 60")
        assert (up["source"], up["median"], up["newest"]) == ("uart", "60,60,60,60", "1772445600")


def test_after_a_reset_it_warns_again_with_no_server(board, node):
    board("cap 100 15", "pulses 1000", f"time {DAY}10:00Z", "reading 500")
    assert node().items() >= {"warning": "unknown", "cap": "100", "minutes": "15", "pulses": "1000"}.items()
    status = node("~ 960 32000")
    assert (status["warning"], float(status["demand"])) == ("now", pytest.approx(130, rel=0.01))
    assert "clock" not in status


def test_with_no_clock_a_feeder_and_the_meter_never_count_a_step_twice(board):
    step = "reading 50", "~ 905 1000"
    assert board(*fixed_band(10, lags=12), "pulses 1000", *step * 3)[-3:] == ["wait 11", "wait 10", "wait 9"]


def test_the_cap_carries_over_only_to_a_model_of_the_same_series(node):
    assert node("cap 100 15", *fixed_band(10, lags=2))["cap"] == "100"
    assert node(*fixed_band(10, target="pv_kw"))["warning"] == node()["warning"] == "off"


def test_a_damaged_record_is_no_cap(board, node):
    board("cap 100 15")
    flash = bytearray(board.flash.read_bytes())
    flash[flash.rindex(np.float32(100).tobytes())] ^= 1
    board.flash.write_bytes(flash)
    assert node()["warning"] == "off"


def test_the_usual_days_outlast_a_reset_but_not_a_new_model(board):
    shape = Shape(units=(5,), lags=1, scaling="recent")
    ask = f"reading 50 {DAY}23:30"
    fresh = board(*update_lines(integer_blob(shape)), ask)[-1]
    board("reading 300 2026-02-26T23:45", "reading 50 00:00")
    assert board(ask)[0] != fresh == board("clear", ask)[1]
    other = board(*update_lines(integer_blob(shape, seed=1)), ask)[-1]
    assert other == board("clear", ask)[1]
