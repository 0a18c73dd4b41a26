"""GEFCom2014's solar track (Hong et al., 2016), through the public `fit` and `predict`.

Each task trains on all earlier rows, and forecasts a month from its weather forecasts alone. The score is
the pinball loss over 99 quantiles, all hours and three plants. Finished tasks are kept, so a run resumes.

    python benchmarks/forecast_gefcom.py [--tasks 1 2 3] [--neighbours] [--model NAME]
"""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gridcast

LEVELS = np.arange(1, 100) / 100
NAMES = {"pv_per_unit": "pv_kw", "fc_ghi_w_m2": "ghi_wm2", "fc_temp_c": "temp_c"}
DATA = Path(os.environ["GRIDCAST_DATA"], "nwp")


def plants(neighbours):
    rows = pd.read_csv(DATA / "gefcom2014_solar.csv.gz", index_col="timestamp", parse_dates=True)
    own = {
        zone: table.filter(regex="^(pv|fc)_").rename(columns=NAMES) for zone, table in rows.groupby("zone")
    }
    for zone, table in own.items():
        others = [
            own[other][["ghi_wm2", "fc_cloud"]].add_suffix(f"_{other}") for other in own if other != zone
        ]
        yield table.join(others) if neighbours else table


def score(table, task, model):
    start = pd.Timestamp("2013-03-01", tz="UTC") + pd.DateOffset(months=task)
    past = table[table.index < start]
    month = table[(table.index >= start) & (table.index < start + pd.DateOffset(months=1))]
    weather = month.drop(columns="pv_kw")
    forecast = gridcast.fit(past, "pv_kw", model, known_ahead=list(weather)).predict(past, weather, LEVELS)
    errors = month[["pv_kw"]].to_numpy() - forecast.to_numpy()
    return float(np.nanmean(errors * (LEVELS - (errors < 0))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, nargs="+", default=range(4, 15), help="develop on 1 to 3")
    parser.add_argument(
        "--neighbours", action="store_true", help="add the other plants' irradiance and cloud"
    )
    parser.add_argument("--model")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/gefcom"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    results = {}
    for task in options.tasks:
        record = options.out / f"{options.model or 'default'}{'-neighbours' * options.neighbours}-{task}.json"
        if not record.exists():
            began = time.process_time()
            scores = [score(table, task, options.model) for table in plants(options.neighbours)]
            record.write_text(json.dumps({"gridcast": np.mean(scores), "cpu_s": time.process_time() - began}))
        results[f"task{task}"] = json.loads(record.read_text())
    table = pd.DataFrame(results).T
    table["winner"] = (
        pd.read_csv(DATA / "gefcom2014_solar_leaderboard.csv").iloc[0].filter(like="task").astype(float)
    )
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(5).to_string())


if __name__ == "__main__":
    main()
