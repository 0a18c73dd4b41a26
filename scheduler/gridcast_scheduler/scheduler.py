"""From an outlook and a state to a checked plan."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyomo.core as pyo

from gridcast_scheduler.arrays import first_steps
from gridcast_scheduler.costs import cost_of
from gridcast_scheduler.errors import PlanningTimedOut
from gridcast_scheduler.explain.diagnosis import diagnose
from gridcast_scheduler.explain.explanation import explained
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.backend.compiler import CompiledModel
from gridcast_scheduler.model.backend.highs import Infeasible, OutOfTime, Solution, Tolerance
from gridcast_scheduler.model.backend.search import solve
from gridcast_scheduler.model.baseline import unmanaged, worth_left
from gridcast_scheduler.model.builder import ModelBuilder
from gridcast_scheduler.model.solved import SolvedModel
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.policy.base import Decision, Policy
from gridcast_scheduler.policy.value import ValuePolicy
from gridcast_scheduler.state import State
from gridcast_scheduler.valuation.peaks import later_saving, passing_saving, ratchet_saving

KEPT_COLUMNS = 400_000
"""Models are kept for reuse until together they have this many variables."""
EXACT_GAP, SCENARIO_GAP = 1e-4, 0.009
"""Shares of the saving. Sampling the scenarios errs by more than the second."""
GAP_PER_NODE = 1e-4
EXACT_STEPS, ROUNDING_GAP = 48, 0.1
"""With a taper, or export dearer than import, a longer plan takes seconds to prove: only past this gap."""


class Scheduler:
    """Plans for one microgrid. It builds a Pyomo model for each shape of day that it meets, and reuses it.

    `microgrid` may be replaced between plans. A model is reused wherever only its numbers have changed.
    """

    def __init__(self, microgrid: Microgrid, policy: Policy | None = None) -> None:
        self.microgrid, self.policy = microgrid, policy or ValuePolicy()
        self._models: dict[Hashable, CompiledModel] = {}

    def plan(self, outlook: Outlook, state: State | None = None, explain: bool = True) -> Plan:
        """Return the best plan. Without `explain` it comes sooner, with no reasons, limits or risk."""
        horizon = Horizon(self.microgrid, outlook, state or State())
        builder = ModelBuilder(horizon, central=not self.policy.needs_scenarios(horizon))
        solved = _solve(builder, self._compiled(builder))
        decision = self.policy.decide(solved)
        plan = _plan(solved, decision)
        return explained(plan, solved, decision) if explain else plan

    def pyomo_model(self, outlook: Outlook, state: State | None = None) -> pyo.ConcreteModel:
        """Return the model for this outlook with its numbers filled in, to inspect or to solve elsewhere."""
        builder = ModelBuilder(Horizon(self.microgrid, outlook, state or State()))
        return builder.compile().filled_model(builder.data)

    def _compiled(self, builder: ModelBuilder) -> CompiledModel:
        shape = builder.shape
        compiled = self._models.pop(shape, None) or builder.compile()
        while (
            self._models and compiled.size + sum(kept.size for kept in self._models.values()) > KEPT_COLUMNS
        ):
            del self._models[next(iter(self._models))]
        self._models[shape] = compiled
        return compiled


def _solve(builder: ModelBuilder, compiled: CompiledModel) -> SolvedModel:
    horizon, planning = builder.horizon, builder.horizon.microgrid.planning

    def enough(relaxed: Solution) -> Tolerance:
        table, baseline = SolvedModel(builder, compiled, relaxed).table(), unmanaged(horizon, builder.assets)
        saving = cost_of(horizon, baseline, with_batteries=False).total - cost_of(horizon, table).total
        saving += worth_left(builder.assets, table, baseline)
        saving = abs(saving + later_saving(horizon, table["grid_kw"], baseline["grid_kw"]))
        least = 1e-3 * horizon.price_scale
        if planning.gap is not None:
            return Tolerance(max(planning.gap * saving, least))
        share = SCENARIO_GAP if horizon.outlook.scenario_count else EXACT_GAP
        turnover = np.abs(horizon.buy_price * horizon.net_kw).sum() * horizon.hours
        scale = max(saving, turnover / 10, least)
        is_exact = horizon.steps <= EXACT_STEPS and not horizon.outlook.scenario_count
        return Tolerance(
            max(share * saving, least), GAP_PER_NODE * scale, 0 if is_exact else ROUNDING_GAP * scale
        )

    try:
        try:
            problem, unit = compiled.problem(builder.data), horizon.price_scale / 100
            return SolvedModel(builder, compiled, solve(problem, unit, enough, planning.time_limit_s))
        except Infeasible:
            raise diagnose(horizon) from None
    except OutOfTime:
        raise PlanningTimedOut(
            f"No plan was found within planning.time_limit_s ({planning.time_limit_s:g} s). "
            "Raise that limit, or plan with fewer scenarios or longer steps."
        ) from None


def _plan(solved: SolvedModel, decision: Decision) -> Plan:
    horizon, blocks, solution = solved.builder.horizon, solved.builder.assets, solved.solution
    planned = horizon.without_look_ahead
    columns, baseline = (first_steps(t, planned.steps) for t in (decision.table, unmanaged(horizon, blocks)))
    plan = Plan(
        horizon.microgrid,
        horizon.state,
        pd.DatetimeIndex(planned.frame.index),
        columns,
        decision.controller,
        planned,
        status="time_limit" if solution.timed_out else "optimal",
        gap=solution.gap,
        objective=solution.cost,
        orders_from=decision.source,
        cost=decision.cost if planned is horizon else cost_of(planned, columns),
        baseline=cost_of(planned, baseline, with_batteries=False),
        baseline_grid_kw=baseline["grid_kw"],
        stored_value=worth_left(blocks, columns, baseline),
        passing_saving=passing_saving(planned, columns["grid_kw"], baseline["grid_kw"]),
        ratchet_saving=ratchet_saving(planned, columns["grid_kw"], baseline["grid_kw"]),
        shortfalls=tuple(solved.shortfalls()),
    )
    return replace(plan, notes=tuple(_notes(plan, solved)))


def _notes(plan: Plan, solved: SolvedModel) -> Iterator[str]:
    builder, unexplained = solved.builder, plan.gap - solved.solution.rounding
    for model_block in builder.blocks.values():
        yield from model_block.notes()
    for name in plan.state.unknown_assets(plan.microgrid):
        yield f"The state names '{name}', which the site does not have."
    if plan.status == "time_limit" or unexplained > max(0.01 * abs(plan.saving), 0.01):
        why = (
            "at its time limit" if plan.status == "time_limit" else "short of a proof, as planning.gap allows"
        )
        yield f"The search stopped {why}. A better plan could save at most {plan.gap:,.2f} more."
    yield from builder.horizon.tariff.remarks
