"""Finding the columns that hold the time, and what each row's clock showed."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.names import column_name
from gridcast_datasets.reader.clock import slot_times
from gridcast_datasets.reader.context import Context, Table, listed, spread, words
from gridcast_datasets.reader.dates import ABSENT, CLOCK, DATED, EPOCH, YEARS, Moments, parse_moments
from gridcast_datasets.reader.header import SUMMARY
from gridcast_datasets.settings import clock_zone
from gridcast_datasets.steps import DAY, HOUR, MINUTE, Times, microseconds

_TIME_WORD = re.compile(
    r"time|date|datum|zeit|tijd|fecha|epoch|unix|\b(ts|dt|t|data|day|tag|start|column 1)\b"
)
_SLOT_WORD = re.compile(
    r"\b(hours?|hr|he|stunde|heure|hora|ora|uur|time|uhrzeit|period[eo]?|interval|slot)\b"
)
_END_WORD = re.compile(r"\b(end|ende|ending|eind\w*|fin|fine|to|bis|tot|til|till|until|hasta|he)\b|end ?time")
_START_WORD = re.compile(r"start|\b(begin\w*|from|von|ab|van|fra|debut|inizio|desde)\b")
_BOOKKEEPING = re.compile(r"revis|creat|modif|export|download|publish|issued|erstellt")
_ZONE_HEADER = re.compile(r"time ?zone|tz|zeitzone|(utc|tz) offset")
_PARTS = (
    "year|jahr|annee|jaar",
    "month|monat|mois|maand",
    "day|tag|jour|dag",
    "hour|stunde|heure|uur",
    "minutes?",
)
_ZONE_NAME = re.compile(
    r"\b[A-Z][a-z]+/[A-Z]\w+|^[-+]\d\d:?\d\d"
    r"|(?i:(?<![a-z])(?:(?P<european>CES?T|MES?Z)(?![a-z])|(utc|gmt)(?![a-z])( ?[-+]\d\d?(:?\d\d)?)?))"
)
_RANGE = r"^(.*\d:\d\d.*?)(?: +(?:-|to|bis|à) +| *[–—~] *)(.*\d:\d\d.*)$"
_ISO_RANGE = r"^(.*\d:\d\d[^/]*)/(\d{4}-.*)$"
_TIGHT_RANGE = r"^((?:.*[ T])?\d\d?:\d\d)-(\d\d?:\d\d)$"


@dataclass(frozen=True)
class Stamps:
    """Each row's line, wall clock and UTC offset, and the length of its interval where the file gives it."""

    lines: Times
    wall: Times
    offset: Times
    length: Times | None = None
    zone: tzinfo | None = None
    """The zone that the file names."""
    marks: str | None = None
    """Which end of an interval the file says that a stamp is: "start" or "end"."""
    tidy: bool = False
    """Whether the column has gridcast's own name."""

    def take(self, rows: Any) -> "Stamps":
        length = None if self.length is None else self.length[rows]
        return replace(
            self, lines=self.lines[rows], wall=self.wall[rows], offset=self.offset[rows], length=length
        )


