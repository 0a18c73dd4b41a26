"""Telling a measurement from a meter's "no value" code or a glitch: plausible.c, for a whole series."""

import numpy as np
import pandas as pd

from gridcast_mcu.model import Array

LARGEST_FLOAT = float(np.finfo(np.float32).max)
CODES = (999, 9999, 99_999, 999_999, 32_766, 32_767, 32_768, 65_534, 65_535, 2**31, 2**32, LARGEST_FLOAT)
"""Rows of nines and the ends of a register's range, as 32-bit floats hold them."""
CODE_DIVISORS = (1, 10, 100, 1000)
CODE_TOLERANCE = 4e-7
"""A few last bits, since a feeder may have scaled a code in floats."""
CODE_FACTOR, JUMP_FACTOR, ABSURD_FACTOR = 1.5, 20, 1000
"""Multiples of what the series is known to reach."""


def as_float32(readings: Array) -> Array:
    """Return readings as a node is sent them."""
    return np.asarray(np.clip(readings, -LARGEST_FLOAT, LARGEST_FLOAT), np.float32)


def without_codes(history: pd.Series) -> pd.Series:
    """Blank the codes in a history, judged by the range of its other readings."""
    others = history.mask(_is_code(np.abs(as_float32(history.to_numpy(float)))))
    low, high = others.min(), others.max()
    return plausible(history, (low + high) / 2, (high - low) / 2, codes_only=True)


@np.errstate(over="ignore")
def plausible(readings: pd.Series, centre: float, half_range: float, codes_only: bool) -> pd.Series:
    """Blank the readings that a node, trained on this range, takes for missing."""
    rows = np.flatnonzero(readings.notna())
    values = as_float32(readings.to_numpy(float)[rows])
    signs, sizes = np.copysign(np.float32(1), values), np.abs(values)
    largest_trained = np.float32(abs(centre)) + np.float32(half_range)
    # How far the series goes on each reading's side of zero. Any series may go as far as on the other.
    trained = np.maximum(signs * np.float32(centre) + np.float32(half_range), largest_trained / JUMP_FACTOR)
    codes, absurd = _is_code(sizes), sizes > ABSURD_FACTOR * largest_trained

    ignored, void, previous = np.zeros(len(readings), bool), np.zeros(len(values), bool), np.float32(0)
    for i in np.flatnonzero(sizes > CODE_FACTOR * trained):
        if i and not void[i - 1]:  # even a jump counts, so that the next reading can confirm a new level
            previous = values[i - 1]
        reach = max(trained[i], signs[i] * previous)
        is_code = codes[i] and sizes[i] > CODE_FACTOR * reach
        void[i] = is_code or absurd[i]
        ignored[rows[i]] = is_code if codes_only else void[i] or sizes[i] > JUMP_FACTOR * reach
    return readings.mask(ignored)


def _is_code(sizes: Array) -> Array:
    codes = np.divide.outer(np.array(CODES, np.float32), np.array(CODE_DIVISORS, np.float32)).ravel()
    return np.asarray((np.abs(sizes[:, None] - codes) <= CODE_TOLERANCE * codes).any(axis=1))
