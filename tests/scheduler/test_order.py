"""An order is understood in every form that it travels in, and a bad one never becomes a set-point."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast import Mode, Order, Readings, State, UserError, control
from gridcast_core.files import csv_text
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

FREEZER = {"name": "-20C freezer", "power_kw": 2, "shed_cost_per_kwh": 9}
SITE = site(battery=[ideal_battery()], sheddable_load=[FREEZER])
READINGS = Readings(load_kw=3, hours=1, levels={"store": 1})


@pytest.fixture(scope="module")
def made():
    return plan(SITE, frame(load_kw=[2, 2], buy=0.3), state(soc=1))


def saved(made):
    return pd.read_csv(io.StringIO(csv_text(made.table)))


FORMS = {
    "order": lambda made: made.orders[0],
    "order as text": lambda made: made.orders[0].to_json(),
    "order through json": lambda made: json.loads(made.orders[0].to_json()),
    "row": lambda made: made.table.iloc[0],
    "saved row": lambda made: saved(made).iloc[0],
    "row of strings": lambda made: next(csv.DictReader(io.StringIO(csv_text(made.table)))),
    "row as text": lambda made: saved(made).iloc[0].to_json(),
    "row through json": lambda made: json.loads(saved(made).iloc[0].to_json()),
    "table through json": lambda made: pd.read_json(io.StringIO(saved(made).to_json())).iloc[0],
    "mode in capitals": lambda made: dict(made.table.iloc[0]) | {"mode": " Follow"},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_order_gives_the_same_set_points(made, form):
    assert control(SITE, FORMS[form](made), READINGS).power_kw == {"store": 5, "-20C freezer": 2}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"mode": "folow"}, "mode is 'folow'"),
        ({"mode": np.nan}, "mode is nan"),
        ({"reserve_soc": np.nan}, "reserve_soc is nan"),
        ({"reserve_soc": None}, "reserve_soc is None"),
        ({"ceiling_soc": 90}, "0.9 is 90%"),
        ({"import_cap_kw": "high"}, "import_cap_kw"),
        ({"import_cap_kw": -np.inf}, "cannot be kept"),
        ({"-20C freezer_kw": np.inf}, "freezer.power_kw"),
    ],
)
def test_a_faulty_cell_is_named(made, cells, message):
    with pytest.raises(UserError, match=message):
        control(SITE, dict(made.table.iloc[0]) | cells, READINGS)


def test_what_is_no_order_of_this_site_is_refused(made):
    built = Order({"store": replace(made.orders[0].batteries["store"], reserve_soc=np.nan)})
    for given in (None, "follow", "[1]", made.table, made.table.iloc[0].drop("mode"), Order({}), built):
        with pytest.raises(UserError):
            control(SITE, given, READINGS)


@pytest.mark.parametrize(
    "wrong",
    [
        *({"levels": {"store": soc}} for soc in (5, -0.5, np.nan, None)),
        *({name: np.nan} for name in ("load_kw", "pv_kw", "peak_kw", "hours")),
        {"hours": 0},
        {"health": {"store": 0}},
        {"health": {"store": 95}},
    ],
)
def test_a_faulty_reading_is_refused(made, wrong):
    with pytest.raises(UserError):
        control(SITE, made.orders[0], replace(READINGS, **wrong))


def test_readings_may_be_numpy_values_and_a_charge_may_pass_full_by_a_hair(made):
    readings = Readings(np.int64(3), np.float32(1), {"store": np.float32(1.002)})
    assert control(SITE, made.orders[0], readings).power_kw["store"] == 5


def test_a_device_is_never_set_beyond_its_power():
    microgrid = site(
        sheddable_load=[FREEZER],
        flexible_load=[{"name": "pump", "power_kw": 3, "hours": 1}],
        generator=[{"max_kw": 10, "cost_per_kwh": 1}],
    )
    row = dict(plan(microgrid, frame(steps=2)).table.iloc[0])
    for power_kw, expected_kw in ((99, [2, 10, 3]), (-99, [0, 0, 0])):
        order = row | {device.column: power_kw for device in microgrid.devices}
        assert list(control(microgrid, order, Readings(50, 1, {})).power_kw.values()) == expected_kw


def test_a_plan_gives_the_order_for_a_time(made):
    start = made.index[0].tz_convert("UTC")
    found = [made.order_at(start + pd.Timedelta(minutes=minutes)) for minutes in (-1, 59, 60, 120)]
    assert found == [None, *made.orders, None]


def test_a_saved_state_keeps_the_orders_of_every_battery():
    microgrid = site(battery=[ideal_battery(name=name) for name in "ab"])
    start = state(batteries={"a": {"soc": 0}, "b": {"soc": 0.5}})
    made = plan(microgrid, frame(load_kw=[0, 20], buy=[0.1, 0.3]), start)
    first, _ = State.parse(json.loads(made.next_state.text()), "state").plan.orders(microgrid)
    assert Order.parse(microgrid, first) == made.orders[0]
    assert [(order.mode, order.power_kw) for order in first.batteries.values()] == [
        (Mode.CHARGE, approx(-10)),
        (Mode.CHARGE, approx(-5)),
    ]


def test_a_state_of_version_1_keeps_its_batterys_orders():
    levels = {"reserve_soc": [0.4], "ceiling_soc": [0.9], "refill_soc": [0.2], "import_cap_kw": [30]}
    columns = {"grid_kw": [1], "store_kw": [1], "store_soc": [0.4]}
    kept = {"start": "2025-06-02T00:00Z", "step_minutes": 60, "columns": columns, "before": {}}
    old = State.parse({"format_version": 1, "plan": kept | {"modes": ["serve"], "orders": levels}}, "state")
    (order,) = old.plan.orders(SITE)
    assert (order.batteries["store"].thresholds, order.import_cap_kw) == ((0.2, 0.4, 0, 1), 30)


def test_the_schedulers_classes_are_public():
    assert all(
        isinstance(getattr(gridcast, name), type) for name in ("Scheduler", "Plan", "Outlook", "SetPoints")
    )


def test_control_loads_no_network_solver_or_serial_port(made):
    program = f"""
import sys, gridcast
site = gridcast.Site.parse({{"timezone": "UTC", "battery": [{ideal_battery()!r}]}}, "site")
readings = gridcast.Readings(3, 1, {{"store": 1}})
print(gridcast.control(site, {made.orders[0].to_json()!r}, readings).power_kw)
print(sorted({{"torch", "serial", "pyomo"}} & set(sys.modules)))
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert ran.stdout.split("\n")[:2] == ["{'store': 3.0}", "[]"]
