import math
import os
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from gridcast.executor import open_executor
from gridcast.tuning import OPTIMIZERS, Choice, Float, Integer, minimize, store, study, trials
from gridcast_core.errors import UserError
from tests.tuning.helpers import SPACE, bowl, learner, lines, outcomes, wait_for

ROOT = Path(__file__).parents[2]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(-1, 1))
def test_decoding_stays_in_range_and_survives_a_round_trip(coordinate):
    for dimension in (Float(-3, 5), Float(1e-4, 1, log=True), Integer(2, 9), Integer(1, 99, log=True)):
        value = dimension.decode(coordinate)
        assert dimension.low <= value <= dimension.high
        assert dimension.decode(dimension.encode(value)) == pytest.approx(value)


def test_integers_and_choices_get_equal_bins_and_logarithms_meet_in_the_middle():
    grid = [-1 + (2 * step + 1) / 300 for step in range(300)]
    assert Counter(map(Integer(1, 3).decode, grid)) == {1: 100, 2: 100, 3: 100}
    assert Counter(map(Choice(["a", "b"]).decode, grid)) == {"a": 150, "b": 150}
    assert Float(1e-4, 1e-2, log=True).decode(0) == pytest.approx(1e-3)


def test_it_finds_the_bottom_of_a_mixed_space():
    search = minimize(bowl, SPACE, optimizer="de", trials=600, population=15)
    assert search.value < 0.01
    assert search.best["cell"] == "lstm"
    assert search.trials["trial"].tolist() == list(range(600))


def test_the_first_settings_are_tried_exactly_even_outside_the_space():
    first = {"rate": 0.01, "dropout": 0.1, "units": 48, "cell": "lstm"}
    search = minimize(bowl, SPACE | {"units": Integer(8, 16)}, first=first)
    assert (search.best, search.value) == (first, 0)


def test_a_small_space_is_exhausted_without_repeats():
    tried = []
    space = {"a": Integer(1, 3), "b": Choice([[8], [8, 8]])}
    search = minimize(lambda one: tried.append(one) or one["a"] - len(one["b"]), space, optimizer="ga")
    assert len(tried) == len(search.trials) == 6
    assert search.best == {"a": 1, "b": [8, 8]}


def test_failed_and_diverged_trials_are_recorded_and_the_study_goes_on(tmp_path):
    def fragile(one):
        return {"rnn": lambda: 1 / 0, "gru": lambda: math.nan, "lstm": lambda: bowl(one)}[one["cell"]]()

    table = minimize(fragile, SPACE, optimizer="random", store=tmp_path / "study.db").trials
    assert len(table) == 30
    assert dict(zip(table["cell"], table["error"], strict=True)) == {
        "rnn": "ZeroDivisionError: division by zero",
        "gru": "FloatingPointError: the result was nan",
        "lstm": "",
    }
    with pytest.raises(UserError, match=r"All 30 trials failed.*ZeroDivisionError"):
        minimize(lambda one: 1 / 0, SPACE)


def test_trials_behind_the_median_of_earlier_batches_stop_halfway():
    table = minimize(learner, SPACE, optimizer="random", trials=12).trials
    full = table.apply(bowl, axis=1)
    poor = (full > full[:6].median()) & (table["trial"] >= 6)
    assert poor.any()
    assert table["state"].tolist() == ["stopped" if one else "complete" for one in poor]
    assert table["value"][poor].tolist() == pytest.approx(full[poor] + 1 / 4)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_interrupted_study_resumes_as_if_nothing_had_happened(name, tmp_path):
    calls = []

    def interrupted(one, watch):
        calls.append(one)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return learner(one, watch)

    options = {"optimizer": name, "trials": 14, "population": 4}
    with pytest.raises(KeyboardInterrupt):
        minimize(interrupted, SPACE, store=tmp_path / "study.db", **options)
    resumed = minimize(interrupted, SPACE, store=tmp_path / "study.db", **options)
    assert (resumed.resumed, len(calls)) == (7, 15)
    assert_frame_equal(outcomes(resumed), outcomes(minimize(learner, SPACE, **options)))


