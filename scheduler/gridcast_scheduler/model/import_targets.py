"""Soft constraints on the import itself: a band, and the caps and rewards of demand response."""

from collections.abc import Hashable, Iterator

import numpy as np
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.arrays import TINY_KW, Floats, runs
from gridcast_scheduler.assets.demand_management import DemandResponse, ImportBand
from gridcast_scheduler.costs import response_baseline_kw
from gridcast_scheduler.findings import Shortfall, amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, ModelBlock, Parameters

BAND_PRICES = 5
"""By default a kWh outside the band weighs this many times the mean import price."""


def band_price(horizon: Horizon, band: ImportBand) -> float:
    return BAND_PRICES * horizon.price_scale if band.cost_per_kwh is None else band.cost_per_kwh


class ImportBoundBlock(ModelBlock):
    """Import beyond a level, in some steps, at a price."""

    def __init__(
        self, horizon: Horizon, words: str, level_kw: float, price: float, share: Floats, above: bool = True
    ) -> None:
        self.horizon, self.words = horizon, words
        self.level_kw, self.price, self.above = level_kw, price, above
        self.share = share * ~horizon.outage
        self.steps = tuple(np.flatnonzero(self.share).tolist())

    @property
    def shape(self) -> Hashable:
        return self.steps, self.above

    def numbers(self) -> Parameters:
        return {"level_kw": self.level_kw, "step_price": self.price * self.share * self.horizon.hours}

    def build(self, block: Block) -> None:
        grid = block.model().grid

        def bound(b: Block, t: int) -> object:
            if self.above:
                return grid.buy[t] - b.beyond[t] <= b.level_kw
            # Throwing generation away fills no valley.
            return grid.buy[t] - grid.sell[t] - grid.curtailed[t] + b.beyond[t] >= b.level_kw

        block.beyond = Var(self.steps, bounds=(0, None))
        block.bound = Constraint(self.steps, rule=bound)
        block.costs += [block.step_price[t] * block.beyond[t] for t in self.steps]

    def limits(self) -> Iterator[Limit]:
        words = f"{self.words} of {amount(self.level_kw)} kW"
        yield Limit(words, "kW", {"level_kw": 1 if self.above else -1})

    def shortfalls(self, solved: BlockSolution) -> Iterator[Shortfall]:
        horizon, beyond = self.horizon, np.zeros(self.horizon.steps)
        beyond[list(self.steps)] = solved["beyond"]
        beyond = beyond[: horizon.plan_steps]
        if stretches := runs(beyond > 10 * TINY_KW):
            energy_kwh = beyond.sum() * horizon.hours
            when = horizon.timeline.words(slice(stretches[0].start, stretches[-1].stop))
            side = f"{'above' if self.above else 'below'} {self.words} of {amount(self.level_kw)} kW"
            by = f"by up to {amount(beyond.max())} kW, and {amount(energy_kwh)} kWh in all"
            yield Shortfall("grid", energy_kwh, "kWh", f"Import is {side} {by}, within {when}.")


class RewardBlock(ModelBlock):
    """Import below a baseline earns a reward, and import above it costs nothing extra."""

    def __init__(self, horizon: Horizon, window: DemandResponse) -> None:
        self.horizon, self.window = horizon, window
        self.share = window.share(horizon.timeline) * ~horizon.outage
        self.steps = tuple(np.flatnonzero(self.share).tolist())

    @property
    def shape(self) -> Hashable:
        return self.steps

    def numbers(self) -> Parameters:
        step_price = (self.window.reward_per_kwh or 0) * self.share * self.horizon.hours
        return {"baseline_kw": response_baseline_kw(self.window, self.horizon), "step_price": step_price}

    def build(self, block: Block) -> None:
        grid, steps = block.model().grid, self.steps
        block.cut = Var(steps, bounds=(0, None))
        block.responding = Var(steps, domain=Binary)
        block.only_then = Constraint(steps, rule=lambda b, t: b.cut[t] <= b.baseline_kw[t] * b.responding[t])
        block.measured = Constraint(
            steps,
            rule=lambda b, t: (
                b.cut[t] + grid.buy[t]
                <= b.baseline_kw[t] * b.responding[t] + grid.buy_kw[t] * (1 - b.responding[t])
            ),
        )
        block.costs += [-block.step_price[t] * block.cut[t] for t in steps]


def import_target_blocks(horizon: Horizon) -> Iterator[ImportBoundBlock | RewardBlock]:
    """Yield a block for each target that applies within the horizon."""
    if band := horizon.microgrid.import_band:
        price = band_price(horizon, band)
        always = np.ones(horizon.steps)
        if band.max_kw is not None:
            yield ImportBoundBlock(horizon, "the band's max_kw", band.max_kw, price, always)
        if band.min_kw is not None:
            yield ImportBoundBlock(horizon, "the band's min_kw", band.min_kw, price, always, above=False)
    for window in horizon.microgrid.demand_response:
        share = window.share(horizon.timeline)
        if window.cap_kw is not None and share.any():
            penalty = window.penalty_per_kwh
            price = 2 * horizon.violation_penalty if penalty is None else penalty
            yield ImportBoundBlock(horizon, "the demand-response cap", window.cap_kw, price, share)
        if window.reward_per_kwh and share.any():
            yield RewardBlock(horizon, window)
