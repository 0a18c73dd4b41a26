"""From a timeline and issue times to the tensors that every model reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.baselines import baseline_of
from gridcast.forecast.features.profile_nodes import ProfileNodes
from gridcast.forecast.features.profiles import filled, latest_rows, ratio
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.window_nodes import WindowNodes

CHANNELS = 10
NAIVE, PERSISTENCE, FIRST_SHAPE, DETAILS = 0, 1, 2, 7
"""Positions on the last axis of `SampleBatch.detail`."""


@dataclass(frozen=True)
class SampleBatch:
    """One sample for each issue time. A forecast is `base + spread * output`."""

    inputs: Tensor
    """[sample, time, node, channel]. Time is the context and then the horizon, in patches."""
    detail: Tensor
    """[sample, horizon, step in patch, detail]: two naive forecasts, then shapes within the patch."""
    base: Tensor
    """[sample, horizon, step in patch], in the target's unit."""
    spread: Tensor
    """[sample, horizon, 1], in the target's unit."""
    target: Tensor
    """[sample, horizon, step in patch]: the right output, or 0 where there is none."""
    weight: Tensor
    """Like `target`. It turns an output's error into a share of the recent level, and is 0 in gaps."""
    age_days: Tensor
    """[sample]: how long before the last sample each was issued."""

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, samples: Tensor | slice) -> Self:
        return self._each(lambda tensor: tensor[samples])

    def to(self, device: torch.device | str) -> Self:
        return self._each(lambda tensor: tensor.to(device))

    def shortened(self, horizon: int) -> Self:
        """Keep the first `horizon` patches ahead."""
        dropped = max(0, self.target.shape[1] - horizon)
        return self._each(
            lambda tensor: tensor[:, : tensor.shape[1] - dropped] if tensor.dim() > 1 else tensor
        )

    def physical(self, outputs: Tensor) -> Tensor:
        """Map outputs [sample, horizon, step in patch, quantile] to the target's unit."""
        return self.base[..., None] + self.spread[..., None] * outputs

    def _each(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{field.name: change(getattr(self, field.name)) for field in fields(self)})


def steps_ahead(line: SeriesTimeline, origins: Rows, horizon: int) -> Rows:
    """Return the timeline's rows [origin, horizon, step in patch], from the start of each origin's patch."""
    patch = line.spec.patch
    first = origins // patch * patch
    return first[:, None, None] + np.arange(horizon * patch).reshape(horizon, patch)


def node_source(
    line: SeriesTimeline, origins: Rows, horizon: int, masked: frozenset[str] = frozenset()
) -> ProfileNodes | WindowNodes:
    spec = line.spec
    cuts = origins[:, None] // spec.patch
    steps = cuts + np.arange(-spec.context, horizon)
    view = line.table.view(steps, np.minimum(steps, cuts) if spec.context else cuts)
    return (WindowNodes if spec.raw_inputs else ProfileNodes)(line, view, masked)


def encode(
    line: SeriesTimeline,
    origins: Rows,
    horizon: int,
    labels: Array | None = None,
    masked: frozenset[str] = frozenset(),
    only: tuple[str, ...] | None = None,
) -> tuple[SampleBatch, tuple[str, ...]]:
    """Return the samples issued at the rows `origins`, and their nodes' names.

    Nothing from an origin on is read but known-ahead columns and `labels`, by default the readings.
    """
    spec = line.spec
    source = node_source(line, origins, horizon, masked)
    nodes = {} if only == () else source.nodes()
    nodes = {name: node for name, node in nodes.items() if only is None or name in only}
    inputs = np.zeros((len(nodes), CHANNELS, *source.view.steps.shape), np.float32)
    for node, channels in enumerate(nodes.values()):
        for number, channel in enumerate(channels):
            inputs[node, number] = channel
    inputs = np.nan_to_num(inputs, copy=False).clip(-30, 30).transpose(2, 3, 0, 1)

    rows = steps_ahead(line, origins, horizon)
    spread = source.spread[:, -horizon:, None]
    base, detail = _within_patches(line, origins, rows, source.base[:, -horizon:, None], spread, masked)
    target = ((line.measured if labels is None else labels)[rows] - base) / spread
    level = line.recent_level(origins)[:, None, None]
    weight = np.where(np.isfinite(target) & (rows >= origins[:, None, None]), spread / level, 0.0)
    age_days = (origins.max() - origins) * spec.step_s / 86_400
    arrays = inputs, detail, base, spread, filled(target), weight, age_days
    tensors = (torch.from_numpy(np.ascontiguousarray(array, np.float32)) for array in arrays)
    return SampleBatch(*tensors), tuple(nodes)


def error_scale(tasks: Sequence[Task]) -> Array:
    """Return the spread [task, step] of tasks of one length on one timeline."""
    line = tasks[0].timeline
    if line.spec.raw_inputs:
        return np.full((len(tasks), tasks[0].steps), line.spec.deviation)
    patches = np.array([task.rows for task in tasks]) // line.spec.patch
    return baseline_of(line, frozenset()).spread(line.table.view(patches, patches[:, :1]))


def naive_forecasts(
    line: SeriesTimeline, rows: Rows, origins: Rows, fallback: Array | None = None
) -> tuple[Array, Array]:
    """Return the seasonal naive and persistence forecasts. A gap takes `fallback`, or the last reading."""
    table, values = line.fine_table, line.fine[line.spec.target]
    view = table.view(rows, origins)
    alike = line.kinds.weekday[: table.days] if line.spec.follows_calendar else None
    latest = view.latest(values[latest_rows(values)]) + np.zeros(rows.shape)
    fallback = latest if fallback is None else fallback
    return filled(table.quantile(values, 0.5, 1, alike).at(view), fallback), filled(latest, fallback)


def _within_patches(
    line: SeriesTimeline, origins: Rows, rows: Rows, base: Array, spread: Array, masked: frozenset[str]
) -> tuple[Array, Array]:
    """Give the base the usual shape inside each patch, and return it with the details."""
    spec, table = line.spec, line.fine_table
    values, cuts = line.fine[spec.target], origins[:, None, None]
    view = table.view(rows, cuts)
    detail = np.zeros((*rows.shape, DETAILS), np.float32)

    def inside(series: Array) -> Array:
        return filled(series - series.mean(axis=-1, keepdims=True))

    if spec.patch > 1:
        detail[..., FIRST_SHAPE] = np.linspace(-1, 1, spec.patch)
    if spec.patch > 1 and not spec.raw_inputs:
        profiles = [table.mean(values, days, line.groups(table)) for days in (10, 2.5, 28)]
        usual, quick, slow = (profile.at(view) for profile in profiles)
        shape = inside(usual)
        if spec.solar and "ghi_wm2" in spec.drivers.keys() - masked:
            light = view.now(line.fine["ghi_wm2"])
            shape = filled(base * (ratio(light, light.mean(axis=-1, keepdims=True)) - 1), shape)
        base = base + shape
        newest = latest_rows(values)
        surprise = view.latest((values - profiles[0].at(table.running))[newest])
        hours = (rows - view.latest(newest * 1.0)).clip(0) * spec.step_s / 3600
        shapes = shape, inside(quick) - shape, inside(slow) - shape, filled(surprise * np.exp(-hours))
        for number, series in enumerate(shapes, FIRST_SHAPE + 1):
            detail[..., number] = (series / spread).clip(-30, 30)
    base = base + np.zeros(rows.shape)
    for position, naive in zip((NAIVE, PERSISTENCE), naive_forecasts(line, rows, cuts, base), strict=True):
        detail[..., position] = (naive - base) / spread
    return base, detail
