"""A table of readings at the two resolutions that features need: its own step, and patches."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Flags, Rows
from gridcast.forecast.features.calendar import DayKinds, day_kinds, event_columns
from gridcast.forecast.features.imputation import impute
from gridcast.forecast.features.profiles import DayTable, clock_seconds, group_means, trailing_mean
from gridcast.forecast.features.spec import FeatureSpec
from gridcast_core.days import steps_between
from gridcast_datasets.sun import clear_sky_wm2


class SeriesTimeline:
    """Covers the time from `start` to `end`, padded with gaps to whole patches of the clock."""

    def __init__(
        self, spec: FeatureSpec, tables: Sequence[pd.DataFrame], start: pd.Timestamp, end: pd.Timestamp
    ) -> None:
        """`tables` hold numbers at the spec's steps, on times that do not overlap."""
        step, patch = spec.step, spec.patch
        into_day = start.tz_localize(None) - start.tz_localize(None).normalize()
        start -= step * (into_day // step % patch + spec.context * patch)
        patches = -((start - end) // (step * patch)) + 1
        self.spec, self._start = spec, start
        self.index = steps_between(start, start + step * patch * patches, step)
        names = (spec.target, *spec.drivers, *spec.sensors)
        self.fine: dict[str, Array] = {name: np.full(len(self.index), np.nan) for name in names}
        for table in filter(len, tables):
            first = (table.index[0] - start) // step
            for name, values in zip(table.columns.tolist(), table.to_numpy().T, strict=True):
                if name in self.fine:
                    self.fine[name][first : first + len(table)] = values
        self.fine |= event_columns(self.index, step, spec.settings)
        self.measured = self.fine[spec.target]
        self.first_reading = int(np.isfinite(self.measured).argmax())
        if spec.donors:
            self.fine[spec.target] = impute(pd.Series(self.measured, self.index), spec.donors).to_numpy()

    def without_days(self, days: Flags) -> Self:
        """Return the timeline with gaps in the target on these days."""
        hidden, other = days[self.fine_table.day.clip(max=len(days) - 1)], copy(self)
        other.measured = np.where(hidden, np.nan, self.measured)
        other.fine = self.fine | {self.spec.target: np.where(hidden, np.nan, self.fine[self.spec.target])}
        vars(other).pop("coarse", None)
        return other

    @cached_property
    def coarse(self) -> dict[str, Array]:
        return {name: group_means(values, self.spec.patch) for name, values in self.fine.items()}

    @cached_property
    def clock_s(self) -> Rows:
        """Each row's start on the local clock, in seconds since 1970."""
        return clock_seconds(self.index)

    @cached_property
    def table(self) -> DayTable:
        return DayTable(self.clock_s[:: self.spec.patch], self.spec.step_s * self.spec.patch)

    @cached_property
    def fine_table(self) -> DayTable:
        return DayTable(self.clock_s, self.spec.step_s) if self.spec.patch > 1 else self.table

    @cached_property
    def kinds(self) -> DayKinds:
        return day_kinds(self.fine_table.first_day, self.fine_table.days, self.spec.place, self.spec.settings)

    def recent_level(self, origins: Sequence[int] | Rows) -> Array:
        """Return the target's mean size in the weeks before each origin. Losses are shares of it."""
        lately = trailing_mean(np.abs(self.coarse[self.spec.target]), 14 * 24 / self.spec.patch_hours)
        before = np.append(np.nan, lately)[np.asarray(origins) // self.spec.patch]
        return np.asarray(np.fmax(before, 0.3 * self.spec.level))

    def groups(self, table: DayTable) -> Rows:
        """Number the days so that alike ones share a profile: working and off, or all together."""
        return self.kinds.off[: table.days].astype(np.intp) * self.spec.follows_calendar

    def row(self, time: pd.Timestamp) -> int:
        """Return the first row that starts at `time` or later."""
        return min(max(-((self._start - time) // self.spec.step), 0), len(self.index))

    def epoch_s(self, rows: Rows) -> Rows:
        """Return the start of each of these rows, in seconds since 1970."""
        return int(self._start.timestamp()) + rows * self.spec.step_s

    def hour(self, rows: Rows) -> Rows:
        """Return the hour of the local clock in which each of these rows starts."""
        return self.clock_s[rows] // 3600 % 24

    def standardised(self, name: str) -> Array:
        mean, deviation = (self.spec.drivers | self.spec.sensors)[name]
        return (self.coarse[name] - mean) / deviation

    @cached_property
    def clear_sky(self) -> Array:
        """Cloudless irradiance for each patch in kW/m², or ones for a site without coordinates."""
        place, spec = self.spec.place, self.spec
        if place.latitude is None or place.longitude is None:
            return np.ones(len(self.table.day))
        patches = self.index[:: spec.patch]
        return clear_sky_wm2(patches, spec.step * spec.patch, place.latitude, place.longitude) / 1000
