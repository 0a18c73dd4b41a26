"""What is in doubt is asked, and what is broken is refused with its cause."""

import gzip

import numpy as np
import pandas as pd
import pytest

from gridcast_core.errors import UserError
from gridcast_datasets.reader import read_table
from gridcast_datasets.reader.cells import files
from tests.datasets.helpers import BERLIN, assert_same, load, read, rows

CLEAN = "timestamp,load_kw\n" + rows(load(), lambda t, kw: f"{t:%Y-%m-%d %H:%M},{kw}")
LINES = CLEAN.splitlines()


def with_line(number, line):
    return "\n".join([*LINES[: number - 1], line, *LINES[number:]]) + "\n"


BROKEN = {
    "empty": (b"", "is empty"),
    "blank": ("\n \n", "is empty"),
    "header alone": ("timestamp,load_kw\n", "no rows"),
    "binary": (np.random.default_rng(0).bytes(5000), "binary"),
    "zeros": (bytes(5000), "binary"),
    "web page": ("<!DOCTYPE html>\n<p>Please sign in</p>", "HTML"),
    "prose": ("Dear customer,\nyour export will follow.\n", "has a date"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-200], "cut short"),
    "cut workbook": (b"PK\x03\x04" + bytes(99), "cut short"),
    "cut parquet": (b"PAR1" + bytes(99), "cut short"),
    "cut line": (CLEAN[:-12], "line 289: the file is truncated"),
    "open quote": (with_line(280, '2025-06-15 21:30,"4'), "line 280: a quotation mark"),
    "slip in a number": (with_line(9, "2025-06-13 01:45,1O"), "line 9: '1O' in 'load_kw' is not a number"),
    "infinity": (with_line(9, "2025-06-13 01:45,inf"), "line 9: 'inf'"),
    "split number": (with_line(9, "2025-06-13 01:45,4,5"), "line 9: this line has more values"),
    "daily totals": ("Time,Energy (Wh)\n13.06.2025,5\n14.06.2025,7\n15.06.2025,6\n", "too coarse"),
    "no numbers": ("time,state\n2025-06-13 00:00,on\n", "holds numbers"),
    "share for load": (CLEAN.replace("load_kw", "Load (%)"), "does not fit"),
    "months swapped by a spreadsheet": (
        "time,kW\n2025-11-06 23:00,1\n2025-12-06 00:00,1\n13/06/2025 00:00,1\n14/06/2025 00:00,1\n",
        "swapped day and month",
    ),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, case):
    content, cause = BROKEN[case]
    with pytest.raises(UserError, match=f"^export.csv.*{cause}"):
        read(tmp_path, content, **({"load": "Load"} if case == "share for load" else {}))


ODD_ROWS = {
    "9999-12-31 23:45,4": "the time '9999-12-31 23:45'",
    "1970-01-01 00:00,4": "the time '1970",
    "2052-06-13 01:45,4": "the time '2052",
    "2025-06-31 01:45,4": "'2025-06-31 01:45' is not a date",
    ",4": "it has values but no time",
    "2025-06-13 01:30,99": "lines 8 and 9 are both for 2025-06-13 01:30",
}


@pytest.mark.parametrize("row", ODD_ROWS)
def test_an_odd_row_is_a_gap_in_a_long_file_and_refuses_a_short_one(tmp_path, row):
    parsed = read(tmp_path, text := with_line(9, row))
    lost = [6, 7] if row.endswith("99") else [7]
    assert_same(parsed.frame["load_kw"], load().mask(np.isin(np.arange(288), lost)))
    assert any(ODD_ROWS[row] in note for note in parsed.notes)
    with pytest.raises(UserError, match=ODD_ROWS[row]) as refusal:
        read(tmp_path, "\n".join(text.splitlines()[:25]) + "\n")
    assert "delete" not in str(refusal.value).lower()


def test_a_word_among_the_numbers_is_a_gap(tmp_path):
    found = read(tmp_path, with_line(9, "2025-06-13 01:45,Fehler")).frame["load_kw"]
    assert_same(found, load().mask(np.arange(288) == 7))


def test_an_hour_that_repeats_under_the_wrong_zone_is_no_odd_row(tmp_path):
    text = "time,kW\n" + rows(load("2025-10-20", days=9), lambda t, kw: f"{t:%F %R},{kw}")
    with pytest.raises(UserError, match="check the site's time zone"):
        read(tmp_path, text, "UTC")


