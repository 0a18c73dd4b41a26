"""An electric vehicle: energy to deliver between its arrival and its departure, and perhaps some to lend."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_scheduler.arrays import TINY_KW, Floats
from gridcast_scheduler.assets.base import SLACK, DeviceOrder, Load, Offer, Record, Spending, Violation
from gridcast_scheduler.assets.states import DeviceStates, EvState, Fraction, States
from gridcast_scheduler.assets.timeline import EVERY_DAY, Days, Moment, Span, StepTimeline, require_order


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
    level_suffix: ClassVar[str] = "needed_kwh"
    slack_suffix: ClassVar[str] = "slack_kwh"
    needs_reading: ClassVar[bool] = True

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_kw > self.max_kw:
            raise ValueError(f"min_kw is {self.min_kw:g}, above max_kw ({self.max_kw:g}). Lower it.")
        if (self.spare_kwh or self.room_kwh) and not self.discharge_kw:
            raise ValueError("spare_kwh and room_kwh are for feeding the building. Add discharge_kw.")
        require_order(self.arrive, self.depart, ("arrive", "depart"))
        return self

    @property
    def least_power_key(self) -> str:
        return "min_kw"

    def presence(self, record: Record) -> Floats:
        visits = self.visits(record.timeline, record.state)
        return sum((visit.share for visit in visits), np.zeros(record.timeline.steps))

    def visits(self, timeline: StepTimeline, state: DeviceStates) -> list[Visit]:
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

    def offer(self, order: DeviceOrder, level: float, hours: float, present: float, outage: bool) -> Offer:
        """Head for the planned progress, so that a late or throttled vehicle catches up."""
        behind_kw = (level - order.level) / hours if present else 0.0
        if not present or (level <= TINY_KW - self.room_kwh and order.power_kw >= 0):
            return Offer(0.0, 0.0, due_kw=behind_kw)
        lendable_kw = max(self.energy_kwh + self.spare_kwh - level, 0) * self.round_trip_efficiency / hours
        least_kw = -min(self.discharge_kw * present, lendable_kw)
        if behind_kw > TINY_KW:
            wanted_kw = min(max(behind_kw, self.min_kw * present), self.max_kw * present)
        else:
            wanted_kw = max(behind_kw * self.round_trip_efficiency, min(order.power_kw, 0), least_kw)
        urgent_kw = max(behind_kw - order.slack / hours, 0.0)
        slack_hours = (order.level + order.slack - level) / self.max_kw
        return Offer(wanted_kw, least_kw, self.min_kw * present, urgent_kw, slack_hours, behind_kw)

    def check(self, record: Record) -> Iterator[Violation]:
        power, hours = record.table[self.column], record.timeline.hours
        visits, share = self.visits(record.timeline, record.state), self.presence(record)
        yield Violation("max_kw, or its hours", power > self.max_kw * share + SLACK)
        yield Violation("min_kw", (power > SLACK) & (power < self.min_kw * share - SLACK))
        yield Violation("discharge_kw", -power > self.discharge_kw * share + SLACK)
        taken = hours * np.where(power > 0, power, power / self.round_trip_efficiency)
        for visit in visits:
            needed = visit.needed_kwh - np.cumsum(taken * (visit.share > 0))
            fullest = min(visit.needed_kwh, 0) - self.room_kwh - self.min_kw * hours
            yield Violation("its battery's size", needed < fullest - SLACK)
            emptiest = max(visit.needed_kwh, self.energy_kwh + self.spare_kwh)
            yield Violation("spare_kwh", needed > emptiest + SLACK)

    def spending(self, record: Record) -> Spending:
        lent_kwh = np.maximum(-record.table[self.column], 0).sum() * record.timeline.hours
        return Spending(wear=self.wear_cost_per_kwh * lent_kwh)

    def advance(self, record: Record, state: States) -> States:
        timeline, entry = record.timeline, None
        for visit in self.visits(timeline, record.state):
            if visit.span.end > timeline.length:
                needed_kwh = record.table[f"{self.name}_needed_kwh"][-1]
                entry = EvState(needed_kwh=needed_kwh, depart=timeline.time(visit.span.end))
        return state.with_entry("evs", self.name, entry)
