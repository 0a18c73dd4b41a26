import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast.runtime.model_store import ModelStore
from gridcast_core.errors import UserError
from tests.studies.helpers import command, office, write_site


@pytest.fixture
def site(tmp_path):
    return gridcast.load_site(write_site(tmp_path))


def test_simulate_writes_steps_whose_bill_is_the_summarys(tmp_path):
    out = tmp_path / "out"
    printed = command(
        "simulate", write_site(tmp_path), "--start", "2025-03-29", "--days", 2, "--soc", 0.5, "--out", out
    )
    steps, summary = pd.read_csv(out / "steps.csv"), json.loads((out / "summary.json").read_text())
    assert len(steps) == 24 + 23
    assert steps["grid_kw"].tolist() == approx(
        (steps.eval("load_kw - pv_kw + curtailed_kw - battery_kw")).tolist(), abs=1e-6
    )
    dear = steps["timestamp"].str[11:13].astype(int).between(16, 19)
    energy = steps["grid_kw"] @ np.where(steps["grid_kw"] < 0, 0.03, np.where(dear, 0.4, 0.12))
    own = summary["strategies"]["wear_aware"]
    assert (own["energy"], own["demand"]) == approx((energy, 8 * steps["grid_kw"].max()))
    assert len(summary["strategies"]) == 6 and "perfect_foresight" in printed
    assert "Office &lt;b&gt;" in (out / "report.html").read_text()
    assert not (tmp_path / "models").exists()


def test_the_replay_follows_the_plan_that_plan_makes(site):
    replay = gridcast.simulate(site, "2025-04-01", 1, 0.5)
    plan = gridcast.plan(site, "2025-04-01", soc=0.5, peak_kw=0)
    policy = ["mode", "import_cap_kw", "reserve_soc"]
    pd.testing.assert_frame_equal(
        replay.steps[policy], plan.table[policy], check_freq=False, check_index_type=False
    )


@pytest.mark.parametrize(("replan_hours", "same_until"), [(None, "23:00"), (6, "17:00")])
def test_no_order_depends_on_later_readings(site, replan_hours, same_until):
    history = office()
    changed = history.copy()
    changed.loc["2025-04-02 12:00":] *= 1.5
    steps, other = (
        gridcast.simulate(site, "2025-04-01", 3, replan_hours=replan_hours, history=each).steps
        for each in (history, changed)
    )
    policy, until = ["mode", "import_cap_kw", "reserve_soc"], f"2025-04-02 {same_until}"
    assert steps.loc[:until, policy].equals(other.loc[:until, policy])
    assert not steps.loc[:"2025-04-03", policy].equals(other.loc[:"2025-04-03", policy])


def test_cached_forecasts_give_the_same_replay_without_training(site, tmp_path, monkeypatch):
    first = gridcast.simulate(site, "2025-04-01", 2, cache=tmp_path / "cache")
    monkeypatch.setattr(ModelStore, "predict", lambda *_, **__: pytest.fail("trained"))
    assert gridcast.simulate(site, "2025-04-01", 2, cache=tmp_path / "cache").steps.equals(first.steps)
    with pytest.raises(pytest.fail.Exception):
        gridcast.simulate(site, "2025-04-01", 2, cache=tmp_path / "cache", history=office(seed=1))


def test_gaps_in_the_readings_are_filled_and_reported(site):
    history = office()
    history.loc["2025-04-08 10:00":"2025-04-08 14:00", "load_kw"] = np.nan
    replay = gridcast.simulate(site, "2025-04-08", 1, history=history)
    assert replay.steps["load_kw"]["2025-04-08 12:00"] == approx(history["load_kw"]["2025-04-01 12:00"])
    assert any("missing in 5 steps" in note for note in replay.notes)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("2025-04-10", 10), {}, "history runs from 2025-03-03 to 2025-04-12"),
        (("2025-01-01", 1), {}, "history runs from"),
        (("2025-04-01", 10**6), {}, "1 to 3,660 days"),
        (("2025-04-01", 1, 50), {}, "fraction"),
        (("2025-04-01", 1), {"replan_hours": 0}, "every 0 hours"),
    ],
)
def test_a_replay_that_cannot_be_made_says_why(site, arguments, options, message):
    with pytest.raises(UserError, match=message):
        gridcast.simulate(site, *arguments, **options)


