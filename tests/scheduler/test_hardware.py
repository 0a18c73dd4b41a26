"""Hybrid inverters, the limits of real batteries, varying COPs and circuits, worked out by hand."""

import numpy as np
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.advance import state_at
from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.check import check_physics
from gridcast_scheduler.controller import Readings, control
from gridcast_scheduler.errors import ImpossibleDay, PlanRejected
from gridcast_scheduler.policy.self_consumption import execute_unplanned, fallback_order
from gridcast_scheduler.simulation.execution import execute
from gridcast_scheduler.state import State
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

TAPER = [{"soc": 0.8, "kw": 5}]
TANK = {"name": "tank", "kind": "hot_water", "power_kw": 3, "capacity_kwh_per_c": 1, "loss_kw_per_c": 0}
TANK |= {"use_kw": "draw", "min_c": 45, "max_c": 60, "initial_c": 45}


def hybrid(tariff=None, capacity_kwh=6, curtailable=False, **battery):
    pv = {"inverter_kw": 6, "curtailable": curtailable}
    return site(tariff, pv=pv, battery=[ideal_battery(capacity_kwh, dc_coupled=True, **battery)])


def car(name, **changes):
    return {"name": name, "max_kw": 11, "arrive": "00:00", "depart": "03:00", "energy_kwh": 11} | changes


def garage(*cars, limit_kw=11, **tables):
    return site(ev=cars, circuit=[{"limit_kw": limit_kw, "devices": [c["name"] for c in cars]}], **tables)


def followed(microgrid, outlook, start=None):
    """Return the plan, which the controller must reproduce."""
    made = plan(microgrid, outlook, start)
    assert execute(microgrid, made, outlook).columns["grid_kw"] == approx(made.columns["grid_kw"], abs=1e-4)
    return made


def limit_cost(made, words):
    return next(limit.money for limit in made.limits if words in limit.limit)


def test_pv_and_battery_share_the_inverters_limit():
    made = followed(hybrid(), frame(load_kw=2, pv_kw=[2, 5, 2], buy=0.6, sell=[0.2, 0.5, 0.1]), state(soc=1))
    assert made.columns["battery_kw"] == approx([4, 1, 1])
    assert made.cost.energy == approx(-2.90)


def test_a_larger_inverter_is_worth_the_better_price_that_it_reaches():
    made = plan(hybrid(), frame(load_kw=2, pv_kw=[2, 5], buy=0.6, sell=[0.2, 0.5]), state(soc=0.5))
    assert limit_cost(made, "pv.inverter_kw") == approx(0.5 - 0.2, abs=1e-3)


def test_the_battery_stores_what_the_baseline_clips():
    outlook = frame(pv_kw=[10, 0], load_kw=[0, 3], buy=0.3, sell=[0.25, 0])
    made = followed(hybrid(capacity_kwh=3), outlook, state(soc=0))
    assert made.columns["grid_kw"] == approx([-6, 0])
    assert made.columns["curtailed_kw"] == approx([1, 0]) == made.columns["pv_clipped_kw"]
    assert made.baseline_grid_kw == approx([-6, 3])
    assert made.saving == approx(0.9)
    assert limit_cost(made, "pv.inverter_kw") == approx(0.25, abs=1e-3)
    assert "3 kWh that the inverter would clip" in made.reasons[0].sentence
    assert made.reasons[0].money == approx(0)


def test_an_ac_coupled_battery_gets_nothing_of_what_is_clipped():
    microgrid = site(pv={"inverter_kw": 6}, battery=[ideal_battery(10)])
    made = followed(microgrid, frame(pv_kw=[10, 0], load_kw=[0, 8], buy=[0.4, 0.3]), state(soc=0))
    assert made.columns["grid_kw"] == approx([0, 2])


@pytest.mark.parametrize(("curtailable", "pv_kw", "grid_kw"), [(False, 10, 2), (True, 3, 6), (False, 0, 6)])
def test_being_paid_to_import_gets_no_more_through_the_inverter(curtailable, pv_kw, grid_kw):
    microgrid = hybrid(capacity_kwh=12, curtailable=curtailable)
    assert followed(microgrid, frame(pv_kw=[pv_kw], buy=-1, sell=-1), state(soc=0)).columns[
        "grid_kw"
    ] == approx([grid_kw])


def test_the_controller_stores_unforeseen_clipping_and_leaves_the_inverter_to_pv():
    microgrid = hybrid()
    row = plan(microgrid, frame(pv_kw=[5], sell=0.1, buy=0.1), state(soc=0)).table.iloc[0].to_dict()
    stored = control(microgrid, row | {"mode": "hold"}, Readings(0, 1, {"store": 0.0}, pv_kw=8))
    assert (stored.power_kw["store"], stored.grid_kw, stored.curtailed_kw) == approx((-2, -6, 0))
    served = control(microgrid, fallback_order(microgrid), Readings(9, 1, {"store": 1.0}, pv_kw=4))
    assert (served.power_kw["store"], served.grid_kw) == approx((2, 3))


