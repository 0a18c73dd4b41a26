"""The policy's development cases: seeded seasons of public buildings and homes, with example batteries."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from replay_sites import FLAT_WEAR, MARKET, TIME_OF_USE, battery_of

from gridcast import Site

DATA = Path(os.environ["GRIDCAST_DATA"])
SOURCES = ("bdg2", "cambridge", "german_15min", "cambridge", "bdg2", "simbench_15min", "monash")
SIZES_KWH = (35, 70, 100, 140)
"""For a building whose load is scaled to a peak of 100 kW."""
ON_PEAK = {"days": "mon-fri", "start": "12:00", "end": "18:00", "charge_per_kw": 10}
TARIFFS = (
    TIME_OF_USE | {"demand_charge_per_kw": 12},
    TIME_OF_USE | {"demand_charge_per_kw": 18},
    TIME_OF_USE | {"demand_charge_per_kw": 8, "demand": [ON_PEAK]},
    TIME_OF_USE | {"demand_charge_per_kw": 8},
    MARKET | {"demand_charge_per_kw": 12},
)
WORKING_DAY = {"days": "mon-fri", "start": "08:00", "end": "18:00"}
CAR = {"max_kw": 7, "arrive": "08:00", "depart": "17:00", "days": "mon-fri", "energy_kwh": 20}
HEAT_PUMP = {"kind": "heating", "power_kw": 15, "cop": 3, "capacity_kwh_per_c": 40, "loss_kw_per_c": 1}
DEVICES = {
    "cars": {"ev": [CAR | {"name": f"car {k}"} for k in range(3)]},
    "heat": {"thermal": [HEAT_PUMP | {"name": "hall", "ambient_c": 5, "min_c": 20, "max_c": 23}]},
    "jobs": {
        "flexible_load": [
            WORKING_DAY | {"name": "pump", "power_kw": 6, "hours": 3, "interruptible": True},
            WORKING_DAY | {"name": "kiln", "power_kw": 6, "hours": 2},
        ]
    },
}
CHEAP_NIGHTS = {
    "import_price": 0.2,
    "export_price": 0,
    "period": [{"start": "00:00", "end": "06:00", "import_price": 0.1}],
}


@dataclass(frozen=True)
class Case:
    name: str
    site: Site
    history: pd.DataFrame
    start: pd.Timestamp

    @property
    def days(self):
        return (self.history.index[-1].date() - self.start.date()).days


@cache
def table(name):
    return pd.read_parquet(DATA / f"corpus/{name}.parquet")


def season(source, random, months=3, history_days=100):
    """Return a building's entry, and its load over some calendar months without gaps and the days before."""
    listing = pd.read_csv(DATA / "corpus/buildings.csv")
    rows = listing[listing["source"] == source.removesuffix("_15min")]
    rows = rows if source == "citylearn2022" else rows[rows["use"] != "home"]
    while True:
        row = rows.iloc[random.integers(len(rows))]
        load = table(source)[row["building"]].tz_convert(row["timezone"]).loc[:"2019"]
        load = load.loc[load.first_valid_index() : load.last_valid_index()].interpolate(limit=4)
        if load.dropna().empty:
            continue
        start = load.index[random.integers(len(load))].normalize().replace(day=1)
        first, end = start - pd.DateOffset(days=history_days), start + pd.DateOffset(months=months)
        if first >= load.index[0] and end <= load.index[-1] and load[first:end].notna().all():
            return row, load[first:end].rename_axis("timestamp"), start


def site_for(row, tariff, battery, model, **tables):
    tables |= {"forecast": {"model": model}} if model else {}
    content = {"timezone": row["timezone"], "country": row["country"], "tariff": tariff, "battery": [battery]}
    return Site.parse(content | tables, row["building"])


def by_the_clock(hourly, index):
    """Lay a year of hourly values on other times, by their local day of the year and hour."""
    hourly = hourly.groupby([hourly.index.day_of_year, hourly.index.hour]).mean()
    return hourly.reindex(list(zip(index.day_of_year, index.hour, strict=True))).ffill().bfill().to_numpy()


def building(number, model=None):
    """Every third gets a Californian home's PV, scaled up."""
    random, source = np.random.default_rng(number), SOURCES[number % len(SOURCES)]
    row, load, start = season(source, random)
    history, tariff = (100 * load / load.quantile(0.999)).to_frame("load_kw"), TARIFFS[number % len(TARIFFS)]
    if number % 3 == 0:
        pv = table("citylearn2022_pv").iloc[:, number % 17].tz_convert("America/Los_Angeles")
        history["pv_kw"] = by_the_clock(pv / pv.max(), history.index) * random.uniform(40, 110)
    if tariff["import_price"] == "price_per_kwh":
        prices = pd.read_csv(DATA / "prices/de_lu_day_ahead_2021_2025.csv.gz", index_col="timestamp")
        prices.index = pd.to_datetime(prices.index, utc=True).tz_convert("Europe/Berlin")
        history["price_per_kwh"] = by_the_clock(prices["price_per_kwh"]["2024"], history.index)
    battery = battery_of(SIZES_KWH[number % len(SIZES_KWH)]) | FLAT_WEAR
    site = site_for(row, tariff, battery, model, pv={"curtailable": False})
    return Case(f"building-{number}", site, history, start)


def home(number, model=None):
    """A month after 31 days of history, in the proportions of the solar home control bench (Haessig).

    That has a lossless 8 kWh battery and a 3 kW connection for 17 kWh of load and 15.6 kWh of PV a day.
    """
    row, load, start = season("citylearn2022", np.random.default_rng(number), months=1, history_days=31)
    pv = table("citylearn2022_pv")[row["building"]].reindex(load.index)
    history = pd.DataFrame({"load_kw": 17 / 24 * load / load.mean(), "pv_kw": 15.6 / 24 * pv / pv.mean()})
    lossless = {"charge_efficiency": 1, "discharge_efficiency": 1, "soc_min": 0, "soc_max": 1}
    battery = battery_of(8) | lossless | {"wear_cost_per_kwh": 0}
    tables = {"pv": {"curtailable": True}, "grid": {"import_limit_kw": 3, "export_limit_kw": 0}}
    return Case(f"home-{number}", site_for(row, CHEAP_NIGHTS, battery, model, **tables), history, start)
