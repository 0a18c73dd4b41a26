"""What each device carries over from one plan to the next."""

from datetime import date, datetime
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, Field

from gridcast_core.errors import UserError
from gridcast_core.settings import Settings
from gridcast_scheduler.ageing import Ageing
from gridcast_scheduler.assets.timeline import Span, StepTimeline


def _is_a_fraction(value: float) -> float:
    if not 0 <= value <= 1:
        like = f"{value / 100:g} is {value:g}%" if 1 < value <= 100 else "between 0 and 1"
        raise ValueError(f"{value:g} is out of range. Give it as a fraction: {like}.")
    return value


Fraction = Annotated[float, AfterValidator(_is_a_fraction)]


class BatteryState(Settings):
    soc: Fraction
    """The charge, as a share of the present capacity."""
    ageing: Ageing | None = None
    """Its health and open cycles. By default those of a battery at `initial_health`."""


class DayCycles(Settings):
    day: date
    """The local date. The entry lapses at its end."""
    cycles: float = Field(ge=0)
    """The full cycles that the battery has discharged on that day."""


class EvState(Settings):
    connected: bool = True
    """False says that the vehicle is away although it is due here."""
    needed_kwh: float | None = None
    """What it still needs, at the charger. By default all of `energy_kwh`."""
    depart: datetime | None = None
    """When it leaves. By default at its next usual departure."""


class JobState(Settings):
    hours_done: float = Field(ge=0)
    """How long the job has run, or a sheddable load has been off, in the window that is open."""
    due: datetime | None = None
    """When that window closes. The entry lapses then."""

    def hours_in(self, span: Span, timeline: StepTimeline) -> float:
        """Return the hours that count for a window."""
        is_open = span.start <= 0 and (self.due is None or timeline.offset(self.due) > 0)
        return self.hours_done if is_open else 0.0


class DeviceStates(Settings):
    """The devices' share of the state."""

    batteries: dict[str, BatteryState] = Field(default_factory=dict)
    """Each battery's charge and age, by name."""
    cycles: dict[str, DayCycles] = Field(default_factory=dict)
    """What each battery with `max_cycles_per_day` has used of it."""
    evs: dict[str, EvState] = Field(default_factory=dict)
    """The vehicles that are plugged in."""
    jobs: dict[str, JobState] = Field(default_factory=dict)
    """The progress of flexible and sheddable loads."""
    temperatures_c: dict[str, float] = Field(default_factory=dict)
    """The temperature of each thermal store."""
    generators_on: dict[str, bool] = Field(default_factory=dict)
    """Whether each generator is running."""

    def battery(self, name: str) -> BatteryState:
        if name not in self.batteries:
            raise UserError(
                f"The charge of the battery '{name}' is not known. Give it with --soc, or under "
                "'batteries' in the state file."
            )
        return self.batteries[name]

    def cycles_on(self, name: str, day: date) -> float:
        entry = self.cycles.get(name)
        return entry.cycles if entry and entry.day == day else 0.0

    def with_entry(self, table: str, name: str, entry: Any) -> Self:
        """Return the state with one device's entry replaced, or removed if it is None."""
        entries = {**getattr(self, table), name: entry}
        kept = {key: value for key, value in entries.items() if value is not None}
        return self.model_copy(update={table: kept})


States = TypeVar("States", bound=DeviceStates)
