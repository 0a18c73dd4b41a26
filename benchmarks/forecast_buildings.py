"""Day-ahead accuracy and CPU time on buildings that the pretrained network has never seen.

    GRIDCAST_DATA=... python benchmarks/forecast_buildings.py peer_chronos2 blend rbagcn_pretrained

A model is a peer, or one of gridcast's with any settings after it, as in `blend,seed=1`.
`blend@14` is given only the last 14 days before each forecast, and is fitted anew on them.
Finished buildings are kept in the --out folder, so a run resumes.
"""

import argparse
import json
import os
import time
import tomllib
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import holidays
import numpy as np
import pandas as pd
from forecast_accuracy import score
from forecast_corpus import DEVELOPMENT, TEST, folder, members
from forecast_peers import PEERS

SUITES = {"development": DEVELOPMENT, "test": TEST}
DAYS = 28
LEVELS = [0.1, 0.5, 0.9, 0.95, 0.99]
FIRST_DAY = {
    "bdg2": "2017-01-09",
    "monash": "2020-01-13",
    "citylearn2022": "2016-11-21",
    "lcl": "2013-04-23",
    "simbench": "2016-04-22",
    "office_m": "2015-04-23",
    "school_m": "2014-04-23",
    "metalworking": "2018-04-23",
}
"""After a year of history where a building has two, and otherwise after 16 weeks."""
DAYS_APART = {"bdg2": 13, "monash": 11}
USUAL_DAYS_APART = 9


def read(source, name):
    """Return the building's table, its country, and the midnights from which it is forecast."""
    about = pd.read_csv(folder() / "buildings.csv", index_col=["source", "building"]).loc[source, name]
    load = pd.read_parquet(folder() / f"{source}.parquet", columns=[name])[name]
    table = load.loc[load.first_valid_index() : load.last_valid_index()].to_frame("load_kw").asfreq("h")
    if pd.notna(about["temperature_column"]):
        table["temp_c"] = pd.read_parquet(folder() / f"{source}_temp.parquet")[about["temperature_column"]]
    apart = f"{DAYS_APART.get(source, USUAL_DAYS_APART)}D"
    days = pd.date_range(FIRST_DAY.get(name) or FIRST_DAY[source], periods=DAYS, freq=apart)
    return (
        table.astype(float).tz_convert(about["timezone"]),
        about["country"],
        days.tz_localize(about["timezone"]),
    )


def issues(table, midnights):
    """Yield the past and the known-ahead columns of each day."""
    for midnight in midnights:
        first, last = table.index.searchsorted([midnight, midnight + pd.DateOffset(days=1)])
        yield table.iloc[:first], table.iloc[first:last].drop(columns="load_kw")


def run_peer(name, table, country, midnights):
    public = holidays.country_holidays(country)
    table = table.assign(off=[float(day.weekday() > 4 or day in public) for day in table.index.date])
    forecast = PEERS[name](table[table.index < midnights[0]], "load_kw")
    return pd.concat(
        pd.DataFrame(forecast(past, ahead), ahead.index, ["q10", "q50", "q90"])
        for past, ahead in issues(table, midnights)
    )


def run_gridcast(name, table, country, midnights):
    from gridcast import fit

    specification, _, days = name.partition("@")
    model, *changes = specification.split(",")
    settings, forecaster, forecasts = {"model": model, **tomllib.loads("\n".join(changes))}, None, []
    for past, ahead in issues(table, midnights):
        past = past.iloc[-24 * int(days or 0) :]
        if days or not forecaster:
            forecaster = fit(past, "load_kw", settings, country, list(ahead))
        forecasts.append(forecaster.predict(past, ahead, LEVELS, weather="observed"))
    return pd.concat(forecasts)


def tails(forecasts, actual):
    """Return the percentage of readings above q95 and q99, where a model gives those."""
    actual = actual.reindex(forecasts.index).dropna()
    return {
        f"above_{name}": 100 * (actual > forecasts.loc[actual.index, name]).mean()
        for name in forecasts.filter(["q95", "q99"])
    }


def measure(name, source, building, out):
    record = out / f"{name}-{source}-{building}.json"
    if not record.exists():
        table, country, midnights = read(source, building)
        began = time.process_time()
        forecasts = (run_peer if name in PEERS else run_gridcast)(name, table, country, midnights)
        seconds = time.process_time() - began
        actual = table["load_kw"]
        forecasts.to_csv(record.with_suffix(".csv"))
        record.write_text(
            json.dumps({**score(forecasts, actual), **tails(forecasts, actual), "cpu_s": seconds})
        )
    return json.loads(record.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", help="The first is the reference.")
    parser.add_argument("--suite", choices=SUITES, default="development")
    parser.add_argument("--every", type=int, default=1, help="Take only every so many buildings.")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/buildings"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    table, country, midnights = read(*members(DEVELOPMENT)[0][1:])
    run_gridcast("blend@14", table, country, midnights[:1])  # so that no building's time includes imports

    results = pd.DataFrame(
        {"model": name, "set": group, "building": building, **measure(name, source, building, options.out)}
        for name in options.models
        for group, source, building in members(SUITES[options.suite])[:: options.every]
    )
    reference = results[results["model"] == options.models[0]].set_index("building")["score"]
    results["ratio"] = results["score"] / results["building"].map(reference)
    print(
        results.pivot_table(["score", "ratio"], ["set", "building"], "model", sort=False).round(3).to_string()
    )
    by_set = results.drop(columns=["building", "score"]).groupby(["set", "model"], sort=False)
    summary = by_set.mean().assign(ratio=by_set["ratio"].agg(lambda ratios: np.exp(np.log(ratios).mean())))
    print(f"\n{summary.sort_index(level=0, sort_remaining=False).round(3).to_string()}")


if __name__ == "__main__":
    main()
