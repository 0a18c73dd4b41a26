"""What is known about any future time without a forecast: days off, events and the sun."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pvlib import solarposition

from gridcast.forecast.settings import WEEKDAYS, ForecastSettings
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_core.workdays import WorkCalendar

Array = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]

NIGHT_SINE = np.sin(np.radians(-3))
"""Below this elevation twilight yields nothing, with a margin for approximate coordinates."""


@dataclass(frozen=True)
class Place:
    """Where a site is. `country` is an ISO 3166 code, with a region if wanted, as `DE-HE`."""

    country: str | None = None
    latitude: float | None = None
    longitude: float | None = None

    def __post_init__(self) -> None:
        degrees = ((self.latitude, 90), (self.longitude, 180))
        if not isinstance(self.country, str | None) or not all(
            angle is None or (isinstance(angle, Real) and abs(angle) <= most) for angle, most in degrees
        ):
            raise UserError(f"{self} is no place. Write it as Place('DE', latitude=52.5, longitude=13.4).")


@dataclass(frozen=True)
class DayKinds:
    """One entry for each local day."""

    weekday: Rows
    off: Flags
    holiday: Flags
    """Off although its weekday is a working one."""
    bridge: Flags
    """A working day between a holiday and another day off."""
    year_end: Flags
    """A working day from Christmas Eve to the second of January."""
    after_off: Flags
    before_off: Flags


def day_kinds(first: np.datetime64, count: int, place: Place, settings: ForecastSettings) -> DayKinds:
    """Classify `count` days from `first`, with the holidays of every year among them."""
    days = first + np.arange(-1, count + 1)
    dates = pd.DatetimeIndex(days)
    calendar = WorkCalendar(
        place.country,
        None if settings.days_off is None else tuple(map(WEEKDAYS.index, settings.days_off)),
        tuple((closure.start, closure.end) for closure in settings.closures),
    )
    resting, shut = calendar.is_weekend(days), calendar.is_closed(days)
    weekday = dates.day_of_week.to_numpy(np.intp)
    off, holiday = resting | shut, shut & ~resting
    month_day = dates.month.to_numpy() * 100 + dates.day.to_numpy()
    return DayKinds(
        weekday=weekday[1:-1],
        off=off[1:-1],
        holiday=holiday[1:-1],
        bridge=~off[1:-1] & off[:-2] & off[2:] & (holiday[:-2] | holiday[2:]),
        year_end=(~off & ((month_day >= 1224) | (month_day <= 102)))[1:-1],
        after_off=off[:-2],
        before_off=off[2:],
    )


def event_columns(
    index: pd.DatetimeIndex, step: pd.Timedelta, settings: ForecastSettings
) -> dict[str, Array]:
    """Return a column for each name of event: 1 in the intervals that an occurrence touches."""
    columns: dict[str, Array] = {}
    for event in settings.events:
        start, end = (_wall_clock(pd.Timestamp(time), index) for time in (event.start, event.end))
        clock = index.tz_localize(None)
        name = column_name(f"event {event.name}")
        columns[name] = np.maximum(
            columns.get(name, 0.0), (clock + step > start) & (clock < end), dtype=float
        )
    return columns


def _wall_clock(time: pd.Timestamp, index: pd.DatetimeIndex) -> pd.Timestamp:
    return time.tz_convert(index.tz).tz_localize(None) if time.tzinfo else time


def sun_height(times: pd.DatetimeIndex, latitude: float, longitude: float) -> Array:
    """Return the sine of the sun's elevation, by Spencer's series (1971)."""
    days = (times.tz_convert(None).to_numpy() - np.datetime64("2000-01-01")) / np.timedelta64(1, "D")
    day_of_year = days % 365.2422 + 0.5
    solar_hours = days % 1 * 24 + longitude / 15 + solarposition.equation_of_time_spencer71(day_of_year) / 60
    zenith = solarposition.solar_zenith_analytical(
        np.radians(latitude),
        np.radians(15 * (solar_hours - 12)),
        solarposition.declination_spencer71(day_of_year),
    )
    return np.asarray(np.cos(zenith))


def clear_sky_wm2(index: pd.DatetimeIndex, step: pd.Timedelta, latitude: float, longitude: float) -> Array:
    """Return each interval's mean cloudless irradiance (Haurwitz, 1945)."""
    points = max(1, step // pd.Timedelta(minutes=15))
    inside = [index + step * (point + 0.5) / points for point in range(points)]
    height = np.array([sun_height(times, latitude, longitude) for times in inside]).clip(1e-3)
    return np.asarray((1098 * height * np.exp(-0.059 / height)).mean(axis=0))


def is_night(index: pd.DatetimeIndex, step: pd.Timedelta, latitude: float, longitude: float) -> Flags:
    """Flag the intervals in which the sun stays down."""
    start, end = sun_height(index, latitude, longitude), sun_height(index + step, latitude, longitude)
    return np.asarray(np.maximum(start, end) < NIGHT_SINE)
