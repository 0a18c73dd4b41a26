"""What a controller is told: the readings of the moment, and what has been counted since the plan began."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Annotated

from pydantic import Field, SkipValidation

from gridcast_scheduler.arrays import Numbers, extremes
from gridcast_scheduler.assets.base import Quantity
from gridcast_scheduler.assets.states import Fraction


@dataclass(slots=True)
class Progress:
    """What only a loop that keeps time can know. The defaults suit the first moment of a plan."""

    peaks_kw: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """The peaks so far, by each demand charge's name and period."""
    error: float = 0.0
    """The controller's own estimate of the forecast's error, before this step."""
    interval_kw: float = 0.0
    """What the running billing interval has imported, as its part of that interval's mean."""
    interval_left: float = 1.0
    """The share of the interval that is still to come."""
    step_kw: float = 0.0
    """Likewise, the net load so far as its part of the step's mean."""
    step_left: float = 1.0
    start_hours: float = 0.0
    start_levels: Mapping[str, float] = field(default_factory=dict)
    """The time that was left of the step at its first readings, and the levels then."""

    def allowed_kw(self, peak_kw: Numbers) -> Numbers:
        """Return the import that, from now on, brings the interval's mean to a peak."""
        return extremes(peak_kw)[1]((peak_kw - self.interval_kw) / self.interval_left, 0.0)

    def reached_kw(self, grid_kw: float) -> float:
        """Return the interval's mean, if an exchange holds from now on."""
        return self.interval_kw + self.interval_left * max(grid_kw, 0.0)

    def step_mean_kw(self, net_kw: float) -> float:
        return self.step_kw + self.step_left * net_kw


NO_PROGRESS = Progress()


@dataclass(frozen=True, slots=True)
class Readings:
    """What is measured at the moment of a call."""

    load_kw: Quantity
    """The building's load without the managed devices. In an outage, what is still switched on."""
    hours: Annotated[Quantity, Field(gt=0)] = nan
    """The time left in the plan's step. `SiteRuntime` keeps the time itself."""
    levels: Mapping[str, Quantity] = field(default_factory=dict)
    """By name: a battery's state of charge, the kWh that a vehicle still needs, a store's temperature, and
    optionally the hours that a job has run in its window."""
    pv_kw: Quantity = 0.0
    """What PV could make if it were neither clipped nor held back."""
    wind_kw: Quantity = 0.0
    other_generation_kw: Quantity = 0.0
    peak_kw: Quantity = 0.0
    """The billing period's peak so far. There is no gain in defending a lower cap."""
    present: Mapping[str, Fraction] = field(default_factory=dict)
    """0 for a vehicle that is not plugged in, or the share of the time left for which it is."""
    health: Mapping[str, Annotated[float, Field(ge=0.001, le=1.5)]] = field(default_factory=dict)
    """Each battery's share of its nameplate capacity. By default its `initial_health`."""
    cycles: Mapping[str, Annotated[Quantity, Field(ge=0)]] = field(default_factory=dict)
    """The full cycles that each battery with `max_cycles_per_day` has discharged since local midnight."""
    progress: SkipValidation[Progress | None] = None
    """`SiteRuntime` supplies it."""
    assumed: frozenset[str] = frozenset()
    """Devices whose level is only taken from the plan. They could not catch up, so they never wait."""
