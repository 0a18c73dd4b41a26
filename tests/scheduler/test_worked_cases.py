"""Small days whose answers can be worked out by hand. Each is a kind of fault known from other schedulers."""

import io
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_core.days import day_steps
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.errors import ImpossibleDay
from gridcast_scheduler.model.backend import search as solver
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.state import State
from tests.scheduler.helpers import ZONE, frame, ideal_battery, plan, site, state


@pytest.mark.parametrize(
    ("day", "steps", "cost"), [(date(2025, 3, 30), 92, 46), (date(2025, 10, 26), 100, 50)]
)
def test_01_clock_change_days_have_their_own_length(day, steps, cost, tmp_path):
    index = day_steps(day, ZONE, pd.Timedelta(minutes=15))
    microgrid = site(battery=[ideal_battery()])
    made = plan(microgrid, pd.DataFrame({"load_kw": 10.0, "buy": 0.2, "sell": 0.0}, index), state(soc=0))
    assert (len(made.table), made.cost.total) == (steps, approx(cost))

    read = pd.read_csv(io.StringIO(csv_text(made.table)))
    assert list(pd.to_datetime(read["timestamp"], utc=True)) == list(index)
    (tmp_path / "state.json").write_text(made.next_state.text())
    loaded = State.read(tmp_path / "state.json")
    assert loaded.at == index[-1] + index.freq
    assert state_at(microgrid, loaded, index[11]).at.timestamp() == index[11].timestamp()


def test_02_a_full_battery_does_not_burn_energy_at_a_negative_price():
    battery = ideal_battery(10, 5, charge_efficiency=0.9, discharge_efficiency=0.9)
    made = plan(site(battery=[battery], grid={"export_limit_kw": 0}), frame(steps=4, buy=-0.1), state(soc=1))
    assert made.table[["battery_kw", "grid_kw"]].to_numpy() == approx(0)
    assert made.cost.total == approx(0)


@pytest.mark.parametrize(("curtailable", "curtailed_kw", "cost"), [(True, 8, 0), (False, 0, 0.4)])
def test_03_a_negative_export_price_curtails_what_can_be_curtailed(curtailable, curtailed_kw, cost):
    microgrid = site(battery=[ideal_battery()], pv={"curtailable": curtailable})
    made = plan(microgrid, frame(load_kw=2, pv_kw=10, sell=-0.05), state(soc=1))
    assert made.table["curtailed_kw"].iloc[0] == approx(curtailed_kw)
    assert made.cost.total == approx(cost)


@pytest.mark.parametrize(
    ("peak_kw", "socs"),
    [(100, [0.165, 0.19, 0.2, 0.2, 0.2, 0.2, 0.2]), (24, [0.15, 0.16, 0.17, 0.18, 0.19, 0.2, 0.2])],
)
def test_04_a_battery_below_its_floor_recovers_without_a_new_peak(peak_kw, socs):
    microgrid = site({"demand_charge_per_kw": 15}, battery=[ideal_battery(100, 10, soc_min=0.2)])
    outlook = frame(minutes=15, load_kw=20, buy=np.linspace(0.5, 0.2, 7))
    made = plan(microgrid, outlook, state(soc=0.14, peak_kw=peak_kw))
    assert list(made.table["soc"]) == approx(socs)
    assert made.cost.demand == approx(0)
    assert "starts at 14%, below its soc_min of 20%" in made.notes[0]


def test_05_an_ev_that_cannot_be_filled_charges_flat_out_and_says_so():
    van = {"name": "van", "max_kw": 11, "arrive": "00:00", "depart": "02:00", "energy_kwh": 25.96}
    outlook = frame(load_kw=[0, 0, 0, 5], buy=[0.2, 0.2, 0.1, 0.5])
    made = plan(site(ev=[van], battery=[ideal_battery()]), outlook, state(soc=0))
    assert list(made.table["van_kw"]) == approx([11, 11, 0, 0])
    assert [(short.asset, short.amount) for short in made.shortfalls] == [("van", approx(3.96))]
    assert list(made.table["battery_kw"]) == approx([0, 0, -5, 5])


