from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.controller import OrderController, Readings, control
from gridcast_scheduler.simulation.execution import execute
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

CAR = {"name": "car", "max_kw": 10, "min_kw": 4, "arrive": "00:00", "depart": "03:00", "energy_kwh": 10}


def run(microgrid, outlook, start, **actual):
    return execute(microgrid, plan(microgrid, outlook, start), outlook.assign(**actual))


def test_a_row_of_plan_csv_is_all_that_the_controller_needs(tmp_path):
    microgrid = site(battery=[ideal_battery()])
    plan(microgrid, frame(load_kw=[4, 4], buy=0.3), state(soc=1)).table.to_csv(tmp_path / "plan.csv")
    order = pd.read_csv(tmp_path / "plan.csv").iloc[0]
    set_points = control(microgrid, order, Readings(load_kw=3, hours=1, levels={"store": 1}))
    assert (set_points.power_kw, set_points.grid_kw) == ({"store": approx(3)}, approx(0))
    with pytest.raises(UserError, match="no reading for 'store'"):
        control(microgrid, order, Readings(load_kw=3, hours=1, levels={}))


def test_energy_meant_for_the_load_is_not_exported_when_the_load_stays_away():
    ran = run(site(battery=[ideal_battery()]), frame(load_kw=[5, 5], buy=0.3), state(soc=1), load_kw=[1, 7])
    assert list(ran.table["battery_kw"]) == approx([1, 7])


def test_charging_from_surplus_does_not_turn_into_buying_when_the_sun_stays_away():
    outlook = frame(load_kw=[0, 5], pv_kw=[5, 0], buy=0.3)
    ran = run(site(battery=[ideal_battery(wear_cost_per_kwh=0.01)]), outlook, state(soc=0), pv_kw=[2, 0])
    assert list(ran.table["grid_kw"]) == approx([0, 3])


def test_the_battery_does_not_charge_into_an_unforeseen_peak():
    microgrid = site({"demand_charge_per_kw": 10}, battery=[ideal_battery()])
    ran = run(microgrid, frame(load_kw=[10, 20], buy=[0.1, 0.3]), state(soc=0, peak_kw=25), load_kw=[22, 20])
    assert list(ran.table["grid_kw"]) == approx([25, 17])
    assert ran.cost.demand == approx(0)


def test_a_peak_that_has_been_passed_is_the_new_cap():
    microgrid = site({"demand_charge_per_kw": 10}, battery=[ideal_battery(100, 5, end_value_per_kwh=1)])
    ran = run(microgrid, frame(load_kw=[20, 20]), state(soc=1, peak_kw=20), load_kw=[40, 33])
    assert ran.table["grid_kw"].iloc[0] == approx(35)
    assert ran.table["battery_kw"].iloc[1] <= 0
    assert ran.state.peaks["all_hours"]["2025-06"] == approx(35)


def test_an_ev_gives_way_to_the_import_limit_and_catches_up():
    microgrid = site(ev=[CAR], grid={"import_limit_kw": 20})
    ran = run(microgrid, frame(load_kw=5, buy=[0.1, 0.2, 0.3]), state(), load_kw=[18, 14, 5])
    assert list(ran.table["car_kw"]) == approx([0, 6, 4])


def three_cars():
    """Nine hours for 30 kWh each, on a peak so far that leaves them room on the forecast."""
    cars = [
        {"name": name, "max_kw": 11, "arrive": "00:00", "depart": "09:00", "energy_kwh": 30} for name in "abc"
    ]
    microgrid = site({"demand_charge_per_kw": 12}, ev=cars, battery=[ideal_battery(wear_cost_per_kwh=0.02)])
    return microgrid, frame(steps=9, load_kw=340), state(soc=0, peak_kw=377)


@pytest.mark.parametrize("spread_kw", [0, 5])
def test_cars_wait_for_room_under_the_cap_and_catch_up(spread_kw):
    microgrid, outlook, start = three_cars()
    made = plan(microgrid, outlook, start, scenarios={"load_kw": 340 + np.outer([-1, 1], [spread_kw] * 9)})
    ran = execute(microgrid, made, outlook.assign(load_kw=[375] * 4 + [340] * 5))
    assert ran.table["grid_kw"].max() == approx(377, abs=0.1 * spread_kw + 1e-6)  # unplanned, it is 408
    assert ran.table[["a_kw", "b_kw", "c_kw"]].sum().tolist() == approx([30] * 3)


