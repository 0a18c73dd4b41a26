"""From instants to intervals: how long each row lasts, and which step the file has."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from gridcast_datasets.reader.context import Context
from gridcast_datasets.steps import DAY_US, HOUR_US, MINUTE_US, Times

ROUND_STEPS = [minutes * MINUTE_US for minutes in (1, 5, 10, 15, 30, 60)]
FEW_STEPS = 600
"""A short table, such as an outlook, may take so many fine steps to keep each of its values as it is."""
SUSTAINED_ROWS = 12
"""So many equal spacings in a row are a step of their own, and not missing rows."""


@dataclass(frozen=True)
class Intervals:
    """Rows in order of time: their stamps and intervals, and the step of the grid that suits them."""

    stamps: Times
    starts: Times
    ends: Times
    step: int
    sampling: Literal["regular", "drifting", "irregular"]


def intervals_of(
    stamps: Times, at_end: bool, given: Times | None, context: Context, *, on_change: bool = False
) -> Intervals:
    """Return the intervals of sorted, distinct stamps. `given` holds the lengths that the file states.

    With `on_change`, a row is known to be written only when its value changes.
    """
    stamps = _without_jitter(stamps)
    forward = -stamps[::-1] if at_end else stamps  # an end stamp's interval reaches back
    gaps = np.diff(forward)
    stated = None if given is None or at_end else (given > 0) & (given <= HOUR_US)
    sampling: Literal["regular", "drifting", "irregular"] = "regular"
    if given is not None and stated is not None and stated.mean() > 0.9:
        lengths = np.where(stated, given, int(np.median(given[stated])))
        step = int(np.quantile(lengths, 0.001, method="higher"))
    elif not len(gaps):
        step = _lone_step(int(stamps[0]), context)
        lengths = np.array([step])
    elif (regular := _regular_lengths(gaps)) is not None:
        lengths, step = regular, int(regular.min())
    else:
        step = int(np.median(gaps))
        sampling = "drifting" if np.mean(np.abs(gaps - step) <= 0.15 * step) >= 0.7 else "irregular"
        if on_change or (step < 0.9 * MINUTE_US and np.quantile(gaps, 0.99) > 1.5 * step):
            sampling = "irregular"  # a logger that writes only changes
        is_older_step = ((gaps == np.roll(gaps, 1)) | (gaps == np.roll(gaps, -1))) & (gaps <= HOUR_US)
        is_length = (gaps <= 1.5 * step) | is_older_step | (sampling == "irregular")
        lengths = np.append(np.where(is_length, gaps, step), step)
    if step > 1.1 * HOUR_US:
        spacing = f"{step / DAY_US:.3g} day(s)" if step >= 23 * HOUR_US else f"{step / HOUR_US:.3g} hours"
        raise context.error(
            f"its rows are {spacing} apart, which is too coarse to plan a day from. "
            "Export values for every hour or, better, every 15 minutes."
        )
    ends = forward + lengths
    np.minimum(ends[:-1], forward[1:], out=ends[:-1])
    starts, ends = (-ends[::-1], stamps) if at_end else (stamps, ends)
    return Intervals(stamps, starts, ends, _grid_step(step, starts, sampling, context), sampling)


def _without_jitter(stamps: Times) -> Times:
    """Round stamps such as 00:14:59 and 00:30:02 to the times that they mean."""
    if len(stamps) < 2 or not (stamps % MINUTE_US).any():
        return stamps
    usual = np.median(np.diff(stamps))
    step = min(ROUND_STEPS, key=lambda step: abs(step - usual))
    rounded = (stamps + step // 2) // step * step
    close = np.abs(stamps - rounded).max() <= step / 10 and np.diff(rounded).all()
    return rounded if close else stamps


def _lone_step(stamp: int, context: Context) -> int:
    if context.options.step_minutes:
        return context.options.step_minutes * MINUTE_US
    if past_the_hour(stamp, context):
        raise context.error(
            "one row does not show its length. Add a row, or set step_minutes (--step-minutes)."
        )
    context.note("Its only row was taken to last an hour.")
    return HOUR_US


def _regular_lengths(gaps: Times) -> Times | None:
    """Return each row's length if the rows keep to a step, or to one step and later another."""
    firsts = np.flatnonzero(np.append(True, gaps[1:] != gaps[:-1]))
    runs, sizes = np.diff(firsts, append=len(gaps)), gaps[firsts]
    sustained = (runs >= SUSTAINED_ROWS) & (sizes <= HOUR_US)
    counts = pd.Series(runs).groupby(sizes).sum()
    common = [*counts.index[counts >= 0.1 * len(gaps)], *sizes[sustained]]
    if not common or (base := int(min(common))) % MINUTE_US or np.mean(gaps % base == 0) < 0.95:
        return None
    if len(set(sizes[sustained])) < 2:
        return np.full(len(gaps) + 1, base)
    local = pd.Series(sizes).where(sustained).ffill().bfill().to_numpy(np.int64)
    return np.append(np.repeat(local, runs), local[-1])


def past_the_hour(instant: int, context: Context) -> int:
    """Return how far past a full hour the site's clock was. Some zones lie between the hours of UTC."""
    local = pd.Timestamp(instant, unit="us", tz=context.timezone)
    return local.minute * MINUTE_US + instant % MINUTE_US


def _grid_step(step: int, starts: Times, sampling: str, context: Context) -> int:
    """Return a step that divides the hour and, where it can, the file's own intervals."""
    if sampling == "regular":
        chosen = math.gcd(step, HOUR_US, past_the_hour(int(starts[0]), context))
        if chosen == step:
            return step
        if chosen < MINUTE_US or (chosen < 15 * MINUTE_US and starts[-1] - starts[0] > FEW_STEPS * chosen):
            chosen = step if HOUR_US % step == 0 else max(size for size in ROUND_STEPS if size <= step)
    else:
        chosen = min(ROUND_STEPS, key=lambda size: abs(size - step))
        if sampling == "irregular" or abs(chosen - step) > 0.1 * chosen:
            chosen = 15 * MINUTE_US if step <= 30 * MINUTE_US else HOUR_US
    context.note(
        f"Its rows are {sampling}, about {step / MINUTE_US:.3g} minutes apart, and were put on the clock's "
        f"{chosen // MINUTE_US}-minute steps."
    )
    return chosen
