"""Solving a plan: the linear relaxation first, and a search only for the binaries that matter."""

from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

import numpy as np

from gridcast_scheduler.arrays import Flags, Floats, Indices
from gridcast_scheduler.model.backend.compiler import MatrixProblem
from gridcast_scheduler.model.backend.highs import (
    ROUNDING,
    Infeasible,
    OutOfTime,
    Relaxation,
    Solution,
    Tolerance,
)

SMALL_COLUMNS, QUICK_ROUNDS = 6000, 4
"""On a model this small, HiGHS's own search is quicker than finishing a dive that has strayed."""
BEAM_WIDTH = 2
MOST_SHIFTS = 3
"""Together within 0.5% of what a full search saves, on a real day under eight tariffs and wear prices."""
MOST_FLIPS = 40
"""A round of flips moves each crossing of a kink by one step."""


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


class Move(NamedTuple):
    """Binaries to fix together. The first is the one that is unsettled."""

    columns: Indices
    to: Flags


class _Search(Relaxation):
    """Heuristics that round the relaxation. They mostly leave branch and bound nothing to do."""

    def round_regions(self, relaxed: Solution) -> Solution:
        """Fix each family of regions where the solution lies, and improve on that by local search.

        A solution on a kink lies in both regions, so flipping there never costs more. Where the rounding
        leaves no solution, the regions are set free again.
        """
        solution, regions = relaxed, np.concatenate(self.problem.regions)
        self.enforce(regions)
        for columns in self.problem.regions:
            if (fixed := self.try_fixing(columns, self.leaning(solution.values)[columns] > 0.5)) is None:
                self.free(regions)
                return self.relax()
            solution = self._flip_while_it_pays(columns, fixed)
        return self._flip_while_it_pays(regions, solution)

    def _flip_while_it_pays(self, columns: Indices, solution: Solution) -> Solution:
        for _ in range(MOST_FLIPS):
            on_kink = np.maximum(*self.violations(solution.values))[columns] < ROUNDING
            is_set = self.lower[columns] > 0.5
            flips = on_kink & (
                solution.column_duals[columns] * np.where(is_set, 1, -1) > ROUNDING * self.unit
            )
            if not flips.any():
                break
            self.fix(columns[flips], ~is_set[flips])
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
                    self.free(switches)
                    further = Move(np.append(move.columns, earliest), np.append(move.to, side))
                    if (found := self.try_fixing(*further)) is not None:
                        longer.append((found, further))
            branches = sorted(longer, key=lambda branch: branch[0].cost)[:width]
        self.free(switches)
        if not settled:
            return self.relax()
        best = min(settled, key=lambda solution: solution.cost)
        return self._shift_while_it_pays(switches, self.leaning(best.values)[switches] > 0.5)

    def _shift_while_it_pays(self, switches: Indices, sides: Flags) -> Solution:
        """Local search: where the switches change side, flip the one before, the one after, or both."""
        self.fix(switches, sides)
        cost = self.relax().cost
        for _ in range(MOST_SHIFTS):
            before = cost
            for change in np.flatnonzero(np.diff(sides)):
                for steps in ([change], [change + 1], [change, change + 1]):
                    found = self.try_fixing(switches[steps], ~sides[steps])
                    if found is not None and found.cost < cost - ROUNDING * self.unit:
                        sides[steps], cost = ~sides[steps], found.cost
                    self.fix(switches[steps], sides[steps])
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
        problem, leaning, moves = self.problem, self.leaning(values), []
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
        first = self.try_fixing(columns, to)
        if first is not None and first.cost <= cost + allowance:
            return first
        if len(columns) == 1:
            second = self.try_fixing(columns, ~to)
            if second is not None and (first is None or second.cost <= first.cost):
                return second
            self.fix(columns, to)
            return self.relax()
        self.free(columns)
        if len(moves) == 1:
            return self._make([Move(columns[:1], to[:1])], cost, allowance)
        half = self._make(moves[: len(moves) // 2], cost, allowance / 2)
        return self._make(moves[len(moves) // 2 :], half.cost, allowance / 2)
