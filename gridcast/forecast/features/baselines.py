"""The usual day, adjusted for the weather: what the learnt models start from and correct.

The half-lives and weights here were chosen on the development cases of benchmarks/forecast_accuracy.py.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.profiles import CausalView, Profile, decayed, filled, ratio, trailing_mean
from gridcast.forecast.features.timeline import SeriesTimeline

USUAL_DAYS = 8
"""The half-life of the usual day."""
JUMP_HOURS = 36
"""How long a new level must hold to be believed."""
SENSITIVITY_DAYS = 21
"""The half-life of the regression on the weather."""
LAGGED_HOURS = 8
"""The half-life with which a building's mass remembers the weather."""


class Baseline(ABC):
    """`masked` names known-ahead columns to treat as missing from the issue time on."""

    def __init__(self, line: SeriesTimeline, masked: frozenset[str]) -> None:
        self.line, self.table, self.spec, self.masked = line, line.table, line.spec, masked
        self.values = line.coarse[line.spec.target]
        self.groups = line.groups(line.table)
        self._own_kind = self.table.mean(self.values, USUAL_DAYS, self.groups)
        self._any_kind = self.table.mean(self.values, USUAL_DAYS)
        self._typical = np.array(line.spec.typical_day)[self.table.hour.astype(int)]

    def usual(self, view: CausalView) -> Array:
        return filled(self._own_kind.at(view), filled(self._any_kind.at(view), view.now(self._typical)))

    def other_kind(self, view: CausalView) -> Array:
        """The usual day off on a working day, and the reverse."""
        return self._own_kind.at(view, self.groups.max() - self.groups)

    def ahead(self, name: str, series: Array, view: CausalView) -> Array:
        """Read a series made from a known-ahead column, as a gap wherever that column is missing."""
        hidden = np.isnan(view.now(self.line.coarse[name]))
        if name in self.masked and view is not self.table.running:
            hidden = hidden | (view.steps >= view.cuts)
        return np.where(hidden, np.nan, view.now(series))

    def hours(self, count: float) -> float:
        return count / self.spec.patch_hours

    @abstractmethod
    def spread(self, view: CausalView) -> Array:
        """The size of a usual error at this time of day. Inputs and outputs are in this unit."""

    @abstractmethod
    def effects(self, view: CausalView) -> dict[str, Array]:
        """What each known-ahead column adds to the usual day."""

    def jump(self, view: CausalView) -> Array:
        """A change of level too large to be noise, which the usual day has yet to follow."""
        return np.zeros(view.cuts.shape)

    def expected(self, view: CausalView) -> Array:
        return sum(self.effects(view).values(), self.usual(view) + self.jump(view))


