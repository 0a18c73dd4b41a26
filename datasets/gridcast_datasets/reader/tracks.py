"""From a channel's rows to means over intervals, in gridcast's units."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gridcast_datasets.reader import counters, home_assistant
from gridcast_datasets.reader.clock import shown, to_instants
from gridcast_datasets.reader.context import Context, option
from gridcast_datasets.reader.dates import ABSENT
from gridcast_datasets.reader.roles import AS_IS, Part
from gridcast_datasets.reader.stamps import Stamps
from gridcast_datasets.reader.timeline import Timeline, past_the_hour, timeline
from gridcast_datasets.steps import DAY, HOUR, MINUTE, Times, Values


@dataclass(frozen=True)
class Track:
    """One part's values on its own intervals."""

    part: Part
    times: Timeline
    values: Values
    counter: bool = False

    @property
    def header(self) -> str:
        return self.part.channel.name


def make_tracks(parts: list[Part], context: Context) -> list[Track]:
    """Return each part's track."""
    sharing_rows: dict[int, list[Part]] = {}
    for part in parts:
        _check_cells(part, context)
        sharing_rows.setdefault(id(part.channel.stamps), []).append(part)
    ordered = {track.part: track for group in sharing_rows.values() for track in _in_order(group, context)}
    return [_as_means(track, context) for track in _find_counters([ordered[part] for part in parts], context)]


def _matters(part: Part) -> bool:
    """A fault in a mere sensor is a gap, but one in power, weather or a price is refused."""
    return part.unit is not AS_IS or "price" in part.channel.name.lower()


def _check_cells(part: Part, context: Context) -> None:
    """Refuse a garbled number, which a gap would lose. A word, such as "Error", stands for no value."""
    if part.channel.misfit:
        (line, cell), header = part.channel.misfit, part.channel.name
        if _matters(part) and re.search(r"(?i)\d|inf", cell):
            raise context.error(f"'{cell}' in '{header}' is not a number. Correct the cell.", line)
        context.note(f"Cells of '{header}' that are not numbers, as '{cell}' in line {line}, are gaps.")


def _in_order(parts: list[Part], context: Context) -> list[Track]:
    """Return parts that share their rows in order of time, each time once."""
    stamps, values = parts[0].channel.stamps, [part.channel.values for part in parts]
    instants, at_end = to_instants(stamps, values, context)
    if not (instants[1:] > instants[:-1]).all() or instants[0] == ABSENT:
        order = np.argsort(instants, kind="stable")
        order = order[instants[order] != ABSENT]
        if not len(order):
            raise context.error("all its rows lie in the hour that the clock skipped. Correct their times.")
        instants, stamps, values = instants[order], stamps.take(order), [column[order] for column in values]
        firsts = np.flatnonzero(np.append(True, np.diff(instants) > 0))
        if len(firsts) < len(instants):
            values = [_merge(*pair, firsts, stamps, context) for pair in zip(parts, values, strict=True)]
            context.note(f"{len(instants) - len(firsts)} repeated row(s) were counted once.")
            instants, stamps = instants[firsts], stamps.take(firsts)
    if stamps.state_changes:
        is_counter = parts[0].unit.kind == "energy" and context.options.counter is not False
        rows, instants = home_assistant.restamped(instants, values[0], is_counter, context)
        stamps, values, at_end = stamps.take(rows), [column[rows] for column in values], False
    shared = timeline(instants, at_end, stamps.length, context, on_change=stamps.state_changes)
    tracks = [Track(part, shared, column) for part, column in zip(parts, values, strict=True)]
    return [_own_rhythm(track, at_end, context) for track in tracks]


