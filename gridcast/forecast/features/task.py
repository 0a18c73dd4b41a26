"""What a model is asked: one series, as it stood at one issue time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Rows
from gridcast.forecast.features.timeline import SeriesTimeline


@dataclass(frozen=True)
class Task:
    """`past`, `history` and `ahead` hold only what was known at the issue time, in physical units."""

    timeline: SeriesTimeline
    """The same columns as arrays, for speed. Tasks may share one, so it can hold later readings."""
    origin: int
    """The timeline's row of the first step to forecast."""
    steps: int
    masked: frozenset[str] = frozenset()
    """Known-ahead columns to treat as missing from the issue time on."""

    @property
    def target(self) -> str:
        """The name of the column to forecast."""
        return self.timeline.spec.target

    @property
    def rows(self) -> Rows:
        return self.origin + np.arange(self.steps)

    @property
    def past(self) -> pd.DataFrame:
        """The target and its covariates before the issue time, at even steps with NaN in gaps."""
        line = self.timeline
        return pd.DataFrame(line.fine, line.index).iloc[line.first_reading : self.origin]

    @property
    def history(self) -> pd.Series:
        """The target's column of `past`."""
        return self.past[self.target]

    @property
    def ahead(self) -> pd.DataFrame:
        """The known-ahead columns, with a row for each step to forecast."""
        line, rows = self.timeline, self.rows
        columns = {
            name: np.nan if name in self.masked else line.fine[name][rows] for name in line.spec.drivers
        }
        return pd.DataFrame(columns, line.index[rows], dtype=float)
