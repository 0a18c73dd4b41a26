"""Days and issue times as users give them."""

from datetime import date, datetime, timedelta

import pandas as pd

from gridcast_core.days import HOUR, day_end, day_start
from gridcast_core.errors import UserError

YEARS = range(1970, 2200)
METER_LAG = 72 * HOUR
"""Portals publish whole days up to two days late, so readings of this age are no cause for concern."""
MOST_DAYS_AHEAD = 35


def now(timezone: str) -> pd.Timestamp:
    """Return the present time at the site."""
    return pd.Timestamp.now(timezone)


def parse_day(day: date | str, timezone: str) -> date:
    """Read an ISO date, "today" or "tomorrow". Other spellings could mean two days, and are refused."""
    if isinstance(day, datetime):
        day = pd.Timestamp(day).tz_convert(timezone).date() if day.tzinfo else day.date()
    text = str(day).strip().lower()
    if text in ("today", "tomorrow"):
        return now(timezone).date() + timedelta(days=text == "tomorrow")
    return _iso(text, "a day. Write it as year-month-day, such as 2025-08-14").date()


def parse_time(time: datetime | str, timezone: str) -> pd.Timestamp:
    """Read an ISO time. Without an offset it is on the site's clock."""
    stamp = pd.Timestamp(_iso(str(time).strip(), "a time. Write it as 2025-08-13T12:00"))
    if stamp.tz is not None:
        return stamp.tz_convert(timezone)
    try:
        return stamp.tz_localize(timezone)
    except ValueError:
        raise UserError(
            f"The clocks in {timezone} skip or repeat {stamp:%Y-%m-%d %H:%M}. "
            f"Add the offset, as in {stamp.tz_localize(timezone, True, 'shift_forward').isoformat()}."
        ) from None


def issue_window(
    timezone: str, step: pd.Timedelta, day: date | str | None = None, issued_at: datetime | str | None = None
) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Return the start of the step that holds the issue time, and the end of the day asked for.

    The day defaults to the one after the issue time, and the issue time to now, or to a past day's start.
    """
    issue = now(timezone) if issued_at is None else parse_time(issued_at, timezone)
    day = issue.date() + timedelta(days=1) if day is None else parse_day(day, timezone)
    end = day_end(day, timezone)
    if issue >= end and issued_at is not None:
        raise UserError(
            f"The issue time {issue:%Y-%m-%d %H:%M} is after the day {day}. Give an earlier --issued-at."
        )
    if issue >= end:
        issue = day_start(day, timezone)
    if (day - issue.date()).days > MOST_DAYS_AHEAD:
        raise UserError(
            f"{day} is more than {MOST_DAYS_AHEAD} days after the issue time, {issue:%Y-%m-%d %H:%M}, "
            "which is as far as gridcast looks ahead. Check the day."
        )
    return issue - (issue - day_start(issue.date(), timezone)) % step, end


def _iso(text: str, expected: str) -> datetime:
    try:
        parsed = datetime.fromisoformat(text.upper().replace("/", "-"))
    except ValueError:
        raise UserError(f"'{text}' is not {expected}.") from None
    if parsed.year not in YEARS:
        raise UserError(f"'{text}' is outside the years {YEARS[0]} to {YEARS[-1]}. Check the year.")
    return parsed
