"""What a node must answer, in NumPy: bit for bit with the integer kernel, and to rounding with the float."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gridcast_mcu.calibration import calibrated
from gridcast_mcu.inputs import ScaledWindows, TimeKnown, scaled_windows
from gridcast_mcu.model import INPUT_ONE, Affine, Array, Cell, NodeModel
from gridcast_mcu.plausible import plausible
from gridcast_mcu.window import fills_window

TANH_TABLE = np.clip(np.rint(32768 * np.tanh(np.arange(513) / 32 - 8)), -32767, 32767).astype(np.int64)


class FloatArithmetic:
    """The operations that a cell is made of. The integer kernel and TensorFlow each have their own."""

    def affine(self, map_: Affine, x: Any) -> Any:
        return x @ map_.weights.T + map_.bias

    def split(self, x: Any, parts: int) -> Any:
        return np.split(x, parts, axis=1)

    def tanh(self, x: Any) -> Any:
        return np.tanh(x)

    def sigmoid(self, x: Any) -> Any:
        return (1 + np.tanh(x / 2)) / 2

    def gated(self, gate: Any, wide: Any) -> Any:
        """A gate times a pre-activation or an LSTM's memory."""
        return gate * wide

    def product(self, gate: Any, narrow: Any, widen: bool = False) -> Any:
        """A gate times a state. With `widen`, the result joins an LSTM's memory."""
        return gate * narrow


class IntegerArithmetic(FloatArithmetic):
    """The arithmetic of kernel_integer.c, in which narrow values are Q15 and wide ones Q16."""

    def affine(self, map_: Affine, x: Array) -> Any:
        # Doubles hold these sums exactly, and multiply far faster than integers do.
        return map_.bias + ((x.astype(float) @ map_.weights.T).astype(np.int64) >> map_.shift)

    def tanh(self, x: Array) -> Any:
        position = np.clip(x + (8 << 16), 0, (16 << 16) - 1)
        left, right = TANH_TABLE[position >> 11], TANH_TABLE[(position >> 11) + 1]
        return left + (((right - left) * (position & 2047) + 1024) >> 11)

    def sigmoid(self, x: Array) -> Any:
        return (self.tanh(x >> 1) + 32768) >> 1

    def gated(self, gate: Array, wide: Array) -> Any:
        return (gate * wide) >> 15

    def product(self, gate: Array, narrow: Array, widen: bool = False) -> Any:
        return (gate * narrow + 8192) >> 14 if widen else (gate * narrow + 16384) >> 15


# A cell maps the sums from its input and from its recurrence, and its state, to its next state.
State = list[Any]


def _rnn(ops: FloatArithmetic, x: Any, r: Any, state: State) -> State:
    return [ops.tanh(x + r)]


def _gru(ops: FloatArithmetic, x: Any, r: Any, state: State) -> State:
    x, r = ops.split(x, 3), ops.split(r, 3)
    reset, keep = ops.sigmoid(x[0] + r[0]), ops.sigmoid(x[1] + r[1])
    fresh = ops.tanh(x[2] + ops.gated(reset, r[2]))
    return [fresh + ops.product(keep, state[0] - fresh)]


def _lstm(ops: FloatArithmetic, x: Any, r: Any, state: State) -> State:
    admit, keep, fresh, show = ops.split(x + r, 4)
    admitted = ops.product(ops.sigmoid(admit), ops.tanh(fresh), widen=True)
    memory = ops.gated(ops.sigmoid(keep), state[1]) + admitted
    return [ops.product(ops.sigmoid(show), ops.tanh(memory)), memory]


STEPS: dict[Cell, Callable[[FloatArithmetic, Any, Any, State], State]] = {
    "rnn": _rnn,
    "gru": _gru,
    "lstm": _lstm,
}


def zero_states(model: NodeModel, windows: int, dtype: type) -> list[State]:
    """Return each layer's first state: its h, and in an LSTM its c."""
    parts = 2 if model.shape.cell == "lstm" else 1
    return [[np.zeros((windows, units), dtype)] * parts for units in model.shape.units]


def step(model: NodeModel, ops: FloatArithmetic, x: Any, states: list[State]) -> tuple[Any, list[State]]:
    """Feed one position's inputs, [window, input], through every layer. Return the outputs and the states."""
    below, after = x, []
    for from_below, from_state, state in zip(model.maps[0::2], model.maps[1::2], states, strict=False):
        sums = ops.affine(from_below, below), ops.affine(from_state, state[0])
        after.append(STEPS[model.shape.cell](ops, *sums, state))
        below = after[-1][0]
    return ops.affine(model.maps[-2], x) + ops.affine(model.maps[-1], below), after


def predict(model: NodeModel, windows: ScaledWindows) -> Array:
    """Return the forecasts in physical units, [window, step, quantile]."""
    integer, inputs, outputs = model.kernel == "integer", windows.inputs, []
    ops = IntegerArithmetic() if integer else FloatArithmetic()
    states = zero_states(model, len(inputs), np.int64 if integer else np.float64)
    for x in inputs.swapaxes(0, 1):
        fed = ((x * (2 * INPUT_ONE)).astype(np.int64) + 1) >> 1 if integer else x
        output, states = step(model, ops, fed, states)
        outputs.append(output / 65536 if integer else output)
    return windows.physical(np.stack(outputs[-model.shape.answering :], axis=1))


def believed(model: NodeModel, readings: pd.Series) -> pd.Series:
    """Blank the readings that a cleared node takes for missing. Fixed scaling saturates a mere extreme."""
    signal = model.signal
    return plausible(readings, signal.centre, signal.half_range, codes_only=not model.shape.recent)


def answers(
    model: NodeModel, readings: pd.Series, clock: TimeKnown = TimeKnown.DATE, issued: Array | None = None
) -> Array:
    """Return a cleared node's answer to each reading, [reading, step, quantile], with NaN while it waits.

    A model with fixed scaling has one forecast, which stands for both quantiles. `issued` goes to
    `calibrated`.
    """
    shape, readings = model.shape, believed(model, readings)
    rows = np.flatnonzero(fills_window(readings, shape.lags, model.signal.max_gap))
    forecasts = np.full((len(readings), shape.horizon, 2), np.nan, np.float32)
    if len(rows):
        forecasts[rows] = predict(
            model, scaled_windows(readings, rows, shape, model.signal, model.usual_days, clock)
        )
    return calibrated(forecasts, readings, model.signal, issued) if shape.recent else forecasts