def test_06_an_impossible_hour_names_the_limits_and_the_repair():
    microgrid = site(battery=[ideal_battery(100, 5)], grid={"import_limit_kw": 50})
    with pytest.raises(ImpossibleDay) as caught:
        plan(microgrid, frame(load_kw=[30] * 18 + [60] + [30] * 5), state(soc=0.5))
    for words in ("18:00–19:00", "import limit of 50 kW", "store's discharge_kw of 5 kW", "by 5 kW, to 55"):
        assert words in str(caught.value)


@pytest.mark.parametrize("steps", [1, 4, 24])
@pytest.mark.parametrize("capacity_kwh", [10, 20])
def test_07_stored_energy_is_not_dumped_at_the_horizons_end(steps, capacity_kwh):
    microgrid = site(battery=[ideal_battery(capacity_kwh, end_value_per_kwh=None)])
    made = plan(microgrid, frame(steps=steps, load_kw=0.1, buy=0.3, sell=0.05), state(soc=10 / capacity_kwh))
    assert made.table["battery_kw"].to_numpy() == approx(0.1)


@pytest.mark.parametrize("steps", [1, 4, 24])
def test_08_a_last_surplus_is_stored(steps):
    microgrid = site(
        battery=[ideal_battery(end_value_per_kwh=None)], pv={"curtailable": True}, grid={"export_limit_kw": 0}
    )
    made = plan(microgrid, frame(pv_kw=[0] * (steps - 1) + [5], buy=0.3), state(soc=0.5))
    assert made.table["soc"].iloc[-1] == approx(1)
    assert made.table[["curtailed_kw", "grid_kw"]].to_numpy() == approx(0)


def test_09_quarter_hour_prices_are_not_averaged():
    outlook = frame(minutes=15, load_kw=4, buy=[0.1, 0.1, 0.1, 0.5])
    made = plan(site(battery=[ideal_battery(1, 4)]), outlook, state(soc=0), data_step=pd.Timedelta(hours=1))
    assert made.cost.total == approx(0.4)


