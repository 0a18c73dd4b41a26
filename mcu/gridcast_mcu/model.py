"""A node's model as plain arrays, and the inputs that it is fed. The limits are those of runtime.h."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gridcast_core.errors import UserError

Array = NDArray[Any]
Cell = Literal["rnn", "gru", "lstm"]
Kernel = Literal["integer", "float"]
CELLS: tuple[Cell, ...] = get_args(Cell)
KERNELS: tuple[Kernel, ...] = get_args(Kernel)
GATES = {"rnn": 1, "gru": 3, "lstm": 4}

MAX_LAYERS = 4
MAX_UNITS = 36
MAX_LAGS = 96
MAX_HORIZON = 96
MAX_STEP_SECONDS = 6 * 3600
MAX_TARGET_BYTES = 63
MAX_PHYSICAL = 1e15
HEADROOM = 4
"""The training range is scaled to [-1, 1], and a scaled reading saturates at this magnitude."""
INPUT_ONE = 8192
"""An input of 1.0, as the integer kernel holds it."""
DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Shape:
    """All that decides a model's size."""

    cell: Cell = "gru"
    units: tuple[int, ...] = (24, 24)
    lags: int = 12
    horizon: int = 1
    time_of_day: bool = False

    def __str__(self) -> str:
        return f"{self.cell.upper()} {'-'.join(map(str, self.units))}"

    @property
    def inputs(self) -> int:
        return 3 if self.time_of_day else 1

    @property
    def maps(self) -> list[tuple[int, int]]:
        """The rows and columns of each layer's input map and hidden map, and then of the head's two."""
        sizes = []
        for below, units in zip((self.inputs, *self.units), self.units, strict=False):
            sizes += [(GATES[self.cell] * units, below), (GATES[self.cell] * units, units)]
        return [*sizes, (self.horizon, self.inputs), (self.horizon, self.units[-1])]

    @property
    def parameters(self) -> int:
        return sum(rows * (columns + 1) for rows, columns in self.maps)

    @property
    def state_size(self) -> int:
        return sum(self.units) * (2 if self.cell == "lstm" else 1)

    @property
    def ram_bytes(self) -> int:
        """The workspace of one forecast, with either kernel: the state and two rows of sums."""
        return 4 * (self.state_size + 2 * max(rows for rows, _ in self.maps))


LARGEST = Shape("lstm", (MAX_UNITS,) * MAX_LAYERS, MAX_LAGS, MAX_HORIZON, time_of_day=True)


@dataclass(frozen=True)
class SeriesSpec:
    """The series that a model forecasts. Its numbers are in physical units, and exact as 32-bit floats."""

    target: str
    step_seconds: int
    max_gap: int
    """How many missing readings in a row the last good one may stand in for."""
    centre: float
    half_range: float
    lowest: float
    highest: float

    @classmethod
    def measure(cls, target: str, step: pd.Timedelta, readings: Array, max_gap: int) -> Self:
        """Take the range from training readings. What was never negative is never forecast to be."""
        if len(target.encode()) > MAX_TARGET_BYTES or not target.isprintable():
            raise UserError(
                f"A node's column name has at most {MAX_TARGET_BYTES} printable characters, "
                f"unlike {target!r}. Rename the column."
            )
        seconds = step.total_seconds()
        if not (1 <= seconds <= MAX_STEP_SECONDS and seconds.is_integer()):
            raise UserError(
                f"{target} has a reading every {step}. A node needs a step of whole seconds, up to 6 hours."
            )
        low, high = float(np.nanmin(readings)), float(np.nanmax(readings))
        if np.float32(low) == np.float32(high):
            raise UserError(
                f"{target} is {low:g} throughout the training period. Choose a column that varies."
            )
        centre, half = (low + high) / 2, (high - low) / 2
        if abs(centre) + HEADROOM * half >= MAX_PHYSICAL:
            raise UserError(f"{target} runs from {low:g} to {high:g}, too far for a node. Check its unit.")
        bounds = 0.0 if low >= 0 else centre - HEADROOM * half, centre + HEADROOM * half
        return cls(target, int(seconds), max_gap, *np.array([centre, half, *bounds], np.float32).tolist())

    @property
    def range(self) -> float:
        return 2 * self.half_range

    def scaled(self, readings: Array) -> Array:
        """Map readings to what the network sees, saturating far outside the training range."""
        with np.errstate(over="ignore"):
            scaled = (readings.astype(np.float32) - self.centre) / self.half_range
        return np.clip(scaled, -HEADROOM, HEADROOM)

    def physical(self, outputs: Array) -> Array:
        """Map a network's outputs to forecasts."""
        return np.clip(self.centre + outputs.astype(np.float32) * self.half_range, self.lowest, self.highest)


class Affine(NamedTuple):
    """`bias + weights @ x`. With integers, the product is shifted right before the bias is added."""

    weights: Array
    bias: Array
    shift: int = 0


@dataclass(frozen=True)
class NodeModel:
    """Recurrent layers in torch's gate order, and a linear head on the last state and the last input."""

    shape: Shape
    signal: SeriesSpec
    maps: tuple[Affine, ...]
    """In the order of `Shape.maps`."""
    kernel: Kernel = "float"


def forward_filled(readings: pd.Series, max_gap: int) -> pd.Series:
    """Let the last good reading stand in for the first few of a gap, as a node does."""
    return readings.ffill(limit=max_gap) if max_gap else readings


def fills_window(readings: pd.Series, lags: int, max_gap: int) -> Array:
    """Say for each reading whether a node answers it with a forecast."""
    return np.asarray(forward_filled(readings, max_gap).notna().rolling(lags).sum() == lags)


def window_inputs(readings: pd.Series, shape: Shape, signal: SeriesSpec) -> Array:
    """Return [reading, lag, input]: what a node's network is fed as each reading of a regular series arrives.

    A window holds NaN where the node is still waiting for readings.
    """
    held = forward_filled(readings, signal.max_gap)
    padded = np.concatenate([np.full(shape.lags - 1, np.nan), held.to_numpy(float)])
    channels = [sliding_window_view(signal.scaled(padded), shape.lags)]
    if shape.time_of_day:
        clock = pd.DatetimeIndex(readings.index)
        newest = np.asarray(clock.hour * 3600 + clock.minute * 60 + clock.second, np.int32)
        seconds = newest[:, None] - np.arange(shape.lags, dtype=np.int32)[::-1] * signal.step_seconds
        channels += [_wave(seconds), _wave(seconds + DAY_SECONDS // 4)]
    return np.stack(channels, axis=-1, dtype=np.float32)


def _wave(seconds: Array) -> Array:
    """A sine's shape over the day, from two parabolas, in the runtime's own integer arithmetic."""
    half_day = DAY_SECONDS // 2
    into = seconds % half_day
    height = into * (half_day - into) // (half_day**2 // 4 // INPUT_ONE)
    return np.asarray(np.where(seconds % DAY_SECONDS < half_day, height, -height) / INPUT_ONE)
