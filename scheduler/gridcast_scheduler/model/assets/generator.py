"""A generator in the model: its output, and whether it runs (unit commitment)."""

from collections.abc import Iterator

import numpy as np
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.arrays import TINY_KW, Floats
from gridcast_scheduler.assets.generator import IDLING_KW, Generator
from gridcast_scheduler.findings import amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, Parameters


class GeneratorBlock(AssetBlock):
    asset: Generator

    def __init__(self, asset: Generator, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.least_kw = np.where(horizon.outage | (not asset.outage_only), -asset.max_kw, 0.0)
        self.most_kw = np.zeros(horizon.steps)
        carbon = horizon.microgrid.carbon
        self.price = asset.cost_per_kwh + (carbon.price_per_kg * asset.carbon_kg_per_kwh if carbon else 0)

    def numbers(self) -> Parameters:
        return {
            "max_kw": -self.least_kw,
            "was_on": self.horizon.state.generators_on.get(self.asset.name, False),
            "price": self.price + self.horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        asset, hours, steps = self.asset, self.horizon.hours, range(self.horizon.steps)
        block.output = Var(steps, bounds=lambda b, t: (0, b.max_kw[t]))
        block.draws = {t: -block.output[t] for t in steps}
        block.costs.append(block.price * hours * sum(block.output.values()))
        if not (asset.min_kw or asset.start_cost or asset.cost_per_hour):
            return
        block.on = Var(steps, domain=Binary)
        block.starts = Var(steps, bounds=(0, 1))
        block.at_most = Constraint(steps, rule=lambda b, t: b.output[t] <= b.max_kw[t] * b.on[t])
        block.at_least = Constraint(
            steps, rule=lambda b, t: b.output[t] >= max(asset.min_kw, IDLING_KW) * b.on[t]
        )
        block.starting = Constraint(
            steps, rule=lambda b, t: b.starts[t] >= b.on[t] - (b.on[t - 1] if t else b.was_on)
        )
        block.costs += [
            asset.cost_per_hour * hours * block.on[t] + asset.start_cost * block.starts[t] for t in steps
        ]

    def draw_kw(self, solved: BlockSolution) -> Floats:
        return -solved["output"]

    def unmanaged_kw(self, room_kw: Floats) -> Floats:
        """It carries its share of the load through an outage."""
        asset, horizon = self.asset, self.horizon
        share = asset.max_kw / sum(generator.max_kw for generator in horizon.microgrid.generator)
        needed = horizon.outage & (horizon.net_kw > TINY_KW)
        return -np.clip(horizon.net_kw * share, asset.min_kw, asset.max_kw) * needed

    def limits(self) -> Iterator[Limit]:
        words = f"{self.asset.name}'s max_kw of {amount(self.asset.max_kw)} kW"
        yield Limit(words, "kW", {"max_kw": self.least_kw < 0})
