"""Calibration, scenarios and the measures that judge them."""

import numpy as np
import pandas as pd
import pytest

from gridcast.forecast.metrics import measure
from gridcast.forecast.postprocess.residuals import Residuals
from gridcast.forecast.postprocess.scenarios import Prediction, joint_scenarios
from tests.forecast.helpers import error_kw, split, trained


def coverage(model, table, days):
    forecasts = pd.concat(model.predict(*split(table, day), weather="observed") for day in days)
    return table["load_kw"].loc[forecasts.index].between(forecasts["q10"], forecasts["q90"]).mean()


def test_the_band_holds_four_fifths_also_after_the_noise_grows(office, load_model):
    days = pd.date_range("2023-08-18", periods=14)
    noisy = office.copy()
    noisy.loc["2023-07-24":, "load_kw"] += np.random.default_rng(1).normal(
        0, 8, len(noisy.loc["2023-07-24":])
    )
    assert coverage(load_model, office, days) == pytest.approx(0.8, abs=0.07)
    assert coverage(load_model, noisy, days) == pytest.approx(0.8, abs=0.07)


@pytest.mark.parametrize("factor", [0.5, 1.3, 3])
def test_a_lasting_jump_in_load_is_followed_within_days(office, load_model, factor):
    jumped = office.assign(load_kw=office["load_kw"] * np.where(office.index >= "2023-07-25", factor, 1))
    forecast = pd.concat(load_model.predict(*split(jumped, day)) for day in ("2023-07-27", "2023-08-02"))
    actual, unchanged = (table["load_kw"].loc[forecast.index].mean() for table in (jumped, office))
    assert abs(forecast["q50"].mean() - actual) < 0.3 * abs(unchanged - actual)
    assert forecast["q90"].mean() < 1.7 * actual


def test_two_weeks_give_a_sensible_labelled_forecast(office):
    past, ahead = split(office, "2023-06-19", 48)
    result = trained(past, model="blend").forecast(past, ahead)
    assert error_kw(result.quantiles, office) < 6
    assert result.notes[0].startswith("Cold start")


def test_scenarios_keep_the_shape_of_errors_and_how_targets_go_together():
    times = pd.date_range("2023-06-01", periods=31 * 24, freq="h", tz="Europe/Berlin")
    daily = np.random.default_rng(0).normal(size=30).repeat(24)
    errors = daily * np.where(times[:-24].hour < 12, 1, -1)
    band = pd.DataFrame({"q10": 90.0, "q50": 100.0, "q90": 120.0}, times[-24:])
    predictions = {
        name: Prediction(band, Residuals.at(times[:-24], sign * errors, np.ones(len(errors))), [])
        for name, sign in (("load_kw", 1), ("pv_kw", -1))
    }
    paths = joint_scenarios(predictions, 20)
    load = paths["load_kw"]
    assert load.shape == (20, 24)
    assert np.corrcoef(load[:, 0], load[:, 11])[0, 1] > 0.99
    assert np.corrcoef(load[:, 0], load[:, 12])[0, 1] < -0.8
    assert np.corrcoef(load[:, 0], paths["pv_kw"][:, 0])[0, 1] < -0.8
    assert np.quantile(load, [0.1, 0.5, 0.9]) == pytest.approx([90, 100, 120], abs=1)


def test_measures_match_a_hand_calculation():
    actual = np.array([10, 20, np.nan, 30, 0.0])
    median = pd.Series([12, 18, 99, 36, 2.0])
    quantiles = pd.DataFrame({"q10": median - 3, "q50": median, "q90": median + 3})
    scores = measure(quantiles, actual, np.array([20, 30, 0, 40, 10.0]), training_peak=40)
    assert scores == pytest.approx(
        {
            "steps": 4,
            "mae": 3,
            "mse": 12,
            "rmse": 12**0.5,
            "mbe": 2,
            "mape_pct": 100 * (0.2 + 0.1 + 0.2) / 3,
            "mape_coverage": 0.75,
            "accuracy_pct": 100 - 50 / 3,
            "rrmse_pct": 100 * 12**0.5 / 15,
            "r": 540 / (500 * 612) ** 0.5,
            "r2": 1 - 48 / 500,
            "nse": 1 - 48 / 500,
            "willmott": 1 - 48 / (8**2 + 8**2 + 36**2 + 28**2),
            "cv_score": 192**0.5 / 12,
            "pinball": (1.6 + 1.6 + 6.6 + 1.6) / 12,
            "pinball_pct": 100 * 0.95 / 15,
            "coverage": 0.75,
            "skill": 0.7,
            "above_q10": 0.75,
            "above_q50": 0.25,
            "above_q90": 0,
        }
    )


def test_undefined_measures_are_nan():
    zeros = pd.DataFrame(0.0, range(3), ["q10", "q50", "q90"])
    scores = measure(zeros, np.zeros(3), np.zeros(3), 0)
    assert scores["mae"] == 0
    assert np.isnan([scores[name] for name in ("mape_pct", "r", "r2", "skill", "pinball_pct")]).all()
    assert np.isnan(measure(zeros, np.full(3, np.nan), np.zeros(3), 0)["mae"])
