"""Dates and times of day, however they are spelt.

Ten years of minutes hold few distinct dates and clock readings, so a stamp is cut at its first colon and
each distinct half is parsed once.
"""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridcast_datasets.reader.context import Context, option, sample_of, words
from gridcast_datasets.steps import DAY_US, HOUR_US, MINUTE_US, Times

ABSENT = np.iinfo(np.int64).min
YEARS = range(1971, 2101)

_MONTH_NAMES = (
    "jan|ene|gen",
    "feb|fev",
    "mar|mrz|mrt|maa|mae",
    "apr|avr|abr",
    "may|mai|mei|mag|maj",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aou|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|dez|dic|des",
)
_WEEKDAYS = (
    "(?!s[ou]m|tot|max|min|mea|mittel)"
    "(m[aeio]|t[hiou]|w[eo]|fr|s[aouø]|d[io]|l[ouø]|j[eu]|v[eir]|gi|z[ao]|on)"
)
_WORD = r"[^\W\d_]{2,}"
_NUMERIC_DATE = r"\d{1,4}(?:-\d\d?-|/\d\d?/|\. ?\d\d?\. ?|_\d\d_|年\d\d?月)\d{1,4}"
DATED = re.compile(
    rf"['=\"]*(?:\d\d?:\d\d\S*,? (?:[AaPp][Mm] )?)?(?:{_WORD}\.?,? )?(?:{_NUMERIC_DATE}(?![.,]?\d)"
    rf"|\d\d?(?:st|nd|rd|th|\.)?[ /-]?(?:de )?[^\W\d_]{{3,9}}\.?,?[ /-]?(?:de )?\d\d"
    rf"|\d{{4}}[ /-]{_WORD}[ /-]\d"
    rf"|[^\W\d_]{{3,9}}\.?[ -]+\d\d?(?:st|nd|rd|th)?,?[ -]\d\d"
    r"|(?:19|20)\d\d(?:0\d|1[0-2])[0-3]\d(?:[T :_]?\d\d|$))"
)
CLOCK = re.compile(r"\d\d?[AB]?[:h]\d\d(?![\d/])|\d\d? ?[AaPp][Mm]$|\d\d? ?[-–] ?\d\d?$")
EPOCH = re.compile(r"[12]\d{9}(\d{3}){0,3}([.,]\d+)?|[345]\d{4}([.,]\d+)?")

_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(Z|[-+]\d\d:\d\d)?"
_ISO_LENGTH = len("2025-08-14T13:00:00")
_COMPACT = r"^((?:19|20)\d\d)([01]\d)([0-3]\d)[T :_]?([0-2]\d)"
_RESPELLINGS = {
    r"""^['="]+|"$""": "",
    _COMPACT + r"([0-5]\d)([0-5]\d)": r"\1-\2-\3 \4:\5:\6",
    _COMPACT + r":?([0-5]\d)": r"\1-\2-\3 \4:\5",
    _COMPACT + "$": r"\1-\2-\3 \4:00",
    r"(\d{4}[ T,]+(?:klo )?|-\d\d[ T])(\d\d?)\.(\d\d)\.(\d\d)$": r"\1\2:\3:\4",
    r"(\d{4}[ T,]+(?:klo )?|-\d\d[ T]|[./]\d\d )(\d\d?)\.(\d\d)($| [AaPpU])": r"\1\2:\3\4",
    r"(^|[ T])(\d\d?) ?h ?(\d\d)": r"\1\2:\3",
    r"(-\d\d[ T])([0-2]\d)([0-5]\d)$": r"\1\2:\3",
    r"(^| )(\d\d?) ?([AaPp][Mm])$": r"\1\2:00 \3",
    r"(\d[-/.]\d\d?[-/.]\d+[ T])(\d\d?)(Z?)$": r"\1\2:00\3",
    r"^(\d\d?:\d\d(?::\d\d)?(?: ?[AaPp][Mm])?),? +(.*\d[-/. ]+\w+[-/., ]+\d+)$": r"\2 \1",
    r"^(.* \d\d?) (\d\d:\d\d:\d\d(?: [A-Z]+)?) (\d{4})$": r"\1 \3 \2",
}
_HEAD = re.compile(r"(?P<date>.*?)(?:^|[\sT,_;-]+(?:at |um |klo |kl\.? )?)(?P<hour>\d\d?)[AB]?", re.I)
_TAIL = re.compile(
    r"(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?\s*(?:(?P<half>[ap])\.? ?m\.?)?"
    r"\s*(?:uhr|h|dst|[ab*])?"
    r"\s*(?:(?:utc|gmt)?(?P<sign>[-+−])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?"
    r"\s*[(\[]?(?P<zone>[^\W\d][^\d()\[\]]*)?[)\]]?",
    re.I,
)
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3}


