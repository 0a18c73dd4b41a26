"""A site's data, and the part of it that was known at an issue time.

Forecasts and plans see data only through `Known`, which makes looking ahead hard.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from gridcast.metering import Metered, metered, temperature_columns
from gridcast.site import Site
from gridcast.times import METER_LAG, MOST_DAYS_AHEAD, now
from gridcast_core.days import DAY, HOUR, rows_between, step_of, steps_between
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_datasets.quality import Finding, screen, summarise
from gridcast_datasets.reader import ParsedTable, read_files, tidy
from gridcast_datasets.steps import onto
from gridcast_datasets.weather import CREDIT, Weather, WeatherUnavailable

WEATHER = ("temp_c", "ghi_wm2")
TICK = pd.Timedelta(microseconds=1)
ARCHIVE_DAYS = 42
LOOK_BACK_DAYS = 140
LIVE_WITHIN = 3 * HOUR
"""An issue time this close to now gets the newest weather forecast, and an older one the archive's."""
OBSERVED = "Observed weather stands in for the weather forecast, which flatters the result."


@dataclass(frozen=True)
class Known:
    """What could be known at an issue time."""

    past: pd.DataFrame
    """The steps that had ended by then, with bad stretches as NaN."""
    ahead: pd.DataFrame
    """The known-ahead columns, from the issue time on."""
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    weather: Literal["forecast", "observed"] | pd.DataFrame = "forecast"
    """What the weather in `ahead` is, or the site's earlier weather forecasts, which show their error."""

    @property
    def warnings(self) -> list[str]:
        """The faults that screening cannot take out of the data, and that need action."""
        return summarise(finding for finding in self.findings if _is_urgent(finding))

    @property
    def data_faults(self) -> list[str]:
        """The other faults. A portal's usual lag is none."""
        return summarise(f for f in self.findings if not _is_urgent(f) and f.kind != "stale")

    @property
    def issued_at(self) -> pd.Timestamp:
        return pd.DatetimeIndex(self.ahead.index)[0]


