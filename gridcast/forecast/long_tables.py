"""Long tables, with a row for each series and time, as Nixtla's libraries have them."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

import pandas as pd

from gridcast_core.errors import UserError
from gridcast_core.names import zone_name

ID, TIME, VALUE = "unique_id", "ds", "y"


def split_series(
    table: pd.DataFrame, argument: str, timezone: str | None, required: Sequence[str] = ()
) -> dict[Hashable, pd.DataFrame]:
    """Return each series' rows, indexed by local time. Times without a zone are on the local clock."""
    if not isinstance(table, pd.DataFrame):
        raise UserError(f"{argument} is a {type(table).__name__}. Give a pandas DataFrame.")
    for name in (name for name in (ID, TIME, *required) if name not in table):
        raise UserError(
            f"{argument} has no column '{name}', only: {', '.join(map(str, table.columns))}. "
            f"A long table has the series' name in {ID}, the time in {TIME} and the reading in {VALUE}."
        )
    if table.empty or table[[ID, TIME]].isna().any(axis=None):
        raise UserError(f"{argument} needs some rows, each with a {ID} and a {TIME}.")
    times = _times(table[TIME], argument)
    zone = _zone(timezone, table[TIME], argument)
    by_series = table.drop(columns=[ID, TIME]).set_axis(times).groupby(table[ID].array, sort=False)
    return {name: _local(rows, zone) for name, rows in by_series}


def has_zone(table: pd.DataFrame) -> bool:
    """Whether the times of a table that `split_series` took carry a zone or an offset."""
    return _times(table[TIME].iloc[:1], "the table").tz is not None


@contextmanager
def about_series(name: Hashable) -> Iterator[None]:
    """Say in an error which series it concerns."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{ID} {name!r}: {error}") from None


def _times(column: pd.Series, argument: str) -> pd.DatetimeIndex:
    if pd.api.types.is_datetime64_any_dtype(column):
        return pd.DatetimeIndex(column)
    try:
        texts = column.astype(str)
        zoned = pd.to_datetime(texts.iloc[0], format="ISO8601").tz is not None
        return pd.DatetimeIndex(pd.to_datetime(texts, format="ISO8601", utc=zoned))
    except ValueError:
        raise UserError(f"{TIME} in {argument} must hold times, such as 2025-08-14 13:00.") from None


def _zone(timezone: str | None, column: pd.Series, argument: str) -> str:
    own = getattr(column.dtype, "tz", None)
    if timezone is None and own is None:
        raise UserError(f"Give the time zone of the buildings in {argument}, such as Europe/Berlin.")
    try:
        return zone_name(str(timezone or own))
    except ValueError as error:
        raise UserError(str(error)) from None


def _local(rows: pd.DataFrame, zone: str) -> pd.DataFrame:
    times = pd.DatetimeIndex(rows.index)
    if times.tz is not None:
        return rows.tz_convert(zone)
    # Of the hour that the clock repeats in autumn, the first rows are summer time.
    local = times.tz_localize(zone, ambiguous=~times.duplicated(), nonexistent="NaT")
    return rows.set_axis(local)[local.notna()]
