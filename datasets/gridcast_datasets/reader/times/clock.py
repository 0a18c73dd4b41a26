"""From what a local clock showed to instants, across its skipped and its doubled hour."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from gridcast_datasets.reader.context import Context, option
from gridcast_datasets.reader.spelling.dates import ABSENT
from gridcast_datasets.settings import clock_zone
from gridcast_datasets.steps import DAY_US, HOUR_US, Mask, Times, Values, microseconds


@dataclass(frozen=True)
class Stamps:
    """Each row's line, wall clock and UTC offset, and the length of its interval where the file gives it."""

    lines: Times
    wall: Times
    offset: Times
    length: Times | None = None
    zone: tzinfo | None = None
    """The zone that the file names."""
    marks: str | None = None
    """Which end of an interval the file says that a stamp is: "start" or "end"."""
    tidy: bool = False
    """Whether the table has gridcast's own headers, which make its stamps starts."""
    state_changes: bool = False
    """Whether it is Home Assistant's history, where each row is a change of state."""

    def take(self, rows: Any) -> "Stamps":
        length = None if self.length is None else self.length[rows]
        return replace(
            self, lines=self.lines[rows], wall=self.wall[rows], offset=self.offset[rows], length=length
        )


def shown(wall: int) -> str:
    return f"{pd.Timestamp(int(wall), unit='us'):%Y-%m-%d %H:%M}"


def zone_of(context: Context, named: tzinfo | None = None) -> tzinfo:
    """The option wins over what the file names, and that over the site's zone."""
    return clock_zone(context.options.clock) if context.options.clock else named or ZoneInfo(context.timezone)


def slot_times(day: Times, slots: Times, step: int, context: Context) -> Times:
    """Return the wall clock at each day's numbered intervals.

    A clock-change day that has exactly its 23 or 25 hours counts real time. Other days count the clock.
    """
    zone, wall = zone_of(context), day + slots * step
    midnights = np.unique(day)
    opening, closing = _candidates(midnights, zone)[0], _candidates(midnights + DAY_US, zone)[0]
    for midnight, first, stop in zip(midnights, opening, closing, strict=True):
        if stop - first != DAY_US and ABSENT not in (first, stop):
            rows = day == midnight
            if (slots[rows].max() + 1) * step == stop - first:
                real = pd.to_datetime(first + slots[rows] * step, unit="us", utc=True)
                wall[rows] = microseconds(real.tz_convert(zone).tz_localize(None))
    return wall


def to_instants(stamps: Stamps, values: list[Values], context: Context) -> tuple[Times, bool]:
    """Return each row's instant, ABSENT for an empty row in a skipped hour, and whether it is an end.

    End stamps come in two styles. One names the instant, so that 01:45 is followed by 03:00 in spring.
    The other adds a step to the start's clock, so that it has an 02:00 that never was.
    """
    zone = zone_of(context, stamps.zone)
    marks = context.options.stamp or stamps.marks
    local = stamps.offset == ABSENT
    instants = stamps.wall - np.where(local, 0, stamps.offset)
    step = _usual_step(stamps.wall)
    if local.any():
        rows = slice(None) if local.all() else local
        wall, values = stamps.wall[rows], [column[rows] for column in values]
        shift, (early, late) = 0, _candidates(wall, zone)
        at_change = (early != late) | (early == ABSENT)
        if marks != "start" and _shows_end_stamps(wall, at_change, step, zone, values):
            shift, (early, late), marks = step, _candidates(wall - step, zone), "end"
            context.note("Its clock change shows that stamps mark the end of their interval.", stamp="end")
        resolved, repeats_an_hour = _resolve_doubled(wall, early, late, values, context)
        zone_is_sure = repeats_an_hour or bool(context.options.clock)
        _fill_skipped(resolved, wall, values, stamps.lines[rows], zone, zone_is_sure, context)
        instants[rows] = np.where(resolved == ABSENT, ABSENT, resolved + shift)
        context.note(f"Times have no UTC offset and were read as {zone}.")
    # Whole UTC days also run from one to midnight on a clock that is an hour ahead.
    unexplained = not stamps.tidy and stamps.offset[0] != step
    by_ends = stamps.wall.min() % DAY_US == step and stamps.wall.max() % DAY_US == 0
    if marks is None and unexplained and by_ends and len(local) >= DAY_US // step - HOUR_US // step:
        marks, sign = "end", "It runs from a step past midnight to midnight"
        context.note(f"{sign}, so stamps mark interval ends.", stamp="end")
    elif context.options.stamp is None and marks == "end" and "stamp" not in context.inferred:
        context.note("The file says that stamps mark the end of their interval.", stamp="end")
    return instants, marks == "end"


