"""A load that can be turned down or off at a price, and whose energy is not made up later."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gridcast_scheduler.arrays import Floats, span_of
from gridcast_scheduler.assets.base import SLACK, Fault, Load, Offer, Order, Part, Record, Spending
from gridcast_scheduler.assets.flexible_load import JobState
from gridcast_scheduler.findings import Reason, amount
from gridcast_scheduler.model.piece import Block, Limit, Solved
from gridcast_scheduler.timeline import EVERY_DAY, Days, Moment, Span, Timeline, require_order

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon
    from gridcast_scheduler.ledger import Ledger
    from gridcast_scheduler.state import State


class SheddableLoad(Load):
    power_kw: float = Field(gt=0, le=1e6)
    """What it draws when it is left alone."""
    shed_cost_per_kwh: float = Field(ge=0)
    """What each kWh that it goes without is worth to you."""
    dimmable: bool = False
    """Whether it can run at any share of its power. Otherwise it is on or off."""
    max_shed_hours: float | None = Field(default=None, ge=0)
    """The most it may go without in each window, in hours at full power. An outage may take more."""
    start: Moment = "00:00"
    """When it comes on: a local time of day, or a full date and time."""
    end: Moment = "24:00"
    """When it goes off."""
    days: Days = EVERY_DAY
    """The days on which it comes on, as `"workdays"` or `"mon-fri"`. By default every day."""

    group: ClassVar[str] = "Sheddable loads"

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        require_order(self.start, self.end, ("start", "end"))
        return self

    def windows(self, timeline: Timeline, state: State) -> list[tuple[Span, float]]:
        """Return each window, with the hours that have already been shed in it."""
        past = state.jobs.get(self.name)
        spans = timeline.spans(self.start, self.end, self.days)
        return [(span, past.hours_in(span, timeline) if past else 0.0) for span in spans]

    def usual_kw(self, timeline: Timeline) -> Floats:
        return self.power_kw * timeline.share(*timeline.spans(self.start, self.end, self.days))

    def part(self, horizon: Horizon) -> SheddablePart:
        return SheddablePart(self, horizon)

    def offer(self, order: Order, level: float, hours: float, present: float) -> Offer:
        return Offer(order[self.column], 0.0, 0.0 if self.dimmable else order[self.column])

    def check(self, record: Record) -> Iterator[Fault]:
        power, usual = record.table[self.column], self.usual_kw(record.timeline)
        yield Fault("power_kw, or its hours", (power < -SLACK) | (power > usual + SLACK))
        yield Fault("being on or off", (power > SLACK) & (power < usual - SLACK) & (not self.dimmable))
        if self.max_shed_hours is not None:
            for span, before in self.windows(record.timeline, record.state):
                left = max(self.max_shed_hours - before, 0)
                yield Fault("max_shed_hours", np.cumsum(self._hours_shed(record, span)) > left + SLACK)

    def spending(self, record: Record) -> Spending:
        shed_kwh = (self.usual_kw(record.timeline) - record.table[self.column]).sum() * record.timeline.hours
        return Spending(other=self.shed_cost_per_kwh * shed_kwh)

    def advance(self, record: Record, state: State) -> State:
        timeline, entry = record.timeline, None
        for span, before in self.windows(timeline, record.state):
            if span.end > timeline.length:
                shed = max(before + self._hours_shed(record, span).sum(), 0.0)
                entry = JobState(hours_done=shed, due=timeline.time(span.end))
        return state.with_entry("jobs", self.name, entry)

    def _hours_shed(self, record: Record, span: Span) -> Floats:
        timeline = record.timeline
        counts = (timeline.share(span) > 0) & (record.table.get("outage", 0) == 0)
        return np.asarray((self.usual_kw(timeline) - record.table[self.column]) * counts) * (
            timeline.hours / self.power_kw
        )


class SheddablePart(Part):
    asset: SheddableLoad

    def __init__(self, asset: SheddableLoad, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.least_kw, self.most_kw = np.zeros(horizon.steps), asset.usual_kw(horizon.timeline)
        self.windows = asset.windows(horizon.timeline, horizon.state)
        self.stays = tuple(span_of(horizon.timeline.share(span) > 0) for span, _ in self.windows)

    @property
    def shape(self) -> Hashable:
        return self.asset, self.stays

    def numbers(self) -> Mapping[str, ArrayLike]:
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
        from pyomo.core import Binary, Constraint, UnitInterval, Var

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

    def draw_kw(self, solved: Solved) -> Floats:
        power = self.most_kw.copy()
        power[power > 0] *= 1 - solved["shed"]
        return power

    def unmanaged_kw(self) -> Floats:
        return self.most_kw * ~self.horizon.outage

    def reasons(self, ledger: Ledger) -> Iterator[Reason]:
        return ledger.supplies(
            self, "shed", "sheds", self.asset.shed_cost_per_kwh, "lost service", usual_kw=self.most_kw
        )

    def limits(self) -> Iterator[Limit]:
        load = self.asset
        if load.max_shed_hours is not None:
            yield Limit(
                f"{load.name}'s max_shed_hours of {amount(load.max_shed_hours)}", "hour", {"hours_left": 1}
            )
