"""The objective of `gridcast tune`: a network's loss on the validation period."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from importlib.metadata import version
from threading import Lock
from typing import Any, Self

import pandas as pd

from gridcast.forecast.features.samples import TrainingData, usable_history
from gridcast.forecast.networks import build_network
from gridcast.forecast.place import Place
from gridcast.forecast.search.spaces import INPUT_SETTINGS, as_changes
from gridcast.forecast.settings import ForecastSettings
from gridcast.forecast.training.loop import TrainingRun
from gridcast.forecast.training.searches import select_nodes, train_as_set
from gridcast.tuning.trials import Watch
from gridcast_core.files import json_text

PERCENT = 100
IRRELEVANT = {"folder", "stale_days", "quantiles", "scenarios", "members", "trees"}
ONE_AT_A_TIME = Lock()
"""PyTorch's random state belongs to the process, so trials on the threads of one worker take turns."""


@dataclass(frozen=True)
class ValidationLoss:
    """Call it with a trial's settings for the pinball loss, in percent of the target's recent level.

    It travels to workers as readings, which are far smaller than samples. Each worker prepares those once.
    """

    readings: pd.DataFrame = field(compare=False)
    target: str = field(compare=False)
    settings: ForecastSettings = field(compare=False)
    place: Place = field(compare=False)
    known_ahead: tuple[str, ...] = field(compare=False)
    stop_early: bool = field(compare=False)
    digest: str
    """Changes with anything that could change a trial's value."""

    @classmethod
    def of(
        cls,
        past: pd.DataFrame,
        target: str,
        settings: ForecastSettings,
        place: Place,
        known_ahead: tuple[str, ...] = (),
        stop_early: bool = True,
    ) -> Self:
        readings = usable_history(past, target, settings)
        described = [version("gridcast"), target, asdict(place), known_ahead, stop_early, list(readings)]
        described += [str(readings.index[0]), settings.model_dump(exclude=IRRELEVANT)]
        rows = pd.util.hash_pandas_object(readings).to_numpy().tobytes()
        digest = hashlib.sha256(json_text(described).encode() + rows).hexdigest()
        return cls(readings, target, settings, place, known_ahead, stop_early, digest)

    def settings_of(self, trial: Mapping[str, Any]) -> ForecastSettings:
        return self.settings.changed("the trial's settings", **as_changes(trial, self.settings))

    def effort(self, trial: Mapping[str, Any]) -> float:
        """Guess a trial's cost, only well enough to rank it."""
        given = dict(self.settings) | as_changes(trial, self.settings)
        return float(given["epochs"] * (given["batch_size"] + 16) * (sum(given["units"] or ()) + 48))

    def data(self, settings: ForecastSettings) -> TrainingData:
        return _data(self, **{name: getattr(settings, name) for name in INPUT_SETTINGS})

    def __call__(self, trial: Mapping[str, Any], watch: Watch) -> float:
        settings = self.settings_of(trial)

        def report(run: TrainingRun) -> None:
            watch(run.epoch / run.epochs if self.stop_early else 0, PERCENT * run.validation_loss)

        with ONE_AT_A_TIME:
            samples = self.data(settings).samples
            return (
                PERCENT * train_as_set(build_network(samples, settings), samples, settings, report).best_loss
            )


@lru_cache(maxsize=1)
def _data(loss: ValidationLoss, **inputs: Any) -> TrainingData:
    settings = loss.settings.changed(**inputs).for_target(loss.target)
    data = TrainingData(loss.readings, loss.target, settings, loss.place, loss.known_ahead)
    nodes = select_nodes(data.samples, settings).features if settings.select else data.samples.nodes
    data.samples = data.samples.only(nodes)
    return data
