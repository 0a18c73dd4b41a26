"""A generator that the plan may start, with a minimum load and a cost for each start."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gridcast_scheduler.arrays import TINY_KW, Floats
from gridcast_scheduler.assets.base import SLACK, Asset, Fault, Name, Offer, Order, Part, Record, Spending
from gridcast_scheduler.findings import Reason, amount
from gridcast_scheduler.model.piece import Block, Limit, Solved

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon
    from gridcast_scheduler.ledger import Ledger
    from gridcast_scheduler.state import State

IDLING_KW = 0.01
"""The least that a running generator makes, so that its column shows when it runs."""


class Generator(Asset):
    name: Name = "generator"
    """Names the generator in messages, in the state file, and in its column, which is positive on output."""
    max_kw: float = Field(ge=IDLING_KW, le=1e7)
    """Its highest output."""
    min_kw: float = Field(default=0, ge=0)
    """Its lowest output while it runs."""
    cost_per_kwh: float = Field(ge=0)
    """Fuel and upkeep for each kWh that it makes."""
    cost_per_hour: float = Field(default=0, ge=0)
    """What it costs on top of that for each hour that it runs."""
    start_cost: float = Field(default=0, ge=0)
    """What each start costs."""
    carbon_kg_per_kwh: float = Field(default=0.8, ge=0)
    """Its emissions, which count where the site has a carbon price. The default suits diesel."""
    outage_only: bool = False
    """Whether it may run only while the grid is out."""

    group: ClassVar[str] = "Generators"
    sign: ClassVar[int] = -1

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min_kw > self.max_kw:
            raise ValueError(f"min_kw is {self.min_kw:g}, above max_kw ({self.max_kw:g}). Lower it.")
        return self

    def part(self, horizon: Horizon) -> GeneratorPart:
        return GeneratorPart(self, horizon)

    def offer(self, order: Order, level: float, hours: float, present: float) -> Offer:
        allowed = bool(order.get("outage")) or not self.outage_only
        return Offer(-order[self.column], -self.max_kw * allowed, -self.min_kw)

    def check(self, record: Record) -> Iterator[Fault]:
        output = record.table[self.column]
        yield Fault("max_kw", (output < -SLACK) | (output > self.max_kw + SLACK))
        yield Fault("min_kw", (output > SLACK) & (output < self.min_kw - SLACK))
        yield Fault("outage_only", (output > SLACK) & (record.table.get("outage", 0) == 0) & self.outage_only)

    def spending(self, record: Record) -> Spending:
        output, hours = record.table[self.column], record.timeline.hours
        on = np.append(record.state.generators_on.get(self.name, False), output > SLACK)
        starts = (on[1:] & ~on[:-1]).sum()
        running = hours * (self.cost_per_kwh * output.sum() + self.cost_per_hour * on[1:].sum())
        return Spending(other=float(running + self.start_cost * starts))

    def advance(self, record: Record, state: State) -> State:
        return state.with_entry("generators_on", self.name, bool(record.table[self.column][-1] > SLACK))


class GeneratorPart(Part):
    asset: Generator

    def __init__(self, asset: Generator, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.least_kw = np.where(horizon.outage | (not asset.outage_only), -asset.max_kw, 0.0)
        self.most_kw = np.zeros(horizon.steps)
        carbon = horizon.microgrid.carbon
        self.price = asset.cost_per_kwh + (carbon.price_per_kg * asset.carbon_kg_per_kwh if carbon else 0)

    def numbers(self) -> Mapping[str, ArrayLike]:
        return {
            "max_kw": -self.least_kw,
            "was_on": self.horizon.state.generators_on.get(self.asset.name, False),
            "price": self.price + self.horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        from pyomo.core import Binary, Constraint, Var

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

    def draw_kw(self, solved: Solved) -> Floats:
        return -solved["output"]

    def unmanaged_kw(self) -> Floats:
        """It carries its share of the load through an outage."""
        asset, horizon = self.asset, self.horizon
        share = asset.max_kw / sum(generator.max_kw for generator in horizon.microgrid.generator)
        needed = horizon.outage & (horizon.net_kw > TINY_KW)
        return -np.clip(horizon.net_kw * share, asset.min_kw, asset.max_kw) * needed

    def reasons(self, ledger: Ledger) -> Iterator[Reason]:
        asset = self.asset
        return ledger.supplies(
            self, "generate", "makes", self.price, "running costs", asset.cost_per_hour, asset.start_cost
        )

    def limits(self) -> Iterator[Limit]:
        words = f"{self.asset.name}'s max_kw of {amount(self.asset.max_kw)} kW"
        yield Limit(words, "kW", {"max_kw": self.least_kw < 0})
