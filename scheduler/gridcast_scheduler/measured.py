"""The part of a state that no plan changes: whose it is, and what the site's meters have shown."""

from typing import NamedTuple

from pydantic import AwareDatetime, Field

from gridcast_core.settings import Settings
from gridcast_scheduler.assets.states import BatteryState, Fraction
from gridcast_scheduler.tariff import Peaks


class SiteIdentity(Settings):
    name: str
    file: str | None = None
    """The site file."""
    settings: str
    """A digest of its devices and tariff."""
    load_kw: dict[AwareDatetime, float] = Field(default_factory=dict)
    """A few recent readings, by which the site is known after its files have moved."""


class MeasuredPeak(Settings):
    charge: str
    period: str
    kw: float = Field(ge=0)
    at: AwareDatetime | None = None
    """When the meter showed it. For one that the user gave, the time before which it overrules the meter."""
    given: bool = False


class PlannedStep(NamedTuple):
    end: AwareDatetime
    hours: float
    soc_change: float


class ChargeLog(Settings):
    """A battery's last few days, kept so that readings that arrive late can still replace expected ones."""

    since: AwareDatetime
    battery: BatteryState
    """Its charge and age at that time."""
    given: dict[AwareDatetime, Fraction] = Field(default_factory=dict)
    """The charges that the user has given since."""
    planned: tuple[PlannedStep, ...] = ()
    """What the plans in force told it to do."""
    capacity_kwh: float | None = None
    """Its size, by which it is known under a new name."""


class Measured(Settings):
    site: SiteIdentity | None = None
    peaks: tuple[MeasuredPeak, ...] = ()
    """The peaks that were read or given. Those that a plan only expected are never among them."""
    charges: dict[str, ChargeLog] = Field(default_factory=dict)

    @property
    def metered_peaks(self) -> Peaks:
        """The peak of each billing period in which the meter has been read."""
        read = {(peak.charge, peak.period) for peak in self.peaks if not peak.given}
        peaks: Peaks = {}
        for peak in sorted(self.peaks, key=lambda peak: peak.kw):
            if (peak.charge, peak.period) in read:
                peaks.setdefault(peak.charge, {})[peak.period] = peak.kw
        return peaks


def overlaid(peaks: Peaks, over: Peaks) -> Peaks:
    return {name: peaks.get(name, {}) | over.get(name, {}) for name in peaks | over}
