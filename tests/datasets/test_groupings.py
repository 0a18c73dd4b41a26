"""Rows in sections and blocks, and what may or may not be concluded from their order."""

from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gridcast_core.errors import UserError
from gridcast_datasets.reader import read_table
from tests.datasets.helpers import AUTUMN, BERLIN, HOUR, QUARTER, SPRING, assert_same, load, read, rows


def days(series):
    return list(series.groupby(series.index.date))


def plain(series):
    return rows(series, lambda t, kw: f"{t:%F %R},{kw}")


def by_its_end(t, kw):
    return f"{t:%F},{t + QUARTER:%R},{kw}"


@pytest.mark.parametrize(("day_order", "row_order"), [(1, 1), (-1, 1), (1, -1), (-1, -1)])
@pytest.mark.parametrize("line", [by_its_end, lambda t, kw: f"{t:%F,%R},{kw}"], ids=["ends", "starts"])
def test_midnight_belongs_to_the_end_of_the_day_that_it_stands_at(tmp_path, line, day_order, row_order):
    text = "".join(rows(day[::row_order], line) for _, day in days(load())[::day_order])
    assert_same(read(tmp_path, "Date,Time,kW\n" + text).frame["load_kw"], load())


def test_a_row_for_each_day_and_register_whose_last_column_is_midnight(tmp_path):
    truth = load(step=HOUR)
    text = f"Date,Type,{','.join(f'{hour % 24:02}:00' for hour in range(1, 25))}\n" + "".join(
        f"{date},{register},{','.join(map(str, day * share))}\n"
        for date, day in days(truth)
        for register, share in (("AI", 1), ("RI", 0.5))
    )
    assert_same(read(tmp_path, text, load="AI", unit="kWh").frame["load_kw"], truth)
    with pytest.raises(UserError, match="'value' holds the series 'AI', 'RI'"):
        read(tmp_path, text, load="value")


def test_24_00_shows_end_stamps_in_an_export_that_stops_at_noon(tmp_path):
    text = "Date,Time,kW\n" + rows(load()[:-48], by_its_end).replace(",00:00", ",24:00")
    assert_same(read(tmp_path, text).frame["load_kw"], load()[:-48])


@pytest.mark.parametrize("start", [SPRING, AUTUMN])
def test_hours_that_run_to_23_00_or_25_00_when_the_clock_changes(tmp_path, start):
    truth = load(start, step=HOUR)
    lines = [f"{date},{hour:02}:00,{kw}\n" for date, day in days(truth) for hour, kw in enumerate(day, 1)]
    assert_same(read(tmp_path, "fecha,hora,kWh\n" + "".join(lines)).frame["load_kw"], truth)