def test_without_grid_charging_only_the_surplus_is_stored():
    microgrid = site(battery=[ideal_battery(10, grid_charging=False)])
    made = followed(microgrid, frame(load_kw=[0, 0, 8], pv_kw=[0, 3, 0], buy=[0.1, 0.2, 0.4]), state(soc=0))
    assert made.columns["battery_kw"] == approx([0, -3, 3])
    assert made.cost.energy == approx(2.00)


def test_pv_is_not_stored_while_a_vehicle_or_curtailment_makes_the_site_buy():
    battery = [ideal_battery(10, grid_charging=False)]
    outlook = frame(load_kw=[0, 8], pv_kw=[5, 0], buy=[0.1, 0.4])
    charging = site(battery=battery, ev=[car("van", depart="01:00", energy_kwh=3)])
    assert followed(charging, outlook, state(soc=0)).columns["battery_kw"] == approx([-2, 2])
    curtailing = site(battery=battery, pv={"curtailable": True})
    made = followed(curtailing, outlook.assign(buy=[-0.1, 0.4], sell=[-0.1, 0]), state(soc=0))
    assert made.columns["grid_kw"] == approx([0, 3])


def test_a_battery_that_can_never_charge_says_so():
    made = plan(site(battery=[ideal_battery(grid_charging=False)]), frame(load_kw=[1, 1]), state(soc=0))
    assert "store cannot charge: grid_charging is false, and no surplus is expected." in made.notes


def test_charging_slows_within_the_step_in_which_it_passes_the_knee():
    outlook = frame(load_kw=[0, 0, 0, 10, 10], buy=[0.1, 0.1, 0.15, 0.5, 0.5])
    made = followed(site(battery=[ideal_battery(20, 10, charge_taper=TAPER)]), outlook, state(soc=0))
    assert made.columns["battery_kw"] == approx([-10, -8, -2, 10, 10])
    assert made.cost.energy == approx(2.10)
    # The 0.4 hours above the knee would take 0.4 kWh more, each 0.05 cheaper.
    assert limit_cost(made, "charge_taper") == approx(0.02, abs=1e-3)
    # 16 kWh at 10 kW take 0.16 hours less for each kW, in which 5 kW flow.
    assert limit_cost(made, "charge_kw") == approx(0.04, abs=1e-3)


def test_the_slow_kwh_cannot_be_taken_before_the_fast_ones():
    # From 12 kWh, the cheap hour takes 4 kWh in 0.4 h and 3 kWh in 0.6 h. The last kWh is bought afterwards.
    outlook = frame(load_kw=[0, 0, 0, 20], buy=[0.2, 0.1, 0.25, 0.9])
    battery = ideal_battery(20, 10, discharge_kw=20, charge_taper=TAPER)
    made = followed(site(battery=[battery]), outlook, state(soc=0.6))
    # Each kWh bought first would displace half a cheap one: 2 kWh at 0.20 against 1 at 0.25 and 1 at 0.10.
    assert made.cost.energy == approx(7 * 0.1 + 0.25)


def test_the_controller_passes_several_knees_in_one_step():
    taper = [{"soc": 0.9, "kw": 2}, {"soc": 0.8, "kw": 5}]
    microgrid = site(battery=[ideal_battery(20, 10, charge_taper=taper)])
    readings = Readings(0, 1, {"store": 0.7}, pv_kw=50)
    assert control(microgrid, fallback_order(microgrid), readings).power_kw["store"] == approx(-4.8)


def test_standby_draw_is_paid_by_the_plan_and_not_by_the_baseline():
    made = followed(site(battery=[ideal_battery(standby_kw=0.5)]), frame(load_kw=[2] * 4), state(soc=0))
    assert made.columns["grid_kw"] == approx([2.5] * 4)
    assert made.saving == approx(-0.2)


def test_self_discharge_takes_its_share_of_the_charge_above_the_floor():
    battery = ideal_battery(soc_min=0.1, self_discharge_per_day=0.25, end_value_per_kwh=0.1, charge_kw=0)
    made = followed(site(battery=[battery | {"wear_cost_per_kwh": 0.05}]), frame(steps=24), state(soc=0.9))
    assert made.columns["soc"][-1] == approx(0.7)
    assert (made.cost.wear, made.saving) == approx((0, -0.2), abs=1e-6)


