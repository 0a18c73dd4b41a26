"""The pretrained graph network, as it is or adapted to the site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import torch

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.models.base import BandPrior, Member, State, under
from gridcast.forecast.models.covariates import CovariateEffects
from gridcast.forecast.models.passes import Pass, as_building, sharing_a_window
from gridcast.forecast.pretraining.adaptation import adapted
from gridcast.forecast.pretraining.days import WINDOW_DAYS, YEAR_DAYS, Batch
from gridcast.forecast.pretraining.features import encode
from gridcast.forecast.pretraining.network import Architecture, DayGraphNetwork
from gridcast.forecast.pretraining.weights import load_network, network_from
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.threads import one_thread
from gridcast_core.days import DAY

BATCH_WINDOWS = 4


@dataclass
class Pretrained(Member):
    """`rbagcn_pretrained`: it reads the load, the calendar and the temperature, and learns nothing."""

    network: DayGraphNetwork
    effects: CovariateEffects

    fewest_days = 3
    band_prior = BandPrior(days=10, scale=1.03)
    look_back = (WINDOW_DAYS + YEAR_DAYS) * DAY

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        return cls(settings, load_network(settings.weights), CovariateEffects({}))

    def predict(self, tasks: Sequence[Task], levels: Sequence[float]) -> list[Array]:
        return forecast_tasks(self.network, tasks, {task.timeline: self.effects for task in tasks}, levels)

    def state(self) -> State:
        shape = bytearray(self.network.architecture.model_dump_json().encode())
        return {
            "architecture": torch.frombuffer(shape, dtype=torch.uint8),
            **{f"network/{name}": tensor for name, tensor in self.network.state_dict().items()},
            **{f"effects/{name}": torch.tensor(slopes) for name, slopes in self.effects.slopes.items()},
        }

    @classmethod
    def restore(
        cls, spec: FeatureSpec, nodes: tuple[str, ...], settings: ModelSettings, state: State
    ) -> Self:
        architecture = Architecture.model_validate_json(state["architecture"].numpy().tobytes())
        effects = CovariateEffects({name: slopes.numpy() for name, slopes in under(state, "effects").items()})
        return cls(settings, network_from(architecture, under(state, "network")), effects)


class Adapted(Pretrained):
    """`rbagcn_adapted`: it also learns the site's known-ahead columns, and is fine-tuned on its history."""

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        effects = CovariateEffects.fit(data.line, data.line.row(data.validation_start))
        return cls(settings, load_network(settings.weights), effects)

    def fine_tune(self, data: TrainingData) -> None:
        self.effects = CovariateEffects.fit(data.line, len(data.line.index))
        effect = self.effects.total(data.line, data.line.row(data.trained_until))
        self.network = adapted(self.network, as_building(data.line, effect), self.settings.seed)


def forecast_tasks(
    network: DayGraphNetwork,
    tasks: Sequence[Task],
    effects: Mapping[SeriesTimeline, CovariateEffects],
    levels: Sequence[float],
) -> list[Array]:
    """Earlier days of one timeline share the latest one's pass, and so see a few weeks less than alone."""
    forecasts: dict[Task, Array] = {}
    groups, levels = sharing_a_window(tasks), tuple(levels)
    for first in range(0, len(groups), BATCH_WINDOWS):
        passes = [Pass(group, effects[group[0].timeline]) for group in groups[first : first + BATCH_WINDOWS]]
        # Two are an issue time's own and that of the midnights before it, which the next issue time shares.
        answers = (
            [_remembered(network, each, levels) for each in passes]
            if len(groups) == 2
            else _answers(network, passes, levels)
        )
        for each, by_cell in zip(passes, answers, strict=True):
            forecasts |= each.forecasts(by_cell, levels)
    return [forecasts[task] for task in tasks]


def _answers(network: DayGraphNetwork, passes: list[Pass], levels: tuple[float, ...]) -> list[Array]:
    with torch.inference_mode(), one_thread():
        features = encode(Batch.of([each.window for each in passes]))
        outputs = network(features, max(len(each.days) for each in passes))
        quantiles = features.loads(outputs).movedim(0, -1).numpy()
    return [each.by_cell(hourly, levels) for each, hourly in zip(passes, quantiles, strict=True)]


@lru_cache(maxsize=4)
def _remembered(network: DayGraphNetwork, one: Pass, levels: tuple[float, ...]) -> Array:
    return _answers(network, [one], levels)[0]
