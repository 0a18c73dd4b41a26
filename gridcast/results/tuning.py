"""What `tune` returns."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from gridcast.site import Site
from gridcast.tuning.optimizers import OPTIMIZERS
from gridcast.tuning.search import Search
from gridcast.tuning.space import Space
from gridcast_core.files import csv_text
from gridcast_core.outputs import write_outputs


@dataclass(frozen=True)
class Tuning:
    site: Site
    """The site with the best settings in place."""
    target: str
    model: str
    """The network whose settings were searched."""
    optimizer: str
    search: Search
    """Values are validation pinball losses, in percent of the target's recent level."""
    space: Space
    validation: tuple[date, date]
    """The first and last day that judged the trials."""
    test: tuple[date, date] | None
    test_scores: pd.DataFrame | None
    """`backtest`'s metrics over the test days, in the rows `present` and `tuned`."""
    notes: list[str]

    @property
    def trials(self) -> pd.DataFrame:
        return self.search.trials

    @property
    def best(self) -> dict[str, Any]:
        """The target's whole table in the site file, with the best settings."""
        own = self.site.forecast.targets[self.target]
        return own.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    @property
    def toml(self) -> str:
        advice = f"# Add this to the end of the site file, in place of any forecast.targets.{self.target}."
        return f"\n{advice}\n{tomli_w.dumps({'forecast': {'targets': {self.target: self.best}}})}"

    def save(self, folder: Path | str) -> None:
        """Write trials.csv, best.toml and report.html."""
        from gridcast.tuning.pages import tuning_page

        title = f"{self.site.name}: tuning {self.model} for {self.target}"
        shown = ("model", "target", "validation", "test", "test_scores", "toml")
        details = {name: getattr(self, name) for name in shown}
        method = OPTIMIZERS[self.optimizer].title
        page = tuning_page(title, self.search, self.space, method=method, remarks=self.notes, **details)
        files = {"trials.csv": csv_text(self.trials), "best.toml": self.toml, "report.html": page}
        write_outputs(folder, files, self.site.input_files)
