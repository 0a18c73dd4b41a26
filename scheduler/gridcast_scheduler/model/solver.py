"""Solving with HiGHS: the linear relaxation first, and a search only for the binaries that matter.

Every solve starts cold, so a plan depends on its input and never on the plans before it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any, NamedTuple

import highspy
import numpy as np

from gridcast_scheduler.arrays import Flags, Floats, Indices
from gridcast_scheduler.model.program import Problem

ROUNDING = 1e-6
FREE_NODES = 20
SMALL_COLUMNS, QUICK_ROUNDS = 6000, 4
"""On a model this small, HiGHS's own search is quicker than finishing a dive that has strayed."""
DEVEX = 1
Status = highspy.HighsModelStatus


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


class Tolerance(NamedTuple):
    """How far from the optimum, in money, the search may stop."""

    gap: float
    per_node: float = 0.0
    """The gap widens by this with each node past the first few, so that a hard day ends without a clock."""


def solve(
    problem: Problem, unit: float, enough: Callable[[Solution], Tolerance], time_limit_s: float
) -> Solution:
    """Return a solution within `enough(relaxation)` of the optimum, or the best one at the time limit.

    Costs are counted in `unit`s, which keeps tie-breaks above HiGHS's tolerances in any currency.
    """
    search = _Search(problem, unit, monotonic() + time_limit_s)
    relaxed = search.relax()
    if not search.unsettled(relaxed.values).size:
        return relaxed
    tolerance = enough(relaxed)
    while search.enforce(search.unsettled(relaxed.values)):
        relaxed = search.relax()
    bound, best, timed_out = relaxed.cost, None, False
    try:
        best = search.dive(relaxed, tolerance.gap)
        while best is None or best.cost - bound > tolerance.gap:
            found, proven, timed_out = search.branch(best, tolerance)
            bound = max(bound, proven)
            if found is not None and search.enforce(search.unsettled(found)) and not timed_out:
                continue
            if found is not None and not search.unsettled(found).size:
                best = search.polish(found)
            break
    except OutOfTime:
        timed_out = True
    if best is None:
        raise OutOfTime
    return Solution(
        best.values, best.column_duals, best.row_duals, best.cost, max(best.cost - bound, 0), timed_out
    )


class Move(NamedTuple):
    """Binaries to fix together. The first is the one that is unsettled."""

    columns: Indices
    to: Flags


