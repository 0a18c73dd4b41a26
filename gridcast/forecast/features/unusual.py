"""Stretches that must not be learnt as normal: spikes, curtailed PV, snow, an absence and a shutdown.

The thresholds are judgements, set so that on the development sites ordinary days are not flagged.
"""

from collections import defaultdict, deque
from dataclasses import dataclass
from statistics import median

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Flags
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast_core.days import HOUR, step_of
from gridcast_datasets.quality import impossible_power

IDLE_RISE, IDLE_SWING = 0.2, 0.3
"""An idle day peaks near the base load, and is flat: both as shares of the usual rise from base to peak."""
BUSY_FACTOR = 1.8
"""A weekday whose usual peak is less than this many times the base load cannot show an absence."""
COVERED_SHARE, COVERED_SHARE_UNLIT = 0.1, 0.02
"""A covered array makes less than this share of its usual yield or, without irradiance, its usual output."""
NEW_NORMAL_DAYS = 42
"""A building that has been idle for this long, and still is, has changed for good."""


@dataclass(frozen=True)
class IdleDays:
    """One entry for each day of a timeline."""

    past: Flags
    """The days on which the building stood empty, or the array was covered."""
    closed: Flags
    """Declared closures, past and planned, at a site whose days off are not quiet."""
    running: int
    """How many telling days the latest stretch has lasted, or 0 if it is over."""


def corrected(table: pd.DataFrame, target: str) -> pd.DataFrame:
    """Return the readings with a power's spikes as gaps, and with PV as the array could have made it."""
    if target in table and target.endswith("_kw") and len(table) > 1:
        spikes = impossible_power(target, table[target].to_numpy(float), HOUR / step_of(table.index))
        table = table.assign(**{target: table[target].mask(spikes)}) if spikes.any() else table
    return uncurtailed(table) if target == "pv_kw" else table


def uncurtailed(table: pd.DataFrame) -> pd.DataFrame:
    """Give `pv_kw` back what `curtailed_kw` says was held back.

    Without that column, output that follows the load for two hours was held to it, and becomes a gap. That
    needs irradiance, or a site that never exports would be left with only its dull days.
    """
    if "pv_kw" in table and "curtailed_kw" in table:
        return table.assign(pv_kw=table["pv_kw"] + table["curtailed_kw"].fillna(0).clip(lower=0))
    if not {"pv_kw", "load_kw", "ghi_wm2"} <= set(table) or len(table) < 2:
        return table
    follows = (table["pv_kw"] - table["load_kw"]).abs() < 0.01 * table["load_kw"]
    lasting = follows.groupby((~follows).cumsum()).transform("sum") >= 2 * HOUR / step_of(table.index)
    return table.assign(pv_kw=table["pv_kw"].mask(follows & lasting))


def idle_days(line: SeriesTimeline, end: int) -> IdleDays:
    """Judge each day by the ordinary days before it, from the readings before the row `end`."""
    spec, table = line.spec, line.table
    nothing = np.zeros(table.days, bool)
    if spec.settings.trend_target or not (spec.target == "pv_kw" or spec.follows_calendar):
        return IdleDays(nothing, nothing, 0)
    known = np.arange(len(table.day)) < end // spec.patch
    days = table.fold(np.where(known, line.coarse[spec.target], np.nan))
    if spec.solar:
        past, running = _stretches(*_covered(line, days), fewest=1)
        return IdleDays(past, nothing, running)
    closed = line.kinds.closure[: table.days] & _days_off_are_busy(line, days)
    past, running = _stretches(*_empty(line, np.where(closed[:, None], np.nan, days)), fewest=2)
    return IdleDays(past, closed, running)


def _is_whole(days: Array) -> Flags:
    return np.asarray(np.isfinite(days).mean(axis=1) >= 0.8)


def _days_off_are_busy(line: SeriesTimeline, days: Array) -> bool:
    """Whether the site is like a home or a shop, where a closure looks nothing like a weekend."""
    kinds, whole = line.kinds, _is_whole(days)
    off, working = (days[whole & each[: len(days)]] for each in (kinds.off & ~kinds.closure, ~kinds.off))
    return bool(len(off) and len(working) and np.nanmean(off) > 0.95 * np.nanmean(working))


def _empty(line: SeriesTimeline, days: Array) -> tuple[Flags, Flags]:
    """Flag the days that stay at the base load though their weekday is a busy one, and those that do not."""
    peaks, troughs, kinds = np.fmax.reduce(days, axis=1), np.fmin.reduce(days, axis=1), line.kinds
    columns = np.arange(len(days)), peaks, troughs, _is_whole(days), kinds.weekday, kinds.holiday
    read = np.flatnonzero(np.isfinite(peaks))
    idle, active = np.zeros((2, len(days)), bool)
    usual_peaks: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=4))
    usual_troughs, away = deque[float](maxlen=14), False
    for day, peak, trough, whole, weekday, holiday in zip(
        *(each[read].tolist() for each in columns), strict=True
    ):
        earlier = usual_peaks[weekday]
        if len(earlier) >= 2:
            base, usual = median(usual_troughs), median(earlier)
            if usual > BUSY_FACTOR * base > 0:
                # A weekend's usual small rise does not show that the people are back.
                rise = (max(median(each) for each in usual_peaks.values() if each) if away else usual) - base
                busy = peak - base > IDLE_RISE * rise or peak - trough > IDLE_SWING * rise
                idle[day] = whole and not busy and not holiday
            else:
                busy = peak > BUSY_FACTOR * base
            active[day], away = busy, not busy and (away or idle[day])
        if whole and not away and not holiday:
            earlier.append(peak)
            usual_troughs.append(trough)
    return idle, active


def _covered(line: SeriesTimeline, days: Array) -> tuple[Flags, Flags]:
    """Flag the days on which the array made next to nothing, and those on which it worked."""
    lit = "ghi_wm2" in line.spec.drivers
    light = line.table.fold(line.coarse["ghi_wm2"]).clip(0) if lit else np.ones(days.shape)
    seen = np.isfinite(days + light)
    made, offered = (np.where(seen, each, 0).sum(axis=1) for each in (days, light))
    whole, (idle, active) = seen.mean(axis=1) >= 0.8, np.zeros((2, len(days)), bool)
    yields, lights = deque[float](maxlen=14), deque[float](maxlen=14)
    for day in np.flatnonzero(offered > 0).tolist():
        if len(yields) >= 5 and offered[day] > 0.15 * median(lights):
            share = COVERED_SHARE if lit else COVERED_SHARE_UNLIT
            active[day] = made[day] / offered[day] >= share * median(yields)
            idle[day] = whole[day] and not active[day]
        if whole[day] and not idle[day]:
            yields.append(made[day] / offered[day])
            lights.append(offered[day])
    return idle, active


def _stretches(idle: Flags, active: Flags, fewest: int) -> tuple[Flags, int]:
    """Join idle days that no active one parts. Return stretches with `fewest`, and the last one's count."""
    flagged, running, spell = np.zeros(len(idle), bool), 0, active.cumsum()
    for number in np.unique(spell[idle]):
        days = np.flatnonzero(idle & (spell == number))
        is_over = number < spell[-1]
        if len(days) >= fewest and (is_over or days[-1] - days[0] < NEW_NORMAL_DAYS):
            flagged[days[0] :] |= spell[days[0] :] == number
            running = 0 if is_over else len(days)
    return flagged, running
