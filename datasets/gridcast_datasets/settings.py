"""The site file's `[data]`, `[weather]` and `[prices]` tables."""

import re
from datetime import timedelta, timezone, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from gridcast_core.names import column_name, zone_name
from gridcast_core.settings import AnyCase, OneOrMore, Settings, SitePath, listed, word
from gridcast_datasets.units import parse_unit

ROLES = {
    "load": "load_kw",
    "pv": "pv_kw",
    "wind": "wind_kw",
    "other_generation": "other_generation_kw",
    "grid": "grid_kw",
    "grid_import": "import_kw",
    "grid_export": "export_kw",
    "battery": "battery_kw",
    "battery_charge": "battery_charge_kw",
    "battery_discharge": "battery_discharge_kw",
    "soc": "soc",
    "price": "price_per_kwh",
    "temperature": "temp_c",
    "irradiance": "ghi_wm2",
}
"""The option that names each quantity in a file, and the column that it becomes."""


def _known_unit(unit: str) -> str:
    if (parsed := parse_unit(unit)) is None or parsed.is_in_doubt:
        raise ValueError(
            f"'{unit}' is not a unit that gridcast reads. "
            "Use one such as W, kW, MW, Wh, kWh, MWh, EUR/MWh, ct/kWh, C, F, W/m2 or %."
        )
    return unit


def clock_zone(name: str) -> tzinfo:
    """Return the zone for a name such as Europe/Berlin, in any letter case, or an offset such as +01:00."""
    if offset := re.fullmatch(r"(?:utc|gmt)?\s*([+-])([01]?\d)(?::?([0-5]\d))?", name.strip().lower()):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size)
    return ZoneInfo(zone_name(name))


Names = Annotated[tuple[str, ...], OneOrMore]
UnitName = Annotated[str, AfterValidator(_known_unit)]
ColumnName = Annotated[str, AfterValidator(column_name)]


class Column(Settings):
    """Where one quantity is in a file. A bare header, or a list of headers, is short for `column`."""

    column: Names = Field(min_length=1)
    """The header. Several are added up, and a leading minus sign reverses one."""
    unit: UnitName | None = None
    """Its unit, whatever the header says."""
    counter: bool | None = None
    """Whether it is a cumulative meter reading."""

    @model_validator(mode="before")
    @classmethod
    def _from_headers(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str | list | tuple) else given


class ReadOptions(Settings):
    """How to read a file. Each is needed only where the file leaves doubt, and is then asked for."""

    load: Column | None = None
    """The building's consumption. Without it, load is derived from the flows below."""
    pv: Column | None = None
    """PV generation."""
    wind: Column | None = None
    """Wind generation."""
    other_generation: Column | None = None
    """Generation that the plan does not control, such as a heat-led CHP unit."""
    grid: Column | None = None
    """Grid exchange, positive on import."""
    grid_import: Column | None = None
    """What is drawn from the grid."""
    grid_export: Column | None = None
    """What is fed into the grid."""
    battery: Column | None = None
    """Battery power, positive on discharge."""
    battery_charge: Column | None = None
    """What goes into the battery."""
    battery_discharge: Column | None = None
    """What comes out of the battery."""
    soc: Column | None = None
    """The battery's state of charge."""
    price: Column | None = None
    """The energy price, which becomes `price_per_kwh`."""
    temperature: Column | None = None
    """Outdoor temperature."""
    irradiance: Column | None = None
    """Global horizontal irradiance."""
    columns: dict[str, Column] = Field(default_factory=dict)
    """Further columns under names of your own. A name ending in `_kw` or `_per_kwh` is converted to that."""
    other_columns: bool = True
    """Whether to keep the numeric columns that are none of the above, such as sensors."""
    ignore: Names = ()
    """Headers to leave out."""
    unit: Annotated[tuple[UnitName, ...], OneOrMore] = ()
    """The unit of columns whose header gives none, or one of each kind, as in ["kWh", "EUR/MWh"]."""
    counter: bool | None = None
    """Whether the energy columns are cumulative meter readings."""
    time: Names = ()
    """The header of the time stamps, or those of the date and the time."""
    stamp: Annotated[Literal["start", "end"] | None, AnyCase] = None
    """Which end of its interval a stamp marks. The start, unless the file shows otherwise."""
    clock: str | None = None
    """The zone of stamps that carry no offset, such as "UTC" or "+01:00". By default the site's."""
    day_first: bool | None = None
    """Whether 01/02/2025 is the first of February."""
    step_minutes: Literal[1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30, 60] | None = None
    """The step to bring the file to. By default its own."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    series: Names = ()
    """In a file with a row for each register or device, the header of the column that tells them apart."""
    sheet: str | None = None
    """The sheet of a workbook, or the file within a zip archive."""
    encoding: str | None = None
    """The text encoding, where it is neither Unicode nor Western European."""

    @field_validator("clock")
    @classmethod
    def _check_clock(cls, name: str | None) -> str | None:
        if name is not None:
            clock_zone(name)
        return name

    @property
    def named(self) -> dict[str, Column]:
        """The columns that these options name, by the name that each gets."""
        roles = {name: column for role, name in ROLES.items() if (column := getattr(self, role))}
        return roles | {column_name(name): column for name, column in self.columns.items()}


class Source(ReadOptions):
    """A file and how to read it. A bare path is short for `path`."""

    path: SitePath
    """A CSV, gzip, zip, Excel or Parquet file. With `*` in its name, every file that matches."""


def _as_sources(given: Any) -> Any:
    return [{"path": item} if isinstance(item, str | Path) else item for item in listed(given) or ()]


Sources = Annotated[tuple[Source, ...], BeforeValidator(_as_sources)]


class DataSettings(Settings):
    """The site's files. Each entry is a path, a table of a path and read options, or a list of those."""

    history: Sources = ()
    """What was measured: load, generation, weather, prices and sensors."""
    future: Sources = ()
    """What is known ahead: prices and a weather forecast."""
    known_ahead: Annotated[tuple[ColumnName, ...], OneOrMore] = ()
    """Columns, beside weather and prices, whose values are known before their time, such as bookings."""
    load_includes_battery: bool | None = None
    """Whether the load's meter also counts the battery. By default the history shows it, or gridcast asks."""