@pytest.mark.parametrize(("hour", "expected_kw"), [(0, 10), (1, 0), (3, 0)])
def test_a_car_that_comes_up_to_three_hours_early_waits_for_its_plan(hour, expected_kw):
    microgrid = site({"demand_charge_per_kw": 10}, ev=[CAR | {"arrive": "04:00", "depart": "06:00"}])
    orders = plan(microgrid, frame(load_kw=[20] * 5 + [0]), state(peak_kw=20)).orders
    readings = Readings(load_kw=20, hours=1, levels={"car": 10})
    assert control(microgrid, orders[hour], readings).power_kw == {"car": approx(expected_kw)}


def test_by_a_row_the_least_urgent_car_waits_first():
    microgrid, outlook, start = three_cars()
    row = plan(microgrid, outlook, start).table.iloc[1]
    readings = Readings(366, 1, {"store": 0, "a": 19, "b": 30, "c": 19}, peak_kw=377)
    assert control(microgrid, row, readings).power_kw == approx({"store": 0, "a": 0, "b": 11, "c": 0})
    unmeasured = control(microgrid, row, replace(readings, assumed={"a"})).power_kw
    assert unmeasured["a"] == approx(19 - row["a_needed_kwh"]) and unmeasured["a"] > 0


def test_a_car_that_has_no_slack_left_passes_the_cap_and_is_filled():
    microgrid = site({"demand_charge_per_kw": 12}, ev=[CAR])
    ran = run(microgrid, frame(steps=3, load_kw=5), state(peak_kw=15), load_kw=15)
    assert list(ran.table["car_kw"]) == approx([0, 0, 10])


def test_a_car_does_not_wait_in_a_quiet_hour_for_busier_ones_on_a_day_that_runs_high():
    """The forecast leaves room under 20 kW in each hour, but the first shows that there will be none."""
    microgrid, outlook = (
        site({"demand_charge_per_kw": 12}, ev=[CAR | {"min_kw": 0}]),
        frame(load_kw=[10, 15, 15]),
    )
    scenarios = {"load_kw": outlook["load_kw"].to_numpy() + np.array([[-6], [0], [6]])}
    made = plan(microgrid, outlook, state(peak_kw=20), scenarios=scenarios)
    ran = execute(microgrid, made, outlook.assign(load_kw=[18, 23, 23]))
    by_rows = execute(microgrid, replace(made, controller=OrderController(made.orders)), ran.horizon.frame)
    assert ran.table["car_kw"].sum() == approx(10)
    assert ran.table["grid_kw"].max() < by_rows.table["grid_kw"].max() - 0.5


@pytest.mark.parametrize(
    ("interruptible", "load_kw", "expected_kw"),
    [
        (True, [5, 18, 5, 5], [8, 0, 8, 0]),
        (False, [18, 5, 18, 5], [0, 8, 8, 0]),
        (False, [18] * 4, [0, 0, 8, 8]),
    ],
)
def test_a_job_waits_for_room_while_it_has_slack_and_one_piece_is_never_broken(
    interruptible, load_kw, expected_kw
):
    job = {"name": "pump", "power_kw": 8, "hours": 2, "interruptible": interruptible, "end": "04:00"}
    microgrid = site({"demand_charge_per_kw": 12}, flexible_load=[job])
    ran = run(microgrid, frame(steps=4, load_kw=5), state(peak_kw=20), load_kw=load_kw)
    assert list(ran.table["pump_kw"]) == approx(expected_kw)


def test_a_job_whose_progress_is_not_read_follows_its_column():
    microgrid = site(
        {"demand_charge_per_kw": 12}, flexible_load=[{"name": "pump", "power_kw": 8, "hours": 1}]
    )
    row = plan(microgrid, frame(steps=4, load_kw=5), state(peak_kw=20)).table.iloc[0]
    for levels, power_kw in (({}, 8), ({"pump": 0}, 0)):
        assert control(microgrid, row, Readings(18, 1, levels, peak_kw=20)).power_kw == {"pump": power_kw}


