"""What `plan` and `schedule` return, and the files that it makes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.runtime.state_file import STATE_FILE, require_replaceable
from gridcast.site import Site
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs
from gridcast_scheduler.costs import Cost
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.state import State


@dataclass(frozen=True)
class DayPlan:
    site: Site = field(repr=False)
    plan: Plan = field(repr=False)
    """The scheduler's checked plan, with its reasons, limit costs, shortfalls and risk."""
    forecast: pd.DataFrame | None = field(default=None, repr=False)
    """forecast.csv: `load_kw_q10`, `load_kw_q50` and so on. `schedule` has none."""
    warnings: tuple[str, ...] = ()
    """What to check before following the plan."""
    notes: tuple[str, ...] = ()
    """How the files were read, and what the plan rests on."""
    data_faults: tuple[str, ...] = ()
    """Gaps and bad stretches in the history."""
    input_files: tuple[Path, ...] = field(default=(), repr=False, kw_only=True)

    @property
    def table(self) -> pd.DataFrame:
        """plan.csv: a row for each step."""
        return self.plan.table

    @property
    def cost(self) -> Cost:
        return self.plan.cost

    @property
    def saving(self) -> float:
        """Against no battery and no management, after wear, counting what is left in store."""
        return self.plan.saving

    @property
    def next_state(self) -> State:
        """state.json: give it to the next plan, or to a new plan for the same day."""
        return self.plan.next_state

    def plot(self) -> Any:
        """Return a Plotly figure of the load, the generation, the battery and the grid."""
        from gridcast.pages.plan_charts import PlanCharts  # Plotly is slow to import
        from gridcast.report.charts import styled

        return styled(PlanCharts(self.plan, self.forecast).overview())

    def _repr_html_(self) -> str:
        from gridcast.report.forecasts import notebook_summary

        title = f"{self.site.name}: plan from {self.table.index[0]:%Y-%m-%d %H:%M}"
        money = pd.DataFrame({"cost": self.cost.total, "saving": self.saving}, ["expected"])
        reasons = (reason.sentence for reason in self.plan.reasons)
        return notebook_summary(title, money, [*self.warnings, *reasons])

    def save(self, folder: Path | str, *, fresh: bool = False) -> None:
        """Write plan.csv, plan.json, state.json, report.html and, if there is one, forecast.csv.

        A state that this plan does not carry on is replaced only with `fresh`.
        """
        self.write(self.files(), folder, fresh=fresh)

    def write(self, files: dict[str, str], folder: Path | str, *, fresh: bool = False) -> None:
        """Save `files()` that were made elsewhere, as by a worker."""
        if not fresh:
            require_replaceable(self.site, Path(folder), self.next_state)
        write_outputs(folder, files, (*self.site.input_files, *self.input_files))

    def files(self) -> dict[str, str]:
        """Return the content of each file that `save` writes."""
        from gridcast.pages.plan import plan_page

        summary = self.plan.summary() | {
            "site": self.site.name,
            "warnings": self.warnings,
            "notes": self.notes,
            "data_faults": self.data_faults,
        }
        files = {
            "plan.csv": csv_text(self.table),
            "plan.json": json_text(summary),
            STATE_FILE: self.next_state.text(),
            "report.html": plan_page(self.site, self.plan, self.forecast, summary),
        }
        if self.forecast is not None:
            files["forecast.csv"] = csv_text(self.forecast)
        return files