class ServiceSettings(Settings):
    """How to reach a web service."""

    api_key_env: str | None = None
    """The environment variable that holds your key for the service."""
    url: str | None = Field(default=None, pattern=r"^https?://[^\s/]+")
    """The address of a server of your own, instead of the public one."""
    cache: SitePath
    """The folder that keeps replies."""
    timeout_seconds: float = Field(default=10, gt=0, le=300)
    """How long one request may take."""
    retries: int = Field(default=2, ge=0, le=8)
    """How often a request is repeated after a time-out, a rate limit or a server fault."""

    def address(self, public: str, path: str) -> str:
        """Return where to ask: the public server, or the one that `url` names, with or without the path."""
        return (self.url or public).rstrip("/").removesuffix(path.rstrip("/")) + path


class WeatherSettings(ServiceSettings):
    """Weather from a service. A request reveals the site's coordinates, so only this table causes one."""

    source: Annotated[Literal["open_meteo"], AnyCase] = "open_meteo"
    """The service. Its free tier is for non-commercial use, and needs no key."""
    cache: SitePath = Field(default=Path("weather-cache"), validate_default=True)
    """The folder that keeps replies."""


_NEEDS = {
    "energy_charts": ("zone",),
    "entsoe": ("zone", "api_key_env"),
    "awattar": ("zone",),
    "octopus": ("tariff_code",),
    "tibber": ("api_key_env",),
}


def _source_name(typed: Any) -> Any:
    return "entsoe" if word(typed) == "entso_e" else word(typed)


class PriceSettings(ServiceSettings):
    """Day-ahead prices from a service. They fill `column` wherever the site's files leave it empty."""

    source: Annotated[
        Literal["energy_charts", "entsoe", "awattar", "octopus", "tibber"], BeforeValidator(_source_name)
    ]
    """The service. ENTSO-E and Tibber need `api_key_env`."""
    zone: str | None = None
    """The bidding zone, such as "DE-LU", "AT" or "NO1", for Energy-Charts, ENTSO-E and aWATTar."""
    tariff_code: str | None = None
    """Octopus' code for your tariff and region, such as "E-1R-AGILE-24-10-01-C"."""
    home: str | None = None
    """The nickname or id of a Tibber home, where the account has several."""
    column: ColumnName = "price_per_kwh"
    """The name under which the tariff finds these prices."""
    exchange_rate: float | None = Field(default=None, gt=0)
    """What one unit of the service's currency is worth in the tariff's, where they differ."""
    cache: SitePath = Field(default=Path("price-cache"), validate_default=True)
    """The folder that keeps replies."""

    @field_validator("zone")
    @classmethod
    def _as_zone_name(cls, typed: str | None) -> str | None:
        """Spell a zone as the markets do: de_lu is DE-LU, no_1 is NO1, and it-north is IT-North."""
        if not (zone := (typed or "").strip().upper()) or zone[:2].isdigit():  # an EIC code
            return zone or None
        zone = re.sub(r"-(?=\d$)", "", re.sub(r"[ _/]", "-", zone))
        zone = re.sub(r"[A-Z]{5,}", lambda name: name[0].title(), zone)
        return "DE-LU" if zone in ("DE", "LU") else zone

    @field_validator("tariff_code")
    @classmethod
    def _check_tariff_code(cls, typed: str | None) -> str | None:
        if typed is not None and not re.fullmatch(r"E-1R-[A-Z0-9-]+-[A-P]", typed.strip().upper()):
            raise ValueError(
                f"'{typed}' is not the code of an Octopus tariff, such as E-1R-AGILE-24-10-01-C."
            )
        return typed and typed.strip().upper()

    @model_validator(mode="after")
    def _suits_the_source(self) -> Self:
        needed = _NEEDS[self.source]
        for key in ("zone", "tariff_code", "api_key_env", "home"):
            if key in needed and not getattr(self, key):
                raise ValueError(f"{self.source} needs {key}. Add it.")
            if getattr(self, key) and key not in needed and (key, self.source) != ("home", "tibber"):
                raise ValueError(f"{self.source} takes no {key}. Remove it.")
        if self.source == "awattar" and self.zone not in ("DE-LU", "AT"):
            raise ValueError(f'awattar has no zone {self.zone}. Use "DE-LU" or "AT".')
        return self
