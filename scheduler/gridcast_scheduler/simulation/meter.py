"""Running counts: the peak of each demand charge, and a battery's cycles of the day."""

from collections.abc import Sequence
from datetime import date
from functools import reduce

import numpy as np

from gridcast_scheduler.arrays import Numbers, extremes
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import DeviceStates
from gridcast_scheduler.horizon import Horizon


class CycleMeter:
    """The full cycles that a battery has discharged on each local day, from a state on."""

    def __init__(self, battery: Battery, state: DeviceStates) -> None:
        self.battery, self._state = battery, state
        self._cycles: dict[date, Numbers] = {}
        self._capacity_kwh = battery.present_kwh(state)

    def used(self, day: date) -> Numbers:
        return self._cycles[day] if day in self._cycles else self._state.cycles_on(self.battery.name, day)

    def read(self, day: date, power_kw: Numbers, hours: float) -> None:
        self._cycles[day] = self.used(day) + self.battery.cycles_of(power_kw, hours / self._capacity_kwh)


class PeakMeter:
    """Follows the import through a horizon's steps. A metering window counts as far as it has run.

    It holds a batch of peaks if `like` is an array. `later` adds steps that resemble these of the horizon.
    """

    def __init__(self, horizon: Horizon, like: Numbers = 0.0, later: Sequence[int] = ()) -> None:
        self.lesser, self.greater = extremes(like)
        self.peaks_kw = [paid_kw + 0 * like for paid_kw in horizon.paid_peaks_kw]
        self._window_kw: list[Numbers] = [0.0] * len(self.peaks_kw)
        self._entries: list[list[tuple[int, float, bool]]] = [[] for _ in range(horizon.steps + len(later))]
        """For each step: the charge, the step's share of a window, and whether it opens that window."""
        for number, charge in enumerate(horizon.rates.demand):
            opens = np.diff(charge.window, prepend=-1) > 0
            for step, *entry in zip(
                charge.step.tolist(), charge.weight.tolist(), opens.tolist(), strict=True
            ):
                self._entries[step].append((number, *entry))
            for step in np.flatnonzero(charge.covers[list(later)]):
                self._entries[horizon.steps + step].append((number, 1.0, True))

    def peak_kw(self, step: int) -> Numbers:
        """Return the lowest peak so far among the charges that count this step."""
        peaks_kw = [self.peaks_kw[number] for number, _, _ in self._entries[step]]
        return reduce(self.lesser, peaks_kw) if peaks_kw else 0.0

    def read(self, step: int, grid_kw: Numbers) -> None:
        for number, weight, opens in self._entries[step]:
            share_kw = weight * self.greater(grid_kw, 0.0)
            self._window_kw[number] = share_kw if opens else self._window_kw[number] + share_kw
            self.peaks_kw[number] = self.greater(self.peaks_kw[number], self._window_kw[number])
