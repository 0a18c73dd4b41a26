"""A small price on departing from the plan in force, so that a re-plan does not jump for a trivial gain."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Flags, Floats
from gridcast_scheduler.assets.base import Part
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.piece import Block, Piece

CHANGE_SHARE = 0.005


def planned_draws(horizon: Horizon, parts: Sequence[Part]) -> tuple[Floats, Flags]:
    """Return what the plan in force has each part draw, and where it says anything, as [part, step]."""
    before_kw = np.zeros((len(parts), horizon.steps))
    was_planned = np.zeros((len(parts), horizon.steps), dtype=bool)
    if plan := horizon.state.plan:
        since_start = np.arange(horizon.steps) * horizon.hours - horizon.timeline.offset(plan.start)
        rows = np.floor(since_start * 60 / plan.step_minutes + 1e-6).astype(int)
        covered = (rows >= 0) & (rows < plan.steps)
        for number, part in enumerate(parts):
            if column := plan.columns.get(part.asset.column):
                before_kw[number, covered] = part.asset.sign * np.array(column)[rows[covered]]
                was_planned[number] = covered
    return before_kw, was_planned


def change_price(horizon: Horizon) -> float:
    given = horizon.microgrid.planning.change_cost_per_kwh
    return CHANGE_SHARE * horizon.price_scale if given is None else given


class Stability(Piece):
    def __init__(self, horizon: Horizon, parts: Sequence[Part]) -> None:
        self.horizon = horizon
        self.before_kw, self.was_planned = planned_draws(horizon, parts)

    def numbers(self) -> Mapping[str, ArrayLike]:
        step_price = change_price(self.horizon) * self.horizon.hours
        return {"before_kw": self.before_kw, "step_price": step_price * self.was_planned}

    def build(self, block: Block) -> None:
        from pyomo.core import Constraint, Var

        draws = {
            (a, t): draw for a, asset in enumerate(block.model().assets) for t, draw in asset.draws.items()
        }
        block.more = Var(list(draws), bounds=(0, None))
        block.less = Var(list(draws), bounds=(0, None))
        block.change = Constraint(
            list(draws), rule=lambda b, a, t: draws[a, t] - b.more[a, t] + b.less[a, t] == b.before_kw[a, t]
        )
        block.costs += [block.step_price[key] * (block.more[key] + block.less[key]) for key in draws]
