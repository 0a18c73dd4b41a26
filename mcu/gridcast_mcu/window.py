"""Readings as a node holds them: window.c, for a whole series at once."""

import numpy as np
import pandas as pd

from gridcast_mcu.model import MAX_PHYSICAL, Array


def local_seconds(readings: pd.Series) -> Array:
    """Return the start of each reading's interval on the local clock, in seconds since 1970."""
    return np.asarray(pd.DatetimeIndex(readings.index).tz_localize(None).as_unit("s").astype(np.int64))


def limited(readings: pd.Series) -> Array:
    """Return readings as a node holds them."""
    return np.asarray(np.clip(readings.to_numpy(float), -MAX_PHYSICAL, MAX_PHYSICAL).astype(np.float32))


def forward_filled(readings: pd.Series, max_gap: int) -> pd.Series:
    """Let the last good reading stand in for the first few of a gap, as a node does."""
    return readings.ffill(limit=max_gap) if max_gap else readings


def fills_window(readings: pd.Series, lags: int, max_gap: int) -> Array:
    """Say for each reading whether a node answers it with a forecast."""
    return np.asarray(forward_filled(readings, max_gap).notna().rolling(lags).sum() == lags)
