"""What every kind of device provides. Power is a draw throughout: positive when the device consumes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, StringConstraints

from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import LARGEST, Flags, Floats, Table
from gridcast_scheduler.assets.states import DeviceStates, States
from gridcast_scheduler.assets.timeline import StepTimeline

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
Quantity = Annotated[float, Field(gt=-LARGEST, lt=LARGEST)]

SLACK = 1e-3
"""How far the check lets a power in kW or an energy in kWh pass its limit."""


@dataclass(slots=True)
class DeviceOrder:
    """What a plan asks of a device other than a battery in one step."""

    power_kw: Quantity
    """With the sign of its column in plan.csv."""
    level: Quantity = 0.0
    """A vehicle's kWh to go or a job's hours done after the step, or a store's temperature before it."""
    cop: Annotated[float, Field(gt=0)] | None = None
    """A heat pump's COP in this step, where that varies."""
    slack: Annotated[Quantity, Field(ge=0)] = 0.0
    """How far the level may be behind the plan after the step, in its own unit, for the sake of the cap."""


class Offer(NamedTuple):
    """What a device would draw now, and the least it can draw when the connection is overloaded."""

    wanted_kw: float
    least_kw: float
    minimum_kw: float = 0.0
    """While it runs, its power is at least this large."""
    urgent_kw: float = inf
    """What it has to draw even above the cap, since it could not make that up later."""
    slack_hours: float = 0.0
    """The running time that it could still lose."""
    due_kw: float = 0.0
    """What would bring a device that can wait back to its plan within the step. Negative if it is ahead."""


class Violation(NamedTuple):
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
    timeline: StepTimeline
    state: DeviceStates


class Asset(Settings, ABC):
    """It knows nothing of the optimization model, so its check is independent of that."""

    name: Name
    """Names the device in messages, in the state file, and in its column `<name>_kw`."""

    group: ClassVar[str]
    """What a chart calls all devices of this kind."""
    sign: ClassVar[int] = 1
    """Turns the device's column into a draw: -1 for a device whose column is positive when it supplies."""
    level_suffix: ClassVar[str | None] = None
    """Names the column of the planned level, where the controller needs a reading to compare with it."""
    slack_suffix: ClassVar[str | None] = None
    """Names the column of its slack, if it can wait and catch up."""
    needs_reading: ClassVar[bool] = False
    """Whether it cannot be controlled without a reading of its level. A missing one is given as NaN."""

    @property
    def column(self) -> str:
        return f"{self.name}_kw"

    @property
    def needs_columns(self) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def check(self, record: Record) -> Iterator[Violation]: ...

    @abstractmethod
    def advance(self, record: Record, state: States) -> States:
        """Return `state` with this device's entry moved on to the end of the record."""

    def spending(self, record: Record) -> Spending:
        """Return what the device costs besides the bill."""
        return Spending()

    def offer(self, order: DeviceOrder, level: float, hours: float, present: float, outage: bool) -> Offer:
        """Answer an order in real time, given its measured level and its share of the step."""
        return Offer(0.0, 0.0)


class Load(Asset):
    metered_as: Name | None = None
    """The history's column with this device's own power, if `load_kw` includes it. It is then taken out."""

    @property
    def least_power_key(self) -> str | None:
        """The key of the power below which it cannot run."""
        return None

    def presence(self, record: Record) -> Floats:
        """Return the share of each step within which it draws that step's energy."""
        return np.ones(record.timeline.steps)
