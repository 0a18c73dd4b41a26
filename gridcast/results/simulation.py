"""What `simulate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.results.versions import versions
from gridcast.site import Site
from gridcast.studies.replay import DEFAULT, Run
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Simulation:
    """What each way of running the site cost over the same days."""

    site: Site
    strategies: pd.DataFrame
    """A row a strategy: `energy`, `demand`, `other`, `wear`, `total`, `saving`, `share` and more."""
    runs: Mapping[str, Run]
    """Each strategy's `steps`, and the `state` that it ended in."""
    notes: list[str]
    parameters: Mapping[str, Any]
    input_files: tuple[Path, ...] = ()

    @property
    def steps(self) -> pd.DataFrame:
        """What happened under gridcast's default plans: the contents of steps.csv."""
        return self.runs[DEFAULT].steps

    @property
    def saving(self) -> float:
        """What those plans saved against having no battery, after wear."""
        return float(self.strategies["saving"][DEFAULT])

    @property
    def share(self) -> float:
        """That saving, as a share of what perfect foresight saves."""
        return float(self.strategies["share"][DEFAULT])

    @property
    def failures(self) -> list[str]:
        """The strategies whose figures rest on plans that could not be made."""
        return [
            f"In {name}, {len(run.failures)} plans could not be made, so the last plan or the "
            f"self-consumption rule ran instead. The first: {run.failures[0]}"
            for name, run in self.runs.items()
            if run.failures
        ]

    def plot(self) -> Any:
        """Return a Plotly figure of what each strategy has saved, day by day."""
        from gridcast.pages.simulation import savings_figure  # Plotly is slow to import
        from gridcast.report.charts import styled

        return styled(savings_figure(self.site, self.runs))

    def _repr_html_(self) -> str:
        from gridcast.report.forecasts import notebook_summary

        costs = self.strategies[["total", "saving", "share"]].rename_axis(None)
        return notebook_summary(f"{self.site.name}: replay", costs, [*self.failures, *self.notes])

    def summary(self) -> dict[str, Any]:
        """Return the contents of summary.json."""
        return {
            "format_version": FORMAT_VERSION,
            "site": self.site.name,
            "currency": self.site.required_tariff().currency,
            **self.parameters,
            "failures": self.failures,
            "saving": self.saving,
            "share_of_perfect_foresight": self.share,
            "default": DEFAULT,
            "strategies": self.strategies.to_dict("index"),
            "notes": self.notes,
            "versions": versions(),
        }

    def save(self, folder: Path | str) -> None:
        """Write `steps.csv`, `summary.json` and `report.html`."""
        from gridcast.pages.simulation import simulation_page

        page = simulation_page(self.site, self.strategies, self.runs, self.summary())
        files = {"steps.csv": csv_text(self.steps), "summary.json": json_text(self.summary())}
        write_outputs(folder, {**files, "report.html": page}, (*self.site.input_files, *self.input_files))
