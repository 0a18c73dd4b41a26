"""What programmers pass to `fit` and `predict`: accepted where its meaning is plain, and else refused."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from functools import lru_cache
from numbers import Integral

import numpy as np
import pandas as pd

from gridcast.forecast.place import Place
from gridcast.forecast.settings import ForecastSettings
from gridcast_core.days import HOUR, steps_between
from gridcast_core.errors import UserError

MOST_CATEGORIES = 24
"""Each category of a column becomes an input of its own."""
MOST_STEPS = 20_000_000
"""Nearly forty years of minutes. A longer index comes from a stray date."""

Categories = dict[str, list[str]]
Horizon = pd.DataFrame | pd.Series | pd.DatetimeIndex | int | timedelta | str


def as_settings(given: ForecastSettings | Mapping[str, object] | str | None) -> ForecastSettings:
    """Take settings, a table of them, or a model's name."""
    if isinstance(given, ForecastSettings):
        return given
    if not isinstance(given, Mapping | str | None):
        raise UserError(f"`settings` is {given!r}. Give ForecastSettings, a dict of them or a model's name.")
    return ForecastSettings.parse({"model": given} if isinstance(given, str) else given or {}, "`settings`")


def as_levels(given: Sequence[float] | str | None, settings: ForecastSettings) -> tuple[float, ...]:
    """Take quantile levels, which are by default those of the settings."""
    if isinstance(given, list | tuple) and all(isinstance(level, float) for level in given):
        return _remembered_levels(tuple(given))
    return settings.quantiles if given is None else _checked_levels(given)


def _checked_levels(given: Sequence[float] | str) -> tuple[float, ...]:
    return ForecastSettings.parse({"quantiles": given}, "the call").quantiles


_remembered_levels = lru_cache(_checked_levels)


def as_place(given: Place | str | None) -> Place:
    """Take a place or a country's code."""
    if not isinstance(given, Place | str | None):
        raise UserError(f"`place` is {given!r}. Give a country, as 'DE', or Place('DE', 52.5, 13.4).")
    return given if isinstance(given, Place) else Place(given)


def as_table(given: object, argument: str, unnamed: str, step: pd.Timedelta | None = None) -> pd.DataFrame:
    """Return a table on an evenly spaced, zone-aware index, with NaN in the rows that were missing.

    A Series without a name is called `unnamed`. The `step` is by default the commonest one.
    """
    if isinstance(given, pd.Series):
        given = given.to_frame(unnamed if given.name is None else given.name)
    if not isinstance(given, pd.DataFrame):
        raise UserError(f"`{argument}` is a {type(given).__name__}. Give a pandas DataFrame or Series.")
    if given.columns.dtype != "str":
        given = given.set_axis([str(name) for name in given.columns], axis=1)
    table = _indexed_by_time(given, argument)
    table = table if table.index.is_monotonic_increasing else table.sort_index()
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise UserError(f"`{argument}` has two columns called '{twice}'. Rename one.")
    if table.index.has_duplicates:
        raise UserError(
            f"`{argument}` has several rows for {table.index[table.index.duplicated()][0]}. "
            "Give one row for each time, and one column for each series."
        )
    return _evenly_spaced(table, argument, step) if len(table) > 1 else table


def _indexed_by_time(table: pd.DataFrame, argument: str) -> pd.DataFrame:
    if not isinstance(table.index, pd.DatetimeIndex):
        times = table.select_dtypes(["datetime", "datetimetz"]).columns
        table = table.set_index(times[0]) if len(times) == 1 else table
    if not isinstance(table.index, pd.DatetimeIndex) or table.index.hasnans:
        raise UserError(f"`{argument}` needs a time for each row. Index it by a zone-aware DatetimeIndex.")
    if table.index.tz is None:
        raise UserError(
            f"The times of `{argument}` have no time zone, which the calendar and the sun depend on. "
            f"Add the site's, as in {argument}.tz_localize('Europe/Berlin')."
        )
    return table


def _evenly_spaced(table: pd.DataFrame, argument: str, step: pd.Timedelta | None) -> pd.DataFrame:
    index = pd.DatetimeIndex(table.index)
    gaps = np.diff(index.tz_convert(None).to_numpy())
    sizes, counts = (gaps[:1], [1]) if (gaps == gaps[0]).all() else np.unique(gaps, return_counts=True)
    commonest = pd.Timedelta(sizes[np.argmax(counts)])
    if step is not None and commonest != step:
        raise UserError(
            f"`{argument}` has steps of {commonest / HOUR * 60:g} minutes, and the model works in steps of "
            f"{step / HOUR * 60:g} minutes. Resample it, or train the model again."
        )
    if not HOUR / 60 <= commonest <= HOUR or (sizes % commonest.to_timedelta64()).any():
        raise UserError(
            f"`{argument}` needs even steps of 1 to 60 minutes, and has from {pd.Timedelta(sizes[0])} "
            f"to {pd.Timedelta(sizes[-1])}. Resample it, as in {argument}.resample('15min').mean()."
        )
    if (index[-1] - index[0]) // commonest > MOST_STEPS:
        raise UserError(f"`{argument}` runs from {index[0]} to {index[-1]}. Correct the stray date.")
    if len(sizes) == 1:
        return table
    return table.reindex(steps_between(index[0], index[-1] + commonest, commonest))


