"""What is known about any future time without a forecast: days off and events."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Flags, Rows
from gridcast.forecast.place import Place
from gridcast.forecast.settings import WEEKDAYS, ForecastSettings
from gridcast_core.names import column_name
from gridcast_core.workdays import WorkCalendar


@dataclass(frozen=True)
class DayKinds:
    """One entry for each local day."""

    weekday: Rows
    off: Flags
    holiday: Flags
    """Off although its weekday is a working one."""
    closure: Flags
    """Declared as shut."""
    bridge: Flags
    """A working day between a holiday and another day off."""
    year_end: Flags
    """A working day from Christmas Eve to the second of January."""
    after_off: Flags
    before_off: Flags


def day_kinds(first: np.datetime64, count: int, place: Place, settings: ForecastSettings) -> DayKinds:
    """Classify `count` days from `first`, with the holidays of every year among them."""
    days = first + np.arange(-1, count + 1)
    calendar = WorkCalendar(
        place.country,
        None if settings.days_off is None else tuple(map(WEEKDAYS.index, settings.days_off)),
        tuple((closure.start, closure.end) for closure in settings.closures),
    )
    resting, shut = calendar.is_weekend(days), calendar.is_closed(days)
    closure = np.zeros(len(days), bool)
    for each in settings.closures:
        closure |= (days >= np.datetime64(each.start)) & (days <= np.datetime64(each.end))
    weekday = (days.astype(np.intp) + 3) % 7  # 1970 began on a Thursday
    off, holiday = resting | shut, shut & ~resting
    since_christmas_eve = days + 8 - (days + 8).astype("datetime64[Y]")
    return DayKinds(
        weekday=weekday[1:-1],
        off=off[1:-1],
        holiday=holiday[1:-1],
        closure=closure[1:-1],
        bridge=~off[1:-1] & off[:-2] & off[2:] & (holiday[:-2] | holiday[2:]),
        year_end=(~off & (since_christmas_eve < np.timedelta64(10, "D")))[1:-1],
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
