"""A small price on departing from the plan in force, so that a re-plan does not jump for a trivial gain."""

from collections.abc import Sequence

import numpy as np
from pyomo.core import Constraint, Var

from gridcast_scheduler.advance import PRICE_COLUMNS
from gridcast_scheduler.arrays import Floats, Indices
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, ModelBlock, Parameters

CHANGE_SHARE = 0.005
"""Of the mean price: above the tie-breaks, and below any gain that an operator would notice."""


def rows_in_force(horizon: Horizon) -> Indices:
    """Return the row of the plan in force for each of the horizon's first steps, as far as that plan goes."""
    plan = horizon.state.plan
    if plan is None or horizon.timeline.offset(plan.start) > 0:
        return np.arange(0)
    since_start = np.arange(horizon.steps) * horizon.hours - horizon.timeline.offset(plan.start)
    rows = np.floor(since_start * 60 / plan.step_minutes + 1e-6).astype(np.intp)
    return np.asarray(rows[rows < plan.steps])


def change_price(horizon: Horizon) -> float:
    given = horizon.microgrid.planning.change_cost_per_kwh
    return CHANGE_SHARE * horizon.price_scale if given is None else given


def steadied_prices(horizon: Horizon) -> tuple[Floats, Floats]:
    """Return the prices to buy and to sell, as the plan in force had them where they have hardly moved."""
    rows, plan, prices = rows_in_force(horizon), horizon.state.plan, []
    for name in PRICE_COLUMNS:
        prices.append(now := getattr(horizon.rates, name).copy())
        if plan and name in plan.columns:
            before, shared = np.array(plan.columns[name])[rows], now[: len(rows)]
            np.copyto(shared, before, where=np.abs(shared - before) < change_price(horizon))
    return prices[0] + horizon.carbon_price, prices[1]


class StabilityBlock(ModelBlock):
    def __init__(self, horizon: Horizon, assets: Sequence[AssetBlock]) -> None:
        self.horizon = horizon
        self.before_kw = np.zeros((len(assets), horizon.steps))
        self.was_planned = np.zeros((len(assets), horizon.steps), dtype=bool)
        rows, plan = rows_in_force(horizon), horizon.state.plan
        for number, block in enumerate(assets):
            if plan and (column := plan.columns.get(block.asset.column)):
                self.before_kw[number, : len(rows)] = block.asset.sign * np.array(column)[rows]
                self.was_planned[number, : len(rows)] = True

    def numbers(self) -> Parameters:
        step_price = change_price(self.horizon) * self.horizon.hours
        return {"before_kw": self.before_kw, "step_price": step_price * self.was_planned}

    def build(self, block: Block) -> None:
        draws = {
            (a, t): draw for a, asset in enumerate(block.model().assets) for t, draw in asset.draws.items()
        }
        block.more = Var(list(draws), bounds=(0, None))
        block.less = Var(list(draws), bounds=(0, None))
        block.change = Constraint(
            list(draws), rule=lambda b, a, t: draws[a, t] - b.more[a, t] + b.less[a, t] == b.before_kw[a, t]
        )
        block.costs += [block.step_price[key] * (block.more[key] + block.less[key]) for key in draws]
