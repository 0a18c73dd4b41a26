"""Moving interval means from one time grid to another, so that energy is conserved."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridcast_core.days import DAY, HOUR, step_of, steps_between

Times = NDArray[np.int64]
"""Microseconds since 1970."""
Values = NDArray[np.float64]
Mask = NDArray[np.bool_]

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US, DAY_US = (length // pd.Timedelta(microseconds=1) for length in (HOUR, DAY))


def microseconds(index: pd.Index) -> Times:
    """Return the instants of a time index, whatever its unit."""
    return pd.DatetimeIndex(index).as_unit("us").to_numpy(dtype="datetime64[us]").view(np.int64)


def edges_of(index: pd.Index) -> Times:
    """Return the starts of a regular index's intervals, and the end of the last."""
    starts = microseconds(index)
    return np.append(starts, starts[-1] + step_of(index) // pd.Timedelta(microseconds=1))


def overlap(starts: Times, ends: Times, means: Values, edges: Times) -> tuple[Values, Values]:
    """Return, for each cell between `edges`, the sum of mean times share covered, and the share covered.

    The intervals are in order and do not overlap. Each cell is summed from its own pieces, so a value
    elsewhere cannot change it even by rounding.
    """
    known = ~np.isnan(means)
    starts, ends, means = starts[known], ends[known], means[known]
    cells = len(edges) - 1
    first_cell = np.clip(np.searchsorted(edges, starts, side="right") - 1, 0, cells)
    counts = np.maximum(np.minimum(np.searchsorted(edges, ends), cells) - first_cell, 0)
    row = np.repeat(np.arange(len(starts)), counts)  # one entry for each piece of an interval in a cell
    place_in_row = np.arange(len(row)) - np.repeat(np.cumsum(counts) - counts, counts)
    cell = first_cell[row] + place_in_row
    length = np.minimum(ends[row], edges[cell + 1]) - np.maximum(starts[row], edges[cell])
    share = length / (edges[cell + 1] - edges[cell])
    total = np.bincount(cell, share * means[row], cells).astype(np.float64)
    return total, np.bincount(cell, share, cells).astype(np.float64)


def grid_over(start: pd.Timestamp, end: pd.Timestamp, step: pd.Timedelta) -> pd.DatetimeIndex:
    """Return the intervals that cover [start, end) and begin on the local clock's round times."""
    clock = start.tz_localize(None)
    return steps_between(start - (clock - clock.floor(step)), end, step)


def onto(frame: pd.DataFrame, index: pd.DatetimeIndex) -> pd.DataFrame:
    """Return a regular frame's means over the intervals of `index`. One not wholly covered is NaN."""
    if frame.empty or index.empty:
        return frame.reindex(index)
    own, step = step_of(frame.index), step_of(index)
    if own == step and (index[0] - frame.index[0]) % step == pd.Timedelta(0):
        return frame.reindex(index)
    bounds, edges = edges_of(frame.index), edges_of(index)
    means = {}
    for name, column in frame.items():
        total, covered = overlap(bounds[:-1], bounds[1:], column.to_numpy(float), edges)
        means[name] = np.where(covered > 1 - 1e-9, total, np.nan)
    return pd.DataFrame(means, index=index)


def to_step(frame: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """Return a regular frame at another step: means over longer intervals, repeats over shorter ones."""
    if frame.empty or step_of(frame.index) == step:
        return frame
    return onto(frame, grid_over(frame.index[0], frame.index[-1] + step_of(frame.index), step))
