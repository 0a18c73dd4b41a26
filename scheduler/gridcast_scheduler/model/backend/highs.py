"""A problem in HiGHS: its linear relaxation, the binaries that are fixed in it, and branch and bound.

Every plan's solve starts cold, so a plan depends on its input and never on the plans before it.
"""

from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

import highspy
import numpy as np

from gridcast_scheduler.arrays import Flags, Floats, Indices
from gridcast_scheduler.errors import PlanningFailed
from gridcast_scheduler.model.backend.compiler import MatrixProblem

ROUNDING = 1e-6
FREE_NODES = 20
DEVEX = 1
QUICK_SIMPLEX = {
    # Together a quarter faster on these models.
    "presolve": "off",
    "simplex_dual_edge_weight_strategy": DEVEX,
    # HiGHS would perturb the costs by more than the model's own tie-breaks. Undoing that leads back to a
    # basis that it has seen, which it takes for cycling, and it gives up with the status 'Unknown'.
    "dual_simplex_cost_perturbation_multiplier": 0.0,
}
COLD_SOLVES: tuple[dict[str, Any], ...] = ({}, {"solver": "ipm"})
"""The options of fresh solvers that are tried in turn where that ends without an answer."""
Status = highspy.HighsModelStatus
ANSWERS = (Status.kOptimal, Status.kInfeasible, Status.kUnboundedOrInfeasible, Status.kTimeLimit)


class Infeasible(Exception):
    pass


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Solution:
    values: Floats
    column_duals: Floats
    row_duals: Floats
    """With the binaries fixed, since only a linear program has duals."""
    cost: float
    gap: float = 0.0
    """No solution is cheaper by more than this."""
    timed_out: bool = False
    rounding: float = 0.0
    """The part of the gap that regions and switches opened. Most of it is the relaxation's own error."""


class Tolerance(NamedTuple):
    """How far from the optimum, in money, the search may stop."""

    gap: float
    per_node: float = 0.0
    """The gap widens by this with each node past the first few, so that a hard day ends without a clock."""
    rounding: float = 0.0
    """Fixing regions and switches may cost this much on top, with no proof that it could cost less."""


