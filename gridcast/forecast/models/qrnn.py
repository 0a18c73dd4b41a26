"""A quantile regression neural network (Taylor, 2000) from the known-ahead columns straight to the target.

It reads no recent readings, so it is as good in a month as tomorrow, and it learns the whole distribution:
output that is capped by a clear sky or a turbine's rating is far from symmetric. The constants were chosen on
GEFCom2014's months before its scored tasks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.profiles import filled
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.models.base import Member, State
from gridcast.forecast.quantiles import interpolation
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.threads import one_thread
from gridcast.forecast.training.descent import Descent

KNOTS = (0.001, 0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99, 0.999)
"""The levels that are learnt. Others are interpolated."""
NEIGHBOUR_HOURS = ((-1,), (1,), (-2, -3), (2, 3))
"""A weather forecast often has the right clouds at the wrong hour, so each step sees these around it."""
CLOCK_INPUTS = 9
ENSEMBLE, WIDTH, BATCH = 4, 48, 128
STEPS, RATE, WEIGHT_DECAY, INPUT_NOISE = 1000, 0.015, 0.02, 0.7
HIDDEN_SHARE = 0.04
"""Of the training rows, this share lacks each column and as many lack all, so that it can do without."""


class QuantileEnsemble(nn.Module):
    """Several small networks side by side, whose quantiles cannot cross."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        sizes = list(
            pairwise([columns * (len(NEIGHBOUR_HOURS) + 2) + CLOCK_INPUTS, WIDTH, WIDTH, len(KNOTS)])
        )
        self.weights = nn.ParameterList(torch.randn(ENSEMBLE, *size) / size[0] ** 0.5 / 2 for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(ENSEMBLE, 1, size[1]) for size in sizes)

    def forward(self, columns: Tensor, clock: Tensor) -> Tensor:
        """Map [network, row, column, neighbour] and [network, row, input] to [network, row, knot]."""
        state = torch.cat([columns.nan_to_num().flatten(2), columns[..., 0].isnan(), clock], dim=-1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            state = torch.baddbmm(bias, nn.functional.silu(state) if layer else state, weight)
        middle = KNOTS.index(0.5)
        rises = nn.functional.softplus(2 * state - 2).cumsum(dim=-1) / 2
        return state[..., :1] + rises - rises[..., middle : middle + 1]


@dataclass
class Qrnn(Member):
    network: QuantileEnsemble

    @classmethod
    def fit(cls, data: TrainingData, settings: ModelSettings) -> Self:
        model = cls(settings, _untrained(data.spec, settings.seed))
        model._train(data, data.line.row(data.validation_start), RATE)
        return model

    def fine_tune(self, data: TrainingData) -> None:
        self._train(data, len(data.labels), RATE / 2)

    def predict(self, tasks: Sequence[Task], levels: Sequence[float]) -> list[Array]:
        weights, forecasts = interpolation(KNOTS, levels), []
        for task in tasks:
            columns, clock = _inputs(task.timeline, task.rows, task.masked)
            with torch.no_grad(), one_thread():
                knots = self.network(*(each.expand(ENSEMBLE, *each.shape) for each in (columns, clock)))
            forecasts.append(task.timeline.spec.deviation * knots.mean(dim=0).double().numpy() @ weights)
        return forecasts

    def state(self) -> State:
        return self.network.state_dict()

    @classmethod
    def restore(
        cls, spec: FeatureSpec, nodes: tuple[str, ...], settings: ModelSettings, state: State
    ) -> Self:
        network = _untrained(spec, settings.seed)
        network.load_state_dict(state)
        return cls(settings, network)

    def _train(self, data: TrainingData, end: int, rate: float) -> None:
        """Minimise the pinball loss on the rows before `end`, with few of those on which nothing happens."""
        rows, draws = (
            np.flatnonzero(np.isfinite(data.labels[:end])),
            torch.Generator().manual_seed(self.settings.seed),
        )
        hour = data.line.fine_table.hour[rows].astype(int)
        is_lively = np.abs(data.spec.typical_day)[hour] > 0.005 * data.spec.level
        rows = rows[is_lively | (rows % 11 == 0)]
        columns, clock = _inputs(data.line, rows, frozenset())
        labels, knots = torch.tensor(data.labels[rows] / data.spec.deviation).float(), torch.tensor(KNOTS)
        optimizer = Descent(self.network.parameters(), "adamw", WEIGHT_DECAY)
        for step in range(STEPS):
            picks = torch.randint(len(rows), (ENSEMBLE, BATCH), generator=draws)
            hidden = torch.rand(ENSEMBLE, BATCH, columns.shape[1] + 1, 1, generator=draws) < HIDDEN_SHARE
            noise = INPUT_NOISE * torch.randn(BATCH, *columns.shape[1:], generator=draws)
            shown = (columns[picks] + noise).masked_fill(hidden[:, :, 1:] | hidden[:, :, :1], torch.nan)
            errors = labels[picks, None] - self.network(shown, clock[picks])
            (errors * (knots - (errors < 0).float())).mean().backward()
            optimizer.step(rate * min(20 * (step + 1) / STEPS, 1 - step / STEPS))


def _untrained(spec: FeatureSpec, seed: int) -> QuantileEnsemble:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return QuantileEnsemble(len(spec.drivers))


def _inputs(line: SeriesTimeline, rows: Rows, masked: frozenset[str]) -> tuple[Tensor, Tensor]:
    """Return the standardised columns [row, column, neighbour], and the clock and season [row, input]."""
    spec, per_hour = line.spec, max(1, 3600 // line.spec.step_s)
    columns = np.full((len(rows), len(spec.drivers), len(NEIGHBOUR_HOURS) + 1), np.nan, np.float32)
    for number, (name, (mean, deviation)) in enumerate(spec.drivers.items()):
        if name not in masked:
            values, now = line.fine[name], line.fine[name][rows, None]
            around = [
                values.take(rows[:, None] + per_hour * np.array(hours), mode="clip")
                for hours in NEIGHBOUR_HOURS
            ]
            means = np.column_stack([now, *(filled(each, now).mean(axis=1) for each in around)])
            columns[:, number] = np.arcsinh(np.where(np.isnan(now), np.nan, means - mean) / deviation / 2) * 2
    utc = line.index[rows].tz_convert(None).to_numpy()
    days = (utc - np.datetime64("2000-01-01")) / np.timedelta64(1, "D")
    daily, yearly = 2 * np.pi * days, 2 * np.pi * days / 365.2422
    turns, off = np.array([daily, 2 * daily, yearly]), line.kinds.off[line.fine_table.day[rows]]
    day_length = np.cos(yearly) * np.array([np.sin(daily), np.cos(daily)])
    clock = np.column_stack([*np.sin(turns), *np.cos(turns), off * spec.follows_calendar, *day_length])
    return torch.from_numpy(columns), torch.tensor(clock, dtype=torch.float32)
