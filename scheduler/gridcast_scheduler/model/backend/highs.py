"""Solving with HiGHS: the linear relaxation first, and a search only for the binaries that matter.

Every plan's solve starts cold, so a plan depends on its input and never on the plans before it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, NamedTuple

import highspy
import numpy as np

from gridcast_scheduler.arrays import Flags, Floats, Indices
from gridcast_scheduler.errors import PlanningFailed
from gridcast_scheduler.model.backend.compiler import MatrixProblem

ROUNDING = 1e-6
FREE_NODES = 20
SMALL_COLUMNS, QUICK_ROUNDS = 6000, 4
"""On a model this small, HiGHS's own search is quicker than finishing a dive that has strayed."""
DEVEX = 1
BEAM_WIDTH = 2
MOST_SHIFTS = 3
"""Together within 0.5% of what a full search saves, on a real day under eight tariffs and wear prices."""
MOST_FLIPS = 40
"""A round of flips moves each crossing of a kink by one step."""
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


def solve(
    problem: MatrixProblem, unit: float, enough: Callable[[Solution], Tolerance], time_limit_s: float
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
    bound, best, timed_out, rounding = relaxed.cost, None, False, 0.0
    try:
        if problem.regions:
            relaxed = search.round_regions(relaxed)
        for switches in problem.switches if tolerance.rounding else ():
            relaxed = search.beam(switches, relaxed)
        rounding = min(relaxed.cost - bound, tolerance.rounding)
        best = search.dive(relaxed, tolerance.gap)
        tolerance = tolerance._replace(gap=tolerance.gap + rounding)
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
    return replace(best, gap=max(best.cost - bound, 0), timed_out=timed_out, rounding=rounding)


class Relaxation:
    """A problem's linear relaxation, for studies that solve it again and again from the last basis."""

    def __init__(self, problem: MatrixProblem, unit: float) -> None:
        self._search = _Search(problem, unit, np.inf)

    def solve(self, changed: MatrixProblem | None = None) -> Solution:
        """`changed` is the same problem with other bounds on its variables."""
        if changed is not None:
            self._search._bound(np.arange(len(changed.cost)), changed.lower, changed.upper)
        return self._search.relax()


class Move(NamedTuple):
    """Binaries to fix together. The first is the one that is unsettled."""

    columns: Indices
    to: Flags


class _Search:
    def __init__(self, problem: MatrixProblem, unit: float, deadline: float) -> None:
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

    def round_regions(self, relaxed: Solution) -> Solution:
        """Fix each family of regions where the solution lies, and improve on that by local search.

        A solution on a kink lies in both regions, so flipping there never costs more. Where the rounding
        leaves no solution, the regions are set free again.
        """
        solution, regions = relaxed, np.concatenate(self.problem.regions)
        self.enforce(regions)
        for columns in self.problem.regions:
            if (fixed := self._try(columns, self._leaning(solution.values)[columns] > 0.5)) is None:
                self._free(regions)
                return self.relax()
            solution = self._flip_while_it_pays(columns, fixed)
        return self._flip_while_it_pays(regions, solution)

    def _flip_while_it_pays(self, columns: Indices, solution: Solution) -> Solution:
        for _ in range(MOST_FLIPS):
            on_kink = np.maximum(*self._violations(solution.values))[columns] < ROUNDING
            is_set = self.lower[columns] > 0.5
            flips = on_kink & (
                solution.column_duals[columns] * np.where(is_set, 1, -1) > ROUNDING * self.unit
            )
            if not flips.any():
                break
            self._fix(columns[flips], ~is_set[flips])
            solution = self.relax()
        return solution

    def beam(self, switches: Indices, relaxed: Solution) -> Solution:
        """Beam search: fix the earliest unsettled switch both ways, and go on from the few cheapest.

        Where every way ends in an impossible day, the switches are set free again.
        """
        width = BEAM_WIDTH if len(self.problem.cost) < SMALL_COLUMNS else 1
        branches, settled = [(relaxed, Move(switches[:0], np.zeros(0, dtype=bool)))], []
        while branches:
            longer = []
            for solution, move in branches:
                earliest = np.intersect1d(switches, self.unsettled(solution.values))[:1]
                if not earliest.size:
                    settled.append(solution)
                    continue
                self.enforce(earliest)
                for side in (False, True):
                    self._free(switches)
                    further = Move(np.append(move.columns, earliest), np.append(move.to, side))
                    if (found := self._try(*further)) is not None:
                        longer.append((found, further))
            branches = sorted(longer, key=lambda branch: branch[0].cost)[:width]
        self._free(switches)
        if not settled:
            return self.relax()
        best = min(settled, key=lambda solution: solution.cost)
        return self._shift_while_it_pays(switches, self._leaning(best.values)[switches] > 0.5)

    def _shift_while_it_pays(self, switches: Indices, sides: Flags) -> Solution:
        """Local search: where the switches change side, flip the one before, the one after, or both."""
        self._fix(switches, sides)
        cost = self.relax().cost
        for _ in range(MOST_SHIFTS):
            before = cost
            for change in np.flatnonzero(np.diff(sides)):
                for steps in ([change], [change + 1], [change, change + 1]):
                    found = self._try(switches[steps], ~sides[steps])
                    if found is not None and found.cost < cost - ROUNDING * self.unit:
                        sides[steps], cost = ~sides[steps], found.cost
                    self._fix(switches[steps], sides[steps])
            if cost == before:
                break
        return self.relax()

    def dive(self, solution: Solution, gap: float) -> Solution | None:
        """A diving heuristic: fix a few binaries of each family at a time, until all have settled."""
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
        self._free(columns)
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
            highs.setSolution(len(start.values), np.arange(len(start.values)), self._rounded(start.values))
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
        self._bound(columns, to.astype(float), to.astype(float))

    def _free(self, columns: Indices) -> None:
        self.fixed[columns] = False
        self._bound(columns, np.zeros(len(columns)), np.ones(len(columns)))

    def _bound(self, columns: Indices, lower: Floats, upper: Floats) -> None:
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
