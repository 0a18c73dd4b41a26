"""CPU time and memory of the default fit, on one history and on ten times as much.

GRIDCAST_DATA=... python benchmarks/forecast_scaling.py
"""

import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import pandas as pd

from gridcast import ForecastSettings, Place, fit


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cost(history, days):
    began, before = time.process_time(), peak_mb()
    fit(history.iloc[-24 * days :], "load_kw", ForecastSettings(history_days=days), Place("US"))
    return f"| {days} | {time.process_time() - began:.1f} | {peak_mb() - before:.0f} |"


if __name__ == "__main__":
    table = pd.read_csv(Path(os.environ["GRIDCAST_DATA"], "sites/pjm_east_grid.csv.gz"), index_col=0)
    table.index = pd.to_datetime(table.index, utc=True).tz_convert("America/New_York")
    print("| Days | CPU seconds | Memory added, MB |\n|---|---|---|")
    for days in (365, 3650):
        with ProcessPoolExecutor(1) as fresh_process:
            print(fresh_process.submit(cost, table.asfreq("h"), days).result(), flush=True)
