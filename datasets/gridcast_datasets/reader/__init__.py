"""One reader for every table that gridcast takes.

It infers what a file leaves in no doubt, says so, and otherwise asks by naming the option to set.
A file passes through the folders `cells`, `times` and `series`, which all draw on `spelling`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.days import DAY, step_of
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_datasets.reader.cells.files import frame_table, load_table
from gridcast_datasets.reader.cells.wide import to_long
from gridcast_datasets.reader.context import Context, RawTable, option
from gridcast_datasets.reader.series.balance import with_load
from gridcast_datasets.reader.series.channels import find_channels
from gridcast_datasets.reader.series.resampling import MOST_STEPS, build_frame
from gridcast_datasets.reader.series.roles import AS_IS, OPTIONS, assign
from gridcast_datasets.reader.series.tracks import Track, make_tracks
from gridcast_datasets.reader.times.stamps import read_stamps
from gridcast_datasets.settings import ReadOptions, Source
from gridcast_datasets.steps import grid_over, onto, to_step

__all__ = ["ParsedTable", "read_files", "read_table", "tidy"]


@dataclass(frozen=True)
class ParsedTable:
    """A table as gridcast understood it."""

    frame: pd.DataFrame
    """Interval means on a regular index of interval starts in the site's zone. Gaps are NaN."""
    notes: tuple[str, ...] = ()
    """What was inferred or assumed. A tidy file has none."""
    finer: dict[str, "pd.Series[float]"] = field(default_factory=dict)
    """The columns whose own step is finer than the frame's, at that step."""
    inferred: dict[str, Any] = field(default_factory=dict)
    """The read options that state what was inferred about the first file."""
    unplaced: dict[str, str] = field(default_factory=dict)
    """The columns of power or energy that are none of gridcast's flows, and their headers."""
    others: tuple[str, ...] = ()
    """The headers, as the file spells them, of the columns that have no role."""


def read_table(
    path: Path | str, timezone: str, options: ReadOptions | None = None, *, wanted: Sequence[str] = ()
) -> ParsedTable:
    """Read one CSV, gzip, zip, Excel or Parquet file. The `wanted` columns keep their names."""
    context = Context(Path(path).name, timezone, options or ReadOptions(), wanted)
    return _finish(_parse(load_table(Path(path), context), context), context.name, [context.options])


def tidy(
    frame: pd.DataFrame,
    timezone: str,
    options: ReadOptions | None = None,
    name: str = "The table",
    *,
    wanted: Sequence[str] = (),
    sub_meters: Sequence[str] = (),
) -> ParsedTable:
    """Read a DataFrame as if it were a file. The time is its index or a column."""
    context = Context(name, timezone, options or ReadOptions(), wanted, sub_meters)
    return _finish(_parse(frame_table(frame, context), context), name, [context.options])


def read_files(
    sources: Sequence[Source], timezone: str, *, wanted: Sequence[str] = (), sub_meters: Sequence[str] = ()
) -> ParsedTable:
    """Read a site's files onto the step of its meter, so that energy is conserved.

    Files that hold the same column continue each other. Where they overlap, the later one wins.
    The `wanted` columns keep their names, and so do the `sub_meters`, which are brought to kW.
    """
    files = [(path, source) for source in sources for path in _matching(source.path)]
    if not files:
        raise UserError("No file is named. Add its path under [data] in the site file.")

    def read(path: Path, options: ReadOptions) -> ParsedTable:
        context = Context(path.name, timezone, options, wanted, sub_meters)
        return _parse(load_table(path, context), context)

    tables = [read(path, source) for path, source in files]
    # Only one of a meter's exports may hold the clock change that shows its stamps to be ends.
    ending = [list(table.frame) for table in tables if table.inferred.get("stamp") == "end"]
    for number, (path, source) in enumerate(files):
        if list(tables[number].frame) in ending and tables[number].inferred.get("stamp") == "assumed":
            tables[number] = read(path, source.model_copy(update={"stamp": "end"}))
    names = [path.name for path, _ in files]
    return _finish(tables[0] if len(tables) == 1 else _align(tables, names), ", ".join(names), sources)


def _matching(path: Path) -> list[Path]:
    if "*" not in path.name:
        return [path]
    paths = sorted(found for found in path.parent.glob(path.name) if not found.name.startswith(("~$", ".")))
    if not paths:
        raise UserError(f"No file in {path.parent} matches {path.name}. Check the path.")
    return paths


