"""Splitting a table into channels: one for each numeric column or, in long form, each register or device."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.names import column_name
from gridcast_datasets.currencies import SYMBOL, is_hundredth
from gridcast_datasets.reader.cells.header import BEYOND, UNNAMED
from gridcast_datasets.reader.context import Context, RawTable, option, quoted, sample_of, words
from gridcast_datasets.reader.spelling import vocabulary
from gridcast_datasets.reader.spelling.numbers import (
    Numbers,
    decimal_marks,
    is_numeric,
    parse_numbers,
    without_placeholders,
)
from gridcast_datasets.reader.times.clock import Stamps
from gridcast_datasets.steps import HOUR_US, Values
from gridcast_datasets.units import Unit, parse_unit, split_unit

MOST_CHANNELS = 2000
MOST_BLOCKS = 12
_UNIT_HEADER = re.compile(r"\b(units?|uom|\w*einheit|eenheid|unite|unita|unidad|enhet|enhed)\b")
_SERIES_HEADER = re.compile(
    r"(entity|statistic|sensor|device)( id| name)?|register|obis.*|series|metric|variable|field"
)
_IDENTIFIER = re.compile(
    r"(.* )?(id|no|nr|number|nummer|code|ean|mpan|mprn|nmi|cups|pod|prm|serial"
    r"|account|zahlpunkt|inverter|device|channel|meter)"
)
_NO_QUANTITY = re.compile(r"tarif|rate|plan|name|site|address|customer|contract")
_TITLE_UNIT = re.compile(
    r"(?:\b(?:units?|uom|einheit|eenheid|unit[eé]|in)\b[\s:=]*|[\[(])([kKM]?Wh?|\S+/[kM]Wh)(?![\w/])"
    r"(?![\])]?[ :=]*\d)",  # "Annual energy (kWh): 52000" gives the unit of that figure alone
    re.I,
)
_FLAGS = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}


@dataclass(frozen=True, eq=False)
class Channel:
    """One series of values, on the rows of `stamps`."""

    name: str
    aliases: tuple[str, ...]
    """Other names that an option may use for it."""
    header: str
    """In long form, several channels share it."""
    description: str
    """What says best what it is: its header or its label."""
    unit: Unit | None
    values: Values
    stamps: Stamps
    misfit: tuple[Any, str] | None


def find_channels(table: RawTable, stamps: Stamps, cells: pd.DataFrame, context: Context) -> list[Channel]:
    """Return the channels in `cells`, the columns of `table` that do not hold the time."""
    cells = _with_flags_as_numbers(cells, context)
    keys, measured = _keys_and_values(cells, stamps, context)
    if not measured:
        raise context.error(f"none of its columns ({quoted(table.cells)}) holds numbers beside the time.")
    marks = decimal_marks(cells[measured], table.separator)
    numbers = {name: parse_numbers(cells[name], marks, table.separator, context) for name in measured}
    names = [str(name) for name in cells]
    others = [name for name in names if name not in measured]
    unit_names = [name for name in others if _is_unit_column(name, cells[name])]
    unit_columns = {_described(name, names, measured): cells[name] for name in unit_names}
    titled = {found.lower(): parse_unit(found) for found in _TITLE_UNIT.findall(table.title)}
    title_unit = next(iter(titled.values())) if len(titled) == 1 else None

    series = _labelled_rows(cells, keys, context) if keys else {_sole_label(cells, others): slice(None)}
    if len(series) == 1:
        series = _blocks(stamps, numbers[measured[0]].values) or series
    if len(series) * len(measured) > MOST_CHANNELS:
        raise context.error(f"it holds more than {MOST_CHANNELS} series. Export only those of this site.")
    channels = []
    for label, rows in series.items():
        own_stamps = stamps.take(rows)
        for header, parsed in numbers.items():
            name = header if len(series) == 1 else label if len(numbers) == 1 else f"{header} {label}"
            is_labelled = len(series) > 1 or len(numbers) == 1 or vocabulary.says_nothing(header)
            spelt = parsed.units if parsed.units is not None else unit_columns.get(header)
            values, unit, foreign = _in_one_unit(parsed, rows, spelt, header, context)
            unit = unit or split_unit(label * is_labelled)[1] or (None if foreign else title_unit)
            if len(series) == 1:
                description = label if is_labelled and _says_more(label, header, unit) else header
            else:
                description = header if len(numbers) == 1 and vocabulary.says_nothing(label) else name
            aliases = (name, label) if label and len(series) == len(numbers) == 1 else (name,)
            misfit = parsed.misfit if parsed.misfit and parsed.misfit[0] in own_stamps.lines else None
            name, description = (f"{text} {foreign}".strip() for text in (name, description))
            channels.append(Channel(name, aliases, header, description, unit, values, own_stamps, misfit))
    return channels


def _with_flags_as_numbers(cells: pd.DataFrame, context: Context) -> pd.DataFrame:
    """Read yes and no as 1 and 0, in the columns that the site asks for."""
    wanted = set(map(column_name, context.wanted))
    for name in (str(name) for name in cells if column_name(str(name)) in wanted):
        texts = cells[name].astype("str").fillna("").str.strip().str.lower()
        if texts.isin([*_FLAGS, ""]).all():
            cells = cells.assign(**{name: texts.replace(_FLAGS)})
    return cells


def _keys_and_values(cells: pd.DataFrame, stamps: Stamps, context: Context) -> tuple[list[str], list[str]]:
    """Return the columns that tell a long table's series apart, and those that hold measurements."""
    names = [str(name) for name in cells]
    numeric = [name for name in names if is_numeric(cells[name])]
    if beyond := [name for name in numeric if name.startswith(BEYOND)]:
        raise context.error(
            "this line has more values than the header has names. If a decimal comma split a number, "
            "export the file with semicolons.",
            (cells[beyond[0]] != "").idxmax(),
        )
    labels = [name for name in names if name not in numeric or _is_label(name, cells[name])]
    keys = _series_keys(cells, labels, stamps, context)
    plain = [name for name in numeric if name not in labels and not name.startswith(UNNAMED)] or numeric
    named = {column_name(header) for column in context.options.named.values() for header in column.column}
    measured = [name for name in names if name in plain or column_name(name) in named or split_unit(name)[1]]
    return keys, [name for name in measured if name not in keys]


