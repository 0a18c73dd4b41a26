"""A user's own model, run as it is: with no calibration, and nothing hidden from it."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from gridcast.forecast.models.base import Model
from gridcast.forecast.quantiles import column_names
from gridcast.forecast.request import Request
from gridcast_core.errors import UserError


def name_of(model: Model) -> str:
    if isinstance(model, type) or not callable(getattr(model, "predict", None)):
        raise UserError(
            f"{model!r} is no model. Give a model's name, or an object with predict(tasks, levels)."
        )
    return str(getattr(model, "name", type(model).__name__))


def own_forecast(model: Model, request: Request, levels: Sequence[float]) -> pd.DataFrame:
    """Return the model's quantiles. One value for each step stands for all of them."""
    steps, answers = request.task.steps, model.predict([request.task], levels)
    arrays = list(answers) if isinstance(answers, Iterable) else []
    values = np.asarray(arrays[0] if len(arrays) == 1 else [], dtype=float)
    if values.shape not in ((steps,), (steps, 1), (steps, len(levels))) or not np.isfinite(values).all():
        raise UserError(
            f"{name_of(model)}.predict must return a list with an array for each task: finite numbers in "
            f"{steps} rows and {len(levels)} columns for the forecast from {request.index[0]:%Y-%m-%d %H:%M}."
        )
    quantiles = np.sort(values.reshape(steps, -1) + np.zeros(len(levels)))
    return pd.DataFrame(quantiles[-len(request.index) :], request.index, column_names(levels))
