"""What the five scripts share: options, public data, kept results, and scoring on a test period."""

import argparse
import hashlib
import json
import os
import time
import tomllib
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path

import pandas as pd

import gridcast

NAIVE = ("persistence", "seasonal_naive")
AS_THE_PAPERS = {"inputs": "window", "input_dropout": 0, "loss": "mse", "optimizer": "adam", "batch_size": 32}
"""Raw readings in, and squared error for the central forecast."""

fetch = cache(gridcast.fetch_dataset)


@dataclass(frozen=True)
class Run:
    budget: object
    """The script's own sizes."""
    seeds: int
    folder: Path
    mirror: str | None

    def history(self, name):
        return fetch(name, self.mirror).history

    def site(self, name, **tables):
        """Return the public site, with these tables in place of its own."""
        return gridcast.Site.parse(tomllib.loads(fetch(name, self.mirror).site_text) | tables, name)


def kept(unit):
    """Keep what `unit(run, ...)` returns as JSON in the run's folder, so that no work is repeated."""

    @wraps(unit)
    def recall(run, *arguments):
        digest = hashlib.sha256(repr((run.budget, arguments)).encode()).hexdigest()
        file = run.folder / "kept" / f"{unit.__name__}-{digest[:16]}.json"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(".draft")
            draft.write_text(json.dumps(unit(run, *arguments)))
            draft.replace(file)
        return json.loads(file.read_text())

    return recall


def errors(forecast, actual):
    """Return the papers' measures over the steps with a reading. MAPE skips those under 1% of the largest."""
    actual = actual.dropna()
    error = forecast[actual.index] - actual
    return {
        "rmse": float(error.pow(2).mean() ** 0.5),
        "mae": float(error.abs().mean()),
        "mape_pct": float(100 * (error / actual)[actual > 0.01 * actual.max()].abs().mean()),
        "r2": float(1 - error.pow(2).mean() / actual.var(ddof=0)),
    }


def tested(site, history, target, start):
    """Train the site's model up to `start`, and score it and the naive forecasts on the rest."""
    began = time.process_time()
    place = gridcast.Place(site.country, site.latitude, site.longitude)
    model = gridcast.fit(history[history.index < start], target, site.forecast, place, site.data.known_ahead)
    one_step = site.forecast.horizon_hours < 24
    forecasts = model.one_step(history, start) if one_step else day_by_day(model, history, start)
    actual = history[target].reindex(forecasts.index)
    return {
        **errors(forecasts["q50"], actual),
        "cpu_s": time.process_time() - began,
        "nodes": list(model.nodes),
        "naive": {name: errors(forecasts[name], actual) for name in NAIVE},
    }


def day_by_day(model, history, start):
    """Forecast each day at its midnight. The model reads only earlier rows and known-ahead columns."""
    later = history.loc[start:]
    days = [day for _, day in later.groupby(later.index.date)]
    return pd.concat(model.predict(history, day).join(model.naive(history, day)) for day in days)


def scoreboard(results, reference):
    """Average `{contender: [what tested gave for each seed]}`, and count the seeds that beat `reference`."""
    runs = {name: pd.DataFrame(seeds) for name, seeds in results.items()}
    rows = {}
    for name, seeds in runs.items():
        rows[name] = dict(
            seeds.select_dtypes("number").mean(), seeds=len(seeds), rmse_std=seeds["rmse"].std()
        )
        if name != reference and len(seeds) == len(runs[reference]):
            rows[name][f"seeds better than {reference}"] = (seeds["rmse"] < runs[reference]["rmse"]).sum()
    return pd.DataFrame.from_dict(rows | results[reference][0]["naive"], orient="index")


def midnight_after(history, share):
    """Return the midnight by which this share of the history has passed."""
    return history.index[int(share * len(history))].normalize()


def last_days(history, days):
    """Return the midnight at which the history's last `days` begin."""
    return history.index[-1].normalize() - pd.DateOffset(days=days - 1)


def main(description, tables, full, quick, seeds=3):
    """Run a script from the command line: print each of its `tables(run)`, and save it as CSV."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a tiny budget and one seed, to see it work")
    parser.add_argument("--seeds", type=int, help=f"{seeds} by default. More extend an earlier run")
    parser.add_argument("--out", type=Path, default=Path("out/papers", Path(parser.prog).stem))
    options = parser.parse_args()
    data = os.environ.get("GRIDCAST_DATA")
    run = Run(
        budget=quick if options.quick else full,
        seeds=options.seeds or (1 if options.quick else seeds),
        folder=options.out / "quick" if options.quick else options.out,
        mirror=str(Path(data, "originals")) if data else None,
    )
    for name, table in tables(run):
        table.to_csv(run.folder / f"{name}.csv")
        shown = table.to_string(max_rows=40, na_rep="", float_format="{:.4g}".format)
        print(f"\n{name}\n{shown}", flush=True)
    print(f"\nThis run took {time.process_time():.0f} CPU seconds. Its tables are in {run.folder}.")
