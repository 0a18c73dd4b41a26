"""What a forecast cannot physically be."""

import numpy as np

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import filled
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast_datasets.sun import is_night


def within_limits(quantiles: Array, line: SeriesTimeline, rows: Rows, origins: Rows) -> Array:
    """Apply the floor, and zero a solar target's nights: by the sun, or else by the last two weeks."""
    spec, place, table = line.spec, line.spec.place, line.fine_table
    quantiles = quantiles.clip(spec.lowest)
    if not spec.solar or spec.settings.trend_target:
        return quantiles
    if place.latitude is not None and place.longitude is not None:
        dark = is_night(line.index[rows], spec.step, place.latitude, place.longitude)
    else:
        brightest = table.quantile(line.measured, 1.0, 14).at(table.view(rows, origins))
        typical = np.array(spec.typical_day)[table.hour[rows].astype(int)]
        dark = filled(brightest, typical) <= 0.01 * spec.level
    return np.where(dark[:, None], 0.0, quantiles)
