"""Chronos-2 (Ansari et al., 2025), a pretrained model that needs no training on the site."""

import os
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any, Self

import numpy as np

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.task import Task
from gridcast.forecast.models.base import Member
from gridcast.forecast.settings import ModelSettings
from gridcast_core.errors import UserError, import_extra

CONTEXT_STEPS = 2048


@cache
def pipeline() -> Any:
    """Load the model, which the first call downloads. GRIDCAST_CHRONOS2 may name a folder that holds it."""
    source = os.environ.get("GRIDCAST_CHRONOS2", "amazon/chronos-2")
    chronos = import_extra("chronos", "pretrained")
    import_extra("transformers.utils.logging", "pretrained").disable_progress_bar()
    try:
        return chronos.Chronos2Pipeline.from_pretrained(source, device_map="cpu")
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load Chronos-2 from {source}: {str(error).splitlines()[0]} Go online once, "
            'set GRIDCAST_CHRONOS2 to a folder that holds it, or set forecast.model = "blend".'
        ) from error


class Chronos2(Member):
    fewest_days = 3

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        pipeline()  # so that a missing download is reported before any training
        return cls(settings)

    def predict(self, tasks: Sequence[Task], levels: Sequence[float]) -> list[Array]:
        forecasts = []
        for (steps, names), alike in groupby(tasks, lambda task: (task.steps, _covariates(task))):
            inputs = [_inputs(task, names) for task in alike]
            forecasts += pipeline().predict_quantiles(inputs, steps, quantile_levels=list(levels))[0]
        return [np.sort(quantiles[0].double().numpy()) for quantiles in forecasts]


def _covariates(task: Task) -> list[str]:
    # Each covariate costs as much as the target, and irradiance tells little about a load.
    known = task.ahead.dropna(axis=1, how="all")
    return [name for name in known.columns if task.timeline.spec.solar or name != "ghi_wm2"]


def _inputs(task: Task, names: list[str]) -> dict[str, Any]:
    line, past = task.timeline, slice(max(0, task.origin - CONTEXT_STEPS), task.origin)
    covariates = {name: line.fine[name] for name in names}
    if line.spec.follows_calendar:
        covariates["off"] = line.kinds.off[line.fine_table.day] * 1.0
    inputs: dict[str, Any] = {"target": line.fine[task.target][past].astype(np.float32)}
    for key, rows in (("past_covariates", past), ("future_covariates", task.rows)) if covariates else ():
        inputs[key] = {name: values[rows].astype(np.float32) for name, values in covariates.items()}
    return inputs
