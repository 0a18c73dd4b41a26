"""Rolling conformal calibration: shift and scale a forecast by how the model has fared lately.

The errors come from rolling-origin forecasts, scaled so that the band's edges are -1 and 1. As in weighted
conformal prediction (Barber et al., 2023), recent ones count most. The constants were chosen on the
development cases of benchmarks/forecast_accuracy.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import DAY_S
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.models.base import BandPrior
from gridcast.forecast.postprocess.residuals import Residuals
from gridcast.forecast.quantiles import BAND, band_of, from_scores, to_scores
from gridcast.forecast.settings import NAIVE_MODELS

RECENT_DAYS = 28
"""A forecast makes those of this many earlier days again, which spares it any stored state."""
MEMORY_DAYS = 12
"""The half-life of an error's weight."""
WIDEST = 3
"""Larger errors come from a change at the site, by which the model's own band has grown already."""
LEARNT_SHARE = 0.4
"""How much of its bias on the validation period a model keeps after learning that period."""
TAIL_PRIOR_DAYS, TAIL_STRETCH = 20, (0.3, 3)
"""With this many days of errors, they count as much as the model's own tails, which they may scale so far."""
NEIGHBOURS = np.exp(-np.abs(np.arange(24)[:, None] - np.arange(24)) / 1.5)
"""How much the errors of one hour of the day count towards another."""


@dataclass(frozen=True)
class ConformalCorrection:
    """For each hour of the clock, a shift in half-bands and a factor on the band."""

    shift: Array
    scale: Array
    residuals: Array
    """The errors after this correction. With their `weights`, they place the quantiles beyond the band."""
    weights: Array
    days: float

    @classmethod
    def from_errors(
        cls,
        errors: Residuals,
        spec: FeatureSpec,
        prior: BandPrior,
        trained_until: pd.Timestamp,
        now: pd.Timestamp,
    ) -> Self:
        """Remove the recent bias, and size the band so that it would have held 80% of the readings."""
        if not len(errors):
            return cls(np.zeros(24), np.full(24, prior.scale), np.zeros(0), np.zeros(0), 0)
        error, latest_s = errors.error.astype(float), int(errors.epoch_s[-1])
        hour, days = errors.clock_s // 3600 % 24, len(errors) * spec.step_s / DAY_S
        trust = days / (days + prior.days)
        # A solar target is judged by day, and not by its easy nights.
        daylight = errors.width.astype(float) + 1e-9 if spec.solar else np.ones(len(errors))
        age_days = (latest_s - errors.epoch_s) / DAY_S
        weights = (0.5 ** (age_days / MEMORY_DAYS) + 1e-9) * daylight

        def by_hour(values: Array) -> Array:
            total, weight = (NEIGHBOURS @ np.bincount(hour, each, 24) for each in (values * weights, weights))
            return np.asarray(total / weight)

        size = by_hour(np.abs(error).clip(0.05, 2.5))
        shape = (size / size.mean()) ** (0.6 * trust)
        naive = spec.settings.model in NAIVE_MODELS
        seen = np.quantile(np.abs(error) / shape[hour], 0.8, weights=weights, method="inverted_cdf")
        scale = shape * (trust * np.clip(seen, 0.1, None if naive else WIDEST) + (1 - trust) * prior.scale)
        bias = by_hour(
            error.clip(-0.7, 0.7) * np.where(errors.epoch_s < trained_until.timestamp(), LEARNT_SHARE, 1)
        )
        # A short horizon sees a bias in its inputs, and a naive forecast must stay what its name says.
        shifts = spec.settings.horizon_hours >= 24 and not naive
        shift = shifts * trust * bias * 0.5 ** ((now.timestamp() - latest_s) / DAY_S / MEMORY_DAYS)
        return cls(shift, scale, (error - shift[hour]) / scale[hour], daylight, days)

    def apply(self, quantiles: Array, levels: Sequence[float], hour: Rows) -> tuple[Array, Array]:
        """Return the band [step, 3], and each quantile's score [step, level] in it."""
        shift, scale, band = self.shift[hour, None], self.scale[hour, None], band_of(quantiles, levels)
        corrected = from_scores(band, shift) + (band - band[:, 1:2]) * scale
        scores = to_scores(band, quantiles)
        return corrected, self._with_tails(scores, np.array(levels), band[:, 2] - band[:, 0])

    def _with_tails(self, scores: Array, levels: Array, width: Array) -> Array:
        """Stretch the scores beyond the band, so that on average they lie where the recent errors did."""
        outer = (levels < BAND[0]) | (levels > BAND[-1])
        if not outer.any() or not len(self.residuals):
            return scores
        side = np.sign(levels[outer] - 0.5)
        excess = (side * scores[:, outer] - 1).clip(0)
        own = np.average(excess, axis=0, weights=width + 1e-9) + 1e-9
        seen = (
            side * np.quantile(self.residuals, levels[outer], weights=self.weights, method="inverted_cdf") - 1
        )
        trust = self.days / (self.days + TAIL_PRIOR_DAYS)
        scores[:, outer] = side * (1 + excess * (trust * seen / own + 1 - trust).clip(*TAIL_STRETCH))
        return np.sort(scores)


def rolling_tasks(line: SeriesTimeline, first: int, last: int, days: int = RECENT_DAYS) -> list[Task]:
    """Return the latest back-to-back forecasts issued in the rows [first, last). Days start at midnight."""
    length, patch = line.spec.day_ahead, line.spec.patch
    rows = np.flatnonzero(line.table.slot % length == 0) * patch
    latest = rows[(rows >= first) & (rows < last)][-(days * 24 // min(24, length)) :]
    return [Task(line, row, length * patch) for row in latest.tolist()]


def rolling_residuals(tasks: Sequence[Task], bands: Sequence[Array], actual: Array) -> Residuals:
    """Return the errors at each of the tasks' rows with an `actual` value. The later of two tasks counts."""
    rows, band = np.concatenate([task.rows for task in tasks]), np.concatenate(bands)
    error, width = to_scores(band, actual[rows, None])[:, 0].clip(-20, 20), band[:, 2] - band[:, 0]
    latest_first = np.flatnonzero(~np.isnan(error + width))[::-1]
    kept = latest_first[np.unique(rows[latest_first], return_index=True)[1]]
    line, rows = tasks[0].timeline, rows[kept]
    return Residuals(
        line.epoch_s(rows), line.clock_s[rows], error[kept].astype(np.float32), width[kept].astype(np.float32)
    )
