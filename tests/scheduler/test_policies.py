import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.check import check_physics
from gridcast_scheduler.controller import OrderController, Readings, SetPoints, control
from gridcast_scheduler.costs import cost_of
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.order import BatteryOrder, Mode, Order
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.policy.lp_orders import LpOrderPolicy
from gridcast_scheduler.policy.self_consumption import execute_unplanned, fallback_order
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.execution import execute, rollout
from gridcast_scheduler.simulation.scenario_rollout import ScenarioRollout
from gridcast_scheduler.state import State
from gridcast_scheduler.valuation.peaks import lowest_peaks
from tests.scheduler import helpers
from tests.scheduler.random_sites import random_day, random_scenarios
from tests.studies.helpers import DEAR_EVENINGS, ZONE, microgrid, office

DEMAND = {"import_price": 0.1, "demand_charge_per_kw": 10}


def hours(start, load_kw):
    return pd.DataFrame(
        {"load_kw": np.array(load_kw, float)}, pd.date_range(start, periods=len(load_kw), freq="h", tz=ZONE)
    )


def quiet_day(day, busy_past=True):
    """A day with one hour at 8 kW, after four weeks that reached 30 kW for ten hours a day."""
    frame = hours(day, [2] * 12 + [8] + [2] * 11)
    past = hours(pd.Timestamp(day) - pd.Timedelta(days=28), ([2] * 8 + [30] * 10 + [2] * 6) * 28)
    site = microgrid(DEMAND, wear_cost_per_kwh=0.05, end_value_per_kwh=0.1)
    return Scheduler(site).plan(Outlook(frame, past=past if busy_past else None), State().with_soc(site, 1))


def test_a_peak_that_the_month_will_pass_is_neither_shaved_nor_claimed():
    plan = quiet_day("2025-06-01")
    assert plan.table["battery_kw"].abs().max() == 0
    assert plan.table["import_cap_kw"].min() > 25
    assert plan.saving == approx(0)


@pytest.mark.parametrize(("day", "busy_past"), [("2025-06-30", True), ("2025-06-01", False)])
def test_it_is_shaved_on_the_months_last_day_or_where_the_past_is_unknown(day, busy_past):
    plan = quiet_day(day, busy_past)
    assert plan.table["grid_kw"].max() == approx(3)
    assert plan.passing_saving == approx(0)


def test_the_lowest_peak_is_bound_by_energy_or_by_power():
    site = microgrid(wear_cost_per_kwh=0)
    horizon = Horizon(site, Outlook(hours("2025-06-01", [0, 0])), State().with_soc(site, 1))
    days = np.array([[20, 20, 20, 20, 0], [0, 20, 0, 0, 0], [np.nan, 1, 1, 1, 1]], float)
    assert lowest_peaks(horizon, days, hours=1) == approx([17.5, 15, 0], abs=0.01)


def test_a_batch_of_rollouts_costs_what_the_controller_pays_in_each_mode():
    """The search's own account, against the controller, the bill and the wear of each scenario alone."""
    random = np.random.default_rng(0)
    tariff = DEAR_EVENINGS | {"export_price": 0.05, "demand_charge_per_kw": 2, "demand_interval_minutes": 120}
    lossy = {"charge_efficiency": 0.9, "discharge_efficiency": 0.8, "soc_min": 0.1, "backup_soc": 0.2}
    site = microgrid(tariff, {"planning": {"cvar_weight": 1}}, end_value_per_kwh=0, **lossy)
    frame, loads_kw = hours("2025-06-01", [0] * 24), random.normal(1, 4, (5, 24))
    state = State(peaks={"all_hours": {"2025-06": 0}}).with_soc(site, 0.5)
    orders = [
        Order(
            {"battery": BatteryOrder(mode, *random.uniform(0.4, 0.9, 2), 0.3)},
            import_cap_kw=random.uniform(2, 6),
        )
        for mode in [*Mode] * 4
    ]
    (block,) = asset_blocks(Horizon(site, Outlook(frame, {"load_kw": loads_kw}), state))
    thresholds = np.array([order.batteries["battery"].thresholds for order in orders])[:, :, None]
    (costs,) = ScenarioRollout(block, np.zeros(24)).costs(
        thresholds, np.array([[o.import_cap_kw] for o in orders])
    )
    for cost, load_kw in zip(costs, loads_kw, strict=True):
        horizon = Horizon(site, Outlook(frame.assign(load_kw=load_kw)), state)
        assert cost == approx(
            cost_of(horizon, rollout(horizon, asset_blocks(horizon), OrderController(orders))).total
        )


