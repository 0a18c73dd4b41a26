"""What a model reads, fitted on its training data and saved with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Self

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat

from gridcast.forecast.arguments import Categories
from gridcast.forecast.features.calendar import event_columns
from gridcast.forecast.features.imputation import Donors, find_donors
from gridcast.forecast.features.profiles import DayTable, clock_seconds, filled
from gridcast.forecast.place import Place
from gridcast.forecast.settings import ForecastSettings
from gridcast_core.days import DAY, HOUR, step_of
from gridcast_core.names import GENERATION

SOLAR = ("pv_kw", "ghi_wm2")
WEATHER_DRIVEN = (*SOLAR, "wind_kw", "temp_c")
WEATHER = ("temp_c", "ghi_wm2", "wind_speed_ms")
OWN_NODES = (
    "recent_readings",
    "recent_days",
    "usual_day",
    "similar_days",
    "sun",
    "calendar",
    "frif",
    "trend",
)
LOOK_BACK = 112 * DAY
"""How much of the past a forecast reads."""
Positive = Annotated[FiniteFloat, Field(gt=0)]


@dataclass(frozen=True)
class FeatureSpec:
    target: str
    step_s: Annotated[int, Field(ge=60, le=3600)]
    place: Place
    settings: ForecastSettings
    offered: dict[str, bool]
    """The history's other columns, and whether each was known ahead."""
    drivers: dict[str, tuple[FiniteFloat, Positive]]
    """The mean and standard deviation of each known-ahead input (a future covariate)."""
    sensors: dict[str, tuple[FiniteFloat, Positive]]
    """The same for each past-only input (a past covariate)."""
    level: Positive
    """The target's mean size."""
    deviation: Positive
    lowest: FiniteFloat
    """No forecast is lower: zero, unless the target is often negative."""
    typical_day: Annotated[list[FiniteFloat], Field(min_length=24, max_length=24)]
    """The mean for each hour of the clock, for when the meter has long been silent."""
    donors: Donors | None
    categories: Categories = field(default_factory=dict)
    """The values of each known-ahead column that holds categories. Each value is an input of its own."""

    @classmethod
    def fit(
        cls,
        training: pd.DataFrame,
        target: str,
        settings: ForecastSettings,
        place: Place,
        known_ahead: Sequence[str],
        categories: Categories | None = None,
    ) -> Self:
        index, values = pd.DatetimeIndex(training.index), training[target]
        step = step_of(index)
        events = event_columns(index, step, settings)
        offered = offered_columns(training, target, known_ahead)
        others = {name: training[name] for name in offered} | {
            name: pd.Series(flags, index) for name, flags in events.items()
        }
        moments = {
            name: (float(column.mean()), deviation)
            for name, column in others.items()
            if column.count() >= 48 * HOUR / step and (deviation := float(column.std())) > 1e-9
        }
        drivers = [name for name in moments if name in known_ahead or name in events]
        past_only = [name for name in moments if name not in drivers]
        sensors = _best_sensors(values, training[past_only], settings) if past_only else []
        is_read = values.notna().to_numpy()
        readings, hours = values.to_numpy(float)[is_read], index.hour.to_numpy()[is_read]
        sums, counts = np.bincount(hours, readings, 24), np.bincount(hours, minlength=24)
        level = max(float(np.abs(readings).mean()), 1e-6)
        return cls(
            target=target,
            step_s=int(step.total_seconds()),
            place=place,
            settings=settings,
            offered=offered,
            drivers={name: moments[name] for name in drivers},
            sensors={name: moments[name] for name in sensors},
            level=level,
            deviation=max(float(readings.std(ddof=1)), 0.01 * level),
            lowest=0.0 if target in SOLAR else min(0.0, 2 * float(np.quantile(readings, 0.01))),
            typical_day=np.where(counts, sums / counts.clip(1), readings.mean()).tolist(),
            donors=find_donors(values, settings.seed) if settings.impute else None,
            categories=categories or {},
        )

    @property
    def declared(self) -> dict[str, str]:
        """For each input that was declared known ahead, the column of the user's table that it comes from."""
        one_hot = {f"{name}={text}": name for name, texts in self.categories.items() for text in texts}
        return {name: one_hot.get(name, name) for name, ahead in self.offered.items() if ahead}

    @cached_property
    def step(self) -> pd.Timedelta:
        return pd.Timedelta(seconds=self.step_s)

    @property
    def solar(self) -> bool:
        return self.target in SOLAR

    @property
    def follows_calendar(self) -> bool:
        return self.target not in WEATHER_DRIVEN

    @property
    def has_rich_weather(self) -> bool:
        """Whether generation comes with more of a weather model's fields than the usual three."""
        return self.target in GENERATION and len(self.declared.keys() - set(WEATHER)) >= 2

    @property
    def raw_inputs(self) -> bool:
        """Whether models read a window of readings, and not departures from the usual day."""
        return self.settings.inputs == "window" or self.settings.trend_target

    @property
    def patch(self) -> int:
        """How many of the data's steps make one step of a network."""
        minutes = self.settings.patch_minutes or (60 if self.settings.horizon_hours > 6 else 0)
        return max(1, 60 * minutes // self.step_s)

    @property
    def patch_hours(self) -> float:
        return self.patch * self.step_s / 3600

    @property
    def horizon(self) -> int:
        """The patches ahead that are trained."""
        return self.patches(self.settings.horizon_hours)

    @property
    def day_ahead(self) -> int:
        """The patches on which a model is judged: a day's, or the horizon's if that is shorter."""
        return min(self.horizon, self.patches(24))

    @property
    def context(self) -> int:
        """The patches before the issue time that a network steps through."""
        settings = self.settings
        usual = 24 if settings.inputs == "window" or settings.model == "hedam" else 0
        return self.patches(usual if settings.window_hours is None else settings.window_hours)

    def patches(self, hours: float) -> int:
        return int(np.ceil(hours / self.patch_hours - 1e-3))

    def daily_means(self, readings: pd.DataFrame) -> pd.DataFrame:
        """Return the mean of each input but the target on each UTC day, or NaN where the day has a gap."""
        inputs = readings.filter(items=[*self.drivers, *self.sensors]).tz_convert("UTC").resample("D")
        return inputs.mean().where(inputs.count() >= DAY // self.step)


def node_name(column: str) -> str:
    return f"{column}_column" if column in OWN_NODES else column


def offered_columns(history: pd.DataFrame, target: str, known_ahead: Sequence[str]) -> dict[str, bool]:
    """Return the columns that could be inputs, and whether each is known ahead.

    Prices drift too much to be inputs, unless they are declared.
    """
    return {
        name: name in known_ahead
        for name in history.select_dtypes("number").columns
        if name != target and (name in known_ahead or not ("price" in name or name.endswith("_per_kwh")))
    }


def _best_sensors(target: pd.Series, sensors: pd.DataFrame, settings: ForecastSettings) -> list[str]:
    """Rank sensors by the partial correlation of their departures yesterday with the target's today."""
    if settings.features is not None:
        return [name for name in sensors.columns if node_name(name) in settings.features]
    if sensors.shape[1] <= settings.max_sensors:
        return list(sensors.columns)
    table = DayTable(clock_seconds(target.index), step_of(target.index).seconds)

    def departures(column: pd.Series) -> np.ndarray:
        values = column.to_numpy(float)
        return filled(table.fold(values - table.mean(values, 10).at(table.running)))

    own = departures(target)
    today, yesterday = own[1:].ravel(), own[:-1].ravel()
    unexplained = today - yesterday * (today @ yesterday) / (yesterday @ yesterday + 1e-12)
    earlier = {name: departures(sensors[name])[:-1].ravel() for name in sensors.columns}
    worth = {
        name: abs(values @ unexplained) / (np.linalg.norm(values) + 1e-12) for name, values in earlier.items()
    }
    return sorted(worth, key=lambda name: -worth[name])[: settings.max_sensors]
