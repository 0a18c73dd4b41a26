"""Cumulative meter readings, with their resets and glitches."""

import re
from dataclasses import replace

import numpy as np

from gridcast_datasets.reader.context import Context, option, words
from gridcast_datasets.reader.times.intervals import Intervals
from gridcast_datasets.steps import HOUR_US, Mask, Values

_COUNTER_WORD = re.compile(r"counter|cumul|kumul|stand\b|\bindex|today|daily|heute|tages|lifetime|\bodo")
CHANGES_TO_TELL = 8  # independent values rise so often in a row once in 9! = 362,880 times


def is_counter(name: str, values: Values, context: Context) -> bool | None:
    """Whether energy values, in order of time, only ever rise. None if they change too seldom to tell."""
    values = values[~np.isnan(values)]
    changes = np.diff(values)
    rises, falls = int(np.sum(changes > 0)), int(np.sum(changes < 0))
    said = bool(_COUNTER_WORD.search(words(name)))
    if not falls and rises < CHANGES_TO_TELL:
        towering = rises > 0 and values[0] > 200 * changes.max()
        return True if said or towering else None
    if rises < CHANGES_TO_TELL or falls > 0.25 * rises:
        may_be_net = rises > 0 and np.median(np.abs(values)) > 200 * np.abs(changes).max()
        return None if may_be_net or (said and falls <= 1) else False
    resets = np.mean(values[1:][changes < 0] < 0.5 * values[:-1][changes < 0]) if falls else 1
    towering = np.median(values) > 50 * np.median(changes[changes > 0])
    if not falls and not (towering or said) and len(values) < 48:
        pass  # a morning's ramp looks the same
    elif falls <= 0.02 * rises or towering or (said and resets > 0.5):
        return True
    elif resets <= 0.5:
        return False
    raise context.error(
        f"'{name}' keeps rising, so it may be a meter's running total or the energy of each interval. "
        f"Set {option('counter', 'true')} or {option('counter', 'false')}."
    )


def rises(name: str, rows: Intervals, readings: Values, context: Context) -> tuple[Intervals, Values]:
    """Return the intervals between readings, and the energy counted in each."""
    known = ~np.isnan(readings)
    times, readings = rows.stamps[known], readings[known]
    if len(readings) < 2:
        raise context.error(f"the counter '{name}' needs at least two readings. Export a longer period.")
    falls = np.diff(readings) < 0
    is_net = np.sum(falls[1:] & falls[:-1]) >= CHANGES_TO_TELL  # it runs backwards while the site exports
    if not is_net and (glitches := _glitches(readings)).any():
        context.note(f"{glitches.sum()} stray readings of the counter '{name}' were left out.")
        times, readings = times[~glitches], readings[~glitches]
    energy = np.diff(readings)
    if (falls := energy < (-20 * np.quantile(np.abs(energy), 0.99) if is_net else 0)).any():
        # After a reset the new reading is what was used since. After a change of meter it is unknown.
        fresh = readings[1:]
        reset = (fresh >= 0) & (fresh <= energy.max()) & (fresh <= 0.5 * readings[:-1])
        energy = np.where(falls, np.where(reset, fresh, np.nan), energy)
        context.note(f"The counter '{name}' starts anew {falls.sum()} time(s).")
    holes = np.sum((np.diff(times) > max(HOUR_US, 2 * rows.step)) & (energy > 0))
    if holes and rows.sampling != "irregular":
        context.note(f"'{name}' lacks readings {holes} time(s). What it counted then is spread evenly.")
    return replace(rows, starts=times[:-1], ends=times[1:]), energy


def _glitches(readings: Values) -> Mask:
    """Mark the readings that leave the count, often for zero, after which it goes on where it was."""
    firsts = np.flatnonzero(np.append(True, np.diff(readings) != 0))
    level = readings[firsts]
    before, here, after = level[:-2], level[1:-1], level[2:]
    resumes = after >= before
    is_no_reset = (after - before < before - here) | (here > 0.5 * before)
    dips = (here < before) & resumes & is_no_reset
    beside_dip = np.append(dips[1:], False)[: len(dips)] | np.append(False, dips[:-1])[: len(dips)]
    peaks = (here > after) & resumes & (before > 0) & ~beside_dip
    stray = np.zeros(len(level), bool)
    stray[1:-1] = dips | peaks
    return np.repeat(stray, np.diff(firsts, append=len(readings)))
