"""A building's hourly history, and the windows of days by hours that the network reads from it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gridcast.forecast.features.calendar import day_kinds
from gridcast.forecast.place import Place
from gridcast.forecast.settings import ForecastSettings

Values = NDArray[np.float32]

HOURS = 24
WINDOW_DAYS = 112
"""The days from which a window's profiles are averaged."""
GRAPH_DAYS = 56
"""The latest of them, which are the graph's nodes."""
YEAR_DAYS = 364
"""Whole weeks, so that a year before is the same weekday."""


class Calendar(IntEnum):
    """The channels of a calendar array: the day's `DayKinds`, and the hour."""

    OFF = 0
    HOLIDAY = 1
    BRIDGE = 2
    YEAR_END = 3
    AFTER_OFF = 4
    BEFORE_OFF = 5
    WEEKDAY = 6
    CLOCK_HOUR = 7


def hourly_calendar(start: np.datetime64, hours: int, place: Place, settings: ForecastSettings) -> Values:
    """Return [hour, Calendar] for the hours of the local clock from `start`."""
    times = start + np.arange(hours) * np.timedelta64(1, "h")
    dates = times.astype("datetime64[D]")
    day = (dates - dates[0]).astype(int)
    kinds = day_kinds(dates[0], day[-1] + 1, place, settings)
    daily = np.column_stack([getattr(kinds, channel.name.lower()) for channel in list(Calendar)[:-1]])
    return np.column_stack([daily[day], (times - dates) / np.timedelta64(1, "h")]).astype(np.float32)


@dataclass(frozen=True)
class DayWindow:
    """Rows of 24 hours, which start at the issue time's hour. Gaps are NaN."""

    load: Values
    """[day, hour]: what the network may see. A lead of several days is a gap before the last row."""
    actual: Values
    """[day, hour]: what it is scored against."""
    temperature: Values
    year_before: Values
    """[day, hour]: the load 364 days earlier."""
    calendar: Values
    """[day, hour, Calendar]"""


@dataclass(frozen=True)
class Batch:
    """Windows, stacked along a first axis."""

    load: Tensor
    actual: Tensor
    temperature: Tensor
    year_before: Tensor
    calendar: Tensor

    @classmethod
    def of(cls, windows: Sequence[DayWindow]) -> Self:
        stacks = (np.stack([getattr(window, field.name) for window in windows]) for field in fields(cls))
        return cls(*(torch.from_numpy(stack) for stack in stacks))


@dataclass(frozen=True)
class Building:
    """Hourly means by the local clock, so that a change to summer time moves no habit."""

    load: Values
    temperature: Values
    calendar: Values

    def last_days(self) -> NDArray[np.intp]:
        """Return the days on which a training window may end: those with readings, after the first weeks."""
        days = np.unique(np.flatnonzero(np.isfinite(self.load)) // HOURS)
        return days[min(GRAPH_DAYS, len(days) // 2) :]

    def window(self, end: int) -> DayWindow:
        """Return the window whose last row ends before the hour `end`."""
        load = _rows(self.load, end)
        return DayWindow(
            load=load,
            actual=load.copy(),
            temperature=_rows(self.temperature, end),
            year_before=_rows(self.load, end - YEAR_DAYS * HOURS),
            calendar=_rows(self.calendar, end, fill=0.0),
        )


def _rows(hourly: Values, end: int, fill: float = np.nan) -> Values:
    rows = np.full((WINDOW_DAYS * HOURS, *hourly.shape[1:]), fill, np.float32)
    start = end - len(rows)
    inside = hourly[max(start, 0) : max(end, 0)]
    rows[max(-start, 0) :][: len(inside)] = inside
    return rows.reshape(WINDOW_DAYS, HOURS, *hourly.shape[1:])
