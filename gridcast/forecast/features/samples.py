"""Training and validation samples, split in time and reusable across models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch

from gridcast.forecast.arguments import as_numbers, categories_of, require_columns
from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.batch import CHANNELS, SampleBatch, encode, steps_ahead
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.trend import trend_of
from gridcast.forecast.features.unusual import corrected, idle_days
from gridcast.forecast.place import Place
from gridcast.forecast.settings import ForecastSettings
from gridcast_core.days import DAY, HOUR, step_of
from gridcast_core.errors import UserError

MEMORY_DAYS = 365
"""The half-life of a sample's chance to be drawn."""
MOST_VALUES = 2_000_000
"""Issue times are thinned so that fine steps and long windows cost a bounded amount of memory."""


class TooLittleHistory(UserError):
    """A target has too few readings to train on."""


@dataclass(frozen=True)
class SplitSamples:
    spec: FeatureSpec
    nodes: tuple[str, ...]
    train: SampleBatch
    """No target in it lies in the validation period."""
    validation: SampleBatch
    whole: SampleBatch
    """Both periods, for the last stretch of training."""

    def only(self, names: Sequence[str]) -> Self:
        """Keep these nodes, in their present order."""
        for name in set(names) - set(self.nodes):
            raise UserError(
                f"forecast.features names '{name}', which is not an input for {self.spec.target}. "
                f"Choose from: {', '.join(self.nodes)}. Or give each target its own list, in "
                "[forecast.targets.COLUMN]."
            )
        kept = [number for number, name in enumerate(self.nodes) if name in names]
        train, validation, whole = (
            replace(batch, inputs=batch.inputs[:, :, kept])
            for batch in (self.train, self.validation, self.whole)
        )
        nodes = tuple(self.nodes[number] for number in kept)
        return replace(self, nodes=nodes, train=train, validation=validation, whole=whole)


class TrainingData:
    """A regular history, split in time. Scales and sensors are fitted on the training period alone.

    `readings` is all of it. `line` has gaps in place of idle days, unless too little would be left.
    """

    def __init__(
        self,
        past: pd.DataFrame,
        target: str,
        settings: ForecastSettings,
        place: Place,
        known_ahead: Sequence[str] = (),
        fewest_days: int = 10,
    ) -> None:
        require_columns(past, [target])
        categories = categories_of(past, [name for name in known_ahead if name in past and name != target])
        known_ahead = [*known_ahead, *(f"{name}={text}" for name in categories for text in categories[name])]
        table = as_numbers(past, categories, [target])
        self.readings = usable_history(corrected(table, target), target, settings, fewest_days)
        self.trained_until: pd.Timestamp = self.readings.index[-1] + step_of(self.readings.index)
        end = self.readings.index[-1] + (settings.horizon_hours + 2) * HOUR

        def split(readings: pd.DataFrame) -> None:
            self.validation_start = _validation_start(readings[target], settings.validation_days)
            training = readings[readings.index < self.validation_start]
            self.spec = FeatureSpec.fit(training, target, settings, place, known_ahead, categories)
            self.line = SeriesTimeline(self.spec, [readings], readings.index[0], end)

        split(self.readings)
        ordinary = self._without_idle_days()
        if (
            fewest_days * DAY
            <= ordinary.count() * self.spec.step
            < self.readings[target].count() * self.spec.step
        ):
            split(self.readings.assign(**{target: ordinary}))
        self.labels: Array = self.line.measured
        """What is forecast at each row of `line`."""
        if settings.trend_target:
            trends = [
                trend_of(period)
                for _, period in self.readings[target].groupby(self.readings.index >= self.validation_start)
            ]
            self.labels = pd.concat(trends).reindex(self.line.index).to_numpy()

    @cached_property
    def samples(self) -> SplitSamples:
        """The feature graph's nodes at each issue time. Only the models that read them pay for them."""
        line, spec, origins = self.line, self.spec, self._origins
        whole, nodes = encode(line, origins, spec.horizon, self.labels)
        scored = whole.weight.sum(dim=(1, 2)) > 0
        whole, origins = whole[scored], origins[scored.numpy()]
        boundary = line.row(self.validation_start)
        count = int(origins.searchsorted(boundary))
        if count in (0, len(origins)):
            raise UserError(
                f"The readings of {spec.target} are too scattered to train on. Give a fuller history."
            )
        before_split = torch.from_numpy(steps_ahead(line, origins[:count], spec.horizon) < boundary)
        train = replace(whole[:count], weight=whole.weight[:count] * before_split)
        samples = SplitSamples(spec, nodes, train, whole[count:], whole)
        return samples.only(spec.settings.features) if spec.settings.features else samples

    def validation_tasks(self) -> list[Task]:
        """Return forecasts of up to a day, from the issue times in the validation period."""
        patch, origins = self.spec.patch, self._origins
        held_out = origins[origins >= self.line.row(self.validation_start)]
        return [Task(self.line, row, self.spec.day_ahead * patch - row % patch) for row in held_out]

    def _without_idle_days(self) -> pd.Series:
        line, days = self.line, idle_days(self.line, self.line.row(self.trained_until))
        return pd.Series(line.without_days(days.past | days.closed).measured, line.index)

    @cached_property
    def _origins(self) -> Rows:
        """Every local midnight after a run-in, and random other times so that any issue time is familiar."""
        spec, boundary = self.spec, self.line.row(self.validation_start)
        first, last = np.flatnonzero(np.isfinite(self.line.measured))[[0, -1]]
        rows = np.arange(first + min(7 * DAY // spec.step, (boundary - first) // 4), last + 1)
        midnight = self.line.fine_table.slot[rows] == 0
        a_day, fewest = (0.5, 0) if spec.settings.trend_target else (96 / spec.settings.horizon_hours, 600)
        wanted = int(max(midnight.sum() * min(24, a_day), fewest))
        values_each = spec.horizon * spec.patch + CHANNELS * (spec.context + spec.horizon)
        others = np.random.default_rng(0).permutation(rows[~midnight])[
            : min(wanted, MOST_VALUES // values_each)
        ]
        return np.sort(np.concatenate([rows[midnight], others]))


def usable_history(
    past: pd.DataFrame, target: str, settings: ForecastSettings, fewest_days: int = 10
) -> pd.DataFrame:
    """Return the latest `history_days` up to the target's last reading, or say what is lacking."""
    require_columns(past, [target])
    past = past.where(~past.isin([np.inf, -np.inf]))
    seen = past.index[past[target].notna()]
    if len(seen) > 1:
        seen = seen[seen > seen[-1] - settings.history_days * DAY]
    days = len(seen) * (step_of(past.index) / DAY) if len(seen) > 1 else 0
    if days < fewest_days - 0.05:  # a day is an hour short when the clocks go forward
        raise TooLittleHistory(
            f"Too little history: {target} has {days:.1f} days of usable readings before the issue time, "
            f"and training needs {fewest_days}. Add earlier readings, or choose a later day."
            + ' With model = "rbagcn_pretrained", 3 days are enough.'
            * (days >= 3)
        )
    return past.loc[seen[0] : seen[-1]]


def _validation_start(values: pd.Series, most_days: int) -> pd.Timestamp:
    """Count back over readings and not over time, so that a late gap cannot empty the validation period."""
    seen = pd.DatetimeIndex(values.dropna().index)
    return seen[-min(most_days * DAY // step_of(values.index), len(seen) // 5)]
