"""The site file's `[life]` table."""

from pydantic import Field

from gridcast_core.settings import Settings


class LifeSettings(Settings):
    """What `gridcast life` assumes. Money is in today's prices."""

    years: float = Field(default=15, gt=0, le=50)
    """The length of the study."""
    discount_rate: float = Field(default=0.06, ge=0, lt=1)
    """The real yearly rate at which later money is discounted: 0.06 is 6%."""
    replace_at_health: float = Field(default=0.8, ge=0.5, lt=1)
    """A battery is replaced once it is down to this share of its nameplate capacity."""
    installation_cost: float = Field(default=0, ge=0)
    """Paid once, on top of the batteries' `replacement_cost_per_kwh`, whatever their size."""
    upkeep_per_kwh_year: float = Field(default=0, ge=0)
    """Maintenance and insurance, a year, for each kWh of capacity."""
    warranty_years: float = Field(default=10, gt=0)
    """The warranty's term."""
    warranty_cycles: float = Field(default=6000, gt=0)
    """The full cycles at which the warranty ends."""
    warranty_health: float = Field(default=0.8, gt=0, lt=1)
    """The share of the capacity that the warranty promises."""
    history_years: int = Field(default=3, ge=1, le=50)
    """At most this many of the history's latest years are repeated."""
    retrain_days: float = Field(default=183, ge=1)
    """The forecasts are retrained this often, and sooner while the history is short."""
