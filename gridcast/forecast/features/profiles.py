"""Summaries of the past that can only be read as they stood at an issue time.

A series is folded into a table of local days by clock slots and smoothed down the days. A `CausalView`
then picks, for each step, the latest row that was complete at its issue time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use
from numpy.lib.stride_tricks import sliding_window_view

from gridcast.forecast.arrays import Array, Flags, Rows

DAY_S = 86_400


def clock_seconds(index: pd.Index) -> Rows:
    """Return each time on the local clock, in seconds since 1970."""
    local = pd.DatetimeIndex(index).tz_localize(None)
    return np.asarray(local.asi8 // (np.timedelta64(1, "s") // np.timedelta64(1, local.unit)))


def ratio(top: Array, bottom: Array) -> Array:
    """Divide, giving NaN where there is nothing to divide by."""
    return top / np.where(bottom > 1e-12, bottom, np.nan)


def filled(values: Array, fallback: Array | float = 0.0) -> Array:
    return np.where(np.isnan(values), fallback, values)


def decayed(values: Array, half_life: float, axis: int = 0) -> Array:
    """Return the exponentially weighted sum up to and including each entry, with weights that total 1."""
    keep = 0.5 ** (1 / half_life)
    return np.asarray(scipy.signal.lfilter([1 - keep], [1, -keep], values, axis=axis))


def trailing_mean(values: Array, half_life: float, shrink: float = 0.0) -> Array:
    """Average the readings so far. With `shrink`, the mean fades to zero as readings grow old."""
    return ratio(decayed(filled(values), half_life), decayed(np.isfinite(values) * 1.0, half_life) + shrink)


def latest_rows(values: Array) -> Rows:
    """Return the row of the latest reading up to each row, or 0 before the first."""
    return np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))


def group_means(values: Array, size: int) -> Array:
    """Average each run of `size` values along the last axis, skipping gaps."""
    if size == 1:
        return values
    groups, ones = values.reshape(*values.shape[:-1], -1, size), np.ones(size)
    return ratio(filled(groups) @ ones, (np.isfinite(groups) * 1.0) @ ones)  # far quicker than short sums


@dataclass(frozen=True)
class CausalView:
    """Steps of a series, each with the first row that was unknown when it was forecast."""

    steps: Rows
    cuts: Rows
    day: Rows
    cell: Rows

    def now(self, series: Array) -> Array:
        """Read a series at the steps themselves. Only for what is known ahead."""
        return series[self.steps]

    def latest(self, series: Array) -> Array:
        """Read the last row before the cut."""
        return np.where(self.cuts > 0, series[self.cuts - 1], np.nan)


@dataclass(frozen=True)
class Profile:
    """`states[group, d, slot]` summarises that group's days before day d."""

    states: Array
    groups: Rows

    def at(self, view: CausalView, groups: Rows | None = None) -> Array:
        """Read the profile of each step's own group of days, or of the groups given for each day."""
        group = (self.groups if groups is None else groups)[view.day]
        return np.asarray(self.states.take(group * self.states[0].size + view.cell))


class DayTable:
    """A regular index laid out by local day and clock slot. A repeated hour keeps its second pass."""

    def __init__(self, clock_s: Rows, step_s: int) -> None:
        days, self._step_s = clock_s // DAY_S, step_s
        self._into_day_s = clock_s - days * DAY_S
        self.first_day = np.datetime64(int(days.min()), "D")
        self.day: Rows = days - days.min()
        self.days, self.slots = int(self.day.max()) + 1, -(-DAY_S // step_s)
        self.every_day: Rows = np.zeros(self.days, np.intp)

    @cached_property
    def slot(self) -> Rows:
        return self._into_day_s // self._step_s

    @cached_property
    def hour(self) -> Array:
        return self._into_day_s / 3600

    @cached_property
    def rows(self) -> Rows:
        """[day, slot]: the index's row, or -1."""
        rows = np.full(self.days * self.slots, -1)
        np.maximum.at(rows, self.day * self.slots + self.slot, np.arange(len(self.day)))
        return rows.reshape(self.days, self.slots)

    @cached_property
    def running(self) -> CausalView:
        """Each row as it would have been forecast just before its time."""
        return self.view(np.arange(len(self.day)), np.arange(len(self.day)))

    def view(self, steps: Rows, cuts: Rows) -> CausalView:
        slot, cut_day = self.slot[steps], self.day[cuts]
        complete_days = cut_day + (self.rows[cut_day, slot] < cuts)
        return CausalView(steps, cuts, self.day[steps], complete_days * self.slots + slot)

    def fold(self, values: Array) -> Array:
        """Map [row, ...] to [day, slot, ...], with NaN where the clock had no such time."""
        return np.asarray(np.concatenate([values, np.full_like(values[:1], np.nan)])[self.rows])

    def mean(self, values: Array, half_life_days: float, groups: Rows | None = None) -> Profile:
        """Average each slot over earlier days of the same group. All groups forget at the same pace."""
        groups = self.every_day if groups is None else groups
        table = self.fold(values)
        counted = self._members(groups)[:, :, None] & np.isfinite(table)
        total = decayed(np.where(counted, table, 0.0), half_life_days, axis=1)
        return self._profile(ratio(total, decayed(counted * 1.0, half_life_days, axis=1)), groups)

    def quantile(self, values: Array, level: float, count: int, groups: Rows | None = None) -> Profile:
        """Take a quantile of each slot over the last `count` days of the same group."""
        return self.quantiles(values, [level], count, groups)[0]

    def quantiles(
        self, values: Array, levels: Sequence[float], count: int, groups: Rows | None = None
    ) -> list[Profile]:
        groups = self.every_day if groups is None else groups
        table, states = self.fold(values), []
        for member in self._members(groups):
            own = np.concatenate([np.full((count, self.slots), np.nan), table[member]])
            ordered = np.sort(sliding_window_view(own, count, axis=0))  # gaps sort last
            seen = np.isfinite(own).cumsum(axis=0)
            in_window = np.concatenate([seen[:1], seen[count:] - seen[:-count]])
            ranks = np.multiply.outer(levels, (in_window - 1).clip(0))
            firsts = np.arange(0, ordered.size, count).reshape(in_window.shape)
            low, high = (ordered.take(firsts + side(ranks).astype(int)) for side in (np.floor, np.ceil))
            states.append((low + high)[:, member.cumsum()] / 2)
        return [self._profile(each, groups) for each in np.stack(states, axis=1)]

    @staticmethod
    def _members(groups: Rows) -> Flags:
        return np.asarray(groups == np.arange(groups.max() + 1)[:, None])

    @staticmethod
    def _profile(through_day: Array, groups: Rows) -> Profile:
        return Profile(
            np.concatenate([np.full_like(through_day[:, :1], np.nan), through_day], axis=1), groups
        )
