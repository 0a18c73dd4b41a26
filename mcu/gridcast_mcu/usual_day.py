"""The usual days that a node keeps: exponential smoothing by time of day, in the runtime's own arithmetic."""

import numpy as np
import pandas as pd

from gridcast_mcu.model import DAY_SECONDS, USUAL_DAYS, USUAL_SLOTS, Array, SeriesSpec, usual_slots
from gridcast_mcu.window import fills_window, forward_filled, limited, local_seconds

EPOCH_WEEKDAY = 3
"""1970-01-01 was a Thursday."""


def cells(seconds: Array, signal: SeriesSpec) -> tuple[Array, Array]:
    """Return where a step lies in the flattened table: in any day, and in its own kind of day."""
    # The step's middle decides, so a time stamp that is a few seconds early changes nothing.
    day, second = np.divmod(seconds + signal.step_seconds // 2, DAY_SECONDS)
    slot = second * usual_slots(signal.step_seconds) // DAY_SECONDS
    row_of_weekday = 1 + np.isin(np.arange(7), signal.days_off)
    return slot, slot + USUAL_SLOTS * row_of_weekday[(day + EPOCH_WEEKDAY) % 7]


class UsualDays:
    """A node's table after each reading of a series.

    A reading is learnt as it leaves the window. Sooner, and the usual day would jump at the newest reading.
    """

    def __init__(
        self, readings: pd.Series, signal: SeriesSpec, lags: int, start: Array | None = None
    ) -> None:
        values = np.roll(limited(forward_filled(readings, signal.max_gap)), lags)
        rows = 1 + np.flatnonzero(fills_window(readings, lags, signal.max_gap)[:-1])
        touched = np.concatenate(cells(local_seconds(readings)[rows] - lags * signal.step_seconds, signal))
        table = np.full(USUAL_DAYS * USUAL_SLOTS, np.nan, np.float32) if start is None else start.flatten()

        # A log of each cell's values in order of time. Its first entry is the start, at row -1.
        self._stride = len(readings) + 1
        rows = np.tile(rows, 2)
        keys = np.concatenate([self._key(np.arange(table.size), -1), self._key(touched, rows)])
        order = np.argsort(keys)
        self._keys, self._log = keys[order], np.concatenate([table, values[rows]])[order]

        # Each round brings every cell on by one of its readings.
        firsts = np.flatnonzero(self._keys % self._stride == 0)
        counts = np.bincount(touched, minlength=table.size)
        for update in range(1, counts.max() + 1):
            entries = firsts[counts >= update] + update
            self._log[entries] = _smoothed(self._log[entries - 1], self._log[entries], signal)

    def after(self, rows: Array | int, wanted: Array) -> Array:
        """Return the `wanted` cells as they stand once the readings at `rows` are in."""
        return self._log[np.searchsorted(self._keys, self._key(wanted, rows), side="right") - 1]

    def latest(self) -> Array:
        """Return the table, [day, slot], after the last reading."""
        return self.after(self._stride - 2, np.arange(USUAL_DAYS * USUAL_SLOTS).reshape(USUAL_DAYS, -1))

    def _key(self, cell: Array, row: Array | int) -> Array:
        return np.asarray(cell * self._stride + row + 1)


def _smoothed(usual: Array, readings: Array, signal: SeriesSpec) -> Array:
    """The limit keeps one wild reading from lingering for months, and still lets a new level in."""
    limit = np.abs(usual) + np.float32(signal.range)
    moved = usual + np.float32(signal.usual_rate) * np.clip(readings - usual, -limit, limit)
    return np.where(np.isnan(usual), readings, moved)
