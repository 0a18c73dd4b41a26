"""The site file's `[life]` table."""

from typing import Annotated

from pydantic import AfterValidator, Field

from gridcast_core.settings import OneOrMore, Settings
from gridcast_scheduler.ageing.cells import known_name

YEAR_DAYS = 365
CellName = Annotated[str, AfterValidator(known_name)]
MOST_QUOTES = 50


class Quote(Settings):
    """A battery that `gridcast size` tries. In all else it is like the site file's."""

    name: str = "Quote"
    """Shown in the report."""
    capacity_kwh: float = Field(gt=0, le=1e8)
    """Its nameplate energy."""
    power_kw: float = Field(gt=0, le=1e8)
    """Its inverter's rating."""
    cost: float | None = Field(default=None, ge=0)
    """Its whole price, installed and before incentives. By default from the site file's prices."""
    cell: CellName | None = None
    """Its cell model, if that is another."""


class LifeSettings(Settings):
    """What `gridcast life` and `gridcast size` assume. Money is in today's prices."""

    years: float = Field(default=15, gt=0, le=50)
    """The length of the study."""
    discount_rate: float = Field(default=0.06, ge=0, lt=1)
    """The real yearly rate at which later money is discounted: 0.06 is 6%."""
    replace_at_health: float = Field(default=0.8, ge=0.5, lt=1)
    """A battery is replaced once it is down to this share of its nameplate capacity."""
    service_life_years: float = Field(default=15, ge=1, le=100)
    """Cells and inverter are replaced at this age at the latest, and are worth nothing by then."""
    installation_cost: float = Field(default=0, ge=0)
    """Paid once, on top of the batteries' own prices, whatever their size."""
    upkeep_per_kwh_year: float = Field(default=0, ge=0)
    """Maintenance and insurance, a year, for each kWh of capacity."""
    cell_cost_per_kwh: dict[CellName, Annotated[float, Field(ge=0)]] = Field(default={})
    """The prices of other cells that a study tries, as `{ nmc_50ah = 340 }`."""
    tariff_escalation: float = Field(default=0, ge=-0.2, le=0.2)
    """How much faster than inflation the tariff rises each year: 0.02 is 2%."""
    battery_price_decline: float = Field(default=0, ge=-0.2, le=0.3)
    """The share by which replacements get cheaper each year."""
    grant: float = Field(default=0, ge=0)
    """An amount received at the purchase, up to its price."""
    tax_credit: float = Field(default=0, ge=0, lt=1)
    """The share of the purchase, less the grant, that comes back after a year: 0.3 is 30%."""
    quote: Annotated[tuple[Quote, ...], OneOrMore] = Field(default=(), max_length=MOST_QUOTES)
    """Batteries on offer, for `gridcast size`."""
    warranty_years: float = Field(default=10, gt=0)
    """The warranty's term."""
    warranty_cycles: float = Field(default=6000, gt=0)
    """The full cycles at which the warranty ends."""
    warranty_health: float = Field(default=0.8, gt=0, lt=1)
    """The share of the capacity that the warranty promises."""
    history_years: int = Field(default=3, ge=1, le=50)
    """At most this many of the history's latest years are repeated."""
    plan_every_day: bool = False
    """Plan all of a life's days, which takes four to seven times as long, and project none."""
    retrain_days: float = Field(default=183, ge=1)
    """The forecasts are retrained this often, and sooner while the history is short."""

    @property
    def days(self) -> int:
        return max(round(self.years * YEAR_DAYS), 1)

    @property
    def service_days(self) -> int:
        return round(self.service_life_years * YEAR_DAYS)
