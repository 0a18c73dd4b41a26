"""Ageing a battery through its own record of charge."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.days import HOUR
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, json_text, write_files
from gridcast_scheduler.ageing.cells import Cell, Datasheet
from gridcast_scheduler.ageing.damage import Ageing
from gridcast_scheduler.ageing.rainflow import Cycle, count_cycles
from gridcast_scheduler.ageing.settings import WearSettings, require_plausible
from gridcast_scheduler.ageing.stress import Stress


@dataclass(frozen=True)
class AgedLog:
    daily: pd.DataFrame
    """`soh`, `calendar_loss`, `cycle_loss` and `full_cycles` at each local day's last reading."""
    cycles: pd.DataFrame
    """The log's rainflow cycles: `depth`, `mean`, `c_rate`, `temp_c`, and `share` (0.5 for a half)."""
    state: Ageing
    """Pass it to the next call to carry on."""
    notes: tuple[str, ...]

    @property
    def soh(self) -> float:
        return float(self.daily["soh"].iloc[-1])

    def save(self, folder: Path | str) -> None:
        files = {"ageing.csv": csv_text(self.daily), "cycles.csv": csv_text(self.cycles)}
        state = {"format_version": 1, **self.state.model_dump()}
        write_files(Path(folder), {**files, "ageing.json": json_text(state)})


def age_log(
    soc: "pd.Series[float]",
    cell: str | Mapping[str, Any] | Datasheet | Cell = "lfp_naumann",
    temp_c: "float | pd.Series[float]" = 25.0,
    state: Ageing | Mapping[str, Any] | None = None,
) -> AgedLog:
    """Age a cell through readings of its state of charge, from 0 to 1, indexed by time.

    Readings may be unevenly spaced; the charge moves in a straight line between them. To carry on from an
    earlier `state` (or the content of its `ageing.json`), begin with the reading on which that log ended.
    """
    model = cell if isinstance(cell, Cell) else WearSettings.parse({"cell": cell}, "age_log").cell_model
    soc = _readings(soc, "soc")
    if len(soc) < 2:
        raise UserError("soc needs readings at two times at least.")
    if not soc.between(-0.005, 1.005).all():
        raise UserError(
            f"soc runs from {soc.min():g} to {soc.max():g}. It is a fraction: divide percentages by 100."
        )
    times = pd.DatetimeIndex(soc.index)
    path, hours = np.asarray(soc, dtype=np.float64), np.asarray((times[1:] - times[:-1]) / HOUR)
    temps = _step_temperatures(temp_c, times)
    ageing = _starting_state(state)
    days, rows = times.date, {}
    start = 0
    for end in [*np.flatnonzero(days[1:] != days[:-1]), len(path) - 1]:
        ageing = ageing.after(model, path[start : end + 1], hours[start:end], temps[start:end])
        rows[days[end]] = (ageing.health(model), *ageing.losses(model), ageing.full_cycles)
        start = end
    columns = ["soh", "calendar_loss", "cycle_loss", "full_cycles"]
    stress = Stress(model)
    stress.add(path, hours, temps)
    return AgedLog(
        pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("day"),
        pd.DataFrame(count_cycles(path, hours, temps), columns=list(Cycle._fields)),
        ageing,
        tuple(stress.warnings()),
    )


def _readings(series: "pd.Series[float]", name: str) -> "pd.Series[float]":
    if not isinstance(series, pd.Series) or not isinstance(series.index, pd.DatetimeIndex):
        raise UserError(f"{name} must be a pandas Series with a DatetimeIndex.")
    return series.astype(float).dropna().groupby(level=0).mean()


def _step_temperatures(temp_c: "float | pd.Series[float]", times: pd.DatetimeIndex) -> np.ndarray:
    if isinstance(temp_c, pd.Series):
        known = _readings(temp_c, "temp_c")
        if known.empty or (pd.DatetimeIndex(known.index).tz is None) != (times.tz is None):
            raise UserError("temp_c needs readings, with a time zone if and only if soc has one.")
        temps = np.interp(
            (times[:-1] - times[0]) / HOUR, (pd.DatetimeIndex(known.index) - times[0]) / HOUR, known
        )
    else:
        temps = np.full(len(times) - 1, float(temp_c))
    try:
        require_plausible(temps)
    except ValueError as error:
        raise UserError(f"temp_c: {error}") from None
    return np.asarray(temps)


def _starting_state(state: Ageing | Mapping[str, Any] | None) -> Ageing:
    if isinstance(state, Ageing):
        return state
    content = dict(state or {})
    if content.pop("format_version", 1) != 1:
        raise UserError("This ageing state was written by a newer gridcast. Upgrade gridcast to use it.")
    return Ageing.parse(content, "state")
