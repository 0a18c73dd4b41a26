"""A small simulated site whose models train in a moment, and the command line run in this process."""

import copy
import sys
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import tomli_w

from gridcast.cli.app import main
from gridcast.site import Site
from gridcast_core.files import csv_text
from gridcast_datasets.demo import TIMEZONE, simulate_office

DAY = "2025-06-18"
SITE = {
    "name": "Office",
    "timezone": TIMEZONE,
    "country": "US",
    "latitude": 36.1,
    "longitude": -79.95,
    "tariff": {"currency": "USD", "import_price": "price_per_kwh", "demand_charge_per_kw": 10},
    "battery": [{"name": "store", "capacity_kwh": 200, "charge_kw": 100, "discharge_kw": 100}],
    "forecast": {"model": "rbagcn", "epochs": 1, "epoch_batches": 3},
    "planning": {"scenarios": 4},
}


@cache
def _simulated(first, last):
    frame = simulate_office(first, last)
    return frame.assign(price_per_kwh=np.where((frame.index.hour >= 16) & (frame.index.hour < 21), 0.3, 0.1))


def history(first=date(2025, 5, 1), last=date(2025, 6, 21)):
    return _simulated(first, last).copy()


def at(text):
    return pd.Timestamp(text, tz=TIMEZONE)


def settings(**changes):
    return copy.deepcopy(SITE) | changes


def office(folder, **changes):
    return Site.parse(settings(**changes), folder / "site.toml")


def write_site(folder, frame=None, name="site.toml", **changes):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "meter.csv").write_text(csv_text(history() if frame is None else frame))
    (folder / name).write_text(tomli_w.dumps(settings(**{"data": {"history": "meter.csv"}} | changes)))
    return folder / name


def run(*arguments):
    """Return the command's exit status."""
    before, sys.argv = sys.argv, ["gridcast", *map(str, arguments)]
    try:
        main()
    except SystemExit as stop:
        return stop.code
    finally:
        sys.argv = before
