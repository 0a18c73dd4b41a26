"""The architecture-search paper: four optimizers with and without TL-DSS, on measured irradiance.

    python -m benchmarks.papers.nas

The paper forecasts a trend that was smoothed with later readings. Here the searches forecast the readings,
and the trend is scored apart, from inputs that know only the past.
"""

from dataclasses import dataclass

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

SITE, TARGET, LAST_DAY = "honda_offenbach", "ghi_wm2", "2023-11-05"
OPTIMIZERS = ("abc", "ga", "de", "pso")
DAY_AHEAD = {"horizon_hours": 24}
LSTM = AS_THE_PAPERS | DAY_AHEAD | {"model": "lstm", "units": [64], "window_hours": 12}
# It learns by the loss that judges the searches, and at a constant rate so that its curves extrapolate.
LSTM |= {"loss": "pinball", "schedule": "constant", "impute": True}


@dataclass(frozen=True)
class Budget:
    optimizers: tuple[str, ...]
    training_days: int
    test_days: int
    trials: int
    epochs: int
    epoch_batches: int


FULL = Budget(OPTIMIZERS, training_days=730, test_days=84, trials=46, epochs=15, epoch_batches=8)
QUICK = Budget(("pso",), training_days=60, test_days=15, trials=8, epochs=2, epoch_batches=4)


def irradiance(run):
    days = run.budget.training_days + run.budget.test_days
    history = run.history(SITE).loc[:LAST_DAY, [TARGET]].tail(24 * days)
    return history, last_days(history, run.budget.test_days)


@kept
def searched(run, settings, optimizer, tl_dss):
    history, start = irradiance(run)
    tuning = gridcast.tune(
        run.site(SITE, forecast=settings),
        TARGET,
        optimizer=optimizer,
        space="nas",
        tl_dss=tl_dss,
        trials=run.budget.trials,
        stop_early=False,
        seed=settings["seed"],
        test_start=start.date(),
        test_days=0,
        store=run.folder / "study.db",
        workers=1,
        history=history,
    )
    trials = tuning.trials
    return settings | tuning.best, {
        "trials": len(trials),
        "search_cpu_s": float(trials["cpu_seconds"].sum()),
        "validation_found": float(trials["value"].min()),
        "validation_refit": tuning.search.value,
    }


@kept
def scored(run, settings):
    history, start = irradiance(run)
    return tested(run.site(SITE, forecast=settings), history, TARGET, start)


@kept
def trend_scored(run, settings):
    """Score the MSTL trend of the last eight test weeks, which can be worked out only afterwards."""
    history, _ = irradiance(run)
    days = min(56, run.budget.test_days)
    site = run.site(SITE, forecast=settings | {"trend_target": True, "history_days": 180})
    result = gridcast.backtest(site, TARGET, last_days(history, days).date(), days, history=history)
    return result.metrics[["rmse", "mae", "r2"]].to_dict("index")


def tables(run):
    common = LSTM | {"epochs": run.budget.epochs, "epoch_batches": run.budget.epoch_batches}
    seeds = [common | {"seed": seed} for seed in range(run.seeds)]
    results = {"untuned": [scored(run, settings) for settings in seeds]}
    for optimizer in run.budget.optimizers:
        for name, tl_dss in ((optimizer, False), (f"{optimizer} with TL-DSS", True)):
            searches = [searched(run, settings, optimizer, tl_dss) for settings in seeds]
            results[name] = [scored(run, best) | cost for best, cost in searches]
    results["gridcast's default"] = [scored(run, DAY_AHEAD)]
    yield "searches", scoreboard(results, "untuned")
    yield "trend", pd.DataFrame(trend_scored(run, seeds[0])).T


if __name__ == "__main__":
    main(__doc__, tables, FULL, QUICK, seeds=1)
