"""Made-up values in the shapes of utilities' and home systems' exports. No flow of power is lost."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gridcast.inputs import load_inputs
from gridcast.site import Site
from gridcast_core.days import step_of
from gridcast_core.errors import UserError
from tests.datasets.helpers import AUTUMN, BERLIN, HOUR, QUARTER, SPRING, assert_same, load, read, rows

CHICAGO = "America/Chicago"


def export(name):
    return (Path(__file__).parent / "exports" / f"{name}.csv").read_text()


def kwh(column):
    return column.sum() * (step_of(column.index) / HOUR)


def plain(series):
    return rows(series, lambda t, kw: f"{t:%F %R},{kw}")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("run_together_headers", {}),
        ("run_together_headers", {"unit": "kWh"}),
        ("dutch_long", {"unit": "kWh"}),
        ("dutch_registers", {"unit": "kWh"}),
        ("unlabelled_blocks", {"grid_import": "block 2", "grid_export": "block 1"}),
        ("unlabelled_blocks", {"grid": "block 3"}),
    ],
)
def test_both_directions_are_found(tmp_path, name, options):
    """Each of three days draws 0.5 kWh in 20 hours, and feeds in 2 kWh in 4."""
    frame = read(tmp_path, export(name), **options).frame
    assert (kwh(frame["load_kw"]), kwh(frame["pv_kw"])) == pytest.approx((30, 24))
    assert frame.index[0] == pd.Timestamp("2025-05-13", tz=BERLIN)


@pytest.mark.parametrize("header", ["consumptionKWh,feedInKWh", "ImportKWH,ExportKWH", "usagekwh,exportkwh"])
def test_a_unit_that_is_run_together_with_its_header(tmp_path, header):
    net = load(step=HOUR) - 5
    text = f"Time,{header}\n" + rows(net, lambda t, kw: f"{t:%F %R},{max(kw, 0)},{max(-kw, 0)}")
    frame = read(tmp_path, text).frame
    assert_same(frame["load_kw"] - frame["pv_kw"], net)


def test_blocks_without_labels_are_offered_with_their_ranges(tmp_path):
    with pytest.raises(UserError, match=r"'block 1' \(-2 to 0\), 'block 2' \(0 to 0.5\), 'block 3'"):
        read(tmp_path, export("unlabelled_blocks"))


@pytest.mark.parametrize(("header", "options"), [("Usage kWh,Qq kWh", {}), ("Usage,Qq", {"unit": "kWh"})])
def test_a_feed_in_under_an_unknown_word_is_asked_about(tmp_path, header, options):
    net = load(step=HOUR) - 5
    text = f"Time,{header}\n" + rows(net, lambda t, kw: f"{t:%F %R},{max(kw, 0)},{max(-kw, 0)}")
    with pytest.raises(UserError, match=r"'Qq.*grid_export"):
        read(tmp_path, text, **options)
    frame = read(tmp_path, text, grid_export="Qq", **options).frame
    assert_same(frame["load_kw"] - frame["pv_kw"], net)


def test_a_files_only_meter_is_not_the_load_if_it_says_what_it_is(tmp_path):
    assert list(read(tmp_path, "Time,Solar\n" + plain(load()), unit="kW").frame) == ["pv_kw"]


def test_a_sub_meter_is_set_aside_aloud(tmp_path):
    parsed = read(
        tmp_path, "timestamp,load_kw,Lift (W)\n" + rows(load(), lambda t, kw: f"{t},{kw},{kw * 100}")
    )
    assert any("Not counted" in note and "'Lift (W)'" in note for note in parsed.notes)


@pytest.mark.parametrize(
    ("header", "per_kw"), [("wallbox_kw", 1), ("Wallbox (W)", 1000), ("Wallbox kWh", 0.25)]
)
def test_a_devices_meter_beside_a_derived_load(header, per_kw):
    van = {"name": "van", "max_kw": 11, "arrive": "18:00", "depart": "07:00", "energy_kwh": 9}
    site = Site.parse({"timezone": BERLIN, "ev": [van | {"metered_as": header}]}, "test")
    meters = pd.DataFrame({"grid_kw": load() + 3 - 1, "pv_kw": 1.0, header: 3.0 * per_kw})
    assert_same(load_inputs(site, meters).history["load_kw"], load())


def test_the_finer_of_two_columns_gives_the_peak(tmp_path):
    found = read(tmp_path, export("hourly_beside_quarter_hourly"), CHICAGO).frame["load_kw"]
    assert (kwh(found), found.max(), f"{found.idxmax():%R}") == (150, 10, "18:15")


def test_a_finer_column_with_another_total_is_asked_about(tmp_path):
    text = rows(load(), lambda t, kw: f"{t:%F %R},{'' if t.minute else 50},{kw}")
    with pytest.raises(UserError, match="could each be load_kw"):
        read(tmp_path, "Time,Hourly usage (kWh),Usage 15min (kWh)\n" + text)


def test_the_autumn_change_written_on_the_old_clock(tmp_path):
    found = read(tmp_path, export("texas_autumn_hour"), CHICAGO).frame["load_kw"]
    assert (found.count(), len(found), kwh(found)) == (292, 292, 288 * 0.25 + 4 * 0.5)
    assert found["2024-11-03 07:00Z":"2024-11-03 08:00Z"].tolist() == [2, 2, 2, 2, 1]


def test_the_spring_change_written_on_the_old_clock(tmp_path):
    found = read(tmp_path, export("stray_row_in_skipped_hour"), CHICAGO).frame["load_kw"]
    assert (found.count(), len(found), kwh(found)) == (284, 284, 148)
    assert found.groupby(found.index.date).idxmax().dt.hour.tolist() == [18, 18, 18]


def test_a_skipped_hour_that_is_filled_in_is_asked_about_unless_autumn_shows_the_clock(tmp_path):
    filler = "".join(f"2025-03-30 02:{minute:02},7\n" for minute in (0, 15, 30, 45))
    spring = "Start,kW\n" + plain(load(SPRING)[:104]) + filler + plain(load(SPRING)[104:])
    with pytest.raises(UserError, match=f'clock = "{BERLIN}"'):
        read(tmp_path, spring)
    assert_same(read(tmp_path, spring, clock=BERLIN).frame["load_kw"], load(SPRING))
    both = read(tmp_path, spring + plain(load(AUTUMN))).frame["load_kw"]
    assert_same(both.dropna(), pd.concat([load(SPRING), load(AUTUMN)]))


@pytest.mark.parametrize(
    ("header", "label", "column", "factor"),
    [
        ("Read Value", "Active Import Interval (kW)", "load_kw", 1),
        ("Wert", "Einspeisung [kWh]", "export_kw", 4),
        ("USAGE_KWH", "Surplus Generation", "export_kw", 4),
        ("PV (kW)", "Grid", "pv_kw", 1),
    ],
)
def test_a_label_with_one_value_states_the_role_and_unit(tmp_path, header, label, column, factor):
    text = f"Time,Type,{header}\n" + rows(load(), lambda t, kw: f"{t:%F %R},{label},{kw}")
    assert_same(read(tmp_path, text).frame[column], factor * load())


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("MTU (CET/CEST),Day-ahead Price [EUR/MWh],Currency,BZN|FI", "{},{},EUR"),
        ("MTU (CET/CEST),Area,Sequence,Day-ahead Price (EUR/MWh)", "{},BZN|FI,Without Sequence,{}"),
    ],
)
@pytest.mark.parametrize("count", [1, 72])
def test_a_bar_within_a_name_is_no_separator(tmp_path, header, line, count):
    truth = load(step=HOUR)[:count]
    text = rows(truth, lambda t, price: line.format(f"{t:%d.%m.%Y %R} - {t + HOUR:%d.%m.%Y %R}", price))
    assert_same(read(tmp_path, f"{header}\n{text}").frame["price_per_kwh"], truth / 1000)


def prices(header, cell):
    return f"timestamp,load_kw,{header}\n" + rows(load()[:4], lambda t, kw: f"{t:%F %R},{kw},{cell}")


@pytest.mark.parametrize(
    ("header", "cell", "zone", "price"),
    [
        ("Price (Rp/kWh)", "1445", "Asia/Jakarta", 1445),
        ("Preis (Rp./kWh)", "27.5", "Europe/Zurich", 0.275),
        ("Price (sen/kWh)", "36.5", "Asia/Kuala_Lumpur", 0.365),
        ("Price (paise/kWh)", "750", "Asia/Kolkata", 7.5),
        ("Price (GBp/kWh)", "24", "Europe/London", 0.24),
        ("Price (KRW/kWh)", "150", "Asia/Seoul", 150),
        ("Price (R$/MWh)", "250", "America/Sao_Paulo", 0.25),
        ("Price (per kWh)", "0.3", BERLIN, 0.3),
        *(("price_per_kwh", cell, BERLIN, 22) for cell in ("¥22", "22円", "₹ 22", "Rp22", "RM 22", "22 zł")),
        *(("price_per_kwh", cell, BERLIN, 0.22) for cell in ("22p", "22¢", "22 ct", "22c")),
        ("Price (p/kWh)", "22p", BERLIN, 0.22),
    ],
)
def test_money(tmp_path, header, cell, zone, price):
    assert read(tmp_path, prices(header, cell), zone).frame["price_per_kwh"].tolist() == pytest.approx(
        [price] * 4
    )


@pytest.mark.parametrize("money", ["Rp", "fils", "baisa", "tetri"])
def test_money_that_may_be_a_part_of_a_currency_is_asked_about(tmp_path, money):
    text = prices(f"Price ({money}/kWh)", 23)
    with pytest.raises(UserError, match="a currency or a part of one"):
        read(tmp_path, text)
    assert read(tmp_path, text, unit="ct/kWh").frame["price_per_kwh"].iloc[0] == pytest.approx(0.23)
    assert read(tmp_path, text, unit="per kWh").frame["price_per_kwh"].iloc[0] == 23


@pytest.mark.parametrize("unit", ["kW", "kWh"])
@pytest.mark.parametrize(("day", "stamped_at_end"), [("2025-06-13", False), ("2026-06-13", True)])
@pytest.mark.parametrize("raw_hours", [1, 24])
def test_home_assistants_statistics_before_its_raw_states(tmp_path, day, stamped_at_end, unit, raw_hours):
    """Three days of hourly statistics, and then a sensor that reports 2 kW every 70 seconds."""
    truth = load(day, step=HOUR)
    seconds = np.arange(0.5, 3600 * raw_hours, 70)
    raw = pd.Series(2.0, truth.index[-1] + HOUR + pd.to_timedelta(seconds, unit="s"))
    hourly = truth.cumsum() if unit == "kWh" else truth
    states = pd.concat(
        [
            hourly.shift(int(stamped_at_end), freq=HOUR),
            truth.sum() + raw * seconds / 3600 if unit == "kWh" else raw,
        ]
    )
    text = rows(states.tz_convert("UTC"), lambda t, state: f"sensor.load,{state},{t:%FT%T.%f}Z")
    found = read(tmp_path, "entity_id,state,last_changed\n" + text, unit=unit).frame["load_kw"]
    assert found.notna().all()
    by_hour = found.resample("h").mean()
    assert_same(by_hour[truth.index[1] : truth.index[-1]], truth[1:])
    assert by_hour[truth.index[-1] + HOUR] == pytest.approx(2, rel=0.02)


def nem12(*records):
    return "\n".join(["100,NEM12,202507010900,A,B", *records, "900", ""])


def channel(suffix, kwh, days, quality="A"):
    head = f"200,6001234567,E1E2B1,{suffix},{suffix},N1,7,kWh,30,"
    return "\n".join([head, *(f"300,202506{day},{','.join([str(kwh)] * 48)},{quality},,,," for day in days)])


def test_nem12_intervals_flagged_as_null_are_gaps(tmp_path):
    text = nem12(channel("E1", 0.5, [13], "V"), "400,1,10,A,,", "400,11,12,N,,", "400,13,48,S14,76,")
    found = read(tmp_path, text, "Australia/Brisbane").frame["load_kw"]
    assert found.tolist() == pytest.approx([1] * 10 + [np.nan] * 2 + [1] * 36, nan_ok=True)


@pytest.mark.parametrize(
    ("channels", "daily_kw"),
    [
        ([("E1", 0.5, [13, 14, 15]), ("E2", 1, [14])], [1, 3, 1]),
        ([("E1", 0.5, [13, 14, 15]), ("E2", 1, [13, 15])], [3, 1, 3]),
        ([("E1", 0.5, [13, 14, 15]), ("B1", 1, [15])], [1, 1, 1]),
        ([("E1", 0.5, [13, 15]), ("E2", 1, [13, 14, 15])], [3, np.nan, 3]),
    ],
)
def test_a_nem12_channel_on_only_some_days(tmp_path, channels, daily_kw):
    found = read(tmp_path, nem12(*(channel(*each) for each in channels)), "Australia/Brisbane").frame
    assert found["load_kw"].tolist() == pytest.approx(np.repeat(daily_kw, 48), nan_ok=True)


@pytest.mark.parametrize(
    ("zone", "clock", "first"),
    [
        ("Australia/Perth", "+08:00", "2025-06-13T00:00:00+08:00"),
        ("Australia/Perth", None, "2025-06-13T00:00:00+08:00"),
        ("Australia/Perth", "+10:00", "2025-06-12T22:00:00+08:00"),
        ("Australia/Adelaide", None, "2025-06-12T23:30:00+09:30"),
    ],
)
def test_nem12_keeps_its_markets_time_unless_told_otherwise(tmp_path, zone, clock, first):
    frame = read(tmp_path, nem12(channel("E1", 1, [13])), zone, clock=clock).frame
    assert (frame.index[0].isoformat(), step_of(frame.index)) == (first, 2 * QUARTER)
