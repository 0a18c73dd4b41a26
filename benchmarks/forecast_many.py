"""`forecast_many` beside Chronos-2 without covariates, on the corpus's 193 London homes.

    GRIDCAST_DATA=... python benchmarks/forecast_many.py

Both forecast one day for all the homes in one call. Imports and the loading of weights are not timed.
"""

import os
import time

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from chronos import Chronos2Pipeline
from forecast_corpus import folder
from forecast_peers import LEVELS

import gridcast

MIDNIGHT = pd.Timestamp("2013-11-13", tz="Europe/London")


def run_gridcast(past):
    history = past.rename_axis(index="ds", columns="unique_id").stack().rename("y").reset_index()
    gridcast.forecast_many(history[history["unique_id"] == past.columns[0]], timezone="Europe/London")
    began = time.process_time()
    forecast = gridcast.forecast_many(history, timezone="Europe/London", country="GB")
    return forecast[["q10", "q50", "q90"]].to_numpy().reshape(-1, 24, 3), time.process_time() - began


def run_chronos2(past):
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")
    began = time.process_time()
    contexts = list(past.iloc[-2048:].to_numpy("float32", copy=True).T)
    quantiles, _ = pipeline.predict_quantiles(contexts, 24, quantile_levels=LEVELS, batch_size=16)
    return np.array([each[0].numpy() for each in quantiles]), time.process_time() - began


def main():
    homes = pd.read_parquet(folder() / "lcl.parquet")
    past, actual = homes[homes.index < MIDNIGHT], homes[homes.index >= MIDNIGHT].iloc[:24].to_numpy().T
    for run in (run_gridcast, run_chronos2):
        quantiles, seconds = run(past)
        errors = actual[..., None] - quantiles.clip(0)
        score = 100 * np.nanmean(errors * (np.array(LEVELS) - (errors < 0))) / np.nanmean(actual)
        print(
            f"{run.__name__[4:]}: score {score:.2f}, {1000 * seconds / len(actual):.1f} CPU ms a meter",
            flush=True,
        )


if __name__ == "__main__":
    main()
