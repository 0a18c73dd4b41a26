"""How much wider a band must be where the weather, or another known-ahead column, is not known."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.batch import error_scale
from gridcast.forecast.features.task import Task
from gridcast.forecast.models.base import Model


def occlusion_spreads(
    model: Model, tasks: Sequence[Task], bands: list[Array], labels: Array
) -> dict[str, float]:
    """Hide each known-ahead column in turn. Return how far the median moves in 80% of steps, in spreads."""
    line, spreads = tasks[0].timeline, {}
    if not line.spec.drivers:
        return {}
    scale, seeing = error_scale(tasks), np.array(bands)[..., 1]
    seen = np.isfinite(labels[[task.rows for task in tasks]])
    weights = seen * scale / line.recent_level([task.origin for task in tasks])[:, None] + 1e-12
    for name in line.spec.drivers:
        hidden = model.predict([replace(task, masked=frozenset([name])) for task in tasks], [0.5])
        moved = np.abs(np.array(hidden)[..., 0] - seeing) / scale
        spreads[name] = float(np.quantile(moved, 0.8, weights=weights, method="inverted_cdf"))
    return spreads


def missing_input_error(task: Task, spreads: Mapping[str, float]) -> Array:
    """Return for each step the half-width that the missing known-ahead values add, in the target's unit."""
    squares = np.zeros(task.steps)
    for name, size in spreads.items():
        squares += np.isnan(task.timeline.fine[name][task.rows]) * size**2
    return np.asarray(np.sqrt(squares) * error_scale([task])[0]) if squares.any() else squares
