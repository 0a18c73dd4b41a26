"""`gridcast tune` and `compare-optimizers`, as their users run them."""

import tomllib

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

from gridcast.cli.app import app
from gridcast.forecast.place import Place
from gridcast.forecast.search.objective import ValidationLoss
from gridcast.forecast.search.spaces import PAPER_SPACES, as_trial, space_for, without_unused_layers
from gridcast.forecast.settings import NETWORKS, ForecastSettings
from gridcast.jobs.tune import tune
from gridcast.site import Site, load_site
from gridcast.tuning import Choice, Float, Integer, Watch
from gridcast.tuning.space import decode
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text
from tests.tuning.helpers import outcomes

SITE = """name = "<b>Office</b>"
timezone = "America/New_York"
[data]
history = "history.csv"
[forecast]
members = ["ann", "seasonal_naive"]
horizon_hours = 24
learning_rate = 0.0005
epochs = 3
epoch_batches = 3"""


@pytest.fixture
def site_file(tmp_path, office):
    (tmp_path / "history.csv").write_text(csv_text(office))
    (tmp_path / "site.toml").write_text(SITE)
    return tmp_path / "site.toml"


@pytest.fixture
def quick(office):
    def run(history=office, forecast=None, **options):
        content = tomllib.loads(SITE)
        content["forecast"] |= forecast or {}
        options = {"trials": 5, "workers": 1, "test_days": 0} | options
        return tune(Site.parse(content, "the test"), history=history, **options)

    return run


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--workers", "1"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_best_toml_goes_into_the_site_file_and_gives_the_loss_that_was_found(site_file, tmp_path):
    out = tmp_path / "out"
    options = ["--target", "Load kW", "--test-days", 2, "--out", out]
    command("tune", site_file, "--trials", 7, *options)
    assert "10 trials, 7 of them from an earlier run" in command("tune", site_file, "--trials", 10, *options)
    trials = pd.read_csv(out / "trials.csv")
    assert trials.columns[:3].tolist() == ["trial", "value", "learning_rate"]
    assert trials.loc[0, ["epochs", "learning_rate"]].tolist() == [3, 0.0005]
    assert "<b>Office" not in (out / "report.html").read_text()

    best = trials["value"][trials["state"] == "complete"].min()
    assert best < trials["value"][0]
    site_file.write_text(SITE + (out / "best.toml").read_text())
    settings = load_site(site_file).forecast.for_target("load_kw")
    assert (settings.model, settings.for_member("gru", 0).learning_rate) == ("blend", 0.0005)
    command("tune", site_file, "--trials", 1, *options)
    assert pd.read_csv(out / "trials.csv")["value"].tolist() == [best]


def test_no_trial_depends_on_the_test_days(quick, office):
    altered = office.copy()
    altered.loc["2024-05-10":] *= 1.3
    one, other = (quick(history, test_start="2024-05-10", test_days=2) for history in (office, altered))
    assert str(one.validation[1]) == "2024-05-09"
    assert_frame_equal(outcomes(one), outcomes(other))
    assert other.test_scores.loc["tuned", "mae"] > one.test_scores.loc["tuned", "mae"]


def test_other_readings_or_settings_do_not_resume_a_study(quick, office, tmp_path):
    options = {"trials": 1, "store": tmp_path / "study.db"}
    runs = [quick(**options), quick(office * 2, **options), quick(forecast={"loss": "mae"}, **options)]
    assert [run.search.resumed for run in [*runs, quick(**options)]] == [0, 0, 0, 1]


def test_another_model_is_named_in_best_toml_beside_the_targets_own_settings(quick):
    tuning = quick(
        forecast={"targets": {"Load_kW": {"patience": 2}}},
        model="RNN",
        space="Building",
        optimizer="building_ga",
    )
    assert {"model": "rnn", "patience": 2}.items() <= tuning.best.items()
    assert {"activation", "optimizer", "batch_size", "units_3"} <= set(tuning.trials)
    assert (tuning.trials["state"] == "complete").all()


def test_a_trial_with_impossible_settings_fails_alone(quick, tmp_path):
    tuning = quick(space={"dropout": Choice([0.2, 1.5])})
    assert tuning.trials.set_index("dropout")["state"][[0.2, 1.5]].tolist() == ["complete", "failed"]
    assert "dropout is 1.5" in tuning.notes[0]
    tuning.save(tmp_path)


def test_tl_dss_runs_from_the_command(site_file, tmp_path):
    command(
        "tune", site_file, "--model", "lstm", "--tl-dss", "--trials", 8, "--test-days", 0, "--out", tmp_path
    )
    assert pd.read_csv(tmp_path / "trials.csv")["stage"].tolist()[:5] == [0, 1, 1, 1, 2]
    assert 'model = "lstm"' in (tmp_path / "best.toml").read_text()


def test_optimizers_are_compared_from_the_command(site_file, tmp_path):
    options = ["--seeds", 3, "--trials", 2, "--out", tmp_path]
    command("compare-optimizers", site_file, "--optimizer", "ggo, GA", "--optimizer", "random", *options)
    assert pd.read_csv(tmp_path / "scores.csv").columns.tolist() == ["seed", "ggo", "ga", "random"]
    assert len(pd.read_csv(tmp_path / "trials.csv")) == 18
    assert "Shapiro-Wilk" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("model", NETWORKS)
def test_every_space_starts_from_the_networks_own_settings_and_is_valid_at_its_corners(office, model):
    settings = ForecastSettings(model=model, units=(9, 8, 7, 6), horizon_hours=3, epochs=1, epoch_batches=1)
    loss = ValidationLoss.of(office, "load_kw", settings, Place())
    for name in (None, *PAPER_SPACES):
        space = space_for(settings, name)
        assert loss.settings_of(as_trial(settings, space)) == settings
        for corner in (-1, 1):
            assert loss.settings_of(without_unused_layers(decode(space, [corner] * len(space)))) != settings
    assert 0 < loss(as_trial(settings, space_for(settings)), Watch()) < 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "lod_kw"}, "no readings of 'lod_kw'.*load_kw"),
        ({"model": "lightgbm"}, "no network to tune"),
        ({"model": "transformer"}, "--model"),
        ({"space": "huge"}, "no search space"),
        ({"space": {"validation_days": Integer(2, 9)}}, "cannot be tuned"),
        ({"space": {"layers": Integer(1, 2), "dropout": Float(0, 0.5)}}, "units_1 to units_2"),
        ({"tl_dss": True}, "TL-DSS needs --model lstm"),
        ({"test_start": "2025-01-01", "test_days": 3}, "Start them earlier"),
        ({"test_days": 10**9}, "Too little history"),
    ],
)
def test_mistakes_are_named(quick, options, message):
    with pytest.raises(UserError, match=message):
        quick(**options)


def test_test_days_without_readings_do_not_cost_the_search(quick, office):
    history = office.copy()
    history.loc["2024-05-08":"2024-05-10", "load_kw"] = float("nan")
    tuning = quick(history, trials=1, test_start="2024-05-09", test_days=1)
    assert tuning.test_scores is None
    assert "could not be scored" in tuning.notes[-1]
