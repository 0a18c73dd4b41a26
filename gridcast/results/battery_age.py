"""What `age` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast.life_settings import YEAR_DAYS
from gridcast.results.versions import versions
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs
from gridcast_scheduler.ageing import CELLS, AgedLog
from gridcast_scheduler.ageing.stress import EDGES
from gridcast_scheduler.ageing.wear import growth_until

FORMAT_VERSION = 1
MOST_YEARS = 100
"""An end of life beyond this gets no date."""


@dataclass(frozen=True)
class BatteryAge:
    """A log's cycles, and the health that each cell model finds after them."""

    name: str
    soc: "pd.Series[float]"
    aged: Mapping[str, AgedLog]
    temp_c: float | str
    end_health: float
    notes: list[str]
    input_files: tuple[Path, ...] = ()

    @property
    def cells(self) -> pd.DataFrame:
        """A row a cell model: `soh`, its two losses, `life_years` from new, and the day of `end_of_life`."""
        return pd.DataFrame.from_dict(self._cells(), orient="index").rename_axis("cell")

    @property
    def daily(self) -> pd.DataFrame:
        """The contents of health.csv: each cell model's health at the end of each day."""
        return pd.DataFrame({name: aged.daily["soh"] for name, aged in self.aged.items()})

    def summary(self) -> dict[str, Any]:
        """Return the contents of summary.json."""
        aged = next(iter(self.aged.values()))  # the cycles are the same for every cell
        depth, share = (aged.cycles[name].to_numpy(dtype=float) for name in ("depth", "share"))
        counts, edges = np.histogram(depth - 1e-6, EDGES["depth"], weights=depth * share)
        return {
            "format_version": FORMAT_VERSION,
            "log": self.name,
            "start": self.soc.index[0],
            "end": self.soc.index[-1],
            "days": aged.state.hours / 24,
            "full_cycles": aged.state.full_cycles,
            "full_cycles_per_year": aged.state.full_cycles / aged.state.hours * 24 * YEAR_DAYS,
            "cycles_by_depth": {"edges": edges, "counts": counts},
            "mean_soc": self.soc.mean(),
            "temp_c": self.temp_c,
            "end_health": self.end_health,
            "cells": self._cells(),
            "notes": self.notes,
            "versions": versions(),
        }

    def save(self, folder: Path | str) -> None:
        """Write `health.csv`, `summary.json` and `report.html`."""
        from gridcast.pages.age import age_page

        summary = self.summary()
        files = {"health.csv": csv_text(self.daily), "summary.json": json_text(summary)}
        write_outputs(folder, {**files, "report.html": age_page(summary, self.daily)}, self.input_files)

    def _cells(self) -> dict[str, dict[str, Any]]:
        """The end of life comes when both damages have grown on at their mean pace."""
        cells, first = {}, self.soc.index[0].date()
        for name, aged in self.aged.items():
            cell, state = CELLS[name], aged.state
            days = state.hours / 24 * growth_until(cell, state.damage(cell), 1 - self.end_health)
            if (passed := aged.daily.index[aged.daily["soh"] <= self.end_health]).size:
                days = (passed[0] - first).days
            cells[name] = {
                "soh": aged.soh,
                **dict(zip(("calendar_loss", "cycle_loss"), state.losses(cell), strict=True)),
                "life_years": days / YEAR_DAYS,
                "end_of_life": first + timedelta(days=days) if days < MOST_YEARS * YEAR_DAYS else None,
            }
        return cells
