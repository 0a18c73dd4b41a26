"""Short pretraining runs, scored on the development buildings: a search for settings, and ablations.

    GRIDCAST_DATA=... python benchmarks/pretraining_settings.py search out/corpus
    GRIDCAST_DATA=... python benchmarks/pretraining_settings.py ablate out/corpus

A run's score is its day-ahead pinball loss over 10%, 50% and 90%, as a percentage of the mean load: the
geometric mean over the buildings, on every day of their last 36 weeks. Finished runs are kept in --out.
"""

import argparse
import json
import os
from functools import cache
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import torch
from forecast_buildings import read
from forecast_corpus import DEVELOPMENT, members

from gridcast.forecast.pretraining.corpus import building_of, read_corpus
from gridcast.forecast.pretraining.days import HOURS, Batch
from gridcast.forecast.pretraining.features import encode
from gridcast.forecast.pretraining.network import LEVELS
from gridcast.forecast.pretraining.trainer import Recipe, train
from gridcast.forecast.quantiles import BAND, pinball_loss
from gridcast.tuning import Choice, Float, minimize

SCORED_DAYS, WINDOWS = 42, 6
SPACE = {
    "learning_rate": Float(0.001, 0.016, log=True, digits=2),
    "momentum": Float(0.6, 0.97, digits=2),
    "width": Choice([48, 64]),
    "day_width": Choice([64, 96, 128]),
    "heads": Choice([2, 3, 4]),
}
SEARCH_STEPS, TRIALS, POPULATION = 150, 12, 4
ABLATION_STEPS = 800
ABLATIONS = {
    "as shipped": {},
    "another seed": {"seed": 1},
    "no DTCN": {"local": "dense"},
    "edges by age and kind alone": {"edges": "lags"},
    "no edges": {"edges": "none"},
}


@cache
def development_windows():
    batches = []
    for _, source, name in members(DEVELOPMENT):
        table, country, _ = read(source, name)
        building = building_of(table["load_kw"], table.get("temp_c"), country)
        last = len(building.load) // HOURS
        batch = Batch.of([building.window(HOURS * (last - SCORED_DAYS * back)) for back in range(WINDOWS)])
        batches.append((batch, encode(batch)))
    return batches


@torch.no_grad()
def score(network):
    scores = []
    for batch, features in development_windows():
        band = features.loads(network(features))[[LEVELS.index(level) for level in BAND]]
        actual = batch.actual[:, -SCORED_DAYS:].numpy()
        errors = actual[..., None] - band[:, :, -SCORED_DAYS:].clamp(0).movedim(0, -1).numpy()
        scores.append(100 * np.nanmean(pinball_loss(errors, BAND)) / np.nanmean(actual))
    return float(np.exp(np.log(scores).mean()))


def short_run(corpus, steps, changes):
    shape = {name: value for name, value in changes.items() if name not in Recipe.model_fields}
    recipe = {name: value for name, value in changes.items() if name not in shape}
    return train(corpus, Recipe(steps=steps, windows=6, architecture=shape, **recipe))


def search(corpus, out):
    for optimizer in ("ggo", "random"):
        found = minimize(
            lambda changes: score(short_run(corpus, SEARCH_STEPS, changes).network),
            SPACE,
            optimizer=optimizer,
            trials=TRIALS,
            population=POPULATION,
            store=out / f"{optimizer}.db",
        )
        print(f"\n{optimizer}: {found.value:.4f} with {found.best}\n{found.trials.to_string()}", flush=True)


def ablate(corpus, out):
    for name, changes in ABLATIONS.items():
        record = out / f"{name}.json"
        if not record.exists():
            run = short_run(corpus, ABLATION_STEPS, changes)
            record.write_text(json.dumps({"score": score(run.network), "cpu_s": run.cpu_seconds}))
        print(name, record.read_text(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["search", "ablate"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/pretraining"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    {"search": search, "ablate": ablate}[options.study](read_corpus(options.corpus), options.out)
