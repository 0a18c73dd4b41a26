"""The check must catch a wrong plan, whatever the optimization model believes."""

import numpy as np
import pytest

from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.assets.timeline import StepTimeline
from gridcast_scheduler.check import check_physics
from gridcast_scheduler.errors import PlanRejected
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.grid import GridBlock
from tests.scheduler.helpers import ZONE, frame, ideal_battery, plan, site, state

OUTLOOK = frame(load_kw=10, pv_kw=1, buy=[0.1, 0.2, 0.3, 0.4])
TANK = {
    "kind": "hot_water",
    "power_kw": 5,
    "capacity_kwh_per_c": 1,
    "loss_kw_per_c": 0.1,
    "min_c": 50,
    "max_c": 60,
}
MICROGRID = site(
    {"reexport": False},
    grid={"import_limit_kw": 60},
    battery=[ideal_battery(20, 5, soc_min=0.5)],
    ev=[{"name": "car", "max_kw": 10, "min_kw": 4, "arrive": "00:00", "depart": "03:00", "energy_kwh": 10}],
    flexible_load=[{"name": "pump", "power_kw": 2, "hours": 2}],
    sheddable_load=[{"name": "lights", "power_kw": 2, "shed_cost_per_kwh": 9}],
    thermal=[{"name": "tank", **TANK}],
    generator=[{"max_kw": 50, "min_kw": 5, "cost_per_kwh": 9}],
)


@pytest.fixture(scope="module")
def sound():
    return plan(MICROGRID, OUTLOOK, state(soc=0.5))


@pytest.mark.parametrize(
    ("changed", "rule"),
    [
        ({"grid_kw": [0, 0, 0, 0]}, "the power balance"),
        ({"load_kw": [99, 10, 10, 10]}, "import_limit_kw"),
        ({"curtailed_kw": [1, 0, 0, 0]}, "what can be curtailed"),
        ({"generator_kw": [0, 0, 0, 50]}, "re-export"),
        ({"generator_kw": [0, 1, 0, 0]}, "generator breaks min_kw"),
        ({"store_kw": [-6, 0, 0, 0], "store_soc": [0.8] * 4}, "store breaks charge_kw"),
        ({"store_soc": [0.9] * 4}, "its energy balance"),
        ({"store_kw": [1, 0, 0, 0], "store_soc": [0.45] * 4}, "soc_min"),
        ({"car_kw": [0, 0, 0, 10]}, "car breaks max_kw, or its hours"),
        ({"car_kw": [8, 2, 0, 0]}, "car breaks min_kw"),
        ({"car_kw": [10, 10, 0, 0]}, "its battery's size"),
        ({"pump_kw": [2, 0, 2, 0]}, "running in one piece"),
        ({"pump_kw": [1, 1, 2, 0]}, "running at full power"),
        ({"pump_kw": [2, 2, 2, 0]}, "pump breaks its hours"),
        ({"lights_kw": [1, 2, 2, 2]}, "being on or off"),
        ({"tank_c": [55] * 4}, "its heat balance"),
        ({"car_kw": [np.nan, 0, 0, 0]}, "has a gap"),
    ],
)
def test_a_tampered_plan_is_rejected(sound, changed, rule):
    table = sound.columns | {name: np.array(values, dtype=float) for name, values in changed.items()}
    if "grid_kw" not in changed:
        drawn_kw = sum(asset.sign * table[asset.column] for asset in MICROGRID.assets)
        table["grid_kw"] = table["load_kw"] - table["pv_kw"] + table["curtailed_kw"] + drawn_kw
    with pytest.raises(PlanRejected, match=rule):
        check_physics(
            MICROGRID, Record(table, StepTimeline.of(OUTLOOK.index, ZONE, MICROGRID.calendar), sound.state)
        )


@pytest.mark.parametrize(
    ("piece", "name", "wrong", "rule"),
    [
        (BatteryBlock, "start_kwh", 20, "soc_min"),
        (GridBlock, "net_kw", np.zeros(4), "the power balance"),
    ],
)
def test_a_fault_in_the_model_never_reaches_a_user(monkeypatch, piece, name, wrong, rule):
    numbers = piece.numbers
    monkeypatch.setattr(piece, "numbers", lambda self: numbers(self) | {name: wrong})
    with pytest.raises(PlanRejected, match=rule):
        plan(MICROGRID, OUTLOOK, state(soc=0.5))


def test_a_model_that_miscounts_wear_is_caught(monkeypatch):
    numbers = BatteryBlock.numbers
    monkeypatch.setattr(
        BatteryBlock, "numbers", lambda self: numbers(self) | {"buffer_kwh": numbers(self)["buffer_kwh"] * 9}
    )
    microgrid = site(battery=[ideal_battery(100, wear_cost_per_kwh=None)])
    with pytest.raises(PlanRejected, match="for wear"):
        plan(microgrid, frame(load_kw=[0, 100], buy=[0.1, 1]), state(soc=0))
