"""Finding the columns that hold the time, and what each row's clock showed."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.names import column_name
from gridcast_datasets.reader import home_assistant
from gridcast_datasets.reader.clock import slot_times
from gridcast_datasets.reader.context import Context, Table, listed, option, spread, words
from gridcast_datasets.reader.dates import ABSENT, CLOCK, DATED, EPOCH, YEARS, Moments, parse_moments
from gridcast_datasets.reader.header import SUMMARY
from gridcast_datasets.reader.sections import with_day_headings, with_sections
from gridcast_datasets.settings import ROLES, clock_zone
from gridcast_datasets.steps import DAY, HOUR, MINUTE, SECOND, Times, microseconds

MOST_REMARKS = 100_000
"""Rows with figures but no time: many times what ten years of daily totals and headings come to."""
_WRITE_TIMES = "Write times as 2025-08-14 13:00."
_TIME_WORD = re.compile(
    r"time|date|datum|zeit|tijd|fecha|epoch|unix|\b(ts|dt|t|data|day|tag|start|column 1)\b"
)
_SLOT_WORD = re.compile(
    r"\b(hours?|hr|he|stunde|heure|hora|ora|uur|time|uhrzeit|period[eo]?|interval|slot)\b"
)
_END_WORD = re.compile(
    r"\b(end|ending|\w*ende|eind\w*|fin|fine|fim|slut\w*|loppu\w*|koni?ec|to|bis|tot|till?|until|hasta|he)\b"
    r"|end ?(time|zeit|dat)|(interval|period)end"
)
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
_UTC = r"(?<![a-z])(utc|gmt)|(utc|gmt)(?![a-z])"
_ZONE_NAME = re.compile(
    r"\b[A-Z][a-z]+/[A-Z]\w+|^[-+]\d\d:?\d\d"
    rf"|(?i:(?<![a-z])(?P<european>CES?T|MES?Z)(?![a-z])|({_UTC})( ?[-+]\d\d?(:?\d\d)?)?)"
)
_CLOCK_HEADER = re.compile(r"time|(uhr)?zeit|tijd?|tid|heure|h?ora|klo\w*")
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
    """Whether the table has gridcast's own headers, which make its stamps starts."""
    state_changes: bool = False
    """Whether it is Home Assistant's history, where each row is a change of state."""

    def take(self, rows: Any) -> "Stamps":
        length = None if self.length is None else self.length[rows]
        return replace(
            self, lines=self.lines[rows], wall=self.wall[rows], offset=self.offset[rows], length=length
        )


def read_stamps(table: Table, context: Context) -> tuple[Stamps, pd.DataFrame]:
    """Return the stamps and the other columns, without empty rows, repeated headers and totals."""
    cells = _parts_joined(with_day_headings(table.cells))
    kinds = _kinds(cells)
    start, end = _choose(kinds, cells, context)
    if kinds[start[-1]] == "date" and len(cells) >= 23 * cells[start[-1]].nunique():
        raise context.error("it has many rows for each date, but no column with times of day such as 13:00.")
    moments, closing = _parse(cells, start, kinds, context)
    if end and closing is None:
        closing = _parse(cells, end, kinds, context)[0].wall
    header = " ".join(start)
    reaches_24 = cells[start[-1]].head(3000).astype("str").str.contains(r"(?:^|[ T])24:00").any()
    marks = "end" if reaches_24 or _END_WORD.search(words(start[-1])) else None
    state_changes = column_name(header) == home_assistant.TIME_HEADER
    if (
        closing is not None
        or state_changes
        or _START_WORD.search(words(start[-1]))
        or kinds[start[-1]] == "slot"
    ):
        marks = "start"
    lines = cells.index.to_numpy(np.int64)
    length = None if closing is None else (closing - moments.wall + MINUTE // 2) // MINUTE * MINUTE % DAY
    if length is not None:  # an end such as 00:59 is inclusive
        length = np.where(length % (5 * MINUTE) == 4 * MINUTE, length + MINUTE, length)
    zone_columns = [str(name) for name in cells if _ZONE_HEADER.fullmatch(words(str(name)))]
    zones = [f"time zone: {cells[name].iloc[0]}" for name in zone_columns if cells[name].nunique() == 1]
    zone = _named_zone(header, "\n".join([*zones, table.title]))
    stamps = Stamps(
        lines, *moments, length, zone, marks, _is_tidy(header, cells, moments.offset), state_changes
    )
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


def _kinds(cells: pd.DataFrame) -> dict[str, str]:
    sample = spread(cells, 40)
    return {str(name): kind for name, column in sample.items() if (kind := _kind(str(name), column))}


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
    if _CLOCK_HEADER.fullmatch(words(name)) and mostly(re.compile(r"0[.,]\d+|[012]?\d\.[0-5]\d").fullmatch):
        return "clock"
    if named and mostly(EPOCH.fullmatch):
        return "epoch"
    if _SLOT_WORD.search(words(name)) and mostly(re.compile(r"\d{1,6}(\.0)?").fullmatch):
        return "slot"
    return None


def _parts_joined(cells: pd.DataFrame) -> pd.DataFrame:
    """Make one column of a year, a month and a day, and one of an hour and a minute."""
    found = [next((name for name in cells if re.fullmatch(part, words(str(name)))), None) for part in _PARTS]
    for name, parts, mark, whole in (("date", found[:3], "-", "date"), ("time", found[3:], ":", "clock")):
        if all(parts) and not {"stamp", whole} & set(_kinds(cells).values()):
            first, *rest = (cells[part].astype("str").str.zfill(2) for part in parts)
            cells = cells.drop(columns=parts).assign(**{name: sum((mark + part for part in rest), first)})
    return cells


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
        absolute = re.search(_UTC, name) or re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d\d)$", text)
        return bool(_END_WORD.search(name)), not _START_WORD.search(name), not absolute

    start = min(choices, key=preference)
    _check_one_clock(
        [each for each in choices if preference(each) == preference(start)], sample, kinds, context
    )
    ends = [choice for choice in choices if choice != start and preference(choice)[0]]
    return start, next((end for end in ends if preference(end)[2] == preference(start)[2]), [])