class _Search:
    def __init__(self, problem: Problem, unit: float, deadline: float) -> None:
        self.problem, self.unit, self.deadline = problem, unit, deadline
        matrix = problem.matrix
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        on_guard = problem.guard[matrix.indices]
        self.guard_rows, self.guard_columns = rows[on_guard], matrix.indices[on_guard]
        self.guard_weights = matrix.data[on_guard]
        self.enforced = problem.binary & ~problem.guard
        self.fixed = np.zeros_like(problem.binary)
        self.highs = self._load(integral=False)

    def unsettled(self, values: Floats) -> Indices:
        """Return the binaries that are fractional, and the guards whose rows hold at neither 0 nor 1."""
        problem = self.problem
        fractional = problem.binary & ~problem.guard & (np.abs(values - np.round(values)) > ROUNDING)
        return np.flatnonzero(fractional | (np.minimum(*self._violations(values)) > 10 * ROUNDING))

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
        if status not in (Status.kOptimal, Status.kInfeasible, Status.kTimeLimit):
            self.highs.clearSolver()  # a warm start can stall on rounding where a cold one does not
            status = self._run(self.highs)
        if status == Status.kTimeLimit:
            raise OutOfTime
        if status in (Status.kInfeasible, Status.kUnboundedOrInfeasible):
            raise Infeasible
        if status != Status.kOptimal:
            raise RuntimeError(f"HiGHS stopped with the status '{self.highs.modelStatusToString(status)}'.")
        found = self.highs.getSolution()
        column_duals, row_duals = np.array(found.col_dual) * self.unit, np.array(found.row_dual) * self.unit
        return Solution(
            np.array(found.col_value), column_duals, row_duals, self.highs.getObjectiveValue() * self.unit
        )

    def dive(self, solution: Solution, gap: float) -> Solution | None:
        """Fix a few binaries of each family at a time, solving from the last basis, until all settle."""
        good_enough, is_small, rounds = solution.cost + gap, len(self.problem.cost) < SMALL_COLUMNS, 0
        try:
            while (columns := self.unsettled(solution.values)).size:
                rounds += 1
                if is_small and rounds > QUICK_ROUNDS and solution.cost > good_enough:
                    return None
                self.enforce(columns)
                # A round may spend a share of the gap that is left, and more as the rounds drag on.
                allowance = max((good_enough - solution.cost) / 3, gap * rounds / 200)
                moves = self._moves(solution.values, columns, whole=rounds > QUICK_ROUNDS)
                solution = self._make(moves, solution.cost, allowance)
        except Infeasible:
            return None
        return solution

    def _moves(self, values: Floats, unsettled: Indices, whole: bool) -> list[Move]:
        """Round the binary of each family that is nearest to 1, and with `whole`, its fellow guards too.

        Rounding down mostly sends a fraction to the next step, so lean towards 1. Fixing whole families stops
        vehicles from passing fractions to each other without end.
        """
        problem, leaning, moves = self.problem, self._leaning(values), []
        unsettled = unsettled[np.argsort(-leaning[unsettled], kind="stable")]
        for column in unsettled[np.unique(problem.family[unsettled], return_index=True)[1]]:
            fellows = np.flatnonzero((problem.family == problem.family[column]) & problem.guard & ~self.fixed)
            columns = np.append(column, fellows[fellows != column] if whole else fellows[:0])
            to = leaning[columns] > 1 - ROUNDING
            to[0] = leaning[column] > (0.02 if problem.guard[column] else 0.2)
            moves.append(Move(columns, to))
        return moves

    def _make(self, moves: list[Move], cost: float, allowance: float) -> Solution:
        """Make the moves together if that is cheap, else in halves, and a single one the cheaper way."""
        columns, to = (np.concatenate(parts) for parts in zip(*moves, strict=True))
        first = self._try(columns, to)
        if first is not None and first.cost <= cost + allowance:
            return first
        if len(columns) == 1:
            second = self._try(columns, ~to)
            if second is not None and (first is None or second.cost <= first.cost):
                return second
            self._fix(columns, to)
            return self.relax()
        self.fixed[columns] = False
        self.highs.changeColsBounds(len(columns), columns, np.zeros(len(columns)), np.ones(len(columns)))
        if len(moves) == 1:
            return self._make([Move(columns[:1], to[:1])], cost, allowance)
        half = self._make(moves[: len(moves) // 2], cost, allowance / 2)
        return self._make(moves[len(moves) // 2 :], half.cost, allowance / 2)

    def _try(self, columns: Indices, to: Flags) -> Solution | None:
        self._fix(columns, to)
        try:
            return self.relax()
        except Infeasible:
            return None

    def branch(self, start: Solution | None, tolerance: Tolerance) -> tuple[Floats | None, float, bool]:
        """Run HiGHS's own search. Return its best values, its bound, and whether it ran out of time."""
        highs = self._load(integral=True)
        highs.setOptionValue(
            "mip_heuristic_run_feasibility_jump", False
        )  # slow, and feasibility is easy here
        highs.setOptionValue("mip_rel_gap", 0.0)
        highs.setOptionValue("mip_abs_gap", tolerance.gap / self.unit)

        def stop_when_close(event: Any) -> None:
            progress = event.data_out
            gap = (progress.mip_primal_bound - progress.mip_dual_bound) * self.unit
            event.interrupt(0 <= gap < tolerance.per_node * (progress.mip_node_count - FREE_NODES))

        highs.cbMipInterrupt.subscribe(stop_when_close)
        if start is not None:
            highs.setSolution(len(start.values), np.arange(len(start.values)), self._rounded(start.values))
        status, info = self._run(highs), highs.getInfo()
        if status in (Status.kInfeasible, Status.kUnboundedOrInfeasible) and start is None:
            raise Infeasible
        has_solution = info.primal_solution_status == highspy.kSolutionStatusFeasible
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
        self._fix(columns, self._rounded(values)[columns] > 0.5)
        solution = self.relax()
        loose = self.unsettled(solution.values)
        if loose.size:  # an equally cheap solution that breaks other guards
            self.enforce(loose)
            return self.polish(values)
        return solution

    def _violations(self, values: Floats) -> tuple[Floats, Floats]:
        """Return by how much each guard's rows would be broken with the guard at 0, and at 1."""
        problem, rows = self.problem, self.guard_rows
        without = (problem.matrix @ np.where(problem.guard, 0, values))[rows]
        worst = np.zeros((2, len(values)))
        for side, activity in enumerate((without, without + self.guard_weights)):
            excess = np.maximum(problem.row_lower[rows] - activity, activity - problem.row_upper[rows])
            np.maximum.at(worst[side], self.guard_columns, excess)
        return worst[0], worst[1]

    def _leaning(self, values: Floats) -> Floats:
        """Return where each binary stands between 0 and 1. A guard leans to the side that it breaks less."""
        at_zero, at_one = self._violations(values)
        return np.where(self.problem.guard, at_zero / np.maximum(at_zero + at_one, 1e-12), values)

    def _rounded(self, values: Floats) -> Floats:
        return np.where(self.problem.binary, np.round(self._leaning(values)), values)

    def _fix(self, columns: Indices, to: Flags) -> None:
        self.fixed[columns] = True
        self.highs.changeColsBounds(len(columns), columns, to.astype(float), to.astype(float))

    def _load(self, integral: bool) -> highspy.Highs:
        problem, matrix = self.problem, self.problem.matrix
        row_lower, row_upper = problem.row_lower.copy(), problem.row_upper.copy()
        waiting = self.guard_rows[~self.enforced[self.guard_columns]]
        row_lower[waiting], row_upper[waiting] = -np.inf, np.inf
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        highs.setOptionValue("parallel", "off")
        if not integral:  # together a quarter faster on these models
            highs.setOptionValue("presolve", "off")
            highs.setOptionValue("simplex_dual_edge_weight_strategy", DEVEX)
        highs.passModel(
            *(matrix.shape[1], matrix.shape[0], matrix.nnz),
            *(highspy.MatrixFormat.kRowwise, highspy.ObjSense.kMinimize, problem.offset / self.unit),
            *(problem.cost / self.unit, problem.lower, problem.upper, row_lower, row_upper),
            *(matrix.indptr, matrix.indices, matrix.data, (self.enforced & integral).astype(np.int32)),
        )
        return highs

    def _run(self, highs: highspy.Highs) -> Status:
        if (left_s := self.deadline - monotonic()) <= 0:
            raise OutOfTime
        highs.setOptionValue("time_limit", highs.getRunTime() + left_s)  # its clock runs on across solves
        highs.run()
        return Status(highs.getModelStatus())
