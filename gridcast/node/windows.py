"""A series as the windows that a node sees, split in time for training, validation and one final test."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from gridcast.node.settings import NodeSettings
from gridcast_core.days import step_of
from gridcast_core.errors import UserError
from gridcast_mcu.inputs import ScaledWindows, TimeKnown, scaled_windows
from gridcast_mcu.model import Array, SeriesSpec
from gridcast_mcu.plausible import without_codes
from gridcast_mcu.window import fills_window, forward_filled

TRAINING_SHARE, VALIDATION_SHARE = 0.7, 0.1
FEWEST_WINDOWS = 200
MOST_READINGS = 75_000
"""Only the latest are used: about two years at 15 minutes."""
CLOCK_SHARES = (0.12, 0.08, 0.8)
"""The shares of training windows with no time, the time of day alone, and the date too. A node meets each."""


@dataclass(frozen=True)
class Windows:
    """The windows of one period."""

    scaled: ScaledWindows
    rows: Array
    """Where each window's newest reading lies in the series."""
    actual: Array
    """[window, step], in physical units. Every value was measured."""
    last_reading: Array
    """[window], in physical units."""
    timestamps: pd.DatetimeIndex
    """The start of each window's first forecast interval."""

    def __len__(self) -> int:
        return len(self.actual)

    @property
    def persistence(self) -> Array:
        """The forecast that nothing changes."""
        return np.broadcast_to(self.last_reading[:, None], self.actual.shape)


@dataclass(frozen=True)
class WindowSplit:
    signal: SeriesSpec
    readings: pd.Series
    training: Windows
    validation: Windows
    test: Windows


def split_windows(readings: pd.Series, settings: NodeSettings) -> WindowSplit:
    """Split a regular, named series 70/10/20. The scale comes from the training period alone."""
    target, horizon = str(readings.name), settings.horizon
    readings = without_codes(readings.where(np.isfinite(readings)).astype(float))
    readings = readings.loc[: readings.last_valid_index()].iloc[-MOST_READINGS:]
    held = forward_filled(readings, settings.max_gap)
    ahead = sliding_window_view(np.append(readings, np.full(horizon + 1, np.nan))[1:], horizon)[:-1]
    complete = fills_window(readings, settings.lags, settings.max_gap)
    origins = np.flatnonzero(complete & ~np.isnan(ahead).any(axis=1))

    needed = FEWEST_WINDOWS + round((horizon - 1) / VALIDATION_SHARE)
    if len(origins) < needed:
        raise UserError(
            f"{target} has {len(origins)} runs of {settings.lags + horizon} readings without a long gap, "
            f"and a node's model needs {needed}. Give it more history, or fewer lags or steps ahead."
        )
    cuts = np.round(len(origins) * np.cumsum([TRAINING_SHARE, VALIDATION_SHARE])).astype(int)
    training, validation, test = np.split(origins, cuts)
    # No reading is a target in two periods.
    training = training[training + horizon <= validation[0]]
    validation = validation[validation + horizon <= test[0]]

    step = step_of(readings.index)
    seen = readings.to_numpy()[: training[-1] + horizon + 1]
    signal = SeriesSpec.measure(target, step, seen, settings.max_gap, settings.scaling)
    signal = replace(signal, days_off=tuple(sorted(set(settings.days_off))))
    clock = np.full(len(readings), TimeKnown.DATE)
    clock[training] = np.random.default_rng(0).choice(len(TimeKnown), len(training), p=CLOCK_SHARES)
    parts = (
        Windows(
            scaled_windows(readings, rows, settings.shape, signal, clock=clock[rows]),
            rows,
            ahead[rows],
            held.to_numpy()[rows],
            pd.DatetimeIndex(readings.index[rows + 1]),
        )
        for rows in (training, validation, test)
    )
    return WindowSplit(signal, readings, *parts)
