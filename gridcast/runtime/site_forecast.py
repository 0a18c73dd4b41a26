"""A forecast of all of a site's flows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.forecast.arrays import Array
from gridcast.report.labels import label
from gridcast_core.files import csv_text
from gridcast_core.outputs import write_outputs


@dataclass(frozen=True)
class SiteForecast:
    quantiles: dict[str, pd.DataFrame]
    """q10, q50, q90 and any other `forecast.quantiles`, for each of the site's flows."""
    scenarios: dict[str, Array]
    """[scenario, step] for each flow. Rows with the same number belong together."""
    notes: list[str]
    tails: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False)
    """The quantiles again, with those that the policy needs besides."""
    input_files: tuple[Path, ...] = field(default=(), repr=False, kw_only=True)

    @property
    def table(self) -> pd.DataFrame:
        """Every flow side by side, as `load_kw_q10`, `load_kw_q50` and so on."""
        return pd.concat([table.add_prefix(f"{name}_") for name, table in self.quantiles.items()], axis=1)

    def plot(self) -> Any:
        """Return a Plotly figure of each flow in its band."""
        from gridcast.report.charts import styled  # Plotly is slow to import
        from gridcast.report.forecasts import forecast_figure

        return styled(forecast_figure({label(name): table for name, table in self.quantiles.items()}, "kW"))

    def _repr_html_(self) -> str:
        from gridcast.report.forecasts import notebook_summary

        medians = pd.DataFrame({label(name): table["q50"] for name, table in self.quantiles.items()})
        title = f"Forecast from {medians.index[0]:%Y-%m-%d %H:%M} to the end of {medians.index[-1]:%Y-%m-%d}"
        return notebook_summary(
            title, pd.DataFrame({"mean kW": medians.mean(), "peak kW": medians.max()}), self.notes
        )

    def first(self, steps: int) -> "SiteForecast":
        quantiles = {name: table.iloc[:steps] for name, table in self.quantiles.items()}
        return SiteForecast(
            quantiles, {name: kw[:, :steps] for name, kw in self.scenarios.items()}, self.notes
        )

    def save(self, folder: Path | str) -> None:
        """Write `forecast.csv`, and `scenarios.csv` with a row for each scenario and step."""
        count = len(next(iter(self.scenarios.values())))
        rows = pd.MultiIndex.from_product([range(count), self.table.index], names=["scenario", "timestamp"])
        paths = pd.DataFrame({name: values.ravel() for name, values in self.scenarios.items()}, rows)
        write_outputs(
            folder, {"forecast.csv": csv_text(self.table), "scenarios.csv": csv_text(paths)}, self.input_files
        )
