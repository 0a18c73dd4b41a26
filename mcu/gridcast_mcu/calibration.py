"""Online calibration of the upper quantile, by quantile tracking: calibration.c, for a whole series.

Each lead's band, from the median to the upper quantile, widens by nine notches when a reading passes the
quantile that was issued for it, and narrows by one when it does not. It settles where one in ten passes.
"""

import numpy as np
import pandas as pd

from gridcast_mcu.model import Array, SeriesSpec
from gridcast_mcu.window import limited

TRACKED_LEADS = 16
"""Later leads take the last one's widening."""
NOTCHES_IN_BAND = 512
"""Chosen on the development series: finer notches settle too slowly, and coarser ones add pinball loss."""
NOTCHES_FOR_A_PASS = 9
NARROWEST, WIDEST = -NOTCHES_IN_BAND // 2, 3 * NOTCHES_IN_BAND
"""From half of the network's band to four times it."""


def calibrated(
    forecasts: Array, readings: pd.Series, signal: SeriesSpec, issued: Array | None = None
) -> Array:
    """Return the forecasts made at each reading, [reading, step, quantile], as a cleared node issues them.

    Given the upper quantiles that a node has `issued`, score those instead. With the float kernel, a last
    bit could otherwise decide a pass one way here and the other way there.
    """
    forecasts = forecasts.copy()
    medians, uppers = forecasts[..., 0], forecasts[..., 1]
    scored = uppers if issued is None else issued
    values, rows = limited(readings), np.arange(len(readings))
    last_missing = np.maximum.accumulate(np.where(np.isnan(values), rows, -1))
    leads = np.arange(min(uppers.shape[1], TRACKED_LEADS))
    tracked_by = np.minimum(np.arange(uppers.shape[1]), TRACKED_LEADS - 1)

    notches = np.zeros(len(leads), np.float32)
    for row in np.flatnonzero(~np.isnan(medians[:, 0])):
        # A reading at the lowest forecast, such as PV's at night, can pass no quantile, and so says nothing.
        if values[row] > signal.lowest:
            due = leads[: row - last_missing[row] - 1]  # issued since the last missing reading
            quantiles = scored[row - 1 - due, due]
            notches[due] += NOTCHES_FOR_A_PASS * (values[row] > quantiles) - (values[row] <= quantiles)
            notches = notches.clip(NARROWEST, WIDEST)
        widening = notches[tracked_by] / NOTCHES_IN_BAND
        uppers[row] = np.minimum(uppers[row] + widening * (uppers[row] - medians[row]), signal.highest)
    return forecasts
