"""Pretraining: gradient steps on windows from a corpus, with a checkpoint to resume from."""

import hashlib
import time
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from pydantic import Field

from gridcast.forecast.pretraining.days import Batch
from gridcast.forecast.pretraining.learning import Learner
from gridcast.forecast.pretraining.network import Architecture, DayGraphNetwork
from gridcast.forecast.pretraining.sampling import Corpus, Sampler
from gridcast.forecast.pretraining.weights import read_weights, weights_bytes
from gridcast.forecast.threads import one_thread
from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_core.progress import track
from gridcast_core.settings import Settings

CHECKPOINT_STEPS = 250
WARM_UP_STEPS = 30
COOLING_SHARE = 0.7
"""The learning rate falls to zero over this last part of a run."""


class Recipe(Settings):
    """How a network is pretrained. The defaults made the shipped weights."""

    steps: int = Field(20_000, ge=1, le=10_000_000)
    """Gradient steps."""
    windows: int = Field(8, ge=1, le=256)
    """Windows of eight weeks in each step."""
    learning_rate: float = Field(0.004, gt=0, le=0.1)
    """The highest rate of the schedule."""
    momentum: float = Field(0.82, ge=0, lt=1)
    """The share of the earlier gradients' mean that a step keeps."""
    weight_decay: float = Field(0.15, ge=0, le=10)
    """Decoupled, on the hidden matrices."""
    simulated: float = Field(0.18, ge=0, le=1)
    """The share of windows with a made-up load."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The same corpus and seed give the same weights, on the same kind of processor."""
    architecture: Architecture = Architecture()
    """The network's shape, unless training starts from a weights file."""


@dataclass
class PretrainingRun:
    """A pretraining run, finished or under way."""

    learner: Learner
    losses: list[float] = field(default_factory=list)
    """The mean training loss between checkpoints."""
    cpu_seconds: float = 0.0
    resumed_at: int = 0

    @property
    def network(self) -> DayGraphNetwork:
        return self.learner.network


def train(
    corpus: Corpus, recipe: Recipe, start: DayGraphNetwork | None = None, checkpoint: Path | None = None
) -> PretrainingRun:
    """Train a new network, or a copy of `start`. A resumed run ends exactly as an unbroken one does."""
    with torch.random.fork_rng([]):
        torch.manual_seed(recipe.seed)
        network = deepcopy(start) if start else DayGraphNetwork(recipe.architecture)
    run, identity = (
        PretrainingRun(Learner(network, recipe.weight_decay, recipe.momentum)),
        _identity(corpus, recipe, start),
    )
    if checkpoint and checkpoint.exists():
        _resume(run, checkpoint, identity)
    sampler = Sampler(corpus, recipe.simulated)
    with one_thread():
        for first in track(range(run.learner.steps, recipe.steps, CHECKPOINT_STEPS), "Pretraining"):
            began = time.process_time()
            steps = range(first, min(first + CHECKPOINT_STEPS, recipe.steps))
            run.losses.append(
                float(np.nanmean([_step(run.learner, sampler, recipe, step) for step in steps]))
            )
            run.cpu_seconds += time.process_time() - began
            if checkpoint:
                record = {"identity": identity, "losses": run.losses, "cpu_seconds": run.cpu_seconds}
                content = weights_bytes(run.learner.state(), network.architecture, **record)
                write_files(checkpoint.parent, {checkpoint.name: content})
    return run


def _step(learner: Learner, sampler: Sampler, recipe: Recipe, step: int) -> float:
    random = np.random.default_rng([recipe.seed, step])
    schedule = min((step + 1) / WARM_UP_STEPS, 1, (1 - step / recipe.steps) / COOLING_SHARE)
    batch = Batch.of([sampler.draw(random) for _ in range(recipe.windows)])
    return learner.step(batch, recipe.learning_rate * schedule)


def _resume(run: PretrainingRun, checkpoint: Path, identity: str) -> None:
    tensors, record = read_weights(checkpoint)
    if record.get("identity") != identity:
        raise UserError(
            f"{checkpoint} belongs to a run with other buildings or settings. "
            "Delete it to start afresh, or write the weights elsewhere with --out."
        )
    run.learner.restore(tensors)
    run.losses, run.cpu_seconds, run.resumed_at = record["losses"], record["cpu_seconds"], run.learner.steps


def _identity(corpus: Corpus, recipe: Recipe, start: DayGraphNetwork | None) -> str:
    digest = hashlib.sha256(recipe.model_dump_json().encode())
    arrays: Iterable[np.ndarray] = [
        np.array(corpus.shares),
        *(each for building in corpus.buildings for each in (building.load, building.temperature)),
        *(building.calendar.sum(axis=0) for building in corpus.buildings),
        *(tensor.numpy() for tensor in (start.state_dict().values() if start else ())),
    ]
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()
