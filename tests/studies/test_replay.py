import numpy as np
import pytest
from pytest import approx

from gridcast.studies.operators import Planner, foreseen
from gridcast.studies.replay import compare, perfect_foresight, run
from gridcast_scheduler.state import State
from tests.studies.helpers import DEAR_EVENINGS, microgrid, steady_days


def compared(site, days, soc=0):
    return compare(site, days, State().with_soc(site, soc))


def test_each_strategy_pays_what_can_be_worked_out_by_hand():
    runs = compared(microgrid(wear_cost_per_kwh=0.05), steady_days(3))
    without = 3 * 5 * (20 * 0.1 + 4 * 0.4)
    assert runs["no_battery"].cost == approx(without)
    assert runs["self_consumption"].cost == approx(without)
    assert runs["perfect_foresight"].cost == approx(without - 3 * 10 * (0.3 - 0.05))
    assert runs["wear_aware"].cost == approx(runs["perfect_foresight"].cost)
    assert runs["perfect_foresight"].daily_cost.sum() == approx(runs["perfect_foresight"].cost)


def test_wear_blind_plans_pay_for_the_wear_that_they_ignore():
    runs = compared(microgrid(wear_cost_per_kwh=0.5), steady_days(1))
    assert runs["wear_aware"].totals["discharged_kwh"] == 0
    assert runs["wear_blind"].totals["wear"] == approx(5)
    assert runs["wear_blind"].cost - runs["no_battery"].cost == approx(5 - 3)


def test_the_bill_is_paid_on_what_came_and_not_on_the_forecast():
    own = compared(microgrid(wear_cost_per_kwh=0), steady_days(1, load_kw=1, forecast=2.5))["wear_aware"]
    assert own.steps["battery_kw"].iloc[16:20].tolist() == approx([1] * 4)  # not the 2.5 kW of the plan
    assert own.totals["energy"] == approx(0.1 * (24 + 10 * own.steps["soc"].iloc[-1]))


def test_each_month_touched_pays_its_demand_charge_once():
    site = microgrid({"import_price": 0, "demand_charge_per_kw": 10}, wear_cost_per_kwh=0)
    assert compared(site, steady_days(4, start="2025-06-29"))["no_battery"].totals["demand"] == approx(100)


def test_an_impossible_day_is_counted_and_run_by_the_rule():
    site = microgrid(tables={"grid": {"import_limit_kw": 3}}, wear_cost_per_kwh=0)
    own = compared(site, steady_days(2))["wear_aware"]
    assert len(own.failures) == own.totals["failed_plans"] == 2
    assert own.totals["hours_over_limit"] == 48


def test_a_flat_wear_price_alone_leaves_the_capacity_whole():
    for keys, fades in (({}, False), ({"cell": "lfp_naumann"}, True)):
        site = microgrid(wear_cost_per_kwh=0.02, **keys)
        state = run(Planner(site), [day[0] for day in steady_days(2)], State().with_soc(site, 0)).state
        assert (site.battery[0].present_kwh(state) < 10) == fades


def test_foresight_is_cut_at_a_months_end_and_looks_past_it():
    first, second = foreseen(steady_days(10, start="2025-06-25"), most_steps=8 * 24)
    assert (len(first.actual), len(first.outlook.frame), first.outlook.plan_steps) == (144, 168, 144)
    assert (len(second.actual), second.outlook.end) == (96, None)


def test_every_kind_of_asset_is_replayed():
    tables = {
        "ev": [{"name": "van", "max_kw": 4, "arrive": "17:00", "depart": "07:00", "energy_kwh": 8}],
        "flexible_load": [{"name": "pump", "power_kw": 2, "hours": 2}],
        "generator": [{"name": "diesel", "max_kw": 3, "cost_per_kwh": 0.3}],
    }
    site = microgrid(DEAR_EVENINGS, tables, wear_cost_per_kwh=0.02)
    runs = compared(site, steady_days(3, forecast=4.0))
    assert runs["no_battery"].cost > runs["planned_devices"].cost > runs["wear_aware"].cost
    for own in runs.values():
        assert own.totals["balance_error_kw"] < 1e-6
        assert own.steps["pump_kw"].sum() == approx(3 * 4)
        assert own.steps["van_kw"]["2025-06-01 17:00":"2025-06-02 06:00"].sum() == approx(8)


@pytest.mark.parametrize("seed", range(3))
def test_no_strategy_beats_perfect_foresight_or_breaks_a_limit(seed):
    load_kw = np.random.default_rng(seed).normal(3, 4, 96)
    site = microgrid(
        DEAR_EVENINGS | {"demand_charge_per_kw": 2},
        wear_cost_per_kwh=0.02,
        soc_min=0.1,
        charge_efficiency=0.9,
    )
    runs = compared(site, steady_days(4, load_kw, forecast=3.0), soc=0.1)
    for own in runs.values():
        assert own.cost >= runs["perfect_foresight"].cost - 1e-3
        assert own.steps["soc"].dropna().between(0.1 - 1e-9, 1 + 1e-9).all()
        assert own.steps["battery_kw"].abs().max() <= 5 + 1e-9


def test_perfect_foresight_is_not_held_to_one_days_time_limit():
    site = microgrid(tables={"planning": {"time_limit_s": 1e-9}}, wear_cost_per_kwh=0)
    assert perfect_foresight(site, steady_days(2), State().with_soc(site, 0)).cost == approx(2 * (18 - 3))
