"""The archive: what was read, ordered, planned and forecast, in one SQLite file. Times are stored in UTC."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd
import sqlalchemy as sql
from sqlalchemy import JSON, Column, Float, Integer, LargeBinary, Table, Text

from gridcast.service.clock import utc
from gridcast.service.means import MEAN_S, Report, cells_touched, mean_signals
from gridcast.service.messages import Command
from gridcast.service.signals import SLOW
from gridcast_core.errors import UserError

ARCHIVE_FILE = "archive.db"
FORMAT_VERSION = 1
DAY_S = 86_400
LONGEST_HOLD_S = 6 * 3600
Time = datetime | float | None
"""A time with a zone, or seconds since 1970. None leaves that end of a range open."""

_schema = sql.MetaData()


def _log(name: str, *columns: Column[Any]) -> Table:
    number, at = Column("id", Integer, primary_key=True), Column("at", Float, nullable=False, index=True)
    return Table(name, _schema, number, at, *columns, sqlite_autoincrement=True)


_readings = _log("readings", Column("max_age_s", Float), Column("signals", JSON))
_setpoints = _log("setpoints", Column("command", Text))
_plans = _log("plans", Column("zlib_json", LargeBinary))
_events = _log("events", Column("kind", Text), Column("text", Text))
_means = Table("means", _schema, Column("at", Float, primary_key=True), Column("signals", JSON))
_expected = Table(
    "expected",
    _schema,
    Column("at", Float, primary_key=True),
    Column("until", Float),
    Column("columns", JSON),
)
_kept = Table("kept", _schema, Column("key", Text, primary_key=True), Column("value", JSON))


class ArchiveError(UserError):
    """The archive cannot be read or written, as on a full disk."""


class LoggedEvent(NamedTuple):
    at: datetime
    kind: str
    text: str


class Expected(NamedTuple):
    """What a plan expects of one step: its own columns, the prices and the weather."""

    at: float
    until: float
    columns: dict[str, float]


class Archive:
    """The archive in a service's folder. It may be read while the service runs.

    A range includes its start and not its end. Tables have an index in UTC, and a column for each signal.
    """

    def __init__(self, folder: Path | str, create: bool = False) -> None:
        self.path = Path(folder, ARCHIVE_FILE)
        if not create and not self.path.is_file():
            raise UserError(f"{folder} has no {ARCHIVE_FILE}. Give the --out folder of `gridcast serve`.")
        self._engine = sql.create_engine(sql.URL.create("sqlite", database=str(self.path)))
        # In WAL mode only FULL flushes each commit, which an acknowledgement promises.
        sql.event.listen(self._engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = FULL"))
        with self._connection() as connection:
            version = connection.exec_driver_sql("PRAGMA user_version").scalar_one()
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{self.path} has version {version}, and this gridcast reads up to {FORMAT_VERSION}. "
                    "Upgrade gridcast."
                )
            if create and not version:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                _schema.create_all(connection)
                connection.exec_driver_sql(f"PRAGMA user_version = {FORMAT_VERSION}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    def readings(self, start: Time = None, end: Time = None, limit: int | None = None) -> list[Report]:
        """Return the readings as they were reported, oldest first."""
        return [Report(*row[1:]) for row in self._rows(_readings, start, end, limit)]

    def means(self, start: Time = None, end: Time = None) -> pd.DataFrame:
        """Return each signal's five-minute means, or for a level such as a charge its value at their end.

        Times at which the readings did not fit together are left out.
        """
        spans = self.kept("distrusted") or []
        rows = self._rows(_means, start, end)
        rows = [row for row in rows if not any(since - MEAN_S < row.at < until for since, until in spans)]
        return _regular(pd.DataFrame([row.signals for row in rows], dtype=float), [row.at for row in rows])

    def expected(self, start: Time = None, end: Time = None) -> pd.DataFrame:
        """Return, for each five minutes, what the last plan before them expected, with prices and weather."""
        rows = self._rows(_expected, start, end)
        table = pd.DataFrame([row.columns for row in rows], dtype=float)
        steps = {at: k for k, row in enumerate(rows) for at in range(int(row.at), int(row.until), MEAN_S)}
        return _regular(table.iloc[list(steps.values())], steps)

    def setpoints(self, start: Time = None, end: Time = None) -> list[Command]:
        """Return the commands that changed something, and one for each minute besides."""
        return [Command.model_validate_json(row.command) for row in self._rows(_setpoints, start, end)]

    def plans(self, start: Time = None, end: Time = None) -> Iterator[dict[str, Any]]:
        """Yield the plans issued in a range, each with its forecast, as `GET /api/v1/plan` gave them."""
        return (json.loads(zlib.decompress(row.zlib_json)) for row in self._rows(_plans, start, end))

    def events(self, start: Time = None, end: Time = None, limit: int | None = None) -> list[LoggedEvent]:
        """Return alarms, plans, starts, stops and what was asked from outside, newest first."""
        rows = self._rows(_events, start, end, limit, newest_first=True)
        return [LoggedEvent(utc(row.at), row.kind, row.text) for row in rows]

    def kept(self, key: str) -> Any:
        with self._connection() as connection:
            return connection.scalar(sql.select(_kept.c.value).where(_kept.c.key == key))

    def keep(self, key: str, value: Any) -> None:
        self._insert(_kept, [{"key": key, "value": value}])

    def distrust(self, since: float, until: float) -> None:
        """Keep a span out of the means. Its readings stay."""
        spans = self.kept("distrusted") or []
        if spans and since <= spans[-1][1]:
            since = spans.pop()[0]
        self.keep("distrusted", [*spans, [since, until]])

    def add_reading(self, report: Report) -> None:
        self._insert(_readings, [report._asdict()])

    def add_setpoints(self, commands: Sequence[Command]) -> None:
        self._insert(_setpoints, [{"at": c.at.timestamp(), "command": c.model_dump_json()} for c in commands])

    def add_event(self, at: float, kind: str, text: str) -> None:
        self._insert(_events, [{"at": at, "kind": kind, "text": text}])

    def add_plan(self, at: float, text: str, steps: Sequence[Expected]) -> None:
        """A step that is over a minute under way keeps what was expected of it beforehand."""
        with self._connection() as connection:
            connection.execute(_plans.insert(), {"at": at, "zlib_json": zlib.compress(text.encode())})
            connection.execute(_expected.delete().where(_expected.c.at > at - 60))
            rows = [step._asdict() for step in steps]
            connection.execute(_expected.insert().prefix_with("OR IGNORE"), rows)

    def summarise(self, now: float) -> None:
        """Bring the means up to date, also where readings have arrived late."""
        done, table = self.kept("summarised") or 0, _readings.c
        with self._connection() as connection:
            new = connection.execute(sql.select(table.id, table.at, table.max_age_s).where(table.id > done))
            touched = {row.id: cells_touched(row.at, row.max_age_s) for row in new}
            means = []
            for cell in {cell for cells in touched.values() for cell in cells if cell + MEAN_S <= now}:
                recent = table.at.between(cell - LONGEST_HOLD_S, cell + MEAN_S)
                holding = recent & (table.at + SLOW * table.max_age_s > cell)
                rows = connection.execute(_readings.select().where(holding).order_by(table.at, table.id))
                means.append({"at": cell, "signals": mean_signals([Report(*row[1:]) for row in rows], cell)})
        self._insert(_means, means)
        unfinished = [number for number, cells in touched.items() if cells[-1] + MEAN_S > now]
        self.keep("summarised", min(unfinished) - 1 if unfinished else max(touched, default=done))

    def prune(self, before: float) -> None:
        """Drop old readings and set-points, and all old plans but each day's first."""
        daily = sql.select(sql.func.min(_plans.c.id)).group_by(sql.cast(_plans.c.at / DAY_S, Integer))
        with self._connection() as connection:
            for table in (_readings, _setpoints):
                connection.execute(table.delete().where(table.c.at < before))
            connection.execute(_plans.delete().where(_plans.c.at < before, _plans.c.id.not_in(daily)))

    def _rows(
        self, table: Table, start: Time, end: Time, limit: int | None = None, newest_first: bool = False
    ) -> Sequence[Any]:
        keys = dict.fromkeys((table.c.at, *table.primary_key))
        query = table.select().order_by(*(key.desc() if newest_first else key for key in keys)).limit(limit)
        if start is not None:
            query = query.where(table.c.at >= _seconds(start))
        if end is not None:
            query = query.where(table.c.at < _seconds(end))
        with self._connection() as connection:
            return connection.execute(query).all()

    def _insert(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            with self._connection() as connection:
                connection.execute(table.insert().prefix_with("OR REPLACE"), rows)

    @contextmanager
    def _connection(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sql.exc.DatabaseError as error:
            raise ArchiveError(
                f"Cannot use {self.path}: {error.orig}. Check the disk and its free space."
            ) from None


def _seconds(time: datetime | float) -> float:
    return time.timestamp() if isinstance(time, datetime) else time


def _regular(table: pd.DataFrame, starts: Iterable[float]) -> pd.DataFrame:
    index = pd.to_datetime(list(map(int, starts)), unit="s", utc=True).as_unit("us").rename("timestamp")
    return table.set_axis(index).asfreq(f"{MEAN_S}s")
