"""Where re-export is banned, only the surplus of the moment leaves the site."""

import numpy as np
import pytest
from pytest import approx

from gridcast_scheduler.simulation.execution import execute
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

BATTERY = [ideal_battery(wear_cost_per_kwh=0.001)]
PRICES = {"buy": [0.1, 0.45, 0.45], "sell": [0, 0.4, 0.4]}


@pytest.mark.parametrize("scenarios", [{}, {"load_kw": np.array([[0, 3, 3.0]] * 2)}])
def test_bought_energy_does_not_serve_the_load_so_that_pv_can_be_sold(scenarios):
    outlook = frame(load_kw=[0, 3, 3], pv_kw=[0, 2, 2], **PRICES)
    made = plan(site({"reexport": False}, battery=BATTERY), outlook, state(soc=0), scenarios=scenarios)
    assert made.cost.energy == approx(0.2)


def test_nor_does_it_serve_a_device_to_that_end():
    pump = {"name": "pump", "power_kw": 2, "hours": 2, "start": "01:00", "end": "03:00"}
    microgrid = site({"reexport": False}, battery=BATTERY, flexible_load=[pump])
    made = plan(microgrid, frame(pv_kw=[0, 3, 3], **PRICES), state(soc=0))
    assert list(made.table["grid_kw"]) == approx([0, -1, -1])


def test_the_controller_sells_nothing_from_the_battery_when_the_load_stays_away():
    microgrid, outlook = (
        site({"reexport": False}, battery=BATTERY),
        frame(load_kw=[0, 6, 6], pv_kw=2, **PRICES),
    )
    ran = execute(microgrid, plan(microgrid, outlook, state(soc=1)), outlook.assign(load_kw=[2, 3, 1]))
    assert list(ran.table["grid_kw"].clip(upper=0)) == approx([0, 0, -1])
