"""Real portals' exports, against totals that were worked out from the files without gridcast."""

import pandas as pd
import pytest

from gridcast.jobs.reading import read
from gridcast_core.days import step_of
from gridcast_core.errors import UserError
from tests.datasets.helpers import BERLIN

pytestmark = pytest.mark.real_data


@pytest.fixture
def export(data_folder):
    return lambda name, zone=BERLIN, **options: read(data_folder / "exports" / f"{name}.csv", zone, **options)


@pytest.mark.parametrize(
    ("name", "zone", "options", "steps", "first", "kwh"),
    [
        ("aew_end_labelled_dst", "Europe/Zurich", {}, 5860, "2019-09-30 23:45", 23028.75),
        (
            "ucsd_newest_first_dst",
            "America/Los_Angeles",
            {"load": "RealPower", "unit": "kW", "stamp": "end"},
            *(5860, "2019-09-30 23:45", 182582.25),
        ),
        ("lastgang_split_date_time", BERLIN, {}, 5860, "2021-10-01 00:00", 632702.0),
        ("lastgang_weather_spring_dst", BERLIN, {}, 5852, "2022-02-28 23:45", 1641570),
        ("greenbutton_peco_hourly_dst", "America/New_York", {}, 1465, "2013-10-01 00:00", 998.79),
        ("homewizard_counters_15min", "Europe/Amsterdam", {}, 2879, "2022-09-01 00:00", 1356.43),
        (
            "homeassistant_history_energy",
            "Europe/Amsterdam",
            {"load": "state", "unit": "kWh"},
            *(124, "2024-10-01 07:45", 8913.052 - 8902.746),
        ),
    ],
)
def test_energy(export, name, zone, options, steps, first, kwh):
    history = export(name, zone, **options)
    assert (len(history.frame), history.frame.index[0]) == (steps, pd.Timestamp(first, tz=zone))
    assert history.summary.loc["load_kw", "kwh"] == pytest.approx(kwh, abs=0.01)
    assert [finding.kind for finding in history.findings].count("gap") == name.startswith("greenbutton")


@pytest.mark.parametrize(("name", "count", "mean"), [("hourly", 2207, 0.064784), ("15min", 2980, 0.157727)])
def test_prices(export, name, count, mean):
    prices = export(f"entsoe_de_lu_{name}_dst").frame["price_per_kwh"]
    assert (len(prices), prices.count(), prices.mean()) == (count, count, pytest.approx(mean, abs=1e-6))


def test_registers_in_long_form(export, data_folder):
    rows = pd.read_csv(data_folder / "exports" / "fluvius_15min.csv", sep=";", decimal=",")
    sums = rows.groupby(rows["Register"].str.split().str[0])["Volume"].sum()
    kwh = export("fluvius_15min").summary["kwh"]
    assert (kwh["load_kw"], kwh["export_kw"]) == pytest.approx((sums["Afname"], sums["Injectie"]))


def test_a_row_a_day(export, data_folder):
    cells = pd.read_csv(data_folder / "exports" / "enel_wide_15min.csv", sep=";", decimal=",", index_col=0)
    assert export("enel_wide_15min", unit="kWh").frame["load_kw"].tolist() == pytest.approx(
        4 * cells.dropna(axis=1).to_numpy().ravel()
    )


def test_inverter_portals_give_five_minutes(export):
    sma = export("sma_tripower_5min", pv="Metering.TotWhOut")
    assert sma.summary.loc["pv_kw", "kwh"] == pytest.approx(42120.829 - 41919.016)
    senec = export("senec_5min").frame
    assert step_of(sma.frame.index) == step_of(senec.index) == pd.Timedelta(minutes=5)
    assert senec["load_kw"].notna().all() and senec["load_kw"].iloc[0] == pytest.approx(0.433594)


def test_nem12(export, data_folder):
    records = (data_folder / "exports" / "nem12_month_solar.csv").read_text().split("\n200,")[2].splitlines()
    imported = sum(
        float(cell) for line in records if line.startswith("300") for cell in line.split(",")[2:290]
    )
    assert export("nem12_month_solar", "Australia/Sydney").summary.loc["load_kw", "kwh"] == pytest.approx(
        imported
    )


def test_interleaved_inverters_are_kept_apart(export, data_folder):
    rows = pd.read_csv(data_folder / "exports" / "opencem_inverter_log.csv")
    found = export(
        "opencem_inverter_log", "Asia/Shanghai", load="outsumw 2", unit="W", other_columns=False
    ).frame
    assert found["load_kw"].mean() == pytest.approx(
        rows.query("inverter == 2")["outsumw"].mean() / 1000, rel=0.03
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("solaredge_daily", "too coarse"),
        ("enel_wide_15min", "--unit"),
        ("homeassistant_history_energy", "--unit"),
        ("ucsd_newest_first_dst", "--load"),
        ("opencem_inverter_log", "--load"),
    ],
)
def test_what_a_file_does_not_say_is_asked(export, name, cause):
    with pytest.raises(UserError, match=cause):
        export(name, "America/Los_Angeles")
