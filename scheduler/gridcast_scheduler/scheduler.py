"""From an outlook and a state to a checked plan."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import ceil

import numpy as np
import pandas as pd
import pyomo.core as pyo

from gridcast_core.errors import UserError
from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.base import SLACK, Part, Record
from gridcast_scheduler.assets.battery import BatteryPart
from gridcast_scheduler.check import PlanRejected, check_money, check_physics
from gridcast_scheduler.costs import Cost, cost_of, unmanaged
from gridcast_scheduler.diagnosis import diagnose
from gridcast_scheduler.execution import follow
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.ledger import Ledger
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assembly import Assembly
from gridcast_scheduler.model.program import Program
from gridcast_scheduler.model.solver import Infeasible, OutOfTime, Solution, Tolerance, solve
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan, Risk
from gridcast_scheduler.policy.orders import orders
from gridcast_scheduler.policy.peaks import passing_saving
from gridcast_scheduler.policy.steering import can_steer, steer
from gridcast_scheduler.sensitivity import limit_costs
from gridcast_scheduler.state import State
from gridcast_scheduler.tables import first_steps, flow_table, with_orders

KEPT_COLUMNS = 400_000
"""Models are kept for reuse until together they have this many variables."""
EXACT_GAP, SCENARIO_GAP = 1e-4, 0.009
GAP_PER_NODE = 1e-4


class Scheduler:
    """Plans for one microgrid. It builds a Pyomo model for each shape of day that it meets, and reuses it.

    `microgrid` may be replaced between plans. A model is reused wherever only its numbers have changed.
    """

    def __init__(self, microgrid: Microgrid) -> None:
        self.microgrid = microgrid
        self._programs: dict[Hashable, Program] = {}

    def plan(self, outlook: Outlook, state: State | None = None, explain: bool = True) -> Plan:
        """Return the best plan. Without `explain` it comes sooner, with no reasons, limits or risk."""
        horizon = Horizon(self.microgrid, outlook, state or State())
        steerable = can_steer(horizon)
        # A lone battery meets the scenarios in `steer`, which does more with them in less time.
        lone = steerable and not (self.microgrid.devices or self.microgrid.planning.cvar_weight)
        assembly = Assembly(horizon, central=lone)
        program = self._program(assembly)
        solution = _solve(assembly, program)
        table = _table(assembly, program, solution)
        cost = _checked_cost(assembly, program, solution, table)
        worths = [(b, b.stored_price(assembly.solved(b, program, solution))) for b in assembly.batteries]
        table = with_orders(table, orders(horizon, table, worths), assembly.batteries)
        pieces = assembly.pieces.values()
        shortfalls = tuple(s for p in pieces for s in p.shortfalls(assembly.solved(p, program, solution)))
        if steerable and (steering := steer(assembly.batteries[0], table)):
            steered = _steered_table(assembly, table, steering.orders)
            if steered is not None:
                table, cost, worths = (
                    steered,
                    cost_of(horizon, steered),
                    [(assembly.batteries[0], steering.worth)],
                )

        steps, columns = horizon.plan_steps, first_steps(table, horizon.plan_steps)
        planned = horizon if steps == horizon.steps else _cut(horizon, horizon.frame)
        baseline = first_steps(unmanaged(horizon, assembly.parts), steps)
        plan = Plan(
            self.microgrid,
            horizon.state,
            pd.DatetimeIndex(horizon.frame.index[:steps]),
            columns,
            status="time_limit" if solution.timed_out else "optimal",
            gap=solution.gap,
            objective=solution.cost,
            cost=cost if planned is horizon else cost_of(planned, columns),
            baseline=cost_of(planned, baseline, with_batteries=False),
            baseline_grid_kw=baseline["grid_kw"],
            stored_value=_worth(assembly.parts, columns) - _worth(assembly.parts, baseline),
            passing_saving=passing_saving(planned, columns["grid_kw"], baseline["grid_kw"]),
            shortfalls=shortfalls,
        )
        plan = replace(plan, notes=tuple(_notes(plan, assembly, solution)))
        return _explained(plan, assembly, program, solution, table, worths) if explain else plan

    def pyomo_model(self, outlook: Outlook, state: State | None = None) -> pyo.ConcreteModel:
        """Return the model for this outlook with its numbers filled in, to inspect or to solve elsewhere."""
        assembly = Assembly(Horizon(self.microgrid, outlook, state or State()))
        return assembly.compile().filled_model(assembly.data)

    def _program(self, assembly: Assembly) -> Program:
        shape = assembly.shape
        program = self._programs.pop(shape, None) or assembly.compile()
        while (
            self._programs
            and program.size + sum(kept.size for kept in self._programs.values()) > KEPT_COLUMNS
        ):
            del self._programs[next(iter(self._programs))]
        self._programs[shape] = program
        return program


def _solve(assembly: Assembly, program: Program) -> Solution:
    horizon, planning = assembly.horizon, assembly.horizon.microgrid.planning

    def enough(relaxed: Solution) -> Tolerance:
        table, baseline = _table(assembly, program, relaxed), unmanaged(horizon, assembly.parts)
        saving = cost_of(horizon, baseline, with_batteries=False).total - cost_of(horizon, table).total
        saving = abs(saving + _worth(assembly.parts, table) - _worth(assembly.parts, baseline))
        least = 1e-3 * horizon.price_scale
        if planning.gap is not None:
            return Tolerance(max(planning.gap * saving, least))
        share = SCENARIO_GAP if horizon.outlook.scenario_count else EXACT_GAP
        turnover = np.abs(horizon.buy_price * horizon.net_kw).sum() * horizon.hours
        return Tolerance(max(share * saving, least), GAP_PER_NODE * max(saving, turnover / 10, least))

    try:
        try:
            return solve(
                program.problem(assembly.data), horizon.price_scale / 100, enough, planning.time_limit_s
            )
        except Infeasible:
            raise diagnose(horizon) from None
    except OutOfTime:
        raise UserError(
            f"No plan was found within planning.time_limit_s ({planning.time_limit_s:g} s). "
            "Raise that limit, or plan with fewer scenarios or longer steps."
        ) from None


def _table(assembly: Assembly, program: Program, solution: Solution) -> Table:
    grid = assembly.solved(assembly.connection, program, solution)
    draws = [part.draw_kw(assembly.solved(part, program, solution)) for part in assembly.parts]
    flows = np.round(
        [grid["buy"] - grid["sell"], grid["curtailed"], assembly.connection.unserved_kw(grid), *draws], 9
    )
    return flow_table(assembly.horizon, assembly.parts, list(flows[3:]), *flows[:3])


def _checked_cost(assembly: Assembly, program: Program, solution: Solution, table: Table) -> Cost:
    """Check the table, price it from its powers alone, and hold the model's own count against that."""
    horizon = assembly.horizon
    record = Record(table, horizon.timeline, horizon.state)
    check_physics(horizon.microgrid, record)
    cost, grid = cost_of(horizon, table), assembly.solved(assembly.connection, program, solution)
    rates, scale = horizon.rates, horizon.price_scale * horizon.steps
    if rates.surplus_price is None or horizon.timeline.length < 8760:  # net metering settles once a year
        energy = horizon.hours * (rates.import_price @ grid["buy"] - rates.export_price @ grid["sell"])
        check_money("energy", float(energy), cost.energy, scale)
    for charge, peak_kw in zip(rates.demand, grid["peak"], strict=True):
        check_money(f"the peak '{charge.name}'", peak_kw, max(charge.peak_kw(table["grid_kw"]), peak_kw), 1.0)
    wear = sum(part.modelled_wear(assembly.solved(part, program, solution)) for part in assembly.batteries)
    check_money("wear", wear + sum(ev.spending(record).wear for ev in horizon.microgrid.ev), cost.wear, scale)
    return cost


