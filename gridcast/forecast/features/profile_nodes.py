"""The default inputs: each node tells, step by step, how something departs from the usual day.

Channels in the target's unit are divided by the baseline's spread. A node's first channel is the one
by which the feature graph is drawn. The spans, in hours and days, form a ladder of scales for the models to
weigh. Saved models depend on every one of them, and on the channels' order.
"""

import numpy as np
import scipy  # its submodules load on first use

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.analogues import Analogues
from gridcast.forecast.features.baselines import (
    LAGGED_HOURS,
    USUAL_DAYS,
    SolarBaseline,
    baseline_of,
)
from gridcast.forecast.features.profiles import CausalView, filled, latest_rows, ratio, trailing_mean
from gridcast.forecast.features.spec import node_name
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.frif import denoised_before

Nodes = dict[str, list[Array]]


class ProfileNodes:
    def __init__(self, line: SeriesTimeline, view: CausalView, masked: frozenset[str]) -> None:
        self.line, self.table, self.spec, self.view = line, line.table, line.spec, view
        self.baseline = baseline_of(line, masked)
        running = self.table.running
        self.usual, self.spread = self.baseline.usual(view), self.baseline.spread(view)
        self.effects = self.baseline.effects(view)
        self.base: Array = sum(self.effects.values(), self.usual + self.baseline.jump(view))
        errors = self.baseline.values - self.baseline.expected(running)
        self.past_spread = np.where(np.isnan(errors), np.nan, self.baseline.spread(running))
        self.residual = self.past_spread * np.arcsinh(0.75 * errors / self.past_spread) / 0.75
        """The baseline's errors, with the large ones compressed by the inverse hyperbolic sine."""
        self.newest = latest_rows(self.residual)
        self.age_hours = (view.steps - filled(view.latest(self.newest * 1.0))) * self.spec.patch_hours

    def applied(self) -> dict[str, Array]:
        """Return what the baseline has added to the usual day on each node's account."""
        effects = {node_name(name): effect for name, effect in self.effects.items()}
        return {**effects, "recent_readings": self.baseline.jump(self.view) + np.zeros_like(self.usual)}

    def nodes(self) -> Nodes:
        nodes = {"recent_readings": self._recent_readings(), "recent_days": self._recent_days()}
        if isinstance(self.baseline, SolarBaseline):
            nodes["sun"] = self._sun(self.baseline)
        else:
            nodes["usual_day"] = self._usual_day()
            nodes["similar_days"] = self._similar_days()
        nodes["calendar"] = self._calendar()
        nodes |= {node_name(name): self._driver(name) for name in self.spec.drivers}
        nodes |= {node_name(name): self._sensor(name) for name in self.spec.sensors}
        if self.spec.settings.frif:
            nodes["frif"] = self._denoised()
        return nodes

    def _fading(self, hours: float) -> Array:
        return np.exp(-self.age_hours / hours)

    def _lately(self, series: Array, hours: float) -> Array:
        return self.view.latest(trailing_mean(series, self.baseline.hours(hours), shrink=0.02))

    def _offset(self, hours: float) -> Array:
        """The recent error: in kW for a load, and as a share of the daylight for PV."""
        if self.spec.solar:
            return ratio(self._lately(self.residual, hours), self._lately(self.past_spread, hours))
        return self._lately(self.residual, hours) / self.spread

    def _recent_readings(self) -> list[Array]:
        last, hours = self._offset(0.2 * self.spec.patch_hours), self._offset(2)
        size = np.abs(self.residual)
        unrest = [ratio(self._lately(size, span), self._lately(self.past_spread, span)) for span in (12, 72)]
        return [
            self._offset(12),
            last * self._fading(2),
            last * self._fading(8),
            hours * self._fading(8),
            hours * self._fading(36),
            self._offset(36),
            self._offset(120),
            *(np.log(share + 0.3) for share in unrest),
            2 * self._fading(12) - 1,
        ]

    def _recent_days(self) -> list[Array]:
        table, residual, groups = self.table, self.residual, self.baseline.groups
        profiles = [
            table.mean(residual, 3, groups),
            table.mean(residual, 0.4, groups),
            table.quantile(residual, 0.5, 5, groups),
            table.mean(residual, 0.3),
            table.mean(residual, 2),
            table.mean(residual, 14, groups),
            table.mean(np.abs(residual), 5, groups),
        ]
        if self.spec.follows_calendar:
            weekdays = self._weekdays()
            profiles += [table.mean(residual, 42, weekdays), table.quantile(residual, 0.5, 5, weekdays)]
            profiles += [table.mean(residual, 5, weekdays)]
        return [profile.at(self.view) / self.spread for profile in profiles]

    def _weekdays(self) -> Rows:
        """Group days by weekday, with holidays apart so that they neither spoil nor borrow its pattern."""
        kinds = self.line.kinds
        return np.where(kinds.holiday, 7, kinds.weekday)[: self.table.days]

    def _usual_day(self) -> list[Array]:
        table, values, groups, view = self.table, self.baseline.values, self.baseline.groups, self.view
        others = table.quantiles(values, (0.5, 0.12, 0.88), 10, groups)
        others += [table.quantile(values, 0.5, 3, groups), table.mean(values, 2.5, groups)]
        others += [table.mean(values, 21, groups), table.quantile(values, 0.5, 3, self._weekdays())]
        level = view.latest(trailing_mean(values, self.baseline.hours(24 * USUAL_DAYS)))
        return [
            (self.usual - level) / self.spec.deviation,
            *((profile.at(view) - self.usual) / self.spread for profile in others),
            np.log(self.spread / filled(self._lately(self.past_spread, 72)).clip(0.01 * self.spec.level)),
            (self.base - self.usual) / self.spread,
        ]

    def _similar_days(self) -> list[Array]:
        """The analogue method (Lorenz, 1969), with several ways to move earlier days to today's level."""
        values, hours = self.baseline.values, self.baseline.hours
        days = Analogues(self.table, self.view, values, self.baseline.groups)
        last, patch = values[self.newest], self.spec.patch
        closing = filled(self.line.fine[self.spec.target][patch - 1 :: patch], last)
        length = round(hours(24))
        lowest = scipy.ndimage.minimum_filter1d(filled(last, np.inf), length, origin=(length - 1) // 2)
        lowest = np.where(np.isfinite(lowest), lowest, np.nan)
        now, today, floor = (days.gap(start) for start in (last, trailing_mean(values, hours(8)), lowest))
        carried, scatter = days.shifted(now)
        unlike = filled(np.abs(now) + 2 * np.abs(today), np.inf) / self.spread
        closest = days.mean(days.outcomes, 1 / (0.5 + unlike) ** 2)

        def against_base(forecast: Array) -> Array:
            return (forecast - self.base) / self.spread

        return [
            against_base(days.regressed(now)),
            against_base(days.regressed(today)),
            against_base(closest),
            against_base(days.shifted(floor)[0]),
            against_base(days.shifted(days.gap(closing))[0]) * self._fading(3),
            against_base(carried) * self._fading(12),
            against_base(carried) / (1 + (scatter / self.spread) ** 2),
            against_base(self.view.latest(closing)) * self._fading(2),
            np.log(scatter / self.spread + 0.1),
            3 * self._fading(2),
        ]

    def _sun(self, baseline: SolarBaseline) -> list[Array]:
        view, envelope = self.view, baseline.envelope(self.view)
        by_sky = self.table.quantiles(baseline.values / baseline.sky, (0.15, 0.5, 0.8), 14)
        unit = 5 * self.spread if baseline.lit else self.spread
        channels = [
            (envelope - self.base) / unit,
            (self.usual - self.base) / unit,
            self.base / unit,
            *((profile.at(view) * view.now(baseline.sky) - self.base) / unit for profile in by_sky),
            ratio(view.now(baseline.sky), view.latest(trailing_mean(baseline.sky, baseline.hours(72)))) - 1,
        ]
        if baseline.lit:
            clearness = baseline.ahead("ghi_wm2", baseline.clearness, view)
            before = baseline.ahead("ghi_wm2", np.append(0.0, baseline.clearness[:-1]), view)
            channels += [3 * (clearness - 0.6), 3 * (clearness - before), 2 * view.now(baseline.sky)]
        return channels

    def _calendar(self) -> list[Array]:
        kinds, day = self.line.kinds, self.view.day
        turn = 2 * np.pi * self.view.now(self.table.hour) / 24
        channels = [-np.cos(turn), np.sin(turn), np.cos(2 * turn), np.sin(2 * turn)]
        if self.spec.follows_calendar:
            switch = (self.baseline.other_kind(self.view) - self.usual) / self.spread
            channels += [flags[day] - 0.5 for flags in (kinds.off, kinds.after_off, kinds.before_off)]
            channels += [
                switch * kinds.holiday[day],
                switch * (kinds.bridge | kinds.year_end)[day],
                switch / 4,
            ]
        return channels

    def _driver(self, name: str) -> list[Array]:
        baseline, view = self.baseline, self.view
        now = self.line.standardised(name)
        lagged = trailing_mean(now, baseline.hours(LAGGED_HOURS))
        usual, usual_lagged = (self.table.mean(term, USUAL_DAYS, baseline.groups) for term in (now, lagged))
        value, lagged_value = baseline.ahead(name, now, view), baseline.ahead(name, lagged, view)
        departure = now - usual.at(self.table.running)
        return [
            2 * (value - usual.at(view)),
            2 * (lagged_value - usual_lagged.at(view)),
            filled(value, usual.at(view)),
            filled(lagged_value, usual_lagged.at(view)),
            2 * (value - self.table.mean(now, 0.3).at(view)),
            2 * self._lately(departure, 12),
            2 * self._lately(departure, 72),
            self.effects.get(name, np.zeros(1)) / self.spread / (5 if self.spec.solar else 1),
        ]

    def _sensor(self, name: str) -> list[Array]:
        now = self.line.standardised(name)
        usual = self.table.mean(now, USUAL_DAYS, self.baseline.groups).at(self.table.running)
        departure = np.tanh(now - usual)  # a sensor can change its ways, as a new battery's power does
        return [
            self._lately(departure, 12),
            self._lately(departure, 0.2 * self.spec.patch_hours) * self._fading(4),
            self.table.mean(departure, 0.5).at(self.view),
        ]

    def _denoised(self) -> list[Array]:
        scaled = self.residual / self.past_spread
        cuts = self.view.cuts[:, -1]
        smooth = np.array([denoised_before(scaled, cut)[-6:] for cut in cuts])
        last = smooth[:, -1:]
        slope = last - smooth[:, -2:-1]
        return [
            last * self._fading(8),
            last * self._fading(2),
            slope * self._fading(2),
            smooth.mean(1)[:, None],
        ]