class Moments(NamedTuple):
    """What a clock showed, in microseconds, and its UTC offset where that is given. Either may be ABSENT."""

    wall: Times
    offset: Times


def parse_moments(text: "pd.Series[str]", context: Context, *, dated: bool = True) -> Moments:
    """Parse dates with optional times, or with `dated` off, times of day. What is neither is ABSENT."""
    sample = sample_of(text)
    if dated and sample.str.fullmatch(_ISO).all():
        with suppress(pa.ArrowInvalid):  # the common case, at Arrow's speed
            return _iso(pa.array(text.array), has_offsets=len(sample.iloc[0]) > _ISO_LENGTH)
    for pattern, replacement in _RESPELLINGS.items():
        if not (respelt := sample.str.replace(pattern, replacement, regex=True)).equals(sample):
            text, sample = text.str.replace(pattern, replacement, regex=True), respelt
    cells = pa.array(text.array)
    halves = pc.split_pattern(cells, ":", max_splits=1)
    if isinstance(halves, pa.ChunkedArray):
        halves = halves.combine_chunks()
    bounds = halves.offsets.to_numpy()
    timed = np.diff(bounds) == 2
    heads = halves.values.take(bounds[:-1][timed]).dictionary_encode()
    tails = halves.values.take(bounds[:-1][timed] + 1).dictionary_encode()
    bare = halves.values.take(bounds[:-1][~timed]).dictionary_encode()

    matches = [_HEAD.fullmatch(head) for head in heads.dictionary.to_pylist()]
    dates = [match["date"] if match else "" for match in matches] + bare.dictionary.to_pylist()
    days = _days(dates, context) if dated else np.where(np.arange(len(dates)) < len(matches), 0, ABSENT)
    hours = np.array([int(match["hour"]) if match else 99 for match in matches], np.int64)
    zones = _ZONE_HOURS | _own_abbreviations(context.timezone)
    clocks = np.array([_tail(tail, zones) for tail in tails.dictionary.to_pylist()], np.int64).reshape(-1, 3)

    head_at, tail_at = heads.indices.to_numpy(), tails.indices.to_numpy()
    day, hour, rest = days[head_at], hours[head_at], clocks[:, 0][tail_at]
    if (clocks[:, 1] >= 0).any():
        half = clocks[:, 1][tail_at]
        hour = np.where((half >= 0) & (hour <= 12), hour % 12 + half, hour)
    wall, offset = np.full(len(text), ABSENT), np.full(len(text), ABSENT)
    unreadable = (day == ABSENT) | (rest == ABSENT) | (hour > 24)
    wall[timed] = np.where(unreadable, ABSENT, day + hour * HOUR_US + rest)
    wall[~timed] = days[len(matches) :][bare.indices.to_numpy()]
    offset[timed] = clocks[:, 2][tail_at]
    return Moments(wall, offset)


def _iso(cells: Any, has_offsets: bool) -> Moments:
    def instants(strings: Any, zone: str | None) -> Times:
        return np.asarray(strings.cast(pa.timestamp("us", zone)).cast(pa.int64()))

    if not has_offsets:
        return Moments(instants(cells, None), np.full(len(cells), ABSENT))
    without_offset = pc.binary_slice(cells.cast(pa.large_binary()), 0, _ISO_LENGTH)
    wall = instants(without_offset.cast(pa.large_string()), None)
    return Moments(wall, wall - instants(cells, "UTC"))


def _own_abbreviations(timezone: str) -> dict[str, float]:
    """CST and IST mean different things around the world, so only the site's own are understood."""
    seasons = [datetime(2024, month, 15, tzinfo=ZoneInfo(timezone)) for month in (1, 7)]
    return {str(when.tzname()): (when.utcoffset() or timedelta()) / timedelta(hours=1) for when in seasons}


def _tail(text: str, zones: dict[str, float]) -> tuple[int, int, int]:
    """Return the time past the hour, the hours that AM or PM add (or -1), and the UTC offset."""
    match = _TAIL.fullmatch(text)
    if not match or (match["zone"] and not match["sign"] and match["zone"].strip().upper() not in zones):
        return ABSENT, -1, ABSENT
    past = int(match["minute"]) * MINUTE_US + round(float((match["second"] or "0").replace(",", ".")) * 1e6)
    half = {"a": 0, "p": 12}.get((match["half"] or "").lower(), -1)
    if match["sign"]:
        size = int(match["hours"]) * HOUR_US + int(match["minutes"] or 0) * MINUTE_US
        return past, half, size if match["sign"] == "+" else -size
    return past, half, round(zones[match["zone"].strip().upper()] * HOUR_US) if match["zone"] else ABSENT


