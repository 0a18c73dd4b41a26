"""What `explain` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.forecast.explanation import Attribution
from gridcast.report.labels import label, unit
from gridcast.site import Site
from gridcast_core.files import csv_text
from gridcast_core.outputs import write_outputs


@dataclass(frozen=True)
class Explanation:
    site: Site
    target: str
    attribution: Attribution
    forecast: pd.DataFrame
    """q10, q50, q90 and, where it is known, the `actual` value."""
    shares: dict[str, float]
    """The weight of each kind of model."""
    notes: list[str]

    def plot(self) -> Any:
        """Return a Plotly figure of the forecast that was explained."""
        from gridcast.report.charts import styled  # Plotly is slow to import
        from gridcast.report.forecasts import forecast_figure

        return styled(forecast_figure({label(self.target): self.forecast}, unit(self.target)))

    def _repr_html_(self) -> str:
        from gridcast.report.forecasts import notebook_summary

        effects = self.attribution.importance.rename(label).to_frame(f"mean effect {unit(self.target)}")
        return notebook_summary(f"What drives the forecast of {label(self.target)}", effects, self.notes)

    def save(self, folder: Path | str) -> None:
        """Write `report.html`, `importance.csv` and `contributions.csv`."""
        from gridcast.pages.explain import explain_page

        importance = self.attribution.importance.rename_axis("input").to_frame("mean_effect")
        files = {"importance.csv": csv_text(importance), "contributions.csv": csv_text(self.attribution.day)}
        page = explain_page(
            self.site.name, self.target, self.forecast, self.shares, self.notes, **vars(self.attribution)
        )
        write_outputs(folder, {**files, "report.html": page}, self.site.input_files)
