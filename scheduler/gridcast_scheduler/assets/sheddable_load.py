"""A load that can be turned down or off at a price, and whose energy is not made up later."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.base import SLACK, DeviceOrder, Load, Offer, Record, Spending, Violation
from gridcast_scheduler.assets.states import DeviceStates, JobState, States
from gridcast_scheduler.assets.timeline import EVERY_DAY, Days, Moment, Span, StepTimeline, require_order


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

    @property
    def least_power_key(self) -> str | None:
        return None if self.dimmable else "power_kw"

    def presence(self, record: Record) -> Floats:
        return self.usual_kw(record.timeline) / self.power_kw

    def windows(self, timeline: StepTimeline, state: DeviceStates) -> list[tuple[Span, float]]:
        """Return each window, with the hours that have already been shed in it."""
        past = state.jobs.get(self.name)
        spans = timeline.spans(self.start, self.end, self.days)
        return [(span, past.hours_in(span, timeline) if past else 0.0) for span in spans]

    def usual_kw(self, timeline: StepTimeline) -> Floats:
        return self.power_kw * timeline.share(*timeline.spans(self.start, self.end, self.days))

    def offer(self, order: DeviceOrder, level: float, hours: float, present: float, outage: bool) -> Offer:
        draw_kw = min(max(order.power_kw, 0.0), self.power_kw)
        return Offer(draw_kw, 0.0, 0.0 if self.dimmable else draw_kw)

    def check(self, record: Record) -> Iterator[Violation]:
        power, usual = record.table[self.column], self.usual_kw(record.timeline)
        yield Violation("power_kw, or its hours", (power < -SLACK) | (power > usual + SLACK))
        yield Violation("being on or off", (power > SLACK) & (power < usual - SLACK) & (not self.dimmable))
        if self.max_shed_hours is not None:
            for span, before in self.windows(record.timeline, record.state):
                left = max(self.max_shed_hours - before, 0)
                yield Violation("max_shed_hours", np.cumsum(self._hours_shed(record, span)) > left + SLACK)

    def spending(self, record: Record) -> Spending:
        shed_kwh = (self.usual_kw(record.timeline) - record.table[self.column]).sum() * record.timeline.hours
        return Spending(other=self.shed_cost_per_kwh * shed_kwh)

    def advance(self, record: Record, state: States) -> States:
        timeline, entry = record.timeline, None
        for span, before in self.windows(timeline, record.state):
            if span.end > timeline.length:
                shed = max(before + self._hours_shed(record, span).sum(), 0.0)
                entry = JobState(hours_done=shed, due=timeline.time(span.end))
        return state.with_entry("jobs", self.name, entry)

    def _hours_shed(self, record: Record, span: Span) -> Floats:
        timeline = record.timeline
        counts = (timeline.share(span) > 0) & (record.table.get("outage", 0) == 0)
        shed_kw = (self.usual_kw(timeline) - record.table[self.column]) * counts
        return np.asarray(shed_kw * (timeline.hours / self.power_kw))
