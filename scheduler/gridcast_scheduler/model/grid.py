"""The grid connection on the central outlook: the power balance, its limits and the bill."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyomo.core as pyo
from numpy.typing import ArrayLike
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.arrays import TINY_KW, Floats, runs
from gridcast_scheduler.findings import Shortfall, amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, ModelBlock
from gridcast_scheduler.model.demand_charges import DemandCharges

CRITICAL = 40
"""Critical load outranks every other soft constraint by about this factor."""


class GridBlock(ModelBlock):
    """Its block is `model.grid`. An elastic one may pass its limits, to show what a day lacks."""

    def __init__(self, horizon: Horizon, assets: Sequence[AssetBlock], elastic: bool = False) -> None:
        self.horizon, self.elastic = horizon, elastic
        self.assets = assets
        # With no device to draw on a surplus, the bound on export alone keeps bought energy off the grid.
        self.guards_export = not horizon.tariff.reexport and bool(horizon.microgrid.devices)
        self.export_pays_more = bool((horizon.rates.export_price > horizon.buy_price).any())
        self.curtailable_kw = horizon.curtailable_of(horizon.flows)
        self.highest_kw = horizon.net_kw + self.curtailable_kw + sum(block.most_kw for block in assets)
        self.lowest_kw = horizon.net_kw + sum(block.least_kw for block in assets)
        self.demand = DemandCharges(horizon, self.highest_kw)

    @property
    def shape(self) -> Hashable:
        return (
            self.demand.shape,
            self.guards_export,
            self.export_pays_more,
            self.horizon.outage.any(),
            self.elastic,
        )

    def numbers(self) -> Mapping[str, ArrayLike]:
        horizon = self.horizon
        return {
            "net_kw": horizon.net_kw,
            "curtailable_kw": self.curtailable_kw,
            # Where no limit binds, these stay clear of what the site can reach, and so never take a dual.
            "buy_kw": np.minimum(horizon.import_limit_kw, np.maximum(self.highest_kw, 0) + 1),
            "sell_kw": np.minimum(horizon.exportable_kw(horizon.net_kw), np.maximum(-self.lowest_kw, 0) + 1),
            "droppable_kw": np.maximum(horizon.net_kw + np.maximum(horizon.generation_kw, 0), 0)
            * horizon.outage,
            "buy_price": horizon.buy_price,
            "sell_price": horizon.rates.export_price,
            **self.demand.numbers(),
            "least_kw": [block.least_kw for block in self.assets] if self.guards_export else [],
            "tie_price": horizon.tie_price,
            "unserved_price": CRITICAL * horizon.violation_penalty,
        }

    def build(self, block: Block) -> None:
        """buy - sell = load - generation + curtailed - unserved + what the assets draw."""
        hours, steps, model = self.horizon.hours, range(self.horizon.steps), block.model()
        block.draw = Var(steps)
        block.buy = Var(steps, bounds=lambda b, t: (0, b.buy_kw[t]))
        block.sell = Var(steps, bounds=lambda b, t: (0, b.sell_kw[t]))
        block.curtailed = Var(steps, bounds=lambda b, t: (0, b.curtailable_kw[t]))
        block.unserved = Var(
            steps if self.horizon.outage.any() else (), bounds=lambda b, t: (0, b.droppable_kw[t])
        )
        draws: list[list[Any]] = [[] for _ in steps]
        for asset in model.component_objects(pyo.Block):
            for t, draw in getattr(asset, "draws", {}).items():
                draws[t].append(draw)
        for t in block.unserved:
            draws[t].append(-block.unserved[t])
        block.drawing = Constraint(steps, rule=lambda b, t: b.draw[t] - sum(draws[t]) == 0)
        exchange = [block.buy[t] - block.sell[t] for t in steps]
        if self.elastic:
            exchange = self._stretch(block, exchange)
        block.balance = Constraint(
            steps, rule=lambda b, t: exchange[t] - b.curtailed[t] - b.draw[t] == b.net_kw[t]
        )

        block.buying = Var(steps, domain=Binary)
        block.guards.append(block.buying)
        block.only_in = Constraint(steps, rule=lambda b, t: b.buy[t] <= b.buy_kw[t] * b.buying[t])
        block.only_out = Constraint(steps, rule=lambda b, t: b.sell[t] <= b.sell_kw[t] * (1 - b.buying[t]))
        if self.guards_export:  # nothing but the site's own generation supplies while it exports
            block.own_surplus = Constraint(
                [(a, t) for a, asset in enumerate(model.assets) for t in asset.draws],
                rule=lambda b, a, t: model.assets[a].draws[t] >= b.least_kw[a, t] * b.buying[t],
            )
        if self.export_pays_more:
            block.switches.append(block.buying)
            self._tighten_direction(block)

        energy = sum(
            hours * block.buy_price[t] * block.buy[t] - hours * block.sell_price[t] * block.sell[t]
            for t in steps
        )
        block.bill = energy + self.demand.add(block, "peak", lambda t: block.buy[t])
        block.costs += [
            # What there is goes to the earlier hours, since the grid may come back early.
            block.unserved_price
            * hours
            * sum((1 - 0.01 * t / len(steps)) * block.unserved[t] for t in block.unserved),
            # Between plans of equal cost, store a surplus before curtailing it, since the sun may not last.
            block.tie_price * hours * sum((400 - 100 * t / len(steps)) * block.curtailed[t] for t in steps),
            block.tie_price * hours * 10 * sum(block.sell.values()),
        ]

    def _tighten_direction(self, block: Block) -> None:
        """What is bought must be used on the site: the convex hull of buying or selling in a step.

        Without it the relaxation buys only to sell at once, and its bound is too weak to end the search.
        """
        built = zip(self.assets, block.model().assets, strict=True)
        taken = [asset.consumption(its_block) for asset, its_block in built]
        block.used = Constraint(
            range(self.horizon.steps),
            rule=lambda b, t: (
                b.buy[t] <= b.net_kw[t] * b.buying[t] + b.curtailed[t] + sum(kw.get(t, 0) for kw in taken)
            ),
        )

    def _stretch(self, block: Block, exchange: list[Any]) -> list[Any]:
        """The smallest repair raises the limits least, and then passes them for the least energy."""
        steps, sides = range(len(exchange)), range(2)
        block.beyond = Var(sides, steps, bounds=(0, None))
        block.raised = Var(sides, bounds=(0, None))
        block.raising = Constraint(sides, steps, rule=lambda b, side, t: b.beyond[side, t] <= b.raised[side])
        block.repair = sum(block.raised.values()) + 0.01 / len(steps) * sum(block.beyond.values())
        return [exchange[t] + block.beyond[0, t] - block.beyond[1, t] for t in steps]

    def unserved_kw(self, solved: BlockSolution) -> Floats:
        return solved["unserved"] if self.horizon.outage.any() else np.zeros(self.horizon.steps)

    def limits(self) -> Iterator[Limit]:
        grid, connected = self.horizon.microgrid.grid, ~self.horizon.outage
        if grid.import_limit_kw is not None:
            yield Limit(f"the import limit of {amount(grid.import_limit_kw)} kW", "kW", {"buy_kw": connected})
        if grid.export_limit_kw is not None:
            binds = connected & (np.asarray(self.data["sell_kw"]) == grid.export_limit_kw)
            yield Limit(f"the export limit of {amount(grid.export_limit_kw)} kW", "kW", {"sell_kw": binds})

    def shortfalls(self, solved: BlockSolution) -> Iterator[Shortfall]:
        horizon = self.horizon
        unserved = self.unserved_kw(solved)[: horizon.plan_steps]
        for outage in runs(horizon.outage[: horizon.plan_steps]):
            if (worst_kw := unserved[outage].max()) > 10 * TINY_KW:
                energy_kwh = unserved[outage].sum() * horizon.hours
                yield Shortfall(
                    "critical load",
                    energy_kwh,
                    "kWh",
                    f"In the outage of {horizon.timeline.words(outage)}, {amount(energy_kwh)} kWh of "
                    f"critical load goes unserved, up to {amount(worst_kw)} kW at a time.",
                )
