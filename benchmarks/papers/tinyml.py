"""The TinyML paper: three cells under DOAVNS and its rivals, and the winner on an emulated node.

    python -m benchmarks.papers.tinyml

Searches see the validation period only. It needs the RISC-V compiler and QEMU of docs/nodes.md.
"""

from dataclasses import dataclass

import pandas as pd

import gridcast
from benchmarks.papers.common import errors, kept, main

SITE, TARGET, LAST_DAY = "honda_offenbach", "pv_kw", "2023-08-31"
CELLS = ("rnn", "lstm", "gru")
OPTIMIZERS = ("doavns", "vns", "ga", "pso", "rsa", "scho", "random")
POPULATION = 5
PAPER = {"scaling": "fixed", "horizon": 1, "units": [24, 24], "epochs": 60}
"""The paper's min-max scaling and single step, with an untuned size and length of training."""


@dataclass(frozen=True)
class Budget:
    days: int
    trials: int
    epochs: int


FULL, QUICK = Budget(days=60, trials=30, epochs=10), Budget(days=30, trials=6, epochs=3)


def readings(run):
    return run.history(SITE).loc[:LAST_DAY, TARGET].tail(24 * run.budget.days)


def space(epochs):
    """The paper's ranges. It has 600 epochs."""
    return {
        "layers": gridcast.Integer(1, 4),
        "width": gridcast.Integer(12, 36),
        "learning_rate": gridcast.Float(1e-4, 1e-2, log=True, digits=3),
        "dropout": gridcast.Float(0.05, 0.2, digits=2),
        "epochs": gridcast.Integer((epochs + 1) // 2, epochs),
    }


def network(layers, width, **training):
    return {"units": [width] * layers, **training}


@kept
def searched(run, cell, seed):
    """Return each optimizer's winner. All start from the same population, which is trained once."""
    series, memory = readings(run), {}

    def validation_rmse(trial):
        return gridcast.train_node(series, cell=cell, seed=seed, **PAPER | network(**trial)).validation_rmse

    options = {"trials": run.budget.trials, "population": POPULATION, "seed": seed, "memory": memory}
    searches = {
        name: gridcast.minimize(validation_rmse, space(run.budget.epochs), optimizer=name, **options)
        for name in OPTIMIZERS
    }
    return {name: {"cell": cell, "seed": seed, **network(**found.best)} for name, found in searches.items()}


@kept
def scored(run, settings):
    fit = gridcast.train_node(readings(run), **PAPER | settings)
    return {"validation_rmse": fit.validation_rmse, **errors(fit.forecasts["torch"], fit.forecasts["actual"])}


@kept
def on_the_node(run, settings):
    """Export the network, and send the test period to its firmware one reading at a time."""
    series = readings(run)
    export = gridcast.export_node(
        run.site(SITE), TARGET, history=series.to_frame(), with_tflite=False, **PAPER | settings
    )
    forecasts = export.forecasts
    sent = series.iloc[series.index.get_loc(forecasts.index[0]) - export.settings.lags :]
    with gridcast.emulate(export.blob, "qemu") as node:
        answers = pd.Series(node.stream(sent)[:, 0], sent.index).shift(1)
    forms = {"persistence": forecasts["persistence"], "torch": forecasts["torch"], "emulated node": answers}
    scores = {name: errors(forecast, forecasts["actual"]) for name, forecast in forms.items()}
    scores["emulated node"] |= {"model_bytes": len(export.blob), "settings": settings}
    return scores


def tables(run):
    # No two cells share a seed, or their searches would make the same proposals and not be independent.
    winners = {
        (cell, seed, optimizer): settings
        for seed, cell in enumerate(CELLS * run.seeds)
        for optimizer, settings in searched(run, cell, seed).items()
    }
    scores = pd.DataFrame({key: scored(run, settings) for key, settings in winners.items()}).T
    scores = scores.rename_axis(["cell", "seed", "optimizer"])
    yield "searches", scores.assign(settings=list(winners.values()))
    yield "cells", scores.groupby("cell", sort=False).mean()

    validation = scores["validation_rmse"].unstack("optimizer")
    ranks = validation.rank(axis="columns").mean()
    yield "optimizers", scores.groupby("optimizer", sort=False).mean().assign(validation_rank=ranks)
    # Cells differ more than optimizers do, so each search is compared within its own cell and seed.
    pairs = gridcast.significance(validation.div(validation.mean(axis="columns"), axis="index")).pairs
    yield "pairs", pairs[["first", "second", "mean_difference", "tukey_p", "holm_p", "differ"]]

    yield "node", pd.DataFrame(on_the_node(run, winners[scores["validation_rmse"].idxmin()])).T
    untuned = {(cell, seed): scored(run, {"cell": cell, "seed": seed}) for cell, seed in validation.index}
    yield "defaults", pd.DataFrame(untuned).T.groupby(level=0).mean()


if __name__ == "__main__":
    main(__doc__, tables, FULL, QUICK, seeds=2)
