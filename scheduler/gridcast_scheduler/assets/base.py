"""What every kind of device provides. Power is a draw throughout: positive when the device consumes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import AfterValidator, StringConstraints

from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import Flags, Floats, Table
from gridcast_scheduler.findings import Reason
from gridcast_scheduler.model.piece import Piece, Solved
from gridcast_scheduler.timeline import Timeline

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon
    from gridcast_scheduler.ledger import Ledger
    from gridcast_scheduler.state import State


def _is_a_fraction(value: float) -> float:
    if not 0 <= value <= 1:
        like = f"{value / 100:g} is {value:g}%" if 1 < value <= 100 else "between 0 and 1"
        raise ValueError(f"{value:g} is out of range. Give it as a fraction: {like}.")
    return value


Fraction = Annotated[float, AfterValidator(_is_a_fraction)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
Order = Mapping[str, Any]
"""One row of plan.csv."""

SLACK = 1e-3
"""How far the check lets a power in kW or an energy in kWh pass its limit."""


class Offer(NamedTuple):
    """What a device would draw now, and the least it can draw when the connection is overloaded."""

    wanted_kw: float
    least_kw: float
    minimum_kw: float = 0.0
    """While it runs, its power is at least this large."""


class Fault(NamedTuple):
    """A rule of physics or of the site file, and the steps that break it."""

    rule: str
    broken: Flags


class Spending(NamedTuple):
    wear: float = 0.0
    other: float = 0.0


@dataclass(frozen=True)
class Record:
    """Steps that were planned or run, and the state before them."""

    table: Table
    timeline: Timeline
    state: State


class Asset(Settings, ABC):
    """Only `part` leads to the optimization model. The other methods work from the table alone."""

    name: Name
    """Names the device in messages, in the state file, and in its column `<name>_kw`."""

    group: ClassVar[str]
    """What a chart calls all devices of this kind."""
    sign: ClassVar[int] = 1
    """Turns the device's column into a draw: -1 for a device whose column is positive when it supplies."""
    has_level: ClassVar[bool] = False
    """Whether the controller needs a reading of it."""

    @property
    def column(self) -> str:
        return f"{self.name}_kw"

    @property
    def needs_columns(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def part(self, horizon: Horizon) -> Part: ...

    @abstractmethod
    def check(self, record: Record) -> Iterator[Fault]: ...

    @abstractmethod
    def advance(self, record: Record, state: State) -> State:
        """Return `state` with this device's entry moved on to the end of the record."""

    def spending(self, record: Record) -> Spending:
        """Return what the device costs besides the bill."""
        return Spending()

    def offer(self, order: Order, level: float, hours: float, present: float) -> Offer:
        """Answer an order in real time, given its measured level and its share of the step."""
        planned_kw = self.sign * order[self.column]
        return Offer(planned_kw, planned_kw)


class Load(Asset):
    metered_as: Name | None = None
    """The history's column with this device's own power, if `load_kw` includes it. It is then taken out."""


class Part(Piece):
    """One device over one horizon. Its block has `draws`: an expression for each step in which it can run.

    A level is what a controller would measure: a state of charge, the energy still needed, a temperature.
    """

    asset: Asset
    horizon: Horizon
    least_kw: Floats
    most_kw: Floats
    start_level: float = 0.0

    @property
    def shape(self) -> Hashable:
        return self.asset

    @abstractmethod
    def draw_kw(self, solved: Solved) -> Floats: ...

    @abstractmethod
    def unmanaged_kw(self) -> Floats:
        """Return what the device would draw with no plan."""

    @abstractmethod
    def reasons(self, ledger: Ledger) -> Iterator[Reason]: ...

    def present(self, step: int) -> float:
        return 1.0

    def level_before(self, step: int, level: float) -> float:
        """Return the level as a step begins, given the level at which the last one ended."""
        return level

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        return level

    def levels(self, draw_kw: Floats) -> Floats:
        """Return the level at the end of each step."""
        level, path = self.start_level, []
        for step, power in enumerate(draw_kw.tolist()):
            level = self.level_after(step, self.level_before(step, level), power)
            path.append(level)
        return np.array(path)

    def columns(self, draw_kw: Floats) -> Table:
        return {self.asset.column: self.asset.sign * draw_kw}

    def worth_after(self, draw_kw: Floats) -> float:
        """Return the worth of what these first steps leave behind: energy in store, or less, work put off."""
        return 0.0
