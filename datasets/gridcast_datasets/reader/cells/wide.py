"""Tables with a row for each day and a column for each time of day, or the other way round."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from gridcast_datasets.reader.cells.header import BEYOND, SUMMARY, UNNAMED
from gridcast_datasets.reader.context import Context, RawTable
from gridcast_datasets.reader.spelling.dates import CLOCK, DATED
from gridcast_datasets.reader.spelling.numbers import is_numeric
from gridcast_datasets.units import split_unit

_NUMBERED = re.compile(r"(\D*?)0*(\d{1,3})(\D*)")
SLOTS_A_DAY = (24, 25, 48, 50, 96, 100, 144, 288)


def to_long(table: RawTable, context: Context) -> RawTable:
    """Return a wide table with a row for each interval, and any other table as it is."""
    cells = table.cells
    names = [str(name) for name in cells]
    clocks = [name for name in names if re.search(r"(^|\s)\d\d?[:h]\d\d", name) or CLOCK.match(name)]
    days = [name for name in names if DATED.match(name)]
    if len(clocks) >= 23 and not days:
        slots = clocks
        labels = [re.sub(r"^\D+| #\d+$|(?<=\d\d) ?[\[(]?[kKM]?Wh?[\])]?$", "", name) for name in slots]
    elif days and len(cells) >= 23 and cells.iloc[:, 0].astype("str").str.match(CLOCK.pattern).mean() > 0.5:
        context.note("It has a column for each day and a row for each time of day.")
        dates = pd.Series(days).repeat(len(cells)).to_numpy()
        long = pd.concat([cells[[names[0], day]].set_axis(["time", "value"], axis=1) for day in days])
        return replace(table, cells=long.assign(date=dates)[long["time"].str.match(CLOCK.pattern).to_numpy()])
    elif slots := _numbered(names, cells):
        labels = [str(number + 1) for number in range(len(slots))]
    else:
        return table
    context.note(f"It has a row for each day and a column for each of {len(slots)} intervals.")
    spare = [name for name in names[names.index(slots[-1]) + 1 :] if name.startswith((BEYOND, UNNAMED))]
    others = [name for name in names if name not in slots + spare and not SUMMARY.search(name)]
    # A number that is the same on every day, such as a postcode, is no series, and nor are a slot's flags.
    keys = [
        name
        for name in others
        if not is_numeric(cells[name]) or cells[name].nunique() > 1 or DATED.match(str(cells[name].iloc[0]))
    ]
    keys = [name for name in keys if len(keys) < 24 or not _NUMBERED.fullmatch(name)]
    return replace(table, cells=_melt(cells, keys, slots, labels, spare, context))


def _numbered(names: list[str], cells: pd.DataFrame) -> list[str]:
    """Return headers such as H1 to H24, provided that the rows are days and these are not 24 sensors."""
    found = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(found) < min(SLOTS_A_DAY):
        return []
    model = next((match for match in found if int(match[2]) == 2 and is_numeric(cells[match[0]])), found[-1])
    family = [match for match in found if (match[1], match[3]) == (model[1], model[3])]
    numbers = [int(match[2]) for match in family]
    in_order = len(family) in SLOTS_A_DAY and numbers == list(range(numbers[0], numbers[0] + len(family)))
    timed = any(
        re.search(r"^1[5-9]\d{8}$|(?<![\d:+-])(0?[1-9]|1\d|2[0-3]):\d\d", str(cell))
        for cell in cells.head(5).to_numpy().ravel()
    )
    return [match[0] for match in family] if in_order and numbers[0] <= 1 and not timed else []


def _melt(
    cells: pd.DataFrame,
    keys: list[str],
    slots: list[str],
    labels: list[str],
    spare: list[str],
    context: Context,
) -> pd.DataFrame:
    values = cells[slots + spare].astype("str").fillna("").to_numpy()
    filled = values != ""
    counts = np.where(filled.any(axis=1), values.shape[1] - filled[:, ::-1].argmax(axis=1), 0)
    unit = split_unit(slots[0])[1]
    per_hour = len(slots) // 24
    # A clock-change day may close up or run over, and then its cells are not under their times.
    shifted = (counts > len(slots)) | ((counts == 23 * per_hour) & (len(slots) % 24 == 0))
    if labels[0] != "1" and not shifted.any():
        row, slot = np.divmod(np.arange(len(cells) * len(slots)), len(slots))
        when = {"time": np.array(labels)[slot]}
    else:
        lengths = np.where(shifted | (counts > 24 * per_hour), counts, 24 * per_hour)
        lengths = np.where(counts == 23 * per_hour, counts, lengths)
        row, slot = np.nonzero(np.arange(values.shape[1]) < lengths[:, None])
        when = {"interval": (slot + 1).astype(str)}
        if (odd := ~np.isin(lengths, [23 * per_hour, 24 * per_hour, 25 * per_hour])).any():
            raise context.error("this row has more values than a day has intervals.", cells.index[odd][0])
    columns = when | {f"value [{unit.label}]" if unit else "value": values[row, slot]}
    long = cells[keys].iloc[row].rename(columns=lambda name: "date" if name.lower() in columns else name)
    return long.assign(**{name: pd.array(column, dtype="str") for name, column in columns.items()})
