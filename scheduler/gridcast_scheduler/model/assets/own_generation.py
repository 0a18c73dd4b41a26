"""The ban on grid charging in the model: some batteries take only the site's own surplus."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, ModelBlock, Parameters


class OwnGenerationBlock(ModelBlock):
    def __init__(self, horizon: Horizon, assets: Sequence[AssetBlock]) -> None:
        self.horizon, self.assets, batteries = horizon, assets, horizon.microgrid.battery
        self.banned = tuple(k for k, battery in enumerate(batteries) if not battery.grid_charging)
        self.takes_clipped = any(batteries[k].dc_coupled for k in self.banned)

    @property
    def shape(self) -> Hashable:
        return self.banned, self.takes_clipped

    def numbers(self) -> Parameters:
        return {
            "surplus_kw": np.maximum(-self.horizon.net_kw, 0),
            "beyond_reach_kw": 1 + sum(asset.most_kw for asset in self.assets),
        }

    def build(self, block: Block) -> None:
        """While they charge from the AC side, generation covers all consumption, and nothing is bought."""
        steps, model = range(self.horizon.steps), block.model()
        captured = [-model.clipping.draws[t] if self.horizon.microgrid.dc_coupled else 0 for t in steps]
        charge = [
            sum(model.assets[k].charge[t] for k in self.banned) - (captured[t] if self.takes_clipped else 0)
            for t in steps
        ]
        taken = [asset.consumption(built) for asset, built in zip(self.assets, model.assets, strict=True)]
        consumed = [sum(each[t] for each in taken if t in each) - captured[t] for t in steps]
        block.surplus = Constraint(steps, rule=lambda b, t: charge[t] <= b.surplus_kw[t])
        block.charging = Var(steps, domain=Binary)
        block.guards.append(block.charging)
        block.only_then = Constraint(steps, rule=lambda b, t: charge[t] <= b.surplus_kw[t] * b.charging[t])
        block.covered = Constraint(
            steps,
            rule=lambda b, t: consumed[t] <= b.surplus_kw[t] + b.beyond_reach_kw[t] * (1 - b.charging[t]),
        )
        block.no_import = Constraint(
            steps, rule=lambda b, t: model.grid.buy[t] <= model.grid.buy_kw[t] * (1 - b.charging[t])
        )

    def notes(self) -> Iterator[str]:
        horizon = self.horizon
        if (horizon.net_kw >= 0).all() and not (self.takes_clipped and horizon.clipped_kw.any()):
            for name in (horizon.microgrid.battery[k].name for k in self.banned):
                yield f"{name} cannot charge: grid_charging is false, and no surplus is expected."
