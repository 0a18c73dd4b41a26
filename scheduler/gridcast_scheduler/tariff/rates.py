"""A tariff laid on a grid of steps, as arrays that the optimizer and the bill both read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Peaks = dict[str, dict[str, float]]
"""The highest metered import so far in kW, by the demand charge's name and then by month ("2023-08")."""


@dataclass(frozen=True)
class DemandCharge:
    """One demand charge in one billing month.

    The meter averages import over windows. Entry `k` of the three arrays says that step `step[k]`
    makes up the share `weight[k]` of window `window[k]`.
    """

    name: str
    period: str
    price_per_kw: float
    window: NDArray[np.int64]
    step: NDArray[np.int64]
    weight: NDArray[np.float64]
    covers: NDArray[np.bool_]
    """Whether each step counts towards this charge."""
    ratchet: float
    ratchet_periods: tuple[str, ...]
    share_left: float
    """The share of the billing month that lies after the last step."""

    def windows(self) -> list[list[tuple[int, float]]]:
        """Return each metering window as its steps and their weights."""
        windows: list[list[tuple[int, float]]] = [[] for _ in range(self.window[-1] + 1)]
        for window, step, weight in zip(self.window, self.step.tolist(), self.weight.tolist(), strict=True):
            windows[window].append((step, weight))
        return windows

    def peak_kw(self, grid_kw: ArrayLike) -> float:
        """Return the highest metered import. Windows with a missing reading are passed over."""
        import_kw = np.maximum(np.asarray(grid_kw, dtype=float)[self.step], 0)
        return float(np.fmax.reduce(np.bincount(self.window, self.weight * import_kw), initial=0.0))

    def floor_kw(self, peaks: Mapping[str, Mapping[str, float]]) -> float:
        """Return the demand that is billed whatever happens now: the peak so far, or the ratchet."""
        past = peaks.get(self.name, {})
        ratcheted = (self.ratchet * past.get(period, 0.0) for period in self.ratchet_periods)
        return max([past.get(self.period, 0.0), *ratcheted])

    def ratchet_on(self, other: "DemandCharge") -> float:
        """Return the share of the other charge's peak below which this one's billed demand cannot fall."""
        return self.ratchet if other.name == self.name and other.period in self.ratchet_periods else 0.0


@dataclass(frozen=True)
class Rates:
    """Prices a kWh for each step, adders included, and the demand charges in order of time."""

    index: pd.DatetimeIndex
    hours: float
    import_price: NDArray[np.float64]
    export_price: NDArray[np.float64]
    demand: tuple[DemandCharge, ...]
    fixed: float
    """The standing charges, in proportion to the time that the steps cover."""
    surplus_price: NDArray[np.float64] | None = None
    """Under net metering, what a year's net export earns in place of the import price."""
