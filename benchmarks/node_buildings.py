"""The series that a node's model is pretrained on, developed on and judged on. No building is in two sets."""

import os
from functools import cache
from pathlib import Path

import pandas as pd

ZONES = {"aew_aargau_b": "Europe/Zurich", "honda_offenbach": "Europe/Berlin", "rye_microgrid": "Europe/Oslo"}
SITES = [
    ("aew_aargau_b", "load_kw"),
    ("aew_aargau_b", "pv_kw"),
    ("honda_offenbach", "load_kw"),
    ("honda_offenbach", "pv_kw"),
    ("rye_microgrid", "load_kw"),
]
DRAWN = {
    "cambridge": (6, 3),
    "bdg2": (4, 2),
    "lcl": (4, 2),
    "citylearn2022": (2, 1),
    "german": (2, 1),
    "monash": (1, 1),
    "simbench": (1, 1),
}
"""How many of each source's buildings are held out, and how many serve development. They are drawn by lot."""


def data_folder():
    return Path(os.environ["GRIDCAST_DATA"])


@cache
def catalogue():
    """Return the corpus's buildings, each with its `role`: held out, development or other."""
    table = pd.read_csv(data_folder() / "corpus/buildings.csv").sample(frac=1, random_state=0)
    place = table.groupby("source").cumcount()
    held_out, development = zip(*table["source"].map(DRAWN), strict=True)
    table["role"] = "other"
    table.loc[place - held_out < development, "role"] = "development"
    table.loc[place < held_out, "role"] = "held out"
    return table.sort_index()


def building(file, name, timezone):
    readings = pd.read_parquet(data_folder() / f"corpus/{file}.parquet", columns=[name])[name]
    readings = readings.loc[readings.first_valid_index() : readings.last_valid_index()]
    return readings.tz_convert(timezone).rename("load_kw")


def buildings(role):
    """Return the hourly loads of one set, by name."""
    rows = catalogue().query("role == @role").itertuples()
    return {f"{row.source} {row.building}": building(row.source, row.building, row.timezone) for row in rows}


def sites():
    """Return the five series of the measured sites, by name."""
    series = {}
    for name, target in SITES:
        table = pd.read_csv(data_folder() / f"sites/{name}.csv.gz", usecols=["timestamp", target])
        times = pd.DatetimeIndex(pd.to_datetime(table["timestamp"], utc=True)).tz_convert(ZONES[name])
        series[f"{name} {target}"] = table[target].set_axis(times)
    return series
