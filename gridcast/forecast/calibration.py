"""Rolling conformal calibration: scale the band so that it would have held 80% of recent readings."""

import numpy as np
import pandas as pd

from gridcast.forecast.calendar import Array

MEMORY_DAYS = 21
"""The half-life of an error's weight."""
PRIOR_DAYS = 2
PRIOR_FACTOR = 1.2
"""With few days of errors, the band leans towards this much wider than the model's own."""


def scaled_errors(actual: Array, quantiles: Array, times: pd.DatetimeIndex) -> pd.DataFrame:
    """Return each reading's `error`, with -1 and 1 at the band's edges, and the band's `width`."""
    low, median, high = quantiles.T
    side = np.where(actual < median, median - low, high - median).clip(1e-9)
    return pd.DataFrame(
        {"error": ((actual - median) / side).clip(-20, 20), "width": high - low}, times
    ).dropna()


def band_factor(errors: pd.DataFrame, step: pd.Timedelta, by_width: bool) -> float:
    """Return what both halves of the band should be multiplied by.

    `by_width` counts each error by the band's width, so that PV is judged by day and not by night.
    """
    if errors.empty:
        return PRIOR_FACTOR
    day = pd.Timedelta(days=1)
    weights = 0.5 ** ((errors.index[-1] - errors.index) / day / MEMORY_DAYS).to_numpy()
    if by_width:
        weights = weights * (errors["width"].to_numpy() + 1e-12)
    seen = np.quantile(errors["error"].abs(), 0.8, weights=weights, method="inverted_cdf")
    days = len(errors) * (step / day)
    return float((days * max(seen, 0.1) + PRIOR_DAYS * PRIOR_FACTOR) / (days + PRIOR_DAYS))