def test_each_job_says_first_that_hourly_data_hides_the_meters_peaks(site):
    results = (
        gridcast.plan(site, "2025-04-01", soc=0.5, peak_kw=0),
        gridcast.simulate(site, "2025-04-01", 1),
        gridcast.life(site, 0.01, strategies=[], workers=1),
    )
    assert all("60-minute steps hide the 15-minute peaks" in result.notes[0] for result in results)


def test_life_reports_every_case_and_recommends_by_value(tmp_path):
    out = tmp_path / "out"
    sweep = "--wear-price", "20", "--temp-c", "5", "--strategies", "Wear-Blind"
    printed = command("life", write_site(tmp_path), "--years", 0.02, *sweep, "--workers", 1, "--out", out)
    daily, summary = pd.read_csv(out / "life.csv"), json.loads((out / "summary.json").read_text())
    assert list(daily)[:3] == ["strategy", "day", "soh"]
    cases = summary["cases"]
    assert daily.groupby("strategy")["day"].max().to_dict() == dict.fromkeys(cases, 7)
    choices = [name for name in cases if "temp_c" not in name]
    assert len(choices) == 3 and summary["best"] == max(choices, key=lambda name: cases[name]["npv"])
    assert summary["best"] != max(choices, key=lambda name: cases[name]["projected_days_to_80"])
    assert cases["wear_aware"]["days_to_80"] is None and "about " in printed
    page, own = (out / "report.html").read_text(), cases["wear_aware"]
    assert all(words in page for words in ("Cells at 5 °C", "Plans that ignore wear", "Monthly peaks"))
    before, after = (sum(own["bills"][name].values()) for name in ("without_battery", "with_battery"))
    assert before - after == approx(own["saving_per_year"]) and f"<td>{before:,.0f}</td>" in page
    assert "wear_" not in summary["recommendation"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"years": 500}, "years"),
        ({"sweep": {"cell": "lead"}}, "not a known cell"),
        ({"sweep": {"sise": 2}}, "Did you mean 'size'"),
        ({"strategies": ["blind"]}, "not a strategy"),
        ({"history": office(days=25)}, "21 days to learn from"),
    ],
)
def test_a_study_that_cannot_be_made_says_why(site, options, message):
    with pytest.raises(UserError, match=message):
        gridcast.life(site, **options)


def test_a_study_with_a_dead_case_says_so_first_and_recommends_nothing(site, tmp_path):
    whole = gridcast.life(site, 0.02, strategies=["wear_blind"], workers=1)
    lives = {case: life for case, life in whole.lives.items() if case.name != "wear_aware"}
    broken = replace(whole, lives=lives, failures={"wear_aware": "The worker died."})
    assert whole.best and broken.best is None
    assert broken.recommendation.startswith(
        "This study makes no recommendation. These cases failed: wear_aware"
    )
    broken.save(tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "The worker died" in page and "if wear is ignored" not in page and "The battery pays" not in page


def test_results_of_plans_that_failed_say_so_first(tmp_path):
    site = write_site(tmp_path, extra="[grid]\nimport_limit_kw = 1")
    printed = command("simulate", site, "--start", "2025-04-01", "--days", 1, "--out", tmp_path / "out")
    assert printed.startswith("Warning: In wear_blind, 1 plans could not be made")
    study = gridcast.life(gridcast.load_site(site), 0.02, strategies=[], workers=1)
    assert study.best is None and "could not be planned" in study.recommendation
