"""Each kind of asset on a day small enough to work out by hand."""

from math import exp

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.state import State
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state


def car(**changes):
    return {"name": "car", "max_kw": 10, "arrive": "00:00", "depart": "03:00", "energy_kwh": 10} | changes


def test_a_battery_pays_for_its_losses_and_its_wear():
    battery = ideal_battery(100, charge_efficiency=0.9, discharge_efficiency=0.8, wear_cost_per_kwh=0.05)
    made = plan(site(battery=[battery]), frame(load_kw=[0, 7.2], buy=[0.1, 0.5]), state(soc=0))
    assert list(made.table["battery_kw"]) == approx([-10, 7.2])
    assert list(made.table["soc"]) == approx([0.09, 0])
    assert (made.cost.energy, made.cost.wear, made.saving) == approx((1, 0.36, 3.6 - 1.36))


def test_the_battery_with_less_wear_is_used_first():
    batteries = [
        ideal_battery(name=name, wear_cost_per_kwh=wear) for name, wear in (("old", 0.2), ("new", 0.1))
    ]
    start = state(batteries={"old": {"soc": 1}, "new": {"soc": 1}})
    row = plan(site(battery=batteries), frame(load_kw=14, buy=0.5), start).table.iloc[0]
    assert list(row[["old_kw", "new_kw", "battery_kw", "old_soc", "soc"]]) == approx([4, 10, 14, 0.6, 0.3])


def test_a_wider_spread_buys_a_deeper_cycle():
    battery = ideal_battery(100, 50, wear_cost_per_kwh=None, cell="lfp_naumann", soc_min=0.1, soc_max=0.9)

    def depth(spread):
        outlook = frame(load_kw=50, buy=[0.1] * 2 + [0.1 + spread] * 2)
        return plan(site(battery=[battery]), outlook, state(soc=0.1)).table["soc"].max() - 0.1

    depths = [depth(spread) for spread in (0.001, 0.03, 1)]
    assert depths[0] == approx(0) and 0.05 < depths[1] < 0.79 and depths[2] == approx(0.8)


def test_a_worn_battery_holds_less():
    made = plan(site(battery=[ideal_battery(initial_health=0.8)]), frame(load_kw=20), state(soc=1))
    assert made.table["battery_kw"].iloc[0] == approx(8)


def test_a_battery_above_its_range_is_not_charged_back_up_there():
    outlook = frame(load_kw=[2, 0, 10], buy=[0.5, 0.1, 0.5])
    made = plan(site(battery=[ideal_battery(soc_max=0.9)]), outlook, state(soc=1))
    assert list(made.table["soc"]) == approx([0.8, 0.9, 0])


def test_an_end_state_out_of_reach_is_a_shortfall():
    made = plan(site(battery=[ideal_battery(10, 2, soc_end=1)]), frame(steps=2), state(soc=0))
    assert made.shortfalls[0].amount == approx(6)


def test_the_end_state_holds_at_the_plans_end_and_the_look_ahead_is_not_billed():
    outlook = frame(load_kw=[1, 1, 9], buy=[0.1, 0.2, 1])
    free = plan(site(battery=[ideal_battery()]), outlook, state(soc=0), end=outlook.index[2])
    assert list(free.table["soc"]) == approx([1, 0.9])
    assert free.cost.total == approx(1.1)
    fixed = plan(site(battery=[ideal_battery(soc_end=0.5)]), outlook, state(soc=0), end=outlook.index[2])
    assert fixed.table["soc"].iloc[-1] == approx(0.5)


def test_standby_draw_counts_and_cannot_be_curtailed():
    microgrid = site(pv={"curtailable": True}, wind={"curtailable": True})
    outlook = frame(load_kw=1, pv_kw=[-0.2, 0], wind_kw=[-0.3, 9], other_generation_kw=[0, 4], sell=-1)
    table = plan(microgrid, outlook).table
    assert list(table["grid_kw"]) == approx([1.5, -3])
    assert list(table["curtailed_kw"]) == approx([0, 9])


