"""Reasons, the cost of limits, and impossible days."""

import numpy as np
import pytest
from pytest import approx

from gridcast_scheduler.errors import ImpossibleDay
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state


def sentences(findings):
    return [finding.sentence for finding in findings]


def test_each_block_of_a_battery_has_a_sentence_and_their_money_adds_up_to_the_saving():
    microgrid = site({"currency": "EUR"}, battery=[ideal_battery(wear_cost_per_kwh=0.02)])
    made = plan(microgrid, frame(load_kw=[0, 0, 5, 5], buy=[0.1, 0.2, 0.4, 0.4]), state(soc=0))
    charge, discharge = sentences(made.reasons)
    assert charge == (
        "00:00–01:00: store charges 10 kWh from the grid, paying 1.00 EUR at 0.10 a kWh, "
        "for use from 02:00 at 0.40 a kWh."
    )
    assert discharge.startswith(
        "02:00–04:00: store discharges 10 kWh to the building at 0.40 a kWh, "
        "which saves 4.00 EUR on the bill, for 0.20 EUR of wear"
    )
    assert sum(reason.money for reason in made.reasons) == approx(made.saving) == approx(2.8)


def test_peak_shaving_names_the_peak_and_the_demand_charge():
    microgrid = site(
        {"demand_charge_per_kw": 15}, battery=[ideal_battery(30, soc_end=1, wear_cost_per_kwh=0.05)]
    )
    made = plan(microgrid, frame(load_kw=[80, 120, 80]), state(soc=1, peak_kw=100))
    assert "300.00 of it by holding the peak at 100 kW instead of 120 kW" in made.reasons[0].sentence
    assert made.reasons[1].sentence.endswith("to end at 100%.")


def test_a_shifted_job_is_compared_with_starting_at_once():
    made = plan(site(flexible_load=[{"name": "pump", "power_kw": 2, "hours": 1}]), frame(buy=[0.3, 0.1]))
    assert sentences(made.reasons) == [
        "01:00–02:00: pump uses 2 kWh at 0.10 a kWh, which saves 0.40 against starting at once."
    ]


def test_a_job_is_not_credited_with_a_peak_that_only_the_batterys_charging_would_cause():
    pump = {"name": "pump", "power_kw": 2, "hours": 1}
    microgrid = site({"demand_charge_per_kw": 15}, battery=[ideal_battery(soc_end=1)], flexible_load=[pump])
    made = plan(microgrid, frame(load_kw=[0, 0], buy=[0.1, 0.1001]), state(soc=0, peak_kw=6))
    assert not any("peak" in sentence for sentence in sentences(made.reasons))


def test_a_binding_limit_is_priced_and_a_slack_one_is_not_listed():
    battery = ideal_battery(100, charge_kw=4, discharge_kw=50)
    microgrid = site(battery=[battery], grid={"import_limit_kw": 500})
    limits = plan(microgrid, frame(load_kw=[0, 0, 20], buy=[0.1, 0.2, 0.5]), state(soc=0)).limits
    assert {limit.limit: limit.money for limit in limits} == approx(
        {"store's charge_kw of 4 kW": 0.4 + 0.3, "store's soc_min of 0%": 0.5}, abs=1e-3
    )


def test_the_import_limit_is_priced_with_binaries_in_the_model():
    pump = {"name": "pump", "power_kw": 3, "hours": 1}
    microgrid = site(battery=[ideal_battery(100)], grid={"import_limit_kw": 10}, flexible_load=[pump])
    limits = plan(microgrid, frame(load_kw=[0, 15], buy=[0.1, 0.5]), state(soc=0)).limits
    assert {limit.limit: limit.money for limit in limits}["the import limit of 10 kW"] == approx(
        0.4, abs=1e-3
    )


def test_a_limit_behind_a_shortfall_is_not_given_a_price():
    car = {"name": "car", "max_kw": 11, "arrive": "00:00", "depart": "02:00", "energy_kwh": 30}
    assert sentences(plan(site(ev=[car]), frame(steps=2)).limits) == [
        "Loosening car's max_kw of 11 kW by 1 kW would reduce a shortfall."
    ]


def test_a_battery_too_small_for_the_overload_is_named_with_the_repair_that_suffices():
    def day(limit_kw):
        microgrid = site(battery=[ideal_battery(8, 50)], grid={"import_limit_kw": limit_kw})
        return plan(microgrid, frame(load_kw=[20, 60, 60, 20]), state(soc=0))

    with pytest.raises(ImpossibleDay, match=r"01:00–03:00.*soc_max.*by 6 kW, to 56"):
        day(50)
    assert day(56).status == "optimal"
    with pytest.raises(ImpossibleDay):
        day(55.9)