def _parse(table: RawTable, context: Context) -> ParsedTable:
    table = to_long(table, context)
    stamps, cells = read_stamps(table, context)
    columns = assign(find_channels(table, stamps, cells, context), context)
    if not columns:
        raise context.error("no column with values is left to read. Check the file and its options.")
    made = iter(make_tracks([term for terms in columns.values() for term in terms], context))
    tracks = {name: [next(made) for _ in terms] for name, terms in columns.items()}
    frame = build_frame(tracks, context)
    if "pv_kw" in tracks and not context.options.pv:
        _check_rests_at_night(frame["pv_kw"], tracks["pv_kw"][0].header, context)
    for name, terms in tracks.items():
        _describe(name, terms, context)
    every_track = [track for terms in tracks.values() for track in terms]
    energies = {track.counter for track in every_track if track.term.unit.kind == "energy"}
    if len(energies) == 1:
        context.inferred["counter"] = energies.pop()
    metered = any(name in OPTIONS and not track.counter for name, terms in tracks.items() for track in terms)
    is_tidy = stamps.tidy and any(column_name(str(header)) in OPTIONS for header in cells)
    if metered and not (is_tidy or stamps.marks or context.options.stamp or "stamp" in context.inferred):
        context.note(
            "Stamps were taken to mark the start of their interval. "
            f"If they mark its end, set {option('stamp', 'end')}.",
            stamp="assumed",
        )
    others = tuple(terms[0].header for name, terms in tracks.items() if name not in OPTIONS)
    return ParsedTable(frame, tuple(context.notes), {}, context.inferred, context.unplaced, others)


def _check_rests_at_night(pv: "pd.Series[float]", header: str, context: Context) -> None:
    """A header such as "Generation" is taken for PV only if the values bear that out."""
    says_pv = re.search("pv|solar|photovolta", header, re.I)
    share_running = (pv > 0.02 * pv.max()).mean()
    if not says_pv and len(pv) * step_of(pv.index) >= 2 * DAY and share_running > 0.9:
        raise context.error(
            f"'{header}' does not rest at night, so it may not be PV. Name it with {option('pv', 'COLUMN')}, "
            f"`wind` or `other_generation`, or set {option('ignore', 'COLUMN')}."
        )


def _describe(name: str, tracks: list[Track], context: Context) -> None:
    """Say where a column came from, unless it has kept its name and unit."""
    headers = [("-" if track.term.sign < 0 else "") + track.term.channel.name for track in tracks]
    unit, counter = tracks[0].term.unit, tracks[0].counter
    unchanged = tracks[0].term.sign * unit.factor == 1 and list(map(column_name, headers)) == [name]
    if unchanged or (unit is AS_IS and name not in OPTIONS):
        return
    how = f"a counter in {unit.label}" if counter else unit.label + " an interval" * (unit.kind == "energy")
    context.note(f"{name} is {' + '.join(map(repr, headers))} ({how}).")


def _align(tables: list[ParsedTable], names: list[str]) -> ParsedTable:
    frames = [table.frame for table in tables]
    grid_meters = [frame for frame in frames if {"grid_kw", "import_kw"} & set(frame)]
    meters = [frame for frame in frames if "load_kw" in frame] or grid_meters or frames
    step = min(step_of(frame.index) for frame in meters)
    start = min(frame.index[0] for frame in frames)
    end = max(frame.index[-1] + step_of(frame.index) for frame in frames)
    if (end - start) / min(step_of(frame.index) for frame in frames) > MOST_STEPS:
        raise UserError(
            f"{', '.join(names)} run from {start:%Y} to {end:%Y}, which is too long. Check their dates."
        )
    index = grid_over(start, end, step)
    notes = [note for table in tables for note in table.notes]
    columns, finer = {}, {}
    for name in dict.fromkeys(str(name) for frame in frames for name in frame):
        pieces = [(file, frame[[name]]) for file, frame in zip(names, frames, strict=True) if name in frame]
        joined = _join(name, pieces, notes)
        columns[name] = onto(joined, index)[name]
        if step_of(joined.index) < step:
            finer[name] = joined[name]
    unplaced = {name: header for table in tables for name, header in table.unplaced.items()}
    frame = pd.DataFrame(columns, index)
    return replace(tables[0], frame=frame, notes=tuple(notes), finer=finer, unplaced=unplaced)


def _join(name: str, pieces: list[tuple[str, pd.DataFrame]], notes: list[str]) -> pd.DataFrame:
    """Return one column from all the files that hold it, at the finest of their steps."""
    step = min(step_of(piece.index) for _, piece in pieces)
    frames = [to_step(piece, step) for _, piece in pieces]
    index = grid_over(min(f.index[0] for f in frames), max(f.index[-1] for f in frames) + step, step)
    joined = frames[0][name].reindex(index)
    for (file, _), frame in zip(pieces[1:], frames[1:], strict=True):
        later = frame[name].reindex(index)
        shared = joined.notna() & later.notna()
        differing = int((shared & ~np.isclose(joined, later, rtol=0.01)).sum())
        if name.endswith("_kw") and differing > 0.5 * min(joined.count(), later.count()):
            raise UserError(
                f"{file} and an earlier file both give {name} for the same times, with other values. "
                'Say what each holds, as in { path = "...", pv = "COLUMN" }, or leave one out.'
            )
        if differing:
            notes.append(f"{file}: it replaces {differing} value(s) of {name} from an earlier file.")
        joined = later.fillna(joined)
    return joined.to_frame()


def _finish(table: ParsedTable, source: str, options: Sequence[ReadOptions]) -> ParsedTable:
    frame, notes = with_load(table.frame, source, table.unplaced, options)
    ordered = [name for name in OPTIONS if name in frame] + [name for name in frame if name not in OPTIONS]
    inferred = {key: value for key, value in table.inferred.items() if value != "assumed"}
    return replace(
        table, frame=frame[ordered] if notes else frame, notes=(*table.notes, *notes), inferred=inferred
    )
