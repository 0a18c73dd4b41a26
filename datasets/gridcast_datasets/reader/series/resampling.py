"""Putting the tracks on one regular grid, and adding up those of one column."""

import numpy as np
import pandas as pd

from gridcast_datasets.reader.context import Context
from gridcast_datasets.reader.series.tracks import Track
from gridcast_datasets.reader.times.intervals import Intervals
from gridcast_datasets.steps import DAY_US, MINUTE_US, Times, Values, edges_of, grid_over, overlap

MOST_STEPS = 20_000_000
"""38 years of minutes."""
ONE_WAY = ("load_kw", "pv_kw", "import_kw", "export_kw", "battery_charge_kw", "battery_discharge_kw")


def build_frame(columns: dict[str, list[Track]], context: Context) -> pd.DataFrame:
    """Return the columns at the finest of their steps, or at the one that the options give."""
    index = _index([track.times for tracks in columns.values() for track in tracks], context)
    edges = edges_of(index)
    means = {name: _column(name, tracks, edges, context) for name, tracks in columns.items()}
    return pd.DataFrame(means, index)


def _index(intervals: list[Intervals], context: Context) -> pd.DatetimeIndex:
    step = (context.options.step_minutes or 0) * MINUTE_US or min(times.step for times in intervals)
    first, last = min(times.starts[0] for times in intervals), max(times.ends[-1] for times in intervals)
    start, end = (pd.Timestamp(int(time), unit="us", tz=context.timezone) for time in (first, last))
    if (last - first) // step > MOST_STEPS:
        raise context.error(
            f"it runs from {start:%Y-%m-%d} to {end:%Y-%m-%d}, which is more than {MOST_STEPS:,} steps. "
            "Correct its dates, or set a longer `step_minutes`."
        )
    return grid_over(start, end, pd.Timedelta(microseconds=step))


def _on_grid(track: Track, edges: Times) -> Values:
    starts, ends, step = track.times.starts, track.times.ends, edges[1] - edges[0]
    if np.array_equal(starts, edges[:-1]) and np.array_equal(ends, edges[1:]):
        return track.values
    means = np.full(len(edges) - 1, np.nan)
    cell, remainder = np.divmod(starts - edges[0], step)
    if not remainder.any() and (ends - starts == step).all():
        means[cell] = track.values
        return means
    total, covered = overlap(starts, ends, track.values, edges)
    if track.term.unit.kind == "energy":  # every kWh counts, also in a step that is only partly covered
        return np.where(covered > 0, total, means)
    np.divide(total, covered, out=means, where=covered > (0.49 if track.times.sampling == "regular" else 0))
    return means


def _column(name: str, tracks: list[Track], edges: Times, context: Context) -> Values:
    total, *others = terms = [_on_grid(track, edges) for track in tracks]
    if others:
        known = ~np.isnan(terms)
        # Tariff registers take turns. Of meters that run side by side, a missing one leaves the sum unknown.
        take_turns = np.sum(known.sum(axis=0) > 1) <= 0.05 * np.sum(known.any(axis=0))
        needed = [
            not (take_turns or _is_silent_at_rest(track, term, edges))
            for track, term in zip(tracks, terms, strict=True)
        ]
        total = np.where(known.any(axis=0) & known[needed].all(axis=0), np.nansum(terms, axis=0), np.nan)
    has_own_sign = all(track.term.sign == 1 for track in tracks)
    if name in ONE_WAY and has_own_sign and _is_written_negative(name, total, edges):
        context.note(f"{name} is written with a minus sign, which was reversed.")
        return 0.0 - total
    return total


def _is_silent_at_rest(track: Track, values: Values, edges: Times) -> bool:
    """Whether no value stands for zero: a counter logs only changes, or a cell is never 0 but empty daily."""
    empty_share = pd.Series(np.isnan(values)).groupby(edges[:-1] // DAY_US).mean()  # of each day
    in_use = empty_share[empty_share < 1]
    daily = len(empty_share) > 2 and 2 * (in_use > 0.1).sum() >= len(in_use) and not (values == 0).any()
    spacings = np.diff(edges[:-1][~np.isnan(values)])
    silences = spacings[spacings > edges[1] - edges[0]]
    only_whole_days = len(silences) > 0 and silences.min() > DAY_US
    return bool((daily and not only_whole_days) or (track.counter and track.times.sampling == "irregular"))


def _is_written_negative(name: str, values: Values, edges: Times) -> bool:
    """Standby draw is negative too, and so is a net load at noon, but neither for days on end."""
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    count = np.sum(~np.isnan(values))
    lasts = name not in ("load_kw", "pv_kw") or count >= 168 or count * (edges[1] - edges[0]) > 2 * DAY_US
    return bool(lowest < 0 and highest <= -0.02 * lowest and lasts)
