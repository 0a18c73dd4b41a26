"""RBAGCN's two levels of aggregation (Yuan et al., 2023), with days as the nodes of the graph.

The local level gathers a day's hours and their features into one node. The global level draws edges from
each day to earlier ones, and averages those days' loads along them.
"""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import rms_norm, silu

from gridcast.forecast.pretraining.averages import decay_weights
from gridcast.forecast.pretraining.days import GRAPH_DAYS, HOURS
from gridcast.forecast.pretraining.features import CANDIDATES, INPUTS, Features, compressed
from gridcast_core.settings import Settings

LEVELS = (0.01, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99)
MEDIAN = LEVELS.index(0.5)
HOUR_SUMMARY = 8
"""The numbers that each hour hands to its day, and gets back."""
KEY_WIDTH = 16
AVERAGES = 3
"""Each head averages the load, the readings that led up to it, and the temperature."""
BIASES, SPREADS = 6, 6


class Architecture(Settings):
    """The network's shape."""

    width: int = Field(64, ge=8, le=512, multiple_of=2)
    """The width of an hour's state."""
    day_width: int = Field(96, ge=8, le=1024)
    """The width of a day's node."""
    blocks: int = Field(3, ge=2, le=12)
    """How many times the two levels take turns."""
    heads: int = Field(4, ge=1, le=16)
    """The sets of edges in each block."""
    local: Literal["dense", "dtcn"] = "dtcn"
    """`dtcn` joins nearby hours by gated, dilated convolutions. With `dense` they meet in the day's node."""
    edges: Literal["learnt", "lags", "none"] = "learnt"
    """`lags` weighs earlier days by their age and kind alone, whatever happened on them."""


class DayGraphNetwork(nn.Module):
    """The last block also reads how a draft forecast, made by the blocks before it, fared on earlier days."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        averages = (shape.edges != "none") * shape.heads * AVERAGES
        self.embed = nn.Linear(INPUTS, shape.width)
        self.lead = nn.Parameter(0.1 * torch.randn(HOURS, shape.width))
        self.outcome = nn.Linear(2 * HOURS, shape.day_width)
        self.blocks = nn.ModuleList(_Block(shape, 2**number) for number in range(shape.blocks))
        self.draft_head = _Head(shape.width, CANDIDATES + averages)
        self.review = nn.Linear(BIASES + SPREADS, shape.width, bias=False)
        self.head = _Head(shape.width, BIASES + averages + len(LEVELS))

    def forward(self, features: Features, last: int = GRAPH_DAYS) -> Tensor:
        """Return [level, sample, day, hour] for the `last` days: quantiles less the base, over the scale."""
        hours = self.embed(features.inputs.flatten(1).T).unflatten(0, features.base.shape)
        hours = hours + self.lead.to(hours.dtype)
        outcomes = self.outcome(
            torch.cat([compressed((features.residual / features.scale).clamp(-100, 100)), features.seen], -1)
        )
        days, graph = torch.zeros_like(outcomes), _Graph(features)
        for block in self.blocks[:-1]:
            hours, days, averages = block(hours, days, outcomes, graph)
        draft = (self.draft_head(hours) * torch.cat([features.candidates, averages])).sum(0)
        with _full_precision():
            biases, spreads, spread = _track_record(draft, features)
        hours = _added(hours, self.review, compressed(torch.cat([biases, spreads])))
        hours, days, averages = self.blocks[-1](hours, days, outcomes, graph, last)
        draft, biases, spread = (each[..., -last:, :] for each in (draft, biases, spread))
        gates, steps = self.head(hours).split([len(biases) + len(averages), len(LEVELS)])
        median = draft + (gates * torch.cat([biases, averages])).sum(0) + steps[MEDIAN] * spread
        with _full_precision():
            quantiles: Tensor = median + torch.tensordot(_OUTWARDS.T, _positive(3 * steps), 1) * spread
        return quantiles


class _Head(nn.Module):
    """A linear layer that starts at zero, and gives [output, sample, day, hour] in full precision."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.slopes = nn.Parameter(torch.zeros(outputs, width))
        self.offsets = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, hours: Tensor) -> Tensor:
        cells = hours.flatten(0, 2)
        # Dividing by the state's size bounds the outputs, however strange a building is.
        size = torch.linalg.vector_norm(cells, dim=-1).float() + 1e-3
        outputs = (self.slopes @ cells.T).float() * (1.5 / size) + 0.5 * self.offsets
        return torch.unflatten(outputs, 1, hours.shape[:3])


