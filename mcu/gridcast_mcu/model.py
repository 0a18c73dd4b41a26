"""A node's model as plain arrays. The limits are those of runtime.h."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridcast_core.errors import UserError

Array = NDArray[Any]
Cell = Literal["rnn", "gru", "lstm"]
Kernel = Literal["integer", "float"]
Scaling = Literal["recent", "fixed"]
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
"""No input is larger. Fixed scaling maps the training range to [-1, 1], and saturates here."""
INPUT_ONE = 8192
"""An input of 1.0, as the integer kernel holds it."""
DAY_SECONDS = 86_400
RECENT_INPUTS = 9
QUANTILES = (0.5, 0.9)
USUAL_DAYS, USUAL_SLOTS = 3, 96
"""A node keeps three usual days (any day, a workday, a day off), each in up to this many slots."""
WEEKEND = (5, 6)
USUAL_DAY_RATE = 0.2
"""The weight of the newest day in a usual day: about a nine-day average. It was not tuned."""
LEAST_SCALE_SHARE = 0.5
"""The least scale, as a share of the mean change between readings, so a flat window can rise. Not tuned."""


@dataclass(frozen=True)
class Shape:
    """All that decides a model's size."""

    cell: Cell = "gru"
    units: tuple[int, ...] = (24, 24)
    lags: int = 12
    horizon: int = 1
    time_of_day: bool = False
    """Whether the model cannot do without the time. One with recent scaling uses it when it is known."""
    scaling: Scaling = "fixed"

    def __str__(self) -> str:
        return f"{self.cell.upper()} {'-'.join(map(str, self.units))}"

    @property
    def inputs(self) -> int:
        return RECENT_INPUTS if self.recent else 3 if self.time_of_day else 1

    @property
    def recent(self) -> bool:
        return self.scaling == "recent"

    @property
    def positions(self) -> int:
        """The steps of the recurrence. With recent scaling it runs on through the steps ahead."""
        return self.lags + self.horizon if self.recent else self.lags

    @property
    def answering(self) -> int:
        """How many of the last positions give outputs."""
        return self.horizon if self.recent else 1

    @property
    def outputs(self) -> int:
        """At each of those: the quantiles of one step ahead, or with fixed scaling every step."""
        return len(QUANTILES) if self.recent else self.horizon

    @property
    def maps(self) -> list[tuple[int, int]]:
        """The rows and columns of each layer's input map and hidden map, and then of the head's two."""
        sizes = []
        for below, units in zip((self.inputs, *self.units), self.units, strict=False):
            sizes += [(GATES[self.cell] * units, below), (GATES[self.cell] * units, units)]
        return [*sizes, (self.outputs, self.inputs), (self.outputs, self.units[-1])]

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
"""No shape has a larger blob or workspace."""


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
    least_scale: float = 0.0
    """This and the rest serve recent scaling only."""
    usual_rate: float = 0.0
    """The weight of one reading in its slot of a usual day."""
    days_off: tuple[int, ...] = WEEKEND
    """Monday is 0."""

    @classmethod
    def measure(
        cls, target: str, step: pd.Timedelta, readings: Array, max_gap: int, scaling: Scaling
    ) -> Self:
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
        reach = HEADROOM * half if scaling == "fixed" else MAX_PHYSICAL / 2
        numbers = [centre, half, 0.0 if low >= 0 else max(centre - reach, -MAX_PHYSICAL)]
        numbers.append(min(centre + reach, MAX_PHYSICAL))
        if scaling == "recent":
            mean_change = np.abs(np.diff(readings[~np.isnan(readings)])).mean()
            slots_in_step = seconds * usual_slots(int(seconds)) / DAY_SECONDS
            numbers += [
                max(LEAST_SCALE_SHARE * mean_change, 1 / MAX_PHYSICAL),
                USUAL_DAY_RATE * slots_in_step,
            ]
        return cls(target, int(seconds), max_gap, *np.array(numbers, np.float32).tolist())

    @property
    def range(self) -> float:
        return 2 * self.half_range


def usual_slots(step_seconds: int) -> int:
    return min(USUAL_SLOTS, DAY_SECONDS // step_seconds)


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
    usual_days: Array | None = None
    """[day, slot]: what a node starts from and goes on to update. NaN is a slot with no reading yet."""
