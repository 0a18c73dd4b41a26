"""The closed loop against an injected clock."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast import Outlook, PlanningFailed, Readings, SiteRuntime, State
from tests.studies.helpers import ZONE, microgrid

START = pd.Timestamp("2025-06-02", tz=ZONE)


class Building:
    """Two hours of 10 kW are expected, on a peak so far of 12 kW. The battery is full, and dear to use."""

    def __init__(self):
        tariff = {"import_price": 0.1, "demand_charge_per_kw": 10}
        site = microgrid(tariff, {"grid": {"import_limit_kw": 50}}, wear_cost_per_kwh=1)
        state = State(peaks={"all_hours": {"2025-06": 12}}).with_soc(site, 1)
        self.now, self.expected_kw = START, 10.0
        self.runtime = SiteRuntime(site, self.outlook_at, state, lambda: self.now.timestamp())

    def outlook_at(self, time):
        return Outlook(pd.DataFrame({"load_kw": self.expected_kw}, pd.date_range(time, periods=2, freq="h")))

    def discharge_kw(self, minutes, load_kw, grid_kw=None):
        self.now = START + pd.Timedelta(minutes=minutes)
        self.runtime.observe(Readings(load_kw, 1, {"battery": 1}), grid_kw)
        return self.runtime.control().power_kw["battery"]


def test_the_cap_rises_to_the_mean_of_a_metered_interval_and_not_to_its_spike():
    building = Building()
    building.runtime.replan()
    assert building.discharge_kw(0, 15) == approx(15 - 12)
    building.discharge_kw(15, 10, grid_kw=26)
    assert building.discharge_kw(60, 17, grid_kw=10) == approx(17 - (26 + 3 * 10) / 4)


def test_the_last_plan_outlasts_a_failed_one_and_after_both_the_peak_so_far_is_held():
    building = Building()
    assert building.discharge_kw(0, 15) == approx(3)
    plan = building.runtime.replan()
    building.now, building.expected_kw = START + pd.Timedelta(hours=1), 500.0
    with pytest.raises(PlanningFailed):
        building.runtime.replan()
    assert building.runtime.plan is plan and building.discharge_kw(60, 4) == 0
    assert building.discharge_kw(120, 4) == 0 and building.runtime.plan is None
    assert building.discharge_kw(121, 14) == approx(2)


def test_with_no_plan_and_no_peak_to_hold_the_battery_covers_the_load():
    building = Building()
    building.runtime.state = State()
    assert building.discharge_kw(0, 4) == approx(4)


@pytest.mark.parametrize("scenarios", [{}, {"load_kw": np.array([[9, 9], [11, 11.0]])}])
def test_a_cap_within_a_step_is_held_for_exactly_its_time(scenarios):
    """The 2.5 kWh in the battery give 5 kW for the cap's half hour, but only 2.5 kW for the whole step."""
    window = {"start": "00:15", "end": "00:45", "cap_kw": 5}
    site = microgrid({"import_price": 0.1}, {"demand_response": [window]}, wear_cost_per_kwh=1)
    outlook = Outlook(pd.DataFrame({"load_kw": 10.0}, pd.date_range(START, periods=2, freq="h")), scenarios)
    now, soc, powers_kw = START.timestamp(), 0.25, []
    runtime = SiteRuntime(site, lambda _: outlook, State().with_soc(site, soc), lambda: now)
    runtime.replan()
    for _ in range(12):
        runtime.observe(Readings(10, levels={"battery": soc}))
        powers_kw.append(runtime.control().power_kw["battery"])
        now, soc = now + 300, soc - powers_kw[-1] / 12 / 10
    assert powers_kw == approx([0] * 3 + [5] * 6 + [0] * 3, abs=1e-6)


def test_a_spike_that_the_intervals_mean_absorbs_is_let_pass_and_a_longer_one_is_made_up_for():
    building = Building()
    building.runtime.replan()
    building.discharge_kw(0, 10)
    assert building.discharge_kw(30, 14, grid_kw=10) == 0
    assert building.discharge_kw(45, 14, grid_kw=16) == approx(14 - (12 * 60 - 10 * 30 - 16 * 15) / 15)


def test_a_new_plan_carries_on_the_running_interval():
    building = Building()
    plan = building.runtime.replan()
    building.discharge_kw(0, 10)
    building.now = START + pd.Timedelta(minutes=30)
    building.runtime.follow(plan)
    assert building.discharge_kw(30, 15) == approx(15 - 14)


@pytest.mark.parametrize("spread_kw", [0, 1])
def test_a_charge_in_whole_percent_gives_a_steady_power_and_the_planned_energy(spread_kw):
    site = microgrid({"import_price": "price"}, wear_cost_per_kwh=0.01, end_value_per_kwh=0, charge_kw=20)
    frame = pd.DataFrame(
        {"load_kw": [1.0, 20], "price": [0.1, 0.4]}, pd.date_range(START, periods=2, freq="h")
    )
    outlook, now = (
        Outlook(frame, {"load_kw": 1.0 * frame["load_kw"].to_numpy() + [[-spread_kw], [spread_kw]]}),
        [0.0],
    )
    runtime = SiteRuntime(
        site, lambda _: outlook, State().with_soc(site, 0.2), lambda: START.timestamp() + now[0]
    )
    planned_kw, soc = runtime.replan().columns["battery_kw"][0], 0.2
    for now[0] in range(0, 3600, 5):
        runtime.observe(Readings(1, levels={"battery": round(soc, 2)}))
        power_kw = runtime.control().power_kw["battery"]
        assert power_kw == approx(planned_kw, abs=0.01)
        soc -= power_kw * 5 / 3600 / 10
    assert soc == approx(0.5, abs=1e-3)


def test_a_grid_meter_that_lags_the_batterys_does_not_set_it_swinging():
    site, now = microgrid(wear_cost_per_kwh=0), [0.0]
    runtime, powers_kw = SiteRuntime(site, clock=lambda: now[0]), [0.0, 0.0]
    for now[0] in range(0, 900, 30):
        late_grid_kw = 2 - powers_kw[-2]
        runtime.observe(Readings(late_grid_kw + powers_kw[-1], levels={"battery": 0.505}))
        powers_kw.append(runtime.control().power_kw["battery"])
    assert powers_kw[-10:] == approx([2] * 10)
