"""Each script's quick mode, on the real data. Naive scores are worked out here from the readings alone."""

import pytest

from benchmarks.papers import building, green, microgrid, nas, tinyml
from benchmarks.papers.common import Run
from tests.node.helpers import require_port

pytestmark = pytest.mark.real_data


@pytest.fixture
def quick(data_folder, tmp_path):
    return lambda script: Run(script.QUICK, 1, tmp_path, str(data_folder / "originals"))


def rmse_of_repeating(readings, steps, start):
    return (readings - readings.ffill().shift(steps)).loc[start:].pow(2).mean() ** 0.5


def test_building_scores_the_last_fifth_and_resumes(quick, monkeypatch):
    run = quick(building)
    tables = dict(building.tables(run))
    history, start = building.hourly(run)
    assert len(history.loc[start:]) == pytest.approx(0.2 * len(history), abs=24)
    for model in building.MODELS:
        rmse = tables[model]["rmse"]
        assert rmse["persistence"] == pytest.approx(rmse_of_repeating(history["load_kw"], 1, start), rel=1e-4)
        assert rmse[["hand-set", *building.OPTIMIZERS]].max() < 1.5 * rmse["persistence"]
        assert rmse["gridcast's default"] < rmse["persistence"]

    monkeypatch.setattr("gridcast.tune", None)
    monkeypatch.setattr("gridcast.fit", None)
    assert dict(building.tables(run))["rnn"].equals(tables["rnn"])


def test_green_networks_learn_and_tuning_keeps_the_selection(quick):
    run = quick(green)
    tables = dict(green.tables(run))
    history, start = green.candidates(run)
    rmse, inputs = tables["networks"]["rmse"], tables["inputs"]
    assert rmse["seasonal_naive"] == pytest.approx(
        rmse_of_repeating(history["load_kw"], 168, start), rel=1e-4
    )
    assert (rmse[list(green.MODELS)] < rmse["persistence"]).all()
    # An input that gave the answer away would leave next to no error.
    assert (tables["stages"]["r2"] < 0.99).all()
    assert inputs["shap_kw_tuned"].notna().equals(inputs["seeds_selecting"] == 1)
    assert inputs["shap_kw_tuned"].isna().any()


def test_microgrid_forecasts_flattens_and_ages(quick):
    tables = dict(microgrid.tables(quick(microgrid)))
    scores = tables["ucsd_trade_street"]
    assert (scores.loc[list(microgrid.CONTENDERS), "rmse"] < scores.loc["seasonal_naive", "rmse"]).all()
    peaks = tables["flattening"].loc[12, "peak_kw"]
    assert peaks["perfect_foresight"] < peaks["no_battery"]
    assert tables["capacity"].iloc[-1][["wear_blind", "wear_aware"]].between(0.97, 0.999).all()


def test_nas_searches_keep_their_budget_and_beat_persistence(quick):
    run = quick(nas)
    scores = dict(nas.tables(run))["searches"]
    history, start = nas.irradiance(run)
    rmse = scores["rmse"]
    assert rmse["seasonal_naive"] == pytest.approx(rmse_of_repeating(history["ghi_wm2"], 24, start), rel=0.01)
    searches = scores.loc[["pso", "pso with TL-DSS"]]
    assert searches["trials"].between(4, run.budget.trials).all()
    assert (searches["rmse"] < rmse["persistence"]).all()


def test_tinyml_winner_beats_persistence_on_the_emulated_node(quick):
    require_port("qemu")
    tables = dict(tinyml.tables(quick(tinyml)))
    searches, rmse = tables["searches"], tables["node"]["rmse"]
    assert rmse["torch"] == pytest.approx(searches["rmse"][searches["validation_rmse"].idxmin()], rel=1e-3)
    assert rmse["emulated node"] == pytest.approx(rmse["torch"], rel=0.01)
    assert rmse["emulated node"] < rmse["persistence"]
