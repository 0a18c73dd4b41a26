"""Numbers, however they are spelt."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gridcast_datasets.currencies import SYMBOL, WHOLE
from gridcast_datasets.reader.context import Context, option, sample_of
from gridcast_datasets.steps import Values

PLACEHOLDERS = (-999, -999.9, -9999, -9999.9, -99999)
_MISSING = (
    r"(?i)|[-–—?.*x]+|#?n/?[ae]\.?|n\.[av]\.|#nv|#[a-z/0]+[!?]"
    r"|nan|nat|<na>|null|none|nil|unavailable|unknown|missing|no ?data"
)
_UNIT_AFTER = r"""^(.*\d) ?([^\d\s.,!?'’"()+−–-][^\d]*2?)$"""
_MONEY_BEFORE = rf"(?i:{WHOLE}|rp)\.?"
_CLEANING = {
    rf"^([-−–(]?) ?{_MONEY_BEFORE} ?([^A-Za-z])": r"\1\2",
    rf"""^['="]+|"$|{SYMBOL}""": "",
    r"""[\s'’]|\x{00a0}|\x{202f}|\x{2009}|^\+""": "",
    "[−–]": "-",
    r"^\((.*)\)$|^(.*\d)-$": r"-\1\2",
}
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_SPELLINGS = {
    ".": rf"-?(?:[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}(?:\.\d*)?|(?:\d+(?:\.\d*)?|\.\d+){_EXPONENT})",
    ",": rf"-?(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+(?:,\d*)?|(?:\d+(?:,\d*)?|,\d+){_EXPONENT})",
}
_LOOKS_NUMERIC = re.compile(
    rf"""['="(+−–-]*(?:{_MONEY_BEFORE})?\s*[(−–-]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-)"]?\s?\D{{0,12}}2?"""
)


@dataclass(frozen=True)
class Numbers:
    """A column's values, the units that its cells spell out, and its first cell that is no number."""

    values: Values
    units: "pd.Series[str] | None" = None
    misfit: tuple[Any, str] | None = None


def is_numeric(column: "pd.Series[Any]") -> bool:
    """Whether most of a column's filled cells are numbers."""
    if not pd.api.types.is_string_dtype(column):
        return pd.api.types.is_numeric_dtype(column)
    if ((sample := sample_of(column)) == "").all():
        sample = sample_of(column[column != ""])
    sample = sample[~sample.str.fullmatch(_MISSING)]
    return len(sample) > 0 and 2 * sum(bool(_LOOKS_NUMERIC.fullmatch(cell)) for cell in sample) >= len(sample)


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a way to write that one is missing."""
    return not (_LOOKS_NUMERIC.fullmatch(cell) or re.fullmatch(_MISSING, cell))


def decimal_marks(cells: pd.DataFrame, separator: str | None) -> set[str]:
    """Return the decimal marks that some cell, or else some column's thousands, leave in no doubt."""
    texts = [column for _, column in sample_of(cells).items() if pd.api.types.is_string_dtype(column)]
    if texts and (marks := _sure_marks(*_fits(_clean(pd.concat(texts))[0]))):
        return marks
    # Decimals beside 987 and 1.023 would include some such as 0.987 or 1.02.
    for distinct in (text.drop_duplicates() for text in texts):
        for thousands, mark in (",.", ".,"):
            counts = (
                distinct.str.fullmatch(rf"-?{part}\d{{3}}").sum() for part in ("", rf"\d+[{thousands}]")
            )
            if mark != separator and min(counts) >= 3:
                return {mark}
    return set()


def parse_numbers(
    column: "pd.Series[Any]", marks: set[str], separator: str | None, context: Context
) -> Numbers:
    """Parse a column. A cell such as 1.234 follows the rest of its column, or else the table's `marks`."""
    if not pd.api.types.is_string_dtype(column):
        return _finite(column.to_numpy(float, na_value=np.nan), column)
    if (context.options.decimal or (marks == {"."} and ".")) == ".":
        with suppress(pa.ArrowInvalid):  # the common case, at Arrow's speed
            cells = pa.array(column.array)
            plain = pc.cast(pc.if_else(pc.equal(cells, ""), None, cells), pa.float64())
            return _finite(plain.to_numpy(zero_copy_only=False), column)
    codes, distinct = pd.factorize(column)
    written = pd.Series(distinct)
    text, units = _clean(written.str.normalize("NFKC"))
    point, comma = _fits(text)
    unclear = point & comma & text.str.contains("[.,]")
    if unclear.any():
        own = _sure_marks(point, comma) or marks
        mark = context.options.decimal or _settle(text, unclear, own, separator, str(column.name), context)
        comma = comma & (~point | (mark == ","))
    if (comma & text.str.contains(",")).any():
        context.note("Numbers have a decimal comma.", decimal=",")
    with_comma = text.str.replace(".", "").str.replace(",", ".")
    numbers = with_comma.where(comma, text.str.replace(",", "")).where(point | comma).astype(float).to_numpy()
    misfits = (np.isnan(numbers) & ~written.str.fullmatch(_MISSING).to_numpy()) | np.isinf(numbers)
    garbled = misfits & written.str.contains(r"\d").to_numpy()
    row = int((garbled if garbled.any() else misfits)[codes].argmax())
    return Numbers(
        np.where(misfits, np.nan, numbers)[codes],
        units.iloc[codes] if (units != "").any() else None,
        (column.index[row], column.iloc[row]) if misfits.any() else None,
    )


def without_placeholders(values: Values, name: str, context: Context) -> Values:
    """Loggers write -999 or -9999 for a missing value. It is one if nothing else comes near."""
    lowest = np.fmin.reduce(values)
    if lowest in PLACEHOLDERS and not ((values > lowest) & (values < lowest / 4)).any():
        context.note(f"{lowest:g} in '{name}' stands for a missing value.")
        return np.where(values == lowest, np.nan, values)
    return values


def _finite(values: Values, column: "pd.Series[Any]") -> Numbers:
    if not (endless := np.isinf(values)).any():
        return Numbers(values)
    row = int(endless.argmax())
    return Numbers(np.where(endless, np.nan, values), None, (column.index[row], str(column.iloc[row])))


def _clean(text: "pd.Series[str]") -> tuple["pd.Series[str]", "pd.Series[str]"]:
    """Return the cells' bare numbers, and the units that followed them."""
    units = text.str.replace(_UNIT_AFTER, r"\2", regex=True).where(text.str.fullmatch(_UNIT_AFTER), "")
    if 2 * (units != "").sum() >= text.str.contains(r"[1-9]").sum():
        text = text.str.replace(_UNIT_AFTER, r"\1", regex=True)
    else:  # "1O" among plain numbers is a slip, not a unit
        units = units.where(units == "", "")
    for pattern, replacement in _CLEANING.items():
        text = text.str.replace(pattern, replacement, regex=True)
    return text, units


def _fits(text: "pd.Series[str]") -> tuple["pd.Series[bool]", "pd.Series[bool]"]:
    """Return which cells are numbers with a decimal point, and which with a decimal comma."""
    return text.str.fullmatch(_SPELLINGS["."]), text.str.fullmatch(_SPELLINGS[","])


def _sure_marks(point: "pd.Series[bool]", comma: "pd.Series[bool]") -> set[str]:
    return {mark for mark, sure in ((".", point & ~comma), (",", comma & ~point)) if sure.any()}


def _settle(
    text: "pd.Series[str]",
    unclear: "pd.Series[bool]",
    marks: set[str],
    separator: str | None,
    name: str,
    context: Context,
) -> str:
    """Return the decimal mark of cells such as 1.234, or ask."""
    if len(marks) == 1:
        return next(iter(marks))
    example = str(text[unclear].iloc[0])
    mark = "." if "." in example else ","
    beside_hundreds = text.str.fullmatch(r"-?\d{3}").any()  # 987 and then 1.023
    usual = mark == ("," if separator == ";" else ".")
    if usual and (separator == "," or not (marks or beside_hundreds)):
        return mark
    raise context.error(
        f"'{example}' in '{name}' is {example.replace(mark, '')} if '{mark}' separates thousands, and a "
        f"thousandth of that if it is the decimal mark. "
        f"Set {option('decimal', '.')} or {option('decimal', ',')}."
    )
