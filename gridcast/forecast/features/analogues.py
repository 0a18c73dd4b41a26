"""Earlier days as worked examples: from a start like the present one, where did the readings go?"""

import numpy as np

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import CausalView, DayTable, filled, ratio

DAYS = 21
HALF_LIFE_DAYS = 10
"""Three of each weekday, the oldest at a quarter of the weight. Saved models depend on both."""


class Analogues:
    """For each step, the same clock time on each of the last days, as [day back, sample, time]."""

    def __init__(self, table: DayTable, view: CausalView, values: Array, groups: Rows) -> None:
        back = np.arange(1, DAYS + 1)[:, None, None]
        days = (view.day - back).clip(0)
        rows = table.rows[days, table.slot[view.steps]]
        starts = rows - (view.steps - view.cuts) - 1
        usable = (view.day >= back) & (rows < view.cuts) & (starts >= 0) & (groups[days] == groups[view.day])
        self.view, self.starts = view, starts.clip(0)
        self.outcomes = np.where(usable, values.astype(np.float32)[rows], np.nan)
        start_groups = groups[table.day]
        alike = np.where(start_groups[self.starts] == start_groups[view.cuts - 1], 1.0, 0.3)
        self.weights = (alike * 0.5 ** (back / HALF_LIFE_DAYS) * np.where(back % 7, 1, 1.5)).astype(
            np.float32
        )

    def gap(self, start: Array) -> Array:
        """How much higher a summary of the past stands now than it stood at each analogue's issue time."""
        return np.asarray(self.view.latest(start).astype(np.float32) - start.astype(np.float32)[self.starts])

    def mean(self, values: Array, likeness: Array | float = 1.0) -> Array:
        weights = self.weights * likeness * np.isfinite(values + self.outcomes)
        return ratio((weights * filled(values)).sum(axis=0), weights.sum(axis=0))

    def shifted(self, gap: Array) -> tuple[Array, Array]:
        """Move each analogue by its whole gap. Return their robust mean, and their scatter about it."""
        moved = self.outcomes + gap
        distance = np.abs(moved - self.mean(moved))
        scatter = self.mean(distance)
        return self.mean(moved, 1 / filled(distance + 0.3 * scatter + 1e-9, 1.0)), scatter

    def regressed(self, gap: Array) -> Array:
        """Move the analogues by as much of their gap as has lately carried over to this step."""
        outcome, mean_gap = self.mean(self.outcomes), self.mean(gap)
        x, y = mean_gap - gap, self.outcomes - outcome
        slope = ratio(self.mean(x * y), self.mean(x * x))
        return np.asarray(outcome + filled(slope).clip(0, 1.2) * mean_gap)
