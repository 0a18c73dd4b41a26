"""Tables whose rows are grouped under headings: a date above its times, or a register above its values."""

import re

import numpy as np
import pandas as pd

from gridcast_core.names import column_name
from gridcast_datasets.reader.context import Context, RawTable, sample_of, words
from gridcast_datasets.reader.spelling.dates import ABSENT, CLOCK, DATED
from gridcast_datasets.reader.spelling.numbers import is_numeric, is_word
from gridcast_datasets.steps import Times


def with_day_headings(cells: pd.DataFrame) -> pd.DataFrame:
    """Give the dates a column of their own where each stands once, above its day's times."""
    first = cells.iloc[:, 0]
    texts = [str(cell) for cell in sample_of(first, 40)]
    clocks = sum(bool(CLOCK.match(text) and not DATED.match(text)) for text in texts)
    if 2 * clocks <= len(texts) or not DATED.match(texts[0]):
        return cells
    dated = first.map(DATED.match).notna()
    return pd.concat([first.where(dated).ffill().rename("date above"), cells], axis=1)[~dated]


def with_sections(table: RawTable, time: str, wall: Times, context: Context) -> pd.DataFrame:
    """Return the dated rows. Where further headers begin series of their own, a column names these."""
    cells: pd.DataFrame = table.cells[wall != ABSENT]
    texts = table.cells[wall == ABSENT].astype("str").fillna("")
    texts = texts[(texts[time] != "") & (texts.index < cells.index[-1])]
    values = [str(name) for name in cells if name != time and is_numeric(cells[name])]
    is_head = [
        bool(set(words(time).split()) & set(words(first).split()))
        and all(is_word(cell) and not DATED.match(cell) for cell in row)
        for first, *row in texts[[time, *values]].to_numpy()
    ]
    heads = texts.loc[is_head, values]
    if heads.empty:
        return cells
    others = heads[[not all(map(_repeats, values, row)) for row in heads.to_numpy()]]
    if others.empty:  # the captions above the headers may tell series apart
        labels, first = texts[time].drop(heads.index), table.title.rpartition("\n")[2].strip()
    elif len(values) == 1 and len(np.unique(wall)) < 0.6 * len(cells):
        labels, first = heads[values[0]].str.split().str.join(" "), values[0]
        cells = cells.rename(columns={first: "value"})
    else:
        raise context.error(
            "another table begins here, with other headers. Save each in a file of its own.", others.index[0]
        )
    return cells.assign(section=labels.reindex(cells.index, method="ffill").fillna(first))


def _repeats(name: str, cell: str) -> bool:
    """A name may be made of a header and the unit below it."""
    return re.search(f"(^|_){column_name(cell)}(_|$)", column_name(name)) is not None
