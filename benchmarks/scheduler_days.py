"""The real days that the scheduler's benchmarks share.

A Swiss business's load and PV (AEW B, 28 days from 13 May 2019) meet the German day-ahead prices of the same
dates in 2024, when they often fell below zero.
"""

import os
from pathlib import Path

import pandas as pd

ZONE = "Europe/Berlin"
DAYS, STEPS = 28, 96
FEES_PER_KWH = 0.12
BATTERY = {
    "capacity_kwh": 100,
    "charge_kw": 50,
    "discharge_kw": 50,
    "charge_efficiency": 0.95,
    "discharge_efficiency": 0.95,
    "soc_min": 0.1,
    "soc_max": 0.9,
}
PLAIN_SITE = {
    "timezone": ZONE,
    "grid": {"import_limit_kw": 400, "export_limit_kw": 400},
    "pv": {"curtailable": True},
    "tariff": {"import_price": "price", "import_adder_per_kwh": FEES_PER_KWH, "export_price": "price"},
    "battery": [BATTERY | {"soc_end": 0.5, "wear_cost_per_kwh": 0.02}],
}
THREE_LOADS = [
    {"name": "pump", "power_kw": 10, "hours": 4, "interruptible": True},
    {"name": "compressor", "power_kw": 20, "hours": 2, "interruptible": True},
    {"name": "kiln", "power_kw": 15, "hours": 3, "interruptible": False},
]


def read(name):
    table = pd.read_csv(Path(os.environ["GRIDCAST_DATA"], name), index_col="timestamp")
    return table.set_axis(pd.to_datetime(table.index, utc=True).tz_convert(ZONE))


def real_days():
    """Return one frame a day, with load_kw, pv_kw and price."""
    flows = read("sites/aew_aargau_b.csv.gz").loc["2019-05-13":"2019-06-09", ["load_kw", "pv_kw"]]
    prices = read("prices/de_lu_day_ahead_2021_2025.csv.gz").loc["2024-05-13":"2024-06-09", "price_per_kwh"]
    days = flows.assign(price=prices.to_numpy().repeat(4))
    return [days.iloc[day * STEPS : (day + 1) * STEPS] for day in range(DAYS)]
