"""Summaries of the past that can only be read as they stood at an issue time.

A series is folded into a table of local days by clock slots and smoothed down the days. A `CausalView`
then picks, for each step, the latest row that was complete at its issue time.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy  # its submodules load on first use
from numpy.lib.stride_tricks import sliding_window_view

from gridcast.forecast.arrays import Array, Flags, Rows

DAY_S = 86_400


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
    groups = values.reshape(*values.shape[:-1], -1, size)
    return ratio(filled(groups).sum(axis=-1), np.isfinite(groups).sum(axis=-1) * 1.0)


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

    def __init__(self, index: pd.DatetimeIndex, step: pd.Timedelta) -> None:
        clock_s = index.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64)
        step_s = int(step.total_seconds())
        self.first_day = np.datetime64(int(clock_s.min() // DAY_S), "D")
        self.day: Rows = clock_s // DAY_S - clock_s.min() // DAY_S
        self.slot: Rows = clock_s % DAY_S // step_s
        self.hour: Array = clock_s % DAY_S / 3600
        self.days, self.slots = int(self.day.max()) + 1, -(-DAY_S // step_s)
        self.rows = np.full((self.days, self.slots), -1)
        np.maximum.at(self.rows, (self.day, self.slot), np.arange(len(index)))
        self.every_day: Rows = np.zeros(self.days, np.intp)
        self.running = self.view(np.arange(len(index)), np.arange(len(index)))
        """Each row as it would have been forecast just before its time."""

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
        groups = self.every_day if groups is None else groups
        table, states = self.fold(values), []
        for member in self._members(groups):
            own = np.concatenate([np.full((count, self.slots), np.nan), table[member]])
            ordered = np.sort(sliding_window_view(own, count, axis=0))  # gaps sort last
            rank = level * (np.isfinite(ordered).sum(axis=-1, keepdims=True) - 1).clip(0)
            low, high = (
                np.take_along_axis(ordered, side(rank).astype(int), -1) for side in (np.floor, np.ceil)
            )
            states.append((low + high)[member.cumsum(), :, 0] / 2)
        return self._profile(np.array(states), groups)

    @staticmethod
    def _members(groups: Rows) -> Flags:
        return np.asarray(groups == np.arange(groups.max() + 1)[:, None])

    @staticmethod
    def _profile(through_day: Array, groups: Rows) -> Profile:
        return Profile(
            np.concatenate([np.full_like(through_day[:, :1], np.nan), through_day], axis=1), groups
        )
