"""From delimited text to a table of cells."""

import csv
import re
from collections import Counter
from itertools import islice, zip_longest
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from gridcast_core.files import decode
from gridcast_datasets.reader.cells import nem12
from gridcast_datasets.reader.cells.header import HEAD_ROWS, find_header, under_header
from gridcast_datasets.reader.context import Context, RawTable, option

MOST_COLUMNS = 2000
HEAD_BYTES = 2**20
SPARE_CELLS = 20_000_000
"""Room for the million empty rows that a spreadsheet may save."""

_ONE_QUOTED_CELL = r'"(?=[^,;\t]*[,;\t])(?:[^"]|"")*"'
_SPACES_BETWEEN_CELLS = rb"(?<=\S) +(?=[^\s\[(])(?!\d\d?:\d\d|[AaPp][Mm]\b)"


def _decode(content: bytes, context: Context) -> bytes:
    """Return the text as UTF-8."""
    if encoding := context.options.encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode()
        except (LookupError, UnicodeError) as error:
            raise context.error(f"it cannot be read as {encoding} ({error}). Correct `encoding`.") from error
    text = decode(content)
    if text is None or re.search(r"[\x00-\x08\x0e-\x19]", text[:HEAD_BYTES]):
        raise context.error(
            "this is a binary file, not a table. Export CSV, Excel or Parquet, "
            f"or if it is text, set {option('encoding', 'NAME')}."
        )
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    return text.replace("\xa0", " ").replace("\u202f", " ").encode()


def text_table(content: bytes, context: Context) -> RawTable:
    """Read delimited text, whatever its encoding and separator."""
    content = _decode(content, context) if content else content
    start = "".join(_head(content)[:50]).lstrip()
    if not start:
        raise context.error("the file is empty. Export it again.")
    if re.match(r'%PDF|<[?!a-zA-Z]|\{\s*"|\[\s*[{\[]', start):
        raise context.error("this is a PDF, XML, HTML or JSON document. Export CSV, Excel or Parquet.")
    if re.match(r"100,NEM12|200,\w+,.*\n300,", start):
        return nem12.table(content.decode().splitlines(), context)
    content, separator = _plainly_separated(content)
    head = _head(content)
    try:
        reader = csv.reader(head, delimiter=separator)
        numbered = [([cell.strip() for cell in row], reader.line_num) for row in islice(reader, HEAD_ROWS)]
        rows = [row for row, _ in numbered]
        header = find_header(rows, context)
        skipped = numbered[header.rows - 1][1] if header.rows else 0
        width = Counter(len(row) for row in rows[header.rows :] if any(row)).most_common(1)[0][0]
        if width > MOST_COLUMNS:
            raise context.error(f"it has {width} columns, above the limit of {MOST_COLUMNS}. Export fewer.")
        line_count = max((content.count(end) for end in (b"\n", b"\r") if end in content), default=1)
        # An empty line costs as much memory as a full one, which has 8 bytes and one for each cell at least.
        if line_count * max(width, 8) > 2 * len(content) + SPARE_CELLS:
            raise context.error("nearly all of its lines are empty. Export it again.")
        cells = _body(content, skipped, separator, width, context)
    except csv.Error as error:
        raise context.error(f"this is not a table ({error}). Export CSV, Excel or Parquet.") from error
    return RawTable(under_header(cells, header.names), header.title, separator)


def _head(content: bytes) -> list[str]:
    lines = content[:HEAD_BYTES].splitlines(keepends=True)[: 4 * HEAD_ROWS]
    return [line.decode(errors="ignore") for line in lines]


def _plainly_separated(content: bytes) -> tuple[bytes, str]:
    """Return the text as a strict CSV parser takes it, and its separator."""
    lines = [line.strip() for line in _head(content) if line.strip()]
    if all(re.fullmatch(_ONE_QUOTED_CELL, line) for line in lines[-20:-1] or lines):
        # A spreadsheet took each line for one cell, and quoted it.
        content = re.sub(rb'(?m)^"(.*)"(?=\r?$)', lambda whole: whole[1].replace(b'""', b'"'), content)
        lines = [line.strip() for line in _head(content) if line.strip()]
    separator = _separator(lines)
    if separator is None:
        return re.sub(_SPACES_BETWEEN_CELLS, b"\t", content), "\t"
    if any(f'{separator} "' in line for line in lines):
        content = content.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    return content, separator


def _separator(lines: list[str]) -> str | None:
    """A comma comes last, since it also occurs within numbers and dates."""
    dated = [line for line in lines if re.search(r"\d\d?:\d\d|\d[-/.]\d\d?[-/.]\d|\d{8}", line)] or lines
    within_cells = r'"[^"]*"|[A-Za-z]\|[A-Za-z]'  # BZN|FI is one cell
    rows = [re.sub(within_cells, "0", line) for line in dated[len(dated) // 2 :]]
    return next((mark for mark in "\t;|," if 2 * sum(mark in row for row in rows) >= len(rows)), None)


def _body(content: bytes, skipped: int, separator: str, width: int, context: Context) -> pd.DataFrame:
    """Split the lines below the header. Arrow takes those of the usual width, and `csv` the others."""
    ragged: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        ragged[row.number + skipped] = next(csv.reader([row.text], delimiter=separator))[:MOST_COLUMNS]
        return "skip"

    names, has_quotes = [str(position) for position in range(width)], b'"' in content
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(content)[len("".join(_head(content)[:skipped]).encode()) :]),
        # Threads would lose the line numbers.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=4 * HEAD_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            ignore_empty_lines=False,
            newlines_in_values=has_quotes,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    last = skipped + len(table) + len(ragged)
    last_is_short = len(ragged) < 3 and len(ragged.get(last, names)) < width
    is_short = last_is_short and re.match(r"\W?\d", ragged[last][0])
    last_line = content[-HEAD_BYTES:].splitlines()[-1]
    if not content.endswith((b"\n", b"\r")) and (is_short or last_line.count(b'"') % 2):
        raise context.error(
            "the file is truncated: it ends in the middle of this line. Export it again.", last
        )
    lines = pd.RangeIndex(skipped + 1, last + 1).difference(list(ragged))
    cells = table.to_pandas().set_axis(lines).set_axis(range(width), axis=1)
    if ragged:
        others = pd.DataFrame(zip_longest(*ragged.values()), columns=list(ragged), dtype="str").T
        cells = pd.concat([cells, others]).sort_index().fillna("")
    if b" " in content or b"\t" in content:
        cells = pd.DataFrame({position: column.str.strip() for position, column in cells.items()})
    for _, column in cells.items() if has_quotes else ():
        if (swallowed := column.str.contains(r"(?s)\n.*\n.*\n")).any():
            raise context.error("a quotation mark is never closed. Remove it.", swallowed.idxmax())
    return pd.DataFrame(cells)
