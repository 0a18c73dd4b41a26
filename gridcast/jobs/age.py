"""How old a real battery is, by its own log."""

from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.jobs.reading import Paths
from gridcast.results.battery_age import BatteryAge
from gridcast.studies.charge_log import charge_in
from gridcast_core.errors import UserError
from gridcast_core.names import column_name, zone_name
from gridcast_core.settings import listed
from gridcast_datasets.reader import read_files, tidy
from gridcast_datasets.settings import Source
from gridcast_scheduler.ageing import CELLS, age_log


def age(
    log: Paths | pd.DataFrame,
    timezone: str = "UTC",
    *,
    capacity_kwh: float | None = None,
    temp_c: float | str = 25.0,
    end_health: float = 0.8,
    **options: Any,
) -> BatteryAge:
    """Age each cell model through a log of `soc`, or of `battery_kw` with the battery's `capacity_kwh`.

    The battery is taken to be new where the log begins, and worn out at `end_health`. `temp_c` is the cells'
    temperature, or a column's name. Files are read with the read options of `read`.
    """
    if not 0.5 <= end_health < 1:
        raise UserError(
            f"The health at the end of life is {end_health:g}. Give it as a fraction, such as 0.8."
        )
    try:
        timezone = zone_name(timezone)
    except ValueError as error:
        raise UserError(str(error)) from None
    wanted, paths = (temp_c,) if isinstance(temp_c, str) else (), list[Path]()
    if isinstance(log, pd.DataFrame):
        table = tidy(log, timezone, name="log", wanted=wanted)
    else:
        paths = [Path(path).absolute() for path in listed(log)]
        given = {key: value for key, value in options.items() if value is not None}
        sources = [Source.parse({"path": path} | given, "The read options") for path in paths]
        table = read_files(sources, timezone, wanted=wanted)
    if isinstance(temp_c, str) and column_name(temp_c) not in table.frame:
        raise UserError(f"The log has no column '{temp_c}'. Name the cells' temperature, or give a number.")
    soc, notes = charge_in(table.frame, capacity_kwh)
    temps = table.frame[column_name(temp_c)] if isinstance(temp_c, str) else temp_c
    aged = {cell: age_log(soc, cell, temps) for cell in CELLS}
    notes += dict.fromkeys(note for each in aged.values() for note in each.notes)
    name = paths[0].name if paths else "Battery log"
    return BatteryAge(name, soc.dropna(), aged, temp_c, end_health, [*notes, *table.notes], tuple(paths))
