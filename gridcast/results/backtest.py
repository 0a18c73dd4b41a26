"""What `backtest` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.forecast.metrics import pinball_losses
from gridcast.report.labels import label, unit
from gridcast.site import Site
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Backtest:
    site: Site
    target: str
    by_model: dict[str, pd.DataFrame]
    """The quantiles, `actual`, `issued_at` and `lead_hours`: the models asked for, then the naive ones."""
    metrics: pd.DataFrame
    """A row for each model."""
    notes: list[str]

    @property
    def forecasts(self) -> pd.DataFrame:
        """The first model's table, with the others' quantiles as `lightgbm_q50` and so on."""
        (_, first), *others = self.by_model.items()
        return first.assign(
            **{
                f"{name}_{q}": table[q].to_numpy()
                for name, table in others
                for q in table.filter(regex=r"^q\d")
            }
        )

    def plot(self, model: str | None = None) -> Any:
        """Return a Plotly figure of a model's forecasts, by default the first's, against the readings."""
        from gridcast.report.charts import styled  # Plotly is slow to import
        from gridcast.report.forecasts import forecast_figure

        model = model or next(iter(self.by_model))
        if model not in self.by_model:
            raise UserError(f"'{model}' was not tested. Choose from: {', '.join(self.by_model)}.")
        return styled(forecast_figure({label(model): self.by_model[model]}, unit(self.target)))

    def _repr_html_(self) -> str:
        from gridcast.report.forecasts import notebook_summary

        scores = self.metrics[["mae", "pinball_pct", "coverage", "skill"]]
        return notebook_summary(f"{self.site.name}: backtest of {label(self.target)}", scores, self.notes)

    def save(self, folder: Path | str) -> None:
        """Write `forecasts.csv`, `metrics.json` and `report.html`."""
        from gridcast.pages.backtest import backtest_page

        summary = {
            "format_version": FORMAT_VERSION,
            "target": self.target,
            "model": self.metrics.index[0],
            "models": self.metrics.astype({"steps": int}).to_dict("index"),
            "notes": self.notes,
        }
        files = {"forecasts.csv": csv_text(self.forecasts), "metrics.json": json_text(summary)}
        first = next(iter(self.by_model.values())).dropna(subset="actual")
        losses = pd.Series(pinball_losses(first, first["actual"].to_numpy()))
        daily_loss = losses.groupby(pd.DatetimeIndex(first.index).date).mean()
        page = backtest_page(self.site.name, self.target, self.by_model, self.metrics, daily_loss, self.notes)
        write_outputs(folder, {**files, "report.html": page}, self.site.input_files)
