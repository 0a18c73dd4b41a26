"""A job of fixed power and length that may run at any time within its window, in one piece or in several."""

from collections.abc import Iterator
from math import isnan
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_scheduler.arrays import runs, span_of
from gridcast_scheduler.assets.base import SLACK, DeviceOrder, Load, Offer, Record, Violation
from gridcast_scheduler.assets.states import DeviceStates, JobState, States
from gridcast_scheduler.assets.timeline import EVERY_DAY, Days, Moment, Span, StepTimeline, require_order
from gridcast_scheduler.tariff.hours import clock_seconds


class Job(NamedTuple):
    span: Span
    hours_left: float
    under_way: bool
    window: range
    """The steps that lie wholly within the span."""


class FlexibleLoad(Load):
    power_kw: float = Field(gt=0, le=1e6)
    """What it draws while it runs."""
    hours: float = Field(gt=0, le=1000)
    """How long it must run in each window."""
    interruptible: bool = False
    """Whether it may pause. Otherwise it runs in one piece."""
    start: Moment = "00:00"
    """The earliest start: a local time of day, or a full date and time."""
    end: Moment | None = None
    """When it must be done. By default at midnight, or at the end of an outlook that stops before then."""
    days: Days = EVERY_DAY
    """The days on which its window opens, as `"workdays"` or `"mon-fri"`. By default every day."""
    shortfall_cost_per_kwh: float | None = Field(default=None, ge=0)
    """Above this price the work is left undone. By default only where the limits force it."""

    group: ClassVar[str] = "Flexible loads"
    level_suffix: ClassVar[str] = "done_hours"
    slack_suffix: ClassVar[str] = "slack_hours"

    @model_validator(mode="after")
    def _fits_its_window(self) -> Self:
        end = self.end or "24:00"
        require_order(self.start, end, ("start", "end"))
        if isinstance(self.start, str) and isinstance(end, str):
            first, last = clock_seconds(self.start) / 3600, clock_seconds(end) / 3600
            if self.hours > ((last - first) % 24 or 24) + 1e-9:
                raise ValueError(
                    f"hours is {self.hours:g}, more than there are from {self.start} to {end}. "
                    "Shorten the job, or move start or end."
                )
        return self

    @property
    def least_power_key(self) -> str:
        return "power_kw"

    def jobs(self, timeline: StepTimeline, state: DeviceStates) -> list[Job]:
        progress, jobs = state.jobs.get(self.name), []
        for span in timeline.spans(self.start, self.end or "24:00", self.days):
            done = progress.hours_in(span, timeline) if progress else 0.0
            if progress is None and span.start < 0 and span.end < self.hours:
                done = self.hours  # too late to begin, so it is taken to have run
            window = span_of(timeline.share(span) == 1)
            jobs.append(Job(span, round(max(self.hours - done, 0), 6), done > 1e-6, window))
        return jobs

    def offer(self, order: DeviceOrder, level: float, hours: float, present: float, outage: bool) -> Offer:
        """Where its progress is known, it may start late or pause, and catches up afterwards."""
        draw_kw = min(max(order.power_kw, 0.0), self.power_kw)
        if isnan(level) or not order.level:
            return Offer(draw_kw, draw_kw, due_kw=draw_kw)
        behind_hours = round(order.level - level, 6)
        draw_kw, slack_hours = (
            self.power_kw * min(max(behind_hours / hours, 0.0), 1.0),
            order.slack - behind_hours,
        )
        may_wait = slack_hours > -1e-6 and (self.interruptible or level < 1e-6)
        urgent_kw = 0.0 if may_wait else draw_kw
        return Offer(
            draw_kw, urgent_kw, draw_kw, urgent_kw, slack_hours, self.power_kw * behind_hours / hours
        )

    def check(self, record: Record) -> Iterator[Violation]:
        share, hours = record.table[self.column] / self.power_kw, record.timeline.hours
        allowed = np.zeros(len(share))
        for job in self.jobs(record.timeline, record.state):
            inside = np.isin(np.arange(len(share)), job.window)
            allowed[inside] = 1
            on = inside & (share > SLACK)
            yield Violation("its hours", np.cumsum(share * inside) * hours > job.hours_left + SLACK)
            yield Violation("running at full power", np.cumsum(on & (share < 1 - SLACK)) > 1)
            yield Violation("running in one piece", on & (len(runs(on)) > 1 and not self.interruptible))
        yield Violation("power_kw, or its window", (share < -SLACK) | (share > allowed + SLACK))

    def advance(self, record: Record, state: States) -> States:
        timeline, entry = record.timeline, None
        for job in self.jobs(timeline, record.state):
            if job.span.end > timeline.length:
                ran = record.table[self.column][job.window].sum() * timeline.hours / self.power_kw
                done = self.hours - job.hours_left + ran
                entry = JobState(hours_done=done, due=timeline.time(job.span.end))
        return state.with_entry("jobs", self.name, entry)
