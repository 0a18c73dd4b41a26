"""A table of readings at the two resolutions that features need: its own step, and patches."""

from functools import cached_property

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.calendar import day_kinds, event_columns
from gridcast.forecast.features.imputation import impute
from gridcast.forecast.features.profiles import DayTable, group_means
from gridcast.forecast.features.spec import FeatureSpec
from gridcast_core.days import steps_between
from gridcast_datasets.sun import clear_sky_wm2


class SeriesTimeline:
    """Covers `readings` and the time up to `end`, padded with gaps to whole patches of the clock."""

    def __init__(self, spec: FeatureSpec, readings: pd.DataFrame, end: pd.Timestamp) -> None:
        step, patch = spec.step, spec.patch
        first = readings.index[0]
        into_day = first.tz_localize(None) - first.tz_localize(None).normalize()
        start = first - step * (into_day // step % patch + spec.context * patch)
        patches = len(steps_between(start, end, step * patch)) + 1
        self.spec = spec
        self.index = steps_between(start, start + step * patch * patches, step)
        frame = readings.reindex(index=self.index, columns=[spec.target, *spec.drivers, *spec.sensors])
        self.fine: dict[str, Array] = {name: frame[name].to_numpy(float) for name in frame.columns}
        self.fine |= event_columns(self.index, step, spec.settings)
        self.measured = self.fine[spec.target]
        if spec.donors:
            self.fine[spec.target] = impute(frame[spec.target], spec.donors).to_numpy()
        self.coarse = {name: group_means(values, patch) for name, values in self.fine.items()}
        self.table = DayTable(self.index[::patch], step * patch)
        self.fine_table = DayTable(self.index, step) if patch > 1 else self.table
        self.kinds = day_kinds(self.table.first_day, self.fine_table.days, spec.place, spec.settings)

    def groups(self, table: DayTable) -> Rows:
        """Number the days so that alike ones share a profile: working and off, or all together."""
        return self.kinds.off[: table.days].astype(np.intp) * self.spec.follows_calendar

    def row(self, time: pd.Timestamp) -> int:
        return int(self.index.searchsorted(time))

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
