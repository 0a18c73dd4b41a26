import json

import pandas as pd
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.simulation.execution import execute
from gridcast_scheduler.state import State
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state
from tests.scheduler.random_sites import random_day


def saved_and_read(state, folder):
    (folder / "state.json").write_text(state.text())
    return State.read(folder / "state.json")


@pytest.mark.parametrize("seed", range(600, 612))
def test_the_saved_state_at_any_step_is_the_state_after_running_the_plan_that_far(seed, tmp_path):
    tables, outlook, entries = random_day(seed)
    microgrid = site(**tables)
    made = plan(microgrid, outlook, state(**entries))
    rolled = state_at(microgrid, saved_and_read(made.next_state, tmp_path), outlook.index[4])
    ran = execute(microgrid, made, outlook.iloc[:4]).state
    one, other = (
        pd.json_normalize(json.loads(s.model_copy(update={"plan": None}).text())) for s in (rolled, ran)
    )
    one, other = (table.loc[:, ~table.columns.str.endswith("reversals")] for table in (one, other))
    pd.testing.assert_frame_equal(one, other, atol=1e-4, check_like=True)

    again = plan(microgrid, outlook.iloc[4:], rolled)
    assert (
        sum(short.amount for short in again.shortfalls)
        <= sum(short.amount for short in made.shortfalls) + 0.01
    )


def test_a_job_that_the_old_plan_began_is_not_stopped_by_a_new_one():
    microgrid = site(flexible_load=[{"name": "kiln", "power_kw": 2, "hours": 3}])
    first = plan(microgrid, frame(buy=[0.1, 0.1, 0.1, 0.5, 0.5]))
    later = frame("2025-06-02 01:00", buy=[0.9, 0.9, 0.1, 0.1])
    again = plan(microgrid, later, state_at(microgrid, first.next_state, later.index[0]))
    assert list(again.table["kiln_kw"]) == approx([2, 2, 0, 0])


def test_a_job_that_is_done_runs_again_only_the_next_day():
    microgrid = site(flexible_load=[{"name": "pump", "power_kw": 2, "hours": 1}])
    morning = plan(microgrid, frame(steps=12))
    rest = plan(microgrid, frame("2025-06-02 12:00", steps=36), morning.next_state).table["pump_kw"]
    assert (rest.iloc[:12].sum(), rest.iloc[12:].sum()) == approx((0, 2))


def test_a_fresh_charge_keeps_the_batterys_age():
    microgrid = site(battery=[ideal_battery(cell="lfp_naumann")])
    aged = plan(microgrid, frame(load_kw=[5, 5]), state(soc=1)).next_state
    fresh = aged.with_soc(microgrid, 0.7).batteries["store"]
    assert (fresh.soc, fresh.ageing.hours) == (0.7, 2)
    with pytest.raises(UserError, match="as a fraction"):
        aged.with_soc(microgrid, 70)


def test_a_name_that_the_site_lacks_is_pointed_out():
    assert "names 'vna'" in plan(site(), frame(), state(evs={"vna": {}})).notes[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"format_version": 3, "novel": 1}', "Upgrade gridcast"),
        ('{"batteries": ', "not valid JSON"),
        ('{"batteries": {"store": {"soc": 55}}}', "batteries.store.soc"),
        ('{"peeks": {}}', "Did you mean 'peaks'"),
    ],
)
def test_a_faulty_state_file_is_refused_clearly(text, words, tmp_path):
    (tmp_path / "state.json").write_text(text)
    with pytest.raises(UserError, match=words):
        State.read(tmp_path / "state.json")
