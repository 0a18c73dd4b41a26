"""The sun's height and the clear sky, by formulas that are quick enough for years of steps."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

NIGHT_SINE = np.sin(np.radians(-3))
"""Below this elevation twilight yields nothing, with a margin for approximate coordinates."""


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
    """Return each interval's mean cloudless irradiance (Haurwitz, 1945)."""
    points = max(1, step // pd.Timedelta(minutes=15))
    inside = [index + step * (point + 0.5) / points for point in range(points)]
    height = np.array([sun_height(times, latitude, longitude) for times in inside]).clip(1e-3)
    return np.asarray((1098 * height * np.exp(-0.059 / height)).mean(axis=0))


def is_night(
    index: pd.DatetimeIndex, step: pd.Timedelta, latitude: float, longitude: float
) -> NDArray[np.bool_]:
    """Flag the intervals in which the sun stays down."""
    start, end = sun_height(index, latitude, longitude), sun_height(index + step, latitude, longitude)
    return np.asarray(np.maximum(start, end) < NIGHT_SINE)
