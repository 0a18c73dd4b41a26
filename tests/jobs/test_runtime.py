"""The closed loop against an injected clock."""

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


def test_the_last_plan_outlasts_a_failed_one_and_the_self_consumption_rule_outlasts_both():
    building = Building()
    assert building.discharge_kw(0, 4) == approx(4)
    plan = building.runtime.replan()
    building.now, building.expected_kw = START + pd.Timedelta(hours=1), 500.0
    with pytest.raises(PlanningFailed):
        building.runtime.replan()
    assert building.runtime.plan is plan and building.discharge_kw(60, 4) == 0
    assert building.discharge_kw(120, 4) == approx(4) and building.runtime.plan is None
