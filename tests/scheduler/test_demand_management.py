import pytest
from pytest import approx

from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

BATTERY = [ideal_battery(20, wear_cost_per_kwh=0.01)]
SECOND_HOUR = {"start": "01:00", "end": "02:00"}


def test_an_import_band_shaves_the_top_and_fills_the_valley():
    microgrid = site(battery=BATTERY, import_band={"min_kw": 10, "max_kw": 20})
    made = plan(microgrid, frame(load_kw=[4, 26, 15]), state(soc=0))
    assert list(made.table["grid_kw"]) == approx([10, 20, 15])
    assert list(made.table["import_cap_kw"]) == approx([20, 20, 20])
    assert not made.shortfalls


def test_a_band_that_cannot_be_kept_bends_and_does_not_waste_generation():
    microgrid = site(import_band={"min_kw": 5, "max_kw": 20}, pv={"curtailable": True})
    made = plan(microgrid, frame(load_kw=[10, 26], pv_kw=[8, 0]))
    assert list(made.table["grid_kw"]) == approx([2, 26])
    assert [short.amount for short in made.shortfalls] == approx([6, 3])


@pytest.mark.parametrize(("penalty", "grid_kw", "paid"), [(None, [17, 3], 0), (0.005, [10, 10], 0.035)])
def test_a_demand_response_cap_is_kept_unless_its_penalty_is_cheaper(penalty, grid_kw, paid):
    microgrid = site(
        battery=BATTERY, demand_response=[SECOND_HOUR | {"cap_kw": 3, "penalty_per_kwh": penalty}]
    )
    made = plan(microgrid, frame(load_kw=[10, 10]), state(soc=0))
    assert list(made.table["grid_kw"]) == approx(grid_kw)
    assert made.cost.other == approx(paid)


@pytest.mark.parametrize(("baseline_kw", "grid_kw", "earned"), [(None, 0, 5), (6, 0, 3), (0.1, 10, 0)])
def test_a_reward_is_earned_only_below_the_baseline(baseline_kw, grid_kw, earned):
    window = SECOND_HOUR | {"reward_per_kwh": 0.5, "baseline_kw": baseline_kw}
    made = plan(site(battery=BATTERY, demand_response=[window]), frame(load_kw=[10, 10]), state(soc=0))
    assert made.table["grid_kw"].iloc[1] == approx(grid_kw)
    assert made.cost.other == approx(-earned)


def test_a_carbon_price_moves_a_job_to_the_cleaner_hour():
    tables = {"flexible_load": [{"name": "pump", "power_kw": 2, "hours": 1}]}
    outlook = frame(buy=[0.10, 0.12], co2=[0.6, 0.1])
    assert list(plan(site(**tables), outlook).table["pump_kw"]) == approx([2, 0])
    made = plan(site(**tables, carbon={"price_per_kg": 0.1, "grid_kg_per_kwh": "co2"}), outlook)
    assert list(made.table["pump_kw"]) == approx([0, 2])
    assert (made.cost.energy, made.cost.other) == approx((0.24, 0.02))


def test_a_time_of_use_demand_charge_is_dodged_in_its_own_hours_only():
    microgrid = site({"demand": [SECOND_HOUR | {"charge_per_kw": 10}]}, battery=BATTERY)
    made = plan(microgrid, frame(load_kw=[50, 30, 50]), state(soc=0))
    assert list(made.table["grid_kw"]) == approx([70, 10, 50])
    assert made.cost.demand == approx(100)


def test_nothing_is_shaved_below_the_ratchet():
    microgrid = site({"demand_charge_per_kw": 10, "demand_ratchet": 0.8}, battery=BATTERY)
    made = plan(microgrid, frame(load_kw=[70, 90]), state(soc=0, peaks={"all_hours": {"2025-01": 110}}))
    assert list(made.table["grid_kw"]) == approx([72, 88])


def test_each_month_of_a_plan_has_its_own_peak():
    made = plan(
        site({"demand_charge_per_kw": 10}), frame("2025-06-30 23:00", load_kw=[30, 20]), state(peak_kw=25)
    )
    assert made.cost.demand == approx(50 + 200)


def test_the_battery_lets_a_short_spike_pass_that_the_meter_averages_away():
    microgrid = site({"demand_charge_per_kw": 10, "demand_interval_minutes": 30}, battery=BATTERY)
    outlook = frame(minutes=15, load_kw=[30, 10, 30, 30])
    made = plan(microgrid, outlook, state(soc=0, peak_kw=25))
    assert made.table["battery_kw"].clip(lower=0).sum() == approx(10)
    assert made.cost.demand == approx(0)


def test_under_net_metering_storing_a_surplus_gains_nothing():
    made = plan(
        site({"net_metering": True}, battery=BATTERY), frame(load_kw=[0, 5], pv_kw=[5, 0]), state(soc=0)
    )
    assert not made.table["battery_kw"].any()
    assert made.cost.total == approx(0)