def test_a_surplus_beyond_the_export_limit_suggests_curtailment():
    with pytest.raises(ImpossibleDay, match=r"01:00–02:00.*export limit of 5 kW.*by 3 kW, to 8.*curtailable"):
        plan(site(grid={"export_limit_kw": 5}), frame(load_kw=2, pv_kw=[0, 10]))


def test_a_lossy_battery_may_not_burn_a_surplus_to_make_a_day_possible():
    battery = ideal_battery(10, 50, charge_efficiency=0.8, discharge_efficiency=0.8)
    with pytest.raises(ImpossibleDay, match="by 1 kW"):
        plan(site(battery=[battery], grid={"export_limit_kw": 0}), frame(pv_kw=1), state(soc=1))


@pytest.mark.parametrize(("pv_kw", "price"), [(20, "0.08"), (6, "0.19")])
def test_a_car_on_surplus_pays_the_export_that_it_forgoes_whatever_the_scenarios_say(pv_kw, price):
    car = {"name": "car", "max_kw": 12, "arrive": "00:00", "depart": "01:00", "energy_kwh": 12}
    microgrid = site(ev=[car], pv={"curtailable": True}, grid={"export_limit_kw": 20})
    outlook = frame(pv_kw=[pv_kw, 0], buy=0.3, sell=0.08)
    made = plan(microgrid, outlook, scenarios={"pv_kw": np.array([[50, 0], [60, 0.0]])})
    assert f"car charges 12 kWh at {price} a kWh" in made.reasons[0].sentence


def test_a_reserve_against_a_peak_is_not_told_as_a_trade_at_a_loss():
    microgrid = site({"demand_charge_per_kw": 10}, battery=[ideal_battery()])
    outlook = frame(load_kw=[0, 10, 0], buy=[0.138, 0.08, 0.08], sell=0.05)
    scenarios = {"load_kw": np.array([[0, 10, 0], [0, 30, 0.0]])}
    charge = plan(microgrid, outlook, state(soc=0, peak_kw=20), scenarios=scenarios).reasons[0].sentence
    assert "as a reserve to hold import at" in charge


def test_a_visit_is_not_credited_with_the_saving_of_another():
    car = {"name": "car", "max_kw": 10, "arrive": "23:00", "depart": "01:00", "energy_kwh": 10}
    start = state(evs={"car": {"needed_kwh": 10}})
    made = plan(site(ev=[car]), frame(buy=[0.1, *[0.3] * 23, 0.1]), start)
    assert [reason.money for reason in made.reasons] == approx([0, 10 * (0.3 - 0.1)])
    assert made.reasons[0].sentence.endswith("for 1.00, as no cheaper time is open to it.")


def test_only_the_hours_of_a_job_that_were_moved_save_anything():
    pump = {"name": "pump", "power_kw": 2, "hours": 2, "interruptible": True}
    made = plan(site(flexible_load=[pump]), frame(buy=[0.1, 0.5, 0.5, 0.2]))
    assert [reason.money for reason in made.reasons] == approx([0, 2 * (0.5 - 0.2)])


def test_a_car_that_avoids_a_busy_cheap_hour_does_not_deny_that_hour():
    car = {"name": "car", "max_kw": 10, "arrive": "00:00", "depart": "02:00", "energy_kwh": 10}
    microgrid = site({"demand_charge_per_kw": 10}, ev=[car])
    made = plan(microgrid, frame(load_kw=[0, 20], buy=[0.3, 0.1]), state(peak_kw=20))
    assert sentences(made.reasons) == ["00:00–01:00: car charges 10 kWh at 0.30 a kWh for 3.00."]


def test_charging_that_sets_a_peak_names_its_cost_and_a_mean_price_is_called_one():
    microgrid = site({"demand_charge_per_kw": 2}, battery=[ideal_battery(soc_end=1)])
    made = plan(microgrid, frame(load_kw=[20, 20], buy=[0.1, 0.2]), state(soc=0, peak_kw=20))
    assert made.reasons[0].sentence.endswith(
        "paying 1.50 at 0.15 a kWh on average and 10.00 for a higher peak, to end at 100%."
    )


def test_a_reserve_above_the_end_charge_is_not_put_down_to_it():
    microgrid = site({"demand_charge_per_kw": 10}, battery=[ideal_battery(soc_end=0.1)])
    outlook = frame(load_kw=[0, 10, 10, 10], buy=[0.1, 0.08, 0.08, 0.08], sell=0.0)
    scenarios = {"load_kw": np.array([[0, 10, 10, 10], [0, 30, 10, 10.0]])}
    made = plan(microgrid, outlook, state(soc=0, peak_kw=20), scenarios=scenarios)
    assert "as a reserve to hold import at" in made.reasons[0].sentence


def test_a_discharge_down_to_the_end_charge_says_so():
    made = plan(site(battery=[ideal_battery(soc_end=0.1)]), frame(load_kw=[0, 10], buy=0.1), state(soc=1))
    assert made.reasons[-1].sentence.endswith("it is to end at 10%.")
