import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_scheduler.battery_rule import BatteryOrder, Bounds, battery_kw
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.execution import execute, follow
from gridcast_scheduler.simulation.scenario_rollout import ScenarioRollout
from gridcast_scheduler.state import State
from gridcast_scheduler.valuation.peaks import lowest_peaks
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


@pytest.mark.parametrize("seed", range(3))
def test_the_rule_on_arrays_is_the_controllers_rule(seed):
    random = np.random.default_rng(seed)
    site = microgrid(wear_cost_per_kwh=0, charge_efficiency=0.9, discharge_efficiency=0.8)
    battery, frame = site.battery[0], hours("2025-06-01", [1, 1])
    horizon = Horizon(site, Outlook(frame, {"load_kw": np.ones((2, 2))}), State().with_soc(site, 0.5))
    trial = ScenarioRollout(*asset_blocks(horizon), np.zeros(2))
    for _ in range(200):
        refill, reserve = np.sort(random.uniform(0, 1, 2))
        ceiling, soc = random.uniform(0, 1, 2)
        net_kw, cap_kw, export_kw = random.normal(0, 5), random.uniform(0, 8), random.uniform(0, 8)
        order, bounds = BatteryOrder("follow", reserve, ceiling, refill), Bounds(-export_kw, cap_kw, np.inf)
        _, grid_kw = trial.step(
            0, 10 * soc, net_kw, export_kw, 10 * np.array([refill, reserve, ceiling, 1]), cap_kw
        )
        assert net_kw - grid_kw == approx(battery_kw(battery, order, bounds, net_kw, soc, 10))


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
def test_the_controller_reproduces_a_steered_plan_on_its_own_forecast(seed, tariff, tables, battery):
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
    horizon = Horizon(site, Outlook(frame.assign(load_kw=[15, 5, 5, 15.0])), state)
    table = follow(horizon, asset_blocks(horizon), plan.columns)
    assert table["grid_kw"].max() < 13.5  # 15 if the second peak met an empty battery
