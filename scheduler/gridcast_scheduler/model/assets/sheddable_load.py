"""A sheddable load in the model: the share of it that is shed in each step."""

from collections.abc import Hashable, Iterator

import numpy as np
from pyomo.core import Binary, Constraint, UnitInterval, Var

from gridcast_scheduler.arrays import Floats, span_of
from gridcast_scheduler.assets.sheddable_load import SheddableLoad
from gridcast_scheduler.findings import amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, Parameters


class SheddableLoadBlock(AssetBlock):
    asset: SheddableLoad

    def __init__(self, asset: SheddableLoad, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.least_kw, self.most_kw = np.zeros(horizon.steps), asset.usual_kw(horizon.timeline)
        self.windows = asset.windows(horizon.timeline, horizon.state)
        self.stays = tuple(span_of(horizon.timeline.share(span) > 0) for span, _ in self.windows)

    @property
    def shape(self) -> Hashable:
        return self.asset, self.stays

    def numbers(self) -> Parameters:
        load, horizon = self.asset, self.horizon
        # Between plans of equal cost, shed early, and so in one piece.
        tie_price = horizon.tie_price * np.linspace(1, 100, horizon.steps)
        return {
            "usual_kw": self.most_kw,
            "counted_hours": self.most_kw / load.power_kw * horizon.hours * ~horizon.outage,
            "hours_left": [max((load.max_shed_hours or 0) - before, 0) for _, before in self.windows],
            "shed_price": self.most_kw * horizon.hours * (load.shed_cost_per_kwh + tie_price),
        }

    def build(self, block: Block) -> None:
        steps = sorted({t for stay in self.stays for t in stay})
        block.shed = Var(steps, domain=UnitInterval if self.asset.dimmable else Binary)
        block.draws = {t: block.usual_kw[t] * (1 - block.shed[t]) for t in steps}
        block.costs += [block.shed_price[t] * block.shed[t] for t in steps]
        if self.asset.max_shed_hours is not None:
            block.patience = Constraint(
                range(len(self.stays)),
                rule=lambda b, w: (
                    sum(b.counted_hours[t] * b.shed[t] for t in self.stays[w]) <= b.hours_left[w]
                ),
            )

    def draw_kw(self, solved: BlockSolution) -> Floats:
        power = self.most_kw.copy()
        power[power > 0] *= 1 - solved["shed"]
        return power

    def unmanaged_kw(self, room_kw: Floats) -> Floats:
        share = np.minimum(room_kw / self.asset.power_kw, 1)
        running = share if self.asset.dimmable else share > 1 - 1e-9
        return np.asarray(self.most_kw * running * ~self.horizon.outage)

    def present(self, step: int) -> float:
        return float(self.most_kw[step] / self.asset.power_kw)

    def limits(self) -> Iterator[Limit]:
        load = self.asset
        if load.max_shed_hours is not None:
            words = f"{load.name}'s max_shed_hours of {amount(load.max_shed_hours)}"
            yield Limit(words, "hour", {"hours_left": 1})
