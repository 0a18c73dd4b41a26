"""Faults that users of other forecasters have reported."""

import json

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from gridcast.forecast.features.calendar import day_kinds
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.place import Place
from gridcast.jobs.backtest import backtest
from gridcast.jobs.forecasting import forecast_day
from gridcast_core.days import day_steps
from gridcast_core.errors import UserError
from tests.forecast.helpers import HOUR, assert_sound, building, error_kw, quick, site_in, split, trained


@pytest.mark.parametrize(
    ("start", "day", "hours"), [("2023-03-06", "2023-03-26", 23), ("2023-10-09", "2023-10-29", 25)]
)
def test_clock_changes(start, day, hours):
    table = building(30, start=start)
    table.loc[(table.index.date == pd.Timestamp(day).date()) & (table.index.hour == 2), "load_kw"] = np.nan
    model = trained(table.iloc[: 26 * 24])
    change = day_steps(pd.Timestamp(day).date(), "Europe/Berlin", HOUR)
    assert len(model.predict(table, table.loc[change])) == hours
    # On the Monday after it, work still starts at 8 by the clock.
    monday = model.predict(*split(table, change[-1].tz_localize(None) + HOUR))["q50"]
    assert monday.diff().idxmax().hour == 8


@pytest.mark.parametrize("start", ["2023-06-05 00:00", "2023-06-05 00:30"])
def test_a_zone_at_half_past(start):
    table = building(20, start=start, zone="Asia/Kolkata")
    past, ahead = split(table, "2023-06-22")
    assert (
        error_kw(trained(past, place=Place("IN"), days_off=["Sat", "sunday"]).predict(past, ahead), table) < 8
    )


def test_holidays_of_every_year_are_flagged():
    kinds = day_kinds(np.datetime64("2019-01-01"), 4 * 365, Place("DE"), quick())
    holidays = set((np.datetime64("2019-01-01") + np.flatnonzero(kinds.holiday)).astype(str))
    assert {"2019-04-19", "2020-04-10", "2021-04-02", "2022-04-15"} <= holidays  # Good Fridays
    assert "2022-04-14" not in holidays


@pytest.mark.parametrize("silent_days", [5, 200])
def test_a_silent_meter_gives_a_finite_wider_labelled_forecast(office, load_model, silent_days):
    past, ahead = split(office, "2023-08-23")
    silent = past.assign(load_kw=past["load_kw"].where(past.index < ahead.index[0] - silent_days * 24 * HOUR))
    normal, result = load_model.predict(past, ahead), load_model.forecast(silent, ahead)
    assert_sound(result.quantiles, ahead)
    assert error_kw(result.quantiles, office) < 25
    assert (result.quantiles.eval("q90 - q10") > normal.eval("q90 - q10")).mean() > 0.7
    assert "no usable reading" in result.notes[-1]


def test_a_stuck_meter_is_not_forecast_as_truth(office, tmp_path):
    stuck = office.copy()
    stuck.loc["2023-07-22":"2023-07-25", "load_kw"] = 250.0
    forecast = forecast_day(site_in(tmp_path), "2023-07-26", history=stuck)
    assert error_kw(forecast.quantiles["load_kw"], office) < 8


def test_multiplying_later_data_by_100_changes_nothing(office, tmp_path):
    history = office.assign(chiller_kw=office["load_kw"] / 3)
    tampered = history.copy()
    tampered.loc["2023-07-11 12:00":, ["load_kw", "pv_kw", "chiller_kw"]] *= 100
    tampered.loc["2023-07-13":] *= 100
    first, second = (
        forecast_day(site_in(tmp_path / name), "2023-07-12", "2023-07-11T12:00", table)
        for name, table in (("a", history), ("b", tampered))
    )
    assert_frame_equal(first.table, second.table, check_exact=True)
    np.testing.assert_array_equal(first.scenarios["load_kw"], second.scenarios["load_kw"])


def test_a_target_is_never_known_ahead(office):
    past, ahead = split(office, "2023-07-12")
    model = trained(past, "ghi_wm2", known_ahead=["ghi_wm2", "temp_c"])
    assert model.predict(past, ahead).equals(model.predict(past, ahead.assign(ghi_wm2=5000.0)))


def test_a_reloaded_tuned_model_agrees_with_the_backtest_and_keeps_its_band(office, tmp_path):
    site = site_in(tmp_path, targets={"Load_kW": {"model": "GRU", "units": [12, 6], "loss": "mse"}})
    tested = backtest(site, "load_kw", "2023-07-12", 3, history=office).forecasts
    forecast_day(site, "2023-07-12", history=office)
    saved = (tmp_path / "models/load_kw/model.json").read_text()
    reloaded = forecast_day(site, "2023-07-14", history=office).quantiles["load_kw"]
    assert (tmp_path / "models/load_kw/model.json").read_text() == saved
    assert json.loads(saved)["members"][0]["model"] == "gru"
    assert_frame_equal(reloaded, tested.loc["2023-07-14", ["q10", "q50", "q90"]], check_freq=False)
    assert (reloaded.diff(axis=1).iloc[:, 1:] > 0.5).all(axis=None)


def test_a_noon_issue_covers_all_of_tomorrow(office, load_model):
    past, ahead = split(office, "2023-08-01 12:00", 36)
    forecast = load_model.predict(past, ahead)
    assert_sound(forecast, ahead)
    assert error_kw(forecast.loc["2023-08-02"], office) < 4


def test_a_two_step_horizon(office):
    past, ahead = split(office, "2023-07-12 07:00", 2)
    model = trained(past, model="rbagcn", horizon_hours=2)
    assert error_kw(model.predict(past, ahead), office) < 8
    with pytest.raises(UserError, match=r"Raise forecast\.horizon_hours"):
        model.predict(*split(office, "2023-07-12"))


@pytest.mark.parametrize("place", [Place("DE", 52.5, 13.4), Place()])
def test_pv_is_never_negative_and_zero_at_night(office, place):
    standby = office.assign(pv_kw=office["pv_kw"] + np.random.default_rng(0).uniform(-0.2, 0.05, len(office)))
    past, ahead = split(standby, "2023-07-12")
    forecast = trained(past, "pv_kw", place=place).predict(past, ahead.assign(ghi_wm2=ahead["ghi_wm2"] + 30))
    assert (forecast >= 0).all(axis=None)
    assert (forecast.between_time("23:00", "03:00") == 0).all(axis=None)
    assert (forecast.between_time("08:00", "17:00") > 0).all(axis=None)


def test_hourly_radiation_is_a_mean_so_pv_is_not_shifted(office, pv_model):
    past, ahead = split(office, "2023-07-26")
    for weather in (ahead, ahead * np.nan):
        median = pv_model.predict(past, weather)["q50"]
        # In Berlin on this day the sun is highest at 13:13 summer time.
        assert np.average(median.index.hour + 0.5, weights=median) == pytest.approx(13 + 13 / 60, abs=0.15)


def test_damaged_and_newer_models_are_refused_clearly(load_model, tmp_path):
    load_model.save(tmp_path)
    weights, description = tmp_path / "weights.safetensors", tmp_path / "model.json"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\1\1\1")
    with pytest.raises(UserError, match=r"does not belong.*gridcast train"):
        Forecaster.load(tmp_path)
    description.write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="newer gridcast"):
        Forecaster.load(tmp_path)
