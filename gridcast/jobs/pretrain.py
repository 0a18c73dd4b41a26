"""Pretrain the graph network on many buildings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gridcast.forecast.pretraining.corpus import read_corpus
from gridcast.forecast.pretraining.trainer import Recipe, train
from gridcast.forecast.pretraining.weights import SHIPPED, load_network, read_weights, weights_bytes
from gridcast_core.errors import UserError
from gridcast_core.files import write_files

FURTHER_TRAINING = {"steps": 1000, "learning_rate": 0.001}
"""The defaults when a run starts from trained weights."""


@dataclass(frozen=True)
class PretrainedWeights:
    """A finished run."""

    weights: Path
    """The file for `forecast.weights` to name."""
    buildings: int
    steps: int
    resumed_at: int
    """The step from which this call carried on."""
    losses: list[float]
    """The mean training loss of each 250 steps."""
    cpu_seconds: float


def pretrain(
    corpus: pd.DataFrame | Path | str,
    out: Path | str = "out/pretrain/weights.safetensors",
    timezone: str | None = None,
    country: str | None = None,
    start_from: Path | str | None = None,
    settings: Mapping[str, object] | None = None,
    licence: str | None = None,
) -> PretrainedWeights:
    """Train on a folder of buildings or a long table, and write the weights to `out`.

    `start_from` is "shipped" or a weights file, and by default training starts from nothing. `settings` are
    those of `Recipe`, such as `steps`. A checkpoint beside `out` lets the same call resume. `licence` is
    recorded in the file, and by default is that of the weights that the run starts from.
    """
    corpus, out = Path(corpus) if isinstance(corpus, str) else corpus, Path(out)
    if out.suffix != ".safetensors":
        out /= "weights.safetensors"
    source = SHIPPED if start_from == "shipped" else start_from and Path(start_from)
    start = load_network(source) if source else None
    recipe = Recipe.parse({**(FURTHER_TRAINING if start else {}), **(settings or {})}, "The settings")
    if source:
        if source.resolve() == out.resolve():
            raise UserError(f"{out} is where this run starts from. Write the weights elsewhere with --out.")
        licence = licence or read_weights(source)[1].get("licence")
    buildings = read_corpus(corpus, timezone, country)
    run = train(buildings, recipe, start, out.with_suffix(".checkpoint"))
    record = {
        "recipe": recipe.model_dump(exclude={"architecture"}),
        "buildings": len(buildings.buildings),
        "cpu_seconds": round(run.cpu_seconds),
        "licence": licence,
    }
    content = weights_bytes(run.network.state_dict(), run.network.architecture, **record)
    write_files(out.parent, {out.name: content})
    return PretrainedWeights(
        out, len(buildings.buildings), recipe.steps, run.resumed_at, run.losses, run.cpu_seconds
    )
