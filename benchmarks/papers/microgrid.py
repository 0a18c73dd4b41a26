"""The microgrid paper: FRIF, PDO, RBAGCN and GGO one step ahead, then load flattening and battery life.

    python -m benchmarks.papers.microgrid

Filters, scales and selection see the past only, and errors are in kW.
"""

from dataclasses import dataclass

import pandas as pd

import gridcast
from benchmarks.papers.common import AS_THE_PAPERS, kept, main, midnight_after, scoreboard, tested

TARGET = "load_kw"
LAST_DAYS = {"belgium_home_sensors": "2016-05-26", "ucsd_trade_street": "2018-06-30"}
BATTERY_SITE, REPLAY_START = "ucsd_trade_street", "2018-06-01"
DEMAND_CHARGES = (0, 12)
LAGS = 6
WHOLE = {"model": "rbagcn", "frif": True, "select": "pdo", "ggo": True}
CONTENDERS = {
    "whole method": WHOLE,
    "without FRIF": WHOLE | {"frif": False},
    "without PDO": WHOLE | {"select": None},
    "without GGO": WHOLE | {"ggo": False},
    "without the graph": WHOLE | {"model": "rbagcn_no_edges"},
    "RNN": {"model": "rnn", "units": [64, 64]},
    "LSTM": {"model": "lstm", "units": [128, 128], "dropout": 0.2},
    "GRU": {"model": "gru", "units": [128, 128], "activation": "relu"},
    "GA-DNN": {"model": "ga_dnn"},
    "ABMO-ANN": {"model": "abmo_ann"},
}


@dataclass(frozen=True)
class Budget:
    sites: tuple[str, ...]
    days: int
    epochs: int
    epoch_batches: int
    replay_days: int
    life_years: float


FULL = Budget(tuple(LAST_DAYS), days=84, epochs=3, epoch_batches=80, replay_days=30, life_years=11)
QUICK = Budget(("ucsd_trade_street",), days=14, epochs=1, epoch_batches=6, replay_days=2, life_years=0.02)


@kept
def scored(run, name, settings):
    """Split 70/15/15, and forecast each step of the last part from the steps before it."""
    history = run.history(name).loc[: LAST_DAYS[name]]
    step_hours = (history.index[1] - history.index[0]).total_seconds() / 3600
    history = history.tail(round(24 * run.budget.days / step_hours))
    shape = {"horizon_hours": step_hours, "validation_days": round(0.15 * len(history) * step_hours / 24)}
    if settings.get("inputs") == "window":
        shape["window_hours"] = LAGS * step_hours
    return tested(run.site(name, forecast=settings | shape), history, TARGET, midnight_after(history, 0.85))


def forecasts(run, name):
    common = AS_THE_PAPERS | {"epochs": run.budget.epochs, "epoch_batches": run.budget.epoch_batches}
    common["max_sensors"] = 8
    results = {
        contender: [scored(run, name, common | own | {"seed": seed}) for seed in range(run.seeds)]
        for contender, own in CONTENDERS.items()
    }
    results["gridcast's default"] = [scored(run, name, {})]
    return scoreboard(results, "whole method")


def microgrid(run, demand_charge=0, **tables):
    """Return the site with its example battery and tariff, and its load and PV by the hour."""
    tariff = run.site(BATTERY_SITE).tariff.model_dump(exclude_unset=True) | {
        "demand_charge_per_kw": demand_charge
    }
    history = run.history(BATTERY_SITE)[["load_kw", "pv_kw"]].resample("1h").mean()
    return run.site(BATTERY_SITE, forecast={"model": "ann"}, tariff=tariff, **tables), history


@kept
def flattening(run, demand_charge):
    """Replay real days, and describe the exchange with the grid under each strategy."""
    site, history = microgrid(run, demand_charge)
    replay = gridcast.simulate(
        site, REPLAY_START, run.budget.replay_days, cache=run.folder / "forecasts", history=history
    )
    grid = pd.DataFrame({strategy: own.steps["grid_kw"] for strategy, own in replay.runs.items()})
    figures = {"peak_kw": grid.max(), "std_kw": grid.std(), "saving": replay.strategies["saving"]}
    return pd.DataFrame(figures).to_dict("index")


def battery_life(run):
    """Live the battery's life with and without a price on wear. `life` resumes from its own cache."""
    site, history = microgrid(run, planning={"scenarios": 0}, life={"history_years": 1, "retrain_days": 365})
    options = {"strategies": ["wear_blind", "wear_aware"], "cache": run.folder / "forecasts", "workers": 1}
    return gridcast.life(site, run.budget.life_years, history=history, **options)


def tables(run):
    for name in run.budget.sites:
        yield name, forecasts(run, name)
    replays = {charge: pd.DataFrame(flattening(run, charge)).T for charge in DEMAND_CHARGES}
    yield "flattening", pd.concat(replays, names=["demand_charge", "strategy"])

    study = battery_life(run)
    study.save(run.folder / "life")  # its report draws the capacity curves
    yield (
        "life",
        study.cases[["days_to_80", "projected_days_to_80", "first_year_saving", "replacements", "npv"]],
    )
    yield "capacity", study.daily["soh"].unstack("strategy").iloc[::-365].sort_index()


if __name__ == "__main__":
    main(__doc__, tables, FULL, QUICK, seeds=2)
