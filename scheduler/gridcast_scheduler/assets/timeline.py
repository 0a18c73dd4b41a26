"""Steps in time, and the stretches of the local clock that assets and grid events are tied to."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from itertools import compress
from typing import Annotated, Any, NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, PlainValidator, TypeAdapter

from gridcast_core.days import step_of
from gridcast_core.settings import word
from gridcast_core.workdays import WorkCalendar
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.hours import DAYS, ClockText, clock_seconds, day_names

EVERY_DAY = tuple(day[:3] for day in DAYS)
WORKDAYS = "workdays"
_clock = TypeAdapter(ClockText)


def _days(given: Any) -> list[str]:
    items = given if isinstance(given, list | tuple) else str(given).split(",")
    weekdays = [item for item in items if word(item) not in (WORKDAYS, "workday", "working_days")]
    if len(weekdays) == len(items):
        return day_names(weekdays)
    return [WORKDAYS, *(day_names(weekdays) if weekdays else ())]


Days = Annotated[tuple[str, ...], BeforeValidator(_days)]
"""Days of the week, or "workdays", which leaves out the weekend, public holidays and closures."""


def _moment(given: Any) -> str | datetime:
    try:
        if isinstance(given, date):
            return given if isinstance(given, datetime) else datetime.combine(given, time())
        if re.match(r"\s*\d{4}-", str(given)):
            return datetime.fromisoformat(str(given).strip().upper())
        return _clock.validate_python(given)
    except ValueError:
        raise ValueError(f'{given!r} is not a time. Write it as "07:30" or "2025-06-01 07:30".') from None


Moment = Annotated[str | datetime, PlainValidator(_moment)]
"""A time of day, which comes round daily, or one date and time. Both are local unless an offset is given."""


def require_order(start: str | datetime, end: str | datetime, keys: tuple[str, str]) -> None:
    """Refuse a dated stretch that ends before it begins."""
    if isinstance(start, datetime) and isinstance(end, datetime):
        if (start.tzinfo is None) != (end.tzinfo is None):
            raise ValueError(f"give an offset from UTC for both {keys[0]} and {keys[1]}, or for neither.")
        if end <= start:
            raise ValueError(f"{keys[1]} ({end}) is not after {keys[0]} ({start}). Correct one of them.")


class Span(NamedTuple):
    """A stretch of time, in hours since a timeline's start."""

    start: float
    end: float


@dataclass(frozen=True)
class StepTimeline:
    """Evenly spaced steps. `start` is in UTC, so that sums of time are right across clock changes."""

    start: datetime
    hours: float
    steps: int
    zone: ZoneInfo
    calendar: WorkCalendar

    @classmethod
    def of(cls, index: pd.Index, timezone: str, calendar: WorkCalendar) -> Self:
        start = index[0].to_pydatetime().astimezone(UTC)
        return cls(start, step_of(index).total_seconds() / 3600, len(index), ZoneInfo(timezone), calendar)

    @property
    def length(self) -> float:
        return round(self.steps * self.hours, 9)

    @cached_property
    def days(self) -> list[date]:
        """The local date on which each step begins."""
        return [self.time(step * self.hours).date() for step in range(self.steps)]

    def time(self, hours: float) -> datetime:
        """Return the local time some hours after the start."""
        return (self.start + timedelta(seconds=round(hours * 3600))).astimezone(self.zone)

    def offset(self, moment: datetime) -> float:
        """Return the hours from the start to a time, which is local unless it has an offset."""
        aware = moment if moment.tzinfo else moment.replace(tzinfo=self.zone)
        return round((aware.astimezone(UTC) - self.start).total_seconds() / 3600, 9)

    def spans(
        self, start: str | datetime, end: str | datetime, days: tuple[str, ...] = EVERY_DAY
    ) -> list[Span]:
        """Return each stretch from `start` to the next `end` that overlaps the steps, uncut."""
        if isinstance(start, datetime):
            first = self.offset(start)
            found = [Span(first, self.next(end, after=first))]
        elif isinstance(end, datetime):
            last = self.offset(end)
            day = self.time(last).date()
            starts = (self._on(day - timedelta(days=back), start) for back in (0, 1, 2))
            found = [Span(next(first for first in starts if first < last), last)]
        else:
            day_before = self.time(0).date() - timedelta(days=1)
            dates = [day_before + timedelta(days=k) for k in range(int(self.length // 24) + 3)]
            found = [
                Span(self._on(day, start), self._on(day + timedelta(days=end <= start), end))
                for day in self._among(dates, days)
            ]
        return [span for span in found if max(span.start, 0) < min(span.end, self.length)]

    def next(self, moment: str | datetime, after: float) -> float:
        """Return the hours until a dated moment, or until a time of day first comes round again."""
        if isinstance(moment, datetime):
            return self.offset(moment)
        day = self.time(after).date()
        return next(at for k in (0, 1, 2) if (at := self._on(day + timedelta(days=k), moment)) > after)

    def share(self, *spans: Span) -> Floats:
        """Return the share of each step that lies within the spans, which must not overlap."""
        edges = np.arange(self.steps + 1) * self.hours
        inside = sum((np.diff(np.clip(edges, *span)) for span in spans), np.zeros(self.steps))
        return np.round(inside / self.hours, 6)

    def words(self, steps: slice) -> str:
        """Name some steps by the local clock, with the weekday where the timeline spans several days."""
        first, last = self.time(steps.start * self.hours), self.time(steps.stop * self.hours)
        last_day = f" on {last:%a}" if last - first > timedelta(hours=24) else ""
        return f"{self.clock(steps.start)}–{last:%H:%M}{last_day}"

    def clock(self, step: float) -> str:
        moment = self.time(step * self.hours)
        one_day = self.time(0).date() == self.time(self.length - self.hours).date() == moment.date()
        return f"{moment:%H:%M}" if one_day else f"{moment:%a %H:%M}"

    def _among(self, dates: list[date], days: tuple[str, ...]) -> list[date]:
        chosen = np.array([EVERY_DAY[day.weekday()] in days for day in dates])
        if WORKDAYS in days:
            chosen |= self.calendar.is_workday(np.array(dates, "datetime64[D]"))
        return list(compress(dates, chosen))

    def _on(self, day: date, clock: str) -> float:
        return self.offset(datetime.combine(day, time()) + timedelta(seconds=clock_seconds(clock)))