def as_ahead(given: Horizon, past: pd.DataFrame, step: pd.Timedelta, furthest: pd.Timedelta) -> pd.DataFrame:
    """Take a table of known-ahead columns, its times alone, or a number of steps or a span after `past`."""
    if isinstance(given, pd.DatetimeIndex):
        given = pd.DataFrame(index=given)
    if isinstance(given, Integral | timedelta | str) and len(past):
        try:
            span = int(given) * step if isinstance(given, Integral) else pd.Timedelta(given)
        except (ValueError, OverflowError):
            span = 0 * step
        if not step <= span <= furthest:
            raise UserError(
                f"`ahead` is {given!r}. Give a number of steps or a span such as '24h', from one step to "
                f"{furthest / HOUR:g} hours."
            )
        start = past.index[-1] + step
        given = pd.DataFrame(index=steps_between(start, start + span, step))
    ahead = as_table(given, "ahead", "", step)
    if not len(ahead):
        raise UserError("`ahead` is empty. Give it a row for each step to forecast.")
    if len(past) and (ahead.index[0] - past.index[-1]) % step:
        raise UserError("The times of `ahead` fall between the steps of `past`. Give both on one grid.")
    return ahead


def as_earlier_forecasts(given: object) -> pd.DataFrame:
    """Take a table of the weather that was foretold for past steps, whatever their spacing."""
    table = given.to_frame() if isinstance(given, pd.Series) else given
    if not isinstance(table, pd.DataFrame):
        raise UserError(f"`weather` is {given!r}. Give 'forecast', 'observed' or earlier forecasts.")
    table = _indexed_by_time(table, "weather")
    if table.index.has_duplicates:
        raise UserError(
            f"`weather` has several rows for {table.index[table.index.duplicated()][0]}. "
            "Keep the one that was foretold a day ahead."
        )
    return table


def require_columns(table: pd.DataFrame, names: Iterable[str], role: str = "") -> None:
    """Refuse a name that is not a column. `role` says where the name came from."""
    for name in names:
        if name not in table:
            close = get_close_matches(str(name).lower(), list(table.columns), n=1)
            advice = (
                f"Did you mean '{close[0]}'?" if close else f"Its columns are: {', '.join(table.columns)}."
            )
            raise UserError(f"The history has no column '{name}'{role}. {advice}")


def categories_of(table: pd.DataFrame, names: Sequence[str]) -> Categories:
    """Return the values of each of these columns that holds categories, and not numbers or flags."""
    found = {}
    for name in names:
        values = table[name].dropna()
        if isinstance(values.dtype, pd.CategoricalDtype) or _numbers(values).isna().any():
            found[name] = sorted(values.astype(str).unique())
            if len(found[name]) > MOST_CATEGORIES:
                raise UserError(
                    f"The known-ahead column '{name}' holds {len(found[name])} different texts, such as "
                    f"'{found[name][-1]}'. Make it numeric, or group it into {MOST_CATEGORIES} at most."
                )
    return found


def as_numbers(table: pd.DataFrame, categories: Categories, required: Sequence[str]) -> pd.DataFrame:
    """Return floats, with a one-hot column such as `shift=night` for each category.

    A `required` column must hold numbers or flags. Other columns of text are left out.
    """
    if categories or any(kind not in (np.float64, np.float32) for kind in table.dtypes):
        table = _encoded(table, categories, required)
    floats = table.to_numpy(float, na_value=np.nan)
    return pd.DataFrame(np.where(np.isfinite(floats), floats, np.nan), table.index, table.columns, copy=False)


def _encoded(table: pd.DataFrame, categories: Categories, required: Sequence[str]) -> pd.DataFrame:
    columns: dict[str, pd.Series] = {}
    for name in table.columns:
        given = table[name].notna()
        if name in categories:
            texts = table[name].astype(str).where(given)
            known = texts.isin(categories[name])
            columns |= {f"{name}={text}": (texts == text).where(known) for text in categories[name]}
        elif (numbers := _numbers(table[name]))[given].notna().all():
            columns[name] = numbers
        elif name in required:
            text = table[name][given & numbers.isna()]
            raise UserError(f"'{name}' is {text.iloc[0]!r} at {text.index[0]}. Make it a number or NaN.")
    return pd.DataFrame(columns, table.index)


def require_known_categories(ahead: pd.DataFrame, categories: Categories) -> None:
    for name in categories.keys() & set(ahead.columns):
        for text in sorted(set(ahead[name].dropna().astype(str)) - set(categories[name])):
            raise UserError(
                f"`ahead` has '{text}' in '{name}', and the model has learnt only: "
                f"{', '.join(categories[name])}. Use one of those, or NaN for the usual."
            )


def _numbers(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "mM":  # times are not quantities
        return pd.Series(np.nan, column.index)
    return pd.to_numeric(column, errors="coerce").astype(float)
