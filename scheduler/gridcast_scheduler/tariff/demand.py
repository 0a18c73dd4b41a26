"""Demand charges: their settings, and the meter's windows in each billing month."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from gridcast_core.days import step_of
from gridcast_scheduler.tariff.hours import DAY_SECONDS, Hours, MonthNumbers, Slots
from gridcast_scheduler.tariff.rates import DemandCharge


class Demand(Hours):
    """A charge on each billing month's highest import within some hours."""

    name: Annotated[str, Field(min_length=1)] | None = None
    """Names the peak in the state file. Entries with one name share one peak, and so can add up hours."""
    charge_per_kw: float = Field(ge=0)
    """The price of each kW of that peak."""
    ratchet: float = Field(default=0, ge=0, le=1)
    """Billed demand is at least this share of the highest peak of the months before."""
    ratchet_months: int = Field(default=11, ge=1, le=60)
    """How many months the ratchet looks back."""
    ratchet_set_in: MonthNumbers = tuple(range(1, 13))
    """The months whose peaks count for the ratchet."""

    @property
    def label(self) -> str:
        """The name, or else one made of the hours, so that reordering the site file moves no peak."""
        days = "" if len(self.days) == 7 else "_".join(self.days) + "_"
        whole_day = self.start == "00:00" and self.end in ("00:00", "24:00")
        return self.name or days + ("all_hours" if whole_day else f"{self.start}-{self.end}")


def period_name(month: int) -> str:
    """Name a billing month, numbered from January 1970, by the month in which it begins."""
    return f"{1970 + month // 12}-{month % 12 + 1:02}"


def month_seconds(month: int | NDArray[np.int64], billing_day: int) -> NDArray[np.int64]:
    """Return the local clock at the start of billing months, in seconds since 1970."""
    starts = np.asarray(month).astype("datetime64[M]").astype("datetime64[s]").astype(np.int64)
    return starts + (billing_day - 1) * DAY_SECONDS


def demand_charges(
    entries: Sequence[Demand], index: pd.DatetimeIndex, slots: Slots, meter: pd.Timedelta, billing_day: int
) -> Iterator[DemandCharge]:
    """Yield a charge for each name and each billing month in which some step counts towards it."""
    if not entries:
        return
    steps = np.broadcast_to(np.arange(len(index))[:, None], slots.wall.shape)
    windows = steps
    if meter > step_of(index):
        # Counted in real time from the local clock's first reading, so a repeated hour has its own windows.
        elapsed = slots.wall[0, 0] + slots.seconds * np.arange(steps.size).reshape(steps.shape)
        windows = elapsed // round(meter.total_seconds())
    months = slots.months(billing_day)
    held = [(entry, entry.holds(slots)) for entry in entries]
    for month in range(months[0, 0], months[-1, -1] + 1):
        in_month = months == month
        begins, ends = month_seconds(np.array([month, month + 1]), billing_day)
        share_left = max(0, ends - slots.wall[-1, -1] - slots.seconds) / (ends - begins)
        for name in dict.fromkeys(entry.label for entry in entries):
            parts = [(entry, hours & in_month) for entry, hours in held if entry.label == name]
            counted = np.any([hours for _, hours in parts], axis=0)
            if not counted.any():
                continue
            # Where a season changes within a billing month, each price holds for its share of the time.
            price = np.average([e.charge_per_kw for e, _ in parts], weights=[h.sum() for _, h in parts])
            entry = next(entry for entry, hours in parts if hours.any())
            earlier = range(month - entry.ratchet_months, month) if entry.ratchet else ()
            yield DemandCharge(
                name,
                period_name(month),
                float(price),
                *_weights(windows[counted], steps[counted]),
                covers=np.asarray(counted.any(axis=1)),
                ratchet=entry.ratchet,
                ratchet_periods=tuple(period_name(m) for m in earlier if m % 12 + 1 in entry.ratchet_set_in),
                share_left=float(share_left),
            )


def _weights(
    windows: NDArray[np.int64], steps: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Join the slots of one window and step. A window that is cut short is averaged over what there is."""
    opens = np.r_[True, windows[1:] != windows[:-1]]
    firsts = np.flatnonzero(opens | np.r_[True, steps[1:] != steps[:-1]])
    number = np.cumsum(opens) - 1
    weight = np.diff(firsts, append=len(steps)) / np.bincount(number)[number[firsts]]
    return number[firsts], steps[firsts], weight
