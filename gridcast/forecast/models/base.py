"""The interface of every model, and what a model needs beside it to be chosen by name and saved."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import pandas as pd
from torch import Tensor

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.spec import LOOK_BACK, FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.settings import ModelSettings

State = dict[str, Tensor]


def under(state: State, prefix: str) -> State:
    """Return the tensors named `prefix/...`, by the rest of their names."""
    return {
        name.removeprefix(f"{prefix}/"): each for name, each in state.items() if name.startswith(f"{prefix}/")
    }


class BandPrior(NamedTuple):
    """Calibration leans towards `scale` times a model's own band, as if so many `days` of errors said so."""

    days: float
    scale: float


class Model(Protocol):
    def predict(self, tasks: Sequence[Task], levels: Sequence[float]) -> list[Array]:
        """Return [step, level] for each task, in the target's unit. Tasks may be of different series."""


@dataclass
class Member(Model):
    """A model in the catalogue. As it stands here, it learns nothing from the site."""

    settings: ModelSettings
    """Its `model` and `seed` are this member's own."""

    fewest_days: ClassVar[int] = 10
    """The shortest history that it can work from."""
    look_back: ClassVar[pd.Timedelta] = LOOK_BACK
    """How much of the past a task must hold."""
    band_prior: ClassVar[BandPrior] = BandPrior(days=2, scale=1.2)
    """A band that was learnt from one site's history tends to be too narrow."""

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        """Learn from the training period. The validation period may only decide when to stop."""
        return cls(settings)

    def fine_tune(self, data: TrainingData) -> None:
        """Learn from the validation period too, once it has served its purpose."""

    def state(self) -> State:
        """Return everything that was learnt."""
        return {}

    @classmethod
    def restore(
        cls, spec: FeatureSpec, nodes: tuple[str, ...], settings: ModelSettings, state: State
    ) -> Self:
        return cls(settings)
