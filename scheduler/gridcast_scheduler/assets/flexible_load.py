"""A job of fixed power and length that may run at any time within its window, in one piece or in several."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime
from math import ceil
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import TINY_KW, Floats, runs, span_of
from gridcast_scheduler.assets.base import SLACK, Fault, Load, Part, Record
from gridcast_scheduler.findings import Reason, Shortfall, amount
from gridcast_scheduler.model.piece import Block, Solved
from gridcast_scheduler.timeline import EVERY_DAY, Days, Moment, Span, Timeline, require_order

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon
    from gridcast_scheduler.ledger import Ledger
    from gridcast_scheduler.state import State


class JobState(Settings):
    hours_done: float = Field(ge=0)
    """How long the job has run, or a sheddable load has been off, in the window that is open."""
    due: datetime | None = None
    """When that window closes. The entry lapses then."""

    def hours_in(self, span: Span, timeline: Timeline) -> float:
        """Return the hours that count for a window."""
        is_open = span.start <= 0 and (self.due is None or timeline.offset(self.due) > 0)
        return self.hours_done if is_open else 0.0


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

    @model_validator(mode="after")
    def _fits_its_window(self) -> Self:
        end = self.end or "24:00"
        require_order(self.start, end, ("start", "end"))
        if isinstance(self.start, str) and isinstance(end, str):
            first, last = (int(clock[:2]) + int(clock[3:]) / 60 for clock in (self.start, end))
            if self.hours > ((last - first) % 24 or 24) + 1e-9:
                raise ValueError(
                    f"hours is {self.hours:g}, more than there are from {self.start} to {end}. "
                    "Shorten the job, or move start or end."
                )
        return self

    def jobs(self, timeline: Timeline, state: State) -> list[Job]:
        progress, jobs = state.jobs.get(self.name), []
        for span in timeline.spans(self.start, self.end or "24:00", self.days):
            done = progress.hours_in(span, timeline) if progress else 0.0
            if progress is None and span.start < 0 and span.end < self.hours:
                done = self.hours  # too late to begin, so it is taken to have run
            window = span_of(timeline.share(span) == 1)
            jobs.append(Job(span, round(max(self.hours - done, 0), 6), done > 1e-6, window))
        return jobs

    def part(self, horizon: Horizon) -> FlexiblePart:
        return FlexiblePart(self, horizon)

    def check(self, record: Record) -> Iterator[Fault]:
        share, hours = record.table[self.column] / self.power_kw, record.timeline.hours
        allowed = np.zeros(len(share))
        for job in self.jobs(record.timeline, record.state):
            inside = np.isin(np.arange(len(share)), job.window)
            allowed[inside] = 1
            on = inside & (share > SLACK)
            yield Fault("its hours", np.cumsum(share * inside) * hours > job.hours_left + SLACK)
            yield Fault("running at full power", np.cumsum(on & (share < 1 - SLACK)) > 1)
            yield Fault("running in one piece", on & (len(runs(on)) > 1 and not self.interruptible))
        yield Fault("power_kw, or its window", (share < -SLACK) | (share > allowed + SLACK))

    def advance(self, record: Record, state: State) -> State:
        timeline, entry = record.timeline, None
        for job in self.jobs(timeline, record.state):
            if job.span.end > timeline.length:
                ran = record.table[self.column][job.window].sum() * timeline.hours / self.power_kw
                entry = JobState(
                    hours_done=self.hours - job.hours_left + ran, due=timeline.time(job.span.end)
                )
        return state.with_entry("jobs", self.name, entry)


class Choices(NamedTuple):
    """The ways in which one job can be placed. Its last step may be a part of one."""

    window: range
    whole_steps: int
    last_share: float
    starts: range
    """Where an unbroken run may begin. It may go on past the horizon if its window does."""

    @property
    def profile(self) -> list[float]:
        return [1.0] * self.whole_steps + [self.last_share] * bool(self.last_share)


class FlexiblePart(Part):
    asset: FlexibleLoad

    def __init__(self, asset: FlexibleLoad, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.jobs = [job for job in asset.jobs(horizon.timeline, horizon.state) if job.hours_left]
        if asset.end is None and self.jobs and self.jobs[0].span.start <= 0:
            first = self.jobs[0]
            if first.hours_left <= horizon.timeline.length < first.span.end:
                self.jobs[0] = first._replace(span=Span(first.span.start, horizon.timeline.length))
        self.choices = tuple(self._choices(job) for job in self.jobs)
        self.least_kw, self.most_kw = np.zeros(horizon.steps), np.zeros(horizon.steps)
        for job in self.jobs:
            self.most_kw[job.window] = asset.power_kw

    def _choices(self, job: Job) -> Choices:
        length = round(job.hours_left / self.horizon.hours, 4)
        closes = int(job.span.end / self.horizon.hours + 1e-6)
        last_start = min(closes - ceil(length), job.window.stop - 1)
        if job.under_way:
            last_start = min(job.window.start, job.window.stop - 1)
        return Choices(job.window, int(length), round(length % 1, 4), range(job.window.start, last_start + 1))

    @property
    def shape(self) -> Hashable:
        return self.asset, self.choices

    def numbers(self) -> Mapping[str, ArrayLike]:
        load, horizon = self.asset, self.horizon
        later_hours = [max(job.span.end - horizon.timeline.length, 0) for job in self.jobs]
        urgency = (
            4 * horizon.wish_price if load.shortfall_cost_per_kwh is None else load.shortfall_cost_per_kwh
        )
        return {
            "later_kwh": [hours * load.power_kw for hours in later_hours],
            "later_price": [horizon.later_price(horizon.steps, j.span.end, j.hours_left) for j in self.jobs],
            # A run that can no longer begin after the horizon has to begin within it.
            "may_wait": [
                not job.under_way and hours >= job.hours_left
                for job, hours in zip(self.jobs, later_hours, strict=True)
            ],
            "short_price": urgency,
            "tie_price": horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        from pyomo.core import Constraint, Var

        hours, jobs, power_kw = self.horizon.hours, range(len(self.jobs)), self.asset.power_kw
        steps = [t for choices in self.choices for t in choices.window]
        block.power = Var(steps, bounds=(0, power_kw))
        block.draws = {t: block.power[t] for t in steps}
        block.later = Var(jobs, bounds=lambda b, j: (0, b.later_kwh[j]))
        block.short = Var(jobs, bounds=(0, None))
        shares = self._add_pieces(block) if self.asset.interruptible else self._add_one_run(block)
        block.running = Constraint(steps, rule=lambda b, t: b.power[t] == power_kw * shares[t])

        def work(b: Block, j: int) -> object:
            done_kwh = hours * sum(b.power[t] for t in self.choices[j].window)
            return done_kwh + b.later[j] + b.short[j] == hours * power_kw * sum(self.choices[j].profile)

        block.work = Constraint(jobs, rule=work)
        block.costs += [
            block.later_price[j] * block.later[j] + block.short_price * block.short[j] for j in jobs
        ]
        block.costs += [block.tie_price * hours**2 * t * block.power[t] for t in steps]

    def _add_pieces(self, block: Block) -> dict[int, Any]:
        """Any steps at full power, and one for the part of a step that is left over."""
        from pyomo.core import Binary, ConstraintList, Var

        block.on = Var(list(block.draws), domain=Binary)
        block.partly = Var([t for c in self.choices if c.last_share for t in c.window], domain=Binary)
        block.counts = ConstraintList()
        shares: dict[int, Any] = {}
        for choices in self.choices:
            for t in choices.window:
                shares[t] = block.on[t] + (choices.last_share * block.partly[t] if choices.last_share else 0)
            if choices.last_share and choices.window:
                block.counts.add(sum(block.on[t] for t in choices.window) <= choices.whole_steps)
                block.counts.add(sum(block.partly[t] for t in choices.window) <= 1)
        return shares

    def _add_one_run(self, block: Block) -> dict[int, Any]:
        """At most one start. Work is put off only if the run has begun or can still begin."""
        from pyomo.core import Binary, ConstraintList, Var

        block.begins = Var([t for choices in self.choices for t in choices.starts], domain=Binary)
        block.counts = ConstraintList()
        shares: dict[int, Any] = {}
        for j, choices in enumerate(self.choices):
            profile = choices.profile
            for t in choices.window:
                running = [(k, share) for k, share in enumerate(profile) if t - k in choices.starts]
                shares[t] = sum(share * block.begins[t - k] for k, share in running)
            begun = sum(block.begins[t] for t in choices.starts)
            whole_kwh = sum(profile) * self.horizon.hours * self.asset.power_kw
            if choices.starts:
                block.counts.add(begun <= 1)
            block.counts.add(block.short[j] >= whole_kwh * (1 - begun - block.may_wait[j]))
        return shares

    def draw_kw(self, solved: Solved) -> Floats:
        power = np.zeros(self.horizon.steps)
        power[self.most_kw > 0] = solved["power"]
        return power

    def unmanaged_kw(self) -> Floats:
        power = np.zeros(self.horizon.steps)
        for choices in self.choices:
            steps = [t for t in choices.window if not self.horizon.outage[t]][: len(choices.profile)]
            power[steps] = self.asset.power_kw * np.array(choices.profile[: len(steps)])
        return power

    def worth_after(self, draw_kw: Floats) -> float:
        hours = self.horizon.hours
        for job in self.jobs:
            if job.span.start < len(draw_kw) * hours < job.span.end:
                price = self.horizon.later_price(len(draw_kw), job.span.end, job.hours_left)
                return float(draw_kw[job.window.start :].sum() * hours * price)
        return 0.0

    def reasons(self, ledger: Ledger) -> Iterator[Reason]:
        return ledger.shifts(self, "run", "uses", "starting at once")

    def shortfalls(self, solved: Solved) -> Iterator[Shortfall]:
        load, timeline = self.asset, self.horizon.timeline
        for job, short in zip(self.jobs, solved["short"], strict=True):
            if short > 10 * TINY_KW and max(job.span.start, 0) < self.horizon.plan_steps * timeline.hours:
                yield Shortfall(
                    load.name,
                    short,
                    "kWh",
                    f"{load.name} misses {amount(short / load.power_kw)} of its {amount(load.hours)} hours "
                    f"before {timeline.clock(job.span.end / timeline.hours)}: "
                    "its window, the site's limits or its shortfall cost allow no more.",
                )

    def notes(self) -> Iterator[str]:
        load, state = self.asset, self.horizon.state
        for job in load.jobs(self.horizon.timeline, state):
            if job.span.start < 0 and load.name not in state.jobs:
                taken = "planned in full" if job.hours_left else "taken to be done, as it no longer fits"
                yield f"{load.name}'s window is already open, and no state says how far it is. It is {taken}."
