"""What a horizon's peaks add to the months after it, where a ratchet bills a share of them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.rates import DemandCharge, Peaks, Rates
from gridcast_scheduler.tariff.settings import Tariff


@dataclass(frozen=True)
class Ratchets:
    """The demand charges of later months that look back to the horizon."""

    per_kw: Floats
    floor_kw: Floats
    """What each is likely to bill whatever the horizon does."""
    shares: Floats
    """The share that each bills of each of the horizon's peaks, as [later charge, charge]."""

    def cost(self, peaks_kw: ArrayLike) -> Floats:
        """Return what the later months pay, given the horizon's metered peaks as [..., charge]."""
        ratcheted_kw = (np.asarray(peaks_kw)[..., None, :] * self.shares).max(axis=-1, initial=0)
        return np.asarray(np.maximum(ratcheted_kw, self.floor_kw) @ self.per_kw)

    @property
    def free_kw(self) -> Floats:
        """For each of the horizon's charges, the highest peak that binds no later month."""
        binds_kw = np.full(self.shares.shape, np.inf)
        np.divide(self.floor_kw[:, None], self.shares, out=binds_kw, where=self.shares > 0)
        return np.asarray(binds_kw.min(axis=0, initial=np.inf))


def ratchets_after(tariff: Tariff, rates: Rates, peaks: Peaks, mean_kw: float) -> Ratchets:
    """A later month peaks as it did a year before, or else as the median month on record, or at `mean_kw`."""
    charges = rates.demand
    last = max((charge.period for charge in charges), default="")
    later = _charges_after(tariff, last) if last else ()
    later = [month for month in later if any(month.ratchet_on(charge) for charge in charges)]

    def floor_kw(month: DemandCharge) -> float:
        recorded = {period: peak_kw for period, peak_kw in peaks.get(month.name, {}).items() if peak_kw}
        usual_kw = float(np.median([*recorded.values()] or mean_kw))
        year_before = str(np.datetime64(month.period) - np.timedelta64(12, "M"))
        return max(recorded.get(year_before, usual_kw), month.floor_kw(peaks))

    shares = [[month.ratchet_on(charge) for charge in charges] for month in later]
    return Ratchets(
        np.array([month.price_per_kw for month in later]),
        np.array([floor_kw(month) for month in later]),
        np.reshape(shares, (len(later), len(charges))),
    )


@lru_cache(maxsize=16)
def _charges_after(tariff: Tariff, period: str) -> Sequence[DemandCharge]:
    """Return the charges of as many months after a billing month as any ratchet looks back."""
    reaches = [entry.ratchet_months for entry in tariff.demand if entry.ratchet]
    months = max([*reaches, tariff.demand_ratchet_months if tariff.demand_ratchet else 0])
    if not months:
        return ()
    start = pd.Timestamp(period, tz="UTC") + pd.DateOffset(months=1, day=tariff.billing_day)
    end = start + pd.DateOffset(months=months)
    return tariff.demand_charges(pd.date_range(start, end, freq="h", inclusive="left"))