def _usual_step(wall: Times) -> int:
    gaps = np.diff(np.unique(wall[:5000]))
    return min(int(np.sort(gaps)[len(gaps) // 2]), HOUR_US) if len(gaps) else HOUR_US


def _candidates(wall: Times, zone: tzinfo) -> tuple[Times, Times]:
    """Return the earlier and the later instant at which the clock showed each time, or ABSENT."""

    def localize(times: Times, summer: bool) -> Times:
        index = pd.DatetimeIndex(times.view("datetime64[us]"))
        return microseconds(index.tz_localize(zone, ambiguous=np.full(len(times), summer), nonexistent="NaT"))

    # Only the few days around a change need each of their rows looked up.
    first = wall.min() // DAY_US
    midnights = np.arange(first, wall.max() // DAY_US + 2) * DAY_US
    offsets = midnights - localize(midnights, True)
    changing = (offsets[:-1] != offsets[1:]) | (offsets[:-1] != (midnights - localize(midnights, False))[:-1])
    day = wall // DAY_US - first
    early = wall - offsets[day]
    late = early.copy()
    if (near := changing[day]).any():
        both = localize(wall[near], True), localize(wall[near], False)
        early[near], late[near] = np.minimum(*both), np.maximum(*both)
    return early, late


def _shows_end_stamps(wall: Times, at_change: Mask, step: int, zone: tzinfo, values: list[Values]) -> bool:
    """Whether a step's shift explains more doubled times, less the values at times that never were."""
    if not at_change.any():
        return False
    near = np.isin(wall // DAY_US, np.unique(wall[at_change] // DAY_US)[:, None] + [0, 1])
    wall, filled = wall[near], np.any([~np.isnan(column[near]) for column in values], axis=0)
    scores = []
    for early, late in (_candidates(wall, zone), _candidates(wall - step, zone)):
        _, counts = np.unique(wall[early != late], return_counts=True)
        scores.append(np.sum(counts > 1) - np.sum(filled[early == ABSENT]))
    return bool(scores[1] > scores[0])


def _resolve_doubled(
    wall: Times, early: Times, late: Times, values: list[Values], context: Context
) -> tuple[Times, bool]:
    """Return the instants, with each doubled hour's two passes told apart, and whether any has two."""
    instants = early.copy()
    doubled = np.flatnonzero(early != late)
    direction = -1 if len(doubled) and np.sign(np.diff(wall)).sum() < 0 else 1  # -1 is newest first
    doubled, repeats_an_hour = doubled[::direction], False
    for day in np.unique(early[doubled] // (7 * DAY_US)):
        rows = doubled[early[doubled] // (7 * DAY_US) == day]
        before = wall[wall < wall[rows].min()]
        copies = int(np.sum(before == before.max())) if len(before) else 1
        contents = [tuple(np.nan_to_num([column[row] for column in values])) for row in rows]
        second = _second_pass(wall[rows], contents, copies)
        instants[rows[second]] = late[rows[second]]
        # The moment of the change may be written on the old clock: 02:00 for the second 01:00.
        opening = rows[wall[rows].argmin()]
        closing = np.flatnonzero(wall == wall[opening] + late[opening] - early[opening])[::direction]
        on_old_clock = len(closing) == 2 * copies == 2 * np.sum(wall == wall[opening])
        if on_old_clock:
            instants[closing[:copies]] = late[opening]
        repeats_an_hour |= on_old_clock or bool(second.any())
        if not (second.any() or on_old_clock):
            context.note(
                f"The hour that the clock repeated on {shown(wall[rows[0]])[:10]} is there only once. If the "
                f"file keeps UTC or standard time all year, set {option('clock', 'UTC')} or its offset."
            )
    return instants, repeats_an_hour


def _fill_skipped(
    times: Times, wall: Times, values: list[Values], lines: Times, zone: tzinfo, sure: bool, context: Context
) -> None:
    """Place the values, but for padding zeros, in a skipped hour. Unless `sure` of the zone, ask."""
    skipped = np.flatnonzero(times == ABSENT)
    filled = skipped[np.any([np.nan_to_num(column[skipped]) != 0 for column in values], axis=0)]
    for day in np.unique(wall[filled] // DAY_US):
        rows = filled[wall[filled] // DAY_US == day]
        hour = wall[rows[0]] // HOUR_US
        within, after = (len(np.unique(wall[wall // HOUR_US == each])) for each in (hour, hour + 1))
        problem = f"a value at {shown(wall[rows[0]])}, which the local clock skipped"
        if 2 * within <= after or not after:  # on the old clock again: 02:00 for 03:00
            times[rows] = _candidates(wall[rows] + HOUR_US, zone)[0]
            context.note(f"It has {problem}. That was taken for an hour later.")
        elif sure:
            context.note(f"It has {problem}. That hour's {len(rows)} row(s) were left out as filler.")
        else:
            raise context.error(
                f"it has {problem}, and goes on as if the clock had not changed. If the file keeps UTC or "
                f'standard time all year, set {option("clock", "UTC")} or an offset such as "+01:00". If it '
                f"follows the local clock and only fills that hour in, set {option('clock', str(zone))}.",
                lines[rows[0]],
            )


def _second_pass(wall: Times, contents: list[tuple[float, ...]], copies: int) -> Mask:
    """Mark the rows of a doubled hour, oldest first, that belong to its second pass.

    `copies` is how often the file holds each ordinary row, since a mere repeat is no second pass.
    """
    second = np.append(False, np.cumsum(np.diff(wall) < 0) > 0)  # after the clock has stepped back
    for time in np.unique(wall):
        rows = np.flatnonzero(wall == time)
        differs = np.array([contents[row] != contents[rows[0]] for row in rows])
        if differs.any():
            second[rows] = differs
        elif len(rows) > 1:
            second[rows] = np.arange(len(rows)) >= copies
    return second
