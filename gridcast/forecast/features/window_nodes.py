"""The papers' inputs: a window of readings, one node for each column, about their recent mean."""

import numpy as np

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.profile_nodes import Nodes
from gridcast.forecast.features.profiles import CausalView, filled, latest_rows, trailing_mean
from gridcast.forecast.features.spec import node_name
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.trend import trend_before
from gridcast.forecast.frif import TRAILING_SAMPLES, denoised_before


class WindowNodes:
    def __init__(self, line: SeriesTimeline, view: CausalView, masked: frozenset[str]) -> None:
        self.line, self.spec, self.view, self.masked = line, line.spec, view, masked
        self.values = line.coarse[line.spec.target]
        self.cuts = view.cuts[:, -1]
        self.past = view.steps < self.cuts[:, None]
        # One step ahead, the latest reading is the better start.
        memory = 0.1 if line.spec.horizon == 1 else max(1, line.spec.context / 2)
        centre = view.latest(trailing_mean(self.values, memory)[latest_rows(self.values)])[:, -1:]
        self.trend = None
        if line.spec.settings.trend_target:
            per_hour = max(1, round(1 / line.spec.patch_hours))
            self.trend = np.array([trend_before(self.values, cut, per_hour) for cut in self.cuts])
            centre = self.trend[:, -1:]
        self.base: Array = filled(centre, float(np.mean(line.spec.typical_day))) + np.zeros(view.steps.shape)
        self.spread: Array = np.full(view.steps.shape, line.spec.deviation)

    def nodes(self) -> Nodes:
        view, spec, table = self.view, self.spec, self.line.table
        turn = 2 * np.pi * view.now(table.hour) / 24
        week = 2 * np.pi * self.line.kinds.weekday[view.day] / 7
        clock = [-np.cos(turn), np.sin(turn), np.cos(week), np.sin(week), self.line.kinds.off[view.day] - 0.5]
        own = self._shown((view.now(self.values) - self.base) / self.spread, ahead=False)
        nodes = {"recent_readings": [*own, self.base / spec.level - 1], "calendar": clock}
        for name in (*spec.drivers, *spec.sensors):
            ahead = name in spec.drivers and name not in self.masked
            nodes[node_name(name)] = self._shown(view.now(self.line.standardised(name)), ahead)
        if spec.settings.frif:
            smooth = np.array([denoised_before(self.values, cut) for cut in self.cuts])
            back = (view.steps - self.cuts[:, None]).clip(-TRAILING_SAMPLES, -1)
            nodes["frif"] = self._shown(
                (np.take_along_axis(smooth, back, 1) - self.base) / self.spread, False
            )
        if self.trend is not None:
            rises = [self.trend[:, -1:] - self.trend[:, [-hours]] for hours in (6, 24, 72, 168)]
            nodes["trend"] = [rise / self.spread for rise in rises]
        return nodes

    def _shown(self, values: Array, ahead: bool) -> list[Array]:
        """Return the values that were known at the issue time, and a flag for them."""
        shown = np.isfinite(values) & (self.past | ahead)
        return [np.where(shown, values, 0.0), shown * 1.0]
