"""The additive MSTL trend (Bandara et al., 2021) under daily and weekly cycles."""

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array
from gridcast_core.days import HOUR, step_of

TRAILING_HOURS = 504


def hourly_trend(values: Array) -> Array:
    """Decompose hourly values. MSTL is two-sided, so each result depends on later values as well."""
    from statsmodels.tsa.seasonal import MSTL  # slow to import, and seldom wanted

    if np.isnan(values).all():
        return values
    whole = pd.Series(values).interpolate(limit_direction="both")
    periods = [period for period in (24, 168) if len(values) > 2 * period]
    if not periods:
        return np.full(len(values), whole.mean())
    quick = {"trend_jump": 12, "low_pass_jump": 12}
    return np.asarray(MSTL(whole.to_numpy(), periods=periods, stl_kwargs=quick).fit().trend)


def trend_of(series: pd.Series) -> pd.Series:
    """Return the trend of a whole stretch at its own step, with the same gaps. For labels, never inputs."""
    per_hour = max(1, HOUR // step_of(series.index))
    hours = np.arange(len(series)) // per_hour
    trend = hourly_trend(series.groupby(hours).mean().to_numpy())
    centres = (np.arange(len(trend)) + 0.5) * per_hour - 0.5
    return pd.Series(np.interp(np.arange(len(series)), centres, trend), series.index).where(series.notna())


def trend_before(series: Array, cut: int, per_hour: int) -> Array:
    """Return the hourly trend of the three weeks before row `cut`, from those weeks alone."""
    length = TRAILING_HOURS * per_hour
    window = np.concatenate([np.full(length, np.nan), series[max(0, cut - length) : cut]])[-length:]
    return hourly_trend(pd.Series(window).groupby(np.arange(length) // per_hour).mean().to_numpy())
