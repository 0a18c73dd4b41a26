"""What the controlling process and the planning worker send each other."""

from dataclasses import dataclass
from pathlib import Path

from gridcast.service.archive import Expected
from gridcast.service.job_meter import JobMeter
from gridcast.service.overrides import Overrides
from gridcast.site import Site
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.state import State


@dataclass(frozen=True)
class PlanRequest:
    site: Site
    folder: Path
    now: float
    state: State | None
    signals: dict[str, float]
    """Those that are fresh."""
    overrides: Overrides
    jobs: JobMeter
    peak_kw: float | None = None


@dataclass(frozen=True)
class Planned:
    plan: Plan
    text: str
    """The plan and its forecast, as JSON."""
    steps: list[Expected]
    state: State | None
    """What to carry on from. None where a charge had to be guessed, which must not age the battery."""
    peak_kw: float | None
    late_prices: str | None
    """Says that the prices in the site's files end soon."""
    awaits_prices: bool
    """Some of a feed's prices are not out yet."""
