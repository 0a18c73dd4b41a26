"""Putting each channel on one regular grid, in gridcast's units."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gridcast_datasets.reader import counters
from gridcast_datasets.reader.clock import shown, to_instants
from gridcast_datasets.reader.context import Context, option
from gridcast_datasets.reader.dates import ABSENT
from gridcast_datasets.reader.roles import AS_IS, OPTIONS, Part
from gridcast_datasets.reader.stamps import Stamps
from gridcast_datasets.reader.timeline import Timeline, timeline
from gridcast_datasets.steps import DAY, HOUR, MINUTE, Times, Values, grid_over, microseconds, overlap

MOST_STEPS = 20_000_000
"""38 years of minutes."""
ONE_WAY = (
    "load_kw",
    "pv_kw",
    "wind_kw",
    "import_kw",
    "export_kw",
    "battery_charge_kw",
    "battery_discharge_kw",
)


@dataclass(frozen=True)
class Track:
    """One part's values on its own intervals."""

    part: Part
    times: Timeline
    values: Values
    counter: bool = False


def build_frame(
    columns: dict[str, list[Part]], context: Context
) -> tuple[pd.DataFrame, dict[str, list[Track]]]:
    """Return the regular frame, and how each of its columns came about."""
    by_rows: dict[int, list[tuple[str, Part]]] = {}
    for name, parts in columns.items():
        for part in parts:
            _check_cells(name, part, context)
            by_rows.setdefault(id(part.channel.stamps), []).append((name, part))
    named = [pair for group in by_rows.values() for pair in group]
    tracks = [track for group in by_rows.values() for track in _tracks([part for _, part in group], context)]
    made: dict[str, list[Track]] = {name: [] for name in columns}
    for (name, _), track in zip(named, _find_counters(tracks, context), strict=True):
        made[name].append(_as_means(track, context))
    index = _index([track.times for group in made.values() for track in group], context)
    edges = microseconds(index)
    edges = np.append(edges, edges[-1] + pd.Timedelta(index.freq).value // 1000)  # type: ignore[arg-type]
    return pd.DataFrame(
        {name: _column(name, group, edges, context) for name, group in made.items()}, index
    ), made


def _check_cells(name: str, part: Part, context: Context) -> None:
    if misfit := part.channel.misfit:
        line, cell = misfit
        if name in OPTIONS or part.unit is not AS_IS or "price" in name:
            raise context.error(
                f"'{cell}' in '{part.channel.name}' is not a number. Correct or empty the cell.", line
            )
        context.note(f"Cells of '{part.channel.name}' that are not numbers, as in line {line}, are gaps.")


def _tracks(parts: list[Part], context: Context) -> list[Track]:
    """Return parts that share their rows in order of time, each time once."""
    stamps, values = parts[0].channel.stamps, [part.channel.values for part in parts]
    instants, at_end = to_instants(stamps, values, context)
    if not (np.diff(instants) > 0).all() or instants[0] == ABSENT:
        order = np.argsort(instants, kind="stable")
        order = order[instants[order] != ABSENT]
        if not len(order):
            raise context.error("all its rows lie in the hour that the clock skipped. Correct their times.")
        instants, stamps, values = instants[order], stamps.take(order), [column[order] for column in values]
        if len(firsts := np.flatnonzero(np.append(True, np.diff(instants) > 0))) < len(instants):
            values = [
                _merge(part, column, firsts, stamps, context)
                for part, column in zip(parts, values, strict=True)
            ]
            context.note(f"{len(instants) - len(firsts)} repeated row(s) were counted once.")
            instants, stamps = instants[firsts], stamps.take(firsts)
    _check_strays(instants, stamps, context)
    shared = timeline(instants, at_end, stamps.length, context)
    return [
        _own_rhythm(Track(part, shared, column), at_end, context)
        for part, column in zip(parts, values, strict=True)
    ]


def _merge(part: Part, values: Values, firsts: Times, stamps: Stamps, context: Context) -> Values:
    """Return one value for each time. Rows of one time must agree, but for empty cells."""
    low, high = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    if (
        (clash := high - low > 1e-9 * np.abs(high)).any()
        and part.unit is not AS_IS
        or (clash.any() and "price" in part.channel.name.lower())
    ):
        at = int(clash.argmax())
        row = firsts[at]
        raise context.error(
            f"lines {stamps.lines[row]} and {stamps.lines[row + 1]} are both for {shown(stamps.wall[row])}, but "
            f"'{part.channel.name}' is {low[at]:g} in one and {high[at]:g} in another. Delete the wrong one. If rows "
            f"belong to several meters, set {option('series', 'COLUMN')}; if the clock changed then, check the time zone."
        )
    return np.where(clash, np.nan, high)


def _check_strays(instants: Times, stamps: Stamps, context: Context) -> None:
    gaps = np.diff(instants)
    for before in np.flatnonzero(gaps > 360 * DAY):
        earlier, later = before + 1, len(instants) - before - 1
        if min(earlier, later) <= max(1, min(3, len(instants) // 100)):
            row = before if earlier < later else before + 1
            raise context.error(
                f"the time {shown(stamps.wall[row])} lies {gaps[before] / DAY / 365.25:.0f} year(s) from the other "
                "rows. Correct it or delete the line.",
                stamps.lines[row],
            )


def _own_rhythm(track: Track, at_end: bool, context: Context) -> Track:
    """Give a column that is filled only every hour, or half or quarter of one, intervals of that length."""
    times, known = track.times, ~np.isnan(track.values)
    if known.all() or not 0 < known.mean() <= 0.55 or times.rhythm != "regular" or len(known) < 4:
        return track
    stamps = times.stamps[known]
    local = stamps + pd.Timestamp(stamps[0], unit="us", tz=context.timezone).utcoffset() // pd.Timedelta(
        microseconds=1
    )  # type: ignore[operator]
    for size in (HOUR, 30 * MINUTE, 15 * MINUTE):
        if (
            size > times.step
            and not (local % size).any()
            and np.mean(np.diff(stamps, append=stamps[-1] + size) == size) > 0.9
        ):
            context.note(
                f"'{track.part.channel.name}' has a value every {size // MINUTE} minutes, which holds for that long."
            )
            starts = stamps - size * at_end
            return Track(
                track.part,
                Timeline(stamps, starts, starts + size, times.step, "regular"),
                track.values[known],
            )
    return track


def _find_counters(tracks: list[Track], context: Context) -> list[Track]:
    """A register that hardly moves is a counter if the others are."""
    verdicts: dict[int, bool | None] = {}
    for number, track in enumerate(tracks):
        stated = context.options.counter if track.part.counter is None else track.part.counter
        if track.part.unit.kind == "energy":
            verdicts[number] = (
                counters.is_counter(track.part.channel.name, track.values, context)
                if stated is None
                else stated
            )
        elif track.part.counter or (
            stated
            and track.part.unit.kind == "power"
            and not any(t.part.unit.kind == "energy" for t in tracks)
        ):
            raise context.error(
                f"'{track.part.channel.name}' is in {track.part.unit.label}, but a counter is in Wh, kWh or MWh."
            )
    others = any(verdicts.values())
    return [
        replace(track, counter=others if verdicts.get(number, False) is None else bool(verdicts.get(number)))
        for number, track in enumerate(tracks)
    ]


def _as_means(track: Track, context: Context) -> Track:
    """Return each interval's mean, in gridcast's unit."""
    unit, times, values = track.part.unit, track.times, track.values
    if track.counter:
        starts, ends, values = counters.rises(track.part.channel.name, times.stamps, values, context)
        if not len(values):
            raise context.error(f"the counter '{track.part.channel.name}' needs at least two readings.")
        if (
            times.rhythm != "irregular"
            and (long := (ends - starts > max(HOUR, 2 * times.step)) & (values > 0)).any()
        ):
            context.note(
                f"'{track.part.channel.name}' lacks readings {long.sum()} time(s); what it counted meanwhile is spread evenly."
            )
        times = replace(times, starts=starts, ends=ends)
    elif times.rhythm == "irregular" and unit.kind != "energy":
        # A logger that writes only changes is silent while the value rests at zero.
        times = replace(times, ends=np.minimum(times.ends, times.starts + np.where(values == 0, DAY, HOUR)))
    elif unit.kind == "irradiance" and re.match(r"shortwave_radiation(?!_instant)", track.part.channel.name):
        if context.options.stamp != "end":
            context.note("Open-Meteo's radiation is a mean up to its stamp, and was moved a step back.")
            times = replace(times, starts=2 * times.starts - times.ends, ends=times.starts)
    values = values * (unit.factor * track.part.sign) + unit.offset
    if unit.kind in ("energy", "irradiation"):
        values = values / ((times.ends - times.starts) / HOUR)
    return replace(track, times=times, values=values)


def _index(timelines: list[Timeline], context: Context) -> pd.DatetimeIndex:
    step = (context.options.step_minutes or 0) * MINUTE or min(times.step for times in timelines)
    first, last = min(times.starts[0] for times in timelines), max(times.ends[-1] for times in timelines)
    start, end = (pd.Timestamp(int(time), unit="us", tz=context.timezone) for time in (first, last))
    if (last - first) // step > MOST_STEPS:
        raise context.error(
            f"it runs from {start:%Y-%m-%d} to {end:%Y-%m-%d}, which is more than {MOST_STEPS:,} steps. "
            "Correct its dates, or set a longer `step_minutes`."
        )
    return grid_over(start, end, pd.Timedelta(microseconds=step))


def _on_grid(track: Track, edges: Times) -> Values:
    starts, ends, step = track.times.starts, track.times.ends, edges[1] - edges[0]
    if (ends - starts == step).all():
        cell, remainder = np.divmod(starts - edges[0], step)
        if not remainder.any():
            means = np.full(len(edges) - 1, np.nan)
            means[cell] = track.values
            return means
    total, covered = overlap(starts, ends, track.values, edges)
    if track.part.unit.kind == "energy":  # every kWh counts, also in a step that is only partly covered
        return np.where(covered > 0, total, np.nan)
    return np.divide(
        total,
        covered,
        out=np.full(len(total), np.nan),
        where=covered > 0.49 * (track.times.rhythm == "regular"),
    )


def _column(name: str, tracks: list[Track], edges: Times, context: Context) -> Values:
    parts = [_on_grid(track, edges) for track in tracks]
    total = parts[0]
    if len(parts) > 1:
        filled = np.sum(~np.isnan(parts), axis=0)
        # Tariff registers take turns. Of meters that run side by side, a missing one leaves the sum unknown.
        take_turns = np.sum(filled > 1) <= 0.05 * np.sum(filled > 0)
        silent_at_rest = all(track.counter and track.times.rhythm == "irregular" for track in tracks)
        total = np.where(
            filled >= (1 if take_turns or silent_at_rest else len(parts)), np.nansum(parts, axis=0), np.nan
        )
    if (
        name in ONE_WAY
        and all(track.part.sign == 1 for track in tracks)
        and _is_written_negative(name, total)
    ):
        context.note(f"{name} is written with a minus sign, which was reversed.")
        return 0.0 - total
    return total


def _is_written_negative(name: str, values: Values) -> bool:
    """Standby draw is negative too, and so is a net load at noon, but neither for a week on end."""
    known = values[~np.isnan(values)]
    return (
        len(known) >= 168 and known.min() < 0 and known.max() <= -0.02 * known.min() and (name != "wind_kw")
    )