def test_an_ev_charges_in_the_cheapest_hours_and_never_below_its_minimum():
    made = plan(site(ev=[car(energy_kwh=11, min_kw=4)]), frame(buy=[0.3, 0.1, 0.2, 0.01]))
    assert list(made.table["car_kw"]) == approx([0, 7, 4, 0])


def test_an_ev_uses_only_the_part_of_a_step_that_it_is_there_for():
    made = plan(site(ev=[car(arrive="00:30", depart="02:15", energy_kwh=12)]), frame(buy=[0.1, 0.3, 0.2]))
    assert list(made.table["car_kw"]) == approx([5, 4.5, 2.5])


def test_an_ev_lends_energy_where_that_beats_its_losses_and_wear():
    lender = car(energy_kwh=0, discharge_kw=10, spare_kwh=5, round_trip_efficiency=0.8, wear_cost_per_kwh=0.1)
    made = plan(site(ev=[lender]), frame(load_kw=10, buy=[0.5, 0.1, 0.2]))
    assert list(made.table["car_kw"]) == approx([-4, 5, 0])
    assert made.cost.wear == approx(0.4)
    assert not plan(site(ev=[lender]), frame(load_kw=10, buy=[0.22, 0.1, 0.2])).table["car_kw"].any()


def test_an_overnight_ev_leaves_for_tomorrow_what_is_cheaper_then():
    night = {
        "import_price": 0.3,
        "export_price": 0,
        "period": [{"start": "00:00", "end": "02:00", "import_price": 0.1}],
    }
    microgrid = site(night, ev=[car(arrive="18:00", depart="02:00", energy_kwh=26)])
    made = plan(microgrid, frame("2025-06-02 18:00", steps=6))
    assert made.table["car_kw"].sum() == approx(6)
    assert not made.shortfalls
    assert made.saving == approx(20 * 0.2, abs=0.01)
    morning = plan(microgrid, frame("2025-06-03 00:00", steps=3), made.next_state)
    assert list(morning.table["car_kw"]) == approx([10, 10, 0])


def test_the_state_overrides_an_evs_usual_visit():
    microgrid, outlook = site(ev=[car()]), frame(buy=[0.3, 0.2, 0.1])
    early = state(evs={"car": {"needed_kwh": 4, "depart": "2025-06-02 02:00"}})
    assert list(plan(microgrid, outlook, early).table["car_kw"]) == approx([0, 4, 0])
    assert not plan(microgrid, outlook, state(evs={"car": {"connected": False}})).table["car_kw"].any()


def test_an_evs_night_is_an_hour_longer_when_the_clocks_go_back():
    microgrid = site(ev=[car(depart="04:00", energy_kwh=60)])
    made = plan(microgrid, frame("2025-10-26 00:00", steps=7))
    assert made.table["car_kw"].sum() == approx(50)


@pytest.mark.parametrize(
    ("changes", "power_kw"),
    [
        ({"interruptible": True}, [2, 0, 0, 2, 0]),
        ({}, [0, 0, 2, 2, 0]),
        ({"hours": 1.5}, [0, 0, 0, 2, 1]),
        ({"hours": 1.5, "interruptible": True}, [1, 0, 0, 2, 0]),
        ({"end": "03:00"}, [2, 2, 0, 0, 0]),
        ({"days": "sat-sun"}, [0, 0, 0, 0, 0]),
    ],
)
def test_a_job_takes_its_cheapest_place(changes, power_kw):
    microgrid = site(flexible_load=[{"name": "pump", "power_kw": 2, "hours": 2} | changes])
    made = plan(microgrid, frame(buy=[0.12, 0.9, 0.2, 0.1, 0.22]))
    assert list(made.table["pump_kw"]) == approx(power_kw)


def test_a_job_that_runs_over_the_plans_end_goes_on_in_the_next_plan():
    microgrid = site(
        flexible_load=[{"name": "kiln", "power_kw": 2, "hours": 3, "start": "21:00", "end": "01:00"}]
    )
    evening = plan(
        microgrid, frame(buy=[0.1] * 21 + [0.9, 0.1, 0.1]), state(jobs={"kiln": {"hours_done": 3}})
    )
    assert list(evening.table["kiln_kw"].iloc[-3:]) == approx([0, 2, 2])
    night = plan(microgrid, frame("2025-06-03 00:00", buy=[0.9, 0.1]), evening.next_state)
    assert list(night.table["kiln_kw"]) == approx([2, 0])


