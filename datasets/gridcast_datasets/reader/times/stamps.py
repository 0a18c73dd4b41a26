"""What each row's clock showed, and the rows that show no time."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.names import column_name
from gridcast_datasets.reader.cells.header import SUMMARY
from gridcast_datasets.reader.cells.sections import with_day_headings, with_sections
from gridcast_datasets.reader.context import Context, RawTable, quoted, sample_of, words
from gridcast_datasets.reader.spelling.dates import ABSENT, DATED, YEARS, Moments, parse_moments
from gridcast_datasets.reader.times import home_assistant
from gridcast_datasets.reader.times.clock import Stamps, slot_times
from gridcast_datasets.reader.times.columns import (
    END_WORD,
    START_WORD,
    UTC_WORD,
    choose_columns,
    time_kinds,
    with_parts_joined,
)
from gridcast_datasets.settings import ROLES, clock_zone
from gridcast_datasets.steps import DAY_US, HOUR_US, MINUTE_US, SECOND_US, Times, microseconds

MOST_REMARKS = 100_000
"""Rows with figures but no time: many times what ten years of daily totals and headings come to."""
_WRITE_TIMES = "Write times as 2025-08-14 13:00."
_ZONE_HEADER = re.compile(r"time ?zone|tz|zeitzone|(utc|tz) offset")
_ZONE_NAME = re.compile(
    r"\b[A-Z][a-z]+/[A-Z]\w+|^[-+]\d\d:?\d\d"
    rf"|(?i:(?<![a-z])(?P<european>CES?T|MES?Z)(?![a-z])|({UTC_WORD})( ?[-+]\d\d?(:?\d\d)?)?)"
)
_ZONE_STATED = re.compile(
    r"(?:time ?zone|zeitzone|(?:times|stamps|zeiten|zeitangaben)(?: \w+)?? (?:in|are))[^\w+-]+(.*)", re.I
)
_RANGE = r"^(.*\d:\d\d.*?)(?: +(?:-|to|bis|à) +| *[–—~] *)(.*\d:\d\d.*)$"
_ISO_RANGE = r"^(.*\d:\d\d[^/]*)/(\d{4}-.*)$"
_TIGHT_RANGE = r"^((?:.*[ T])?\d\d?:\d\d)-(\d\d?:\d\d)$"


def read_stamps(table: RawTable, context: Context) -> tuple[Stamps, pd.DataFrame]:
    """Return the stamps and the other columns, without empty rows, repeated headers and totals."""
    cells = with_parts_joined(with_day_headings(table.cells))
    kinds = time_kinds(cells)
    start, end = choose_columns(kinds, cells, context)
    if kinds[start[-1]] == "date" and len(cells) >= 23 * cells[start[-1]].nunique():
        raise context.error("it has many rows for each date, but no column with times of day such as 13:00.")
    moments, closing = _parse(cells, start, kinds, context)
    if end and closing is None:
        closing = _parse(cells, end, kinds, context)[0].wall
    header = " ".join(start)
    reaches_24 = cells[start[-1]].head(3000).astype("str").str.contains(r"(?:^|[ T])24:00").any()
    marks = "end" if reaches_24 or END_WORD.search(words(start[-1])) else None
    state_changes = column_name(header) == home_assistant.TIME_HEADER
    says_start = START_WORD.search(words(start[-1])) or kinds[start[-1]] == "slot"
    if closing is not None or state_changes or says_start:
        marks = "start"
    lines, length = cells.index.to_numpy(np.int64), None
    if closing is not None:
        length = (closing - moments.wall + MINUTE_US // 2) // MINUTE_US * MINUTE_US % DAY_US
        length += MINUTE_US * (length % (5 * MINUTE_US) == 4 * MINUTE_US)  # an end such as 00:59 is inclusive
    zone_columns = [str(name) for name in cells if _ZONE_HEADER.fullmatch(words(str(name)))]
    zones = [f"time zone: {cells[name].iloc[0]}" for name in zone_columns if cells[name].nunique() == 1]
    zone = _named_zone(header, "\n".join([*zones, table.title]))
    is_tidy = _is_tidy(header, cells, moments.offset)
    stamps = Stamps(lines, *moments, length, zone, marks, is_tidy, state_changes)
    if (undated := stamps.wall == ABSENT).any():
        _check_undated(cells, undated, start, context)
        cells = with_sections(replace(table, cells=cells), start[0], stamps.wall, context)
        stamps = stamps.take(~undated)
    if (stray := _strays(stamps, cells[start[0]], context)).any():
        stamps, cells = stamps.take(~stray), cells[~stray]
    if column_name(header) != "timestamp":
        context.note(f"The time is in {' and '.join(f'{name!r}' for name in start)}.")
    timed = [name for name, kind in kinds.items() if kind not in ("slot", "epoch") or name in start + end]
    stamps = _midnight_closes_day(replace(stamps, wall=_on_round_times(stamps.wall)))
    return stamps, cells.drop(columns=timed + zone_columns)


def _is_tidy(header: str, cells: pd.DataFrame, offset: Times) -> bool:
    own = set(ROLES.values())
    if column_name(header) != "timestamp":
        return any(str(name).lower() in own for name in cells)
    return bool(offset[0] != ABSENT or own & {column_name(str(name)) for name in cells})


def _parse(
    cells: pd.DataFrame, names: list[str], kinds: dict[str, str], context: Context
) -> tuple[Moments, Times | None]:
    """Return the moments, and the ends if the cells are ranges."""
    if len(names) == 1:
        return _column(cells[names[0]], kinds[names[0]], context)
    dates, clocks = cells[names[0]], cells[names[1]]
    if pd.api.types.is_string_dtype(dates):  # a date may stand only in its day's first row
        dates = dates.mask((dates == "") & (clocks != "")).ffill().fillna("")
    day = _column(dates, kinds[names[0]], context)[0].wall
    known = day != ABSENT
    day = np.where(known, day // DAY_US * DAY_US, 0)
    sample = sample_of(clocks).astype("str")
    if kinds[names[1]] == "clock" and sample.str.fullmatch(r"(1\d|2[0-4]|0?[1-9])\.[0-5]\d").any():
        clocks, sample = (text.astype("str").str.replace(".", ":") for text in (clocks, sample))
    ends_hours = sample.str.fullmatch(r"\d\d?:00(:00)?|\D*").all() and sample.str.match("24").any()
    is_share = sample.str.fullmatch(r"0[.,]\d+").any()
    if kinds[names[1]] == "clock" and not (ends_hours or is_share):
        clock, closing = _column(clocks, "clock", context)
        wall = np.where(known & (clock.wall != ABSENT), day + clock.wall, ABSENT)
        return Moments(wall, clock.offset), closing
    text = clocks.astype("str").str.replace(",", ".").str.replace(":.*", "", regex=True)
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(float)
    known &= np.isfinite(numbers)
    wall, day, numbers = np.full(len(day), ABSENT), day[known], numbers[known]
    if is_share or not known.any():  # a spreadsheet's time of day, without its format
        wall[known] = day + np.rint(numbers * 86400).astype(np.int64) * SECOND_US
    elif ends_hours:  # 01:00 to 24:00 may go on to 25:00 when the clock changes
        wall[known] = slot_times(day, numbers.astype(np.int64) - 1, HOUR_US, context) + HOUR_US
    else:
        wall[known] = _numbered(day, numbers.astype(np.int64), names[1], context)
    return Moments(wall, np.full(len(wall), ABSENT)), None


def _numbered(day: Times, slots: Times, name: str, context: Context) -> Times:
    """Return the starts of a day's numbered intervals."""
    if slots.max() > 300:  # 2345 or 234500 for 23:45
        slots = slots // 100 if slots.max() > 2400 else slots
        ends = END_WORD.search(words(name)) or slots.max() == 2400
        wall = day + slots // 100 * HOUR_US + slots % 100 * MINUTE_US
        return wall - int(np.median(np.diff(np.unique(wall)))) if ends else wall
    count = pd.Series(slots).groupby(day).nunique().max()
    per_day = min((24, 48, 96, 144, 288), key=lambda usual: abs(usual - count))
    if slots.min() > 0 and (slots.max() < per_day - per_day // 24 or count < 23):
        raise context.error(
            f"'{name}' may count from 0 or from 1. Give times of day, such as 13:00, instead."
        )
    context.note(f"'{name}' counts a day's {per_day} intervals from {min(slots.min(), 1)}.")
    return slot_times(day, slots - min(slots.min(), 1), DAY_US // per_day, context)


def _column(column: "pd.Series[Any]", kind: str, context: Context) -> tuple[Moments, Times | None]:
    if pd.api.types.is_datetime64_any_dtype(column):
        instants = microseconds(pd.DatetimeIndex(column))
        return Moments(instants, np.full(len(column), ABSENT if column.dt.tz is None else 0)), None
    if kind == "epoch":
        return _epoch(column), None
    text, dated = column.astype("str").fillna(""), kind != "clock"
    if not dated:
        text = text.str.replace(r"^(\d\d?) ?[-–] ?(\d\d?)$", r"\1:00 - \2:00", regex=True)
    sample = sample_of(text, 20)
    for pattern in (_RANGE, _ISO_RANGE, _TIGHT_RANGE):
        halves = sample.str.extract(pattern).dropna()
        few_endings = len(halves) < 2 or 2 * halves[1].nunique() <= min(len(halves), 6)
        is_offset = pattern == _TIGHT_RANGE and dated and few_endings
        if 2 * len(halves) >= len(sample) and not is_offset:
            opening, closing = (text.str.replace(pattern, half, regex=True) for half in (r"\1", r"\2"))
            starts = parse_moments(opening, context, dated=dated)
            return starts, parse_moments(closing, context, dated=False).wall
    return parse_moments(text, context, dated=dated), None


def _epoch(column: "pd.Series[Any]") -> Moments:
    """Read Unix time in any of its units, or a spreadsheet's count of days on the local clock."""
    text = column.str.replace(",", ".") if pd.api.types.is_string_dtype(column) else column
    count = pd.to_numeric(text, errors="coerce").to_numpy(float)
    size = np.nanmedian(count)
    seconds = (count - 25569) * 86400 if size < 1e6 else count / 1000 ** ((np.log10(size) - 8) // 3)
    seconds = seconds.round(0 if size < 1e6 else 3).clip(-1e12, 1e12)
    wall = np.where(np.isnan(seconds), ABSENT, np.nan_to_num(seconds * 1e6).round().astype(np.int64))
    return Moments(wall, np.full(len(wall), ABSENT if size < 1e6 else 0))


def _named_zone(header: str, title: str) -> tzinfo | None:
    """Return the zone that the time column's header or a title row's "Time zone: ..." gives."""
    if fixed := re.search(r"utc_offset_seconds: (-?[0-5]?\d{1,4})\b", title):  # Open-Meteo's, all year
        return timezone(timedelta(seconds=int(fixed[1])))
    stated = _ZONE_STATED.search(title)
    for text in (header, stated[1] if stated else ""):
        for found in _ZONE_NAME.finditer(text):
            with suppress(ValueError):  # "Date/Time"
                return clock_zone("Europe/Brussels" if found["european"] else found[0])
    return None


def _check_undated(cells: pd.DataFrame, undated: Any, start: list[str], context: Context) -> None:
    """Account for each row without a time that is not empty, a header or a remark."""
    last_dated = cells.index[~undated].max() if not undated.all() else np.inf
    texts = cells[undated].astype("str").fillna("")
    texts = texts[np.any([column.str.contains(r"\d") for _, column in texts.items()], axis=0)]
    if len(texts) > MOST_REMARKS:
        raise context.error(f"{len(texts):,} of its rows have no time. {_WRITE_TIMES}", texts.index[0])
    skipped, unreadable = [], []
    stamps, values = texts[start].to_numpy(), texts.drop(columns=start).to_numpy()
    for line, parts, row in zip(texts.index, stamps, values, strict=True):
        stamp = " ".join(parts).strip()
        is_figures = stamp[:1].isdigit()
        has_values = any(re.fullmatch(r"[-+]?[\d.,]*\d", cell) for cell in row)
        if SUMMARY.search(stamp) or (SUMMARY.search(" ".join(row)) and not is_figures):
            skipped += [line] * has_values
        elif (is_figures and DATED.match(stamp)) or (has_values and (is_figures or line < last_dated)):
            unreadable.append((line, stamp))
        elif has_values:
            skipped.append(line)
    if unreadable:
        line, stamp = unreadable[0]
        what = f"'{stamp}' is not a date and time" if stamp else "it has values but no time"
        context.leave_out(len(unreadable), int(np.sum(~undated)), what, _WRITE_TIMES, line)
    if undated.all():
        raise context.error(f"no time in {quoted(start)} can be read. {_WRITE_TIMES}")
    if skipped:
        lines = quoted(skipped, 5).replace("'", "")
        context.note(f"Rows without a time, such as totals, were skipped: lines {lines}.")


def _strays(stamps: Stamps, written: "pd.Series[Any]", context: Context) -> Any:
    """Mark times in no plausible year, and a few far from all others, as before a logger's clock is set."""
    first, stop = (np.datetime64(str(year), "us").astype(np.int64) for year in (YEARS.start, YEARS.stop))
    wall = stamps.wall
    stray = (wall < first) | (wall >= stop)
    steps = np.diff(wall)
    if max(steps.max(initial=0), -steps.min(initial=0)) > 360 * DAY_US:
        ordered = np.sort(wall)
        for period in np.split(ordered, np.flatnonzero(np.diff(ordered) > 360 * DAY_US) + 1):
            if len(period) <= max(1, min(3, len(wall) // 100)):
                stray |= np.isin(wall, period)
    if stray.any():
        row = int(stray.argmax())
        problem = f"the time '{written.iloc[row]}' is a year from the rest, or not in {YEARS[0]}-{YEARS[-1]}"
        context.leave_out(int(stray.sum()), len(wall), problem, "Correct it.", stamps.lines[row])
    return stray


def _on_round_times(wall: Times) -> Times:
    """Take 23:59 for midnight and a spreadsheet's 01:59:59.997 for 02:00, if all rows are so near a step."""
    for step, early in ((5 * MINUTE_US, MINUTE_US), (MINUTE_US, SECOND_US)) if len(wall) >= 12 else ():
        if all(((part + early) % step <= early + SECOND_US).all() for part in (wall[:100], wall)):
            return (wall + early) // step * step
    return wall


def _midnight_closes_day(stamps: Stamps) -> Stamps:
    """Move each 00:00 to the end of its date if it stands beside that date's 23:45, and not its 00:15."""
    wall = stamps.wall
    if not (np.abs(np.diff(wall)) >= DAY_US - HOUR_US).any():
        return stamps
    times = np.pad(pd.unique(wall), 1, mode="edge")
    at = np.flatnonzero(times[1:-1] % DAY_US == 0) + 1
    beside = times[[at - 1, at + 1]] - times[at]
    late, early = (beside >= DAY_US - HOUR_US) & (beside < DAY_US), (beside > 0) & (beside <= HOUR_US)
    closing = late.any(axis=0) & ~early.any(axis=0)
    is_shuffled = np.median(np.abs(np.diff(times))) > HOUR_US
    if is_shuffled or 2 * closing.sum() <= len(at):
        return stamps
    return replace(stamps, wall=wall + DAY_US * (wall % DAY_US == 0), marks=stamps.marks or "end")
