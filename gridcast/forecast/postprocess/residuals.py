"""A model's past errors. They are arrays and no table, as every forecast joins, cuts and searches them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import clock_seconds


@dataclass(frozen=True)
class Residuals:
    """One entry for each step that was forecast and then measured, in the order of time."""

    epoch_s: Rows
    clock_s: Rows
    """The same times on the local clock."""
    error: Array
    """Scaled so that the band's edges are -1 and 1."""
    width: Array
    """The band's, in the target's unit."""

    @classmethod
    def at(cls, times: pd.Index, error: Array, width: Array) -> Self:
        return cls(pd.DatetimeIndex(times).as_unit("s").asi8, clock_seconds(times), error, width)

    def __len__(self) -> int:
        return len(self.error)

    def followed_by(self, later: Self) -> Self:
        return type(self)(*map(np.append, vars(self).values(), vars(later).values()))

    def since(self, time: pd.Timestamp) -> Self:
        return self._part(slice(self.epoch_s.searchsorted(time.timestamp()), None))

    def before(self, time: pd.Timestamp) -> Self:
        return self._part(slice(self.epoch_s.searchsorted(time.timestamp())))

    def errors_at(self, clock_s: Rows) -> Array:
        """Return the error at each time of the clock, or NaN. A repeated hour gives its first pass."""
        if not len(self):
            return np.full(clock_s.shape, np.nan)
        known_s, firsts = np.unique(self.clock_s, return_index=True)
        nearest = known_s.searchsorted(clock_s).clip(max=len(known_s) - 1)
        return np.where(known_s[nearest] == clock_s, self.error[firsts].astype(float)[nearest], np.nan)

    def _part(self, entries: slice) -> Self:
        return type(self)(*(each[entries] for each in vars(self).values()))
