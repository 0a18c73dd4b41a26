"""What a node's network is fed, and what its outputs mean: forecast.c, in NumPy."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd

from gridcast_mcu.model import DAY_SECONDS, HEADROOM, INPUT_ONE, USUAL_SLOTS, Array, SeriesSpec, Shape
from gridcast_mcu.usual_day import UsualDays, cells
from gridcast_mcu.window import forward_filled, limited, local_seconds

LEVEL_LIMIT = 8
"""The most that a usual day is stretched or shrunk by, to meet the level of the readings."""


class TimeKnown(IntEnum):
    """How much a node has been told of the time."""

    NONE = 0
    TIME_OF_DAY = 1
    DATE = 2


@dataclass(frozen=True)
class ScaledWindows:
    """A network's inputs. Each of its outputs stands for `origin + scale * output`."""

    inputs: Array
    """[window, position, input]."""
    origin: Array
    scale: Array
    """Both [window, 1, 1], in physical units."""
    shape: Shape
    signal: SeriesSpec

    def __getitem__(self, rows: Array | slice) -> "ScaledWindows":
        return ScaledWindows(self.inputs[rows], self.origin[rows], self.scale[rows], self.shape, self.signal)

    def physical(self, outputs: Array) -> Array:
        """Map a network's outputs to forecasts, [window, step, quantile], with the quantiles in order."""
        by_step = outputs.astype(np.float32).reshape(len(outputs), self.shape.horizon, -1)
        forecasts = np.clip(self.origin + by_step * self.scale, self.signal.lowest, self.signal.highest)
        return np.maximum.accumulate(forecasts, axis=-1)


def scaled_windows(
    readings: pd.Series,
    rows: Array,
    shape: Shape,
    signal: SeriesSpec,
    usual_days: Array | None = None,
    clock: TimeKnown | Array = TimeKnown.DATE,
) -> ScaledWindows:
    """Return what a network is fed as the readings at `rows` arrive. Their windows must be full.

    `usual_days` is the node's table before the first reading. `clock` may differ from row to row.
    """
    ahead = np.arange(shape.positions) - (shape.lags - 1)
    window = limited(forward_filled(readings, signal.max_gap))[rows[:, None] + np.minimum(ahead, 0)]
    seconds = local_seconds(readings)[rows, None] + ahead * signal.step_seconds
    waves = [_wave(seconds), _wave(seconds + DAY_SECONDS // 4)]
    if not shape.recent:
        origin, scale = (np.full((len(rows), 1), n, np.float32) for n in (signal.centre, signal.half_range))
        with np.errstate(over="ignore"):
            channels = [np.clip((window - origin) / scale, -HEADROOM, HEADROOM), *waves][: shape.inputs]
        return ScaledWindows(np.stack(channels, -1), origin[:, None], scale[:, None], shape, signal)

    timed, dated = (np.reshape(clock >= level, (-1, 1)) for level in (TimeKnown.TIME_OF_DAY, TimeKnown.DATE))
    table = UsualDays(readings, signal, shape.lags, usual_days)
    any_cells, kind_cells = cells(seconds, signal)
    any_day, this_kind = (table.after(rows[:, None], wanted) for wanted in (any_cells, kind_cells))
    # A usual day with an unknown position gives way: this kind's to any day's, and that to the readings.
    origin, newest = window[:, -1:], slice(shape.lags - 1, shape.lags)
    any_day = np.where(timed & ~np.isnan(any_day).any(axis=1, keepdims=True), any_day, window)
    this_kind = np.where(dated & ~np.isnan(this_kind).any(axis=1, keepdims=True), this_kind, any_day)

    curves = np.stack([window, any_day, this_kind])  # [curve, window, position]
    # A running sum adds in the runtime's order.
    levels = (
        np.abs(curves[..., : shape.lags]).cumsum(axis=-1)[..., -1:]
        + np.float32(shape.lags) * signal.least_scale
    )
    stretch = np.clip(levels[0] / levels, 1 / LEVEL_LIMIT, LEVEL_LIMIT)
    scale = (stretch * np.ptp(curves, axis=-1, keepdims=True)).max(axis=0) / 2 + signal.least_scale
    gain = stretch * (np.float32(INPUT_ONE) / scale)
    channels = [
        *np.trunc((curves - curves[..., newest]) * gain) / INPUT_ONE,
        _softsign(origin, scale),
        _softsign(origin - stretch[-1] * this_kind[:, newest], scale),
        ahead > 0,
        *(wave * timed for wave in waves),
        np.where(kind_cells >= 2 * USUAL_SLOTS, 1, -1) * dated,
    ]
    inputs = np.stack(np.broadcast_arrays(*channels), -1, dtype=np.float32, casting="unsafe")
    return ScaledWindows(inputs, origin[:, None], scale[:, None], shape, signal)


def _softsign(value: Array, scale: Array) -> Array:
    """Squash a value that may be many times the scale into (-2, 2)."""
    return np.asarray(np.trunc(value / (np.abs(value) + scale) * (2 * INPUT_ONE)) / INPUT_ONE)


def _wave(seconds: Array) -> Array:
    """A sine's shape over the day, from two parabolas, in the runtime's own integer arithmetic."""
    half_day, second = DAY_SECONDS // 2, (seconds % DAY_SECONDS).astype(np.int32)
    into = second % half_day
    height = into * (half_day - into) // (half_day**2 // 4 // INPUT_ONE)
    return np.where(second < half_day, height, -height).astype(np.float32) / INPUT_ONE