class LoadBaseline(Baseline):
    """Weather acts through a ridge regression on the last few weeks, so its sign follows the season."""

    def __init__(self, line: SeriesTimeline, masked: frozenset[str]) -> None:
        super().__init__(line, masked)
        table, running = self.table, self.table.running
        # One wild day must not bend the usual one for weeks.
        rough = self.usual(running)
        reach = 2 * filled(
            running.latest(trailing_mean(np.abs(self.values - rough), self.hours(14 * 24))), np.inf
        )
        self._own_kind = table.mean(self.values.clip(rough - reach, rough + reach), USUAL_DAYS, self.groups)
        self._residual = residual = self.values - self.usual(running)
        self._slot_error = table.mean(np.abs(residual), 21, self.groups)
        self._error = trailing_mean(np.abs(residual), self.hours(14 * 24))

    @cached_property
    def _terms(self) -> dict[str, list[tuple[Array, Profile]]]:
        """Each known-ahead column, as it is and lagged, each with its usual day."""
        terms = {}
        for name in self.spec.drivers:
            now = self.line.standardised(name)
            both = now, trailing_mean(now, self.hours(LAGGED_HOURS))
            terms[name] = [(term, self.table.mean(term, USUAL_DAYS, self.groups)) for term in both]
        return terms

    def jump(self, view: CausalView) -> Array:
        return filled(view.latest(self._jump))

    def spread(self, view: CausalView) -> Array:
        floor = 0.01 * self.spec.level
        overall = filled(view.latest(self._error), 0.5 * self.spec.deviation)
        return np.asarray(0.75 * filled(self._slot_error.at(view), overall) + 0.25 * overall + floor)

    def effects(self, view: CausalView) -> dict[str, Array]:
        spread, effects = self.spread(view), {}
        for number, name in enumerate(self._terms):
            sensitivity = self._sensitivity[self.table.day[view.cuts], 2 * number : 2 * number + 2]
            effects[name] = spread * (self._departures(name, view) * sensitivity).sum(axis=-1)
        return effects

    @cached_property
    def _jump(self) -> Array:
        """The latest hours' median error, shrunk by the non-negative garrote at 2.5 times the usual noise."""
        errors = pd.Series(self._residual - sum(self.effects(self.table.running).values()))
        span = round(self.hours(JUMP_HOURS))
        offset = errors.rolling(span, min_periods=span // 2).median().ffill().to_numpy()
        noise = errors.abs().rolling(round(self.hours(28 * 24)), min_periods=span).quantile(0.4).ffill()
        return filled(offset * (1 - ratio(2.5 * noise.to_numpy(), np.abs(offset)) ** 2).clip(0))

    def _departures(self, name: str, view: CausalView) -> Array:
        terms = [self.ahead(name, term, view) - usual.at(view) for term, usual in self._terms[name]]
        return filled(np.stack(terms, axis=-1))

    @cached_property
    def _sensitivity(self) -> Array:
        """[day, term]: exponentially weighted ridge coefficients, fitted on the days before each day."""
        running = self.table.running
        inputs = np.concatenate([self._departures(name, running) for name in self._terms], axis=-1)
        outcome = self._residual / self.spread(running)
        # Changes from one day to the next keep a lasting jump from being put down to the weather.
        x, y = (np.diff(self.table.fold(each), axis=0, prepend=np.nan) for each in (inputs, outcome[:, None]))
        trust = filled(1 / np.sqrt(1 + (y / 3) ** 2))  # Cauchy weights, once squared
        x, y = filled(x) * trust, y * trust
        transposed = x.transpose(0, 2, 1) / self.table.slots
        gram = decayed(transposed @ x, SENSITIVITY_DAYS)
        moment = decayed(transposed @ filled(y), SENSITIVITY_DAYS)
        fitted = np.linalg.solve(gram + 0.02 * np.eye(x.shape[-1]), moment)[..., 0]
        return np.concatenate([np.zeros_like(fitted[:1]), fitted])


class SolarBaseline(Baseline):
    """Recent days are rescaled to today's clear sky, and irradiance acts through each hour's recent yield."""

    def __init__(self, line: SeriesTimeline, masked: frozenset[str]) -> None:
        super().__init__(line, masked)
        table = self.table
        self.sky = line.clear_sky + 0.03
        self._usual_sky = table.mean(np.where(np.isnan(self.values), np.nan, self.sky), USUAL_DAYS)
        self._brightest = table.quantile(self.values / self.sky, 0.93, 21)
        self._level = trailing_mean(np.abs(self.values), self.hours(14 * 24))
        self.lit = "ghi_wm2" in self.spec.drivers
        if self.lit:
            total = line.coarse["ghi_wm2"].clip(0) / 1000
            self.clearness = (total / self.sky).clip(0, 1.3)
            direct = total * ((self.clearness - 0.35) / 0.65).clip(0, 1)
            self._light = total, direct
            seen = np.where(np.isnan(self.values + total), np.nan, 1.0)
            products = total**2, total * direct, direct**2, total * self.values, direct * self.values
            self._moments = [table.mean(product * seen, USUAL_DAYS) for product in products]

    def usual(self, view: CausalView) -> Array:
        season = filled(ratio(view.now(self.sky), self._usual_sky.at(view)), 1.0)
        return np.asarray(super().usual(view) * season.clip(0, 2))

    def envelope(self, view: CausalView) -> Array:
        """The output of a cloudless day."""
        return np.asarray(np.fmax(self._brightest.at(view) * view.now(self.sky), self.usual(view)).clip(0))

    def spread(self, view: CausalView) -> Array:
        floor = 0.02 * filled(view.latest(self._level)) + 0.002 * self.spec.level
        return np.asarray((0.07 if self.lit else 0.2) * (self.envelope(view) + 2 * floor))

    def effects(self, view: CausalView) -> dict[str, Array]:
        if not self.lit:
            return {}
        # A tilted array takes direct light differently from diffuse, so each slot has a yield for both.
        # These are the normal equations of that ridge regression: t is total light, d direct and y output.
        tt, td, dd, ty, dy = (moment.at(view) for moment in self._moments)
        tt, dd = tt + 1e-6, dd + 0.02 * tt + 1e-6
        total_yield, direct_yield, determinant = dd * ty - td * dy, tt * dy - td * ty, tt * dd - td * td
        total, direct = (self.ahead("ghi_wm2", light, view) for light in self._light)
        estimate = (total * total_yield + direct * direct_yield) / determinant
        return {"ghi_wm2": filled(estimate.clip(0, 2 * self.envelope(view)) - self.usual(view))}


def baseline_of(line: SeriesTimeline, masked: frozenset[str]) -> Baseline:
    return (SolarBaseline if line.spec.solar else LoadBaseline)(line, masked)
