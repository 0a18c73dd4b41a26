"""From tasks to the pretrained network's windows, and from its hourly quantiles back to the tasks' steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.profiles import DAY_S
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.models.covariates import TEMPERATURE, CovariateEffects
from gridcast.forecast.place import Place
from gridcast.forecast.pretraining.days import (
    HOURS,
    WINDOW_DAYS,
    YEAR_DAYS,
    Building,
    Calendar,
    DayWindow,
    Values,
    hourly_calendar,
)
from gridcast.forecast.pretraining.grid import DayGrid, hourly_means, within_hours
from gridcast.forecast.pretraining.network import LEVELS, MEDIAN
from gridcast.forecast.quantiles import interpolation, typical_scores
from gridcast.forecast.settings import ForecastSettings

SHARED_DAYS = 44
"""Day-ahead tasks in the last so many rows of a later task's window are answered by its pass."""
FEWEST_HOURS = 24
"""With fewer readings in a window, the forecast is the site's typical day."""


def sharing_a_window(tasks: Sequence[Task]) -> list[list[Task]]:
    """Group the tasks that one pass can answer, the latest first. Their issue times lie whole days apart."""
    groups: list[list[Task]] = []
    open_groups: dict[object, list[Task]] = {}
    for task in sorted(tasks, key=lambda task: -task.origin):
        key = task.timeline, task.masked, _issued_s(task) % DAY_S
        if (group := open_groups.get(key)) and _days(task) == 1:
            days_earlier = (_issued_s(group[0]) - _issued_s(task)) // DAY_S
            if 0 < days_earlier <= SHARED_DAYS - _days(group[0]):
                group.append(task)
                continue
        open_groups[key] = [task]
        groups.append(open_groups[key])
    return groups


class Pass:
    """One window, and the tasks that it answers. The covariates' effect is taken out, then put back."""

    def __init__(self, tasks: list[Task], effects: CovariateEffects) -> None:
        latest, earliest = tasks[0], tasks[-1]
        line, spec = latest.timeline, latest.timeline.spec
        self.tasks, self.effect = tasks, effects.total(line, earliest.origin, latest.masked)
        self.grid = DayGrid(
            _issued_s(latest) - (WINDOW_DAYS - _days(latest)) * DAY_S, WINDOW_DAYS, spec.step_s
        )
        clock_s, load = line.clock_s[: latest.origin], (line.fine[spec.target] - self.effect)[: latest.origin]
        self.past = self.grid.fold(clock_s, load)
        known = slice(earliest.origin if TEMPERATURE in latest.masked else None)
        temperature = self.grid.fold(line.clock_s[known], _temperature(line)[known])
        a_year_earlier = replace(self.grid, start_s=self.grid.start_s - YEAR_DAYS * DAY_S)
        rows = self.past, temperature, a_year_earlier.fold(clock_s, load)
        hourly, temperature, year_before = np.array([hourly_means(each) for each in rows], np.float32)
        calendar = _calendar(spec, self.grid).reshape(WINDOW_DAYS, HOURS, -1)
        self.window = DayWindow(hourly, hourly, _whole_days(temperature), year_before, calendar)
        self.days = np.arange((_issued_s(earliest) - self.grid.start_s) // DAY_S, WINDOW_DAYS)
        """The rows that the tasks reach into."""

        arrays = self.past, *vars(self.window).values()
        self._content = self.grid, len(self.days), *(each.tobytes() for each in arrays)

    def __eq__(self, other: object) -> bool:
        """Whether a network gives both the same `by_cell`."""
        return isinstance(other, Pass) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self.grid)

    def by_cell(self, hourly: Array, levels: tuple[float, ...]) -> Array:
        """Turn the network's [day, hour, its level] into [cell of `days`, level]."""
        quantiles = hourly[-len(self.days) :].astype(float)
        median, off = quantiles[..., MEDIAN], self.window.calendar[..., Calendar.OFF]
        offsets = (quantiles - median[..., None]) @ _interpolation(levels)
        return np.concatenate(
            within_hours(self.past, off, self.days, median, offsets, typical_scores(levels))
        )

    def forecasts(self, by_cell: Array, levels: tuple[float, ...]) -> dict[Task, Array]:
        """Return each task's [step, level]."""
        if np.isfinite(self.window.load).sum() < FEWEST_HOURS:
            return {task: _typical_day(task, levels) for task in self.tasks}
        grid, clock_s = self.grid, self.tasks[0].timeline.clock_s
        rows = np.concatenate([task.rows for task in self.tasks])
        steps = [task.steps for task in self.tasks]
        # In autumn the clock can go back to before the issue time.
        cells = grid.cells(np.maximum(clock_s[rows], np.repeat(list(map(_issued_s, self.tasks)), steps)))
        values = by_cell[cells - self.days[0] * grid.slots] + self.effect[rows, None]
        return dict(zip(self.tasks, np.split(values, np.cumsum(steps[:-1], dtype=int)), strict=True))


def as_building(line: SeriesTimeline, effect: Array) -> Building:
    """Return the whole timeline by the hour, less the covariates' effect."""
    first_day, last_day = map(int, line.clock_s[[0, -1]] // DAY_S)
    grid = DayGrid(first_day * DAY_S, last_day - first_day + 1, line.spec.step_s)
    series = line.measured - effect, _temperature(line)
    load, temperature = np.array([hourly_means(grid.fold(line.clock_s, each)) for each in series], np.float32)
    return Building(load.ravel(), temperature.ravel(), _calendar(line.spec, grid))


def _issued_s(task: Task) -> int:
    return int(task.timeline.clock_s[task.origin])


def _days(task: Task) -> int:
    """Return how many rows the task's steps reach into."""
    last_s = task.timeline.clock_s[task.origin : task.origin + task.steps].max()
    return int(last_s + task.timeline.spec.step_s // 2 - _issued_s(task)) // DAY_S + 1


def _temperature(line: SeriesTimeline) -> Array:
    return line.fine[TEMPERATURE] if TEMPERATURE in line.spec.drivers else np.full(len(line.index), np.nan)


def _whole_days(temperature: Values) -> Values:
    """Complete a day that has some temperatures by the course of the day before, as a short horizon needs."""
    for day in np.flatnonzero(np.isnan(temperature).any(axis=1) & np.isfinite(temperature).any(axis=1)):
        before = temperature[day - 1] if day and np.isfinite(temperature[day - 1]).all() else np.zeros(HOURS)
        known = np.flatnonzero(np.isfinite(temperature[day]))
        temperature[day] = before + np.interp(np.arange(HOURS), known, (temperature[day] - before)[known])
    return temperature


def _calendar(spec: FeatureSpec, grid: DayGrid) -> Values:
    rules = (spec.place, spec.settings) if spec.follows_calendar else (Place(), ForecastSettings(days_off=()))
    return hourly_calendar(np.datetime64(grid.start_s, "s"), grid.days * HOURS, *rules)


def _typical_day(task: Task, levels: Sequence[float]) -> Array:
    spec = task.timeline.spec
    typical = np.array(spec.typical_day)[task.timeline.index[task.rows].hour]
    return np.asarray(typical[:, None] + spec.deviation * typical_scores(levels))


@cache
def _interpolation(levels: tuple[float, ...]) -> Array:
    """Return [network's level, level] for offsets from the median, also beyond the outermost level."""
    beyond = (np.abs(typical_scores(levels)) / typical_scores(LEVELS[-1:])).clip(1)
    return np.asarray(interpolation(LEVELS, levels) * beyond)