@pytest.mark.parametrize(("load_kw", "expected_kw"), [([-10, 5, 5], [10, 0, 0]), ([5, 5, -10], [0, 0, 10])])
def test_a_car_takes_the_surplus_when_it_comes(load_kw, expected_kw):
    microgrid = site({"demand_charge_per_kw": 12}, ev=[CAR | {"min_kw": 0}])
    outlook = frame(load_kw=[5, -10, -10], buy=0.3, sell=0.05)
    scenarios = {"load_kw": outlook["load_kw"].to_numpy() + np.array([[-1], [0], [1]])}
    made = plan(microgrid, outlook, state(peak_kw=30), scenarios=scenarios)
    assert list(execute(microgrid, made, outlook.assign(load_kw=load_kw)).table["car_kw"]) == approx(
        expected_kw, abs=3
    )


def test_heat_gives_way_to_the_cap_within_its_comfort_band():
    tank = {"name": "tank", "kind": "hot_water", "power_kw": 10, "capacity_kwh_per_c": 1, "loss_kw_per_c": 0}
    tank |= {"use_kw": 2, "min_c": 50, "max_c": 60, "initial_c": 54}
    microgrid = site({"demand_charge_per_kw": 12}, thermal=[tank])
    outlook = frame(load_kw=5, buy=[0.1, 0.11, 0.12, 0.5, 0.5])
    ran = run(microgrid, outlook, state(peak_kw=20), load_kw=[20, 20, 5, 5, 5])
    assert list(ran.table["tank_kw"][:2]) == approx([0, 0])
    assert (ran.table["grid_kw"].max(), ran.table["tank_c"].min()) == approx((20, 50))


def test_a_charge_in_whole_percent_leaves_the_planned_power_steady():
    microgrid = site(battery=[ideal_battery(200, 100)])
    row = plan(microgrid, frame(minutes=15, load_kw=[0, 54], buy=[0.1, 0.3]), state(soc=0.2, peak_kw=0)).table
    soc = 0.2
    for seconds in range(0, 900, 5):
        readings = Readings(54, (900 - seconds) / 3600, {"store": round(soc, 2)})
        power_kw = control(
            microgrid, row.iloc[1].to_dict() | {"mode": "discharge", "reserve_soc": 0.1325}, readings
        ).power_kw["store"]
        assert power_kw == approx(54)
        soc -= power_kw * 5 / 3600 / 200


def test_a_thermal_store_makes_up_for_a_colder_day():
    room = {"name": "room", "kind": "heating", "power_kw": 50, "capacity_kwh_per_c": 10, "loss_kw_per_c": 1}
    microgrid = site(thermal=[room | {"min_c": 20, "max_c": 22, "initial_c": 20}])
    ran = run(microgrid, frame(steps=8, temp_c=10), state(), temp_c=5)
    assert ran.table["room_c"].min() > 19.5
    assert ran.table["room_kw"].iloc[-1] == approx(ran.table["room_c"].iloc[-1] - 5, abs=0.01)


def test_the_generator_starts_when_an_outage_outlasts_the_battery():
    generator = {"max_kw": 10, "min_kw": 3, "cost_per_kwh": 0.5, "outage_only": True}
    microgrid = site(
        battery=[ideal_battery()], generator=[generator], outage=[{"start": "00:00", "end": "02:00"}]
    )
    ran = run(microgrid, frame(load_kw=[5, 5]), state(soc=1), load_kw=[8, 4])
    assert list(ran.table["generator_kw"]) == approx([0, 3])
    assert ran.table[["grid_kw", "unserved_kw"]].to_numpy() == approx(0)


def test_an_unforeseen_surplus_is_stored_before_it_is_curtailed():
    microgrid = site(battery=[ideal_battery(4)], pv={"curtailable": True}, grid={"export_limit_kw": 5})
    row = run(microgrid, frame(pv_kw=5, sell=0.1, buy=0.3), state(soc=0), pv_kw=12).table.iloc[0]
    assert list(row[["grid_kw", "battery_kw", "curtailed_kw"]]) == approx([-5, -4, 3])
