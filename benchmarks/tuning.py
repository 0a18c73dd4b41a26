"""What 30 trials of each optimizer are worth on the test period of two real loads.

    GRIDCAST_DATA=... python benchmarks/tuning.py

Trials train RBAGCN for a quarter of its default steps, so that 1,800 of them fit a small machine;
--full-size trains it in full. Everything is kept in the --out folder, so a run resumes.
"""

import argparse
import json
from datetime import date
from pathlib import Path

import pandas as pd
from forecast_accuracy import SITES, SUITES, read

from gridcast.forecast.search.spaces import as_changes, space_for
from gridcast.inputs import load_inputs
from gridcast.jobs.backtest import backtest
from gridcast.jobs.tune import search_options, validation_loss
from gridcast.site import Site
from gridcast.tuning import minimize
from gridcast.tuning.statistics import significance
from gridcast_core.files import write_files

OPTIMIZERS = ("ggo", "ihow", "doavns", "ga", "tpe", "random")
CASES = [
    case
    for case in SUITES["test"]
    if case.target == "load_kw" and case.site in ("honda_offenbach", "rye_microgrid")
]
SHORT = {"horizon_hours": 24, "epochs": 4, "epoch_batches": 16}


def site_of(case, **forecast):
    place = dict(zip(("timezone", "country", "latitude", "longitude"), SITES[case.site], strict=True))
    return Site.parse({**place, "forecast": forecast}, "the benchmark")


def tested(case, history, settings, record):
    """Return the settings' test metrics, from the `record` file if they were scored before."""
    scores, key = json.loads(record.read_text()) if record.exists() else {}, json.dumps(settings)
    if key not in scores:
        result = backtest(site_of(case, **settings), case.target, case.start, case.days, history=history)
        scores[key] = result.metrics.iloc[0][["pinball_pct", "rmse"]].to_dict()
        write_files(record.parent, {record.name: json.dumps(scores)})
    return scores[key]


def run(case, seed, size, folder):
    """Yield a row for each contender. The seed is both the search's and the training's."""
    history, own = read(case), {"model": "rbagcn", "seed": seed, **size}
    inputs = load_inputs(site_of(case, **own), history)
    loss = validation_loss(inputs, case.target, None, date.fromisoformat(case.start))
    space, memory = space_for(loss.settings), {}
    options = {"seed": seed, "store": folder / f"{case.site}.db", **search_options(loss, space)}

    def row(name, settings, **more):
        test = tested(case, history, settings, folder / f"{case.site}.json")["pinball_pct"]
        return {"site": case.site, "seed": seed, "contender": name, "test": test, **more}

    for name in OPTIMIZERS:
        search = minimize(loss, space, optimizer=name, trials=30, memory=memory, **options)
        if name == OPTIMIZERS[0]:
            first = search.records[0]
            yield row("untuned", own | as_changes(first.settings, loss.settings), validation=first.value)
        seconds = search.trials["cpu_seconds"]
        cost = {"cpu_s": seconds.sum(), "trained": (seconds > 0).sum()}
        cost["stopped"] = (search.trials["state"] == "stopped").sum()
        yield row(name, own | as_changes(search.best, loss.settings), validation=search.value, **cost)
    if size:
        yield row("untuned, full size", {"model": "rbagcn", "seed": seed})


def report(results):
    test, validation = (
        results.pivot_table(figure, ["site", "seed"], "contender", sort=False)
        for figure in ("test", "validation")
    )
    change, found = (100 * (table.div(table["untuned"], axis=0) - 1) for table in (test, validation))
    means = test.groupby("site").mean()
    print(
        "\n| Search | Honda | Rye | Test change, % | Runs better | Validation change, % |\n"
        + "|---" * 6
        + "|"
    )
    for name, runs in change.items():
        cells = [name, *(f"{score:.3f}" for score in means[name]), "", "", ""]
        if name != "untuned":
            cells[3:5] = f"{runs.mean():+.1f} ± {runs.sem():.1f}", f"{(runs < 0).sum()} of {len(runs)}"
        if name in OPTIMIZERS:
            cells[5] = f"{found[name].mean():+.1f}"
        print("|", " | ".join(cells), "|")
    if len(change) > 2:
        print("", *significance(change[list(OPTIMIZERS)]).findings, sep="\n")
    cpu_s, trained, stopped = results[["cpu_s", "trained", "stopped"]].sum()
    print(f"{trained:.0f} trainings of {cpu_s / trained:.2f} CPU seconds each; {stopped:.0f} stopped early")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--full-size", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/tuning"))
    options = parser.parse_args()
    rows = []
    for seed in range(options.seeds):
        for case in CASES:
            for row in run(case, seed, {} if options.full_size else SHORT, options.out):
                rows.append(row)
                print(*row.values(), flush=True)
    report(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
