from datetime import date

import numpy as np
import pytest

from gridcast_datasets.demo import LATITUDE, LONGITUDE, TIMEZONE, simulate_office
from gridcast_datasets.quality import screen, summarise
from gridcast_datasets.reader import tidy
from gridcast_datasets.solar import pv_from_weather
from tests.datasets.helpers import HOUR


@pytest.fixture(scope="module")
def office():
    return simulate_office(date(2025, 5, 1), date(2025, 6, 29))


def changed(frame, column, rows, value):
    frame = frame.copy()
    frame.iloc[rows, frame.columns.get_loc(column)] = value
    return frame


def test_a_sound_history_is_left_as_it_is(office):
    clean, findings = screen(office, LATITUDE, LONGITUDE, office.index[-1] + HOUR)
    assert findings == []
    assert clean.equals(office)


@pytest.mark.parametrize(
    ("column", "first", "stop", "value", "kind"),
    [
        ("load_kw", 100, 103, np.nan, "gap"),
        ("load_kw", 100, 130, 57.3, "stuck"),
        ("load_kw", 1000, 1440, 0, "stuck"),
        ("load_kw", 100, 101, 6553.5, "spike"),
        ("load_kw", 100, 104, 1e9, "spike"),
        ("load_kw", 100, 101, -80, "spike"),
        ("pv_kw", 108, 132, 41.0, "stuck"),
        ("pv_kw", 108, 228, 0, "stuck"),
        ("temp_c", 100, 101, 850, "spike"),
    ],
)
def test_a_bad_stretch_is_found_and_only_it_is_left_out(office, column, first, stop, value, kind):
    clean, findings = screen(changed(office, column, slice(first, stop), value), LATITUDE, LONGITUDE)
    assert [(f.column, f.kind, f.start, f.end) for f in findings] == [
        (column, kind, office.index[first], office.index[stop - 1] + HOUR)
    ]
    assert clean.equals(changed(office, column, slice(first, stop), np.nan))


@pytest.mark.parametrize("hours", [1, 5])
def test_a_real_peak_of_three_times_the_usual_stays(office, hours):
    peaked = changed(
        office, "load_kw", slice(300, 300 + hours), 3 * office["load_kw"].max() + np.arange(hours)
    )
    assert screen(peaked)[0].equals(peaked)


@pytest.mark.parametrize(
    "habit", [lambda kw: (kw / 50).round(), lambda kw: 0 * kw + 10], ids=["coarse", "flat"]
)
def test_a_meter_that_repeats_itself_by_habit_is_not_stuck(office, habit):
    assert screen(office.assign(load_kw=habit(office["load_kw"])))[1] == []


@pytest.mark.parametrize(("hours", "way"), [(1, "behind"), (-4, "ahead of")])
def test_pv_in_the_wrong_zone_is_off_the_sun(office, hours, way):
    [finding] = screen(office[["pv_kw"]].shift(hours, freq=HOUR), LATITUDE, LONGITUDE)[1]
    assert finding.kind == "sun" and way in finding.message
    assert int(finding.message.split()[3]) == pytest.approx(60 * abs(hours), abs=15)


def test_an_array_that_faces_west_is_not(office):
    west = pv_from_weather(office, LATITUDE, LONGITUDE, 100, tilt=35, azimuth=270)["q50"]
    assert screen(west.to_frame("pv_kw"), LATITUDE, LONGITUDE)[1] == []


def test_days_without_a_surplus_are_no_fault_where_only_the_grid_is_metered(office):
    grid_kw = office["load_kw"] - 2 * changed(office, "pv_kw", slice(96, 240), 0)["pv_kw"]
    history = tidy(grid_kw.to_frame("grid_kw"), TIMEZONE).frame
    assert screen(history, LATITUDE, LONGITUDE)[0].equals(history)


def test_a_history_that_ends_long_before_the_issue_time(office):
    [finding] = screen(office[["load_kw"]], issued_at=office.index[-1] + 241 * HOUR)[1]
    assert finding.kind == "stale" and "10.0 days before" in finding.message


def test_many_findings_are_summarised(office):
    lines = summarise(screen(changed(office, "load_kw", slice(10, 210, 10), np.nan))[1])
    assert len(lines) == 4 and "17 earlier" in lines[-1] and "17 h" in lines[-1]


def test_a_new_array_yields_what_pvwatts_would():
    """By hand: 1,566 kWh/m² a year, 8% more at this tilt, less 17% in the system and 3% to heat."""
    year = simulate_office(date(2025, 1, 1), date(2025, 12, 31))
    forecast = pv_from_weather(year, LATITUDE, LONGITUDE, 1, tilt=30, azimuth=180)
    assert forecast["q50"].sum() == pytest.approx(1566 * 1.08 * 0.83 * 0.97, rel=0.04)
    assert (forecast[year["ghi_wm2"] == 0] == 0).all(axis=None)
    assert (np.diff(forecast, axis=1) >= 0).all() and forecast.min(axis=None) == 0


def test_a_new_array_without_a_weather_forecast_has_a_wider_band(office):
    known, blind = (
        pv_from_weather(ahead, LATITUDE, LONGITUDE, 10, 30, 180) for ahead in (office, office[[]])
    )
    assert (blind["q90"] - blind["q10"]).sum() > 1.3 * (known["q90"] - known["q10"]).sum()
    assert (blind.between_time("22:00", "04:00") == 0).all(axis=None)


def test_an_east_array_peaks_before_a_west_one(office):
    east, west = (pv_from_weather(office, LATITUDE, LONGITUDE, 10, 45, way)["q50"] for way in (90, 270))
    assert (
        east.groupby(office.index.hour).mean().idxmax() < 12 < west.groupby(office.index.hour).mean().idxmax()
    )


def test_a_shutdown_at_the_level_of_every_night_is_not_stuck(office):
    resting = office.assign(load_kw=office["load_kw"].where(office.index.hour > 6, 12.5))
    assert screen(changed(resting, "load_kw", slice(500, 700), 12.5))[1] == []
    assert [f.kind for f in screen(changed(resting, "load_kw", slice(500, 700), 40))[1]] == ["stuck"]


def test_an_array_under_snow_is_no_fault(office):
    snowed = changed(
        changed(office, "pv_kw", slice(108, 228), 0), "temp_c", slice(108, 228), -np.arange(120) / 20
    )
    assert screen(snowed, LATITUDE, LONGITUDE)[1] == []