def _check_one_clock(
    choices: list[list[str]], sample: pd.DataFrame, kinds: dict[str, str], context: Context
) -> None:
    """Refuse logs that stand side by side, each with its own times."""
    names, first = list(sample.columns), choices[0][-1]
    for *_, other in choices[1:]:
        at = names.index(other)
        amid_values = set(names[names.index(first) : at]) - set(kinds) and set(names[at:]) - set(kinds)
        if amid_values and kinds[other] == kinds[first] and not sample[other].equals(sample[first]):
            raise context.error(
                f"'{first}' and '{other}' hold different times, so its columns are separate logs. Name one "
                f"with {option('time', 'COLUMN')}, and the other's values with {option('ignore', 'COLUMN')}."
            )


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
    sample = spread(clocks).astype("str")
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
        wall[known] = day + np.rint(numbers * 86400).astype(np.int64) * SECOND
    elif ends_hours:  # 01:00 to 24:00 may go on to 25:00 when the clock changes
        wall[known] = slot_times(day, numbers.astype(np.int64) - 1, HOUR, context) + HOUR
    else:
        wall[known] = _numbered(day, numbers.astype(np.int64), names[1], context)
    return Moments(wall, np.full(len(wall), ABSENT)), None


def _numbered(day: Times, slots: Times, name: str, context: Context) -> Times:
    """Return the starts of a day's numbered intervals."""
    if slots.max() > 300:  # 2345 or 234500 for 23:45
        slots = slots // 100 if slots.max() > 2400 else slots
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
    stated = re.search(
        r"(?:time ?zone|zeitzone|(?:times|stamps|zeiten|zeitangaben)(?: \w+)?? (?:in|are))[^\w+-]+(.*)",
        title,
        re.I,
    )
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
        has_values = any(re.fullmatch(r"[-+]?[\d.,]*\d", cell) for cell in row)
        if SUMMARY.search(stamp) or (SUMMARY.search(" ".join(row)) and not stamp[:1].isdigit()):
            skipped += [line] * has_values
        elif (stamp[:1].isdigit() and (has_values or DATED.match(stamp))) or (
            has_values and line < last_dated
        ):
            unreadable.append((line, stamp))
        elif has_values:
            skipped.append(line)
    if unreadable:
        line, stamp = unreadable[0]
        what = f"'{stamp}' is not a date and time" if stamp else "it has values but no time"
        context.leave_out(len(unreadable), int(np.sum(~undated)), what, _WRITE_TIMES, line)
    if undated.all():
        raise context.error(f"no time in {listed(start)} can be read. {_WRITE_TIMES}")
    if skipped:
        context.note(
            f"Rows without a time, such as totals, were skipped: lines {listed(skipped, 5)}.".replace("'", "")
        )


def _strays(stamps: Stamps, written: "pd.Series[Any]", context: Context) -> Any:
    """Mark times in no plausible year, and a few far from all others, as before a logger's clock is set."""
    first, stop = (np.datetime64(str(year), "us").astype(np.int64) for year in (YEARS.start, YEARS.stop))
    wall = stamps.wall
    stray = (wall < first) | (wall >= stop)
    if np.abs(np.diff(wall)).max(initial=0) > 360 * DAY:
        ordered = np.sort(wall)
        for period in np.split(ordered, np.flatnonzero(np.diff(ordered) > 360 * DAY) + 1):
            if len(period) <= max(1, min(3, len(wall) // 100)):
                stray |= np.isin(wall, period)
    if stray.any():
        row = int(stray.argmax())
        problem = f"the time '{written.iloc[row]}' is a year from the rest, or not in {YEARS[0]}-{YEARS[-1]}"
        context.leave_out(int(stray.sum()), len(wall), problem, "Correct it.", stamps.lines[row])
    return stray


def _on_round_times(wall: Times) -> Times:
    """Take 23:59 for midnight and a spreadsheet's 01:59:59.997 for 02:00, if all rows are so near a step."""
    for step, early in ((5 * MINUTE, MINUTE), (MINUTE, SECOND)) if len(wall) >= 12 else ():
        if all(((part + early) % step <= early + SECOND).all() for part in (wall[:100], wall)):
            return (wall + early) // step * step
    return wall


def _midnight_closes_day(stamps: Stamps) -> Stamps:
    """Move each 00:00 to the end of its date if it stands beside that date's 23:45, and not its 00:15."""
    wall = stamps.wall
    if not (np.abs(np.diff(wall)) >= DAY - HOUR).any():
        return stamps
    times = np.pad(pd.unique(wall), 1, mode="edge")
    at = np.flatnonzero(times[1:-1] % DAY == 0) + 1
    beside = times[[at - 1, at + 1]] - times[at]
    late, early = (beside >= DAY - HOUR) & (beside < DAY), (beside > 0) & (beside <= HOUR)
    closing = late.any(axis=0) & ~early.any(axis=0)
    is_shuffled = np.median(np.abs(np.diff(times))) > HOUR
    if is_shuffled or 2 * closing.sum() <= len(at):
        return stamps
    return replace(stamps, wall=wall + DAY * (wall % DAY == 0), marks=stamps.marks or "end")