def test_a_killed_process_loses_and_repeats_no_finished_trial(tmp_path):
    log, path = tmp_path / "log", tmp_path / "study.db"
    script = (
        "import sys, functools; from gridcast.tuning import minimize; from tests.tuning.helpers import *;"
        "minimize(functools.partial(learner, log=sys.argv[1], pause=0.02), SPACE, store=sys.argv[2])"
    )
    with subprocess.Popen([sys.executable, "-c", script, log, path], cwd=ROOT) as process:
        wait_for(lambda: len(lines(log)) >= 9)
        process.kill()
    started = len(lines(log))
    search = minimize(partial(learner, log=log), SPACE, store=path)
    assert search.resumed in (started - 1, started)
    assert len(lines(log)) == started + 30 - search.resumed
    assert_frame_equal(outcomes(search), outcomes(minimize(learner, SPACE)))


def test_a_larger_budget_extends_a_study_and_another_identity_starts_one_beside_it(tmp_path):
    run = partial(minimize, bowl, SPACE, store=tmp_path / "study.db")
    short, other, longer = run(trials=8), run(trials=5, identity={"data": "new"}), run(trials=15)
    assert (other.resumed, longer.resumed, len(longer.trials)) == (0, 8, 15)
    assert_frame_equal(longer.trials[:8], short.trials)
    stored = optuna.load_study(study_name="study 1", storage=f"sqlite:///{tmp_path / 'study.db'}")
    assert stored.best_value == longer.value


def test_a_time_budget_covers_every_run_and_cuts_the_trial_in_progress(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0, process_time=lambda: 0.0)
    clock.time = lambda: clock.now
    monkeypatch.setattr(study, "time", clock)
    monkeypatch.setattr(trials, "time", clock)

    def eight_seconds(one, watch):
        clock.now += 4
        watch(0.1, 1.0)
        clock.now += 4
        return bowl(one)

    run = partial(minimize, eight_seconds, SPACE, store=tmp_path / "study.db")
    assert len(run(minutes=0.01).trials) == 1
    assert len(run(minutes=0.95).trials) == 7
    assert clock.now == 60
    assert len(run(minutes=2).trials) == 15


def test_a_newer_or_foreign_file_is_refused_and_left_alone(tmp_path, monkeypatch):
    foreign = tmp_path / "notes.db"
    foreign.write_text("Not a database, but long enough to be looked at. " * 9)
    with pytest.raises(UserError, match="cannot be opened as a study"):
        minimize(bowl, SPACE, store=foreign)
    assert foreign.read_text().startswith("Not a database")
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", 2)
        minimize(bowl, SPACE, trials=1, store=tmp_path / "study.db")
    with pytest.raises(UserError, match="newer gridcast"):
        minimize(bowl, SPACE, store=tmp_path / "study.db")


def test_local_workers_give_the_same_study_and_a_dead_one_is_explained():
    with open_executor(2) as executor:
        parallel = minimize(learner, SPACE, executor=executor)
        with pytest.raises(UserError, match="worker process died"):
            minimize(lambda one: os._exit(1), SPACE, executor=executor)
    assert_frame_equal(outcomes(parallel), outcomes(minimize(learner, SPACE)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Float(2, 1), "lower end first"),
        (lambda: Float(0, 1, log=True), "above zero"),
        (lambda: Integer(0.5, 3), "whole numbers"),
        (lambda: Choice([]), "list of options"),
        (lambda: minimize(bowl, {"a": (0, 1)}), "a Float, an Integer or a Choice"),
        (lambda: minimize(bowl, {"value": Float(0, 1)}), "Rename"),
        (lambda: minimize(bowl, SPACE, trials=0), "trials is 0"),
        (lambda: minimize(bowl, SPACE, minutes=math.nan), "minutes is nan"),
        (lambda: minimize(bowl, SPACE, population=2), "at least 4"),
        (lambda: minimize(bowl, SPACE, first={"rate": 0.1}), "exactly the space's settings"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(UserError, match=message):
        make()
