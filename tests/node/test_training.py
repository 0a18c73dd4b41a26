from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gridcast.node.network import CompactNetwork
from gridcast.node.scoring import lead_scores, usual_day_plus_error
from gridcast.node.search import search
from gridcast.node.settings import NodeSettings
from gridcast.node.training import rmse, train
from gridcast.node.windows import split_windows
from gridcast_core.errors import UserError
from gridcast_mcu.blob import pack
from gridcast_mcu.usual_day import UsualDays
from tests.node.helpers import RECENT_SIGNAL, SIGNAL, full_windows, simulated_load

QUICK = NodeSettings(units=(12,), lags=4, horizon=1, epochs=2)


def test_windows_end_just_before_what_they_forecast():
    readings = simulated_load(400)
    readings.iloc[[350, 370, 371, 372, 373]] = np.nan
    split = split_windows(readings, QUICK.changed(horizon=2))
    rows = readings.index.get_indexer(split.test.timestamps)
    np.testing.assert_array_equal(split.test.actual, readings.to_numpy()[rows[:, None] + [0, 1]])
    before = readings.ffill().to_numpy()[rows[:, None] + [-4, -3, -2, -1]]
    scaled = split.test.scaled
    np.testing.assert_allclose((scaled.origin + scaled.scale * scaled.inputs)[:, :4, 0], before, atol=0.01)
    np.testing.assert_array_equal(split.test.persistence, before[:, [-1, -1]])
    # A gap is never a target. One missing reading is bridged, and four mean a wait for a fresh window.
    assert sorted(set(range(rows[0], 399)) - set(rows)) == [349, 350, *range(369, 378)]


def test_no_reading_is_a_target_in_two_periods():
    readings = simulated_load(1000)
    split = split_windows(readings, QUICK.changed(horizon=8))
    for earlier, later in (split.training, split.validation), (split.validation, split.test):
        assert later.timestamps[0] - earlier.timestamps[-1] == 8 * readings.index.freq
    assert len(split.test) == pytest.approx(200, abs=5)


def test_the_model_depends_on_the_seed_and_not_on_the_test_period():
    readings = simulated_load(500)
    changed = readings.where(np.arange(500) < 405, 5 * readings)
    runs = (readings, QUICK), (changed, QUICK), (readings, QUICK.changed(seed=1))
    first, same, other = (pack(train(split_windows(*run), run[1]).network.to_model(SIGNAL)) for run in runs)
    assert first == same != other


@pytest.mark.parametrize(("cell", "scaling"), [("rnn", "recent"), ("gru", "fixed"), ("lstm", "recent")])
def test_each_cell_learns_a_daily_wave(cell, scaling):
    settings = QUICK.changed(cell=cell, scaling=scaling, epochs=15, horizon=3, time_of_day=True)
    split = split_windows(simulated_load(1000, freq="1h"), settings)
    error = rmse(train(split, settings).network.predict(split.test.scaled)[..., 0], split.test.actual)
    assert 1.8 < error < 0.4 * rmse(split.test.persistence, split.test.actual)  # the noise is 2


def test_the_default_follows_a_tripled_level_without_retraining():
    readings = simulated_load(2000, freq="1h")
    readings.iloc[1650:] *= 3
    split = split_windows(readings, NodeSettings())
    forecasts = train(split, NodeSettings(epochs=3)).network.predict(split.test.scaled)
    later = split.test.rows > 1650 + 12
    assert rmse(forecasts[later, 0, 0], split.test.actual[later, 0]) < 0.6 * rmse(
        split.test.persistence[later, 0], split.test.actual[later, 0]
    )


def test_the_shipped_weights_forecast_before_any_training():
    split = split_windows(simulated_load(600, freq="1h"), NodeSettings())
    network = CompactNetwork(NodeSettings().shape)
    assert network.load_pretrained()
    error = rmse(network.predict(split.test.scaled)[..., 0], split.test.actual)
    assert error < 0.3 * rmse(split.test.persistence, split.test.actual)
    assert not CompactNetwork(QUICK.shape).load_pretrained()


