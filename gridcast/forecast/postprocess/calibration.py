"""Rolling conformal calibration: shift and scale a forecast by how the model has fared lately.

Errors come from back-to-back forecasts ("tiles") and are scaled so that the band's edges are -1 and 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.batch import SampleBatch, steps_ahead
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.postprocess.blend import Blend
from gridcast.forecast.settings import NAIVE_MODELS
from gridcast_core.days import DAY

RECENT_DAYS = 28
"""A forecast makes those of this many earlier days again, which spares it any stored state."""
MEMORY_DAYS = 12
"""The half-life of an error's weight."""
PRIOR_DAYS, PRIOR_SCALE = 2, 1.2
"""With few days of errors, the band leans towards this much wider than the model's own."""
WIDEST = 3
"""Larger errors come from a change at the site, by which the model's own band has grown already."""
LEARNT_SHARE = 0.4
"""How much of its bias on the validation period a model keeps after learning that period."""
NEIGHBOURS = np.exp(-np.abs(np.arange(24)[:, None] - np.arange(24)) / 1.5)
"""How much the errors of one hour of the day count towards another."""


@dataclass(frozen=True)
class ConformalCorrection:
    """For each hour of the clock, a shift in half-bands and a factor on the band."""

    shift: Array
    scale: Array

    @classmethod
    def from_errors(
        cls, errors: pd.DataFrame, spec: FeatureSpec, trained_until: pd.Timestamp, now: pd.Timestamp
    ) -> Self:
        """Remove the recent bias, and size the band so that it would have held 80% of the readings."""
        if errors.empty:
            return cls(np.zeros(24), np.full(24, PRIOR_SCALE))
        times, error = pd.DatetimeIndex(errors.index), errors["error"].to_numpy(float)
        hour, days = times.hour.to_numpy(), len(errors) * (spec.step / DAY)
        trust = days / (days + PRIOR_DAYS)
        weights = 0.5 ** ((times[-1] - times) / DAY / MEMORY_DAYS).to_numpy() + 1e-9
        if spec.solar:  # judged by day, and not by its easy nights
            weights = weights * (errors["width"].to_numpy() + 1e-9)

        def by_hour(values: Array) -> Array:
            total, weight = (NEIGHBOURS @ np.bincount(hour, each, 24) for each in (values * weights, weights))
            return np.asarray(total / weight)

        size = by_hour(np.abs(error).clip(0.05, 2.5))
        shape = (size / size.mean()) ** (0.6 * trust)
        naive = spec.settings.model in NAIVE_MODELS
        seen = np.quantile(np.abs(error) / shape[hour], 0.8, weights=weights, method="inverted_cdf")
        scale = shape * (trust * np.clip(seen, 0.1, None if naive else WIDEST) + (1 - trust) * PRIOR_SCALE)
        bias = by_hour(error.clip(-0.7, 0.7) * np.where(times < trained_until, LEARNT_SHARE, 1))
        # A short horizon sees a bias in its inputs, and a naive forecast must stay what its name says.
        shifts = spec.settings.horizon_hours >= 24 and not naive
        return cls(shifts * trust * bias * 0.5 ** ((now - times[-1]) / DAY / MEMORY_DAYS), scale)

    def apply(self, quantiles: Array, times: pd.DatetimeIndex) -> tuple[Array, Array]:
        """Return the median [step, 1], and each quantile's distance from it [step, quantile]."""
        shift, scale = self.shift[times.hour], self.scale[times.hour]
        band = quantiles - quantiles[:, [1]]
        median = quantiles[:, 1] + shift * np.where(shift < 0, -band[:, 0], band[:, 2])
        return median[:, None], band * scale[:, None]


def rolling_horizon(spec: FeatureSpec) -> int:
    """The patches in a tile: a day's, or the horizon's if that is shorter."""
    return min(spec.horizon, spec.patches(24))


def rolling_origins(line: SeriesTimeline, first: int, last: int, days: int = RECENT_DAYS) -> Rows:
    """Return the rows in [first, last) at which the latest forecasts start: midnights, for whole days."""
    length = rolling_horizon(line.spec)
    rows = np.flatnonzero(line.table.slot % length == 0) * line.spec.patch
    return rows[(rows >= first) & (rows < last)][-(days * 24 // min(24, length)) :]


def rolling_residuals(blend: Blend, line: SeriesTimeline, origins: Rows, batch: SampleBatch) -> pd.DataFrame:
    """Return the scaled `error` and the band's `width` at each reading of the tiles from `origins`."""
    times = line.index[steps_ahead(line, origins, batch.target.shape[1]).ravel()]
    actual = (batch.base + batch.spread * batch.target).where(batch.weight > 0, np.nan).flatten().numpy()
    quantiles = (
        batch.physical(blend.outputs(batch)).reshape(-1, 3).numpy() if len(batch) else np.zeros((0, 3))
    )
    low, median, high = quantiles.T
    error = (actual - median) / np.where(actual < median, median - low, high - median).clip(1e-9)
    errors = pd.DataFrame(
        {"error": error.clip(-20, 20), "width": high - low}, times, dtype=np.float32
    ).dropna()
    return errors[~errors.index.duplicated(keep="last")].sort_index()
