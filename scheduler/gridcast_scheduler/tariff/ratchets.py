"""What a horizon's peaks add to the months after it, where a ratchet bills a share of them again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.demand import MOST_RATCHET_MONTHS
from gridcast_scheduler.tariff.fee_curve import FeeCurve
from gridcast_scheduler.tariff.peaks import DemandFee, Peaks
from gridcast_scheduler.tariff.periods import BillingPeriod
from gridcast_scheduler.tariff.rates import Rates
from gridcast_scheduler.tariff.settings import Tariff


@dataclass(frozen=True)
class Ratchets:
    """The demand charges of later months that look back to the horizon."""

    curves: Sequence[FeeCurve]
    floor_kw: Floats
    """What each is likely to bill whatever the horizon does."""
    shares: Floats
    """The share that each bills of each of the horizon's peaks, as [later charge, charge]."""

    def cost(self, peaks_kw: ArrayLike) -> Floats:
        """Return what the later months pay, given the horizon's metered peaks as [..., charge]."""
        ratcheted_kw = (np.asarray(peaks_kw)[..., None, :] * self.shares).max(axis=-1, initial=0)
        billed_kw = np.maximum(ratcheted_kw, self.floor_kw)
        months = (curve(billed_kw[..., month]) for month, curve in enumerate(self.curves))
        return sum(months, np.zeros(billed_kw.shape[:-1]))

    @property
    def free_kw(self) -> Floats:
        """For each of the horizon's charges, the highest peak that binds no later month."""
        binds_kw = np.full(self.shares.shape, np.inf)
        np.divide(self.floor_kw[:, None], self.shares, out=binds_kw, where=self.shares > 0)
        return np.asarray(binds_kw.min(axis=0, initial=np.inf))


def ratchets_after(tariff: Tariff, rates: Rates, peaks: Peaks, mean_kw: float) -> Ratchets:
    """A later month peaks as it did a year before, or else as the median month on record, or at `mean_kw`."""
    charges = rates.demand
    later = _fees_after(tariff, rates.months[-1].period) if charges else ()
    later = [month for month in later if any(month.share_of(charge) for charge in charges)]

    def floor_kw(month: DemandFee) -> float:
        recorded = {period: peak_kw for period, peak_kw in peaks.get(month.name, {}).items() if peak_kw}
        usual_kw = float(np.median([*recorded.values()] or mean_kw))
        return max(recorded.get(month.period.shifted(-12).name, usual_kw), month.billed_kw(peaks))

    shares = [[month.share_of(charge) for charge in charges] for month in later]
    return Ratchets(
        [month.curve for month in later],
        np.array([floor_kw(month) for month in later]),
        np.reshape(shares, (len(later), len(charges))),
    )


@lru_cache(maxsize=16)
def _fees_after(tariff: Tariff, month: BillingPeriod) -> Sequence[DemandFee]:
    """Return the ratcheted fees of as many months after a billing month as any ratchet looks back."""
    reaches = [entry.ratchet_months for entry in tariff.demand if entry.ratchet]
    months = max([*reaches, tariff.demand_ratchet_months if tariff.demand_ratchet else 0])
    if not months:
        return ()
    hours = pd.date_range(month.end_day, month.shifted(months).end_day, freq="h", inclusive="left", tz="UTC")
    return [charge.fee for charge in tariff.demand_charges(hours) if charge.fee.ratchet]


def moved_back(peaks: Peaks, months: int) -> Peaks:
    """Return the peaks that a ratchet can look back to, as if each had come some months earlier."""
    moved: Peaks = {}
    for name, periods in peaks.items():
        monthly = sorted(period for period in periods if len(period) == len("2025-06"))[-MOST_RATCHET_MONTHS:]
        moved[name] = {str(pd.Period(month, "M") - months): periods[month] for month in monthly}
    return moved
