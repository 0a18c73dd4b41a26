"""Any quantiles, their tails, long leads, the weather forecast's error and the site's limits."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import t as student

from gridcast import UserError, backtest, explain, forecast_day
from gridcast.forecast.postprocess.scenarios import joint_scenarios
from gridcast.forecast.quantiles import typical_scores
from tests.forecast.helpers import WEATHER, building, error_kw, site_in, split, trained


def width(forecast):
    return forecast["q90"] - forecast["q10"]


def test_typical_scores_are_students():
    levels = [0.001, 0.1, 0.4, 0.5, 0.95]
    np.testing.assert_allclose(
        typical_scores(levels), student.ppf(levels, 4) / student.ppf(0.9, 4), atol=1e-7
    )


def test_a_quantile_is_the_same_whatever_else_is_asked(office, load_model):
    given = split(office, "2023-08-01")
    many = load_model.predict(*given, np.arange(1, 100) / 100)
    assert (np.diff(many) >= 0).all()
    assert_frame_equal(many[["q10", "q50", "q90"]], load_model.predict(*given))
    assert_frame_equal(many[["q5", "q99"]], load_model.predict(*given, [0.99, 0.05]), rtol=0.003)
    assert list(load_model.predict(*given, 0.975)) == ["q97.5"]


@pytest.mark.parametrize("levels", [[5, 95], [0], [], ["high"], [float("nan")]])
def test_a_wrong_level_is_named(office, load_model, levels):
    with pytest.raises(UserError, match="quantiles"):
        load_model.predict(*split(office, "2023-08-01"), levels)


def test_tails_follow_the_sites_own_errors():
    table = building(300)[["load_kw", "temp_c"]]
    rng = np.random.default_rng(3)
    table["load_kw"] += 25 * rng.exponential(size=len(table)) * (rng.random(len(table)) < 0.08)  # rare peaks
    model = trained(table.iloc[: 250 * 24], known_ahead=["temp_c"], epochs=4, epoch_batches=20)
    given = (split(table, day) for day in pd.date_range("2024-02-12", periods=40))
    forecast = pd.concat(model.predict(*each, [0.01, 0.95, 0.99], "observed") for each in given)
    above = forecast.lt(table["load_kw"][forecast.index], axis=0).mean()
    assert above.tolist() == pytest.approx([0.99, 0.05, 0.01], abs=0.017)


def test_commands_write_the_sites_quantiles_without_training_again(office, tmp_path):
    forecast_day(site_in(tmp_path), "2023-07-12", history=office)
    saved = (tmp_path / "models/load_kw/model.json").stat().st_mtime_ns
    site = site_in(tmp_path, quantiles=[0.05, 0.99])
    table = forecast_day(site, "2023-07-12", history=office).quantiles["pv_kw"]
    assert list(table) == ["q5", "q10", "q50", "q90", "q99"]
    assert (tmp_path / "models/load_kw/model.json").stat().st_mtime_ns == saved

    result = backtest(site, "load_kw", "2023-07-12", 2, history=office, quantiles="0.25")
    error = result.forecasts["actual"] - result.forecasts["q25"]
    assert result.metrics.loc["ann", "pinball"] == pytest.approx(np.maximum(error / 4, -error * 3 / 4).mean())
    assert result.metrics.loc["ann", "above_q25"] == (error > 0).mean()


def test_a_forecast_on_known_ahead_columns_runs_five_weeks_in_a_growing_band(office, load_model):
    past, ahead = split(office, "2023-07-24", 35 * 24)
    forecast = load_model.predict(past, ahead, weather="observed")
    assert error_kw(forecast, office) < 5
    by_week = width(forecast).to_numpy().reshape(5, -1).mean(axis=1)
    assert by_week[0] < by_week[1] < by_week[4]
    with pytest.raises(UserError, match="known-ahead columns"):
        trained(past, known_ahead=[]).predict(past, ahead)


def test_the_weather_forecasts_error_is_in_the_band_by_default(office, pv_model):
    foretold = (office[list(WEATHER)] + office[list(WEATHER)].shift(24)) / 2

    def held(weather):
        given = (split(office, day) for day in pd.date_range("2023-07-25", periods=35))
        forecast = pd.concat(
            pv_model.predict(past, foretold.loc[ahead.index], **weather) for past, ahead in given
        )
        return (
            office["pv_kw"][forecast.index]
            .between(forecast["q10"], forecast["q90"])[office["ghi_wm2"] > 20]
            .mean()
        )

    assert held({"weather": "observed"}) < 0.4
    assert 0.7 < held({}) < 0.92
    assert 0.7 < held({"weather": foretold}) < 0.92


def test_earlier_weather_forecasts_are_used_or_refused_but_never_ignored(office, pv_model):
    past, ahead = split(office, "2023-07-26")
    exact = office[["ghi_wm2"]]
    expected = pv_model.predict(past, ahead, weather=exact)
    assert width(expected).mean() < 0.5 * width(pv_model.predict(past, ahead)).mean()
    for same in (exact["ghi_wm2"], exact.reset_index(), exact.tz_convert("UTC")):
        assert_frame_equal(pv_model.predict(past, ahead, weather=same), expected)
    for wrong, message in (
        (exact.tz_localize(None), "no time zone"),
        (pd.concat([exact] * 2), "several rows"),
    ):
        with pytest.raises(UserError, match=message):
            pv_model.predict(past, ahead, weather=wrong)


def test_a_forecast_is_explained_whatever_quantiles_were_asked_for(office, tmp_path):
    result = explain(site_in(tmp_path, quantiles=[0.05, 0.99]), history=office[["load_kw"]])
    np.testing.assert_allclose(result.attribution.day.sum(axis=1), result.forecast["q50"])


def test_a_sites_earlier_weather_forecasts_size_the_band_and_the_scenarios(office, tmp_path):
    history, weather, site = office.loc[:"2023-08-09"], office[list(WEATHER)], site_in(tmp_path)
    times = {"day": "2023-08-10", "issued_at": "2023-08-10T00:00"}
    typical, perfect = (
        forecast_day(site, history=history, future=future, **times)
        for future in (weather.loc["2023-08-10":], weather)
    )
    band_kwh = width(typical.quantiles["pv_kw"]).sum()
    assert width(perfect.quantiles["pv_kw"]).sum() < 0.4 * band_kwh
    # Errors that were independent from hour to hour would leave the day's energy in a third of the band.
    assert np.ptp(np.quantile(typical.scenarios["pv_kw"].sum(axis=1), [0.1, 0.9])) > 0.7 * band_kwh


def test_nothing_goes_far_beyond_the_sites_record(office, load_model):
    past, ahead = split(office, "2023-08-01")
    prediction = load_model.forecast(past, ahead * np.nan, [0.999])
    prediction.errors.error[pd.to_datetime(prediction.errors.clock_s, unit="s").day == 30] = 20
    paths = joint_scenarios({"load_kw": prediction}, 20)["load_kw"]
    assert max(paths.max(), prediction.quantiles["q99.9"].max()) < 1.3 * past["load_kw"].max()