@pytest.mark.parametrize(
    ("changes", "power_kw"),
    [
        ({}, [4, 0, 0]),
        ({"max_shed_hours": 1}, [4, 4, 0]),
        ({"max_shed_hours": 1.5, "dimmable": True}, [4, 2, 0]),
    ],
)
def test_a_load_is_shed_where_energy_costs_more_than_it_is_worth(changes, power_kw):
    lights = {"name": "lights", "power_kw": 4, "shed_cost_per_kwh": 0.3} | changes
    made = plan(site(sheddable_load=[lights]), frame(buy=[0.2, 0.4, 0.5]))
    assert list(made.table["lights_kw"]) == approx(power_kw)
    assert made.cost.other == approx(0.3 * (12 - sum(power_kw)))


def test_a_tank_is_heated_before_the_dear_hours():
    tank = {"name": "tank", "kind": "Hot water", "power_kw": 20, "capacity_kwh_per_c": 1, "loss_kw_per_c": 0}
    tank |= {"use_kw": 3, "min_c": 50, "max_c": 56, "initial_c": 50}
    table = plan(site(thermal=[tank]), frame(buy=[0.1, 0.5, 0.5, 0.5])).table
    assert table["tank_kw"].iloc[0] == approx(9)
    assert table["tank_kw"].iloc[1:].sum() == approx(3)
    assert table["tank_c"].between(50 - 1e-6, 56 + 1e-6).all()


@pytest.mark.parametrize(("kind", "outside_c", "reached_c"), [("heating", 0, 12), ("cooling", 42, 30)])
def test_a_room_that_its_machine_cannot_hold_reports_the_discomfort(kind, outside_c, reached_c):
    room = {
        "name": "room",
        "kind": kind,
        "power_kw": 4,
        "cop": 3,
        "capacity_kwh_per_c": 2,
        "loss_kw_per_c": 1,
    }
    made = plan(site(thermal=[room | {"min_c": 20, "max_c": 22}]), frame(steps=2, temp_c=outside_c))
    assert list(made.table["room_c"]) == approx([reached_c + (21 - reached_c) * exp(-t / 2) for t in (1, 2)])
    assert made.shortfalls[0].amount == approx((made.table["room_c"] - 21).abs().sum() - 2)


@pytest.mark.parametrize(
    ("start_cost", "running", "output_kw"),
    [(1, False, [0, 5, 0]), (4, False, [0, 0, 0]), (4, True, [5, 5, 0])],
)
def test_a_generator_weighs_its_start_and_its_minimum_load(start_cost, running, output_kw):
    generator = {"max_kw": 10, "min_kw": 5, "cost_per_kwh": 0.3, "start_cost": start_cost}
    outlook = frame(load_kw=4, buy=[0.1, 1, 0.1])
    made = plan(site(generator=[generator]), outlook, state(generators_on={"generator": running}))
    assert list(made.table["generator_kw"]) == approx(output_kw)
    assert made.cost.other == approx(0.3 * sum(output_kw) + start_cost * (any(output_kw) and not running))


def test_the_battery_is_filled_for_an_outage_and_carries_the_critical_load():
    outage = {"start": "2025-06-02 01:00", "end": "2025-06-02 03:00", "critical_kw": 4}
    table = plan(
        site(battery=[ideal_battery()], outage=[outage]), frame(steps=4, load_kw=9), state(soc=0)
    ).table
    assert list(table["grid_kw"]) == approx([17, 0, 0, 9])
    assert list(table["unserved_kw"]) == approx([0, 5, 5, 0])


def test_critical_load_comes_before_an_ev_and_what_is_missed_is_reported():
    microgrid = site(battery=[ideal_battery()], ev=[car()], outage=[{"start": "00:00", "end": "03:00"}])
    made = plan(microgrid, frame(steps=3, load_kw=4), state(soc=1))
    assert {short.asset: short.amount for short in made.shortfalls} == approx({"car": 10, "critical load": 2})


