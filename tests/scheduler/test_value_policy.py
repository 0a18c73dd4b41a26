"""The default policy: what it does when the forecast is wrong, on every kind of site."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_scheduler.controller import OrderController
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.order import Order
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.policy.error_model import (
    HIGH,
    HOURLY_PERSISTENCE,
    LASTING_SHARE,
    SPREAD,
    ErrorFilter,
    net_quantiles,
)
from gridcast_scheduler.policy.lp_orders import LpOrderPolicy
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.execution import execute
from gridcast_scheduler.state import State
from tests.scheduler import helpers
from tests.scheduler.random_sites import random_day, random_scenarios
from tests.scheduler.test_policies import DEMAND, hours
from tests.studies.helpers import DEAR_EVENINGS, IDEAL, microgrid, office


def lone_battery_day(seed, **changes):
    """A random site that has one battery."""
    tables, frame, entries = random_day(seed)
    battery = {
        "name": "store",
        "capacity_kwh": 40,
        "charge_kw": 15,
        "discharge_kw": 20,
        "end_value_per_kwh": 0.1,
    }
    kept = {
        key: tables[key] for key in ("tariff", "grid", "pv", "carbon", *["ev", "thermal"] * (seed % 3 == 0))
    }
    battery |= {"backup_soc": 0.3} if seed % 4 == 0 else {}
    site = helpers.site(**kept | changes, battery=[battery])
    return site, Outlook(frame, random_scenarios(frame, seed, 8)), helpers.state(0.5, peaks=entries["peaks"])


@pytest.mark.parametrize("seed", range(135, 175))
def test_on_random_sites_the_value_function_keeps_every_limit_and_is_followed(seed):
    tables, frame, entries = random_day(seed)
    site, state = helpers.site(**tables), helpers.state(**entries)
    plan = Scheduler(site).plan(Outlook(frame, random_scenarios(frame, seed)), state, explain=False)
    assert plan.orders_from == "value_function" or not site.battery
    for controller in (plan.controller, OrderController(plan.orders)):
        ran = execute(site, replace(plan, controller=controller), frame)
        assert ran.columns["grid_kw"] == approx(plan.columns["grid_kw"], abs=2e-3)


def test_it_costs_less_over_the_scenarios_than_the_programs_orders():
    class OnTheForecast(LpOrderPolicy):
        def needs_scenarios(self, horizon):
            return False

    gains = []
    for seed in (seed for seed in range(15) if seed % 3):  # no devices
        site, outlook, state = lone_battery_day(seed, tariff={}, grid={})
        thresholds, program = (Scheduler(site, p).plan(outlook, state) for p in (None, OnTheForecast()))
        gains.append(program.risk.mean - thresholds.risk.mean)
    assert min(gains) > -0.1
    assert np.mean(gains) > 0.1


def uncertain_day(seed, tariff=DEAR_EVENINGS, tables=None, **battery):
    history = office(seed=seed, start="2025-05-05")
    frame, random = history.iloc[-24:], np.random.default_rng(seed)
    scenarios = {"pv_kw": frame["pv_kw"].to_numpy() * random.uniform(0, 3, (12, 1))}
    site = microgrid(tariff, tables, charge_efficiency=0.95, soc_min=0.1, **battery)
    return (
        site,
        Outlook(frame, scenarios, past=history.iloc[:-24]),
        State().with_soc(site, random.uniform(0.3, 1)),
    )


@pytest.mark.parametrize(
    ("seed", "tariff", "tables", "battery"),
    [
        (0, {}, {}, {}),
        (1, {"demand_charge_per_kw": 10}, {"grid": {"import_limit_kw": 14}}, {}),
        (2, {"export_price": 0.3, "reexport": False}, {}, {"backup_soc": 0.25}),
        (3, {"export_price": -0.05}, {"grid": {"export_limit_kw": 1}, "pv": {"curtailable": True}}, {}),
        (
            4,
            {"demand": [{"start": "16:00", "end": "20:00", "charge_per_kw": 5}], "demand_charge_per_kw": 3},
            {},
            {},
        ),
    ],
)
def test_the_controller_reproduces_a_plan_on_its_own_forecast(seed, tariff, tables, battery):
    site, outlook, state = uncertain_day(seed, DEAR_EVENINGS | tariff, tables, **battery)
    plan = Scheduler(site).plan(outlook, state)
    assert plan.orders_from == "value_function"
    for controller in (pickle.loads(pickle.dumps(plan)).controller, OrderController(plan.orders)):
        ran = execute(site, replace(plan, controller=controller), outlook.frame)
        assert ran.columns["battery_kw"] == approx(plan.columns["battery_kw"], abs=1e-6)
    assert (plan.table["grid_kw"] <= plan.table["import_cap_kw"] + 1e-6).all()
    assert plan.reasons


@pytest.mark.parametrize("seed", range(3))
def test_the_rows_of_plan_csv_give_the_planned_powers_on_the_forecast_day(seed):
    site, outlook, state = lone_battery_day(seed)
    plan = Scheduler(site).plan(outlook, state, explain=False)
    assert plan.orders_from == "value_function"
    rows = [Order.parse(site, row) for row in plan.table.to_dict("records")]
    ran = execute(site, replace(plan, controller=OrderController(rows)), outlook.frame)
    assert ran.columns["battery_kw"] == approx(plan.columns["battery_kw"], abs=2e-3)


def test_a_surplus_is_stored_before_it_is_sold_where_more_may_not_come():
    site = microgrid({"import_price": 0.3, "export_price": 0.05}, wear_cost_per_kwh=0, end_value_per_kwh=0)
    frame = hours("2025-06-01", [-5, -5, 5])
    outlook = Outlook(frame, {"load_kw": np.array([[-5, -5, 5], [-5, 0, 5.0]])})
    plan = Scheduler(site).plan(outlook, State().with_soc(site, 0))
    cloudy = execute(site, plan, frame.assign(load_kw=[-5, 0, 5.0]))
    assert cloudy.table["grid_kw"].tolist() == approx([0, 0, 0], abs=1e-6)


def test_charge_spent_on_an_unforeseen_peak_is_bought_back_before_the_next():
    site = microgrid(DEMAND, wear_cost_per_kwh=0.01, end_value_per_kwh=0, capacity_kwh=5)
    frame = hours("2025-06-30", [5, 5, 5, 15])
    state = State(peaks={"all_hours": {"2025-06": 10}}).with_soc(site, 1)
    plan = Scheduler(site).plan(
        Outlook(frame, {"load_kw": np.array([[5, 5, 5, 15], [15, 5, 5, 15.0]])}), state
    )
    table = execute(site, plan, frame.assign(load_kw=[15, 5, 5, 15.0])).table
    assert table["grid_kw"].max() < 13.5  # 15 if the second peak met an empty battery


def banded(frame, half_kw, **options):
    """An outlook whose load has an 80% band of this half width."""
    load_kw = frame["load_kw"].to_numpy()
    band = {0.1: load_kw - half_kw, 0.5: load_kw, 0.9: load_kw + half_kw}
    return Outlook(
        frame, {"load_kw": np.array([band[0.1], band[0.9]])}, quantiles={"load_kw": band}, **options
    )


def working_day(high_kw=20.0):
    return hours("2025-06-30", [8.0] * 8 + [high_kw] * 8 + [8.0] * 8)


def run_on(site, outlook, actual, soc=1, **entries):
    batteries = {battery.name: {"soc": soc} for battery in site.battery}
    plan = Scheduler(site).plan(outlook, State(batteries=batteries, **entries), explain=False)
    assert plan.orders_from == "value_function"
    return execute(site, plan, actual)


def test_the_filters_gain_is_where_a_kalman_filter_settles():
    kept, doubt = HOURLY_PERSISTENCE**0.25, 1.0
    for _ in range(200):
        gain = doubt / (doubt + 1 - LASTING_SHARE)
        doubt = kept**2 * (1 - gain) * doubt + LASTING_SHARE * (1 - kept**2)
    assert ErrorFilter.for_steps_of(0.25, HOURLY_PERSISTENCE).gain == approx(gain)


def test_a_small_error_at_night_does_not_change_what_is_bought_for_an_uncertain_day():
    cheap_nights = {"import_price": 0.2, "period": [{"start": "00:00", "end": "06:00", "import_price": 0.1}]}
    site, frame = (
        microgrid(cheap_nights, wear_cost_per_kwh=0, end_value_per_kwh=0),
        hours("2025-06-02", [0.3] * 24),
    )
    outlook = banded(frame, np.repeat([0.01, 0.25], [6, 18]))
    nights = (frame.assign(load_kw=np.repeat([kw, 0.3], [6, 18])) for kw in (0.28, 0.32))
    low, high = (-run_on(site, outlook, night, soc=0).columns["battery_kw"][:6].sum() for night in nights)
    assert low == approx(high)
    assert low == approx(18 * 0.3, abs=0.5)


def test_a_high_net_load_is_a_high_load_with_little_sun():
    frame = hours("2025-06-02", [50, 50]).assign(pv_kw=20.0)
    quantiles = {
        "load_kw": {0.01: np.full(2, 49.0), 0.5: np.full(2, 50.0), 0.99: np.full(2, 53.0)},
        "pv_kw": {0.01: np.full(2, 16.0), 0.5: np.full(2, 20.0), 0.99: np.full(2, 21.0)},
    }
    horizon = Horizon(microgrid(), Outlook(frame, quantiles=quantiles), State())
    assert net_quantiles(horizon)[:, HIGH] == approx(30 + SPREAD * 5, abs=0.05)


def test_a_cap_that_yields_keeps_lower_peaks_than_the_plans_fixed_one():
    """A fixed cap empties the battery on a day that runs high, and then loses the whole peak."""
    site, random = microgrid(DEMAND, wear_cost_per_kwh=0.01), np.random.default_rng(0)
    plan = Scheduler(site).plan(banded(working_day(), 1.5), State().with_soc(site, 1), explain=False)
    fixed, gains_kw = replace(plan, controller=OrderController(plan.orders)), []
    for _ in range(30):
        actual = working_day() + random.normal(0, 1) + random.normal(0, 0.5, (24, 1))
        ours, theirs = (execute(site, each, actual).columns["grid_kw"].max() for each in (plan, fixed))
        gains_kw.append(theirs - ours)
    assert np.mean(gains_kw) > 0.1


def test_charging_that_could_wait_sets_no_peak_however_wide_the_band():
    site = microgrid(DEMAND | {"period": DEAR_EVENINGS["period"]}, wear_cost_per_kwh=0.28)
    past = hours("2025-05-05", ([8] * 8 + [26] * 8 + [8] * 8) * 28)
    frame = hours("2025-06-02", [17.0] * 24)
    ran = run_on(
        site,
        banded(frame, np.repeat([0.5, 8, 0.5], 8), past=past),
        frame,
        soc=0,
        peaks={"all_hours": {"2025-06": 19}},
    )
    assert ran.columns["battery_kw"].min() < -1
    assert ran.columns["grid_kw"].max() <= 19 + 1e-6


def quiet_day_of_a_busy_month(load_kw, **tables):
    """The month's peak is 12 kW so far, and other days reach 40."""
    site = microgrid(DEMAND | {"export_price": 0}, tables, wear_cost_per_kwh=0.01, end_value_per_kwh=0.1)
    past = hours("2025-05-05", ([8] * 8 + [40] * 8 + [8] * 8) * 28)
    outlook = banded(hours("2025-06-02", load_kw), 0.01, past=past)
    return Scheduler(site).plan(outlook, State(peaks={"all_hours": {"2025-06": 12}}).with_soc(site, 0.5))


