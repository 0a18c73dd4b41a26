"""What a battery is worth as an investment. Wear is no cash: it shows only as earlier replacements."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from gridcast.life_settings import YEAR_DAYS
from gridcast_scheduler.arrays import Floats

IRR_RANGE = (-0.9, 100.0)


@dataclass(frozen=True)
class Investment:
    """Money paid or saved. The arrays have one value for the end of each day."""

    purchase: float
    savings: Floats
    expenses: Floats
    """Upkeep and replacements."""
    residual: float
    """What the life left in the last battery is worth at the end."""
    grant: float = 0.0
    tax_credit: float = 0.0

    @property
    def credits(self) -> Floats:
        """The tax credit comes at the end of the first year, or of a shorter study."""
        days = len(self.savings)
        return np.asarray(self.tax_credit * (np.arange(1, days + 1) == min(YEAR_DAYS, days)), dtype=float)

    @property
    def cash(self) -> Floats:
        """All that has been received less all that has been paid, undiscounted."""
        return np.cumsum(self.savings + self.credits - self.expenses) + self.grant - self.purchase

    def by_year(self) -> pd.DataFrame:
        """Return each year's amounts and their `net`. Year 0 is the purchase."""
        daily = pd.DataFrame({"saving": self.savings, "expenses": self.expenses, "incentives": self.credits})
        table = daily.groupby(daily.index // YEAR_DAYS + 1).sum()
        table.loc[0, ["purchase", "incentives"]] = self.purchase, self.grant
        table.loc[table.index.max(), "residual"] = self.residual
        table = table.sort_index().fillna(0.0).rename_axis("year")
        received = table["saving"] + table["incentives"] + table["residual"]
        return table.assign(net=received - table["purchase"] - table["expenses"])

    def present(self, amounts: Floats, rate: float) -> float:
        return float(amounts @ (1 + rate) ** (-np.arange(1, len(amounts) + 1) / YEAR_DAYS))

    def present_cost(self, rate: float) -> float:
        residual: float = self.residual / (1 + rate) ** (len(self.savings) / YEAR_DAYS)
        return self.purchase - self.grant + self.present(self.expenses - self.credits, rate) - residual

    def npv(self, rate: float) -> float:
        return self.present(self.savings, rate) - self.present_cost(rate)

    def annual_value(self, rate: float) -> float:
        """Return the steady yearly amount that has the same present value."""
        return self.npv(rate) / self.present(np.full(len(self.savings), 1 / YEAR_DAYS), rate)

    def irr(self) -> float | None:
        """Return the rate at which the present value is zero, if there is one."""
        lowest, highest = IRR_RANGE
        if not self.npv(lowest) > 0 > self.npv(highest):
            return None
        return float(brentq(self.npv, lowest, highest))

    def payback_years(self) -> float | None:
        """Return when the undiscounted savings first cover all that has been paid until then."""
        ahead = self.cash >= 0
        return float(ahead.argmax() + 1) / YEAR_DAYS if ahead.any() else None

    def cost_per_kwh(self, discharged_kwh: Floats, rate: float) -> float | None:
        """Return the levelised cost of the battery for each kWh delivered, without the energy's price."""
        delivered_kwh = self.present(discharged_kwh, rate)
        return self.present_cost(rate) / delivered_kwh if delivered_kwh > 0 else None
