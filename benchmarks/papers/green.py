"""The green-energy paper: DTCN against four networks, then biHOW selection, iHOW tuning and SHAP.

    python -m benchmarks.papers.green

Each day is forecast at its midnight. Unlike in the paper, the value being forecast is never an input.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import gridcast
from benchmarks.papers.common import (
    AS_THE_PAPERS,
    kept,
    last_days,
    main,
    scoreboard,
    tested,
)

SITE, TARGET, LAST_DAY = "pjm_east_grid", "load_kw", "2018-07-31"
MODELS = ("dtcn", "hedam", "lstm", "rnn", "ann")
DAY_AHEAD = {"horizon_hours": 24}
# The paper gives no ranges. These are the cheaper end of `space="green"`.
SPACE = {
    "units_1": gridcast.Integer(16, 48),
    "kernel": gridcast.Integer(2, 5),
    "blocks": gridcast.Integer(2, 4),
    "dropout": gridcast.Float(0, 0.3, digits=2),
    "learning_rate": gridcast.Float(1e-3, 2e-2, log=True, digits=3),
    "batch_size": gridcast.Integer(16, 48),
}


@dataclass(frozen=True)
class Budget:
    training_days: int
    test_days: int
    epochs: int
    epoch_batches: int
    trials: int


FULL = Budget(training_days=730, test_days=56, epochs=4, epoch_batches=32, trials=15)
QUICK = Budget(training_days=90, test_days=7, epochs=1, epoch_batches=8, trials=2)


def candidates(run):
    """Return the load with features to select from, and the first test day. Two features are pure noise."""
    load = run.history(SITE).loc[:LAST_DAY, TARGET]
    season, noise = 2 * np.pi * load.index.day_of_year / 365.25, np.random.default_rng(0)
    history = load.to_frame().assign(
        **{f"lag_{days}d": load.shift(freq=pd.Timedelta(days=days)) for days in (2, 3, 7, 364)},
        season_cos=np.cos(season),
        season_sin=np.sin(season),
        noise_a=noise.normal(size=len(load)),
        noise_b=noise.normal(size=len(load)),
    )
    history = history.tail(24 * (run.budget.training_days + run.budget.test_days))
    return history, last_days(history, run.budget.test_days)


@kept
def default_scored(run):
    """Score the default model on the load alone, from which it makes its own features."""
    history, start = candidates(run)
    return tested(run.site(SITE, forecast=DAY_AHEAD), history[[TARGET]], TARGET, start)


def site_with(run, settings, history):
    return run.site(SITE, forecast=settings, data={"known_ahead": list(history.columns.drop(TARGET))})


@kept
def scored(run, settings):
    history, start = candidates(run)
    return tested(site_with(run, settings, history), history, TARGET, start)


@kept
def tuned(run, settings):
    history, start = candidates(run)
    options = {"space": SPACE, "trials": run.budget.trials, "seed": settings["seed"], "population": 5}
    options |= {"test_start": start.date(), "test_days": 0, "store": run.folder / "study.db", "workers": 1}
    site = site_with(run, settings, history)
    return settings | gridcast.tune(site, TARGET, optimizer="ihow", history=history, **options).best


@kept
def explained(run, settings):
    """Return each input's mean absolute SHAP value over two weeks."""
    history, start = candidates(run)
    site = site_with(run, settings, history)
    return gridcast.explain(site, TARGET, start.date(), history=history).attribution.importance.to_dict()


def tables(run):
    common = (
        AS_THE_PAPERS | DAY_AHEAD | {"epochs": run.budget.epochs, "epoch_batches": run.budget.epoch_batches}
    )
    seeds = [common | {"seed": seed} for seed in range(run.seeds)]
    results = {model: [scored(run, own | {"model": model}) for own in seeds] for model in MODELS}
    yield "networks", scoreboard(results, "dtcn")

    plain = [own | {"model": "dtcn"} for own in seeds]
    selected = [scored(run, own | {"select": "bihow"}) for own in plain]
    best = [tuned(run, own | {"features": got["nodes"]}) for own, got in zip(plain, selected, strict=True)]
    stages = {
        "dtcn": results["dtcn"],
        "with biHOW": selected,
        "with biHOW and iHOW": [scored(run, own) for own in best],
        "gridcast's default": [default_scored(run)],
    }
    yield "stages", scoreboard(stages, "with biHOW")

    inputs = pd.DataFrame({"shap_kw": explained(run, plain[0]), "shap_kw_tuned": explained(run, best[0])})
    inputs["seeds_selecting"] = [sum(name in got["nodes"] for got in selected) for name in inputs.index]
    yield "inputs", inputs


if __name__ == "__main__":
    main(__doc__, tables, FULL, QUICK)
