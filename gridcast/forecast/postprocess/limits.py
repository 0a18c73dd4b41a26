"""What a forecast cannot physically be."""

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import filled
from gridcast.forecast.features.spec import WEATHER
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast_datasets.sun import is_night


def ceiling(line: SeriesTimeline, readings: pd.Series, days: float, median: Array) -> Array:
    """Return the most that the site can draw or make: its record, and a margin that shrinks with the history.

    The margin is a judgement: 45% after two weeks, and 13% after a year. A median that comes near it,
    as in a heat wave, keeps 15% of room.
    """
    record = float(np.fmax.reduce(np.append(line.measured, readings.to_numpy())))
    is_bounded = record > 0 and line.spec.target not in WEATHER
    return (1.15 * median).clip(record * (1.05 + 1.5 / days**0.5) if is_bounded else np.inf)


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
