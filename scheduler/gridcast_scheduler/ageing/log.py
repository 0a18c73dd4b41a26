"""Ageing a battery through its own record of charge."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.days import HOUR
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs
from gridcast_scheduler.ageing.cells import Cell, Datasheet
from gridcast_scheduler.ageing.damage import Ageing
from gridcast_scheduler.ageing.rainflow import Cycle, count_cycles
from gridcast_scheduler.ageing.settings import WearSettings, require_plausible
from gridcast_scheduler.ageing.stress import Stress
from gridcast_scheduler.arrays import Floats

GAP_HOURS, GAP_STEPS = 24, 4
"""A time without readings is a gap if it is longer than a day, and than four of the log's usual steps."""
LEAST_TEMPERATURE_COVER = 0.5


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
        write_outputs(folder, {**files, "ageing.json": json_text(state)})


def age_log(
    soc: "pd.Series[float]",
    cell: str | Mapping[str, Any] | Datasheet | Cell = "lfp_naumann",
    temp_c: "float | pd.Series[float]" = 25.0,
    state: Ageing | Mapping[str, Any] | None = None,
) -> AgedLog:
    """Age a cell through readings of its state of charge, from 0 to 1, indexed by time.

    Readings may be unevenly spaced; the charge moves in a straight line between them. Through a gap the cell
    ages at the mean rate of the rest of the log. To carry on from an earlier `state` (or the content of its
    `ageing.json`), begin with the reading on which that log ended.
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
    is_gap = hours > _longest_step(hours)
    gaps = np.flatnonzero(is_gap)
    temps, notes = _step_temperatures(temp_c, times, np.where(is_gap, 0, hours))

    def through(ageing: Ageing, start: int, end: int) -> Ageing:
        return ageing.after(model, path[start : end + 1], hours[start:end], temps[start:end])

    usual = Ageing()
    if gaps.size:
        for start, end in zip([0, *gaps + 1], [*gaps, len(hours)], strict=True):
            usual = through(usual, start, end)
        notes.append(_gap_note(times[gaps], hours[gaps]))
    ageing, days, rows = _starting_state(state), times.date, {}
    ends = np.unique([*np.flatnonzero(days[1:] != days[:-1]), *gaps, *gaps + 1, len(hours)])
    for start, end in pairwise([0, *ends]):
        unrecorded = start < end and is_gap[start]
        ageing = (
            ageing.extrapolated(model, usual, hours[start]) if unrecorded else through(ageing, start, end)
        )
        rows[days[end]] = (ageing.health(model), *ageing.losses(model), ageing.full_cycles)
    columns = ["soh", "calendar_loss", "cycle_loss", "full_cycles"]
    stress = Stress(model)
    stress.add(path, hours, temps)
    return AgedLog(
        pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("day"),
        pd.DataFrame(count_cycles(path, hours, temps), columns=list(Cycle._fields)),
        ageing,
        (*notes, *stress.warnings()),
    )


def _longest_step(hours: Floats) -> float:
    """Return the longest time between readings that is not a gap."""
    return max(GAP_HOURS, GAP_STEPS * float(np.quantile(hours, 0.5, method="lower")) if hours.size else 0)


def _gap_note(starts: pd.DatetimeIndex, hours: Floats) -> str:
    return (
        f"The log has no readings for {hours.sum() / 24:,.0f} days in all, the longest gap from "
        f"{starts[int(hours.argmax())]:%Y-%m-%d}. The cell is taken to have aged then as it did on average. "
        "If it really rested, fill in its charge for those days."
    )


def _readings(series: "pd.Series[float]", name: str) -> "pd.Series[float]":
    if not isinstance(series, pd.Series) or not isinstance(series.index, pd.DatetimeIndex):
        raise UserError(f"{name} must be a pandas Series with a DatetimeIndex.")
    return series.astype(float).dropna().groupby(level=0).mean()


def _step_temperatures(
    temp_c: "float | pd.Series[float]", times: pd.DatetimeIndex, hours: Floats
) -> tuple[Floats, list[str]]:
    """Return each step's temperature, and a note if some had to be filled in. `hours` weigh the steps."""
    if isinstance(temp_c, pd.Series):
        temps = _measured_temperatures(_readings(temp_c, "temp_c"), times[:-1])
    else:
        temps = np.full(len(hours), float(temp_c))
    known = np.isfinite(temps)
    cover = hours[known].sum() / hours.sum()
    if cover < LEAST_TEMPERATURE_COVER:
        raise UserError(
            f"temp_c covers only {cover:.0%} of the log, too little to stand for the rest. "
            "Give more readings, or one number for the whole log."
        )
    try:
        require_plausible(temps[known])
    except ValueError as error:
        raise UserError(f"temp_c: {error}") from None
    mean_c = np.average(temps[known], weights=hours[known])
    note = f"temp_c covers {cover:.0%} of the log. The rest is taken to be at its mean, {mean_c:.1f} °C."
    return np.where(known, temps, mean_c), [note] if hours[~known].any() else []


def _measured_temperatures(readings: "pd.Series[float]", times: pd.DatetimeIndex) -> Floats:
    """Interpolate the readings, with NaN at times that are far from all of them."""
    read_at = pd.DatetimeIndex(readings.index)
    if readings.empty or (read_at.tz is None) != (times.tz is None):
        raise UserError("temp_c needs readings, with a time zone if and only if soc has one.")
    wanted, known = (np.asarray((index - times[0]) / HOUR) for index in (times, read_at))
    nearest = pd.Index(known).get_indexer(pd.Index(wanted), method="nearest")
    is_near = np.abs(wanted - known[nearest]) <= _longest_step(np.diff(known)) / 2
    return np.where(is_near, np.interp(wanted, known, readings), np.nan)


def _starting_state(state: Ageing | Mapping[str, Any] | None) -> Ageing:
    if isinstance(state, Ageing):
        return state
    content = dict(state or {})
    if content.pop("format_version", 1) != 1:
        raise UserError("This ageing state was written by a newer gridcast. Upgrade gridcast to use it.")
    return Ageing.parse(content, "state")
