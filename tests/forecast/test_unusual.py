"""Curtailment, snow, an absence and a shutdown are not learnt as normal. All histories are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast import Site, backtest, forecast_day
from tests.forecast.helpers import error_kw, site_in, split, trained

AWAY = [{"start": "2025-07-28", "end": "2025-08-10"}]


def case(name):
    table = pd.read_csv(Path(__file__).parent / "cases" / f"{name}.csv.gz", index_col=0)
    return table.set_index(pd.to_datetime(table.index, utc=True).tz_convert("Europe/Berlin"))


def daily_kwh(history, target, start, days, **forecast):
    settings = {"model": "ann", "epochs": 3, "epoch_batches": 12, **forecast}
    site = Site.parse(
        {"timezone": "Europe/Berlin", "latitude": 50, "longitude": 9, "forecast": settings}, "test"
    )
    table = backtest(site, target, start, days, history=history).forecasts
    return table["q50"].groupby(table.index.strftime("%m-%d")).sum()


@pytest.mark.parametrize("dropped", [[], ["curtailed_kw"]])
def test_curtailed_pv_is_forecast_at_what_it_could_make(dropped):
    # PV is 0.008 times the irradiance, but was held to the load around 23 sunny noons.
    history = case("curtailed_pv_history").drop(columns=dropped)
    assert daily_kwh(history, "pv_kw", "2025-06-10", 3).tolist() == approx([65.7, 65.9, 66.3], rel=0.04)


def test_snow_is_followed_while_it_lies_and_forgotten_when_it_melts():
    # PV is 0.01 times the irradiance, but nothing from 10 to 17 February.
    history, clear_days = case("snow_on_pv"), approx([27.7, 25.1, 21.9], rel=0.05)
    trained_before = daily_kwh(history, "pv_kw", "2025-02-07", 15)
    assert trained_before["02-11":"02-17"].max() < 0.5
    assert trained_before["02-19":].tolist() == clear_days
    assert daily_kwh(history, "pv_kw", "2025-02-17", 1).item() < 0.5
    assert daily_kwh(history, "pv_kw", "2025-02-19", 3).tolist() == clear_days


def test_a_homes_closure_is_its_base_load_and_no_weekend():
    # The home uses 12 kWh on weekdays, 18 at weekends and 4.8 when nobody is in.
    used = daily_kwh(case("household_holiday"), "load_kw", "2025-07-25", 24, closures=AWAY)
    assert used["07-28"] < 6
    assert used["07-29":"08-10"].tolist() == approx([4.8] * 13, abs=0.3)
    assert used["08-11":].tolist() == approx([12] * 5 + [18] * 2, rel=0.05)


def test_an_undeclared_absence_is_followed_and_then_forgotten():
    history = case("household_holiday")
    used = daily_kwh(history, "load_kw", "2025-08-01", 17)
    assert used[:"08-10"].tolist() == approx([4.8] * 10, abs=0.5)
    assert used["08-12":].tolist() == approx([12] * 4 + [18] * 2, rel=0.05)
    assert daily_kwh(history, "load_kw", "2025-08-16", 2).tolist() == approx([18, 18], rel=0.05)


def test_a_shutdown_at_a_constant_load_is_no_stuck_meter(office, tmp_path):
    history = office[["load_kw"]].assign(load_kw=office.eval("load_kw - 2 * temp_c"))
    history.loc["2023-07-24":"2023-08-12", "load_kw"] = 2.0
    during = forecast_day(site_in(tmp_path), "2023-08-10", history=history)
    np.testing.assert_allclose(during.quantiles["load_kw"]["q50"], 2, atol=0.1)
    assert any("chance of going on" in note for note in during.notes)
    after = forecast_day(site_in(tmp_path), "2023-08-15", history=history)
    assert error_kw(after.quantiles["load_kw"], history) < 3


def test_a_weekly_closing_day_and_a_lasting_vacancy_are_normal(office):
    table = office.assign(load_kw=office.eval("load_kw - 2 * temp_c"))
    shut_early_in_the_week = table.assign(load_kw=table["load_kw"].mask(table.index.day_of_week < 2, 40))
    vacant = table.assign(load_kw=table["load_kw"].mask(table.index >= "2023-07-03", 40))
    for history in (shut_early_in_the_week, vacant):
        past, ahead = split(history, "2023-08-29")
        result = trained(past, epochs=6, epoch_batches=20).forecast(past, ahead)
        assert not result.notes
        assert error_kw(result.quantiles, history) < 8


def test_a_weekends_usual_small_rise_does_not_end_a_shutdown(office, tmp_path):
    index = office.index
    is_day, is_working = (index.hour >= 8) & (index.hour < 18), index.day_of_week < 5
    is_working &= index < "2023-07-31"
    load_kw = 10 + is_day * np.where(is_working, 90, 10) + np.random.default_rng(0).normal(0, 0.2, len(index))
    second_monday = forecast_day(site_in(tmp_path), "2023-08-07", history=office[[]].assign(load_kw=load_kw))
    assert second_monday.quantiles["load_kw"]["q50"].max() < 25


@pytest.mark.parametrize("code", [-9999, 99999])
def test_a_meters_error_code_changes_no_forecast(office, code):
    past, ahead = split(office, "2023-08-29")
    spoilt, gappy = (
        past.assign(load_kw=past["load_kw"].mask(past.index == past.index[-5], x)) for x in (code, np.nan)
    )
    pd.testing.assert_frame_equal(*(trained(each).predict(each, ahead) for each in (spoilt, gappy)))
