from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gridcast_mcu.blob import checksum, pack
from gridcast_mcu.model import Affine, NodeModel, Shape
from tests.node.helpers import BUILT_IN, SIGNAL, fields, integer_blob, update_lines

FILL = ["reading 10", "reading 20", "reading 30"]


def test_a_forecast_comes_once_the_window_is_full(board):
    *waits, forecast, cleared, again = board(*FILL, "clear", "reading 1")
    assert (waits, cleared, again) == (["wait 2", "wait 1"], "ok", "wait 2")
    assert forecast.split()[0] == "forecast"
    assert -150 < float(forecast.split()[1]) < 250


def test_info_describes_the_model(board):
    expected = {"protocol": "1", "cell": "gru", "units": "12", "kernel": "integer", "lags": "3"}
    expected |= {
        "step_seconds": "900",
        "checksum": checksum(BUILT_IN),
        "slot": "builtin",
        "target": "load_kw",
    }
    assert fields(board("info")[0]).items() >= expected.items()


def test_lines_as_people_type_them(board):
    typed = b"  READING\t1e1 \r\n\r\njunk\x03reading +20.0\rReading 39\b0.x\x7f\n"
    assert board.type(typed) == board(*FILL)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("reading 12,5", "decimal point"),
        ("reading", "decimal point"),
        ("reading 1e", "decimal point"),
        ("reading -missing", "decimal point"),
        ("reading 1 24:00", "14:15"),
        ("reading 1 2026-02-29T10:00", "14:15"),
        ("time 14:15", "date and time"),
        ("cap 120", "billing interval"),
        ("cap 120,5 15", "120.5"),
        ("cap 120 7", "divide a day"),
        ("pulses 0.5", "whole pulses"),
        ("reading 1 kW", "14:15"),
        ("reading 1 14:15 x", "too many"),
        ("12.5", "unknown command"),
        ("reading " + "1" * 200, "too long"),
        ("reading 1\xff", "garbled"),
        ("commit", "no update"),
        ("data 0 00000000", "no update"),
        ("begin 4000000", "larger than a slot"),
    ],
)
def test_a_bad_line_is_explained_and_changes_nothing(board, line, reason):
    replies = board(*FILL[:2], line, FILL[2])
    assert replies[2].startswith("error")
    assert reason in replies[2]
    assert replies[3] == board(*FILL)[2]


def test_the_last_good_reading_bridges_three_missing_ones_but_not_four(board):
    replies = board(
        *FILL, "reading missing", "reading NaN", "reading missing", "reading missing", "reading 5"
    )
    repeated = board(*FILL, *["reading 30"] * 3)
    assert replies[3:6] == [f"{reply} held" for reply in repeated[3:]]
    assert replies[6:] == ["wait 3", "wait 2"]


def test_times_reveal_skipped_and_repeated_steps(board):
    start = ["reading 10 23:15", "reading 20 23:30:02", "reading 30 23:44:58"]
    assert board(*start, "reading 40 00:15")[-1] == board(*FILL, "reading missing", "reading 40")[-1]
    assert board(*start, "reading 40 06:00")[-1] == "wait 2"
    assert board(*start, "reading 40 23:45")[-1] == "error that step already has a reading"


def test_dates_reveal_a_pause_of_whole_days_and_a_wrong_one_shuts_nothing_out(board):
    start = ["reading 10 2024-02-28T23:30", "reading 20 23:45", "reading 30 2024-02-29T00:00"]
    assert board(*start) == board(*FILL)
    assert board(*start, "reading 40 2024-03-01T00:15")[-1] == "wait 2"
    assert board(*start, "reading 40 2024-02-28T22:00")[-1] == "error that step already has a reading"
    assert board("reading 1 2042-02-28T23:15", *start)[1:] == board(*FILL)


@pytest.mark.parametrize("time", ["1970-01-01T12:00Z", "2000-03-01T00:00+05:45", "2099-12-31T23:59:59-08:00"])
def test_dates_count_as_the_calendar_does(board, time):
    assert (
        fields(board(f"reading 1 {time}", "status")[1])["newest"] == f"{pd.Timestamp(time).timestamp():.0f}"
    )


def test_a_clock_change_is_no_gap(board):
    autumn = ["reading 10 02:30+02:00", "reading 20 02:45+02:00", "reading 30 02:00+01:00"]
    assert board(*autumn) == board(*FILL)


def test_a_time_of_day_model_asks_for_the_time_once(board):
    board(*update_lines(integer_blob(Shape(units=(12,), lags=2, time_of_day=True))))
    assert "needs the local time" in board("reading 1")[0]
    counted = board("reading 1 23:45", "reading 2")
    assert counted == board("reading 1 23:45", "reading 2 00:00")
    assert counted != board("reading 1 11:45", "reading 2")


def test_every_float_survives_the_text(board):
    # With a scale that is a power of two, this model returns its reading exactly.
    shape = Shape("rnn", (1,), lags=1)
    maps = [Affine(np.zeros((1, 1)), np.zeros(1))] * 4
    maps[2] = Affine(np.ones((1, 1)), np.zeros(1))
    signal = replace(SIGNAL, centre=0.0, half_range=2.0**46, lowest=-1e14, highest=1e14)
    board(*update_lines(pack(NodeModel(shape, signal, tuple(maps)))))

    rng = np.random.default_rng(0)
    powers = np.float32(10.0 ** np.arange(-20, 14))
    spread = rng.uniform(-1, 1, 3000) * 10 ** rng.uniform(-20, 14, 3000)
    values = np.float32([0, *powers, *np.nextafter(powers, np.float32(0)), *spread])
    replies = board(*(f"reading {value:.9g}" for value in values))
    np.testing.assert_array_equal(np.float32([reply.split()[1] for reply in replies]), values)
    assert board("reading -0.0", "reading .5", "reading 1200") == [
        "forecast 0",
        "forecast 0.5",
        "forecast 1200",
    ]


@pytest.mark.parametrize("seed", range(2))
def test_the_parser_survives_random_and_truncated_lines(board, seed):
    rng = np.random.default_rng(seed)
    valid = [*update_lines(BUILT_IN)[:3], "commit", "info", "help", "ping a", "clear", "reading missing"]
    valid += ["reading -12.5e-3 14:15:59-09:30", "reading 99999999999999999999e999 0:0z", "begin 99999996"]
    valid += [
        "reading 7 2099-12-31T23:59-23:59",
        "time 1970-01-01T00:00+23:59",
        "cap 1e1 60",
        "status",
        "pulses 1",
    ]
    lines = [line[:size].encode() for line in valid for size in range(len(line) + 1)]
    for _ in range(5000):
        line = bytearray(valid[rng.integers(len(valid))].encode())
        for at in rng.integers(len(line), size=rng.integers(3)):
            line[at : at + 1] = rng.choice(list(b"0123456789+-.:e "), 1 + rng.integers(2) * 12).tobytes()[::8]
        lines.append(bytes(line) if rng.random() < 0.9 else rng.bytes(rng.integers(400)))

    replies = board.type(b"\n".join([*lines, b"\x03cap off", b"clear", *map(str.encode, FILL), b""]))
    assert {reply.split()[0] for reply in replies} == {
        "ok",
        "error",
        "wait",
        "forecast",
        "info",
        "help",
        "pong",
        "status",
    }
    assert replies[-3:] == board(*FILL)
    assert board.running() == checksum(BUILT_IN)
