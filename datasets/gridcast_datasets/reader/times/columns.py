"""Finding the columns that hold the time."""

import re
from typing import Any

import pandas as pd

from gridcast_core.names import column_name
from gridcast_datasets.reader.context import Context, option, quoted, sample_of, words
from gridcast_datasets.reader.spelling.dates import CLOCK, DATED, EPOCH

_TIME_WORD = re.compile(
    r"time|date|datum|zeit|tijd|fecha|epoch|unix|\b(ts|dt|t|data|day|tag|start|column 1)\b"
)
_SLOT_WORD = re.compile(
    r"\b(hours?|hr|he|stunde|heure|hora|ora|uur|time|uhrzeit|period[eo]?|interval|slot)\b"
)
END_WORD = re.compile(
    r"\b(end|ending|\w*ende|eind\w*|fin|fine|fim|slut\w*|loppu\w*|koni?ec|to|bis|tot|till?|until|hasta|he)\b"
    r"|end ?(time|zeit|dat)|(interval|period)end"
)
START_WORD = re.compile(r"start|\b(begin\w*|from|von|ab|van|fra|debut|inizio|desde)\b")
_BOOKKEEPING = re.compile(r"revis|creat|modif|export|download|publish|issued|erstellt")
_PARTS = (
    "year|jahr|annee|jaar",
    "month|monat|mois|maand",
    "day|tag|jour|dag",
    "hour|stunde|heure|uur",
    "minutes?",
)
UTC_WORD = r"(?<![a-z])(utc|gmt)|(utc|gmt)(?![a-z])"
_CLOCK_HEADER = re.compile(r"time|(uhr)?zeit|tijd?|tid|heure|h?ora|klo\w*")


def time_kinds(cells: pd.DataFrame) -> dict[str, str]:
    sample = sample_of(cells, 40)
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
        has_time = any(re.search(r":\d\d|\d{10}|\d[ T]\d\d?([.h]\d\d|$| ?[AP]M)", text) for text in texts)
        return "stamp" if has_time else "date"
    if mostly(CLOCK.match):
        return "clock"
    if _CLOCK_HEADER.fullmatch(words(name)) and mostly(re.compile(r"0[.,]\d+|[012]?\d\.[0-5]\d").fullmatch):
        return "clock"
    if named and mostly(EPOCH.fullmatch):
        return "epoch"
    if _SLOT_WORD.search(words(name)) and mostly(re.compile(r"\d{1,6}(\.0)?").fullmatch):
        return "slot"
    return None


def with_parts_joined(cells: pd.DataFrame) -> pd.DataFrame:
    """Make one column of a year, a month and a day, and one of an hour and a minute."""
    found = [next((name for name in cells if re.fullmatch(part, words(str(name)))), None) for part in _PARTS]
    for name, parts, mark, whole in (("date", found[:3], "-", "date"), ("time", found[3:], ":", "clock")):
        if all(parts) and not {"stamp", whole} & set(time_kinds(cells).values()):
            first, *rest = (cells[part].astype("str").str.zfill(2) for part in parts)
            cells = cells.drop(columns=parts).assign(**{name: sum((mark + part for part in rest), first)})
    return cells


def choose_columns(
    kinds: dict[str, str], cells: pd.DataFrame, context: Context
) -> tuple[list[str], list[str]]:
    """Return the columns of each interval's stamp, and those of its end if there are any."""
    if context.options.time:
        by_name = {column_name(name): name for name in cells.columns}
        chosen = [by_name.get(column_name(name), name) for name in context.options.time]
        if len(chosen) > 2 or not all(name in kinds for name in chosen):
            raise context.error(
                f"`time` names {quoted(chosen)}, but times are in: {quoted(kinds) or 'no column'}."
            )
        return sorted(chosen, key=lambda name: kinds[name] in ("clock", "slot")), []
    sample = sample_of(cells)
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
            f"none of its columns ({quoted(cells)}) holds dates with times. Write them as 2025-08-14 13:00."
        )
    distinct = [len(sample[choice].drop_duplicates()) for choice in choices]
    enough = 0.9 * max(distinct)
    choices = [choice for choice, count in zip(choices, distinct, strict=True) if count >= enough]
    for last_resort in ("date", "slot", "epoch"):
        choices = [choice for choice in choices if kinds[choice[-1]] != last_resort] or choices

    def preference(choice: list[str]) -> tuple[bool, bool, bool]:
        text, name = str(sample[choice[-1]].iloc[0]), words(choice[-1])
        absolute = re.search(UTC_WORD, name) or re.search(r":\d\d(\.\d+)? ?(Z|[-+]\d\d:?\d\d)$", text)
        return bool(END_WORD.search(name)), not START_WORD.search(name), not absolute

    start = min(choices, key=preference)
    equals = [choice for choice in choices if preference(choice) == preference(start)]
    _check_one_clock(equals, sample, kinds, context)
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
