"""The site's models over time, and the four commands."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from gridcast.cli.forecasting import app
from gridcast.forecast.forecaster import Forecaster
from gridcast.inputs import load_inputs
from gridcast.jobs.backtest import backtest
from gridcast.jobs.explain import explain
from gridcast.jobs.forecasting import forecast_day
from gridcast.runtime import model_store
from gridcast.runtime.model_store import ModelStore
from gridcast.runtime.models import fit_target
from gridcast.site import Site
from gridcast_core.errors import UserError
from tests.forecast.helpers import site_in

SITE = """
name = "<b>Office</b>"
timezone = "Europe/Berlin"
data.history = "meter.csv"
forecast = {model = "RBAGCN", epochs = 1, epoch_batches = 3, trees = 5}
"""


def test_when_a_saved_model_is_trained_again(office, tmp_path, monkeypatch):
    load = office[["load_kw", "temp_c"]]

    def trains(day, history=load, **settings):
        site, issued_at = site_in(tmp_path, **settings), pd.Timestamp(day, tz=office.index.tz)
        inputs, trained = load_inputs(site, history), []
        monkeypatch.setattr(model_store, "fit_target", lambda *given: trained.append(1) or fit_target(*given))
        ModelStore(inputs, site.forecast.folder).forecaster(
            inputs.known_at(issued_at, issued_at + inputs.step)
        )
        return bool(trained)

    assert trains("2023-08-10")
    assert not trains("2023-08-10")
    assert not trains("2023-08-23", stale_days=20)
    assert trains("2023-08-24")  # stale
    assert trains("2023-08-23")  # it has seen this day
    assert trains("2023-08-23", closures="2023-08-23")
    assert trains("2023-08-23")
    assert trains("2023-08-23", load * 1.01)  # another meter
    assert trains("2023-08-23", (load * 1.01).assign(ghi_wm2=office["ghi_wm2"]))
    assert trains("2023-08-23")
    (tmp_path / "models/load_kw/model.json").write_text("{")
    assert trains("2023-08-23")


def test_too_little_history_says_so_and_writes_nothing(office, tmp_path):
    with pytest.raises(UserError, match=r"load_kw has 5\.0 days.*needs 10"):
        forecast_day(site_in(tmp_path), "2023-06-10", history=office)
    assert not list(tmp_path.iterdir())


def test_a_new_array_is_modelled_from_its_size(office, tmp_path):
    history = office.assign(pv_kw=office["pv_kw"].loc["2023-07-10":])
    with pytest.raises(UserError, match=r"pv\.size_kwp"):
        forecast_day(site_in(tmp_path), "2023-07-12", history=history)
    forecast = forecast_day(site_in(tmp_path, pv={"size_kwp": 50}), "2023-07-12", history=history)
    assert forecast.quantiles["pv_kw"]["q50"].sum() == pytest.approx(
        office.loc["2023-07-12", "pv_kw"].sum(), rel=0.3
    )
    assert forecast.scenarios["pv_kw"].shape == forecast.scenarios["load_kw"].shape == (20, 24)
    assert forecast.scenarios["pv_kw"][:, 12].std() > 0


def test_backtest_at_noon_with_refits(office, tmp_path):
    once, refitted = (
        backtest(site_in(tmp_path), "Load_kW", "2023-07-12", 4, (), "12:00", refit, history=office).forecasts
        for refit in (None, 2)
    )
    assert once.index.equals(office.loc["2023-07-12":"2023-07-15"].index)
    assert once["lead_hours"].tolist() == list(range(12, 36)) * 4
    assert once.iloc[:48].equals(refitted.iloc[:48])
    assert (once["q50"].iloc[48:] != refitted["q50"].iloc[48:]).all()
    np.testing.assert_allclose(
        once["seasonal_naive_q50"], office["load_kw"].shift(168)[once.index], rtol=1e-5
    )
    assert not list(tmp_path.iterdir())


def test_a_stuck_meter_is_listed_and_not_scored(office, tmp_path):
    stuck = office.copy()
    stuck.loc["2023-07-13":"2023-07-14", "load_kw"] = 250.0
    result = backtest(site_in(tmp_path), "load_kw", "2023-07-12", 4, history=stuck)
    assert result.metrics.loc["ann", "steps"] == pytest.approx(48, abs=1)
    assert any("load_kw" in note and "250" in note for note in result.notes)


def test_backtest_of_one_step_ahead(office, tmp_path):
    table = backtest(site_in(tmp_path), "load_kw", "2023-07-12", 1, horizon_hours=1, history=office).forecasts
    np.testing.assert_allclose(table["persistence_q50"], office["load_kw"].shift()[table.index], rtol=1e-5)


def test_a_trend_is_backtested_but_never_planned_on(office, tmp_path):
    site = site_in(tmp_path, trend_target=True)
    result = backtest(site, "load_kw", "2023-07-03", 15, history=office)
    assert result.forecasts["actual"].std() < 0.3 * office["load_kw"].std()
    assert result.metrics.loc["ann", "mae"] < 10
    with pytest.raises(UserError, match="trend_target"):
        forecast_day(site, "2023-07-12", history=office)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target": "lod_kw"}, "Did you mean 'load_kw'"),
        ({"start": "2024-01-01"}, "runs from 2023-06-05 to 2023-09-02"),
        ({"models": "prophet"}, "model.*prophet.*rbagcn"),
        ({"issue_time": "25:00"}, "time of day"),
        ({"horizon_hours": 100}, "horizon_hours is 100"),
    ],
)
def test_backtest_names_a_mistake(office, tmp_path, changes, message):
    request = {"target": "load_kw", "start": "2023-07-12", "days": 1, **changes}
    with pytest.raises(UserError, match=message):
        backtest(site_in(tmp_path), history=office, **request)


def test_explanation_finds_the_true_driver_and_adds_up(office, tmp_path):
    result = explain(site_in(tmp_path, epochs=4, epoch_batches=20), history=office.drop(columns="pv_kw"))
    assert result.attribution.importance.index[0] == "temp_c"
    # The correction is what the other parts leave of the median, so it is small only if they add up.
    assert result.attribution.day["correction"].abs().max() < 1


def test_commands(office, tmp_path):
    office.loc[:"2023-06-30", ["load_kw"]].assign(**{"<i>Chiller</i>": office["temp_c"]}).to_csv(
        tmp_path / "meter.csv"
    )
    (tmp_path / "site.toml").write_text(SITE)

    def run(command, *options):
        out = () if command == "train" else ("--out", str(tmp_path / command))
        result = CliRunner().invoke(
            app, [command, str(tmp_path / "site.toml"), *options, *out], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.output

    assert "chiller" in run("train", "--until", "2023-06-28")
    assert "Cold start" in run("forecast", "--day", "2023-06-29")
    assert str(Forecaster.load(tmp_path / "models/site/load_kw").trained_until) == "2023-06-28 00:00:00+02:00"
    assert list(pd.read_csv(tmp_path / "forecast/forecast.csv"))[:3] == [
        "timestamp",
        "load_kw_q10",
        "load_kw_q50",
    ]

    run("backtest", "--start", "2023-06-28", "--days", "5", "--model", "LightGBM", "--model", "ann")
    table = pd.read_csv(tmp_path / "backtest/forecasts.csv")
    scores = json.loads((tmp_path / "backtest/metrics.json").read_text())
    assert list(table)[:4] == ["timestamp", "q10", "q50", "q90"]
    assert list(scores["models"]) == ["lightgbm", "ann", "seasonal_naive", "persistence"]
    assert scores["models"]["ann"]["mae"] == pytest.approx((table["ann_q50"] - table["actual"]).abs().mean())
    assert "ends after 3 of the 5 days" in scores["notes"][0]

    assert "The last hours" in run("explain")
    assert "Learnt attention" in (tmp_path / "explain/report.html").read_text()
    for command in ("backtest", "explain"):
        assert "<b>Office" not in (tmp_path / command / "report.html").read_text()


@pytest.mark.real_data
def test_a_real_load_beats_last_week_by_a_wide_margin(data_folder):
    content = {"timezone": "Europe/Zurich", "country": "CH", "forecast": {"epochs": 3, "trees": 40}}
    site = Site.parse({**content, "data": {"history": data_folder / "sites/aew_aargau_b.csv.gz"}}, "test")
    assert backtest(site, "load_kw", "2019-05-20", 14).metrics.loc["blend", "skill"] > 0.2


class Yesterday:
    def __init__(self):
        self.trained_until = []

    def fit(self, past):
        self.trained_until.append(str(past.index[-1]))

    def predict(self, tasks, levels):
        return [task.history.to_numpy()[-24:][: task.steps, None] + np.array(levels) for task in tasks]


def test_a_users_own_model_is_backtested_as_it_is(office, tmp_path):
    own = Yesterday()
    result = backtest(
        site_in(tmp_path), "load_kw", "2023-07-12", 4, [own, "ann"], retrain_days=2, history=office
    )
    assert list(result.metrics.index[:2]) == ["Yesterday", "ann"]
    np.testing.assert_allclose(
        result.forecasts["q90"], office["load_kw"].shift(24)[result.forecasts.index] + 0.9
    )
    assert own.trained_until == ["2023-07-11 23:00:00+02:00", "2023-07-13 23:00:00+02:00"]
    own.predict, silent = lambda tasks, levels: [np.zeros(3)], Yesterday()
    silent.predict = lambda tasks, levels: None
    for model, message in (
        (own, "24 rows and 3 columns"),
        (silent, "must return a list"),
        (Yesterday, "is no model"),
    ):
        with pytest.raises(UserError, match=message):
            backtest(site_in(tmp_path), "load_kw", "2023-07-12", 1, model, history=office)


def test_results_plot_and_show_themselves_in_a_notebook(office, tmp_path):
    site, load = site_in(tmp_path).model_copy(update={"name": "<b>Office"}), office[["load_kw"]]
    forecast = forecast_day(site, "2023-07-12", history=load)
    tested = backtest(site, "load_kw", "2023-07-12", 1, history=load)
    for result in (forecast, tested):
        medians = next(trace.y for trace in result.plot().data if trace.name)
        np.testing.assert_allclose(medians, forecast.quantiles["load_kw"]["q50"], atol=1e-3)
    assert f"{forecast.table['load_kw_q50'].max():,.3f}" in forecast._repr_html_()
    assert "&lt;b&gt;Office" in tested._repr_html_()
