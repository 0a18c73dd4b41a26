"""Time the reader against `pandas.read_csv` with date parsing, on ten years of simulated 1-minute rows.

Run: python benchmarks/reading.py [YEARS]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from gridcast_datasets.reader import read_table

ZONE = "Europe/Berlin"
STYLES = {  # header, date format, whether it has offsets, and what pandas needs to be told
    "ISO, local clock": ("timestamp,load_kw,pv_kw", "%Y-%m-%d ", False, {}),
    "ISO with offsets": ("timestamp,load_kw,pv_kw", "%Y-%m-%dT", True, {}),
    "German, decimal comma": (
        "Zeit;Verbrauch [kW];PV [kW]",
        "%d.%m.%Y ",
        False,
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M:%S"},
    ),
}


def write(path, style, years):
    """Write the file a day at a time, and return its mean load."""
    header, date_format, offsets, options = STYLES[style]
    random, total, count = np.random.default_rng(0), 0.0, 0
    clock = [f"{minute // 60:02}:{minute % 60:02}:00" for minute in range(1440)]
    separator = options.get("sep", ",")
    with path.open("w") as file:
        print(header, file=file)
        for day in pd.date_range("2015-01-01", f"{2014 + years}-12-31", tz=ZONE):
            minutes = pd.date_range(day, day + pd.DateOffset(days=1), freq="min", inclusive="left")
            ahead = (minutes.tz_localize(None) - minutes.tz_convert(None)).seconds // 3600
            load, pv = random.uniform(0, 200, (2, len(minutes))).round(3)
            date, numbers = day.strftime(date_format), zip(load.tolist(), pv.tolist(), strict=True)
            for at, hours, (a, b) in zip(
                (minutes.hour * 60 + minutes.minute).tolist(), ahead.tolist(), numbers, strict=True
            ):
                values = f"{a}{separator}{b}".replace(".", options.get("decimal", "."))
                file.write(f"{date}{clock[at]}{f'+0{hours}:00' if offsets else ''}{separator}{values}\n")
            total, count = total + load.sum(), count + len(load)
    return total / count


def with_pandas(path, style):
    _, _, offsets, options = STYLES[style]
    if not offsets:
        return pd.read_csv(path, index_col=0, parse_dates=True, **options)
    frame = pd.read_csv(path, index_col=0)  # parse_dates leaves mixed offsets as text
    return frame.set_axis(pd.to_datetime(frame.index, utc=True, format="ISO8601"))


def with_gridcast(path, _):
    return read_table(path, ZONE).frame


def measure(read, path, style):
    started = time.process_time()
    frame = read(path, style)
    seconds = time.process_time() - started
    assert isinstance(frame.index, pd.DatetimeIndex)
    return (
        seconds,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        len(frame),
        frame.iloc[:, 0].mean(),
    )


def main(years):
    print(
        "| File | Rows | pandas, CPU s | gridcast, CPU s | Ratio | Peak GB, pandas / gridcast |\n"
        "|---|---|---|---|---|---|"
    )
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        for style in STYLES:
            mean = write(path := Path(folder, "meter.csv"), style, years)
            base, ours = (
                fresh.submit(measure, read, path, style).result() for read in (with_pandas, with_gridcast)
            )
            assert ours[2] == base[2] and np.isclose(ours[3], mean)
            print(
                f"| {style} | {ours[2]:,} | {base[0]:.1f} | {ours[0]:.1f} | {ours[0] / base[0]:.2f} "
                f"| {base[1]:.1f} / {ours[1]:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10)