@pytest.mark.parametrize(
    ("filler", "count", "cause"),
    [
        ("\n", 50_000_000, "lines are empty"),
        ("\r", 50_000_000, "lines are empty"),
        (",\n", 40_000_000, "too large"),
    ],
)
def test_a_small_archive_of_endless_empty_lines_is_refused(tmp_path, filler, count, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, gzip.compress((CLEAN + filler * count).encode(), 4))


def test_the_empty_rows_that_a_spreadsheet_saves_do_no_harm(tmp_path):
    assert_same(read(tmp_path, CLEAN + ",\n" * 2**20).frame["load_kw"], load())


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_oversized_file_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(files, "LARGEST_BYTES", 4000)
    with pytest.raises(UserError, match="too large"):
        read(tmp_path, pack(CLEAN.encode()))


@pytest.mark.parametrize(("name", "cause"), [("absent.csv", "no such file"), ("", "cannot be read")])
def test_a_path_that_is_no_file(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        read_table(tmp_path / name, BERLIN)


QUESTIONS = {
    "unit": ("time,load\n2025-06-13 00:00,2\n2025-06-13 00:15,1\n", {"unit": "kWh"}, "2025-06-13 00:00", 8),
    "day_first": (
        "time,kW\n03/04/2025 00:00,2\n03/04/2025 00:15,1\n",
        {"day_first": False},
        "2025-03-04 00:00",
        2,
    ),
    "decimal": (
        "time;W\n2025-06-13 00:00;1.023\n2025-06-13 00:15;987\n",
        {"decimal": ","},
        "2025-06-13 00:00",
        1.023,
    ),
    "clock": (
        "time,kW\n2025-03-30 01:00,2\n2025-03-30 02:00,1\n2025-03-30 03:00,1\n",
        {"clock": "utc"},
        "2025-03-30 03:00",
        2,
    ),
    "load": ("time,Usage kW,Demand kW\n2025-06-13 00:00,2,3\n", {"load": "demand"}, "2025-06-13 00:00", 3),
    "counter": (
        "time,kWh\n" + "".join(f"2025-06-13 {hour:02}:00,{5 + 2 * hour}\n" for hour in range(12)),
        {"counter": True},
        "2025-06-13 00:00",
        2,
    ),
    "grid": (
        "time,Net kW,CHP kW\n2025-06-13 00:00,2,3\n",
        {"grid": "Net kW", "other_generation": "CHP"},
        "2025-06-13 00:00",
        5,
    ),
}


@pytest.mark.parametrize("option", QUESTIONS)
def test_doubt_is_asked_about_and_the_answer_settles_it(tmp_path, option):
    text, answer, first, kw = QUESTIONS[option]
    with pytest.raises(UserError, match=f"{option} = "):
        read(tmp_path, text)
    found = read(tmp_path, text, **answer).frame["load_kw"]
    assert (found.index[0], found.iloc[0]) == (pd.Timestamp(first, tz=BERLIN), pytest.approx(kw))


def test_days_that_follow_each_other_settle_the_order_of_day_and_month(tmp_path):
    text = "time,kW\n" + rows(load("2025-02-03"), lambda t, kw: f"{t:%m/%d/%Y %H:%M},{kw}")
    assert read(tmp_path, text).frame.index[0] == pd.Timestamp("2025-02-03", tz=BERLIN)


def test_a_misspelt_header_gets_a_suggestion(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'load_kw'"):
        read(tmp_path, CLEAN, load="laod_kw")


def test_a_sub_meter_is_not_taken_for_the_load(tmp_path):
    assert (
        "load_kw" not in read(tmp_path, "time,Chiller load (kW),Feeder 2 (kW)\n2025-06-13 00:00,2,9\n").frame
    )


def test_what_is_produced_all_night_is_not_taken_for_pv(tmp_path):
    body = rows(load(), lambda t, kw: f"{t.isoformat()},{kw},{kw / 2}")
    assert "pv_kw" not in read(tmp_path, "timestamp,load_kw,production_line_kw\n" + body).frame
    with pytest.raises(UserError, match="does not rest at night"):
        read(tmp_path, "timestamp,load_kw,Generation (kW)\n" + body)
