"""Demand charges laid on steps: the peaks that the meter records, and the fees that are billed on them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gridcast_core.days import step_of
from gridcast_scheduler.tariff.demand import Demand
from gridcast_scheduler.tariff.fee_curve import FeeCurve
from gridcast_scheduler.tariff.hours import DAY_SECONDS, Slots
from gridcast_scheduler.tariff.periods import BillingPeriod, billing_periods, equal_runs

Peaks = dict[str, dict[str, float]]
"""The highest metered import so far in kW, by the demand charge's name and then by month ("2023-08").
A yearly charge keeps them by year ("2023"), and one on the mean of daily peaks by day ("2023-08-14")."""
KnownPeaks = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class DemandFee:
    """What one demand charge bills for one month or year."""

    name: str
    period: BillingPeriod
    curve: FeeCurve
    highest_days: int
    minimum_kw: float
    ratchet: float
    ratchet_periods: tuple[str, ...]
    days_left: float
    """How much of the period lies after the last step."""

    @cached_property
    def keys(self) -> list[str]:
        return self.period.keys(self.highest_days)

    def has_begun(self, peaks: KnownPeaks) -> bool:
        return not peaks.get(self.name, {}).keys().isdisjoint(self.keys)

    def highest_kw(self, peaks: KnownPeaks, without: Collection[str] = ()) -> list[float]:
        """Return the `highest_days` highest of its peaks on record, falling, with zeros for those to come."""
        recorded = peaks.get(self.name, {})
        found = [recorded[key] for key in self.keys if key in recorded and key not in without]
        return sorted([*found, *[0.0] * self.highest_days], reverse=True)[: self.highest_days]

    def billed_kw(self, peaks: KnownPeaks) -> float:
        """Return the demand that is billed whatever follows: by the peaks so far, ratchet or minimum."""
        recorded = peaks.get(self.name, {})
        ratcheted = (self.ratchet * recorded.get(period, 0.0) for period in self.ratchet_periods)
        return max(sum(self.highest_kw(peaks)) / self.highest_days, self.minimum_kw, *ratcheted)

    def share_of(self, charge: "DemandCharge") -> float:
        """Return the share of a metered peak below which this fee's billed demand cannot fall."""
        if charge.name != self.name or self.highest_days > 1:
            return 0.0
        return 1.0 if charge.period in self.keys else self.ratchet * (charge.period in self.ratchet_periods)


@dataclass(frozen=True)
class DemandCharge:
    """One peak that a demand charge meters: a month's, a year's, or a day's if it bills a mean of days.

    The meter averages import over windows. Entry `k` of the three arrays says that step `step[k]`
    makes up the share `weight[k]` of window `window[k]`.
    """

    fee: DemandFee
    period: str
    steps: int
    window: NDArray[np.int64]
    step: NDArray[np.int64]
    weight: NDArray[np.float64]

    @property
    def name(self) -> str:
        return self.fee.name

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.period

    @cached_property
    def covers(self) -> NDArray[np.bool_]:
        """Whether each step counts towards this peak."""
        return np.asarray(np.bincount(self.step, minlength=self.steps) > 0)

    def windows(self) -> list[list[tuple[int, float]]]:
        """Return each metering window as its steps and their weights."""
        windows: list[list[tuple[int, float]]] = [[] for _ in range(self.window[-1] + 1)]
        for window, step, weight in zip(self.window, self.step.tolist(), self.weight.tolist(), strict=True):
            windows[window].append((step, weight))
        return windows

    def peak_kw(self, grid_kw: ArrayLike) -> float:
        """Return the highest metered import. Windows with a missing reading are passed over."""
        import_kw = np.maximum(np.asarray(grid_kw, dtype=float)[self.step], 0)
        return float(np.fmax.reduce(np.bincount(self.window, self.weight * import_kw), initial=0.0))

    def recorded_kw(self, peaks: KnownPeaks) -> float:
        return peaks.get(self.name, {}).get(self.period, 0.0)

    def floor_kw(self, peaks: KnownPeaks) -> float:
        """Return the level up to which this peak adds nothing to its fee, whatever the later days bring."""
        if self.fee.highest_days > 1:
            return max(self.recorded_kw(peaks), self.fee.highest_kw(peaks)[-1])
        return self.fee.curve.flat_until(self.fee.billed_kw(peaks))


def demand_charges(
    entries: Sequence[Demand], index: pd.DatetimeIndex, slots: Slots, meter: pd.Timedelta, billing_day: int
) -> Iterator[DemandCharge]:
    """Yield each peak that some step counts towards, a name at a time."""
    steps = windows = np.repeat(np.arange(len(index)), slots.wall.shape[1])
    if meter > step_of(index):
        # Counted in real time from the local clock's first reading, so a repeated hour has its own windows.
        windows = (slots.wall[0, 0] + slots.seconds * np.arange(steps.size)) // round(meter.total_seconds())
    for name in dict.fromkeys(entry.label for entry in entries):
        named = [entry for entry in entries if entry.label == name]
        held = np.array([entry.holds(slots).ravel() for entry in named])
        for period, run in billing_periods(slots, named[0].period_months, billing_day, named[0].year_begins):
            counted = run.start + np.flatnonzero(held[:, run].any(axis=0))
            if not counted.size:
                continue
            fee = _fee(named, held[:, run].sum(axis=1), period, period.days_after(slots))
            for key, own in _by_day(counted, slots) if fee.highest_days > 1 else [(period.name, counted)]:
                yield DemandCharge(fee, key, len(index), *_weights(windows[own], steps[own]))


def _fee(
    named: Sequence[Demand], counts: NDArray[np.int64], period: BillingPeriod, days_left: float
) -> DemandFee:
    """Where a season changes within a billing month, each price holds for its share of the counted time."""
    holding = [(entry, int(count)) for entry, count in zip(named, counts, strict=True) if count]
    entry, curves = holding[0][0], [(entry.curve, count / int(counts.sum())) for entry, count in holding]
    seasonal = any(curve != entry.curve for curve, _ in curves)
    earlier = [period.shifted(-back) for back in range(entry.ratchet_months, 0, -1) if entry.ratchet]
    return DemandFee(
        entry.label,
        period,
        FeeCurve.weighted_sum(curves) if seasonal else entry.curve,
        entry.highest_days,
        entry.minimum_kw,
        entry.ratchet,
        tuple(month.name for month in earlier if month.first_month % 12 + 1 in entry.ratchet_set_in),
        days_left,
    )


def _by_day(counted: NDArray[np.int64], slots: Slots) -> list[tuple[str, NDArray[np.int64]]]:
    days = slots.wall.ravel()[counted] // DAY_SECONDS
    return [(str(np.datetime64(day, "D")), counted[run]) for day, run in equal_runs(days)]


def _weights(
    windows: NDArray[np.int64], steps: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Join the slots of one window and step. A window that is cut short is averaged over what there is."""
    opens = np.r_[True, windows[1:] != windows[:-1]]
    firsts = np.flatnonzero(opens | np.r_[True, steps[1:] != steps[:-1]])
    number = np.cumsum(opens) - 1
    weight = np.diff(firsts, append=len(steps)) / np.bincount(number)[number[firsts]]
    return number[firsts], steps[firsts], weight