def test_times_of_day_on_a_spreadsheets_first_day(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Date", "Time", "kW"])
    for time, kw in load().items():
        book.active.append([time.date(), datetime(1900, 1, 1, time.hour, time.minute), kw])
    book.save(tmp_path / "meter.xlsx")
    assert_same(read_table(tmp_path / "meter.xlsx", BERLIN).frame["load_kw"], load())


BLOCKS = {
    "a date above its times": lambda date, day: f"{date},\n" + rows(day, lambda t, kw: f"{t:%R},{kw}"),
    "a total below each day": lambda date, day: plain(day) + f"Summe {date:%d.%m.%Y},999\n",
    "a remark below each day": lambda date, day: plain(day) + "Status,checked\n",
    "a page for each day": lambda date, day: plain(day) + f"\nAfter {date:%A}\nTime,kW\n",
}


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_for_each_day(tmp_path, block):
    text = "Time,kW\n" + "".join(BLOCKS[block](*day) for day in days(load(AUTUMN)))
    assert_same(read(tmp_path, text).frame["load_kw"], load(AUTUMN))


@pytest.mark.parametrize("heading", ["{0}\nTime,kW\n", "{0} time,{0} kW\n"], ids=["caption", "header"])
def test_a_section_for_each_register(tmp_path, heading):
    truth = load(AUTUMN)
    text = "".join(
        heading.format(name) + plain(day * share)
        for _, day in days(truth)
        for name, share in (("Consumption", 1), ("Solar", 0.5))
    )
    frame = read(tmp_path, text).frame
    assert_same(frame["load_kw"], truth)
    assert_same(frame["pv_kw"], truth / 2)


@pytest.mark.parametrize(
    ("first", "second"), [("Load kW", "Load kWh"), ("Load kW,PV kW", "PV kW,Load kW")], ids=["unit", "order"]
)
def test_joined_exports_with_other_headers_are_refused(tmp_path, first, second):
    def table(header, series):
        return f"Time,{header}\n" + rows(series, lambda t, kw: f"{t:%F %R},{kw}" + ",0" * header.count(","))

    with pytest.raises(UserError, match="line 262: another table begins"):
        read(tmp_path, table(first, load()[:260]) + table(second, load()[260:]))


def test_logs_side_by_side_must_share_their_times(tmp_path):
    def logs(lag):
        return "Time,Load kW,Time,PV kW\n" + rows(load(), lambda t, kw: f"{t:%F %R},{kw},{t + lag:%F %R},1")

    assert_same(read(tmp_path, logs(0 * HOUR)).frame["load_kw"], load())
    assert_same(read(tmp_path, logs(HOUR), time="Time", ignore="PV").frame["load_kw"], load())
    with pytest.raises(UserError, match="separate logs"):
        read(tmp_path, logs(HOUR))


@pytest.mark.parametrize("time", ["timestamp", "time"])
def test_a_tidy_day_from_one_o_clock_is_not_taken_for_end_stamps(tmp_path, time):
    truth = load(step=HOUR)[1:25]
    assert_same(read(tmp_path, f"{time},load_kw\n" + plain(truth)).frame["load_kw"], truth)


@pytest.mark.parametrize("name", ["import", "export", "feed_in", "grid", "sell"])
def test_a_tidy_files_price_may_have_a_flows_name(tmp_path, name):
    text = f"timestamp,load_kw,{name}\n2025-06-13 00:00,0,-0.1\n2025-06-13 01:00,0,0.2\n"
    assert read(tmp_path, text).frame.to_dict("list") == {"load_kw": [0, 0], name: [-0.1, 0.2]}


@pytest.mark.parametrize(
    ("header", "name", "price"),
    [("Buy (EUR/kWh)", "buy_eur_kwh", 40), ("spot_per_mwh", "spot_per_mwh", 0.04), ("Solar", "solar", 40)],
)
def test_a_price_that_the_site_file_names_keeps_its_name(tmp_path, header, name, price):
    (path := tmp_path / "outlook.csv").write_text(f"timestamp,load_kw,{header}\n2025-06-13 00:00,2,40\n")
    assert read_table(path, BERLIN, wanted=[header]).frame.to_dict("list") == {"load_kw": [2], name: [price]}


def test_emissions_per_kwh_are_no_price(tmp_path):
    frame = read(tmp_path, "time,load_kw,Intensity (gCO2/kWh)\n2025-06-13 00:00,2,210\n").frame
    assert frame.to_dict("list") == {"load_kw": [2], "intensity_gco2_kwh": [210]}


def test_the_unit_of_a_figure_in_the_title_is_not_that_of_the_rows(tmp_path):
    with pytest.raises(UserError, match="has no unit"):
        read(tmp_path, "Annual energy (kWh): 52000\nTime,Load\n" + plain(load()))


def test_many_thousands_beside_hundreds_are_no_decimals(tmp_path):
    watts = (load() * 100).round()
    text = "Time;PV (W);Load (W)\n" + rows(watts, lambda t, w: f"{t:%F %R};{w:,.0f};{w + 1000:,.0f}")
    frame = read(tmp_path, text).frame
    assert_same(frame["pv_kw"], watts / 1000)
    assert_same(frame["load_kw"], watts / 1000 + 1)


def test_a_grid_column_that_is_never_negative_beside_an_export_is_the_import(tmp_path):
    text = "Time,Grid kW,Feed-in kW,PV kW\n2025-06-13 11:00,2,0,1\n2025-06-13 12:00,0,4,9\n"
    assert read(tmp_path, text).frame["load_kw"].tolist() == [3, 5]


def test_flows_that_are_empty_while_idle_add_up(tmp_path):
    def line(t, kw):
        return f"{t:%F %R},{kw - 1 if 6 < t.hour < 18 else kw},{1 if 6 < t.hour < 18 else ''},"

    text = "Time,A kW,B kW,C kW\n" + rows(load(), line)
    assert_same(read(tmp_path, text, load=["A", "B", "C"]).frame["load_kw"], load())


def test_an_inverters_silence_is_zero_only_where_it_is_nightly(tmp_path):
    index = load(days=5).index
    pv = pd.Series(np.sin((index.hour + index.minute / 60 - 6) / 12 * np.pi), index).round(3).clip(lower=0)
    lit = pv[pv > 0]
    assert_same(read(tmp_path, "time,pv_kw\n" + plain(lit)).frame["pv_kw"], pv[lit.index[0] : lit.index[-1]])
    lost = pv.mask((index.day == 14) & (pv > 0))
    assert_same(read(tmp_path, "time,pv_kw\n" + plain(lost.dropna())).frame["pv_kw"], lost)


@pytest.mark.parametrize("options", [{}, {"load": "Active energy"}])
def test_a_meter_beside_returned_energy_is_the_import(tmp_path, options):
    net = load(step=HOUR) - 5
    text = "Time,Active energy kWh,Returned energy kWh\n" + rows(
        net, lambda t, kw: f"{t:%F %R},{max(kw, 0)},{max(-kw, 0)}"
    )
    frame = read(tmp_path, text, **options).frame
    assert_same(frame["load_kw"], net.clip(lower=0))
    assert_same(frame["pv_kw"], -net.clip(upper=0))


def test_a_net_counter_runs_backwards_while_the_site_exports(tmp_path):
    truth = load(step=HOUR)
    pv = pd.Series(np.where((truth.index.hour > 8) & (truth.index.hour < 17), 12.0, 0), truth.index)
    counts = pd.DataFrame({"Net (kWh)": truth - pv, "Solar (kWh)": pv}).cumsum().shift(freq=HOUR) + 9000
    assert_same(read(tmp_path, counts.to_csv()).frame["load_kw"], truth[1:])


@pytest.mark.parametrize(
    ("minutes", "start", "repeats"), [(7, "00:00", 7), (25, "00:00", 5), (60, "10:10", 6)]
)
def test_a_short_table_at_an_odd_step_keeps_each_value(tmp_path, minutes, start, repeats):
    prices = pd.Series(
        [0.1, -0.5, 0.3], pd.date_range(f"2025-06-13 {start}", periods=3, freq=f"{minutes}min")
    )
    found = read(tmp_path, "timestamp,price_per_kwh\n" + plain(prices)).frame["price_per_kwh"]
    assert found.tolist() == prices.repeat(repeats).tolist()
    assert f"{found.index[0]:%R}" == start
