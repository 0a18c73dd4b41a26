"""A table of readings at the two resolutions that features need: its own step, and patches."""

from functools import cached_property

import numpy as np
import pandas as pd

from gridcast.forecast.calendar import Array, Rows, clear_sky_wm2, day_kinds, event_columns
from gridcast.forecast.design import Design
from gridcast.forecast.imputation import impute
from gridcast.forecast.profiles import DayTable, group_means
from gridcast_core.days import steps_between


class Timeline:
    """Covers `readings` and the time up to `end`, padded with gaps to whole patches of the clock."""

    def __init__(self, design: Design, readings: pd.DataFrame, end: pd.Timestamp) -> None:
        step, patch = design.step, design.patch
        first = readings.index[0]
        into_day = first.tz_localize(None) - first.tz_localize(None).normalize()
        start = first - step * (into_day // step % patch + design.context * patch)
        patches = len(steps_between(start, end, step * patch)) + 1
        self.design = design
        self.index = steps_between(start, start + step * patch * patches, step)
        frame = readings.reindex(index=self.index, columns=[design.target, *design.drivers, *design.sensors])
        self.fine: dict[str, Array] = {name: frame[name].to_numpy(float) for name in frame.columns}
        self.fine |= event_columns(self.index, step, design.settings)
        self.measured = self.fine[design.target]
        if design.donors:
            self.fine[design.target] = impute(frame[design.target], design.donors).to_numpy()
        self.coarse = {name: group_means(values, patch) for name, values in self.fine.items()}
        self.table = DayTable(self.index[::patch], step * patch)
        self.fine_table = DayTable(self.index, step) if patch > 1 else self.table
        self.kinds = day_kinds(self.table.first_day, self.fine_table.days, design.place, design.settings)

    def groups(self, table: DayTable) -> Rows:
        """Number the days so that alike ones share a profile: working and off, or all together."""
        return self.kinds.off[: table.days].astype(np.intp) * self.design.follows_calendar

    def row(self, time: pd.Timestamp) -> int:
        return int(self.index.searchsorted(time))

    def standardised(self, name: str) -> Array:
        mean, deviation = (self.design.drivers | self.design.sensors)[name]
        return (self.coarse[name] - mean) / deviation

    @cached_property
    def clear_sky(self) -> Array:
        """Cloudless irradiance for each patch in kW/m², or ones for a site without coordinates."""
        place, design = self.design.place, self.design
        if place.latitude is None or place.longitude is None:
            return np.ones(len(self.table.day))
        patches = self.index[:: design.patch]
        return clear_sky_wm2(patches, design.step * design.patch, place.latitude, place.longitude) / 1000
