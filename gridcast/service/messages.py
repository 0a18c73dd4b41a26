"""What passes between the service and the outside, over HTTP or any other link."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from gridcast_core.settings import Settings
from gridcast_scheduler.order import Mode


def _not_a_flag(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError("true and false are not numbers. Give a number.")
    return given


Number = Annotated[float, Field(gt=-1e9, lt=1e9), BeforeValidator(_not_a_flag)]
Amount = Annotated[float, Field(ge=0, lt=1e9), BeforeValidator(_not_a_flag)]
LONGEST_MINUTES = 7 * 24 * 60
Minutes = Annotated[float, Field(ge=0, le=LONGEST_MINUTES), BeforeValidator(_not_a_flag)]


class AssetReading(Settings):
    power_kw: Number | None = None
    """Positive while a battery or a generator supplies, and while any other device draws."""
    soc: Number | None = None
    """A battery's charge, from 0 to 1."""
    temp_c: Number | None = None
    """The temperature of a battery's cells or of a thermal store."""
    needed_kwh: Number | None = None
    """What a vehicle still needs."""
    connected: bool | None = None
    """Whether a vehicle is plugged in."""


SUFFIXES = {
    "power_kw": "kw",
    "soc": "soc",
    "temp_c": "c",
    "needed_kwh": "needed_kwh",
    "connected": "connected",
}
"""A device's signal is named as its column in plan.csv is: `store_kw`, `store_soc`, `tank_c`."""


class Reading(Settings):
    """Any of the site's signals at one time. Those left out keep their last value, until it is too old."""

    at: datetime | None = None
    """When it was measured. By default now, and without an offset on the site's clock."""
    grid_kw: Number | None = None
    """Positive on import."""
    pv_kw: Number | None = None
    wind_kw: Number | None = None
    other_generation_kw: Number | None = None
    temp_c: Number | None = None
    """Outdoors."""
    ghi_wm2: Number | None = None
    batteries: dict[str, AssetReading] = Field(default_factory=dict)
    devices: dict[str, AssetReading] = Field(default_factory=dict)

    def signals(self) -> dict[str, float]:
        return {name: float(value) for name, value in self._named() if value is not None}

    def _named(self) -> Iterator[tuple[str, float | None]]:
        yield from ((key, value) for key, value in self if key not in ("at", "batteries", "devices"))
        for name, asset in (*self.batteries.items(), *self.devices.items()):
            yield from ((f"{name}_{SUFFIXES[key]}", value) for key, value in asset)


class ImportCap(Settings):
    """Keep import under a cap for a while, as for demand response. It replaces any earlier one."""

    cap_kw: Amount | None
    """Null lifts the cap."""
    until: datetime | None = None
    minutes: Minutes = 60
    """How long it holds, unless `until` says."""


class EvSession(Settings):
    """A vehicle has been plugged in, or has left."""

    name: str | None = None
    """That of an `[[ev]]` in the site file. It is needed where there are several."""
    needed_kwh: Amount | None = None
    """By default its `energy_kwh`."""
    depart: datetime | None = None
    """By default its next usual departure."""
    connected: bool = True


class Pause(Settings):
    """Hand every device back to its own control for a while."""

    minutes: Minutes = 60
    """0 resumes, also after a stop for a wrong sign."""


class Replan(Settings):
    """Plan again now."""


Event = ImportCap | EvSession | Pause | Replan


class Command(BaseModel, frozen=True):
    """What the devices are to do until `valid_until`. One that has no entry is left to its own control."""

    at: datetime
    valid_until: datetime
    source: Literal["plan", "fallback"]
    power_kw: dict[str, float]
    """By name, with the signs of `AssetReading.power_kw`. Empty unless `operation` is controlling."""
    pv_limit_kw: float | None = None
    """The most that PV may make. Null leaves it to itself."""
    modes: dict[str, Mode] = Field(default_factory=dict)
    """Each battery's mode, for an inverter that takes modes and not powers."""
    operation: Literal["controlling", "watching", "paused", "stopped"] = "controlling"
    advised_kw: dict[str, float] = Field(default_factory=dict)
    """What `power_kw` is, or would be under control."""
    reason: str = ""


class Alarm(BaseModel, frozen=True):
    key: str
    text: str
    since: datetime


class Status(BaseModel, frozen=True):
    """The site at one moment."""

    site: str
    timezone: str
    assets: dict[str, Literal["battery", "ev", "generator", "device"]] = Field(default_factory=dict)
    command: Command
    signals: dict[str, float]
    """Those that are fresh, with `load_kw` where it follows from them."""
    alarms: list[Alarm]
    plan_issued_at: datetime | None = None
    peak_kw: float | None = None
    """The billing period's peak so far."""
    import_cap_kw: float | None = None
    """The import that the batteries now defend."""
    cap: ImportCap | None = None
    """The cap that was set from outside."""
    paused_until: datetime | None = None
    sessions: list[EvSession] = Field(default_factory=list)