def _steered_table(assembly: Assembly, table: Table, orders: Table) -> Table | None:
    """Return what the controller makes of the orders on the central forecast, if that breaks nothing."""
    horizon, (battery,) = assembly.horizon, assembly.batteries
    given = with_orders(table | {"curtailed_kw": np.zeros(horizon.steps)}, orders, [battery])
    steered = follow(horizon, assembly.parts, given)
    as_planned = all(
        np.allclose(steered[d.column], table[d.column], atol=SLACK) for d in horizon.microgrid.devices
    )
    if not as_planned or steered["soc"].min() < (battery.asset.backup_soc or 0) - 1e-9:
        return None
    try:
        check_physics(horizon.microgrid, Record(steered, horizon.timeline, horizon.state))
    except PlanRejected:  # levels only weigh a limit, where the program's own plan is bound to keep it
        return None
    cap_kw = np.maximum(orders["import_cap_kw"], steered["grid_kw"])
    return with_orders(steered, orders | {"import_cap_kw": cap_kw}, [battery])


def _cut(horizon: Horizon, frame: pd.DataFrame) -> Horizon:
    """Return the horizon without its look-ahead and scenarios, on a frame of the same steps."""
    outlook = Outlook(frame.iloc[: horizon.plan_steps], data_step=horizon.outlook.data_step)
    return Horizon(horizon.microgrid, outlook, horizon.state)