def _track_record(draft: Tensor, features: Features) -> tuple[Tensor, Tensor, Tensor]:
    """Return the draft's biases and the sizes of its errors on earlier days, and its usual error."""
    seen, scale, off, draft = features.seen, features.scale, features.off, draft.detach()
    error = (features.residual - draft * scale) * seen
    tempered = 3 * scale * compressed(error / (3 * scale))
    values = torch.stack([tempered, error.abs(), seen])

    def means(sums: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
        weight = (sums[2] + 0.5) * scale
        return sums[0] / weight, (sums[1] + 0.5 * prior * scale) / weight + 0.01

    def decayed(series: Tensor, half_life: float, every: int = 1) -> Tensor:
        return decay_weights(half_life, every)[:GRAPH_DAYS, :GRAPH_DAYS] @ series

    usual, all_hours = 0.8 * features.usual_error, values.mean(-1, keepdim=True)
    alike = means(torch.lerp(decayed(values * (1 - off), 14), decayed(values * off, 14), off), usual)
    records = [alike, means(decayed(values, 2), usual), means(decayed(values, 42, 7), usual)]
    records += [means(decayed(all_hours, days), usual) for days in (1, 7)]
    spread = (alike[1] + records[1][1] + usual) / 3
    biases = torch.stack([draft, *(bias.expand_as(draft) for bias, _ in records)])
    return biases, torch.stack([spread, *(size / spread for _, size in records)]).log(), spread


def _added(hours: Tensor, layer: nn.Linear, channels: Tensor) -> Tensor:
    """Add a linear map of [channel, sample, day, hour] to the hours' state, without copying either."""
    return torch.addmm(hours.flatten(0, 2), channels.flatten(1).T, layer.weight.T).view_as(hours)


class _Graph:
    """What every block needs of the days: which may be joined, and the values that edges carry."""

    def __init__(self, features: Features) -> None:
        self.features, seen, off = features, features.seen, features.off
        ages = torch.arange(GRAPH_DAYS)[:, None] - torch.arange(GRAPH_DAYS)
        self.ages = ages.clamp(0)
        with _full_precision():
            self.unlike = ((off @ (1 - off).mT + (1 - off) @ off.mT) / HOURS)[:, None]
        self.barred = -1e4 * ((ages <= 0) | (seen.sum(-1) == 0)[:, None, None])
        self.earlier = (ages > 0).float()
        self.values = torch.cat([seen, features.load, features.closing * seen, features.warmth * seen], -1)

    def averages(self, edges: Tensor) -> Tensor:
        """Average raw values along edges [sample, head, day, day], and scale them as the asking day is."""
        own = self.features
        with _full_precision():  # a load's few percent of change need full precision
            weight, load, closing, warmth = (
                (edges.flatten(1, 2) @ self.values)
                .view(len(edges), -1, GRAPH_DAYS, 4, HOURS)
                .permute(3, 1, 0, 2, 4)
                .contiguous()
            )
            share = 1 / (weight + 0.01)
            scaled = share / own.scale
            averages = [
                (load - own.base * weight) * scaled,
                (own.closing * weight - closing) * scaled,
                3 * (own.warmth * weight - warmth) * share,
            ]
        return torch.cat(averages).clamp(-100, 100)


class _Edges(nn.Module):
    """The global level: attention from each day to earlier ones, with biases for their age and kind."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads, self.by_content = shape.heads, shape.edges == "learnt"
        half_lives = torch.logspace(0.3, 1.3, shape.heads)[:, None]
        ages = torch.arange(GRAPH_DAYS)
        same_weekday = (ages % 7 == 0) * (torch.arange(shape.heads)[:, None] % 2) * 2.0
        self.age_bias = nn.Parameter((same_weekday - ages / half_lives) / 4)
        self.kind_bias = nn.Parameter(torch.full((shape.heads, 1, 1), -0.75))
        self.query = nn.Linear(shape.day_width, shape.heads * KEY_WIDTH)
        self.key_and_value = nn.Linear(shape.day_width, 2 * shape.heads * KEY_WIDTH)
        self.message = nn.Linear(shape.heads * KEY_WIDTH, shape.day_width)

    def forward(self, days: Tensor, outcomes: Tensor, graph: _Graph) -> tuple[Tensor, Tensor]:
        """Return the messages [sample, day, width] and the edges [sample, head, day, earlier day]."""
        keys, values = self._by_head(self.key_and_value(days + outcomes)).chunk(2, dim=-1)
        scores = 4 * (self.age_bias[:, graph.ages] + self.kind_bias * graph.unlike) + graph.barred
        if self.by_content:
            scores = scores + self._by_head(self.query(days)) @ keys.mT / KEY_WIDTH**0.5
        edges = scores.clamp(min=-60).softmax(-1) * (graph.barred == 0)
        return self.message((edges @ values).transpose(1, 2).flatten(2)), edges

    def _by_head(self, values: Tensor) -> Tensor:
        return torch.unflatten(values, -1, (self.heads, -1)).transpose(1, 2)


class _Block(nn.Module):
    def __init__(self, shape: Architecture, dilation: int) -> None:
        super().__init__()
        self.summarise = nn.Linear(shape.width, HOUR_SUMMARY)
        self.gather = nn.Linear(HOURS * HOUR_SUMMARY, shape.day_width)
        self.edges = _Edges(shape) if shape.edges != "none" else None
        self.day_layer = _GatedLayer(shape.day_width)
        self.scatter = nn.Linear(shape.day_width, HOURS * HOUR_SUMMARY)
        self.merge = nn.Linear(HOUR_SUMMARY, shape.width, bias=False)
        self.absorb = nn.Linear(shape.heads * AVERAGES, shape.width, bias=False)
        self.hour_layer = _GatedLayer(shape.width, dilation if shape.local == "dtcn" else 0)

    def forward(
        self, hours: Tensor, days: Tensor, outcomes: Tensor, graph: _Graph, last: int = GRAPH_DAYS
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Every day is read, and the hours of the `last` ones are updated."""
        days = days + self.gather(self.summarise(hours).flatten(2))
        hours = hours[:, -last:]
        averages = torch.zeros(0, *hours.shape[:3])
        if self.edges:
            messages, edges = self.edges(_normed(days), outcomes, graph)
            days, averages = days + messages, graph.averages(edges)[..., -last:, :]
            hours = _added(hours, self.absorb, compressed(averages))
        days = days + self.day_layer(_normed(days))
        from_day = self.scatter(_normed(days[:, -last:])).unflatten(-1, (HOURS, HOUR_SUMMARY))
        hours = _added(hours, self.merge, from_day.movedim(-1, 0))
        return hours + self.hour_layer(hours), days, averages


class _GatedLayer(nn.Module):
    """SwiGLU (Shazeer, 2020). With a dilation it is a DTCN block: a gated convolution over a day's hours.

    That looks both ways, as no hour holds its day's own load.
    """

    def __init__(self, width: int, dilation: int = 0) -> None:
        super().__init__()
        self.dilation = dilation
        self.gate = nn.Linear(width, width)
        self.value = nn.Linear(width * (2 if dilation else 1), width, bias=False)
        self.out = nn.Linear(width, width, bias=False)

    def forward(self, state: Tensor) -> Tensor:
        taps = state
        if self.dilation:  # half of the channels come from the earlier hour, and half from the later one
            earlier, later = state.chunk(2, dim=-1)
            taps = torch.cat([state, earlier.roll(self.dilation, 2), later.roll(-self.dilation, 2)], dim=-1)
        mixed: Tensor = self.out(silu(self.gate(state)) * self.value(taps))
        return mixed


def _positive(values: Tensor) -> Tensor:
    """Squareplus (Barron, 2021), a cheaper softplus."""
    return 0.5 * (values + torch.sqrt(values * values + 2))


def _full_precision() -> torch.autocast:
    return torch.autocast("cpu", enabled=False)


def _normed(state: Tensor) -> Tensor:
    return rms_norm(state, state.shape[-1:], eps=1e-4)


def _outwards() -> Tensor:
    """Return [step, level], which adds up positive steps from the median outwards, so no quantiles cross.

    Equal steps give the shape of a logistic distribution.
    """
    logits, positions = torch.tensor(LEVELS).logit(), torch.arange(len(LEVELS))
    side = (positions - MEDIAN).sign()
    gaps = 0.7 * (logits - logits[positions - side])
    return gaps[:, None] * ((side[:, None] == side) & (logits.abs()[:, None] <= logits.abs()))


_OUTWARDS = _outwards()
