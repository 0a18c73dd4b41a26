"""From a channel's rows to means over intervals, in gridcast's units."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gridcast_datasets.reader.context import Context, option
from gridcast_datasets.reader.series import counters
from gridcast_datasets.reader.series.roles import AS_IS, Term
from gridcast_datasets.reader.spelling.dates import ABSENT
from gridcast_datasets.reader.times import home_assistant
from gridcast_datasets.reader.times.clock import Stamps, shown, to_instants
from gridcast_datasets.reader.times.intervals import Intervals, intervals_of, past_the_hour
from gridcast_datasets.steps import DAY_US, HOUR_US, MINUTE_US, Times, Values


@dataclass(frozen=True)
class Track:
    """One term's values on its own intervals."""

    term: Term
    times: Intervals
    values: Values
    counter: bool = False

    @property
    def header(self) -> str:
        return self.term.channel.name


def make_tracks(terms: list[Term], context: Context) -> list[Track]:
    """Return each term's track."""
    sharing_rows: dict[int, list[Term]] = {}
    for term in terms:
        _check_cells(term, context)
        sharing_rows.setdefault(id(term.channel.stamps), []).append(term)
    ordered = {track.term: track for group in sharing_rows.values() for track in _in_order(group, context)}
    return [_as_means(track, context) for track in _find_counters([ordered[term] for term in terms], context)]


def _matters(term: Term) -> bool:
    """A fault in a mere sensor is a gap, but one in power, weather or a price is refused."""
    return term.unit is not AS_IS or "price" in term.channel.name.lower()


def _check_cells(term: Term, context: Context) -> None:
    """Refuse a garbled number, which a gap would lose. A word, such as "Error", stands for no value."""
    if term.channel.misfit:
        (line, cell), header = term.channel.misfit, term.channel.name
        if _matters(term) and re.search(r"(?i)\d|inf", cell):
            raise context.error(f"'{cell}' in '{header}' is not a number. Correct the cell.", line)
        context.note(f"Cells of '{header}' that are not numbers, as '{cell}' in line {line}, are gaps.")


def _in_order(terms: list[Term], context: Context) -> list[Track]:
    """Return terms that share their rows in order of time, each time once."""
    stamps, values = terms[0].channel.stamps, [term.channel.values for term in terms]
    instants, at_end = to_instants(stamps, values, context)
    if not (instants[1:] > instants[:-1]).all() or instants[0] == ABSENT:
        order = np.argsort(instants, kind="stable")
        order = order[instants[order] != ABSENT]
        if not len(order):
            raise context.error("all its rows lie in the hour that the clock skipped. Correct their times.")
        instants, stamps, values = instants[order], stamps.take(order), [column[order] for column in values]
        firsts = np.flatnonzero(np.append(True, np.diff(instants) > 0))
        if len(firsts) < len(instants):
            values = [_merge(*pair, firsts, stamps, context) for pair in zip(terms, values, strict=True)]
            context.note(f"{len(instants) - len(firsts)} repeated row(s) were counted once.")
            instants, stamps = instants[firsts], stamps.take(firsts)
    if stamps.state_changes:
        is_counter = terms[0].unit.kind == "energy" and context.options.counter is not False
        rows, instants = home_assistant.restamped(instants, values[0], is_counter, context)
        stamps, values, at_end = stamps.take(rows), [column[rows] for column in values], False
    shared = intervals_of(instants, at_end, stamps.length, context, on_change=stamps.state_changes)
    tracks = [Track(term, shared, column) for term, column in zip(terms, values, strict=True)]
    return [_at_own_step(track, at_end, context) for track in tracks]


def _merge(term: Term, values: Values, firsts: Times, stamps: Stamps, context: Context) -> Values:
    """Return one value for each time. Where a few rows of one time disagree, it is a gap."""
    low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    clash = high - low > 1e-9 * np.abs(high)
    if clash.any() and _matters(term):
        at = int(clash.argmax())
        row = firsts[at]
        problem = (
            f"lines {stamps.lines[row]} and {stamps.lines[row + 1]} are both for {shown(stamps.wall[row])}, "
            f"but '{term.channel.name}' is {low[at]:g} in one and {high[at]:g} in another"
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
    in_autumn_night = (times.day_of_week == 6) & (times.hour < 4) & times.month.isin([4, 10, 11])
    return len(times) > 0 and bool(in_autumn_night.all())


def _at_own_step(track: Track, at_end: bool, context: Context) -> Track:
    """Give a column that is filled only every hour, or half or quarter of one, intervals of that length."""
    times, known = track.times, ~np.isnan(track.values)
    if not 0 < known.mean() <= 0.55 or times.sampling != "regular" or len(known) < 4:
        return track
    stamps = times.stamps[known]
    on_the_clock = stamps - stamps[0] + past_the_hour(int(stamps[0]), context)
    for size in (HOUR_US, 30 * MINUTE_US, 15 * MINUTE_US):
        unbroken = np.mean(np.diff(stamps, append=stamps[-1] + size) == size) > 0.9
        if size > times.step and unbroken and not (on_the_clock % size).any():
            minutes = size // MINUTE_US
            context.note(f"'{track.header}' has a value every {minutes} minutes, which holds so long.")
            starts = stamps - size * at_end
            longer = replace(times, stamps=stamps, starts=starts, ends=starts + size)
            return Track(track.term, longer, track.values[known])
    return track


def _find_counters(tracks: list[Track], context: Context) -> list[Track]:
    """Mark the counters. A register that hardly moves is one if the others are."""
    has_energy = any(track.term.unit.kind == "energy" for track in tracks)
    verdicts: list[bool | None] = []
    for track in tracks:
        term = track.term
        stated = context.options.counter if term.counter is None else term.counter
        name, unit = track.header, term.unit
        if unit.kind == "energy":
            verdicts.append(counters.is_counter(name, track.values, context) if stated is None else stated)
        elif term.counter or (stated and unit.kind == "power" and not has_energy):
            raise context.error(f"'{name}' is in {unit.label}, but a counter is in Wh, kWh or MWh.")
        else:
            verdicts.append(False)
    return [
        replace(track, counter=any(verdicts) if verdict is None else verdict)
        for track, verdict in zip(tracks, verdicts, strict=True)
    ]


def _as_means(track: Track, context: Context) -> Track:
    unit, times, values = track.term.unit, track.times, track.values
    if track.counter:
        times, values = counters.rises(track.header, times, values, context)
    elif times.sampling == "irregular" and unit.kind != "energy":
        # A logger that writes only changes is silent while the value rests at zero.
        longest = np.where(values == 0, DAY_US, HOUR_US)
        times = replace(times, ends=np.minimum(times.ends, times.starts + longest))
    elif re.match(r"shortwave_radiation(?!_instant)", track.header) and context.options.stamp != "end":
        context.note("Open-Meteo's radiation is a mean up to its stamp, and was moved a step back.")
        times = replace(times, starts=2 * times.starts - times.ends, ends=times.starts)
    values = values * (unit.factor * track.term.sign) + unit.offset
    if unit.kind in ("energy", "irradiation"):
        values = values / ((times.ends - times.starts) / HOUR_US)
    return replace(track, times=times, values=values)
