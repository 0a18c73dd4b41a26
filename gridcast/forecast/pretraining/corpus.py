"""Reading the buildings to pretrain on: a folder of wide tables, or one long table."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.forecast.arguments import as_numbers
from gridcast.forecast.long_tables import VALUE, about_series, split_series
from gridcast.forecast.place import Place
from gridcast.forecast.pretraining.days import HOURS, Building, Values, hourly_calendar
from gridcast.forecast.pretraining.sampling import Corpus
from gridcast.forecast.settings import ForecastSettings
from gridcast_core.days import DAY
from gridcast_core.errors import UserError
from gridcast_core.names import zone_name

LISTING = "buildings.csv"
FEWEST_DAYS = 14
LONGEST_YEARS = 60


def read_corpus(
    given: Path | pd.DataFrame, timezone: str | None = None, country: str | None = None
) -> Corpus:
    """Read a corpus, less its buildings with under two weeks of readings.

    `timezone` and `country` serve for a long table, and for a folder's buildings that state none.
    """
    name = str(given) if isinstance(given, Path) else "`corpus`"
    if isinstance(given, Path) and given.is_dir():
        corpus = _read_folder(given, timezone, country)
    else:
        corpus = _from_long(_read_table(given) if isinstance(given, Path) else given, name, timezone, country)
    usable = [
        (building, share)
        for building, share in corpus
        if share > 0 and np.isfinite(building.load).sum() >= FEWEST_DAYS * HOURS
    ]
    if not usable:
        raise UserError(f"No building in {name} has {FEWEST_DAYS} days of readings, at least one an hour.")
    return Corpus([building for building, _ in usable], [share for _, share in usable])


def building_of(load: pd.Series, temperature: pd.Series | None, country: str | None) -> Building:
    """Make a building of series on one index of local, zone-aware times."""
    hourly = _by_the_clock(load.to_frame(VALUE).assign(temp_c=np.nan if temperature is None else temperature))
    return _building(hourly[VALUE], hourly["temp_c"], country)


def _from_long(
    table: pd.DataFrame, argument: str, timezone: str | None, country: str | None
) -> list[tuple[Building, float]]:
    buildings = []
    for name, rows in split_series(table, argument, timezone, [VALUE]).items():
        with about_series(name):
            buildings.append((building_of(rows[VALUE], rows.get("temp_c"), country), 1.0))
    return buildings


def _read_folder(folder: Path, timezone: str | None, country: str | None) -> list[tuple[Building, float]]:
    listing, buildings = _read_listing(folder / LISTING, timezone, country), []
    for (source, zone), rows in listing.groupby(["source", "timezone"]):
        loads = _read_wide(folder, str(source), list(rows["building"]), str(zone))
        columns = [name for name in rows["temperature_column"].unique() if name]
        weather = _read_wide(folder, f"{source}_temp", columns, str(zone)) if columns else pd.DataFrame()
        weather = weather.reindex(index=loads.index, columns=[*columns, ""])
        for row in rows.to_dict("records"):
            building = _building(loads[row["building"]], weather[row["temperature_column"]], row["country"])
            buildings.append((building, row["weight"]))
    return buildings


def _read_listing(path: Path, timezone: str | None, country: str | None) -> pd.DataFrame:
    defaults = {"timezone": timezone or "", "country": country or "", "temperature_column": "", "weight": ""}
    listing = _read_table(path, as_text=True).reindex(columns=["source", "building", *defaults])
    listing = listing.astype(object).fillna(defaults).fillna("")
    if listing.empty or (listing[["source", "building", "timezone"]] == "").any(axis=None):
        raise UserError(f"{path} needs a row for each building, with its source, building and timezone.")
    # By default a source is drawn by the square root of its size, so that none drowns the rest.
    by_size = listing.groupby("source")["source"].transform("size") ** -0.5
    weights = pd.to_numeric(listing["weight"].where(listing["weight"] != "", by_size), errors="coerce")
    if not weights.between(0, 1e12).all():
        raise UserError(f"Each weight in {path} must be a number from 0 up, or empty.")
    return listing.assign(weight=weights).drop_duplicates(["source", "building"])


def _read_wide(folder: Path, name: str, columns: list[str], zone: str) -> pd.DataFrame:
    path = folder / f"{name}.parquet"
    table = _read_table(path).rename(columns=str)
    for column in (column for column in columns if column not in table):
        raise UserError(f"{path} has no column '{column}', which {LISTING} names.")
    if getattr(table.index, "tz", None) is None or table.empty:
        raise UserError(f"{path} must be indexed by zone-aware times, each the start of an interval.")
    try:
        return _by_the_clock(table[columns].tz_convert(zone_name(zone)))
    except ValueError as error:
        raise UserError(f"{folder / LISTING}: {error}") from None


def _read_table(path: Path, as_text: bool = False) -> pd.DataFrame:
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        return pd.read_csv(path, dtype=str if as_text else None, skipinitialspace=True)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read {path} ({error}). A corpus is a long table in a CSV or Parquet file, "
            f"or a folder with {LISTING} and a Parquet file for each source."
        ) from None


def _by_the_clock(table: pd.DataFrame) -> pd.DataFrame:
    """Return hourly means on the local clock, from a midnight."""
    first, last = table.index.min(), table.index.max()
    if last - first > LONGEST_YEARS * 365 * DAY:
        raise UserError(f"The readings run from {first} to {last}. Correct the stray date.")
    hourly = as_numbers(table, {}, list(table.columns)).tz_localize(None).resample("h").mean()
    return hourly.reindex(pd.date_range(hourly.index[0].normalize(), hourly.index[-1], freq="h"))


def _building(load: pd.Series, temperature: pd.Series, country: str | None) -> Building:
    calendar = _calendar(load.index.to_numpy()[0], len(load), country or None)
    return Building(load.to_numpy(np.float32), temperature.to_numpy(np.float32), calendar)


@cache
def _calendar(start: np.datetime64, hours: int, country: str | None) -> Values:
    return hourly_calendar(start, hours, Place(country), ForecastSettings())
