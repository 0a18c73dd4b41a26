"""Rainflow counting (ASTM E1049, three points) that can stop after any step and carry on later."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Floats

GATE = 1e-4
"""A turn in the state of charge that is smaller than this is noise, not a reversal."""


class Reversal(NamedTuple):
    """The end of a leg of charging or discharging, with that leg's means, weighted by throughput."""

    soc: float
    c_rate: float
    temp_c: float


class Cycle(NamedTuple):
    depth: float
    mean: float
    c_rate: float
    temp_c: float
    share: float
    """1 for a whole cycle, 0.5 for a half."""


def points_of(soc: Floats, hours: ArrayLike, temp_c: Floats) -> Iterator[Reversal]:
    """Return the end of each step of a path, which begins with the charge before the first step."""
    c_rate = np.abs(np.diff(soc)) / np.asarray(hours)
    return map(Reversal, soc[1:].tolist(), c_rate.tolist(), temp_c.tolist())


def count_cycles(soc: Floats, hours: ArrayLike, temp_c: Floats) -> list[Cycle]:
    """Return all the cycles of a whole path."""
    reversals = [Reversal(float(soc[0]), 0.0, float(temp_c[0]))]
    closed = [cycle for point in points_of(soc, hours, temp_c) for cycle in follow(reversals, point)]
    return closed + unclosed(reversals)


def follow(reversals: list[Reversal], point: Reversal) -> list[Cycle]:
    """Move the open reversals on to a new point, in place, and return the cycles which that closes.

    The last reversal is the furthest point of the leg under way. Its cycles close once the leg has turned.
    """
    tip = reversals[-1]
    move = point.soc - tip.soc
    if len(reversals) > 1 and move * (tip.soc - reversals[-2].soc) > 0:
        reversals[-1] = _joined(reversals[-2].soc, tip, point)
    elif abs(move) > GATE:
        closed = list(_close(reversals))
        reversals.append(point)
        return closed
    return []


def unclosed(reversals: list[Reversal]) -> list[Cycle]:
    """Return the cycles that would count if the history ended here."""
    rest = list(reversals)
    return [*_close(rest), *(_half(start, end) for start, end in pairwise(rest))]


def _close(reversals: list[Reversal]) -> Iterator[Cycle]:
    while len(reversals) >= 3:
        first, second, third = reversals[-3:]
        if abs(third.soc - second.soc) < abs(second.soc - first.soc):
            return
        half = _half(first, second)
        if len(reversals) == 3:
            yield half
            del reversals[0]
        else:
            c_rate, temp_c = (second.c_rate + third.c_rate) / 2, (second.temp_c + third.temp_c) / 2
            yield Cycle(half.depth, half.mean, c_rate, temp_c, 1.0)
            reversals[-3:] = [_joined(reversals[-4].soc, first, third)]


def _half(start: Reversal, end: Reversal) -> Cycle:
    return Cycle(abs(end.soc - start.soc), (start.soc + end.soc) / 2, end.c_rate, end.temp_c, 0.5)


def _joined(start_soc: float, middle: Reversal, end: Reversal) -> Reversal:
    """Return one leg in place of two that run the same way."""
    share = (end.soc - middle.soc) / (end.soc - start_soc)
    return Reversal(
        end.soc,
        middle.c_rate + share * (end.c_rate - middle.c_rate),
        middle.temp_c + share * (end.temp_c - middle.temp_c),
    )