def _worth(parts: Sequence[Part], table: Table) -> float:
    return sum((part.worth_after(part.asset.sign * table[part.asset.column]) for part in parts), 0.0)


def _notes(plan: Plan, assembly: Assembly, solution: Solution) -> list[str]:
    horizon = assembly.horizon
    notes = [note for piece in assembly.pieces.values() for note in piece.notes()]
    notes += [
        f"The state names '{name}', which the site does not have."
        for name in horizon.state.strangers(horizon.microgrid)
    ]
    if solution.timed_out or solution.gap > max(0.01 * abs(plan.saving), 0.01):
        why = "at its time limit" if solution.timed_out else "short of a proof, as planning.gap allows"
        notes.append(f"The search stopped {why}. A better plan could save at most {solution.gap:,.2f} more.")
    return [*notes, *horizon.tariff.remarks]


def _explained(
    plan: Plan,
    assembly: Assembly,
    program: Program,
    solution: Solution,
    table: Table,
    worths: Sequence[tuple[BatteryPart, Floats]],
) -> Plan:
    horizon = assembly.horizon
    marginal_price = assembly.solved(assembly.connection, program, solution).dual("drawing") / horizon.hours
    ledger = Ledger(horizon, table, unmanaged(horizon, assembly.parts)["grid_kw"], marginal_price)
    ledger.stored_price = {part.asset.name: worth for part, worth in worths}
    reasons = [
        r for part in assembly.parts for r in part.reasons(ledger, assembly.solved(part, program, solution))
    ]
    return replace(
        plan,
        reasons=tuple(sorted(reasons, key=lambda reason: reason.start.timestamp())),
        limits=tuple(limit_costs(assembly, program, solution, ledger, bends=bool(plan.shortfalls))),
        risk=_risk(plan, assembly) if horizon.outlook.scenario_count else None,
    )


def _risk(plan: Plan, assembly: Assembly) -> Risk:
    horizon, costs, savings = assembly.horizon, [], []
    for scenario in range(horizon.outlook.scenario_count):
        flows = {name: courses[scenario] for name, courses in horizon.scenario_flows.items()}
        course = _cut(horizon, horizon.frame.assign(**flows))
        parts = [asset.part(course) for asset in plan.microgrid.assets]
        table, baseline = follow(course, parts, plan.columns), unmanaged(course, parts)
        costs.append(
            cost_of(course, table).total - _worth(assembly.parts, table) + _worth(assembly.parts, baseline)
        )
        savings.append(cost_of(course, baseline, with_batteries=False).total - costs[-1])
    worst = sorted(costs)[-ceil(len(costs) * (1 - plan.microgrid.planning.cvar_level) - 1e-9) :]
    return Risk(
        len(costs),
        float(np.mean(costs)),
        min(costs),
        max(costs),
        float(np.mean(worst)),
        float(np.mean(savings)),
    )