def test_a_van_that_can_wait_does_not_make_the_battery_defend_a_peak():
    van = {"name": "van", "max_kw": 20, "arrive": "08:00", "depart": "17:00", "energy_kwh": 12}
    plan = quiet_day_of_a_busy_month([10.0] * 24, ev=[van])
    assert plan.columns["van_kw"][8:17] == approx([2] * 6 + [0] * 3, abs=1e-3)
    assert plan.columns["battery_kw"].max() < 1e-3


def test_a_discharge_that_only_guards_the_peak_says_so():
    plan = quiet_day_of_a_busy_month([10.0] * 9 + [14.0] + [10.0] * 14)
    (reason,) = (reason for reason in plan.reasons if reason.action == "discharge")
    assert reason.sentence.endswith("it holds import at 12 kW, in case no later day is higher.")


HALF = IDEAL | {"capacity_kwh": 5, "charge_kw": 2.5, "discharge_kw": 2.5, "wear_cost_per_kwh": 0.01}


@pytest.mark.parametrize(
    "tables",
    [
        {"battery": [HALF | {"name": "a"}, HALF | {"name": "b"}]},
        {"demand_response": [{"start": "10:00", "end": "12:00", "cap_kw": 500}]},
        {"import_band": {"max_kw": 500}},
    ],
)
def test_two_halves_or_a_limit_that_never_binds_change_nothing(tables):
    tariff, outlook = DEMAND | {"period": DEAR_EVENINGS["period"]}, banded(working_day(), 2)
    actual = working_day() + np.random.default_rng(0).normal(0, 2, (24, 1))
    plain, other = (
        run_on(microgrid(tariff, each, wear_cost_per_kwh=0.01), outlook, actual, 0.5) for each in ({}, tables)
    )
    assert other.columns["grid_kw"] == approx(plain.columns["grid_kw"], abs=1e-3)


