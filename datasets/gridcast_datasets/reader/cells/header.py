"""Finding the header among title rows, unit rows and data."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby, pairwise, zip_longest

import pandas as pd

from gridcast_datasets.reader.context import Context
from gridcast_datasets.reader.spelling.dates import CLOCK, DATED, EPOCH
from gridcast_datasets.units import parse_unit, split_unit

HEAD_ROWS = 250
"""The header is looked for in this many rows."""
SUMMARY = re.compile(
    r"\b(total\w*|totaal|sum|summe|somme|gesamt\w*|min\w*|max\w*|avg|average|mean|mittel\w*)\b", re.I
)
UNNAMED = "unnamed column"
BEYOND = "column beyond the header"

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Header:
    """The columns' names, how many rows come before the data, and the text above the names."""

    names: list[str]
    rows: int
    title: str


def is_data(row: list[str]) -> bool:
    """Whether a row begins with a time or holds a date, rather than heading columns with them."""
    filled = [cell for cell in row if cell]
    if not filled or filled[0].startswith("#"):
        return False
    numbers = sum(bool(_NUMBER.fullmatch(cell)) and cell.count(".") < 2 for cell in filled)
    dates = sum(bool(DATED.match(cell) or EPOCH.fullmatch(cell)) for cell in filled[:12])
    if not numbers and len(filled) > 2 and all(DATED.match(cell) for cell in row[1:] if cell):
        return bool(DATED.match(row[0]))
    return bool(dates or (CLOCK.match(filled[0]) and numbers) or (numbers == len(filled) > 2 and row[0]))


def find_header(rows: list[list[str]], context: Context) -> Header:
    """Return the header above the longest run of data rows."""
    filled = [(number, row) for number, row in enumerate(rows) if any(row)]
    data = [is_data(row) for _, row in filled]
    runs = [list(run) for dated, run in groupby(range(len(filled)), data.__getitem__) if dated]
    if not runs:
        what = "it has a header but no rows" if len(filled) == 1 else "none of its first rows has a date"
        raise context.error(
            f"{what}. It needs rows with a date and time, such as 2025-08-14 13:00, and values."
        )
    # Of the sections of a long table, the first has the header.
    run = next((run for run in runs if len(run) >= 23 and 2 * len(run) >= max(map(len, runs))), None) or max(
        reversed(runs), key=lambda run: sum(sum(map(bool, filled[at][1])) for at in run)
    )
    for at in reversed(range(run[0])):
        row = filled[at][1]
        has_numbers = any(_NUMBER.fullmatch(cell) for cell in row)
        if not data[at] and any(row[1:]) and not (has_numbers and at and data[at - 1] and len(row) < 24):
            break
    else:
        context.note("It has no header, so its columns are numbered.")
        width = max(len(filled[at][1]) for at in run)
        return Header([f"column {position + 1}" for position in range(width)], 0, "")
    at = next(earliest for earliest, (_, other) in enumerate(filled) if other == row)  # joined exports
    names, top = _names([row for _, row in filled[: at + 1]], filled[run[0]][1])
    if top:
        context.note(
            f"The data begins after row {filled[at][0] + 1}; what stands above the header was skipped."
        )
    return Header(names, filled[at][0] + 1, _title([row for _, row in filled[:top]]))


def _title(rows: list[list[str]]) -> str:
    """Return the title rows, and a row of labels above a row of values as "label: value"."""
    pairs = [zip(*two, strict=True) for two in pairwise(rows) if 2 < len(two[0]) == len(two[1])]
    labelled = [f"{label}: {value}" for pair in pairs for label, value in pair if label and value]
    return "\n".join([*labelled, *map(" ".join, rows)])


def _names(above: list[list[str]], first: list[str]) -> tuple[list[str], int]:
    """Return the names, which a row of units may follow, and the position of their row."""
    at, units = len(above) - 1, list[str]()
    values = [column for column, cell in enumerate(first) if not (DATED.match(cell) or CLOCK.match(cell))]

    def over_values(row: list[str]) -> list[str]:
        return [row[column] for column in values if column < len(row) and row[column]]

    lowest = over_values(above[at])
    unit_count = sum(bool(parse_unit(cell) or re.fullmatch(r"[\[(].*[\])]|-", cell)) for cell in lowest)
    if at and 2 * unit_count > len(lowest) <= len(over_values(above[at - 1])) and not is_data(above[at - 1]):
        at, units = at - 1, above[at]
    if at and {cell.lower() for cell in over_values(above[at])} <= {"analog", "counter", "status"} and units:
        at -= 1
    # Of stacked rows (device, serial number, channel, type), the one that tells the columns apart names them.
    block = [at]
    while block[-1] and len(over_values(above[block[-1] - 1])) >= len(over_values(above[at])) > 1:
        block.append(block[-1] - 1)
    if 2 * len(set(over_values(above[at]))) <= len(over_values(above[at])):
        at = max(block, key=lambda row: len(set(over_values(above[row]))))
    names = [_with_unit(name, unit) for name, unit in zip_longest(above[at], units, fillvalue="")]
    if at and len(over_values(above[at - 1])) > 1 and not is_data(above[at - 1]):
        # A merged cell such as "Import" spans its "kW" and "Status", and tells them from those of "Export".
        upper = pd.Series([cell or None for cell in above[at - 1]])
        spans = upper.reindex(range(len(names))).ffill().fillna("")
        counts = Counter(names)
        names = [
            f"{span} {name}" if name and counts[name] > 1 else name
            for span, name in zip(spans, names, strict=True)
        ]
    return names, at


def _with_unit(name: str, unit: str) -> str:
    own = split_unit(name)[1]
    is_repeated = own and (own.kind == "price" or own == parse_unit(unit))
    adds_nothing = is_repeated or unit.strip("[]()") in ("", "-")
    return name if adds_nothing else f"{name} {unit}"


def under_header(cells: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return the cells with a distinct name for each column."""
    seen: Counter[str] = Counter()
    distinct = []
    for position in range(cells.shape[1]):
        name = " ".join(names[position].split()).lstrip("# ") if position < len(names) else BEYOND
        name = name or UNNAMED
        seen[name.lower()] += 1
        distinct.append(name if seen[name.lower()] == 1 else f"{name} #{seen[name.lower()]}")
    empty = {name.strip(): "" for name in names[cells.shape[1] :] if name.strip() not in ("", *distinct)}
    return cells.set_axis(distinct, axis=1).assign(**empty)