def _fields(text: str) -> tuple[tuple[int, int, int], tuple[str, ...]] | None:
    """Return a date's three numbers, and the orders of year, month and day that its spelling allows."""
    if compact := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
        return (int(compact[1]), int(compact[2]), int(compact[3])), ("ymd",)
    digits = re.findall(r"\d+", text)
    if text[:1].isalpha() and not re.match("|".join((_WEEKDAYS, *_MONTH_NAMES)), words(text)):
        return None  # "Created 2025-08-14"
    if len(digits) == 2:
        names = re.findall(r"[a-z]{3,}", words(text))
        months = [n for name in names for n, known in enumerate(_MONTH_NAMES, 1) if re.match(known, name)]
        if not months:
            return None
        return (int(digits[0]), months[-1], int(digits[1])), ("ymd",) if len(digits[0]) == 4 else ("dmy",)
    if len(digits) != 3 or max(map(len, digits)) > 4 or re.search(r"\d\W*[^\W\d_年月日]+\W*\d", text):
        return None
    first, second, third = map(int, digits)
    if len(digits[0]) > 2:
        return (first, second, third), ("ymd",)
    return (first, second, third), ("dmy", "mdy") if len(digits[2]) > 2 else ("dmy", "mdy", "ymd")


def _day(fields: tuple[int, int, int], order: str) -> int:
    year, month, day = (fields[order.index(part)] for part in "ymd")
    try:
        return (date(year + 2000 * (year < 100), month, day) - date(1970, 1, 1)).days * DAY_US
    except ValueError:
        return ABSENT


def _days(dates: list[str], context: Context) -> Times:
    parsed = {text: fields for text in dict.fromkeys(dates) if (fields := _fields(text))}
    days = {text: _day(fields, orders[0]) for text, (fields, orders) in parsed.items() if len(orders) == 1}
    if unclear := {text: found for text, found in parsed.items() if len(found[1]) > 1}:
        order = _order(unclear, [day for day in days.values() if day != ABSENT], context)
        days |= {text: _day(fields, order) for text, (fields, _) in unclear.items()}
        jumps = np.diff([days[text] for text in parsed])
        jumps_both_ways = (jumps > 27 * DAY_US).any() and (jumps < -27 * DAY_US).any()
        if len(unclear) < len(days) and jumps_both_ways:
            raise context.error(
                f"its dates are spelt in two ways ('{next(iter(unclear))}') and jump by months, as when a "
                "spreadsheet has swapped day and month in some rows. Use the export as it was downloaded."
            )
    return np.array([days.get(text, ABSENT) for text in dates], np.int64)


def _order(
    dates: dict[str, tuple[tuple[int, int, int], tuple[str, ...]]], sure: list[int], context: Context
) -> str:
    """Return the one order in which the dates exist and follow each other."""
    stated = context.options.day_first
    if stated is not None:
        return "dmy" if stated else "mdy"
    example = next(iter(dates))
    readings = {order: [_day(fields, order) for fields, _ in dates.values()] for order in dates[example][1]}
    fewest = min(days.count(ABSENT) for days in readings.values())
    readings = {order: days for order, days in readings.items() if days.count(ABSENT) == fewest}
    spans = {
        order: np.ptp([day for day in days if day != ABSENT] + sure or [0])
        for order, days in readings.items()
    }
    orders = [order for order in spans if spans[order] <= 2 * min(spans.values())]
    if "dmy" in orders and "." in example:  # nobody who writes dots puts the month first
        orders = ["dmy"]
    if len(orders) > 1 and "/" in example:
        orders = [order for order in orders if order != "ymd"]
    if any(readings[order] != readings[orders[0]] for order in orders):
        raise context.error(
            f"the date '{example}' can be read with the day or the month first. Write it year first, as "
            f"2025-08-14, or set {option('day_first', 'true')} or {option('day_first', 'false')}."
        )
    if len(orders) == 1 and orders != ["ymd"]:
        first = orders == ["dmy"]
        context.note(f"Dates have the {'day' if first else 'month'} first.", day_first=first)
    return orders[0]
