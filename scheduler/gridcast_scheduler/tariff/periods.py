"""Billing months and years, and the names under which their peaks are kept."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridcast_scheduler.tariff.hours import DAY_SECONDS, Slots

EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class BillingPeriod:
    """A billing month, or the twelve of a billing year."""

    first_month: int
    """Counted from January 1970."""
    months: int
    billing_day: int

    @classmethod
    def around(cls, day: date, months: int, billing_day: int, year_begins: int = 1) -> "BillingPeriod":
        month = 12 * (day.year - EPOCH.year) + day.month - 1 - (day.day < billing_day)
        return cls(month - (month - year_begins + 1) % months, months, billing_day)

    @property
    def name(self) -> str:
        """As `2025-06` for the month that begins in June, or `2025` for the year that begins in it."""
        return self.first_day.isoformat()[: len("2025-06" if self.months == 1 else "2025")]

    @property
    def first_day(self) -> date:
        years, month = divmod(self.first_month, 12)
        return date(EPOCH.year + years, month + 1, self.billing_day)

    @property
    def end_day(self) -> date:
        """The first day after it."""
        return self.shifted(self.months).first_day

    @property
    def days(self) -> int:
        return (self.end_day - self.first_day).days

    def keys(self, highest_days: int) -> list[str]:
        """Return the names of its peaks: its own, or its days' where a mean of daily peaks is billed."""
        if highest_days > 1:
            return [str(self.first_day + timedelta(day)) for day in range(self.days)]
        return [self.name]

    def holds(self, month: "BillingPeriod") -> bool:
        return 0 <= month.first_month - self.first_month < self.months

    def shifted(self, months: int) -> "BillingPeriod":
        return BillingPeriod(self.first_month + months, self.months, self.billing_day)

    def days_after(self, slots: Slots) -> float:
        """Return how much of the period lies after the last slot."""
        end_seconds = (self.end_day - EPOCH).days * DAY_SECONDS
        return max(0, end_seconds - int(slots.wall[-1, -1]) - slots.seconds) / DAY_SECONDS


class MonthRun(NamedTuple):
    """The steps that begin in one billing month."""

    period: BillingPeriod
    steps: slice
    share: float
    """How much of the month they make up."""
    fixed: float
    """Their standing charges."""


def month_runs(slots: Slots, billing_day: int, per_month: float, per_day: float) -> Iterator[MonthRun]:
    """Split the steps by billing month, and share out the standing charges over their time."""
    step_seconds = slots.wall.shape[1] * slots.seconds
    for month, steps in equal_runs(slots.months(billing_day)[:, 0]):
        period = BillingPeriod(month, 1, billing_day)
        days = (steps.stop - steps.start) * step_seconds / DAY_SECONDS
        # Measured on the local clock, a month with a change of clock is whole too.
        clock_seconds = int(slots.wall[steps.stop - 1, 0] - slots.wall[steps.start, 0]) + step_seconds
        share = clock_seconds / DAY_SECONDS / period.days
        yield MonthRun(period, steps, share, days * (per_month / period.days + per_day))


def billing_periods(
    slots: Slots, months: int, billing_day: int, year_begins: int
) -> Iterator[tuple[BillingPeriod, slice]]:
    """Yield each period that the slots touch, with its run of them, counted through all steps."""
    month = slots.months(billing_day).ravel()
    for first_month, run in equal_runs(month - (month - year_begins + 1) % months):
        yield BillingPeriod(first_month, months, billing_day), run


def equal_runs(numbers: NDArray[np.int64]) -> Iterator[tuple[int, slice]]:
    """Yield each day's or month's number with its run. An hour repeated over midnight joins the later."""
    rising = np.maximum.accumulate(numbers)
    starts = (np.flatnonzero(rising[1:] != rising[:-1]) + 1).tolist()
    for start, end in pairwise([0, *starts, len(rising)]):
        yield int(rising[start]), slice(start, end)