class Inputs:
    """A site's history, its `future` file and its weather service. `load_inputs` makes one."""

    def __init__(self, site: Site, history: ParsedTable, future: ParsedTable | None = None) -> None:
        self.site, self.reading, self.future = site, history, future
        self.step = step_of(history.frame.index)
        self._service = None
        if site.weather and site.latitude is not None and site.longitude is not None:
            self._service = Weather(site.weather, site.latitude, site.longitude)
        self._failures: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        """How the files were understood."""
        return [*self.reading.notes, *self.meter.notes, *(self.future.notes if self.future else ())]

    @cached_property
    def meter(self) -> Metered:
        return metered(self.site, self.reading.frame)

    def as_of(self, time: pd.Timestamp) -> "Inputs":
        """Return the inputs without what was measured from `time` on."""
        frame = self.reading.frame.copy()
        ahead = {*self._weather_columns, *map(column_name, self.site.columns), *self.site.data.known_ahead}
        frame.loc[frame.index > time - self.step, frame.columns.difference(list(ahead))] = float("nan")
        return Inputs(self.site, replace(self.reading, frame=frame), self.future)

    @cached_property
    def history(self) -> pd.DataFrame:
        """Every reading as it is, less the battery and the managed loads, with the service's past weather."""
        history = self.site.without_managed_loads(self.meter.frame)
        own = history.reindex(columns=list(self._weather_columns))
        holes, service = own.index[own.isna().any(axis=1)], self._service
        if service is None or holes.empty:
            return history
        index = steps_between(holes[0], holes[-1] + self.step, self.step)
        weather = self._ask("past", lambda: service.past(index))
        return (
            history
            if weather is None
            else history.assign(**{name: own[name].fillna(weather[name]) for name in self._weather_columns})
        )

    @cached_property
    def known_ahead(self) -> tuple[str, ...]:
        """The columns whose values may be used before their time: weather, prices and those declared."""
        have = {*self.history, *(self.future.frame if self.future else ())}
        have |= set(self._weather_columns if self._service else ())
        if absent := [name for name in self.site.data.known_ahead if name not in have]:
            raise UserError(
                f"data.known_ahead lists '{absent[0]}', but the data has only: {', '.join(sorted(have))}. "
                "Correct the name or, if the column holds text, give each kind a column of yes and no."
            )
        wanted = (*self._weather_columns, *map(column_name, self.site.columns), *self.site.data.known_ahead)
        return tuple(name for name in dict.fromkeys(wanted) if name in have)

    def before(self, time: pd.Timestamp) -> pd.DataFrame:
        """Return all steps that had ended by `time`. Bad stretches, judged on them alone, are NaN."""
        return self.screened(time)[0]

    def screened(self, time: pd.Timestamp, days: int | None = None) -> tuple[pd.DataFrame, list[Finding]]:
        """Return `before(time)`, or its last `days` with a load reading, and what is wrong with it."""
        past = rows_between(self.history, end=time - self.step + TICK)
        if days is not None and len(past):
            read = np.flatnonzero(past["load_kw"].notna() if "load_kw" in past else [])
            past = rows_between(past, past.index[read[-1] if len(read) else -1] - days * DAY)
        return screen(past, self.site.latitude, self.site.longitude, time)

    def known_at(self, issued_at: pd.Timestamp, end: pd.Timestamp, beyond: pd.Timedelta = 0 * HOUR) -> Known:
        """Return what a forecast or plan for [issued_at, end) may use.

        `beyond` adds a look-ahead. The history does not stand in there, since the prices of a later
        day are not yet published: what is not in the `future` file or the weather forecast repeats
        the day before.
        """
        past, findings = self.screened(issued_at, LOOK_BACK_DAYS)
        index, names = steps_between(issued_at, end + beyond, self.step), list(self.known_ahead)
        ahead = pd.DataFrame(np.full((len(index), len(names)), np.nan), index, names)
        if not names:
            return Known(past, ahead, findings)
        if self.future:
            ahead = ahead.fillna(onto(self.future.frame, index))
        notes: list[str] = []
        if self._service and ahead[list(self._weather_columns)].isna().any(axis=None):
            ahead, notes = self._with_weather_forecast(ahead, self._service)
        recorded = rows_between(self.history, issued_at, end - self.step + TICK).reindex(
            index=index, columns=names
        )
        if (ahead.isna() & recorded.notna()).filter(items=self._weather_columns).any(axis=None):
            notes.append(OBSERVED)
        known = Known(past, _repeat_after(end, ahead.fillna(recorded), past), findings, notes)
        return replace(known, weather="observed" if OBSERVED in notes else self._earlier_forecasts(issued_at))

    def require_recent(self, time: pd.Timestamp) -> None:
        """Refuse to forecast from a load that was last measured long before `time`."""
        readings = (
            self.reading.frame.loc[: time - self.step].filter(items=["load_kw"]).dropna(how="all").index
        )
        if len(readings) and time - readings[-1] > MOST_DAYS_AHEAD * DAY:
            raise UserError(
                f"{self._files()}: the load ends on {readings[-1]:%Y-%m-%d}, too long before "
                f"{time:%Y-%m-%d} to forecast from. Export the newest readings, or choose one of the "
                "history's days with --day."
            )

    def require_weather(self, known: Known, end: pd.Timestamp) -> list[str]:
        """Refuse a hole in an input that the site's files supply. Warn of one that cannot be had."""
        warnings = []
        for name in dict.fromkeys((*self._weather_columns, *self.site.data.known_ahead)):
            is_fetched = self._service is not None and name in self._weather_columns
            if not is_fetched and (name not in known.past or known.past[name].isna().all()):
                continue
            missing = known.ahead.index[known.ahead[name].isna() & (known.ahead.index < end)]
            if missing.empty:
                continue
            way_out = "Give it in the file that data.future names"
            if name in self._weather_columns:
                way_out += ", or add a [weather] table to fetch it"
            if is_fetched:
                warnings.append(f"Open-Meteo gave no {name} for {len(missing)} steps, so the band is wider.")
            elif self._supplies(name, known.issued_at):
                more = f" and {len(missing) - 1} more steps" if len(missing) > 1 else ""
                raise UserError(
                    f"{self._files()}: {name} has no value for {missing[0]:%Y-%m-%d %H:%M}{more}. {way_out}."
                )
            else:
                warnings.append(f"There is no {name} for the days ahead, so the band is wider. {way_out}.")
        return warnings

    def _supplies(self, name: str, time: pd.Timestamp) -> bool:
        """Whether the site's files are meant to hold a column from `time` on."""
        in_future = self.future is not None and name in self.future.frame
        return in_future or bool(self.history.loc[time:, name].notna().any())

    @property
    def _weather_columns(self) -> tuple[str, ...]:
        windy = self._service and "wind_kw" in self.reading.frame
        return (*WEATHER, "wind_speed_ms") if windy else WEATHER

    def _with_weather_forecast(self, ahead: pd.DataFrame, service: Weather) -> tuple[pd.DataFrame, list[str]]:
        index = pd.DatetimeIndex(ahead.index)
        if now(self.site.timezone) - index[0] < LIVE_WITHIN + self.step:
            kind, weather = "forecast", self._ask("forecast", lambda: service.forecast(index))
        else:
            kind, weather = "archive", self._ask("archive", lambda: service.archived(index, index[0]))
        notes = list(
            dict.fromkeys(self._failures[asked] for asked in ("past", kind) if asked in self._failures)
        )
        return (ahead, notes) if weather is None else (ahead.fillna(weather), [*notes, CREDIT])

    def _earlier_forecasts(self, issued_at: pd.Timestamp) -> pd.DataFrame:
        """Return the weather that the `future` file or the service foretold for the last weeks."""
        start, service = issued_at - ARCHIVE_DAYS * DAY // self.step * self.step, self._service
        index = steps_between(start, issued_at, self.step)
        earlier = onto(self.future.frame, index) if self.future else pd.DataFrame(index=index)
        archived = self._ask("earlier", lambda: service.archived(index, issued_at)) if service else None
        return earlier if archived is None else earlier.combine_first(archived)

    def _ask(self, kind: str, request: Callable[[], pd.DataFrame]) -> pd.DataFrame | None:
        """Return the service's answer. After one failure it is left alone, or a replay would crawl."""
        if kind not in self._failures:
            try:
                return request()
            except WeatherUnavailable as error:
                self._failures[kind] = str(error)
        return None

    def _files(self) -> str:
        sources = (*self.site.data.future, *self.site.data.history)
        return " and ".join(source.path.name for source in sources) or "The data"


