"""What each binding limit costs, from the duals of the solved model."""

from collections.abc import Iterator

import numpy as np

from gridcast_scheduler.findings import LimitCost
from gridcast_scheduler.ledger import Ledger
from gridcast_scheduler.model.assembly import Assembly
from gridcast_scheduler.model.piece import Limit
from gridcast_scheduler.model.program import Program
from gridcast_scheduler.model.solver import Solution


def limit_gains(assembly: Assembly, program: Program, solution: Solution) -> Iterator[tuple[Limit, float]]:
    """Yield the most that one unit of slack in each limit takes off the objective, which is convex in it."""
    slopes = program.sensitivities(solution.values, solution.column_duals, solution.row_duals)
    for limit, changes in assembly.limits():
        yield (
            limit,
            -sum(
                float(np.sum(slopes[name] * np.asarray(change, dtype=float)))
                for name, change in changes.items()
            ),
        )


def limit_costs(
    assembly: Assembly, program: Program, solution: Solution, ledger: Ledger, bends: bool
) -> list[LimitCost]:
    """Return the binding limits, dearest first. The stand-in price of a bent wish is not money."""
    horizon, costs = assembly.horizon, []
    for limit, gain in sorted(limit_gains(assembly, program, solution), key=lambda pair: -pair[1]):
        opening = f"Loosening {limit.words} by 1 {limit.unit}"
        if bends and gain > horizon.wish_price * horizon.hours / 2:
            costs.append(LimitCost(limit.words, limit.unit, np.nan, f"{opening} would reduce a shortfall."))
        elif gain >= 0.005:
            costs.append(
                LimitCost(limit.words, limit.unit, gain, f"{opening} would save up to {ledger.money(gain)}.")
            )
    return costs
