"""From a file of any kind to a table of cells."""

import gzip
import io
import re
import zipfile
import zlib
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from gridcast_datasets.reader.cells.header import HEAD_ROWS, find_header, is_data, under_header
from gridcast_datasets.reader.cells.text import text_table
from gridcast_datasets.reader.context import Context, RawTable, option, quoted

LARGEST_BYTES = 2**30
"""Unpacked. Ten years of 1-minute rows with ten columns take less than half of it."""
MOST_PACKING = 200
"""Meter exports shrink 5 to 30 times. What unpacks to this many times its size, and 64 MB, is padding."""
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, CalamineError, pa.ArrowException)
OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def load_table(path: Path, context: Context) -> RawTable:
    """Read a file by what it holds, whatever its name says."""
    try:
        _check_size(path.stat().st_size, context)
        return _unpack(path.read_bytes(), context)
    except FileNotFoundError:
        raise context.error(f"there is no such file in {path.absolute().parent}. Check the path.") from None
    except DAMAGE as error:
        raise context.error(f"the file is damaged or cut short ({error}). Export it again.") from error
    except OSError as error:
        raise context.error(f"the file cannot be read ({error.strerror or error}).") from error


def frame_table(frame: pd.DataFrame, context: Context) -> RawTable:
    """Take a caller's DataFrame, whose time stamps are its index or a column."""
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise context.error("it is not a DataFrame with rows and columns.")
    if isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    counts_rows = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    if not counts_rows and (name := str(frame.index.name or "timestamp")) not in frame:
        frame = frame.rename_axis(name).reset_index() if frame.index.nlevels == 1 else frame.reset_index()
    columns = {}
    for position, (_, column) in enumerate(frame.items()):
        typed = pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column)
        columns[position] = (column if typed else column.astype("str").fillna("").str.strip()).array
    cells = pd.DataFrame(columns, index=pd.RangeIndex(1, len(frame) + 1), copy=False)
    return RawTable(under_header(cells, [str(name) for name in frame.columns]))


def _check_size(size: int, context: Context, limit: int | None = None) -> None:
    if size > (limit := limit or LARGEST_BYTES):
        raise context.error(
            f"the file is too large: it holds more than {limit / 2**20:,.0f} MB. "
            "Export fewer columns or years, or split it into several files."
        )


def _unpack(content: bytes, context: Context) -> RawTable:
    limit = min(LARGEST_BYTES, max(2**26, MOST_PACKING * len(content)))
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(limit + 1)
        _check_size(len(content), context, limit)
    if content.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        _check_size(sum(member.file_size for member in archive.infolist()), context, limit)
        if {"[Content_Types].xml", "content.xml", "xl/workbook.xml"} & set(archive.namelist()):
            return _workbook(content, context)
        files = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        try:
            content = archive.read(_choose(files, "files", context))
        except RuntimeError as error:
            raise context.error(f"the archive cannot be opened ({error}). Unpack it first.") from error
    if content.startswith(OLD_EXCEL):
        return _workbook(content, context)
    return _parquet(content, context) if content.startswith(b"PAR1") else text_table(content, context)


def _choose(names: list[str], what: str, context: Context) -> str:
    wanted = context.options.sheet
    matching = [name for name in names if wanted is None or name.strip().lower() == wanted.strip().lower()]
    if len(matching) != 1:
        raise context.error(
            f"it holds the {what} {quoted(names)}. Choose one with {option('sheet', 'NAME')}."
        )
    return matching[0]


def _parquet(content: bytes, context: Context) -> RawTable:
    import pyarrow.parquet

    source = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
    _check_size(8 * source.metadata.num_rows * source.metadata.num_columns, context)
    return frame_table(source.read().to_pandas(), context)


def _workbook(content: bytes, context: Context) -> RawTable:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = {
        name: [[_cell_text(cell) for cell in row] for row in typed]
        for name in book.sheet_names
        if (typed := book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False))
    }
    if not sheets:
        raise context.error("the workbook is empty. Export it again.")
    names = list(sheets)
    if context.options.sheet is None:  # a cover or summary sheet has few dated rows
        dated = {name: sum(map(is_data, rows[:HEAD_ROWS])) for name, rows in sheets.items()}
        names = [name for name in names if 4 * dated[name] >= max(dated.values())]
    rows = sheets[name := _choose(names, "sheets", context)]
    if len(sheets) > 1:
        context.note(f"The sheet '{name}' was read.", sheet=name)
    if len(rows[0]) == 1:  # a CSV file that the spreadsheet did not split into columns
        return text_table("\n".join(row[0] for row in rows).encode() + b"\n", context)
    header = find_header(rows[:HEAD_ROWS], context)
    body = rows[header.rows :]
    cells = pd.DataFrame(body, index=pd.RangeIndex(header.rows + 1, len(rows) + 1), dtype="str")
    return RawTable(under_header(cells, header.names), header.title)


def _cell_text(cell: Any) -> str:
    if isinstance(cell, date) and cell.year <= 1900:  # a time of day on the spreadsheet's first day
        cell = cell.time() if isinstance(cell, datetime) else time()
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if isinstance(cell, float):  # the added zero tells 1.234 from a thousand and more
        return f"{cell:.0f}" if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", repr(cell))
    return re.sub("[\xa0\u202f]", " ", str(cell)).strip()