def test_no_input_depends_on_a_later_reading():
    readings, shape = simulated_load(200, freq="1h"), NodeSettings(horizon=30).shape
    changed = readings.where(np.arange(200) <= 150, 0)
    ours, theirs = (full_windows(series, shape).inputs[: 150 - 11 + 2] for series in (readings, changed))
    np.testing.assert_array_equal(ours[:-1], theirs[:-1])
    assert (ours[-1] != theirs[-1]).any()


def test_usual_days_by_hand():
    # Noon on Thursday, Friday, Saturday and Sunday, with a rate of a quarter and a training range of 100.
    readings = simulated_load(74, "2024-06-06 12:00", freq="1h") * np.nan
    readings.iloc[::24] = 40, 80, 10, 1e9
    table = UsualDays(readings, replace(RECENT_SIGNAL, step_seconds=3600, max_gap=0), lags=1).latest()
    assert table[:, 12].tolist() == [40 + 140 / 4, 50, 10 + 110 / 4]
    assert np.isnan(table).sum() == table.size - 3


def test_the_baselines_and_scores_by_hand():
    # Each day has the same shape, on a level that is 100 higher at weekends.
    times = simulated_load(2000, "2024-04-01", freq="1h").index
    readings = pd.Series(times.hour + 100.0 * (times.day_of_week > 4), times, name="load_kw")
    split = split_windows(readings, QUICK.changed(horizon=30))
    actual = split.test.actual
    np.testing.assert_allclose(usual_day_plus_error(split), actual, atol=1e-9)
    leads = lead_scores(np.stack([actual - 2, actual + np.where(np.arange(30) == 0, -1, 1)], axis=-1), split)
    assert leads.loc[60, ["rmse", "mae", "above_upper"]].tolist() == [2, 2, 1]
    assert leads.loc[120, "above_upper"] == 0


def test_only_a_series_that_has_been_negative_is_forecast_to_be():
    assert split_windows(simulated_load(300), QUICK).signal.lowest == 0
    assert split_windows(simulated_load(300) - 50, QUICK).signal.lowest < -100


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        (simulated_load(100), "has 96 runs"),
        (simulated_load(300) * np.nan, "has 0 runs"),
        (simulated_load(300) * 0, "0 throughout"),
        (simulated_load(300) * 1e20, "Check its unit"),
        (simulated_load(300, freq="24h"), "up to 6 hours"),
        (simulated_load(300).rename("x" * 64), "Rename"),
    ],
)
def test_an_unusable_series_is_explained(readings, message):
    with pytest.raises(UserError, match=message):
        split_windows(readings, QUICK)


def test_settings_as_people_type_them():
    assert (
        QUICK.changed(cell=" LSTM", units="36, 12").shape == QUICK.changed(cell="lstm", units=[36, 12]).shape
    )
    assert QUICK.changed(units=20).units == (20,)
    for units in "2x24", "", "12,12,12,12,12", "37":
        with pytest.raises(UserError, match="units"):
            QUICK.changed(units=units)


@pytest.mark.parametrize("optimizer", ["doavns", "ga"])
def test_a_search_keeps_to_its_budget_and_its_winner_trains_again(optimizer):
    settings = QUICK.changed(units=(36, 36), flash_kb=6, ram_kb=0.6)
    split = split_windows(simulated_load(300), settings)
    found = search(split, settings, optimizer, trials=8)
    assert list(found.trials["state"]) == ["complete"] * 8
    assert found.trials["flash_bytes"].max() <= 6 * 1024
    assert found.trials["ram_bytes"].max() <= 0.6 * 1024
    assert found.trials["units"].nunique() > 2
    assert train(split, found.settings).validation_rmse == found.trials["value"].min()


def test_a_budget_that_nothing_fits_is_explained():
    with pytest.raises(UserError, match=r"GRU 12 takes 3\.12 KB .* raise the budget"):
        search(split_windows(simulated_load(300), QUICK), QUICK.changed(flash_kb=1))
