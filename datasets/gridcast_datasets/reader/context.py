"""What the stages of the reader share. Their thresholds are judgements, checked on real exports."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_datasets.settings import ReadOptions

Rows = TypeVar("Rows", pd.DataFrame, "pd.Series[Any]")
MOST_ODD_ROWS = 100
"""About a day of quarter-hours."""


@dataclass(frozen=True)
class RawTable:
    """Cells under their headers, indexed by line number. They are text unless the source typed them."""

    cells: pd.DataFrame
    title: str = ""
    separator: str | None = None


@dataclass
class Context:
    """A table's name and options, and a record of what was inferred about it."""

    name: str
    timezone: str
    options: ReadOptions
    wanted: Sequence[str] = ()
    """Columns that the site file names, such as a tariff's prices. They keep their names."""
    sub_meters: Sequence[str] = ()
    """Columns that the site file names as a device's power. They keep their names, and become kW."""
    notes: list[str] = field(default_factory=list)
    inferred: dict[str, Any] = field(default_factory=dict)
    unplaced: dict[str, str] = field(default_factory=dict)
    """The columns of power or energy that were not recognised, and their headers."""

    def note(self, sentence: str, **inferred: Any) -> None:
        """Say what was inferred, and keep the options that would state it."""
        self.inferred |= inferred
        if (note := f"{self.name}: {sentence}") not in self.notes:
            self.notes.append(note)

    def error(self, message: str, line: object = None) -> UserError:
        return UserError(f"{self.name}{'' if line is None else f', line {line}'}: {message}")

    def leave_out(self, count: int, among: int, problem: str, advice: str, line: object = None) -> None:
        """Say that a few odd rows become gaps. More than a few are a fault of the whole file, and raise."""
        if count > min(among // 100, MOST_ODD_ROWS):
            raise self.error(f"{problem}. {advice}", line)
        where = "" if line is None else f"In line {line}, "
        self.note(f"{where}{problem}. Such rows were left out: {count} in all.")


def option(name: str, value: str) -> str:
    """Spell an option as the site file and as `gridcast read` take it."""
    flag = name.replace("_", "-")
    if value in ("true", "false"):
        return f"{name} = {value} (--{'no-' * (value == 'false')}{flag})"
    return f'{name} = "{value}" (--{flag})'


def quoted(names: Any, most: int = 40) -> str:
    names = list(names)
    return ", ".join(f"'{name}'" for name in names[:most]) + (", ..." if len(names) > most else "")


def sample_of(rows: Rows, count: int = 300) -> Rows:
    """Return the first rows and others from all over, whose stride avoids the rhythm of a day."""
    if len(rows) <= 2 * count:
        return rows
    scattered = {(number * 1_000_003) % len(rows) for number in range(count)}
    return rows.iloc[sorted(scattered | set(range(count // 2)))]


def words(header: str) -> str:
    """Return a header's words in lower case without accents. "GridFeed-In" becomes "grid feed in"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][A-Za-z])", " ", header)
    plain = "".join(c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return column_name(plain).replace("_", " ")
