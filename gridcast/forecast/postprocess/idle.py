"""While a site is idle, its forecast is a mixture of two regimes: that it stays so, and that it resumes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import filled
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.unusual import IdleDays
from gridcast.forecast.quantiles import BAND, from_scores, typical_scores

RETURN_DAYS = 1.5
"""After n idle days, k more follow with the chance n / (n + 1.5 k): long stretches tend to go on."""
SNOW_STAYS, THAW_C = 0.85, 3
"""The assumed chance that snow outlasts a day that never gets as warm as this."""
EXAMPLE_DAYS = 7


@dataclass(frozen=True)
class IdleRegime:
    chance: Array
    """For each step, that the site is idle then."""
    band: Array
    """[step, 3]: what it then reads."""

    @classmethod
    def at(cls, line: SeriesTimeline, rows: Rows, days: IdleDays) -> Self | None:
        """`line` still holds the idle days' readings. Return None where all is as usual."""
        if not days.running and not days.closed.take(line.fine_table.day[rows], mode="clip").any():
            return None
        day = line.fine_table.day.clip(max=len(days.past) - 1)
        day_ahead = day[rows] - day[rows[0]]
        stays = days.running / (days.running + RETURN_DAYS * (day_ahead + 1))
        if line.spec.solar and "temp_c" in line.spec.drivers:
            warmest = pd.Series(line.fine["temp_c"][rows]).groupby(day_ahead).max().cummax().to_numpy()
            stays = np.where(warmest[day_ahead] < THAW_C, SNOW_STAYS ** (day_ahead + 1), stays)
            stays = np.where(warmest[day_ahead] >= THAW_C, np.minimum(stays, 0.3), stays)
        return cls(
            np.where(days.closed[day[rows]], 1.0, stays),
            _idle_band(line, rows, (days.past | days.closed)[day]),
        )

    def mixed(self, usual: Array, levels: tuple[float, ...]) -> Array:
        """Return the mixture's quantiles, taking the idle regime to lie below the `usual` band."""
        level, chance = np.array(levels), self.chance[:, None]
        within_idle = level / chance.clip(1e-9)
        within_usual = (level - chance) / (1 - chance).clip(1e-9)
        idle = from_scores(self.band, typical_scores(within_idle.clip(0.001, 0.999)))
        resumed = from_scores(usual, typical_scores(within_usual.clip(0.001, 0.999)))
        return np.sort(np.where(level <= chance, idle, np.maximum(resumed, self.band[:, 2:])))


def _idle_band(line: SeriesTimeline, rows: Rows, idle: Array) -> Array:
    """Return the latest idle days' median at each clock time, in their scatter. Or else the base load."""
    table, seen = line.fine_table, np.isfinite(line.measured)
    examples = np.flatnonzero(idle & seen)[-EXAMPLE_DAYS * table.slots :]
    if len(examples) < table.slots / 2:
        base_load = np.quantile(line.measured[seen][-28 * table.slots :], [0.001, 0.05, 0.3])
        return np.tile(base_load, (len(rows), 1))
    readings = pd.Series(line.measured[examples])
    profile = readings.groupby(table.slot[examples]).median().reindex(range(table.slots)).to_numpy()
    profile = (filled(profile, readings.median()) + readings.median()) / 2  # a few days are a noisy guide
    low, middle, high = np.quantile(readings - profile[table.slot[examples]], BAND)
    return np.asarray(profile[table.slot[rows], None] + [low - middle, 0, high - middle])
