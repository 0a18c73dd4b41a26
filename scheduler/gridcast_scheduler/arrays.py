"""Names for the kinds of array that the scheduler passes around."""

from bisect import bisect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Numbers = Any
"""One float, or an array that holds a batch of them."""
Table = dict[str, NDArray[Any]]
"""The columns of plan.csv. Plain arrays, because a replay makes thousands of plans."""

LARGEST = 1e9
"""No power, energy or price is this large."""
TINY_KW = 1e-4
"""Power and energy below this are the solver's rounding."""


def runs(flags: Flags) -> list[slice]:
    """Return each unbroken stretch of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [slice(int(start), int(stop)) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def span_of(flags: Flags) -> range:
    """Return the steps from the first true value to the last."""
    found = np.flatnonzero(flags)
    return range(int(found[0]), int(found[-1]) + 1) if len(found) else range(0)


def sums_after(values: Floats) -> Floats:
    return np.asarray(values.sum() - values.cumsum())


def hat_weights(knots: Floats, at: Floats) -> Floats:
    """Return the weights [knot, point] of linear interpolation. Beyond the knots the outer ones hold."""
    position = np.interp(at, knots, places := np.arange(len(knots)))
    return np.asarray(np.maximum(1 - np.abs(position - places[:, None]), 0))


def located(knots: Floats, at: float) -> tuple[int, float]:
    """Return the knot below a number, and the share of the way to the next. Numpy is slow at one number."""
    levels = knots.tolist()
    upper = bisect(levels, at, 1, len(levels) - 1)
    share = (at - levels[upper - 1]) / (levels[upper] - levels[upper - 1] or TINY_KW)
    return upper - 1, min(max(share, 0.0), 1.0)


def first_steps(table: Table, steps: int) -> Table:
    return {name: column[:steps] for name, column in table.items()}


def held_back_kw(table: Table) -> Floats:
    """Return the generation that is curtailed by choice, and not clipped by the inverter."""
    return np.asarray(table["curtailed_kw"] - table.get("pv_clipped_kw", 0.0))


def extremes(like: Numbers) -> tuple[Callable[..., Numbers], Callable[..., Numbers]]:
    """Return the elementwise minimum and maximum. On plain floats the built-in ones are far quicker."""
    return (min, max) if isinstance(like, float) else (np.minimum, np.maximum)
