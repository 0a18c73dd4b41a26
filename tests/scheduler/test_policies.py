import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_scheduler.controller import OrderController, Readings, SetPoints, control
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.policy.lp_orders import LpOrderPolicy
from gridcast_scheduler.policy.self_consumption import execute_unplanned, fallback_order
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.execution import execute
from gridcast_scheduler.state import State
from gridcast_scheduler.valuation.recent_days import lowest_peaks
from tests.studies.helpers import ZONE, microgrid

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


@pytest.mark.parametrize(("day", "peak_kw"), [("2025-06-02", 10.5), ("2025-06-29", 10)])
def test_a_flat_load_raises_its_peak_where_the_days_left_pay_for_the_room_to_charge(day, peak_kw):
    """Half a kW fills the 10 kWh in the 20 cheap hours. It earns 2.8 a day, and costs 10 once."""
    dear = {"start": "20:00", "end": "24:00", "import_price": 0.4}
    site = microgrid(
        {"import_price": 0.12, "demand_charge_per_kw": 20, "period": [dear]}, wear_cost_per_kwh=0
    )
    past = hours(pd.Timestamp(day) - pd.Timedelta(days=28), [10] * 24 * 28)
    state = State(peaks={"all_hours": {"2025-06": 10}}).with_soc(site, 0)
    plan = Scheduler(site).plan(Outlook(hours(day, [10] * 24), past=past), state, explain=False)
    assert plan.table["grid_kw"].max() == approx(peak_kw, abs=0.1)
