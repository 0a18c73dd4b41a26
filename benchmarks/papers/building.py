"""The building paper: its GA against random search and its hand-set network, one hour ahead.

    python -m benchmarks.papers.building

The paper's fitness is the test error. Here it is the validation loss, and the test period is scored once.
"""

from dataclasses import dataclass

import gridcast
from benchmarks.papers.common import AS_THE_PAPERS, kept, main, midnight_after, scoreboard, tested

SITE, TARGET, LAST_DAY = "ucsd_student_services", "load_kw", "2018-11-30"
MODELS = ("rnn", "lstm")
OPTIMIZERS = ("building_ga", "random")
ONE_HOUR = {"horizon_hours": 1}
HAND_SET = {
    **AS_THE_PAPERS,
    **ONE_HOUR,
    "window_hours": 20,
    "units": [40, 40, 40],
    "activation": "tanh",
    "learning_rate": 0.01,
    "dropout": 0.15,
    "batch_size": 10,
    "epochs": 5,
}


@dataclass(frozen=True)
class Budget:
    hours: int
    population: int
    trials: int
    epoch_batches: int


FULL = Budget(hours=11_232, population=10, trials=30, epoch_batches=12)
QUICK = Budget(hours=1_200, population=4, trials=4, epoch_batches=3)


def hourly(run):
    history = run.history(SITE).loc[:LAST_DAY, [TARGET]].resample("1h").mean().tail(run.budget.hours)
    return history, midnight_after(history, 0.8)


@kept
def searched(run, settings, optimizer):
    """Return the settings that the search ends with. Its first trial is the hand-set network."""
    history, start = hourly(run)
    tuning = gridcast.tune(
        run.site(SITE, forecast=settings),
        TARGET,
        optimizer=optimizer,
        space="building",
        trials=run.budget.trials,
        population=run.budget.population,
        seed=settings["seed"],
        test_start=start.date(),
        test_days=0,
        store=run.folder / "study.db",
        workers=1,
        history=history,
    )
    return {"settings": settings | tuning.best, "validation_loss": tuning.search.value}


@kept
def scored(run, settings):
    history, start = hourly(run)
    return tested(run.site(SITE, forecast=settings), history, TARGET, start)


def tables(run):
    batches = run.budget.epoch_batches
    for model in MODELS:
        references = [
            HAND_SET | {"model": model, "seed": seed, "epoch_batches": batches} for seed in range(run.seeds)
        ]
        results = {"hand-set": [scored(run, settings) for settings in references]}
        for optimizer in OPTIMIZERS:
            winners = [searched(run, settings, optimizer) for settings in references]
            results[optimizer] = [scored(run, winner["settings"]) | winner for winner in winners]
        results["hand-set, trained ten times as long"] = [
            scored(run, settings | {"epoch_batches": 10 * batches}) for settings in references
        ]
        results["gridcast's default"] = [scored(run, ONE_HOUR)]
        yield model, scoreboard(results, "building_ga")


if __name__ == "__main__":
    main(__doc__, tables, FULL, QUICK)
