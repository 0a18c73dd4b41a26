"""The read options as command-line options, for every command that takes a table."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from gridcast_datasets.settings import ReadOptions

COLUMNS = "Columns (repeat one to add several up; a leading minus sign reverses one)"
LAYOUT = "How to read the file (needed only when asked for)"

_ROLES = {
    "load": "The building's consumption.",
    "pv": "PV generation.",
    "wind": "Wind generation.",
    "other_generation": "Generation that the plan does not control, such as CHP.",
    "grid": "Grid exchange, positive on import.",
    "grid_import": "What is drawn from the grid.",
    "grid_export": "What is fed into the grid.",
    "battery": "Battery power, positive on discharge.",
    "battery_charge": "What goes into the battery.",
    "battery_discharge": "What comes out of the battery.",
    "soc": "The battery's state of charge.",
    "price": "The energy price.",
    "temperature": "Outdoor temperature.",
    "irradiance": "Global horizontal irradiance.",
    "ignore": "A column to leave out.",
    "time": "The time stamps, or twice: the date and the time.",
    "series": "What tells apart the registers or devices of a long table.",
}
_LAYOUT = {
    "unit": (list[str], "The unit of columns whose header has none: W, kW, MW, Wh, kWh, EUR/MWh, ..."),
    "counter": (bool, "Whether energy columns are cumulative meter readings."),
    "stamp": (str, "Which end of its interval a stamp marks: start or end."),
    "clock": (str, "The zone of the file's stamps if it is not the site's: UTC, +01:00, ..."),
    "day_first": (bool, "Whether 01/02/2025 is the first of February."),
    "decimal": (str, "The decimal mark."),
    "step_minutes": (int, "The step to bring the file to."),
    "sheet": (str, "The sheet of a workbook, or the file within a zip archive."),
    "encoding": (str, "The text encoding, if it is neither Unicode nor Western European."),
    "other_columns": (bool, "Whether to keep further numeric columns as sensors."),
}


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Spell out a command's `**options` for typer, but for those whose name it uses itself."""
    kinds: dict[str, tuple[Any, Any]] = {
        name: (list[str], Option(metavar="COLUMN", help=text, rich_help_panel=COLUMNS))
        for name, text in _ROLES.items()
    } | {name: (kind, Option(help=text, rich_help_panel=LAYOUT)) for name, (kind, text) in _LAYOUT.items()}
    own = list(inspect.signature(command).parameters.values())[:-1]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
        )
        for name, (kind, option) in kinds.items()
        if name not in inspect.signature(command).parameters
    ]
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command


def read_options(typed: dict[str, Any]) -> "ReadOptions":
    """Return a command's `**options` as the reader takes them."""
    from gridcast_datasets.settings import ReadOptions

    return ReadOptions.parse(
        {key: value for key, value in typed.items() if value is not None}, "The read options"
    )
