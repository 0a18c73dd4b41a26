"""Between a meter's own steps and the network's rows of 24 hours."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import DAY_S, filled, group_means, ratio
from gridcast.forecast.pretraining.days import HOURS

SHAPE_HALF_LIFE_DAYS = 14
BAND_PER_MEAN_ERROR = 1.55
"""The 90% quantile of the noise within an hour over its mean size, as in Student's t distribution."""
SURPRISE_SHARE, SURPRISE_HOURS = 0.6, 0.75
"""How much of the last reading's departure from its hour carries on, and how fast that fades."""


@dataclass(frozen=True)
class DayGrid:
    """Rows that each start at one time of the local clock, with a slot for each of the meter's steps."""

    start_s: int
    """The local clock at the start of the first row, in seconds since 1970."""
    days: int
    step_s: int

    @property
    def slots(self) -> int:
        return DAY_S // self.step_s

    def cells(self, clock_s: NDArray[np.int64]) -> Rows:
        """Return the position in the flattened rows of each step that starts at these times."""
        return (clock_s - self.start_s + self.step_s // 2) * self.slots // DAY_S

    def fold(self, clock_s: NDArray[np.int64], values: Array) -> Array:
        """Return [day, slot]. The hour that the clock repeats is averaged, and the skipped one is NaN."""
        near = slice(*clock_s.searchsorted(self.start_s + DAY_S * np.array([-2, self.days + 2])))
        clock_s, values = clock_s[near], values[near]  # the clock is in order to within a day
        cells, size = self.cells(clock_s), self.days * self.slots
        kept = (cells >= 0) & (cells < size) & np.isfinite(values)
        totals, counts = (np.bincount(cells[kept], each[kept], size) * 1.0 for each in (values, kept))
        return ratio(totals, counts).reshape(self.days, -1)


def hourly_means(rows: Array) -> Array:
    """Map [day, slot] to [day, hour]."""
    if rows.shape[1] == HOURS:
        return rows
    seen, in_hour = np.isfinite(rows), _hour_of_slot(rows.shape[1])[:, None] == np.arange(HOURS)
    return ratio(*(each @ (in_hour * 1.0) for each in (np.where(seen, rows, 0), seen * 1.0)))


def within_hours(past: Array, off: Array, days: Rows, median: Array, offsets: Array, scores: Array) -> Array:
    """Spread hourly forecasts of the rows `days` over their slots, and return [day, slot, level].

    `past` [day, slot] holds the readings, and `off` [day, hour] the days off. `offsets` [day, hour, level]
    are the quantiles less the `median`. Each slot gets its usual departure from the smooth course of the
    hours, and the band grows by the usual noise around that, whose quantiles have the given `scores`.
    """
    slots = past.shape[1]
    if slots == HOURS:
        return median[..., None] + offsets
    hour, hourly = _hour_of_slot(slots), hourly_means(past)
    gapless = filled(hourly, group_means(hourly, HOURS))
    departures, resting = past - gapless @ _smooth(slots), off[:, hour]
    usual, days_averaged = _mean_of_alike_days(departures, resting)
    noise = np.where(days_averaged > 0, departures - usual, np.nan)
    size = _mean_of_alike_days(hourly_means(np.abs(noise)), off)[0][days][:, hour]
    # Empirical Bayes: a shape that noise alone could have made is flattened.
    chance = (1.6 * size**2 / (1 + days_averaged[days])).mean(axis=1, keepdims=True)
    trust = (1 - chance / ((usual[days] ** 2).mean(axis=1, keepdims=True) + 1e-30)).clip(0)
    fading = SURPRISE_SHARE * np.exp(-(np.arange(slots) + 1) * HOURS / slots / SURPRISE_HOURS)
    course = median @ _smooth(slots) + trust * usual[days] + np.nan_to_num(noise[days - 1, -1:]) * fading
    widths = np.hypot(offsets[:, hour], BAND_PER_MEAN_ERROR * size[..., None] * scores)
    return np.asarray(course[..., None] + np.sign(scores) * widths)


def _mean_of_alike_days(values: Array, off: Array) -> tuple[Array, Array]:
    """Return each column's decaying mean over earlier days of the same kind, or 0, and its total weight."""
    decay = _decay(len(values))
    total, weight = (
        np.where(off > 0, decay @ (each * off), decay @ (each * (1 - off)))
        for each in (filled(values), np.isfinite(values) * 1.0)
    )
    return total / (weight + 1e-12), weight


@cache
def _decay(days: int) -> Array:
    ages = np.subtract.outer(np.arange(days), np.arange(days))
    return np.where(ages > 0, 0.5 ** (ages / SHAPE_HALF_LIFE_DAYS), 0)


def _hour_of_slot(slots: int) -> Rows:
    return (2 * np.arange(slots) + 1) * HOURS // (2 * slots)


@cache
def _smooth(slots: int) -> Array:
    """Return [hour, slot], which interpolates hourly means linearly and then restores each hour's mean."""
    middles, hour = (np.arange(slots) + 0.5) * HOURS / slots, _hour_of_slot(slots)
    linear = np.array([np.interp(middles, np.arange(HOURS) + 0.5, unit) for unit in np.eye(HOURS)])
    return np.asarray(linear + (np.eye(HOURS) - hourly_means(linear))[:, hour])
