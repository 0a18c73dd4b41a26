"""CPU time and error of TL-DSS against the plain search, on two years of measured irradiance.

    GRIDCAST_DATA=... python benchmarks/tl_dss.py

Everything is kept in the --out folder, so a run resumes.
"""

import argparse
from datetime import date
from pathlib import Path

import pandas as pd
from forecast_accuracy import Case, read
from tuning import site_of, tested

from gridcast.inputs import load_inputs
from gridcast.jobs.tune import search_options, validation_loss
from gridcast.tuning import Watch, minimize
from gridcast.tuning.architecture import search_architecture
from gridcast.tuning.network_spaces import PAPER_SPACES, as_changes

CASE = Case("honda_offenbach", "ghi_wm2", "2023-08-14")
SPACE = PAPER_SPACES["nas"]
# The paper's window, horizon, optimizer and batch. Epochs are short, to fit a small machine.
SETTINGS = {
    "model": "lstm",
    "units": [64],
    "inputs": "window",
    "window_hours": 12,
    "horizon_hours": 24,
    "optimizer": "adam",
    "schedule": "constant",
    "batch_size": 32,
    "epochs": 15,
    "epoch_batches": 8,
}


def run(optimizer, seed, trials, memory, folder):
    history, own = read(CASE)[[CASE.target]], SETTINGS | {"seed": seed}
    inputs = load_inputs(site_of(CASE, **own), history)
    loss = validation_loss(inputs, CASE.target, None, date.fromisoformat(CASE.start), stop_early=False)
    loss({"epochs": 1}, Watch())  # so that neither search pays for imports or samples
    options = {"optimizer": optimizer, "seed": seed, "store": folder / "study.db"}
    searches = {
        "plain": minimize(
            loss,
            SPACE,
            trials=trials,
            memory=memory,
            **search_options(loss, SPACE),
            **options,
        ),
        "tl_dss": search_architecture(loss, SPACE, trials, None, **options),
    }
    for name, search in searches.items():
        yield {
            "optimizer": optimizer,
            "seed": seed,
            "search": name,
            "trials": len(search.records),
            "cpu_s": sum(charged(trial, memory) for trial in search.records),
            "epochs": search.best.get("epochs", SETTINGS["epochs"]),
            "validation": search.value,
            **tested(CASE, history, own | as_changes(search.best, loss.settings), folder / "tests.json"),
        }


def charged(trial, memory):
    """A trial shared with an earlier search is charged what it cost there."""
    return trial.cpu_seconds or next(
        one.cpu_seconds for one in memory.values() if one.settings == trial.settings
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("optimizers", nargs="*", default=["pso", "de", "ga", "abc"])
    parser.add_argument("--trials", type=int, default=46)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/tl_dss"))
    options = parser.parse_args()
    rows = []
    for seed in range(options.seeds):
        memory = {}
        for optimizer in options.optimizers:
            rows += run(optimizer, seed, options.trials, memory, options.out)
            print(pd.DataFrame(rows[-2:]).round(3).to_string(index=False), flush=True)
    table = pd.DataFrame(rows).drop(columns="seed")
    means = table.drop(columns="optimizer").groupby("search").mean()
    print(f"\n{means.round(3).to_string()}\n\nTL-DSS over plain\n{means.loc['tl_dss'] / means.loc['plain']}")


if __name__ == "__main__":
    main()