def read_stamps(table: Table, context: Context) -> tuple[Stamps, pd.DataFrame]:
    """Return the stamps and the other columns, without empty rows, repeated headers and totals."""
    cells = table.cells
    kinds = {
        str(name): kind for name, column in spread(cells, 40).items() if (kind := _kind(str(name), column))
    }
    parts = [next((n for n in cells if re.fullmatch(part, words(str(n)))), None) for part in _PARTS]
    if all(parts[:4]) and not {"stamp", "date"} & set(kinds.values()):
        cells, kinds = _from_parts(cells, [str(part) for part in parts if part]), {"timestamp": "stamp"}
    start, end = _choose(kinds, cells, context)
    moments, closing = _parse(cells, start, kinds, context)
    if end and closing is None:
        closing = _parse(cells, end, kinds, context)[0].wall
    header = " ".join(start)
    marks = "end" if _END_WORD.search(words(start[-1])) else None
    if closing is not None or _START_WORD.search(words(start[-1])) or kinds[start[-1]] == "slot":
        marks = "start"
    lines = cells.index.to_numpy(np.int64)
    length = None if closing is None else (closing - moments.wall + MINUTE // 2) // MINUTE * MINUTE % DAY
    if length is not None:  # an end such as 00:59 is inclusive
        length = np.where(length % (5 * MINUTE) == 4 * MINUTE, length + MINUTE, length)
    zone_columns = [str(name) for name in cells if _ZONE_HEADER.fullmatch(words(str(name)))]
    zones = [f"time zone: {cells[name].iloc[0]}" for name in zone_columns if cells[name].nunique() == 1]
    zone = _named_zone(header, "\n".join([*zones, table.title]))
    stamps = Stamps(lines, *moments, length, zone, marks, column_name(header) == "timestamp")
    if (undated := stamps.wall == ABSENT).any():
        _check_undated(cells, undated, start, context)
        stamps, cells = stamps.take(~undated), cells[~undated]
    _check_years(stamps, cells, start, context)
    if not stamps.tidy:
        context.note(f"The time is in {' and '.join(f'{name!r}' for name in start)}.")
    timed = [name for name, kind in kinds.items() if kind not in ("slot", "epoch") or name in start + end]
    return _midnight_closes_day(stamps), cells.drop(columns=timed + zone_columns)


def _kind(name: str, sample: "pd.Series[Any]") -> str | None:
    """Classify a column as a stamp, date, clock, epoch (a count of seconds or days) or slot (1 to 24)."""
    if pd.api.types.is_datetime64_any_dtype(sample):
        return "stamp"
    texts = [text for text in map(str, sample.dropna()) if text]

    def mostly(test: Any) -> bool:
        return 2 * sum(bool(test(text)) for text in texts) >= len(texts) > 0

    named = _TIME_WORD.search(words(name))
    if mostly(DATED.match) and (named or not mostly(str.isdigit)):
        return (
            "stamp"
            if any(re.search(r":\d\d|\d{10}|\d[ T]\d\d?([.h]\d\d|$| ?[AP]M)", text) for text in texts)
            else "date"
        )
    if mostly(CLOCK.match):
        return "clock"
    if named and mostly(EPOCH.fullmatch):
        return "epoch"
    if _SLOT_WORD.search(words(name)) and mostly(re.compile(r"\d{1,4}(\.0)?").fullmatch):
        return "slot"
    return None


def _from_parts(cells: pd.DataFrame, parts: list[str]) -> pd.DataFrame:
    year, month, day, hour, *minute = (cells[part].astype("str").str.zfill(2) for part in parts)
    stamp = year + "-" + month + "-" + day + " " + hour + ":" + (minute[0] if minute else "00")
    return cells.drop(columns=parts).assign(timestamp=stamp)


def _choose(kinds: dict[str, str], cells: pd.DataFrame, context: Context) -> tuple[list[str], list[str]]:
    """Return the columns of each interval's stamp, and those of its end if there are any."""
    if context.options.time:
        by_name = {column_name(name): name for name in cells.columns}
        chosen = [by_name.get(column_name(name), name) for name in context.options.time]
        if len(chosen) > 2 or not all(name in kinds for name in chosen):
            raise context.error(
                f"`time` names {listed(chosen)}, but times are in: {listed(kinds) or 'no column'}."
            )
        return sorted(chosen, key=lambda name: kinds[name] in ("clock", "slot")), []
    sample = spread(cells)
    days = [name for name, kind in kinds.items() if kind in ("stamp", "date", "epoch")]
    days = [name for name in days if not _BOOKKEEPING.search(words(name))] or days
    choices = [[name] for name in days]
    for name in (name for name, kind in kinds.items() if kind in ("clock", "slot") and days):
        dates = [day for day in days if kinds[day] == "date"] or days
        before = [day for day in dates if list(kinds).index(day) < list(kinds).index(name)]
        day = before[-1] if before else dates[0]
        if kinds[day] == "date" or sample[day].nunique() <= len(sample) / 2:
            choices.append([day, name])
    if not choices:
        raise context.error(
            f"none of its columns ({listed(cells)}) holds dates with times. Write them as 2025-08-14 13:00."
        )
    distinct = [len(sample[choice].drop_duplicates()) for choice in choices]
    choices = [
        choice for choice, count in zip(choices, distinct, strict=True) if count >= 0.9 * max(distinct)
    ]
    for last_resort in ("date", "slot", "epoch"):
        choices = [choice for choice in choices if kinds[choice[-1]] != last_resort] or choices

    def preference(choice: list[str]) -> tuple[bool, bool, bool]:
        text, name = str(sample[choice[-1]].iloc[0]), words(choice[-1])
        absolute = re.search(r"\b(utc|gmt)\b", name) or re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d\d)$", text)
        return bool(_END_WORD.search(name)), not _START_WORD.search(name), not absolute

    start = min(choices, key=preference)
    ends = [choice for choice in choices if choice != start and preference(choice)[0]]
    return start, next((end for end in ends if preference(end)[2] == preference(start)[2]), [])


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
    day = np.where(known, day // DAY * DAY, 0)
    if kinds[names[1]] == "slot":
        slots = pd.to_numeric(clocks, errors="coerce").to_numpy(float)
        known &= ~np.isnan(slots)
        wall = np.full(len(day), ABSENT)
        wall[known] = _numbered(day[known], slots[known].astype(np.int64), names[1], context)
        return Moments(wall, np.full(len(day), ABSENT)), None
    clock, closing = _column(clocks, "clock", context)
    return Moments(np.where(known & (clock.wall != ABSENT), day + clock.wall, ABSENT), clock.offset), closing


def _numbered(day: Times, slots: Times, name: str, context: Context) -> Times:
    """Return the starts of a day's numbered intervals."""
    if slots.max() > 300:  # 2345 for 23:45
        ends = _END_WORD.search(words(name)) or slots.max() == 2400
        wall = day + slots // 100 * HOUR + slots % 100 * MINUTE
        return wall - int(np.median(np.diff(np.unique(wall)))) if ends else wall
    count = pd.Series(slots).groupby(day).nunique().max()
    per_day = min((24, 48, 96, 144, 288), key=lambda usual: abs(usual - count))
    if slots.min() > 0 and (slots.max() < per_day - per_day // 24 or count < 23):
        raise context.error(
            f"'{name}' may count from 0 or from 1. Give times of day, such as 13:00, instead."
        )
    context.note(f"'{name}' counts a day's {per_day} intervals from {min(slots.min(), 1)}.")
    return slot_times(day, slots - min(slots.min(), 1), DAY // per_day, context)


def _column(column: "pd.Series[Any]", kind: str, context: Context) -> tuple[Moments, Times | None]:
    if pd.api.types.is_datetime64_any_dtype(column):
        instants = microseconds(pd.DatetimeIndex(column))
        return Moments(instants, np.full(len(column), ABSENT if column.dt.tz is None else 0)), None
    if kind == "epoch":
        return _epoch(column), None
    text, dated = column.astype("str").fillna(""), kind != "clock"
    if not dated:
        text = text.str.replace(r"^(\d\d?) ?[-–] ?(\d\d?)$", r"\1:00 - \2:00", regex=True)
    sample = spread(text, 20)
    for pattern in (_RANGE, _ISO_RANGE, _TIGHT_RANGE):
        halves = sample.str.extract(pattern).dropna()
        is_offset = (
            pattern == _TIGHT_RANGE
            and dated
            and (len(halves) < 2 or 2 * halves[1].nunique() <= min(len(halves), 6))
        )
        if 2 * len(halves) >= len(sample) and not is_offset:
            opening, closing = (text.str.replace(pattern, half, regex=True) for half in (r"\1", r"\2"))
            return parse_moments(opening, context, dated=dated), parse_moments(
                closing, context, dated=False
            ).wall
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
    if fixed := re.search(
        r"utc_offset_seconds: (-?[0-5]?\d{1,4})\b", title
    ):  # Open-Meteo keeps one offset throughout
        return timezone(timedelta(seconds=int(fixed[1])))
    stated = re.search(r"(?:time ?zone|zeitzone)[^\w+-]+(.*)", title, re.I)
    for text in (header, stated[1] if stated else ""):
        for found in _ZONE_NAME.finditer(text):
            with suppress(ValueError):  # "Date/Time"
                return clock_zone("Europe/Brussels" if found["european"] else found[0])
    return None


def _check_undated(cells: pd.DataFrame, undated: Any, start: list[str], context: Context) -> None:
    """Refuse a row without a time unless it is empty, a header, a total or a remark."""
    last_dated = cells.index[~undated].max() if not undated.all() else np.inf
    skipped = []
    for line, row in cells[undated].astype("str").fillna("").iterrows():
        stamp = " ".join(row[start]).strip()
        has_values = any(re.fullmatch(r"[-+]?[\d.,]*\d", cell) for cell in row.drop(start))
        if SUMMARY.search(" ".join(row)) and not stamp[:1].isdigit():
            skipped.append(line)
        elif (stamp[:1].isdigit() and (has_values or DATED.match(stamp))) or (
            has_values and line < last_dated
        ):
            what = f"'{stamp}' is not a date and time" if stamp else "it has values but no time"
            raise context.error(f"{what}. Correct it, as in 2025-08-14 13:00, or delete the line.", line)
        elif has_values:
            skipped.append(line)
    if undated.all():
        raise context.error(f"no time in {listed(start)} can be read. Write them as 2025-08-14 13:00.")
    if skipped:
        context.note(
            f"Rows without a time, such as totals, were skipped: lines {listed(skipped, 5)}.".replace("'", "")
        )


def _check_years(stamps: Stamps, cells: pd.DataFrame, start: list[str], context: Context) -> None:
    first, stop = (np.datetime64(str(year), "us").astype(np.int64) for year in (YEARS.start, YEARS.stop))
    if (stray := (stamps.wall < first) | (stamps.wall >= stop)).any():
        row = int(stray.argmax())
        raise context.error(
            f"the time '{cells[start[0]].iloc[row]}' lies outside the years {YEARS[0]} to {YEARS[-1]}. "
            "Correct it or delete the line.",
            stamps.lines[row],
        )


def _midnight_closes_day(stamps: Stamps) -> Stamps:
    """Move a 00:00 that follows 23:45 under the same date to the end of that day."""
    wall = stamps.wall
    rows = np.flatnonzero(wall[1:] % DAY == 0) + 1
    following = np.append(wall, wall[-1] + DAY + 1)[rows + 1] if len(rows) else rows
    since = wall[rows - 1] - wall[rows]
    rows = rows[(since >= DAY - HOUR) & (since < DAY) & (following > wall[rows] + DAY)]
    if not len(rows) or len(rows) < 0.5 * np.sum(wall % DAY == 0):
        return stamps
    wall = wall.copy()
    wall[rows] += DAY
    return replace(stamps, wall=wall, marks=stamps.marks or "end")
