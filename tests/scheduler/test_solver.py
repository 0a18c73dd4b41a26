"""No status of HiGHS reaches a user as anything but a plan or a `PlanningFailed`."""

import numpy as np
import pyomo.core as pyo
import pytest
from pytest import approx

from gridcast_scheduler.errors import PlanningFailed
from gridcast_scheduler.model.backend import highs as solver
from gridcast_scheduler.model.backend.compiler import CompiledModel
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

LOAD_KW = np.array(
    [
        "87.9",
        "85.9",
        "84.8",
        "84.1",
        "87.1",
        "106.7",
        "127.4",
        "152.1",
        "187.3",
        "204.1",
        "217.3",
        "217.2",
        "224.0",
        "222.6",
        "223.4",
        "197.9",
        "176.5",
        "158.1",
        "158.5",
        "161.5",
        "105.9",
        "101.1",
        "97.7",
        "92.9",
    ],
    dtype=float,
)
AGEING = {
    "hours": 3143,
    "full_cycles": 73.3,
    "c_rate_cycles": 24,
    "calendar_damage": 4.6e-4,
    "cycle_damage": 1.26e-4,
}
DEMAND = [
    {"name": "mid", "start": "08:00", "end": "12:00", "charge_per_kw": 5.3},
    {"name": "on", "start": "12:00", "end": "18:00", "charge_per_kw": 18.11},
    {"name": "mid", "start": "18:00", "end": "23:00", "charge_per_kw": 5.3},
]


def test_tie_breaks_beside_large_demand_charges_need_no_second_solve(monkeypatch):
    """A real day whose costs span eight orders of magnitude."""
    monkeypatch.setattr(solver, "COLD_SOLVES", ())
    battery = {"name": "store", "capacity_kwh": 100, "charge_kw": 50, "discharge_kw": 50}
    microgrid = site(
        {"demand_charge_per_kw": 13.2, "demand": DEMAND},
        battery=[battery | {"replacement_cost_per_kwh": 400}],
    )
    buy = np.repeat([0.066, 0.08888, 0.1355, 0.08888, 0.066], [8, 4, 6, 5, 1])
    peaks = {"all_hours": {"2025-06": 228.8875}, "mid": {"2025-06": 213.5034}, "on": {"2025-06": 228.8875}}
    start = state(batteries={"store": {"soc": 0.1, "ageing": AGEING}}, peaks=peaks)
    made = plan(microgrid, frame(load_kw=LOAD_KW, buy=buy), start)
    assert (made.status, made.cost.demand) == ("optimal", approx(0, abs=1e-6))


def stalling(monkeypatch, stalls):
    run, calls = solver.Relaxation._run, iter(range(10_000))
    monkeypatch.setattr(
        solver.Relaxation,
        "_run",
        lambda search, highs: solver.Status.kUnknown if stalls(next(calls)) else run(search, highs),
    )


def day_with_binaries():
    pump = {"name": "pump", "power_kw": 4, "hours": 1}
    microgrid = site(battery=[ideal_battery(1)], flexible_load=[pump], grid={"import_limit_kw": 4})
    return microgrid, frame(load_kw=[2, 0, 0], buy=[0.1, 0.2, 0.3]), state(soc=0)


@pytest.mark.parametrize("every", [2, 3])
def test_a_stalled_solve_is_repeated_from_cold_with_the_binaries_fixed_so_far(monkeypatch, every):
    stalling(monkeypatch, lambda call: call % every != every - 1)
    monkeypatch.setattr(solver.Relaxation, "branch", lambda *_: (None, -np.inf, False))
    assert plan(*day_with_binaries()).cost.total == approx(3 * 0.1 + 3 * 0.2)


def test_a_solver_that_never_answers_is_a_planning_failure(monkeypatch):
    stalling(monkeypatch, lambda call: True)
    with pytest.raises(PlanningFailed, match="HiGHS stopped with 'Unknown'"):
        plan(*day_with_binaries())


def test_a_cost_that_sums_thousands_of_parameters_compiles():
    model = pyo.ConcreteModel()
    model.x, model.price = pyo.Var(bounds=(0, 1)), pyo.Param(range(3000), mutable=True, initialize=0)
    model.least = pyo.Constraint(expr=model.x >= 0.5)
    model.objective = pyo.Objective(expr=sum(price * model.x for price in model.price.values()))
    assert CompiledModel(model).problem({"price": np.full(3000, 0.5)}).cost == approx([1500])


def test_a_long_day_on_which_export_pays_more_needs_no_branching(monkeypatch):
    """Each hour either fills the battery at 0.10 or empties it at 0.30, so 60 hours hold 30 cycles."""
    monkeypatch.delattr(solver.Relaxation, "branch")
    microgrid = site(battery=[ideal_battery(10, 10, end_value_per_kwh=0)])
    made = plan(microgrid, frame(load_kw=[0] * 60, buy=0.1, sell=0.3), state(soc=0))
    assert made.cost.total == approx(-30 * 10 * 0.2)