def test_the_backup_reserve_is_spent_in_an_outage_but_not_on_a_peak():
    battery, outlook = ideal_battery(backup_soc=0.6), frame(load_kw=[0, 10])
    shaving = plan(site({"demand_charge_per_kw": 50}, battery=[battery]), outlook, state(soc=1))
    assert shaving.table["soc"].iloc[-1] == approx(0.6)
    islanded = plan(
        site(battery=[battery], outage=[{"start": "01:00", "end": "02:00"}]), outlook, state(soc=1)
    )
    assert islanded.table["soc"].iloc[-1] == approx(0)


def test_a_metered_device_is_taken_out_of_the_history():
    history = pd.DataFrame({"load_kw": [10, 12, 9], "charger_kw": [0, 7, np.nan]})
    assert list(site(ev=[car(metered_as="Charger kW")]).without_managed_loads(history)["load_kw"]) == approx(
        [10, 5, np.nan], nan_ok=True
    )
    with pytest.raises(UserError, match="metered_as 'wallbox'"):
        site(ev=[car(metered_as="wallbox")]).without_managed_loads(history)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"battery": [ideal_battery(soc_min=0.9, soc_max=0.2)]}, "soc_min is 0.9, not below soc_max"),
        ({"battery": [ideal_battery(soc_max=0.8, soc_end=0.9)]}, "soc_end is 0.9, outside"),
        ({"battery": [ideal_battery(charge_efficiency=95)]}, "as a fraction: 0.95"),
        ({"battery": [ideal_battery(soc_max=90)]}, "as a fraction: 0.9"),
        ({"battery": [ideal_battery(), ideal_battery()]}, "two devices are named 'store'"),
        ({"ev": [car(name="Grid")]}, "clashes with a column"),
        ({"ev": [car(min_kw=20)]}, "min_kw is 20, above max_kw"),
        ({"ev": [car(arrive="tea time")]}, "is not a time"),
        ({"ev": [car(arrive="2025-06-02 18:00", depart="2025-06-02 07:00")]}, "is not after arrive"),
        (
            {"flexible_load": [{"name": "a", "power_kw": 1, "hours": 9, "start": "20:00"}]},
            "more than there are",
        ),
        ({"demand_response": [{"start": "17:00", "end": "18:00"}]}, "neither cap_kw nor reward_per_kwh"),
    ],
)
def test_contradictory_settings_name_the_cause(tables, words):
    with pytest.raises(UserError, match=words):
        site(**tables)


@pytest.mark.parametrize(
    ("outlook", "start", "words"),
    [
        (
            frame(load_kw=[1, np.nan]),
            state(soc=0),
            "'load_kw', which has no usable value for 2025-06-02 01:00",
        ),
        (frame(buy=[1, np.nan]), state(soc=0), "no import price for 2025-06-02 01:00"),
        (frame(steps=2).drop(columns="load_kw"), state(soc=0), "needs the column 'load_kw'"),
        (frame(steps=4).iloc[[0, 1, 3]], state(soc=0), "not even and rising at 2025-06-02 03:00"),
        (frame(steps=2).tz_localize(None), state(soc=0), "time zone"),
        (frame(steps=2), State(), "charge of the battery 'store' is not known"),
    ],
)
def test_a_faulty_outlook_names_the_time_or_column(outlook, start, words):
    with pytest.raises(UserError, match=words):
        plan(site(battery=[ideal_battery()]), outlook, start)


def test_a_job_whose_window_is_nearly_over_is_taken_as_done_unless_the_state_says_otherwise():
    microgrid, evening = (
        site(flexible_load=[{"name": "pump", "power_kw": 2, "hours": 4}]),
        frame("2025-06-02 22:00", steps=2),
    )
    unknown = plan(microgrid, evening)
    assert not unknown.shortfalls and "taken to be done" in unknown.notes[0]
    assert plan(microgrid, evening, state(jobs={"pump": {"hours_done": 0}})).shortfalls[0].amount == approx(8)
