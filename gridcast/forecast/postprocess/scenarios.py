"""Joint paths of load and generation, by a block bootstrap: each borrows one real recent day's errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.profiles import DAY_S, clock_seconds
from gridcast.forecast.postprocess.residuals import Residuals
from gridcast.forecast.quantiles import BAND, column_names, from_scores, quantile_table

SEARCHED_DAYS = 160


@dataclass(frozen=True)
class Prediction:
    quantiles: pd.DataFrame
    """Those that were asked for, and always q10, q50 and q90."""
    errors: Residuals
    """The model's recent day-ahead errors."""
    notes: list[str]
    lowest: float = 0.0
    highest: Array | float = np.inf
    """No quantile or scenario leaves these limits."""

    def values_of(self, levels: Sequence[float]) -> Array:
        """Return [step, level]."""
        names = self.quantiles.columns.tolist()
        return self.quantiles.to_numpy()[:, [names.index(name) for name in column_names(levels)]]

    def table_of(self, levels: Sequence[float]) -> pd.DataFrame:
        return quantile_table(self.values_of(levels), self.quantiles.index, levels)


def joint_scenarios(predictions: Mapping[str, Prediction], count: int) -> dict[str, Array]:
    """Return [scenario, step] for each target: up to `count`, or as many as there are days of errors.

    All targets borrow from the same days at the same clock times. That keeps how errors persist through a
    day, and how one target's go with another's.
    """
    first = next(iter(predictions.values()))
    earlier = clock_seconds(first.quantiles.index) - np.arange(1, SEARCHED_DAYS)[:, None] * DAY_S
    borrowed = {name: prediction.errors.errors_at(earlier) for name, prediction in predictions.items()}
    known = np.isfinite(next(iter(borrowed.values()))).mean(axis=1)
    days = np.flatnonzero(known >= 0.9 * np.median(known[known >= known.max() / 2]))[:count]
    scenarios = {}
    for name, prediction in predictions.items():
        band = prediction.values_of(BAND)
        errors = _fitted_to_band(borrowed[name][days], band[:, 2] > band[:, 0])
        scenarios[name] = from_scores(band, errors.T).T.clip(prediction.lowest, prediction.highest)
    return scenarios


def _fitted_to_band(errors: Array, open_steps: np.ndarray) -> Array:
    """Centre and scale errors so that about a tenth of them leave the calibrated band on each side."""
    seen = errors[:, open_steps][np.isfinite(errors[:, open_steps])]
    if len(errors) < 2 or not seen.size:
        return np.zeros_like(errors)
    low, middle, high = np.quantile(seen, [0.1, 0.5, 0.9])
    sides = np.where(errors < middle, middle - low, high - middle).clip(0.1)
    return np.asarray(np.nan_to_num((errors - middle) / sides).clip(-6, 6))