def load_inputs(
    site: Site, history: pd.DataFrame | None = None, future: pd.DataFrame | None = None
) -> Inputs:
    """Read the site's files. A table given here replaces the file of the same name."""
    reading = read_source(site, "history", history)
    if reading is None:
        raise UserError('The site has no history. Add history = "meter.csv" under [data] in the site file.')
    return Inputs(site, reading, read_source(site, "future", future))


def read_source(
    site: Site, name: Literal["history", "future"], table: pd.DataFrame | None = None
) -> ParsedTable | None:
    """Read a caller's table, or else the site's files of that name, if it has any."""
    wanted = (*site.columns, *(column for store in site.thermal for column in temperature_columns(store)))
    wanted += tuple(column for column in site.data.known_ahead if column not in (*WEATHER, "wind_speed_ms"))
    if table is not None:
        return tidy(table, site.timezone, name=name, wanted=wanted, sub_meters=site.sub_meters)
    sources = getattr(site.data, name)
    return read_files(sources, site.timezone, wanted=wanted, sub_meters=site.sub_meters) if sources else None


def _is_urgent(finding: Finding) -> bool:
    return finding.kind == "sun" or (finding.kind == "stale" and finding.end - finding.start > METER_LAG)


def _repeat_after(end: pd.Timestamp, ahead: pd.DataFrame, past: pd.DataFrame) -> pd.DataFrame:
    """Fill the holes from `end` on with the values of 24 hours before."""
    later = ahead.index >= end
    if not ahead[later].isna().any(axis=None):
        return ahead
    known = pd.concat([past.loc[end - DAY :].reindex(columns=ahead.columns), ahead])
    for _ in range(-((end - ahead.index[-1]) // DAY) or 1):
        known = known.fillna(known.shift(freq=DAY).loc[end:])
    return known.reindex(ahead.index)