def cycling(**tables):
    return site(battery=[ideal_battery(max_cycles_per_day=1.5)], **tables)


SWINGS = frame("2025-06-02 18:00", load_kw=10, buy=[0.1, 0.3, 0.1, 0.5, 0.1, 0.4, 0.1, 0.3])


def test_each_local_day_spends_its_cycles_on_its_best_hours():
    made = followed(cycling(), SWINGS, state(soc=0))
    assert made.columns["battery_kw"].clip(0) == approx([0, 0, 0, 10, 0, 5, 0, 10])
    assert limit_cost(made, "max_cycles_per_day") == approx(10 * (0.4 - 0.1), abs=1e-3)


def test_a_new_plan_has_only_the_cycles_that_the_day_has_left(tmp_path):
    (path := tmp_path / "state.json").write_text(plan(cycling(), SWINGS, state(soc=0)).next_state.text())
    later = state_at(cycling(), State.read(path), SWINGS.index[4])
    assert plan(cycling(), SWINGS[4:], later).columns["battery_kw"].clip(0) == approx([0, 5, 0, 10])


def test_the_cycle_limit_holds_in_closed_loop_from_one_stretch_to_the_next():
    actual = frame("2025-06-02 18:00", load_kw=[0, 10] * 4, pv_kw=[10, 0] * 4)
    first = execute_unplanned(cycling(), actual[:2], state(soc=0))
    rest = execute_unplanned(cycling(), actual[2:], first.state)
    assert [*first.columns["battery_kw"], *rest.columns["battery_kw"]] == approx(
        [-10, 10, -10, 5, -5, 0, 0, 10]
    )


def test_an_outage_is_carried_whatever_the_cycles():
    used = {"store": {"day": "2025-06-02", "cycles": 1.5}}
    microgrid = cycling(outage=[{"start": "01:00", "end": "02:00"}])
    made = followed(microgrid, frame(load_kw=[4, 4, 4]), state(soc=1, cycles=used))
    assert made.columns["battery_kw"] == approx([0, 4, 0])


@pytest.mark.parametrize("cop", ["cop_now", [{"temp_c": 20, "cop": 5}, {"temp_c": -10, "cop": 2}]])
def test_a_heat_pump_runs_when_heat_is_cheapest(cop):
    warm = np.isin(np.arange(24), range(11, 16))
    columns = {"cop_now": 2 + 2 * warm, "temp_c": np.where(warm, 10, -15), "draw": [0] * 23 + [6]}
    microgrid = site(thermal=[TANK | {"cop": cop}])
    made = followed(microgrid, frame(buy=[0.2] * 6 + [0.26] * 18, **columns))
    assert made.columns["tank_kw"][warm].sum() == approx(1.5)
    assert made.cost.energy == approx(0.39)
    row = made.table.iloc[0]
    assert control(microgrid, row, Readings(0, 1, {"tank": 44})).power_kw["tank"] == approx(0.5)


def test_a_cop_of_zero_in_a_column_is_refused_with_its_time():
    with pytest.raises(UserError, match=r"'cop_now', is 0 at 2025-06-02 01:00"):
        plan(site(thermal=[TANK | {"cop": "cop_now"}]), frame(cop_now=[3, 0], draw=0))


def test_vehicles_on_one_circuit_take_turns_in_the_plan_and_in_the_baseline():
    made = followed(garage(car("van"), car("car")), frame(buy=[0.3, 0.1, 0.2]))
    assert made.columns["grid_kw"] == approx([0, 11, 11])
    assert made.baseline_grid_kw == approx([11, 11, 0])
    assert limit_cost(made, "limit_kw of 11 kW on the circuit of van, car") > 0.099


def test_a_circuit_holds_within_a_step_for_which_vehicles_are_partly_there():
    late = {"arrive": "00:30", "depart": "01:00", "energy_kwh": 4}
    made = followed(garage(car("van", **late), car("car", **late)), frame(steps=2))
    assert made.columns["grid_kw"] == approx([5.5, 0])
    assert sum(shortfall.amount for shortfall in made.shortfalls) == approx(2.5)


def test_a_vehicle_catches_up_only_with_what_its_circuit_has_spare():
    microgrid = garage(car("van", depart="01:00", energy_kwh=6), car("car", depart="01:00", energy_kwh=3))
    order = plan(microgrid, frame(steps=2)).orders[0]
    assert control(microgrid, order, Readings(0, 1, {"van": 6, "car": 10})).power_kw == approx(
        {"van": 6, "car": 5}
    )


