import numpy as np
import pytest

from gridcast.node.search import search
from gridcast.node.settings import NodeSettings
from gridcast.node.training import rmse, train
from gridcast.node.windows import split_windows
from gridcast_core.errors import UserError
from gridcast_mcu.blob import pack
from gridcast_mcu.model import CELLS
from tests.node.helpers import simulated_load

QUICK = NodeSettings(units=(12,), lags=4, epochs=2)


def test_windows_end_just_before_what_they_forecast():
    readings = simulated_load(400)
    readings.iloc[[350, 370, 371, 372, 373]] = np.nan
    split = split_windows(readings, QUICK.changed(horizon=2))
    rows = readings.index.get_indexer(split.test.timestamps)
    np.testing.assert_array_equal(split.test.actual, readings.to_numpy()[rows[:, None] + [0, 1]])
    before = readings.ffill().to_numpy()[rows[:, None] + [-4, -3, -2, -1]]
    np.testing.assert_allclose(split.signal.physical(split.test.inputs[:, :, 0]), before, rtol=1e-5)
    np.testing.assert_array_equal(split.test.persistence, before[:, [-1, -1]])
    # A gap is never a target. One missing reading is forward_filled, and four mean a wait for a fresh window.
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
    first, same, other = (pack(train(split_windows(*run), run[1]).network.to_model()) for run in runs)
    assert first == same != other


@pytest.mark.parametrize("cell", CELLS)
def test_each_cell_learns_a_daily_wave(cell):
    settings = QUICK.changed(cell=cell, epochs=15, horizon=3, time_of_day=True)
    split = split_windows(simulated_load(1000, freq="1h"), settings)
    error = rmse(train(split, settings).network.predict(split.test.inputs), split.test.actual)
    assert 1.8 < error < 0.4 * rmse(split.test.persistence, split.test.actual)  # the noise is 2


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
    settings = QUICK.changed(units=(36, 36), flash_kb=5, ram_kb=0.6)
    split = split_windows(simulated_load(300), settings)
    found = search(split, settings, optimizer, trials=8)
    assert list(found.trials["state"]) == ["complete"] * 8
    assert found.trials["flash_bytes"].max() <= 5 * 1024
    assert found.trials["ram_bytes"].max() <= 0.6 * 1024
    assert found.trials["units"].nunique() > 2
    assert train(split, found.settings).validation_rmse == found.trials["value"].min()


def test_a_budget_that_nothing_fits_is_explained():
    with pytest.raises(UserError, match=r"GRU 12 takes 1\.36 KB .* raise the budget"):
        search(split_windows(simulated_load(300), QUICK), QUICK.changed(flash_kb=1))
