"""The site's local day, which has 23, 24 or 25 hours, as a grid of interval starts."""

from datetime import date, timedelta

import pandas as pd

HOUR = pd.Timedelta(hours=1)
DAY = 24 * HOUR


def day_start(day: date, timezone: str) -> pd.Timestamp:
    """Return the first instant of a local day, also where a clock change skips or repeats midnight."""
    return pd.Timestamp(day).tz_localize(timezone, ambiguous=True, nonexistent="shift_forward")


def day_end(day: date, timezone: str) -> pd.Timestamp:
    """Return the first instant after a local day."""
    return day_start(day + timedelta(days=1), timezone)


def steps_between(start: pd.Timestamp, end: pd.Timestamp, step: pd.Timedelta) -> pd.DatetimeIndex:
    """Return the starts of the intervals that cover [start, end), evenly spaced in real time."""
    count = max(0, -((start - end) // step))
    return pd.date_range(start, periods=count, freq=step, name="timestamp", unit="us")


def rows_between(
    table: pd.DataFrame, start: pd.Timestamp | None = None, end: pd.Timestamp | None = None
) -> pd.DataFrame:
    """Return the rows of a sorted table in [start, end). `.loc` would first check the whole index."""
    times = pd.DatetimeIndex(table.index).tz_convert(None).to_numpy()
    first, stop = (
        None if time is None else int(times.searchsorted(time.to_datetime64())) for time in (start, end)
    )
    return table.iloc[first:stop]


def day_steps(day: date, timezone: str, step: pd.Timedelta) -> pd.DatetimeIndex:
    """Return the starts of a local day's intervals."""
    return steps_between(day_start(day, timezone), day_end(day, timezone), step)


def step_of(index: pd.Index) -> pd.Timedelta:
    """Return the spacing of a regular time index. An index of one row must carry its `freq`."""
    if len(index) > 1:
        step: pd.Timedelta = index[1] - index[0]
        return step
    return pd.Timedelta(pd.DatetimeIndex(index).freq.nanos)  # type: ignore[union-attr]