def _labelled_rows(cells: pd.DataFrame, keys: list[str], context: Context) -> dict[Any, Any]:
    texts = cells[keys].astype("str").fillna("")
    label = texts.agg(" ".join, axis=1) if len(keys) > 1 else texts[keys[0]]
    codes, written = pd.factorize(label)
    first_spelling: dict[str, str] = {}  # "IMPORT" and "Import." are one label
    same = [first_spelling.setdefault(text.casefold().rstrip("."), text) for text in written]
    series = dict(label.groupby(np.array(same)[codes], sort=False).indices)
    if len(series) > 1:
        context.note(f"It has a row for each {' and '.join(keys)}: {quoted(series, 8)}.", series=keys)
    return series


def _says_more(label: str, header: str, unit: Unit | None) -> bool:
    """A label such as "Export" says more than a header such as "Value" or "Usage"."""
    said = vocabulary.meaning(header, unit)
    return bool(label and vocabulary.meaning(label, unit) and (not said or said[0] == "load_kw"))


def _sole_label(cells: pd.DataFrame, names: list[str]) -> str:
    """Return what a column with a single value, such as "Active import (kW)", says of the whole table."""
    for name in names:
        text = str(cells[name].iloc[0])
        rest, unit = split_unit(text)
        tells = (unit and rest.strip("[]() ")) or vocabulary.meaning(text, unit)
        if tells and not _NO_QUANTITY.search(words(name)) and cells[name].nunique() == 1:
            return text
    return ""


def _blocks(stamps: Stamps, values: Values) -> dict[str, Any]:
    """Number the stretches in which the times start over with other values, though nothing labels them."""
    steps = np.diff(stamps.wall)
    direction = np.sign(np.median(steps[:99])) if len(steps) else 1
    restarts = np.flatnonzero(steps * direction < -2 * HOUR_US) + 1
    if not 0 < len(restarts) < MOST_BLOCKS:
        return {}
    versions = pd.Series(values).groupby(stamps.wall).nunique()
    if (versions > 1).mean() < 0.1:  # exports that overlap
        return {}
    blocks = np.split(np.arange(len(values)), restarts)
    return {f"block {number}": rows for number, rows in enumerate(blocks, 1)}


