"""Steps, counters and several files: energy is conserved."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridcast_core.days import step_of
from gridcast_core.errors import UserError
from gridcast_datasets.reader import read_files, tidy
from gridcast_datasets.settings import DataSettings, ReadOptions
from gridcast_datasets.steps import to_step
from tests.datasets.helpers import AUTUMN, BERLIN, HOUR, QUARTER, SPRING, assert_same, load, read, rows

MINUTE = pd.Timedelta(minutes=1)


def kwh(column):
    return column.sum() * (step_of(column.index) / HOUR)


def quarters(header, values, start="2025-06-13"):
    series = pd.Series(values, pd.date_range(start, periods=len(values), freq=QUARTER))
    return f"time,{header}\n" + rows(series, lambda t, value: f"{t},{value}")


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.sampled_from([BERLIN, "Asia/Kolkata", "Asia/Kathmandu", "America/Santiago"]))
def test_any_step_in_any_zone_keeps_its_energy(minutes, zone):
    index = pd.date_range("2025-04-05", periods=120, freq=minutes * MINUTE, tz="UTC")
    energy = np.random.default_rng(minutes).uniform(1, 9, 120)
    found = tidy(pd.DataFrame({"load_kwh": energy}, index), zone).frame["load_kw"]
    step, first = step_of(found.index), found.index[0].tz_localize(None)
    assert kwh(found) == pytest.approx(energy.sum())
    assert HOUR % step == (first - first.normalize()) % step == pd.Timedelta(0)


@pytest.mark.parametrize("minutes", [5, 10, 60])
def test_changing_the_step_keeps_the_energy_across_a_clock_change(minutes):
    frame = load(AUTUMN).to_frame()
    assert kwh(to_step(frame, minutes * MINUTE)["load_kw"]) == pytest.approx(kwh(frame["load_kw"]))


def test_an_hour_with_a_missing_quarter_is_a_gap():
    frame = load().to_frame()[:8].assign(load_kw=[1, 2, 3, 6, 1, np.nan, 1, 1])
    assert to_step(frame, HOUR)["load_kw"].tolist() == pytest.approx([3, np.nan], nan_ok=True)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_rows_are_enough(tmp_path, count):
    truth = load(step=HOUR)[:count]
    frame = read(
        tmp_path, "timestamp,load_kw\n" + rows(truth, lambda t, kw: f"{t:%Y-%m-%d %H:%M},{kw}")
    ).frame
    assert_same(frame["load_kw"], truth)
    assert step_of(frame.index) == HOUR


def test_missing_rows_and_cells_are_gaps(tmp_path):
    text = quarters("load_kw", [1, "", "#DIV/0!", -9999, 5, 6, 7]).replace("2025-06-13 01:15:00,6\n", "")
    expected = [1, np.nan, np.nan, np.nan, 5, np.nan, 7]
    assert read(tmp_path, text).frame["load_kw"].tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("stamp", ["start", "end"])
def test_a_meter_that_changes_from_hours_to_quarters(tmp_path, stamp):
    hours, later = load(days=1, step=HOUR), load("2025-06-14", days=1)
    shift = int(stamp == "end")
    text = "time,kWh\n" + rows(hours, lambda t, kw: f"{(t + shift * HOUR).isoformat()},{kw}")
    text += rows(later, lambda t, kw: f"{(t + shift * QUARTER).isoformat()},{kw / 4}")
    found = read(tmp_path, text, stamp=stamp).frame["load_kw"]
    assert found.tolist() == pytest.approx([*hours.repeat(4), *later])


def test_an_hourly_column_beside_quarter_hour_prices(tmp_path):
    frame = read(tmp_path, quarters("load_kw,price", ["4,0.1", ",0.1", ",0.1", ",0.5"])).frame
    assert frame.to_dict("list") == {"load_kw": [4] * 4, "price": [0.1, 0.1, 0.1, 0.5]}


def test_drifting_stamps_become_regular(tmp_path):
    times = pd.Timestamp("2025-06-13 13:12:30") + pd.to_timedelta(np.arange(20) * 302, unit="s")
    found = read(tmp_path, "time,load_kw\n" + rows(pd.Series([2] + [4] * 19, times), "{},{}".format)).frame[
        "load_kw"
    ]
    assert step_of(found.index) == 5 * MINUTE
    assert found.tolist() == pytest.approx([2, (152 * 2 + 148 * 4) / 300] + [4] * 19)


@pytest.mark.parametrize(
    ("start", "naive_end"), [(SPRING, True), (AUTUMN, True), (SPRING, False), (AUTUMN, False)]
)
def test_both_styles_of_end_stamp_at_a_clock_change(tmp_path, start, naive_end):
    truth = load(start)[5:-5]
    text = "time,kW\n" + rows(
        truth, lambda t, kw: f"{(t.tz_localize(None) if naive_end else t) + QUARTER:%Y-%m-%d %H:%M},{kw}"
    )
    reading = read(tmp_path, text, **({} if naive_end else {"stamp": "end"}))
    assert_same(reading.frame["load_kw"], truth)
    assert any("clock change shows" in note for note in reading.notes) == naive_end


def test_a_night_of_zeros_still_shows_end_stamps(tmp_path):
    pv = load(SPRING, step=HOUR)[3:-3].where(lambda kw: kw.index.hour == 12, 0)
    text = "time,pv_kw\n" + rows(pv, lambda t, kw: f"{t.tz_localize(None) + HOUR},{kw}")
    assert_same(read(tmp_path, text).frame["pv_kw"], pv)


def test_a_doubled_hour_that_is_there_once_leaves_a_gap(tmp_path):
    truth = load(AUTUMN, step=HOUR)
    once = truth[~truth.index.tz_localize(None).duplicated()]
    reading = read(tmp_path, "time,kW\n" + rows(once, lambda t, kw: f"{t:%Y-%m-%d %H:%M},{kw}"))
    assert_same(reading.frame["load_kw"], once.reindex(truth.index))
    assert any("only once" in note for note in reading.notes)


RISE = np.tile([1.0, 2, 1.5, 3], 20)
COUNT = 5000 + np.append(0, RISE.cumsum())


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda count: count, lambda kw: kw),
        (lambda count: np.append(count[:41], count[41:] - count[40]), lambda kw: kw),
        (lambda count: np.append(count[:41], count[41:] - 3000), lambda kw: np.r_[kw[:40], np.nan, kw[41:]]),
        (lambda count: np.r_[count[:41], 0, count[42:]], lambda kw: np.r_[kw[:40], 6, 6, kw[42:]]),
        (lambda count: np.r_[count[:41], 9e6, count[42:]], lambda kw: np.r_[kw[:40], 6, 6, kw[42:]]),
        (lambda count: np.r_[count[:41], np.nan, count[42:]], lambda kw: np.r_[kw[:40], 6, 6, kw[42:]]),
    ],
    ids=["plain", "reset", "new meter", "stray zero", "stray peak", "missing reading"],
)
def test_counters(tmp_path, change, expected):
    found = read(tmp_path, quarters("Meter (kWh)", change(COUNT))).frame["load_kw"]
    np.testing.assert_allclose(found, expected(4 * RISE))


def test_a_counter_that_starts_anew_each_day(tmp_path):
    truth = load(step=HOUR)
    so_far = truth.groupby(truth.index.date).cumsum().shift(freq=HOUR)
    text = "time,Consumption today (kWh)\n" + rows(so_far, lambda t, total: f"{t.isoformat()},{total:.2f}")
    assert_same(read(tmp_path, text).frame["load_kw"], truth[1:])
    with pytest.raises(UserError, match="counter = true"):
        read(tmp_path, text.replace(" today", ""))


def test_a_register_at_rest_is_a_counter_like_its_neighbours(tmp_path):
    found = read(tmp_path, quarters("Import T1 kWh,Import T2 kWh", [f"{count},700" for count in COUNT])).frame
    np.testing.assert_allclose(found["load_kw"], 4 * RISE)


def test_irregular_counters_in_long_form(tmp_path):
    random, text = np.random.default_rng(0), "entity_id,state,last_changed\n"
    for sensor, rise in (("grid_import", 0.01), ("pv_production", 0.02)):
        times = pd.Timestamp("2025-06-13", tz="UTC") + pd.to_timedelta(
            random.exponential(200, 301).cumsum(), unit="s"
        )
        states = ["unavailable" if n == 9 else f"{900 + n * rise:.2f}" for n in range(301)]
        text += "".join(
            f"sensor.{sensor},{state},{time.isoformat()}\n" for state, time in zip(states, times, strict=True)
        )
    frame = read(tmp_path, text, unit="kWh").frame
    assert (kwh(frame["import_kw"]), kwh(frame["pv_kw"])) == pytest.approx((3, 6))


def test_registers_take_turns_but_a_missing_sub_meter_is_a_gap(tmp_path):
    turns = read(tmp_path, quarters("Usage day kW,Usage night kW", ["1,", ",2", "3,"])).frame
    assert turns["load_kw"].tolist() == [1, 2, 3]
    beside = read(tmp_path, quarters("A,B", ["1,1", ",2", "3,1"]), load=["A", "B"], unit="kW").frame
    assert beside["load_kw"].tolist() == pytest.approx([2, np.nan, 4], nan_ok=True)


def test_nem12(tmp_path):
    day = ",".join(["0.5", "1.5"] * 24)
    text = (
        f"100,NEM12,202507010900,A,B\n200,6001234567,E1,E1,E1,N1,7,kWh,30,\n300,20250613,{day},A,,,,\n900\n"
    )
    found = read(tmp_path, text, "Australia/Brisbane").frame["load_kw"]
    assert (found.index[0].isoformat(), found.tolist()) == ("2025-06-13T00:00:00+10:00", [1, 3] * 24)


def site_flows():
    demand = load()
    pv = (20 * np.sin((demand.index.hour - 6) / 12 * np.pi).to_numpy().clip(0)).round(2)
    battery = (demand - pv).clip(-8, 3)
    return pd.DataFrame({"load": demand, "pv": pv, "battery": battery, "grid": demand - pv - battery})


def test_load_is_derived_from_one_way_meters():
    flows = site_flows()
    meters = {
        "Netzbezug [kW]": flows["grid"].clip(lower=0),
        "Netzeinspeisung [kW]": -flows["grid"].clip(upper=0),
        "Battery charge (W)": -1000 * flows["battery"].clip(upper=0),
        "Battery discharge (W)": 1000 * flows["battery"].clip(lower=0),
        "PV (kW)": -flows["pv"].where(flows["pv"] > 0, 0),
    }
    assert_same(tidy(pd.DataFrame(meters), BERLIN).frame["load_kw"], flows["load"])


@pytest.mark.parametrize("role", ["grid", "battery"])
def test_a_flow_counted_the_wrong_way_round_is_refused(role):
    flows = site_flows()
    meters = flows.assign(**{role: -flows[role]}).drop(columns="load")
    with pytest.raises(UserError, match=f"{role}_kw reversed"):
        tidy(meters, BERLIN, ReadOptions(unit="kW"))
    assert_same(
        tidy(meters, BERLIN, ReadOptions(unit="kW", **{role: f"-{role}"})).frame["load_kw"], flows["load"]
    )


def test_without_a_generation_meter_the_surplus_stands_for_pv():
    frame = tidy(load()[:3].to_frame().assign(grid_kw=[5, -2, 0]).drop(columns="load_kw"), BERLIN).frame
    assert (frame["load_kw"].tolist(), frame["pv_kw"].tolist()) == ([5, 0, 0], [0, 2, 0])


def test_a_utilitys_consumption_is_its_supply():
    flows = site_flows()
    net = flows["load"] - flows["pv"]
    meters = pd.DataFrame(
        {"Consumption kW": net.clip(lower=0), "Export kW": -net.clip(upper=0), "PV kW": flows["pv"]}
    )
    assert_same(tidy(meters, BERLIN).frame["load_kw"], flows["load"])


def test_open_meteo_s_own_csv_keeps_one_offset_and_stamps_radiation_at_the_end(tmp_path):
    text = (
        "latitude,longitude,utc_offset_seconds,timezone\n52.5,13.4,3600,Europe/Berlin\n\n"
        "time,temperature_2m (°C),shortwave_radiation (W/m²)\n"
        "2025-06-13T10:00,20,500\n2025-06-13T11:00,21,600\n"
    )
    assert read(tmp_path, text).frame.loc["2025-06-13 11:00"].tolist() == [20, 600]


def read_site(folder, history, **files):
    for name, series in files.items():
        series.to_csv(folder / f"{name}.csv")
    return read_files(DataSettings.parse({"history": history}, folder / "site.toml").history, BERLIN)


def test_files_at_different_steps_meet_on_the_meters(tmp_path):
    meter, pv = load(AUTUMN).rename("grid_kw"), load(AUTUMN, step=5 * MINUTE).rename("pv_kw")
    price = load(AUTUMN, days=4, step=HOUR).rename("price_per_kwh")
    reading = read_site(tmp_path, ["prices.csv", "meter.csv", "pv.csv"], meter=meter, pv=pv, prices=price)
    assert kwh(reading.frame["load_kw"]) == pytest.approx(kwh(meter) + kwh(pv))
    assert reading.frame["price_per_kwh"].tolist() == price.repeat(4).tolist()
    assert_same(reading.finer["pv_kw"], pv)


def test_monthly_exports_continue_each_other(tmp_path):
    truth = load()
    reading = read_site(
        tmp_path, "meter_*.csv", meter_1=truth[:100].mask(np.arange(100) == 99, 0), meter_2=truth[90:]
    )
    assert_same(reading.frame["load_kw"], truth)
    assert "replaces 1 value" in reading.notes[0]


def test_two_meters_for_one_column_are_not_mixed(tmp_path):
    with pytest.raises(UserError, match="both give load_kw"):
        read_site(tmp_path, ["a.csv", "b.csv"], a=load(), b=2 * load())


def test_one_exports_clock_change_settles_the_stamps_of_the_others(tmp_path):
    truth = load(AUTUMN).rename("kW")
    ends = truth.set_axis((truth.index.tz_localize(None) + QUARTER).rename("time"))
    assert_same(read_site(tmp_path, "m*.csv", m1=ends[:50], m2=ends[50:]).frame["load_kw"], truth)
