import json

import numpy as np
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.state import State
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state
from tests.scheduler.random_sites import random_scenarios


def second_hour(*loads_kw):
    return {"load_kw": np.array([[0, load_kw] for load_kw in loads_kw], dtype=float)}


def test_scenarios_equal_to_the_forecast_change_nothing():
    microgrid = site({"demand_charge_per_kw": 5}, battery=[ideal_battery(wear_cost_per_kwh=0.01)])
    outlook = frame(load_kw=[0, 8], buy=[0.1, 0.3])
    alone = plan(microgrid, outlook, state(soc=0))
    same = plan(microgrid, outlook, state(soc=0), scenarios=second_hour(8, 8))
    assert list(same.table["battery_kw"]) == approx(list(alone.table["battery_kw"]))
    assert same.risk.worst == approx(alone.cost.total)


@pytest.mark.parametrize(("dear", "bought_kwh"), [(0.15, 4), (0.5, 8)])
def test_the_plan_buys_for_a_high_load_if_its_chance_pays_for_that(dear, bought_kwh):
    """A newsvendor: the load is 8 in one case of four, so a fifth kWh at 0.10 needs a price above 0.40."""
    outlook = frame(load_kw=[0, 4], buy=[0.1, dear])
    made = plan(site(battery=[ideal_battery()]), outlook, state(soc=0), scenarios=second_hour(4, 4, 8))
    assert made.table["grid_kw"].iloc[0] == approx(bought_kwh, abs=0.21)  # levels are 1/24 of 10 kWh apart
    assert made.table["battery_kw"].iloc[1] == approx(4)


def test_a_cvar_weight_trades_the_mean_cost_for_the_worst():
    def risk(weight):
        microgrid = site(battery=[ideal_battery()], planning={"cvar_weight": weight, "cvar_level": 0.75})
        outlook = frame(load_kw=[0, 4], buy=[0.1, 0.15])
        return plan(microgrid, outlook, state(soc=0), scenarios=second_hour(4, 4, 8)).risk

    assert (risk(0).mean, risk(0).worst) == approx((0.6, 1.0))
    assert (risk(1).mean, risk(1).worst) == approx((0.8, 0.8), abs=0.03)


def test_a_job_keeps_away_from_an_hour_that_may_set_a_peak():
    microgrid = site(
        {"demand_charge_per_kw": 10}, flexible_load=[{"name": "pump", "power_kw": 5, "hours": 1}]
    )
    outlook, start = frame(load_kw=[0, 10], buy=[0.2, 0.1]), state(peak_kw=20)
    assert list(plan(microgrid, outlook, start).table["pump_kw"]) == approx([0, 5])
    assert list(plan(microgrid, outlook, start, scenarios=second_hour(5, 19)).table["pump_kw"]) == approx(
        [5, 0]
    )


def test_a_scenario_beyond_the_import_limit_does_not_make_the_day_impossible():
    made = plan(site(grid={"import_limit_kw": 20}), frame(load_kw=[0, 10]), scenarios=second_hour(10, 30))
    assert made.status == "optimal"


@pytest.mark.parametrize(
    "scenarios", [{"load_kw": np.ones((2, 3))}, second_hour(1, np.nan), {"buy": np.ones((2, 2))}]
)
def test_faulty_scenarios_are_refused(scenarios):
    with pytest.raises(UserError, match="scenarios for"):
        plan(site(), frame(steps=2), scenarios=scenarios)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("demand_charge", [0, 10])
def test_a_plan_over_scenarios_is_kept_until_a_real_gain_appears(seed, demand_charge):
    random, hours = np.random.default_rng(seed), np.arange(24)
    outlook = frame(
        load_kw=random.uniform(5, 30, 24),
        pv_kw=np.maximum(40 - 8 * abs(hours - 12), 0),
        buy=np.where(abs(hours - 13) < 7, 0.3, 0.15),
        sell=0.05,
    )
    microgrid = site(
        {"demand_charge_per_kw": demand_charge},
        battery=[{"name": "store", "capacity_kwh": 60, "charge_kw": 20, "discharge_kw": 20}],
    )
    scenarios = random_scenarios(outlook, seed, count=8)
    first = plan(microgrid, outlook, state(soc=0.3, peak_kw=35), scenarios=scenarios)
    in_force = state_at(
        microgrid, State.parse(json.loads(first.next_state.text()), "state"), outlook.index[0]
    )

    def moved_kwh(price_change):
        again = plan(
            microgrid, outlook.assign(buy=outlook["buy"] + price_change), in_force, scenarios=scenarios
        )
        return (again.table["battery_kw"] - first.table["battery_kw"]).abs().sum()

    assert moved_kwh(0) == approx(0, abs=1e-3)
    assert moved_kwh(random.normal(0, 1e-4, 24)) == approx(0, abs=1e-3)
    assert moved_kwh(np.where(hours < 3, 1, 0)) > 5


def test_the_risk_of_a_certain_day_is_the_plans_own_saving_even_where_a_peak_will_be_passed():
    past = frame("2025-05-05 00:00", steps=28 * 24, load_kw=100)
    outlook = frame(load_kw=[0, 8], buy=[0.1, 0.3])
    microgrid = site({"demand_charge_per_kw": 10}, battery=[ideal_battery()])
    made = plan(microgrid, outlook, state(soc=0.5), scenarios=second_hour(8, 8), past=past)
    assert made.passing_saving != approx(0)
    assert made.risk.mean_saving == approx(made.saving)