def test_of_two_batteries_only_the_one_with_cheap_wear_trades_and_it_serves_the_whole_load():
    batteries = [
        IDEAL | {"name": "dear", "wear_cost_per_kwh": 0.5},
        IDEAL | {"name": "cheap", "wear_cost_per_kwh": 0.01},
    ]
    site, frame = microgrid(tables={"battery": batteries}), hours("2025-06-02", [1.0] * 24)
    ran = run_on(site, banded(frame, 0.2), frame, soc=0.6)
    assert ran.columns["dear_kw"] == approx(0)
    assert ran.columns["cheap_kw"][16:20] == approx(1)


def test_it_keeps_more_for_an_outage_than_the_forecast_needs():
    site = microgrid(
        {"import_price": 0.2}, {"outage": [{"start": "18:00", "end": "20:00"}]}, wear_cost_per_kwh=0.01
    )
    frame = hours("2025-06-02", [3.0] * 24)
    assert run_on(site, banded(frame, 1), frame + 1.5, soc=0).columns["unserved_kw"] == approx(0)


@pytest.mark.parametrize(("highest_kw", "keeps_some"), [(2.5, False), (5, True)])
def test_charge_is_kept_for_an_unlikely_overload_only_where_one_has_been_seen(highest_kw, keeps_some):
    site = microgrid(
        {"import_price": "price"}, {"grid": {"import_limit_kw": 3}}, wear_cost_per_kwh=0, end_value_per_kwh=0
    )
    frame, past = hours("2025-06-02", [1.0] * 24), hours("2025-05-05", ([1] * 23 + [highest_kw]) * 28)
    dear_first = frame.assign(price=np.linspace(0.21, 0.2, 24))
    ran = run_on(site, banded(dear_first, 1, past=past), dear_first, soc=0.3)
    assert (ran.columns["soc"][12] > 0.01) == keeps_some


