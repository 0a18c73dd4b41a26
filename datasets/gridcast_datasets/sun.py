"""The sun's height and the clear sky, by formulas that are quick enough for years of steps."""

from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

NIGHT_SINE = np.sin(np.radians(-3))
"""Below this elevation twilight yields nothing, with a margin for approximate coordinates."""
EPOCH, BLOCK_STEPS = pd.Timestamp("2000-01-01", tz="UTC"), 2048


def sun_height(times: pd.DatetimeIndex, latitude: float, longitude: float) -> NDArray[np.float64]:
    """Return the sine of the sun's elevation, by Spencer's series (1971)."""
    from pvlib import solarposition  # slow to import, and a site without PV does not need it

    days = (times.tz_convert(None).to_numpy() - np.datetime64("2000-01-01")) / np.timedelta64(1, "D")
    day_of_year = days % 365.2422 + 0.5
    solar_hours = days % 1 * 24 + longitude / 15 + solarposition.equation_of_time_spencer71(day_of_year) / 60
    zenith = solarposition.solar_zenith_analytical(
        np.radians(latitude),
        np.radians(15 * (solar_hours - 12)),
        solarposition.declination_spencer71(day_of_year),
    )
    return np.asarray(np.cos(zenith))


def clear_sky_wm2(
    index: pd.DatetimeIndex, step: pd.Timedelta, latitude: float, longitude: float
) -> NDArray[np.float64]:
    """Return the mean cloudless irradiance (Haurwitz, 1945) of intervals that follow one another."""
    if index.empty:
        return np.zeros(0)
    # Forecasts ask for much the same months time and again, so whole blocks of steps are kept.
    block, row = divmod((index[0] - EPOCH) // step, BLOCK_STEPS)
    first = EPOCH + (index[0] - EPOCH) % step
    blocks = range(block, block + (row + len(index) - 1) // BLOCK_STEPS + 1)
    skies = [_clear_sky_block(first, number, step, latitude, longitude) for number in blocks]
    return np.concatenate(skies)[row : row + len(index)]


@lru_cache(maxsize=256)
def _clear_sky_block(
    first: pd.Timestamp, number: int, step: pd.Timedelta, latitude: float, longitude: float
) -> NDArray[np.float64]:
    points = max(1, step // pd.Timedelta(minutes=15))
    index = pd.date_range(first + number * BLOCK_STEPS * step, periods=BLOCK_STEPS, freq=step)
    inside = [index + step * (point + 0.5) / points for point in range(points)]
    height = np.array([sun_height(times, latitude, longitude) for times in inside]).clip(1e-3)
    return np.asarray((1098 * height * np.exp(-0.059 / height)).mean(axis=0))


def is_night(
    index: pd.DatetimeIndex, step: pd.Timedelta, latitude: float, longitude: float
) -> NDArray[np.bool_]:
    """Flag the intervals in which the sun stays down."""
    start, end = sun_height(index, latitude, longitude), sun_height(index + step, latitude, longitude)
    return np.asarray(np.maximum(start, end) < NIGHT_SINE)
