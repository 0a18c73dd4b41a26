"""An electric vehicle: energy to deliver between its arrival and its departure, and perhaps some to lend."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime
from math import ceil
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import TINY_KW, Floats, Table, span_of
from gridcast_scheduler.assets.base import SLACK, Fault, Fraction, Load, Offer, Order, Part, Record, Spending
from gridcast_scheduler.findings import Reason, Shortfall, amount
from gridcast_scheduler.model.piece import Block, Limit, Solved
from gridcast_scheduler.timeline import EVERY_DAY, Days, Moment, Span, Timeline, require_order

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon
    from gridcast_scheduler.ledger import Ledger
    from gridcast_scheduler.state import State


class EvState(Settings):
    connected: bool = True
    """False says that the vehicle is away although it is due here."""
    needed_kwh: float | None = None
    """What it still needs, at the charger. By default all of `energy_kwh`."""
    depart: datetime | None = None
    """When it leaves. By default at its next usual departure."""


class Visit(NamedTuple):
    span: Span
    needed_kwh: float
    share: Floats
    """The share of each step for which the vehicle is plugged in."""


class Ev(Load):
    max_kw: float = Field(gt=0, le=1e6)
    """The highest charging power."""
    min_kw: float = Field(default=0, ge=0)
    """The lowest power at which it can charge at all: 4.14 for 6 A on three phases."""
    arrive: Moment
    """When it is plugged in: a local time of day, or a full date and time."""
    depart: Moment
    """When it leaves."""
    days: Days = EVERY_DAY
    """The days on which it arrives, as `"workdays"` or `"mon-fri"`. By default every day."""
    energy_kwh: float = Field(ge=0, le=1e7)
    """What it needs on each visit, measured at the charger."""
    discharge_kw: float = Field(default=0, ge=0, le=1e6)
    """The highest power that it can feed to the building."""
    spare_kwh: float = Field(default=0, ge=0)
    """How far below its charge on arrival it may be drawn."""
    room_kwh: float = Field(default=0, ge=0)
    """How much more than `energy_kwh` it can hold, to feed back later."""
    round_trip_efficiency: Fraction = Field(default=0.85, ge=0.1)
    """The share of a kWh charged that comes back to the building."""
    wear_cost_per_kwh: float = Field(default=0.05, ge=0)
    """The wear of its battery for each kWh fed to the building."""
    shortfall_cost_per_kwh: float | None = Field(default=None, ge=0)
    """Above this price a kWh is left out. By default it falls short only where the limits force it to."""

    group: ClassVar[str] = "Vehicles"
    has_level: ClassVar[bool] = True

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_kw > self.max_kw:
            raise ValueError(f"min_kw is {self.min_kw:g}, above max_kw ({self.max_kw:g}). Lower it.")
        if (self.spare_kwh or self.room_kwh) and not self.discharge_kw:
            raise ValueError("spare_kwh and room_kwh are for feeding the building. Add discharge_kw.")
        require_order(self.arrive, self.depart, ("arrive", "depart"))
        return self

    def visits(self, timeline: Timeline, state: State) -> list[Visit]:
        """Return the usual visits, with the one under way as the state describes it."""
        visits = [(span, self.energy_kwh) for span in timeline.spans(self.arrive, self.depart, self.days)]
        now = state.evs.get(self.name)
        if now and not now.connected:
            visits = [(span, needed) for span, needed in visits if span.start > 0]
        elif now and (leaves := timeline.next(now.depart or self.depart, after=0)) > 0:
            needed = self.energy_kwh if now.needed_kwh is None else now.needed_kwh
            visits = [(Span(0, leaves), needed), *(visit for visit in visits if visit[0].start >= leaves)]
        taken = np.zeros(timeline.steps, dtype=bool)
        found = []
        for span, needed in visits:
            share = timeline.share(span) * ~taken  # a step serves one visit
            taken |= share > 0
            found += [Visit(span, needed, share)] if share.any() else []
        return found

    def part(self, horizon: Horizon) -> EvPart:
        return EvPart(self, horizon)

    def offer(self, order: Order, level: float, hours: float, present: float) -> Offer:
        """Head for the planned progress, so that a late or throttled vehicle catches up."""
        if level <= TINY_KW - self.room_kwh and order[self.column] >= 0:
            return Offer(0.0, 0.0)
        behind_kw = (level - order[f"{self.name}_needed_kwh"]) / hours
        lendable_kw = max(self.energy_kwh + self.spare_kwh - level, 0) * self.round_trip_efficiency / hours
        least_kw = -min(self.discharge_kw * present, lendable_kw)
        if behind_kw > TINY_KW:
            wanted_kw = min(max(behind_kw, self.min_kw * present), self.max_kw * present)
        else:
            wanted_kw = max(behind_kw * self.round_trip_efficiency, min(order[self.column], 0), least_kw)
        return Offer(wanted_kw, least_kw, self.min_kw * present)

    def check(self, record: Record) -> Iterator[Fault]:
        power, hours = record.table[self.column], record.timeline.hours
        visits = self.visits(record.timeline, record.state)
        share = sum((visit.share for visit in visits), np.zeros(len(power)))
        yield Fault("max_kw, or its hours", power > self.max_kw * share + SLACK)
        yield Fault("min_kw", (power > SLACK) & (power < self.min_kw * share - SLACK))
        yield Fault("discharge_kw", -power > self.discharge_kw * share + SLACK)
        taken = hours * np.where(power > 0, power, power / self.round_trip_efficiency)
        for visit in visits:
            needed = visit.needed_kwh - np.cumsum(taken * (visit.share > 0))
            fullest = min(visit.needed_kwh, 0) - self.room_kwh - self.min_kw * hours
            yield Fault("its battery's size", needed < fullest - SLACK)
            yield Fault("spare_kwh", needed > max(visit.needed_kwh, self.energy_kwh + self.spare_kwh) + SLACK)

    def spending(self, record: Record) -> Spending:
        lent_kwh = np.maximum(-record.table[self.column], 0).sum() * record.timeline.hours
        return Spending(wear=self.wear_cost_per_kwh * lent_kwh)

    def advance(self, record: Record, state: State) -> State:
        timeline, entry = record.timeline, None
        for visit in self.visits(timeline, record.state):
            if visit.span.end > timeline.length:
                needed_kwh = record.table[f"{self.name}_needed_kwh"][-1]
                entry = EvState(needed_kwh=needed_kwh, depart=timeline.time(visit.span.end))
        return state.with_entry("evs", self.name, entry)


class EvPart(Part):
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

    def numbers(self) -> Mapping[str, ArrayLike]:
        ev, horizon = self.asset, self.horizon
        needed = np.array([visit.needed_kwh for visit in self.visits])
        urgency = 4 * horizon.wish_price if ev.shortfall_cost_per_kwh is None else ev.shortfall_cost_per_kwh
        return {
            "most_kw": self.most_kw,
            "min_kw": ev.min_kw * self.share,
            "discharge_kw": -self.least_kw,
            "needed_kwh": needed,
            "fullest_kwh": np.minimum(
                -ev.room_kwh - np.array([self._overshoot(v) for v in self.visits]), needed
            ),
            "emptiest_kwh": np.maximum(needed, ev.energy_kwh + ev.spare_kwh),
            "later_kwh": [horizon.later_kwh(v.span, ev.max_kw, v.needed_kwh) for v in self.visits],
            "later_price": [self._later_price(visit, horizon.steps) for visit in self.visits],
            "short_price": urgency,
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
        from pyomo.core import Constraint, Var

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
        from pyomo.core import Constraint, Var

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
        from pyomo.core import Binary, Constraint, Var

        block.charging = Var(self.steps, domain=Binary)
        block.guards.append(block.charging)
        block.at_most = Constraint(self.steps, rule=lambda b, t: b.charge[t] <= b.most_kw[t] * b.charging[t])
        block.at_least = Constraint(self.steps, rule=lambda b, t: b.charge[t] >= b.min_kw[t] * b.charging[t])
        if self.asset.discharge_kw:
            block.one_way = Constraint(
                self.steps, rule=lambda b, t: b.discharge[t] <= b.discharge_kw[t] * (1 - b.charging[t])
            )

    def draw_kw(self, solved: Solved) -> Floats:
        power = np.zeros(self.horizon.steps)
        power[self.steps] = solved["charge"] - (solved["discharge"] if self.asset.discharge_kw else 0)
        return power

    def unmanaged_kw(self) -> Floats:
        hours, power = self.horizon.hours, np.zeros(self.horizon.steps)
        for visit in self.visits:
            possible_kwh = np.cumsum(self.asset.max_kw * visit.share * ~self.horizon.outage) * hours
            power += np.diff(np.minimum(possible_kwh, max(visit.needed_kwh, 0)), prepend=0.0) / hours
        return power

    def present(self, step: int) -> float:
        return float(self.share[step])

    def level_before(self, step: int, level: float) -> float:
        return self._resets.get(step, level)

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        taken_kw = draw_kw if draw_kw > 0 else draw_kw / self.asset.round_trip_efficiency
        return level - taken_kw * self.horizon.hours

    def columns(self, draw_kw: Floats) -> Table:
        return {
            self.asset.column: draw_kw,
            f"{self.asset.name}_needed_kwh": np.round(self.levels(draw_kw), 8),
        }

    def worth_after(self, draw_kw: Floats) -> float:
        now = len(draw_kw) * self.horizon.hours
        for visit in self.visits:
            if visit.span.start < now < visit.span.end:
                return float(-self.levels(draw_kw)[-1] * self._later_price(visit, len(draw_kw)))
        return 0.0

    def reasons(self, ledger: Ledger) -> Iterator[Reason]:
        yield from ledger.shifts(self, "charge", "charges", "charging on arrival")
        yield from ledger.supplies(
            self, "discharge", "feeds the building", self.asset.wear_cost_per_kwh, "wear"
        )

    def limits(self) -> Iterator[Limit]:
        ev = self.asset
        yield Limit(f"{ev.name}'s max_kw of {amount(ev.max_kw)} kW", "kW", {"most_kw": self.share})
        if ev.discharge_kw:
            words = f"{ev.name}'s discharge_kw of {amount(ev.discharge_kw)} kW"
            yield Limit(words, "kW", {"discharge_kw": self.share})

    def shortfalls(self, solved: Solved) -> Iterator[Shortfall]:
        name, timeline = self.asset.name, self.horizon.timeline
        for visit, stay, short in zip(self.visits, self.stays, solved["short"], strict=True):
            if short > 10 * TINY_KW and stay.start < self.horizon.plan_steps:
                possible_kwh = self.asset.max_kw * (visit.span.end - max(visit.span.start, 0))
                cause = "the site's limits leave no more"
                if short <= visit.needed_kwh - possible_kwh + SLACK:
                    cause = f"its {amount(self.asset.max_kw)} kW charger can deliver no more by then"
                elif self.asset.shortfall_cost_per_kwh is not None:
                    cause = "more is not to be had for its shortfall_cost_per_kwh"
                yield Shortfall(
                    name,
                    short,
                    "kWh",
                    f"{name} leaves at {timeline.clock(visit.span.end / timeline.hours)} {amount(short)} kWh "
                    f"short of the {amount(visit.needed_kwh)} kWh it needs: {cause}.",
                )

    def notes(self) -> Iterator[str]:
        if self.visits and self.visits[0].span.start < 0:
            yield (
                f"{self.asset.name} is already plugged in, and no state says how far it has charged. "
                f"It is taken to need all {amount(self.asset.energy_kwh)} kWh."
            )