@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_10_a_demand_charge_does_not_scale_with_the_step(minutes):
    outlook = frame(minutes=minutes, steps=60 // minutes, load_kw=10, buy=0.2)
    cost = plan(site({"demand_charge_per_kw": 15}), outlook).cost
    assert (cost.energy, cost.demand) == approx((2, 150))


@pytest.mark.parametrize(("peak_kw", "battery_kw"), [(150, [0, 0, 0]), (100, [0, 20, -20])])
def test_11_only_import_above_the_peak_so_far_is_shaved(peak_kw, battery_kw):
    battery = ideal_battery(30, soc_end=1, wear_cost_per_kwh=0.05)
    microgrid = site({"demand_charge_per_kw": 15}, battery=[battery])
    made = plan(microgrid, frame(load_kw=[80, 120, 80]), state(soc=1, peak_kw=peak_kw))
    assert list(made.table["battery_kw"]) == approx(battery_kw)
    assert made.cost.demand == approx(0)


def test_12_the_meter_averages_over_its_own_interval():
    microgrid = site({"demand_charge_per_kw": 1, "demand_interval_minutes": 30})
    made = plan(microgrid, frame(minutes=5, load_kw=[120, 60, 60, 60, 60, 60]))
    assert made.cost.demand == approx(70)
    assert made.next_state.peaks == {"all_hours": {"2025-06": approx(70)}}


@pytest.mark.parametrize(
    ("tables", "column"),
    [
        ({"battery": [ideal_battery(5, soc_end=1)]}, "battery_kw"),
        (
            {"ev": [{"name": "van", "max_kw": 5, "arrive": "00:00", "depart": "04:00", "energy_kwh": 5}]},
            "van_kw",
        ),
        ({"flexible_load": [{"name": "pump", "power_kw": 5, "hours": 1}]}, "pump_kw"),
    ],
)
def test_13_a_new_plan_moves_only_for_a_real_gain(tables, column):
    microgrid, outlook = site(**tables), frame(steps=4, buy=0.1)
    scheduler = Scheduler(microgrid)
    start = state(soc=0) if "battery" in tables else state()
    first = scheduler.plan(Outlook(outlook), start)
    chosen = first.table[column].abs().argmax()
    other = (chosen + 2) % 4

    def replanned_hour(price):
        changed = outlook.assign(buy=np.where(np.arange(4) == other, price, 0.1))
        power = scheduler.plan(
            Outlook(changed), state_at(microgrid, first.next_state, outlook.index[0])
        ).table[column]
        assert power.abs().max() == approx(5)
        return power.abs().argmax()

    assert [replanned_hour(price) for price in (0.1, 0.0999, 0.05)] == [chosen, chosen, other]
    pd.testing.assert_frame_equal(scheduler.plan(Outlook(outlook), start).table, first.table)


def test_14_a_running_job_keeps_running():
    microgrid = site(flexible_load=[{"name": "pump", "power_kw": 2, "hours": 4}])
    made = plan(microgrid, frame("2025-06-02 12:00", buy=[0.3, 0.1]), state(jobs={"pump": {"hours_done": 3}}))
    assert list(made.table["pump_kw"]) == approx([2, 0])
    assert made.cost.total == approx(0.6)


def crowded_day(**planning):
    """Three hour-long jobs, of which only one fits into the cheap hour. The relaxation splits one."""
    jobs = [{"name": f"job{kw}", "power_kw": kw, "hours": 1} for kw in (4, 5, 6)]
    return site(flexible_load=jobs, grid={"import_limit_kw": 8}, planning=planning), frame(
        buy=[0.1, 0.2, 0.3]
    )


def test_15_a_timeout_returns_the_checked_plan_in_hand_with_its_gap(monkeypatch):
    dive = solver._Search.dive

    def dive_until_time_is_up(search, relaxed, _gap):
        found = dive(search, relaxed, 1e6)
        search.deadline = 0
        return found

    monkeypatch.setattr(solver._Search, "dive", dive_until_time_is_up)
    made = plan(*crowded_day())
    assert made.status == "time_limit"
    assert sorted(made.table["grid_kw"]) == approx([4, 5, 6])
    assert made.gap == approx(made.cost.total - (8 * 0.1 + 7 * 0.2), abs=1e-4)
    assert "time limit" in made.notes[0]


def test_15_a_timeout_with_no_plan_is_an_error():
    with pytest.raises(UserError, match=r"No plan was found within planning\.time_limit_s"):
        plan(*crowded_day(time_limit_s=1e-9))


def test_16_a_reused_model_takes_every_new_bound():
    outlook = Outlook(frame(load_kw=20, buy=1))
    scheduler = Scheduler(site(battery=[ideal_battery(soc_min=0.1)]))
    assert scheduler.plan(outlook, state(soc=1)).table["battery_kw"].iloc[0] == approx(9)
    (model,) = scheduler._models.values()
    scheduler.microgrid = site(battery=[ideal_battery(soc_min=0.4)])
    assert scheduler.plan(outlook, state(soc=1)).table["battery_kw"].iloc[0] == approx(6)
    assert list(scheduler._models.values()) == [model]


def test_17_the_grid_is_never_bought_from_and_sold_to_at_once():
    microgrid = site(grid={"import_limit_kw": 50, "export_limit_kw": 50})
    made = plan(microgrid, frame(steps=3, buy=0.1, sell=0.12))
    assert made.cost.total == approx(0)
    assert made.objective == approx(0)


@pytest.mark.parametrize(("reexport", "bought_kw", "cost"), [(False, 4, 0.4), (True, 10, 1 - 6 * 0.4)])
def test_18_grid_energy_is_not_sold_back_where_that_is_banned(reexport, bought_kw, cost):
    microgrid = site({"reexport": reexport}, battery=[ideal_battery()])
    made = plan(microgrid, frame(load_kw=[0, 4], buy=[0.1, 0.5], sell=[0, 0.4]), state(soc=0))
    assert made.table["grid_kw"].iloc[0] == approx(bought_kw)
    assert made.cost.total == approx(cost)
