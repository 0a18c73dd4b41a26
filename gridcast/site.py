"""The site file: a microgrid, its place, its data and how to forecast it."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from gridcast.forecast.settings import WEEKDAYS, ForecastSettings
from gridcast.life_settings import LifeSettings
from gridcast.service_settings import ServeSettings
from gridcast_core.errors import UserError
from gridcast_core.files import read_toml
from gridcast_core.names import column_name
from gridcast_core.settings import OneOrMore
from gridcast_core.workdays import WorkCalendar
from gridcast_datasets.currencies import PER_EURO, currency_code
from gridcast_datasets.settings import DataSettings, PriceSettings, WeatherSettings
from gridcast_scheduler.assets.base import Load
from gridcast_scheduler.assets.renewables import Pv
from gridcast_scheduler.microgrid import Microgrid

FORMAT_VERSION = 1
MOST_EUROS_PER_KWH = 1.5
"""No fee or fixed price beside a day-ahead tariff comes near this."""
FLOWS = ("load_kw", "pv_kw", "wind_kw", "other_generation_kw")
"""The columns that a plan forecasts."""


class PvArray(Pv):
    """The PV array. Its size and direction are needed only while it has no history."""

    size_kwp: float | None = Field(default=None, gt=0)
    """The modules' rated power."""
    tilt_deg: float = Field(default=30, ge=0, le=90)
    """The modules' angle from the horizontal."""
    azimuth_deg: float | None = Field(default=None, ge=0, le=360)
    """The way they face: east is 90, south 180 and west 270. By default towards the equator."""


class Site(Microgrid):
    """Everything in a site file. `load_site` reads one, and `Site.parse` takes a dictionary."""

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    """The version of the site file's format."""
    name: str = "Site"
    """Shown in reports."""
    latitude: float | None = Field(default=None, ge=-90, le=90)
    """Degrees north."""
    longitude: float | None = Field(default=None, ge=-180, le=180)
    """Degrees east."""
    data: DataSettings = DataSettings()
    """The site's files."""
    weather: WeatherSettings | None = None
    """Fetch weather from a service."""
    prices: Annotated[tuple[PriceSettings, ...], OneOrMore] = ()
    """Fetch day-ahead prices from a service. Write `[[prices]]` for several, as for import and export."""
    forecast: ForecastSettings = Field(default={}, validate_default=True)
    """How to forecast, and where to keep models."""
    life: LifeSettings = LifeSettings()
    """The money behind a battery-life study."""
    pv: PvArray = PvArray()
    """The PV array."""
    service: ServeSettings = ServeSettings()
    """How `gridcast serve` runs the site."""
    _file: Path | None = None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"format_version {self.format_version} is from a newer gridcast. Upgrade it.")
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("latitude and longitude go together. Give both.")
        for needs_place, name in ((self.weather, "[weather]"), (self.pv.size_kwp, "pv.size_kwp")):
            if needs_place and self.latitude is None:
                raise ValueError(f"{name} needs the site's place. Add latitude and longitude at the top.")
        if measured := set(self.data.known_ahead) & {*FLOWS, "grid_kw", "import_kw", "export_kw", "soc"}:
            raise ValueError(
                f"data.known_ahead lists {min(measured)}, which is measured and never known ahead. "
                "Remove it. To plan on a load that you know, use `gridcast schedule`."
            )
        return self

    @model_validator(mode="after")
    def _tariff_suits_fetched_prices(self) -> Self:
        columns, tariff = [feed.column for feed in self.prices], self.tariff
        if not columns:
            return self
        if len(set(columns)) < len(columns):
            raise ValueError("two [[prices]] tables fill the same column. Give each its own `column`.")
        unused = [name for name in columns if not tariff or name not in map(column_name, tariff.columns)]
        if unused or not tariff:
            raise ValueError(
                f'[prices] is fetched but not used. Set import_price = "{unused[0]}" under [tariff].'
            )
        if not tariff.currency:
            raise ValueError('[prices] is checked against tariff.currency. Set it, as in currency = "EUR".')
        a_euro = PER_EURO.get(currency_code(tariff.currency), float("inf"))
        for key in ("import_adder_per_kwh", "export_adder_per_kwh", "import_price", "export_price"):
            for amount in (getattr(part, key, None) for part in (tariff, *tariff.period)):
                if isinstance(amount, float) and abs(amount) > MOST_EUROS_PER_KWH * a_euro:
                    raise ValueError(
                        f"tariff.{key} is {amount:g}, which looks like cents or a price per MWh. "
                        f"Fetched prices are in {tariff.currency} per kWh, so give it in that unit."
                    )
        return self

    @property
    def calendar(self) -> WorkCalendar:
        days_off = self.forecast.days_off
        return WorkCalendar(
            self.country,
            None if days_off is None else tuple(map(WEEKDAYS.index, days_off)),
            tuple((closure.start, closure.end) for closure in self.forecast.closures),
        )

    @classmethod
    def parse(cls, content: Any, source: Path | str) -> Self:
        site = super().parse(content, source)
        site._file = source.resolve() if isinstance(source, Path) else None
        return site

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def input_files(self) -> tuple[Path, ...]:
        """The files that no output may replace."""
        data = (source.path for source in (*self.data.history, *self.data.future))
        return (self._file, *data) if self._file else tuple(data)

    @property
    def sub_meters(self) -> tuple[str, ...]:
        """The history's columns that hold a managed device's own power."""
        return tuple(load.metered_as for load in self.assets if isinstance(load, Load) and load.metered_as)


def load_site(path: Path | str) -> Site:
    """Read a site file. The paths in it are relative to the file."""
    path = Path(path)
    site = Site.parse(read_toml(path), path)
    if "folder" in site.forecast.model_fields_set:
        return site
    # Site files that share a folder must not replace each other's models.
    forecast = site.forecast.model_copy(update={"folder": site.forecast.folder / path.stem})
    return site.model_copy(update={"forecast": forecast})


def as_site(given: Site | Path | str) -> Site:
    """Take a site, or the path of its file."""
    if not isinstance(given, Site | Path | str):
        raise UserError(
            f"`site` is a {type(given).__name__}. Give the path of a site file, or a Site, "
            "which Site.parse makes from a dictionary."
        )
    return given if isinstance(given, Site) else load_site(given)
