"""A job in the model: where it is placed, and what is put off or falls short."""

from collections.abc import Hashable, Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from pyomo.core import Binary, Constraint, ConstraintList, Var

from gridcast_scheduler.arrays import TINY_KW, Flags, Floats, Table, sums_after
from gridcast_scheduler.assets.flexible_load import FlexibleLoad, Job
from gridcast_scheduler.assets.timeline import Span
from gridcast_scheduler.findings import Shortfall, amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Parameters


class Placements(NamedTuple):
    """The ways in which one job can be placed. Its last step may be a part of one."""

    window: range
    whole_steps: int
    last_share: float
    starts: range
    """Where an unbroken run may begin. It may go on past the horizon if its window does."""

    @property
    def profile(self) -> list[float]:
        return [1.0] * self.whole_steps + [self.last_share] * bool(self.last_share)


class FlexibleLoadBlock(AssetBlock):
    asset: FlexibleLoad

    def __init__(self, asset: FlexibleLoad, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.jobs = [job for job in asset.jobs(horizon.timeline, horizon.state) if job.hours_left]
        if asset.end is None and self.jobs and self.jobs[0].span.start <= 0:
            first = self.jobs[0]
            if first.hours_left <= horizon.timeline.length < first.span.end:
                self.jobs[0] = first._replace(span=Span(first.span.start, horizon.timeline.length))
        self.placements = tuple(self._placements(job) for job in self.jobs)
        self.least_kw, self.most_kw = np.zeros(horizon.steps), np.zeros(horizon.steps)
        for job in self.jobs:
            self.most_kw[job.window] = asset.power_kw
        self.kwh_per_level, jobs = asset.power_kw, [job for job in self.jobs if job.window]
        self._resets = {job.window.stop: 0.0 for job in jobs}
        self._resets |= {job.window.start: asset.hours - job.hours_left for job in jobs}

    def _placements(self, job: Job) -> Placements:
        length = round(job.hours_left / self.horizon.hours, 4)
        closes = int(job.span.end / self.horizon.hours + 1e-6)
        last_start = min(closes - ceil(length), job.window.stop - 1)
        if job.under_way:
            last_start = min(job.window.start, job.window.stop - 1)
        starts = range(job.window.start, last_start + 1)
        return Placements(job.window, int(length), round(length % 1, 4), starts)

    @property
    def shape(self) -> Hashable:
        return self.asset, self.placements

    def numbers(self) -> Parameters:
        load, horizon = self.asset, self.horizon
        later_hours = [max(job.span.end - horizon.timeline.length, 0) for job in self.jobs]
        price = load.shortfall_cost_per_kwh
        return {
            "later_kwh": [hours * load.power_kw for hours in later_hours],
            "later_price": [horizon.later_price(horizon.steps, j.span.end, j.hours_left) for j in self.jobs],
            # A run that can no longer begin after the horizon has to begin within it.
            "may_wait": [
                not job.under_way and hours >= job.hours_left
                for job, hours in zip(self.jobs, later_hours, strict=True)
            ],
            "short_price": 4 * horizon.violation_penalty if price is None else price,
            "tie_price": horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        hours, jobs, power_kw = self.horizon.hours, range(len(self.jobs)), self.asset.power_kw
        steps = [t for placements in self.placements for t in placements.window]
        block.power = Var(steps, bounds=(0, power_kw))
        block.draws = {t: block.power[t] for t in steps}
        block.later = Var(jobs, bounds=lambda b, j: (0, b.later_kwh[j]))
        block.short = Var(jobs, bounds=(0, None))
        shares = self._add_pieces(block) if self.asset.interruptible else self._add_one_run(block)
        block.running = Constraint(steps, rule=lambda b, t: b.power[t] == power_kw * shares[t])

        def work(b: Block, j: int) -> object:
            done_kwh = hours * sum(b.power[t] for t in self.placements[j].window)
            return done_kwh + b.later[j] + b.short[j] == hours * power_kw * sum(self.placements[j].profile)

        block.work = Constraint(jobs, rule=work)
        block.costs += [
            block.later_price[j] * block.later[j] + block.short_price * block.short[j] for j in jobs
        ]
        block.costs += [block.tie_price * hours**2 * t * block.power[t] for t in steps]

    def _add_pieces(self, block: Block) -> dict[int, Any]:
        """Any steps at full power, and one for the part of a step that is left over."""
        block.on = Var(list(block.draws), domain=Binary)
        block.partly = Var([t for c in self.placements if c.last_share for t in c.window], domain=Binary)
        block.counts = ConstraintList()
        shares: dict[int, Any] = {}
        for placements in self.placements:
            for t in placements.window:
                part = placements.last_share * block.partly[t] if placements.last_share else 0
                shares[t] = block.on[t] + part
            if placements.last_share and placements.window:
                block.counts.add(sum(block.on[t] for t in placements.window) <= placements.whole_steps)
                block.counts.add(sum(block.partly[t] for t in placements.window) <= 1)
        return shares

    def _add_one_run(self, block: Block) -> dict[int, Any]:
        """At most one start. Work is put off only if the run has begun or can still begin."""
        block.begins = Var([t for placements in self.placements for t in placements.starts], domain=Binary)
        block.counts = ConstraintList()
        shares: dict[int, Any] = {}
        for j, placements in enumerate(self.placements):
            profile = placements.profile
            for t in placements.window:
                running = [(k, share) for k, share in enumerate(profile) if t - k in placements.starts]
                shares[t] = sum(share * block.begins[t - k] for k, share in running)
            begun = sum(block.begins[t] for t in placements.starts)
            whole_kwh = sum(profile) * self.horizon.hours * self.asset.power_kw
            if placements.starts:
                block.counts.add(begun <= 1)
            block.counts.add(block.short[j] >= whole_kwh * (1 - begun - block.may_wait[j]))
        return shares

    def draw_kw(self, solved: BlockSolution) -> Floats:
        power = np.zeros(self.horizon.steps)
        power[self.most_kw > 0] = solved["power"]
        return power

    def unmanaged_kw(self, room_kw: Floats) -> Floats:
        power = np.zeros(self.horizon.steps)
        fits = ~self.horizon.outage & (room_kw >= self.asset.power_kw - TINY_KW)
        for placements in self.placements:
            steps = [t for t in placements.window if fits[t]][: len(placements.profile)]
            power[steps] = self.asset.power_kw * np.array(placements.profile[: len(steps)])
        return power

    def level_before(self, step: int, level: float) -> float:
        return self._resets.get(step, level)

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        return level + self.horizon.hours * draw_kw / self.asset.power_kw

    def slack(self, draw_kw: Floats, extra_kw: Floats) -> Floats:
        slack_hours = np.zeros(len(draw_kw))
        for window in (job.window for job in self.jobs):
            is_open = self._is_open(draw_kw, extra_kw, window)
            is_open &= self.asset.interruptible | (draw_kw[window].cumsum() > TINY_KW)
            slack_hours[window] = sums_after(is_open * (1 - draw_kw[window] / self.asset.power_kw))
        return np.asarray(self.horizon.hours * slack_hours.clip(0))

    def lead(self, draw_kw: Floats, extra_kw: Floats) -> Floats:
        lead_kw = np.zeros(len(draw_kw))
        for window in (job.window for job in self.jobs):
            lead_kw[window] = sums_after(draw_kw[window]) * self._is_open(draw_kw, extra_kw, window)
        return lead_kw * self.horizon.hours / self.asset.power_kw

    def _is_open(self, draw_kw: Floats, extra_kw: Floats, window: range) -> Flags:
        """Return the steps with room for its whole power. For one piece, they adjoin the planned run."""
        is_planned = draw_kw[window] > TINY_KW
        fits = ((draw_kw + extra_kw > self.asset.power_kw - TINY_KW) & ~self.horizon.outage)[
            window
        ] | is_planned
        stretch = (~fits).cumsum()
        return np.asarray(fits & (self.asset.interruptible | np.isin(stretch, stretch[is_planned])))

    def columns(self, draw_kw: Floats) -> Table:
        return {self.asset.column: draw_kw, f"{self.asset.name}_done_hours": self.levels(draw_kw).round(8)}

    def worth_after(self, draw_kw: Floats) -> float:
        hours = self.horizon.hours
        for job in self.jobs:
            if job.span.start < len(draw_kw) * hours < job.span.end:
                price = self.horizon.later_price(len(draw_kw), job.span.end, job.hours_left)
                return float(draw_kw[job.window.start :].sum() * hours * price)
        return 0.0

    def shortfalls(self, solved: BlockSolution) -> Iterator[Shortfall]:
        load, timeline = self.asset, self.horizon.timeline
        for job, short in zip(self.jobs, solved["short"], strict=True):
            if short > 10 * TINY_KW and max(job.span.start, 0) < self.horizon.plan_steps * timeline.hours:
                missed = f"{amount(short / load.power_kw)} of its {amount(load.hours)} hours"
                when = timeline.clock(job.span.end / timeline.hours)
                cause = "its window, the site's limits or its shortfall cost allow no more"
                yield Shortfall(
                    load.name, short, "kWh", f"{load.name} misses {missed} before {when}: {cause}."
                )

    def notes(self) -> Iterator[str]:
        load, state = self.asset, self.horizon.state
        for job in load.jobs(self.horizon.timeline, state):
            if job.span.start < 0 and load.name not in state.jobs:
                taken = "planned in full" if job.hours_left else "taken to be done, as it no longer fits"
                yield f"{load.name}'s window is already open, and no state says how far it is. It is {taken}."
