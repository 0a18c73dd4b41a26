"""Training and validation samples, split in time and reusable across models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch

from gridcast.forecast.arguments import as_numbers, categories_of, require_columns
from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.batch import SampleBatch, encode, steps_ahead
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.trend import trend_of
from gridcast.forecast.place import Place
from gridcast.forecast.settings import ForecastSettings
from gridcast_core.days import DAY, HOUR, step_of
from gridcast_core.errors import UserError

FEWEST_DAYS = 10
FEWEST_DAYS_PRETRAINED = 3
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
    readings: pd.DataFrame
    line: SeriesTimeline
    labels: Array | None
    """What is forecast at each row of `line`, where that is not the readings."""
    validation_start: pd.Timestamp

    @property
    def trained_until(self) -> pd.Timestamp:
        return pd.DatetimeIndex(self.readings.index)[-1] + self.spec.step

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


def prepare(
    past: pd.DataFrame,
    target: str,
    settings: ForecastSettings,
    place: Place,
    known_ahead: Sequence[str] = (),
) -> SplitSamples:
    """Build samples from a regular history. Scales and sensors are settled on the training period alone."""
    settings = settings.for_target(target)
    require_columns(past, [target])
    categories = categories_of(past, [name for name in known_ahead if name in past and name != target])
    known_ahead = [*known_ahead, *(f"{name}={text}" for name in categories for text in categories[name])]
    readings = usable_history(as_numbers(past, categories, [target]), target, settings)
    split = _validation_start(readings[target], settings.validation_days)
    spec = FeatureSpec.fit(readings[readings.index < split], target, settings, place, known_ahead, categories)
    line = SeriesTimeline(spec, readings, readings.index[-1] + (settings.horizon_hours + 2) * HOUR)
    first, boundary, last = line.row(readings.index[0]), line.row(split), line.row(readings.index[-1])
    labels = None
    if settings.trend_target:
        periods = readings[target].groupby(readings.index >= split)
        labels = pd.concat([trend_of(period) for _, period in periods]).reindex(line.index).to_numpy()
    origins = _origins(line, first + min(7 * DAY // spec.step, (boundary - first) // 4), last)
    whole, nodes = encode(line, origins, spec.horizon, labels)
    scored = whole.weight.sum(dim=(1, 2)) > 0
    whole, origins = whole[scored], origins[scored.numpy()]
    count = int(origins.searchsorted(boundary))
    if count in (0, len(origins)):
        raise UserError(f"The readings of {target} are too scattered to train on. Give a fuller history.")
    before_split = torch.from_numpy(steps_ahead(line, origins[:count], spec.horizon) < boundary)
    train = replace(whole[:count], weight=whole.weight[:count] * before_split)
    samples = SplitSamples(spec, nodes, train, whole[count:], whole, readings, line, labels, split)
    return samples.only(settings.features) if settings.features else samples


def usable_history(past: pd.DataFrame, target: str, settings: ForecastSettings) -> pd.DataFrame:
    """Return the latest `history_days` up to the target's last reading, or say what is lacking."""
    require_columns(past, [target])
    past = past.where(~past.isin([np.inf, -np.inf]))
    seen = past.index[past[target].notna()]
    if len(seen) > 1:
        seen = seen[seen > seen[-1] - settings.history_days * DAY]
    days = len(seen) * (step_of(past.index) / DAY) if len(seen) > 1 else 0
    fewest_days = FEWEST_DAYS_PRETRAINED if settings.model == "chronos2" else FEWEST_DAYS
    if days < fewest_days:
        raise TooLittleHistory(
            f"Too little history: {target} has {days:.1f} days of usable readings before the issue time, "
            f"and training needs {fewest_days}. Add earlier readings, or choose a later day."
            + (
                ' With the `pretrained` extra, model = "chronos2" needs 3.'
                if days >= FEWEST_DAYS_PRETRAINED
                else ""
            )
        )
    return past.loc[seen[0] : seen[-1]]


def _validation_start(values: pd.Series, most_days: int) -> pd.Timestamp:
    """Count back over readings and not over time, so that a late gap cannot empty the validation period."""
    seen = pd.DatetimeIndex(values.dropna().index)
    return seen[-min(most_days * DAY // step_of(values.index), len(seen) // 5)]


def _origins(line: SeriesTimeline, first: int, last: int) -> Rows:
    """Return every local midnight, and random other times so that any issue time is familiar."""
    spec = line.spec
    rows = np.arange(first, last + 1)
    midnight = line.fine_table.slot[rows] == 0
    a_day = 0.5 if spec.settings.trend_target else min(24, 96 / spec.settings.horizon_hours)
    wanted = max(midnight.sum() * a_day, 0 if spec.settings.trend_target else 600)
    count = min(int(wanted), MOST_VALUES // (spec.horizon * spec.patch + 10 * (spec.context + spec.horizon)))
    others = np.random.default_rng(0).permutation(rows[~midnight])[:count]
    return np.sort(np.concatenate([rows[midnight], others]))