def lone_battery_day(seed, **changes):
    """A random site of the kind that the threshold policy takes."""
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


def test_on_random_sites_thresholds_are_taken_followed_and_within_the_physics():
    taken = 0
    for seed in range(24):
        site, outlook, state = lone_battery_day(seed)
        plan = Scheduler(site).plan(outlook, state, explain=False)
        taken += plan.orders_from == "trial"
        ran = execute(site, plan, outlook.frame)
        assert ran.columns["grid_kw"] == approx(plan.columns["grid_kw"], abs=2e-3), seed
        wrong = execute(site, plan, outlook.frame.assign(**{k: kw[0] for k, kw in outlook.scenarios.items()}))
        unlimited = site.model_copy(update={"grid": site.grid.model_copy(update={"import_limit_kw": None})})
        check_physics(unlimited, Record(wrong.columns, wrong.horizon.timeline, state))
    assert taken >= 12


def test_thresholds_never_cost_more_over_the_scenarios_than_the_programs_orders():
    class OnTheForecast(LpOrderPolicy):
        def needs_scenarios(self, horizon):
            return False

    gains = []
    for seed in (seed for seed in range(15) if seed % 3):  # no devices
        site, outlook, state = lone_battery_day(seed, tariff={}, grid={})
        thresholds, program = (Scheduler(site, p).plan(outlook, state) for p in (None, OnTheForecast()))
        gains.append(program.risk.mean - thresholds.risk.mean)
    assert min(gains) >= -1e-6
    assert np.median(gains) > 0.01


def test_a_policys_own_controller_runs_the_replay_and_the_risk():
    class Idle(OrderController):
        def set_points(self, microgrid, step, readings):
            return SetPoints({"battery": 0.0}, 0.0, readings.load_kw, 0.0)

    class IdlePolicy(LpOrderPolicy):
        def decide(self, solved):
            decision = super().decide(solved)
            return decision._replace(controller=Idle(decision.controller.orders))

    site, frame = microgrid(wear_cost_per_kwh=0, end_value_per_kwh=0), hours("2025-06-02 16:00", [5, 5])
    plan = Scheduler(site, IdlePolicy()).plan(
        Outlook(frame, {"load_kw": np.full((1, 2), 5.0)}), State().with_soc(site, 1)
    )
    assert plan.cost.energy == approx(0)
    assert (execute(site, plan, frame).cost.energy, plan.risk.mean_saving) == approx((4, 0), abs=1e-6)


def test_with_no_plan_the_battery_follows_the_net_load_and_devices_are_left_alone():
    site = microgrid(tables={"flexible_load": [{"name": "pump", "power_kw": 2, "hours": 1}]}, backup_soc=0.2)
    ran = execute_unplanned(site, hours("2025-06-01", [-6, 1, 9]), State().with_soc(site, 0.2))
    assert list(ran.table["grid_kw"]) == approx([0, 0, 6], abs=1e-6)
    assert control(site, fallback_order(site), Readings(3, 1, {"battery": 0.6})).power_kw == {"battery": 3}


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
def test_the_controller_reproduces_a_threshold_plan_on_its_own_forecast(seed, tariff, tables, battery):
    site, outlook, state = uncertain_day(seed, DEAR_EVENINGS | tariff, tables, **battery)
    plan = Scheduler(site).plan(outlook, state)
    assert execute(site, plan, outlook.frame).table["battery_kw"].tolist() == approx(
        plan.table["battery_kw"].tolist(), abs=1e-6
    )
    assert (plan.table["grid_kw"] <= plan.table["import_cap_kw"] + 1e-6).all()
    assert plan.reasons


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
