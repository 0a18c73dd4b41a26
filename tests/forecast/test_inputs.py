"""Features: what they may know, and what they let a model learn."""

import numpy as np
import pandas as pd
import pytest
import torch
from pvlib.solarposition import get_solarposition

from gridcast.forecast.features.batch import encode
from gridcast.forecast.features.calendar import day_kinds
from gridcast.forecast.features.imputation import find_donors, impute
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.trend import trend_of
from gridcast.forecast.place import Place
from gridcast_core.errors import UserError
from gridcast_datasets.sun import sun_height
from tests.forecast.helpers import BERLIN, HOUR, WEATHER, building, error_kw, quick, split, trained


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("load_kw", {"frif": True, "impute": True}),
        ("load_kw", {"window_hours": 30}),
        ("load_kw", {"inputs": "window", "frif": True}),
        ("load_kw", {"trend_target": True}),
        ("load_kw", {"horizon_hours": 2}),
        ("pv_kw", {}),
    ],
)
def test_no_training_sample_sees_past_its_issue_time(target, options):
    rng = np.random.default_rng(1)
    table = building(30, minutes=15, start="2023-10-05")
    table = table.mask(rng.random(table.shape) < 0.03)
    spec = FeatureSpec.fit(table.iloc[: 11 * 96], target, quick(**options), BERLIN, WEATHER)
    repeated_hour = 24 * 96 + np.array([9, 12, 14])
    for row in [*rng.integers(12 * 96, 27 * 96, 3), *repeated_hour]:
        tampered = table.copy()
        tampered.iloc[row:, :2] = rng.uniform(0, 1e4, (len(table) - row, 2))
        parts = []
        for readings in (table, tampered):
            line = SeriesTimeline(spec, [readings], table.index[0], table.index[-1])
            parts.append(encode(line, np.array([line.row(table.index[row])]), spec.horizon)[0])
        for name in ("inputs", "detail", "base", "spread"):
            assert torch.equal(getattr(parts[0], name), getattr(parts[1], name)), name
        assert not torch.equal(parts[0].target, parts[1].target)


def test_training_and_its_scales_know_nothing_of_the_validation_period(office):
    data = TrainingData(office, "load_kw", quick(), BERLIN, WEATHER)
    first = data.samples
    tampered = office.copy()
    tampered.loc[data.validation_start :, "load_kw"] *= 100
    second = TrainingData(tampered, "load_kw", quick(), BERLIN, WEATHER).samples
    assert first.spec == second.spec
    assert torch.equal(first.train.inputs, second.train.inputs)
    assert torch.equal(first.train.target * first.train.weight, second.train.target * second.train.weight)


def test_weather_is_used(office, load_model):
    past, ahead = split(office, "2023-07-26")
    warmer = load_model.predict(past, ahead + np.array([5, 0])) - load_model.predict(past, ahead)
    assert warmer["q50"].mean() == pytest.approx(10, abs=2.5)


@pytest.mark.parametrize(("model", "lacking"), [("load_model", "temp_c"), ("pv_model", "ghi_wm2")])
def test_missing_weather_widens_the_band(office, request, model, lacking):
    past, ahead = split(office, "2023-07-26")
    forecasts = (
        request.getfixturevalue(model).predict(past, known, weather="observed")
        for known in (ahead, ahead.assign(**{lacking: np.nan}))
    )
    with_it, without = (forecast.eval("q90 - q10").mean() for forecast in forecasts)
    assert without > 2 * with_it


def test_a_closure_is_forecast_as_a_day_off(office):
    past, ahead = split(office, "2023-07-12")
    usual, shut = (trained(past, closures=days).predict(past, ahead)["q50"] for days in ([], "2023-07-12"))
    assert (usual - shut).between_time("09:00", "16:00").mean() == pytest.approx(60, abs=12)


