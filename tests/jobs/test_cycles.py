"""A battery's daily cycles, counted from the history and in live control."""

import pandas as pd
import pytest
from pytest import approx

from gridcast import Outlook, Readings, SiteRuntime, State
from gridcast.inputs import load_inputs
from gridcast.runtime.present import present_state
from gridcast.site import Site
from gridcast_scheduler.scheduler import Scheduler
from tests.studies.helpers import IDEAL, ZONE, microgrid, office

START = pd.Timestamp("2025-06-02", tz=ZONE)


def test_live_control_keeps_the_limit_across_a_new_plan_and_starts_afresh_at_midnight():
    site, now = microgrid({"import_price": 0.3}, max_cycles_per_day=0.7, wear_cost_per_kwh=0), [START]

    def outlook_at(time):
        return Outlook(pd.DataFrame({"load_kw": 4.0}, pd.date_range(time, periods=2, freq="h")))

    runtime = SiteRuntime(site, outlook_at, State().with_soc(site, 1), lambda: now[0].timestamp())

    def discharge_kw(hour):
        now[0] = START + pd.Timedelta(hours=hour)
        runtime.observe(Readings(4, 1, {"battery": 1}))
        return runtime.control().power_kw["battery"]

    assert [discharge_kw(hour) for hour in range(3)] == approx([4, 3, 0])
    assert runtime.replan().columns["battery_kw"].max() == approx(0)
    assert [discharge_kw(hour) for hour in (2, 23, 24)] == approx([0, 0, 4])


@pytest.mark.parametrize(("read_until", "cycles"), [("11:00", 0.3), ("05:00", 0.3 + 0.5)])
def test_metered_discharge_replaces_the_expected_as_far_as_it_was_read(read_until, cycles):
    battery = IDEAL | {"max_cycles_per_day": 1, "wear_cost_per_kwh": 0, "end_value_per_kwh": 0}
    tables = {"tariff": {"import_price": 0.3}, "data": {"history": "m.csv", "load_includes_battery": False}}
    site = Site.parse({"timezone": ZONE, "battery": [battery], **tables}, "site")
    history = office(10, "2025-05-24").assign(battery_kw=0.0)[: f"2025-06-02 {read_until}"]
    history.loc[["2025-06-01 20:00", "2025-06-02 03:00"], "battery_kw"] = 3.0
    load_kw = [0, 5, 0, 0, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0]
    expected = pd.DataFrame({"load_kw": load_kw}, pd.date_range(START, periods=14, freq="h"), dtype=float)
    saved = Scheduler(site).plan(Outlook(expected), State().with_soc(site, 1)).next_state
    present = present_state(site, START + pd.Timedelta(hours=12), load_inputs(site, history), saved, soc=0.5)
    assert present.state.cycles_on("battery", START.date()) == approx(cycles)
