"""What must hold on any site. `plan` itself raises unless its result passes the independent check."""

import copy

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from pyomo.contrib.solver.solvers.highs import Highs
from pytest import approx

from gridcast_core.files import json_text
from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.check import check_physics
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.policy.lp_orders import LpOrderPolicy
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.simulation.execution import execute
from tests.scheduler.helpers import plan, site, state
from tests.scheduler.random_sites import random_day, random_scenarios


@pytest.mark.parametrize("seed", range(40, 100))
def test_a_plan_balances_and_the_controller_reproduces_it_on_the_forecast_day(seed):
    tables, outlook, entries = random_day(seed)
    microgrid = site(**tables)
    made = plan(microgrid, outlook, state(**entries))
    table = made.table
    supplied = table["grid_kw"] + table["battery_kw"] + table["pv_kw"] - table["curtailed_kw"]
    drawn = table.get("battery_standby_kw", 0) + sum(
        device.sign * table[device.column] for device in microgrid.devices
    )
    assert supplied.to_numpy() == approx(table["load_kw"] - table.get("unserved_kw", 0) + drawn, abs=1e-4)
    assert json_text(made.summary())

    ran = execute(microgrid, made, outlook)
    for column in ("grid_kw", "curtailed_kw", *(asset.column for asset in microgrid.assets)):
        assert ran.columns[column] == approx(made.columns[column], abs=2e-3), column
    assert ran.cost.total == approx(made.cost.total, abs=0.02)


@pytest.mark.parametrize("seed", range(110, 135))
def test_the_controller_keeps_to_the_physics_when_the_forecast_is_wrong(seed):
    tables, outlook, entries = random_day(seed)
    microgrid, start = site(**tables), state(**entries)
    made = plan(microgrid, outlook, start, scenarios=random_scenarios(outlook, seed))
    wrong = {name: courses[0] for name, courses in random_scenarios(outlook, seed + 1).items()}
    ran = execute(microgrid, made, outlook.assign(**wrong))
    # The building's own load may overload the connection, whatever a controller does.
    unlimited = site(**tables | {"grid": tables["grid"] | {"import_limit_kw": None}})
    check_physics(unlimited, Record(ran.columns, ran.horizon.timeline, start))
    assert made.risk.best <= made.risk.mean <= made.risk.cvar + 1e-9 <= made.risk.worst + 2e-9


LOOSER = [
    ("grid", "import_limit_kw", 10),
    ("grid", "export_limit_kw", 10),
    ("battery", "charge_kw", 10),
    ("battery", "discharge_kw", 10),
    ("battery", "max_cycles_per_day", 0.5),
    ("circuit", "limit_kw", 5),
    ("ev", "max_kw", 5),
    ("thermal", "power_kw", 3),
    ("thermal", "max_c", 1),
    ("generator", "max_kw", 10),
    ("sheddable_load", "max_shed_hours", 1),
]


@pytest.mark.parametrize("seed", range(300, 312))
def test_loosening_a_limit_never_raises_the_optimal_cost(seed):
    tables, outlook, entries = random_day(seed)
    # Derived end values and recovery paths follow the limits, which would change what is being minimised.
    for battery in tables["battery"]:
        battery |= {"end_value_per_kwh": 0.0 if "soc_end" in battery else 0.1, "wear_cost_per_kwh": 0.02}
        battery.pop("backup_soc", None)
        entries["batteries"][battery["name"]]["soc"] = 0.5
    for ev in tables["ev"]:
        ev |= {"arrive": outlook.index[0].isoformat(), "depart": outlook.index[-1].isoformat(), "min_kw": 0}
    tight = plan(site(**tables), outlook, state(**entries))
    for table, key, more in LOOSER:
        changed = copy.deepcopy(tables)
        entry = changed[table] if table == "grid" else next(iter(changed[table]), {})
        if entry.get(key) is not None:
            entry[key] += more
            loose = plan(site(**changed), outlook, state(**entries))
            assert loose.objective <= tight.objective + loose.gap + 1e-6 * abs(tight.objective) + 1e-6, key


@pytest.mark.parametrize("seed", range(400, 412))
def test_pyomos_own_solver_interface_finds_the_same_optimum(seed):
    tables, frame, entries = random_day(seed)
    outlook = Outlook(frame, random_scenarios(frame, seed) if seed % 3 == 0 else {})
    scheduler = Scheduler(site(**tables, planning={"gap": 0, "cvar_weight": 0.3}), LpOrderPolicy())
    model = scheduler.pyomo_model(outlook, state(**entries))
    Highs().solve(model, rel_gap=0, abs_gap=1e-4)
    objective = scheduler.plan(outlook, state(**entries)).objective
    assert objective == approx(pyo.value(model.objective), abs=2e-3, rel=1e-7)


@pytest.mark.parametrize("seed", range(500, 506))
def test_a_reused_model_gives_the_plan_of_a_fresh_one(seed):
    tables, outlook, entries = random_day(seed)
    scheduler = Scheduler(site(**tables))
    rolled = outlook.filter(items=["load_kw", "pv_kw", "buy", "sell"])
    other_day = outlook.assign(**{name: np.roll(column, 3) for name, column in rolled.items()})
    scheduler.plan(Outlook(other_day), state(**entries))
    reused = scheduler.plan(Outlook(outlook), state(**entries))
    assert len(scheduler._models) == 1
    pd.testing.assert_frame_equal(reused.table, plan(site(**tables), outlook, state(**entries)).table)