def _is_label(name: str, column: "pd.Series[Any]") -> bool:
    """Whether a column identifies a meter or an account, though it may look like a number."""
    long_numbers = all(re.fullmatch(r"['=\"]*\d{12,}\"?", str(cell)) for cell in sample_of(column, 5))
    return bool(long_numbers or _IDENTIFIER.fullmatch(words(name))) and not split_unit(name)[1]


def _is_unit_column(name: str, column: "pd.Series[Any]") -> bool:
    texts = {str(text) for text in sample_of(column, 20) if text}
    are_units = all(len(text) > 1 and parse_unit(text) for text in texts)
    return bool(texts and (are_units or _UNIT_HEADER.search(words(name))))


def _described(unit_column: str, names: list[str], measured: list[str]) -> str:
    """Return the value column that a unit column belongs to: the nearest, and the left one in a tie."""
    return min(measured, key=lambda name: abs(names.index(name) - names.index(unit_column) + 0.1))


def _in_one_unit(
    parsed: Numbers, rows: Any, spelt: "pd.Series[str] | None", name: str, context: Context
) -> tuple[Values, Unit | None, str]:
    """Return the values in their rows' first unit or the header's, that unit, and any foreign one."""
    values, headed = without_placeholders(parsed.values[rows], name, context), split_unit(name)[1]
    if spelt is None:
        return values, headed, ""
    codes, texts = pd.factorize(spelt.iloc[rows].where(~np.isnan(values), ""))
    units = {text: parse_unit(text) for text in texts if text}
    foreign, is_price = next(iter(units), ""), headed is not None and headed.kind == "price"
    if is_hundredth(foreign) and (is_price or not units[foreign]):  # "24p", but 24 C is a temperature
        return (values if headed and "cents" in headed.label else values / 100), headed, ""
    spells_price = any(unit and unit.kind == "price" for unit in units.values())
    if is_price and parsed.units is not None and not spells_price:
        return values, headed, ""  # "0.25 EUR" under "Price per kWh"
    if not any(units.values()):
        return values, headed, re.sub(f"{SYMBOL}|[円元원]", "", foreign)
    if len({unit and (unit.kind, unit.offset) for unit in units.values()}) > 1:
        raise context.error(
            f"'{name}' mixes the units {quoted(units)}. Name the column that tells its series apart "
            f"with {option('series', 'COLUMN')}."
        )
    first = next(unit for unit in units.values() if unit)
    factors = np.array([(units.get(text) or first).factor / first.factor for text in texts])
    return values * factors[codes], first, ""


def _series_keys(cells: pd.DataFrame, candidates: list[str], stamps: Stamps, context: Context) -> list[str]:
    """Return the columns that tell apart the series of a long table."""
    if wanted := context.options.series:
        by_name = {column_name(str(name)): str(name) for name in cells}
        if not all(column_name(name) in by_name for name in wanted):
            raise context.error(f"`series` names {quoted(wanted)}, but its columns are {quoted(cells)}.")
        return [by_name[column_name(name)] for name in wanted]
    keys = [name for name in candidates if _SERIES_HEADER.fullmatch(words(name))]
    keys = [name for name in keys if cells[name].nunique() > 1] or keys[:1]
    varying = [name for name in candidates if name not in keys and 1 < cells[name].nunique() <= MOST_CHANNELS]
    if not varying:
        return keys
    codes = pd.DataFrame({name: pd.factorize(cells[name])[0] for name in keys + varying})
    codes[""] = stamps.wall

    def clashes(names: list[str]) -> int:
        return int(codes.duplicated(["", *names]).sum())

    while varying and (remaining := clashes(keys)) > 0.2 * len(cells):
        best = min(varying, key=lambda name: (clashes([*keys, name]), bool(_UNIT_HEADER.search(words(name)))))
        if clashes([*keys, best]) > remaining - 0.1 * len(cells):
            break
        keys.append(best)
        varying.remove(best)
    return keys
