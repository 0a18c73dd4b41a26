"""Settings for the import itself: a band to stay in, demand-response windows, and a price on carbon."""

from typing import Self

from pydantic import Field, model_validator

from gridcast_core.settings import Settings
from gridcast_scheduler.assets.outage import GridEvent
from gridcast_scheduler.tariff.settings import NumberOrColumn


class ImportBand(Settings):
    """Flattens the load: import above the band is shaved, and valleys below it are filled."""

    min_kw: float | None = None
    """The bottom of the band."""
    max_kw: float | None = Field(default=None, ge=0)
    """Its top."""
    cost_per_kwh: float | None = Field(default=None, ge=0)
    """What the plan may spend to keep a kWh inside. By default five times the mean import price."""

    @model_validator(mode="after")
    def _is_a_band(self) -> Self:
        if self.min_kw is None and self.max_kw is None:
            raise ValueError("it has neither min_kw nor max_kw. Add one or both.")
        if self.min_kw is not None and self.max_kw is not None and self.min_kw > self.max_kw:
            raise ValueError(f"min_kw is {self.min_kw:g}, above max_kw ({self.max_kw:g}). Lower it.")
        return self


class DemandResponse(GridEvent):
    cap_kw: float | None = Field(default=None, ge=0)
    """The most to import during the window."""
    penalty_per_kwh: float | None = Field(default=None, ge=0)
    """What a kWh above the cap costs. By default the cap is passed only where the limits force it."""
    reward_per_kwh: float | None = Field(default=None, ge=0)
    """What each kWh of import below the baseline earns."""
    baseline_kw: NumberOrColumn | None = None
    """The agreed baseline: a number or a column. By default the load less the site's own generation."""

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if self.cap_kw is None and self.reward_per_kwh is None:
            raise ValueError("it has neither cap_kw nor reward_per_kwh. Add one or both.")
        if self.cap_kw is None and self.penalty_per_kwh is not None:
            raise ValueError("penalty_per_kwh needs cap_kw. Add it.")
        if self.reward_per_kwh is None and self.baseline_kw is not None:
            raise ValueError("baseline_kw needs reward_per_kwh. Add it.")
        return self


class Carbon(Settings):
    price_per_kg: float = Field(ge=0)
    """What a kg of CO2 is worth to you, in the tariff's currency."""
    grid_kg_per_kwh: NumberOrColumn
    """The emissions of imported energy: a number or a column. Export earns no credit."""
