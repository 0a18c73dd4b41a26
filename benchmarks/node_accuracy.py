"""Export a node's model for real series, and score every form on the held-out fifth.

    GRIDCAST_DATA=FOLDER python benchmarks/node_accuracy.py

It needs the `tflite` extra. Finished rows are kept in --cache, so a second run carries on.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.jobs.node import export_node
from gridcast.jobs.node_link import site_readings
from gridcast.node.training import rmse
from gridcast.node.windows import split_windows
from gridcast.site import Site

ZONES = {"aew_aargau_b": "Europe/Zurich", "honda_offenbach": "Europe/Berlin", "rye_microgrid": "Europe/Oslo"}
CASES = [
    ("aew_aargau_b", "load_kw", {}),
    ("aew_aargau_b", "pv_kw", {}),
    ("honda_offenbach", "load_kw", {}),
    ("honda_offenbach", "pv_kw", {}),
    ("rye_microgrid", "load_kw", {}),
    ("aew_aargau_b", "load_kw", {"time_of_day": True}),
    ("honda_offenbach", "pv_kw", {"time_of_day": True}),
    ("honda_offenbach", "pv_kw", {"optimizer": "doavns", "flash_kb": 4}),
]
FORMS = ["persistence", "torch", "c_integer", "tflite_16x8"]
HEADINGS = ["Series", "Options", "Network", "Linear", "Persistence", "torch", "C integer", "TFLite 16x8"]
HEADINGS += ["C float gap", "TFLite float gap", "C integer gap", "CPU s"]


def linear_rmse(split):
    """The error of least squares on the same inputs: what a node could do with no network at all."""
    seen, unseen = (
        np.column_stack([part.inputs.reshape(len(part), -1), np.ones(len(part))])
        for part in (split.training, split.test)
    )
    weights = np.linalg.lstsq(seen, split.training.actual, rcond=1e-6)[0]
    return rmse(np.maximum(unseen @ weights, split.signal.lowest), split.test.actual)


def row(name, target, options):
    history = pd.read_csv(Path(os.environ["GRIDCAST_DATA"], "sites", f"{name}.csv.gz"))
    history = history.set_index(pd.to_datetime(history.pop("timestamp"), utc=True))[[target]]
    site = Site.parse({"timezone": ZONES[name]}, name)
    started = time.process_time()
    export = export_node(site, target, history=history, tflite_16x8=True, **options)
    seconds = time.process_time() - started
    linear = linear_rmse(split_windows(site_readings(site, target, history), export.settings))
    return [
        f"`{name}`, {target}",
        ", ".join(f"{key}={value}" for key, value in options.items()),
        str(export.settings.shape),
        *(f"{error:.3f}" for error in (linear, *export.scores["rmse"][FORMS])),
        *(f"{gap:.1e}" for gap in export.scores["from_torch"][["c_float", "tflite_float32", "c_integer"]]),
        f"{seconds:.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("out/benchmarks/node"))
    cache = parser.parse_args().cache
    cache.mkdir(parents=True, exist_ok=True)
    print(f"| {' | '.join(HEADINGS)} |\n|---|---|---|" + "--:|" * (len(HEADINGS) - 3))
    for name, target, options in CASES:
        kept = cache / f"{'-'.join([name, target, *options])}.txt"
        if not kept.exists():
            kept.write_text(f"| {' | '.join(row(name, target, options))} |")
        print(kept.read_text(), flush=True)


if __name__ == "__main__":
    main()
