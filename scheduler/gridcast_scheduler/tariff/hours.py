"""Hours of the year as a tariff names them: months, days of the week and clock times."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, time
from math import gcd
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BeforeValidator, model_validator

from gridcast_core.days import step_of
from gridcast_core.settings import Settings

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
DAY_GROUPS = {"weekday": "mon-fri", "weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
DAY_SECONDS = 86_400


def _positions(given: Any, names: Sequence[str]) -> list[int]:
    """Read names, their abbreviations and ranges such as "nov-feb" as positions in `names`."""

    def position(word: str) -> int:
        if names is MONTHS and word.isdecimal() and 1 <= int(word) <= len(names):
            return int(word) - 1
        found = [number for number, name in enumerate(names) if word and name.startswith(word)]
        if len(found) != 1:
            raise ValueError(f"'{word}' is not one of {', '.join(name[:3] for name in names)}.")
        return found[0]

    positions: set[int] = set()
    for item in given if isinstance(given, list | tuple) else str(given).split(","):
        text = str(item).strip().lower()
        ends = [position(word.strip()) for word in re.split("[-–]", DAY_GROUPS.get(text, text), maxsplit=1)]
        positions.update((ends[0] + k) % len(names) for k in range((ends[-1] - ends[0]) % len(names) + 1))
    if not positions:
        raise ValueError("the list is empty, so it never applies. Leave it out to mean all.")
    return sorted(positions)


def _clock_text(given: Any) -> str:
    text = given.isoformat() if isinstance(given, time) else str(given).strip().lower()
    if match := re.fullmatch(r"(\d{1,2})(?::([0-5]\d)(?::00)?)? ?([ap]m)?", text):
        hour, minute = int(match[1]), int(match[2] or 0)
        if match[3] and 1 <= hour <= 12:
            return f"{hour % 12 + 12 * (match[3] == 'pm'):02}:{minute:02}"
        if not match[3] and (hour, minute) <= (24, 0):
            return f"{hour:02}:{minute:02}"
    raise ValueError(f'{given!r} is not a time of day. Write it as "07:30".')


def clock_seconds(clock: str) -> int:
    return int(clock[:2]) * 3600 + int(clock[3:]) * 60


def day_names(given: Any) -> list[str]:
    """Read days of the week, and ranges of them, as their three-letter names."""
    if "workday" in str(given).lower():
        raise ValueError(
            'a utility keeps its own holidays. Write "mon-fri", and list them in tariff.holidays.'
        )
    return [DAYS[position][:3] for position in _positions(given, DAYS)]


DayNames = Annotated[tuple[str, ...], BeforeValidator(day_names)]
MonthNumbers = Annotated[tuple[int, ...], BeforeValidator(lambda v: [k + 1 for k in _positions(v, MONTHS)])]
ClockText = Annotated[str, BeforeValidator(_clock_text)]


@dataclass(frozen=True)
class Slots:
    """Steps cut into equal slots, so finely that no boundary of a tariff falls inside one."""

    wall: NDArray[np.int64]
    """The local clock at each slot's start, in seconds since 1970, as [step, slot]."""
    seconds: int
    holidays: NDArray[np.int64]

    @classmethod
    def cut(cls, index: pd.DatetimeIndex, grain_seconds: int, holidays: Iterable[date] = ()) -> Self:
        step = round(step_of(index).total_seconds())
        starts = index.tz_localize(None).to_numpy().astype("datetime64[s]").astype(np.int64)
        seconds = gcd(step, grain_seconds, int(starts[0]))
        days_off = np.array(list(holidays), dtype="datetime64[D]").astype(np.int64)
        return cls(starts[:, None] + np.arange(0, step, seconds), seconds, days_off)

    def months(self, first_day: int = 1) -> NDArray[np.int64]:
        """Number each slot's month from January 1970, where months begin on `first_day`."""
        days = self.wall // DAY_SECONDS - (first_day - 1)
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


class Hours(Settings):
    """Some hours of the year, on the local clock."""

    months: MonthNumbers = tuple(range(1, 13))
    """Numbers, names or ranges, as `[6, 7]` or `"nov-feb"`. By default all year."""
    days: DayNames = tuple(day[:3] for day in DAYS)
    """Names or ranges, as `["sat", "sun"]` or `"mon-fri"`. By default every day."""
    start: ClockText = "00:00"
    """The local time at which the hours begin."""
    end: ClockText = "24:00"
    """The time at which they end. Hours that run past midnight belong to the day on which they begin."""

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if self.start == "24:00" or self.start == self.end != "00:00":
            raise ValueError(
                f"start is {self.start} and end is {self.end}. Leave both out to mean the whole day."
            )
        return self

    @property
    def grain_seconds(self) -> int:
        """The longest step, up to an hour, on which both ends fall."""
        return gcd(3600, clock_seconds(self.start), clock_seconds(self.end))

    def holds(self, slots: Slots) -> NDArray[np.bool_]:
        """Return whether each slot lies in these hours. A holiday counts as a Sunday."""
        length = (clock_seconds(self.end) - clock_seconds(self.start)) % DAY_SECONDS or DAY_SECONDS
        day, since_start = np.divmod(slots.wall - clock_seconds(self.start), DAY_SECONDS)
        weekday = np.where(np.isin(day, slots.holidays), 6, (day + 3) % 7)  # 1970 began on a Thursday
        on_day = np.array([name[:3] in self.days for name in DAYS])
        in_month = np.array([number in self.months for number in range(1, 13)])
        inside: NDArray[np.bool_] = (since_start < length) & on_day[weekday] & in_month[slots.months() % 12]
        return inside