def test_loads_that_may_not_be_shed_name_the_circuit_that_they_overload():
    loads = [{"name": name, "power_kw": 4, "shed_cost_per_kwh": 1, "max_shed_hours": 0} for name in "ab"]
    with pytest.raises(ImpossibleDay, match=r"circuit.limit_kw and the max_shed_hours of a, b"):
        plan(site(sheddable_load=loads, circuit=[{"limit_kw": 5, "devices": ["a", "b"]}]), frame(steps=2))


def keys_of(**battery):
    return {"battery": [ideal_battery(**battery)]}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (keys_of(dc_coupled=True), "dc_coupled.*pv.inverter_kw"),
        (keys_of(power_kw=4, charge_taper=TAPER), "charge_taper.*charge_kw"),
        (keys_of(charge_taper=[*TAPER, {"soc": 0.9, "kw": 6}]), "charge_taper.*kw that falls as the soc"),
        (keys_of(charge_taper={"soc": 80, "kw": 5}), "charge_taper.*0.8 is 80%"),
        (
            {
                "pv": {"inverter_kw": 6},
                "battery": [ideal_battery(name=str(k), dc_coupled=True, grid_charging=k) for k in (0, 1)],
            },
            "dc_coupled.*grid_charging",
        ),
        ({"thermal": [TANK | {"cop": 3, "source_c": 10}]}, "source_c.*cop"),
        ({"thermal": [TANK | {"cop": 0}]}, "cop: 0 is out of range"),
        ({"thermal": [TANK | {"cop": [{"temp_c": 0, "cop": 3}, {"temp": 7}]}]}, r"cop\[2\].*temp_c"),
        ({"ev": [car("van")], "circuit": [{"limit_kw": 9, "devices": "vans"}]}, "circuit.devices.*has: van"),
        ({"ev": [car("van", min_kw=4)], "circuit": [{"limit_kw": 3, "devices": "Van"}]}, "min_kw.*limit_kw"),
    ],
)
def test_contradictory_settings_name_their_keys(tables, message):
    with pytest.raises(UserError, match=message):
        site(**tables)


@pytest.mark.parametrize(
    ("tables", "rule"),
    [
        ({"pv": {"inverter_kw": 3}}, "the clipping of PV"),
        ({"pv": {"inverter_kw": 9}, **keys_of(dc_coupled=True)}, "pv.inverter_kw"),
        (keys_of(grid_charging=False), "the ban on grid charging"),
        (keys_of(charge_taper=TAPER), "charge_taper"),
        (keys_of(standby_kw=0.1), "the power balance"),
        (keys_of(self_discharge_per_day=0.1), "its energy balance"),
        (keys_of(max_cycles_per_day=0.9), "max_cycles_per_day"),
        ({"circuit": [{"limit_kw": 10, "devices": "van"}]}, "limit_kw of the circuit of van"),
    ],
)
def test_the_check_rejects_a_plan_that_ignores_a_term(tables, rule):
    plain = keys_of() | {"ev": [car("van")]}
    made = plan(site(**plain), frame(load_kw=[0, 14], pv_kw=4, buy=[0.1, 0.5]), state(soc=0))
    record = Record(made.columns | {"pv_clipped_kw": np.zeros(2)}, made.horizon.timeline, made.state)
    with pytest.raises(PlanRejected, match=rule):
        check_physics(site(**plain | tables), record)


def test_a_resized_battery_keeps_its_taper_in_proportion():
    (battery,) = site(**keys_of(charge_taper=TAPER, standby_kw=0.1)).battery
    half = battery.resized(2, 0.5)
    assert (half.capacity_kwh, half.charge_kw, half.charge_taper[0].kw, half.standby_kw) == (20, 5, 2.5, 0.05)


def test_the_backup_reserve_is_not_spent_while_it_is_rebuilt_after_an_outage():
    microgrid = site(
        battery=[ideal_battery(10, 2, backup_soc=0.6)], outage=[{"start": "00:00", "end": "01:00"}]
    )
    made = followed(microgrid, frame(load_kw=[1, 2], buy=0.5), state(soc=0.7))
    assert made.columns["battery_kw"] == approx([1, 0])


def test_a_long_plan_with_a_taper_is_rounded_to_within_a_cent_of_the_proven_optimum():
    battery = ideal_battery(20, 10, wear_cost_per_kwh=None, charge_taper=[*TAPER, {"soc": 0.9, "kw": 2}])
    outlook = frame(minutes=15, load_kw=10, buy=np.repeat([0.1, 0.12, 0.5, 0.15, 0.6], 10))
    rounded, proven = (
        plan(site(battery=[battery], planning={"gap": gap}), outlook, state(soc=0)) for gap in (None, 0)
    )
    assert rounded.objective == approx(proven.objective, abs=0.01)
    assert rounded.objective - rounded.gap <= proven.objective + 1e-6
