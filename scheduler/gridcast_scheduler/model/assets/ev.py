"""A vehicle's visits in the model: charging, lending, and what is put off or falls short."""

from collections.abc import Hashable, Iterator, Mapping
from math import ceil
from typing import Any

import numpy as np
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.arrays import TINY_KW, Floats, Table, span_of, sums_after
from gridcast_scheduler.assets.base import SLACK
from gridcast_scheduler.assets.ev import Ev, Visit
from gridcast_scheduler.findings import Shortfall, amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, Parameters

EARLY_HOURS = 3
"""A vehicle that comes up to this much early is taken to stay as usual, so it waits for its plan."""


class EvBlock(AssetBlock):
    asset: Ev

    def __init__(self, asset: Ev, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.visits = asset.visits(horizon.timeline, horizon.state)
        self.stays = tuple(span_of(visit.share > 0) for visit in self.visits)
        self.steps = [step for stay in self.stays for step in stay]
        self.share = sum((visit.share for visit in self.visits), np.zeros(horizon.steps))
        self.least_kw, self.most_kw = -asset.discharge_kw * self.share, asset.max_kw * self.share
        self._resets = {stay.stop: 0.0 for stay in self.stays}
        self._resets |= {stay.start: v.needed_kwh for stay, v in zip(self.stays, self.visits, strict=True)}

    @property
    def shape(self) -> Hashable:
        return self.asset, self.stays

    def numbers(self) -> Parameters:
        ev, horizon = self.asset, self.horizon
        needed = np.array([visit.needed_kwh for visit in self.visits])
        price = ev.shortfall_cost_per_kwh
        overshoot_kwh = np.array([self._overshoot(visit) for visit in self.visits])
        return {
            "most_kw": self.most_kw,
            "min_kw": ev.min_kw * self.share,
            "discharge_kw": -self.least_kw,
            "needed_kwh": needed,
            "fullest_kwh": np.minimum(-ev.room_kwh - overshoot_kwh, needed),
            "emptiest_kwh": np.maximum(needed, ev.energy_kwh + ev.spare_kwh),
            "later_kwh": [horizon.later_kwh(v.span, ev.max_kw, v.needed_kwh) for v in self.visits],
            "later_price": [self._later_price(visit, horizon.steps) for visit in self.visits],
            "short_price": 4 * horizon.violation_penalty if price is None else price,
            "tie_price": horizon.tie_price,
        }

    def _later_price(self, visit: Visit, after_steps: int) -> float:
        return self.horizon.later_price(after_steps, visit.span.end, visit.needed_kwh / self.asset.max_kw)

    def _overshoot(self, visit: Visit) -> float:
        """Return what whole steps at the minimum power add to the need. A full vehicle stops itself."""
        ev, hours = self.asset, self.horizon.hours
        fewest_steps = ceil(visit.needed_kwh / (ev.max_kw * hours) - 1e-6)
        return max(fewest_steps * ev.min_kw * hours - visit.needed_kwh, 0.0) if fewest_steps > 0 else 0.0

    def build(self, block: Block) -> None:
        """What a visit still needs at its end is put off until after the horizon, or falls short."""
        ev, hours, steps, visits = self.asset, self.horizon.hours, self.steps, range(len(self.stays))
        block.charge = Var(steps, bounds=lambda b, t: (0, b.most_kw[t]))
        block.draws = {t: block.charge[t] for t in steps}
        block.later = Var(visits, bounds=lambda b, v: (0, b.later_kwh[v]))
        block.short = Var(visits, bounds=(0, None))
        if ev.discharge_kw:
            still_needed = self._add_lending(block)
        else:
            still_needed = [
                block.needed_kwh[v] - hours * sum(block.charge[t] for t in self.stays[v]) for v in visits
            ]
            block.full = Constraint(visits, rule=lambda b, v: still_needed[v] >= b.fullest_kwh[v])
        block.goal = Constraint(visits, rule=lambda b, v: still_needed[v] <= b.later[v] + b.short[v])
        block.costs += [
            block.later_price[v] * block.later[v] + block.short_price * block.short[v] for v in visits
        ]
        # Between plans of equal cost, prefer the one that is ready first.
        block.costs += [block.tie_price * hours**2 * (t + 1) * block.charge[t] for t in steps]
        if ev.min_kw or ev.discharge_kw:
            self._add_switch(block)

    def _add_lending(self, block: Block) -> list[object]:
        """needed[t] = needed[t-1] - hours * (charge - discharge / efficiency)."""
        ev, hours, steps = self.asset, self.horizon.hours, self.steps
        visit = {t: number for number, stay in enumerate(self.stays) for t in stay}
        block.discharge = Var(steps, bounds=lambda b, t: (0, b.discharge_kw[t]))
        block.needed = Var(steps, bounds=lambda b, t: (b.fullest_kwh[visit[t]], b.emptiest_kwh[visit[t]]))
        block.draws = {t: block.charge[t] - block.discharge[t] for t in steps}

        def progress(b: Block, t: int) -> object:
            before = b.needed[t - 1] if t > self.stays[visit[t]].start else b.needed_kwh[visit[t]]
            return b.needed[t] == before - hours * (b.charge[t] - b.discharge[t] / ev.round_trip_efficiency)

        block.progress = Constraint(steps, rule=progress)
        block.costs += [
            (ev.wear_cost_per_kwh + 100 * block.tie_price) * hours * block.discharge[t] for t in steps
        ]
        return [block.needed[stay[-1]] for stay in self.stays]

    def _add_switch(self, block: Block) -> None:
        """It charges at `min_kw` or more, or not at all, and never while it feeds the building."""
        block.charging = Var(self.steps, domain=Binary)
        block.guards.append(block.charging)
        block.at_most = Constraint(self.steps, rule=lambda b, t: b.charge[t] <= b.most_kw[t] * b.charging[t])
        block.at_least = Constraint(self.steps, rule=lambda b, t: b.charge[t] >= b.min_kw[t] * b.charging[t])
        if self.asset.discharge_kw:
            block.one_way = Constraint(
                self.steps, rule=lambda b, t: b.discharge[t] <= b.discharge_kw[t] * (1 - b.charging[t])
            )

    def draw_kw(self, solved: BlockSolution) -> Floats:
        power = np.zeros(self.horizon.steps)
        power[self.steps] = solved["charge"] - (solved["discharge"] if self.asset.discharge_kw else 0)
        return power

    def consumption(self, block: Block) -> Mapping[int, Any]:
        return dict(block.charge)

    def supply(self, block: Block) -> Mapping[int, Any]:
        return dict(block.discharge) if self.asset.discharge_kw else {}

    def unmanaged_kw(self, room_kw: Floats) -> Floats:
        hours, power = self.horizon.hours, np.zeros(self.horizon.steps)
        can_charge = (room_kw >= self.asset.min_kw) & ~self.horizon.outage
        most_kw = np.minimum(self.asset.max_kw, room_kw) * can_charge
        for visit in self.visits:
            possible_kwh = np.cumsum(most_kw * visit.share) * hours
            power += np.diff(np.minimum(possible_kwh, max(visit.needed_kwh, 0)), prepend=0.0) / hours
        return power

    def present(self, step: int) -> float:
        return float(self.share[step])

    def level_before(self, step: int, level: float) -> float:
        return self._resets.get(step, level)

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        taken_kw = draw_kw if draw_kw > 0 else draw_kw / self.asset.round_trip_efficiency
        return level - taken_kw * self.horizon.hours

    def slack(self, draw_kw: Floats, extra_kw: Floats) -> Floats:
        extra_kwh = extra_kw * (draw_kw + extra_kw >= self.asset.min_kw * self.share) * self.horizon.hours
        slack_kwh = np.zeros(len(draw_kw))
        for stay in self.stays:
            slack_kwh[stay] = sums_after(extra_kwh[stay])
        return slack_kwh.clip(0)

    def lead(self, draw_kw: Floats, extra_kw: Floats) -> Floats:
        """It may take the rest of a visit's energy at once, unless it is to lend some."""
        lead_kw = np.zeros(len(draw_kw))
        for stay in (stay for stay in self.stays if draw_kw[stay].min() > -TINY_KW):
            lead_kw[stay] = sums_after(draw_kw[stay])
        return -lead_kw * self.horizon.hours

    def columns(self, draw_kw: Floats) -> Table:
        needed_kwh, left = np.round(self.levels(draw_kw), 8), 0
        for stay, visit in zip(self.stays, self.visits, strict=True):
            earliest = max(stay.start - round(EARLY_HOURS / self.horizon.hours), left)
            needed_kwh[earliest : stay.start], left = visit.needed_kwh, stay.stop
        return {self.asset.column: draw_kw, f"{self.asset.name}_needed_kwh": needed_kwh}

    def worth_after(self, draw_kw: Floats) -> float:
        now = len(draw_kw) * self.horizon.hours
        for visit in self.visits:
            if visit.span.start < now < visit.span.end:
                return float(-self.levels(draw_kw)[-1] * self._later_price(visit, len(draw_kw)))
        return 0.0

    def limits(self) -> Iterator[Limit]:
        ev = self.asset
        yield Limit(f"{ev.name}'s max_kw of {amount(ev.max_kw)} kW", "kW", {"most_kw": self.share})
        if ev.discharge_kw:
            words = f"{ev.name}'s discharge_kw of {amount(ev.discharge_kw)} kW"
            yield Limit(words, "kW", {"discharge_kw": self.share})

    def shortfalls(self, solved: BlockSolution) -> Iterator[Shortfall]:
        name, timeline = self.asset.name, self.horizon.timeline
        for visit, stay, short in zip(self.visits, self.stays, solved["short"], strict=True):
            if short > 10 * TINY_KW and stay.start < self.horizon.plan_steps:
                possible_kwh = self.asset.max_kw * (visit.span.end - max(visit.span.start, 0))
                cause = "the site's limits leave no more"
                if short <= visit.needed_kwh - possible_kwh + SLACK:
                    cause = f"its {amount(self.asset.max_kw)} kW charger can deliver no more by then"
                elif self.asset.shortfall_cost_per_kwh is not None:
                    cause = "more is not to be had for its shortfall_cost_per_kwh"
                when = timeline.clock(visit.span.end / timeline.hours)
                lack = f"{amount(short)} kWh short of the {amount(visit.needed_kwh)} kWh it needs"
                yield Shortfall(name, short, "kWh", f"{name} leaves at {when} {lack}: {cause}.")

    def notes(self) -> Iterator[str]:
        if self.visits and self.visits[0].span.start < 0:
            yield (
                f"{self.asset.name} is already plugged in, and no state says how far it has charged. "
                f"It is taken to need all {amount(self.asset.energy_kwh)} kWh."
            )