def test_it_ends_at_the_charge_that_is_asked_for():
    site, frame = microgrid(wear_cost_per_kwh=0.01, soc_end=0.63), working_day()
    assert run_on(site, banded(frame, 2), frame + 1).columns["soc"][-1] == approx(0.63)


def test_it_earns_a_reward_fills_a_valley_and_keeps_a_demand_response_cap():
    windows = [
        {"start": "09:00", "end": "10:00", "reward_per_kwh": 2},
        {"start": "14:00", "end": "15:00", "cap_kw": 18},
    ]
    tables = {"demand_response": windows, "import_band": {"min_kw": 8.5}}
    site, frame = microgrid({"import_price": 0.1}, tables, wear_cost_per_kwh=0.01), working_day()
    grid_kw = run_on(site, banded(frame, 1), frame, soc=0).columns["grid_kw"]
    assert (grid_kw[9], grid_kw[14] <= 18 + 1e-6, grid_kw.min() >= 8.5 - 1e-6) == (approx(15), True, True)


def test_the_dearer_of_two_demand_charges_gets_the_energy():
    charges = [
        {"start": "08:00", "end": "12:00", "charge_per_kw": 1},
        {"start": "12:00", "end": "16:00", "charge_per_kw": 20},
    ]
    site = microgrid({"import_price": 0.1, "demand": charges}, wear_cost_per_kwh=0.01)
    grid_kw = run_on(site, banded(working_day(), 0.1), working_day()).columns["grid_kw"]
    assert grid_kw[12:16].max() == approx(20 - 10 / 4, abs=0.3)


