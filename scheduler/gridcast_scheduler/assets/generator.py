"""A generator that the plan may start, with a minimum load and a cost for each start."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_scheduler.arrays import TINY_KW
from gridcast_scheduler.assets.base import SLACK, Asset, DeviceOrder, Name, Offer, Record, Spending, Violation
from gridcast_scheduler.assets.states import States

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

    def offer(self, order: DeviceOrder, level: float, hours: float, present: float, outage: bool) -> Offer:
        most_kw = self.max_kw * (outage or not self.outage_only)
        output_kw = max(order.power_kw, self.min_kw) if order.power_kw > TINY_KW else 0.0
        return Offer(-min(output_kw, most_kw), -most_kw, -self.min_kw)

    def check(self, record: Record) -> Iterator[Violation]:
        output = record.table[self.column]
        yield Violation("max_kw", (output < -SLACK) | (output > self.max_kw + SLACK))
        yield Violation("min_kw", (output > SLACK) & (output < self.min_kw - SLACK))
        has_grid = record.table.get("outage", 0) == 0
        yield Violation("outage_only", (output > SLACK) & has_grid & self.outage_only)

    def spending(self, record: Record) -> Spending:
        output, hours = record.table[self.column], record.timeline.hours
        on = np.append(record.state.generators_on.get(self.name, False), output > SLACK)
        starts = (on[1:] & ~on[:-1]).sum()
        running = hours * (self.cost_per_kwh * output.sum() + self.cost_per_hour * on[1:].sum())
        return Spending(other=float(running + self.start_cost * starts))

    def advance(self, record: Record, state: States) -> States:
        return state.with_entry("generators_on", self.name, bool(record.table[self.column][-1] > SLACK))