class Relaxation:
    """A problem's linear relaxation, solved again from the last basis as binaries are fixed and set free."""

    def __init__(self, problem: MatrixProblem, unit: float, deadline: float = np.inf) -> None:
        self.problem, self.unit, self.deadline = problem, unit, deadline
        matrix = problem.matrix
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        on_guard = problem.guard[matrix.indices]
        self.guard_rows, self.guard_columns = rows[on_guard], matrix.indices[on_guard]
        self.guard_weights = matrix.data[on_guard]
        self.enforced = problem.binary & ~problem.guard
        self.fixed = np.zeros_like(problem.binary)
        self.lower, self.upper = problem.lower.copy(), problem.upper.copy()
        self.highs = self._load(QUICK_SIMPLEX)

    def unsettled(self, values: Floats) -> Indices:
        """Return the binaries that are fractional, and the guards whose rows hold at neither 0 nor 1."""
        problem = self.problem
        fractional = problem.binary & ~problem.guard & (np.abs(values - np.round(values)) > ROUNDING)
        return np.flatnonzero(fractional | (np.minimum(*self.violations(values)) > 10 * ROUNDING))

    def enforce(self, columns: Indices) -> bool:
        """Bring in the rows of these guards and their whole families. Return whether any were new."""
        problem = self.problem
        new = np.isin(problem.family, problem.family[columns]) & problem.guard & ~self.enforced
        self.enforced = self.enforced | new
        rows = self.guard_rows[new[self.guard_columns]]
        self.highs.changeRowsBounds(len(rows), rows, problem.row_lower[rows], problem.row_upper[rows])
        return bool(new.any())

    def relax(self) -> Solution:
        status = self._run(self.highs)
        for options in COLD_SOLVES:
            if status not in ANSWERS:
                self.highs = self._load(options)
                status = self._run(self.highs)
        if status == Status.kTimeLimit:
            raise OutOfTime
        if status in (Status.kInfeasible, Status.kUnboundedOrInfeasible):
            raise Infeasible
        if status != Status.kOptimal:
            raise self._failure(status)
        found = self.highs.getSolution()
        column_duals, row_duals = np.array(found.col_dual) * self.unit, np.array(found.row_dual) * self.unit
        return Solution(
            np.array(found.col_value), column_duals, row_duals, self.highs.getObjectiveValue() * self.unit
        )

    def try_fixing(self, columns: Indices, to: Flags) -> Solution | None:
        self.fix(columns, to)
        try:
            return self.relax()
        except Infeasible:
            return None

    def branch(self, start: Solution | None, tolerance: Tolerance) -> tuple[Floats | None, float, bool]:
        """Run HiGHS's own search. Return its best values, its bound, and whether it ran out of time."""
        options = {
            "mip_heuristic_run_feasibility_jump": False,  # slow, and feasibility is easy here
            "mip_rel_gap": 0.0,
            "mip_abs_gap": tolerance.gap / self.unit,
        }
        highs = self._load(options, integral=True)

        def stop_when_close(event: Any) -> None:
            progress = event.data_out
            gap = (progress.mip_primal_bound - progress.mip_dual_bound) * self.unit
            event.interrupt(0 <= gap < tolerance.per_node * (progress.mip_node_count - FREE_NODES))

        highs.cbMipInterrupt.subscribe(stop_when_close)
        if start is not None:
            highs.setSolution(len(start.values), np.arange(len(start.values)), self.rounded(start.values))
        status, info = self._run(highs), highs.getInfo()
        if status in (Status.kInfeasible, Status.kUnboundedOrInfeasible) and start is None:
            raise Infeasible
        has_solution = info.primal_solution_status == highspy.kSolutionStatusFeasible
        if not has_solution and start is None and status not in ANSWERS:
            raise self._failure(status)
        values = np.array(highs.getSolution().col_value) if has_solution else None
        return (
            values,
            info.mip_dual_bound * self.unit if has_solution else -np.inf,
            status == Status.kTimeLimit,
        )

    def polish(self, values: Floats) -> Solution:
        """Solve again with every binary fixed, for clean values and duals. No deadline holds here."""
        self.deadline = np.inf
        columns = np.flatnonzero(self.enforced)
        self.fix(columns, self.rounded(values)[columns] > 0.5)
        solution = self.relax()
        loose = self.unsettled(solution.values)
        if loose.size:  # an equally cheap solution that breaks other guards
            self.enforce(loose)
            return self.polish(values)
        return solution

    def violations(self, values: Floats) -> tuple[Floats, Floats]:
        """Return by how much each guard's rows would be broken with the guard at 0, and at 1."""
        problem, rows = self.problem, self.guard_rows
        without = (problem.matrix @ np.where(problem.guard, 0, values))[rows]
        worst = np.zeros((2, len(values)))
        for side, activity in enumerate((without, without + self.guard_weights)):
            excess = np.maximum(problem.row_lower[rows] - activity, activity - problem.row_upper[rows])
            np.maximum.at(worst[side], self.guard_columns, excess)
        return worst[0], worst[1]

    def leaning(self, values: Floats) -> Floats:
        """Return where each binary stands between 0 and 1. A guard leans to the side that it breaks less."""
        at_zero, at_one = self.violations(values)
        return np.where(self.problem.guard, at_zero / np.maximum(at_zero + at_one, 1e-12), values)

    def rounded(self, values: Floats) -> Floats:
        return np.where(self.problem.binary, np.round(self.leaning(values)), values)

    def fix(self, columns: Indices, to: Flags) -> None:
        self.fixed[columns] = True
        self.bound(columns, to.astype(float), to.astype(float))

    def free(self, columns: Indices) -> None:
        self.fixed[columns] = False
        self.bound(columns, np.zeros(len(columns)), np.ones(len(columns)))

    def bound(self, columns: Indices, lower: Floats, upper: Floats) -> None:
        self.lower[columns], self.upper[columns] = lower, upper
        self.highs.changeColsBounds(len(columns), columns, lower, upper)

    def _failure(self, status: Status) -> PlanningFailed:
        return PlanningFailed(
            f"The solver found no plan: HiGHS stopped with '{self.highs.modelStatusToString(status)}'. "
            "Look for a price or a size that is far out of scale. If there is none, please report this fault."
        )

    def _load(self, options: dict[str, Any], integral: bool = False) -> highspy.Highs:
        """Return a fresh solver. A linear one keeps the binaries that are fixed so far."""
        problem, matrix = self.problem, self.problem.matrix
        row_lower, row_upper = problem.row_lower.copy(), problem.row_upper.copy()
        waiting = self.guard_rows[~self.enforced[self.guard_columns]]
        row_lower[waiting], row_upper[waiting] = -np.inf, np.inf
        highs = highspy.Highs()
        for name, value in {"output_flag": False, "parallel": "off", **options}.items():
            highs.setOptionValue(name, value)
        lower, upper = (problem.lower, problem.upper) if integral else (self.lower, self.upper)
        highs.passModel(
            *(matrix.shape[1], matrix.shape[0], matrix.nnz),
            *(highspy.MatrixFormat.kRowwise, highspy.ObjSense.kMinimize, problem.offset / self.unit),
            *(problem.cost / self.unit, lower, upper, row_lower, row_upper),
            *(matrix.indptr, matrix.indices, matrix.data, (self.enforced & integral).astype(np.int32)),
        )
        return highs

    def _run(self, highs: highspy.Highs) -> Status:
        if (left_s := self.deadline - monotonic()) <= 0:
            raise OutOfTime
        highs.setOptionValue("time_limit", highs.getRunTime() + left_s)  # its clock runs on across solves
        highs.run()
        return Status(highs.getModelStatus())
