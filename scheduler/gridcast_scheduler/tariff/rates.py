"""A tariff laid on a grid of steps, as arrays that the optimizer and the bill both read."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.energy_tiers import TierRates
from gridcast_scheduler.tariff.peaks import DemandCharge, DemandFee
from gridcast_scheduler.tariff.periods import MonthRun


@dataclass(frozen=True)
class Rates:
    """Prices a kWh for each step, adders and factors included, and the demand charges in order of time."""

    index: pd.DatetimeIndex
    hours: float
    import_price: Floats
    export_price: Floats
    demand: tuple[DemandCharge, ...]
    fixed: float
    """The standing charges, in proportion to the time that the steps cover."""
    months: tuple[MonthRun, ...]
    surplus_price: Floats | None = None
    """Under net metering, what a year's net export earns in place of the import price."""
    tiers: TierRates | None = None
    minimum_per_month: float = 0.0
    minimum_per_year: float = 0.0

    @cached_property
    def fees(self) -> dict[DemandFee, list[int]]:
        """Each fee that is billed, with the places in `demand` of its peaks."""
        fees: dict[DemandFee, list[int]] = {}
        for place, charge in enumerate(self.demand):
            fees.setdefault(charge.fee, []).append(place)
        return fees
