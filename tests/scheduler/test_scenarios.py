import numpy as np
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state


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
    assert (risk(1).mean, risk(1).worst) == approx((0.8, 0.8))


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
