"""Quantile levels, their columns' names, and the shape of errors between and beyond a band's edges."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array

BAND = (0.1, 0.5, 0.9)
"""The levels that networks and trees learn, and that calibration and scenarios work with."""


def with_band(levels: Sequence[float]) -> tuple[float, ...]:
    return tuple(sorted({*levels, *BAND}))


def band_of(quantiles: Array, levels: Sequence[float]) -> Array:
    """Pick the band's three from quantiles [..., level]."""
    return quantiles[..., [levels.index(level) for level in BAND]]


def column_names(levels: Sequence[float]) -> list[str]:
    """Name 0.05 `q5` and 0.975 `q97.5`."""
    return [f"q{100 * level:g}" for level in levels]


def quantile_table(values: Array, times: pd.Index, levels: Sequence[float]) -> pd.DataFrame:
    return pd.DataFrame(values, times, _columns(tuple(levels)).view())


@lru_cache  # pandas takes longer over an index of names than over the table
def _columns(levels: tuple[float, ...]) -> pd.Index:
    return pd.Index(column_names(levels))


def pinball_loss(errors: Array, levels: Sequence[float]) -> Array:
    """Return the loss of each error [..., level], which is the actual value less that quantile."""
    return np.asarray(errors * (np.array(levels) - (errors < 0)))


def typical_scores(levels: Sequence[float] | Array) -> Array:
    """Return Student's t quantiles for 4 degrees of freedom (Shaw, 2006), with 1 at the band's upper edge."""

    def student(level: Array) -> Array:
        root = np.sqrt(4 * level * (1 - level))
        return np.asarray(np.sign(level - 0.5) * np.sqrt((np.cos(np.arccos(root) / 3) / root - 1).clip(0)))

    return student(np.asarray(levels)) / student(np.array(BAND[-1]))


def interpolation(known: Sequence[float], wanted: Sequence[float]) -> Array:
    """Return weights [known level, wanted level], which are linear in the typical scores."""
    return np.array(
        [np.interp(typical_scores(wanted), typical_scores(known), unit) for unit in np.eye(len(known))]
    )


def from_scores(band: Array, scores: Array) -> Array:
    """Map scores to a band [..., 3], so that -1, 0 and 1 fall on its three quantiles."""
    low, median, high = band[..., :1], band[..., 1:2], band[..., 2:]
    return np.asarray(median + scores * np.where(scores < 0, median - low, high - median))


def to_scores(band: Array, values: Array) -> Array:
    """The inverse of `from_scores`."""
    low, median, high = band[..., :1], band[..., 1:2], band[..., 2:]
    return np.asarray((values - median) / np.where(values < median, median - low, high - median).clip(1e-9))