def _merge(part: Part, values: Values, firsts: Times, stamps: Stamps, context: Context) -> Values:
    """Return one value for each time. Where a few rows of one time disagree, it is a gap."""
    low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    clash = high - low > 1e-9 * np.abs(high)
    if clash.any() and _matters(part):
        at = int(clash.argmax())
        row = firsts[at]
        problem = (
            f"lines {stamps.lines[row]} and {stamps.lines[row + 1]} are both for {shown(stamps.wall[row])}, "
            f"but '{part.channel.name}' is {low[at]:g} in one and {high[at]:g} in another"
        )
        repeated = stamps.wall[firsts[clash]]
        if _may_be_clock_change(repeated[repeated == stamps.wall[firsts[clash] + 1]]):
            raise context.error(
                f"{problem}. If the file's clock went back then, check the site's time zone, "
                f"or name the file's with {option('clock', 'ZONE')}."
            )
        advice = f"If rows belong to several meters, set {option('series', 'COLUMN')}."
        context.leave_out(int(clash.sum()), len(firsts), problem, f"{advice} Otherwise correct them.")
    return np.where(clash, np.nan, high)


def _may_be_clock_change(repeated: Times) -> bool:
    """Whether times repeat only on an autumn Sunday's night, in either hemisphere."""
    times = pd.DatetimeIndex(repeated.view("datetime64[us]"))
    return len(times) > 0 and bool(
        ((times.day_of_week == 6) & (times.hour < 4) & times.month.isin([4, 10, 11])).all()
    )


def _own_rhythm(track: Track, at_end: bool, context: Context) -> Track:
    """Give a column that is filled only every hour, or half or quarter of one, intervals of that length."""
    times, known = track.times, ~np.isnan(track.values)
    if not 0 < known.mean() <= 0.55 or times.rhythm != "regular" or len(known) < 4:
        return track
    stamps = times.stamps[known]
    on_the_clock = stamps - stamps[0] + past_the_hour(int(stamps[0]), context)
    for size in (HOUR, 30 * MINUTE, 15 * MINUTE):
        unbroken = np.mean(np.diff(stamps, append=stamps[-1] + size) == size) > 0.9
        if size > times.step and unbroken and not (on_the_clock % size).any():
            context.note(f"'{track.header}' has a value every {size // MINUTE} minutes, which holds so long.")
            starts = stamps - size * at_end
            longer = replace(times, stamps=stamps, starts=starts, ends=starts + size)
            return Track(track.part, longer, track.values[known])
    return track


def _find_counters(tracks: list[Track], context: Context) -> list[Track]:
    """Mark the counters. A register that hardly moves is one if the others are."""
    has_energy = any(track.part.unit.kind == "energy" for track in tracks)
    verdicts: list[bool | None] = []
    for track in tracks:
        part = track.part
        stated = context.options.counter if part.counter is None else part.counter
        if part.unit.kind == "energy":
            verdicts.append(
                counters.is_counter(track.header, track.values, context) if stated is None else stated
            )
        elif part.counter or (stated and part.unit.kind == "power" and not has_energy):
            raise context.error(
                f"'{track.header}' is in {part.unit.label}, but a counter is in Wh, kWh or MWh."
            )
        else:
            verdicts.append(False)
    return [
        replace(track, counter=any(verdicts) if verdict is None else verdict)
        for track, verdict in zip(tracks, verdicts, strict=True)
    ]


def _as_means(track: Track, context: Context) -> Track:
    unit, times, values = track.part.unit, track.times, track.values
    if track.counter:
        times, values = counters.rises(track.header, times, values, context)
    elif times.rhythm == "irregular" and unit.kind != "energy":
        # A logger that writes only changes is silent while the value rests at zero.
        times = replace(times, ends=np.minimum(times.ends, times.starts + np.where(values == 0, DAY, HOUR)))
    elif re.match(r"shortwave_radiation(?!_instant)", track.header) and context.options.stamp != "end":
        context.note("Open-Meteo's radiation is a mean up to its stamp, and was moved a step back.")
        times = replace(times, starts=2 * times.starts - times.ends, ends=times.starts)
    values = values * (unit.factor * track.part.sign) + unit.offset
    if unit.kind in ("energy", "irradiation"):
        values = values / ((times.ends - times.starts) / HOUR)
    return replace(track, times=times, values=values)