def test_under_a_years_peak_it_stays_full_for_a_surprise_as_long_as_that_costs_nothing():
    dear_days = [{"start": "08:00", "end": "20:00", "import_price": 0.3}]
    tariff = {"import_price": 0.1, "period": dear_days, "demand": [{"period": "year", "charge_per_kw": 120}]}
    site, frame = microgrid(tariff, wear_cost_per_kwh=0.01), hours("2025-06-02", [10.0] * 24)
    spiky = frame.assign(load_kw=[10.0] * 15 + [24.0] + [10.0] * 8)
    ran = run_on(site, banded(frame, 0.5), spiky, peaks={"all_hours_yearly": {"2025": 20}})
    assert ran.columns["grid_kw"].max() <= 20 + 1e-6
    assert ran.columns["battery_kw"][8:20].sum() == approx(10)


def test_it_stays_just_below_a_fees_step():
    steps = [{"from_kw": 0, "fee": 10}, {"from_kw": 20, "fee": 60}]
    site = microgrid({"import_price": 0.1, "demand": [{"steps": steps}]}, wear_cost_per_kwh=0.01)
    assert 19.9 < run_on(site, banded(working_day(), 1), working_day(21)).columns["grid_kw"].max() < 20


def test_the_forecast_of_the_next_day_decides_what_is_left_for_it():
    """At one price, a surplus is worth storing only if tomorrow has load to spend it on."""
    site = microgrid({"import_price": 0.3, "export_price": 0.1}, wear_cost_per_kwh=0.15)
    frame, ends = hours("2025-06-02", [-1.0] * 24), []
    for next_kw in (3.0, -3.0):
        median_kw = np.repeat([-1.0, next_kw], 24)
        band = {0.1: median_kw - 0.1, 0.5: median_kw, 0.9: median_kw + 0.1}
        outlook = replace(banded(frame, 0.1), quantiles={"load_kw": band})
        ends.append(run_on(site, outlook, frame, soc=0).columns["soc"][-1])
    assert ends == approx([1, 0])


def test_a_spike_that_the_billing_interval_absorbs_is_left_alone():
    """10 and 14 kW for half an hour each make a mean of 12, which is paid for already."""
    site = microgrid(DEMAND | {"demand_interval_minutes": 60}, wear_cost_per_kwh=0.5)
    frame = pd.DataFrame(
        {"load_kw": 10.0}, pd.date_range("2025-06-30", periods=4, freq="30min", tz=site.timezone)
    )
    ran = run_on(
        site, banded(frame, 1), frame.assign(load_kw=[10, 14, 10, 16.0]), peaks={"all_hours": {"2025-06": 12}}
    )
    assert ran.columns["battery_kw"] == approx([0, 0, 0, 2])


@pytest.mark.parametrize(("noise", "expected"), [(0, 0.1), (0.01, None)])
def test_prices_that_repeat_weekly_are_known_for_the_next_day(noise, expected):
    """A Friday's dear hours do not come back on Saturday."""
    history = hours("2025-05-17", np.ones(21 * 24))
    is_dear = (history.index.day_of_week < 5) & (history.index.hour > 7)
    history["price"] = np.where(is_dear, 0.3, 0.1) + np.random.default_rng(0).normal(0, noise, len(history))
    outlook = Outlook(history.iloc[-24:], past=history.iloc[:-24])
    next_day = Horizon(microgrid({"import_price": "price"}), outlook, State()).next_day
    assert next_day.is_known == (expected is not None)
    assert next_day.buy_price == approx(expected or history["price"].to_numpy()[-24:])