def test_an_event_is_learnt_from_earlier_ones(office):
    days = pd.date_range("2023-06-08", "2023-07-28", freq="5D").strftime("%Y-%m-%d")
    events = [{"name": "Concert", "start": f"{day}T19:00", "end": f"{day}T23:00"} for day in days]
    table = office.copy()
    for day in days:
        table.loc[f"{day} 19:00" : f"{day} 22:00", "load_kw"] += 50
    past, ahead = split(table, days[-1])
    model = trained(past, events=events, epochs=6, epoch_batches=20)
    assert "event_concert" in model.nodes
    assert error_kw(model.predict(past, ahead).between_time("19:00", "22:00"), table) < 12


def test_the_sensor_that_tells_most_becomes_a_node_and_prices_do_not(office):
    rng = np.random.default_rng(0)
    orders = rng.normal(0, 10, len(office) // 24 + 1).repeat(24)
    table = office.assign(load_kw=office["load_kw"] + orders[:-24], voltage_v=rng.normal(230, 1, len(office)))
    table = table.assign(orders=orders[24:], price_per_kwh=orders[24:])
    nodes = TrainingData(table, "load_kw", quick(max_sensors=1), BERLIN, WEATHER).samples.nodes
    assert set(nodes) & set(table) == {*WEATHER, "orders"}


def test_a_column_named_like_a_node_is_a_node_of_its_own(office):
    nodes = TrainingData(
        office.rename(columns={"temp_c": "sun"}), "pv_kw", quick(), BERLIN, ["sun"]
    ).samples.nodes
    assert {"sun", "sun_column"} <= set(nodes)


def test_features_are_chosen_by_name(office):
    assert trained(office, features=["Temp_C", "calendar"]).nodes == ("calendar", "temp_c")
    with pytest.raises(UserError, match=r"'humidity'.*Choose from: recent_readings"):
        trained(office, features=["humidity"])


def test_imputed_values_are_real_readings_from_similar_times(office):
    load = office["load_kw"]
    gappy = load.mask((load.index.day == 19) & (load.index.month == 7))
    result = impute(gappy, find_donors(load.iloc[: 40 * 24], seed=0))
    assert result[gappy.notna()].equals(load[gappy.notna()])
    assert result[gappy.isna()].isin(load.iloc[: 40 * 24]).all()
    assert (result - load)[gappy.isna()].abs().mean() < 0.7 * (load - load.mean())[gappy.isna()].abs().mean()


def test_mstl_finds_the_trend_under_daily_and_weekly_cycles(office):
    hours = np.arange(len(office))
    series = pd.Series(
        hours / 100 + 5 * np.sin(hours * np.pi / 12) + 3 * np.cos(hours * np.pi / 84), office.index
    )
    np.testing.assert_allclose(trend_of(series), hours / 100, atol=0.1)


def test_the_sun_agrees_with_the_solar_position_algorithm():
    times = pd.date_range("2024-01-01", periods=1000, freq=9 * HOUR, tz="Australia/Sydney")
    exact = get_solarposition(times, -33.9, 151.2)["elevation"]
    np.testing.assert_allclose(np.degrees(np.arcsin(sun_height(times, -33.9, 151.2))), exact, atol=0.8)


def test_regions_bridges_and_weekends_follow_the_country():
    hesse = day_kinds(np.datetime64("2023-06-08"), 2, Place("de-he"), quick())  # Corpus Christi, a Thursday
    assert (hesse.holiday.tolist(), hesse.bridge.tolist()) == ([True, False], [False, True])
    assert day_kinds(np.datetime64("2023-06-09"), 3, Place("SA"), quick()).off.tolist() == [True, True, False]
    with pytest.raises(UserError, match="country is 'Atlantis'"):
        day_kinds(np.datetime64("2023-06-08"), 2, Place("Atlantis"), quick())


@pytest.mark.parametrize(
    ("country", "day", "off"),
    [
        ("CN", "2023-10-07", False),  # a Saturday worked for the Golden Week
        ("HU", "2024-08-03", False),
        ("DE-Augsburg", "2023-08-08", True),  # the Peace Festival
        ("GB", "2023-04-10", True),  # Easter Monday
        ("CH", "2023-04-07", True),  # Good Friday
        ("AU", "2023-06-12", True),  # the King's Birthday
    ],
)
def test_worked_weekends_cities_and_federal_countries(country, day, off):
    assert day_kinds(np.datetime64(day), 1, Place(country), quick()).off.tolist() == [off]
