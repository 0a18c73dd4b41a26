"""A site folder for the speed benchmarks, on data that no code was tuned for speed on.

It has a SimBench business's load and a Californian home's PV, scaled up. Its battery's charge is simulated.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

ZONE = "Europe/Berlin"
SITE = f"""timezone = "{ZONE}"
country = "DE"
latitude = 37.0
longitude = 10.0

[data]
history = "meter.csv"

[tariff]
import_price = 0.16
export_price = 0.06
demand_charge_per_kw = 12
period = [{{ days = "mon-fri", start = "07:00", end = "20:00", import_price = 0.26 }}]

[[battery]]
name = "store"
capacity_kwh = 100
charge_kw = 50
discharge_kw = 50
replacement_cost_per_kwh = 300
"""


def readings(weeks, building=0):
    """Return quarter hours up to the end of 20 December 2016."""
    corpus = Path(os.environ["GRIDCAST_DATA"], "corpus")
    loads = pd.read_parquet(corpus / "simbench_15min.parquet").tz_convert(ZONE).loc[:"2016-12-20"]
    load = loads.iloc[-weeks * 7 * 96 :, building % loads.shape[1]].interpolate()
    pv = pd.read_parquet(corpus / "citylearn2022_pv.parquet").iloc[:, 0].tz_convert("America/Los_Angeles")
    by_hour = pv.groupby([pv.index.day_of_year, pv.index.hour]).mean() / pv.max()
    sun = by_hour.reindex(list(zip(load.index.day_of_year, load.index.hour, strict=True))).fillna(0)
    table = pd.DataFrame({"load_kw": 100 * load / load.max(), "pv_kw": 40 * sun.to_numpy()})
    return table.rename_axis("timestamp").round(3)


def write_site(folder, table, more=""):
    folder.mkdir(parents=True, exist_ok=True)
    table.to_csv(folder / "meter.csv")
    (folder / "site.toml").write_text(SITE + more)
    return folder / "site.toml"


def write_extras(folder, table):
    """Write an outlook, a battery's log, a tariff, a long table, and the site again with its charge."""
    table.iloc[-len(table) // 35 :].to_csv(folder / "outlook.csv")
    turn = 2 * np.pi * np.arange(len(table)) / 96
    soc = (0.5 + 0.4 * np.sin(turn)).round(3)
    pd.DataFrame({"soc": soc}, table.index).to_csv(folder / "log.csv")
    (folder / "flat.toml").write_text("[tariff]\nimport_price = 0.22\ndemand_charge_per_kw = 6\n")
    table["load_kw"].rename("y").rename_axis("ds").reset_index().assign(unique_id="one").to_csv(
        folder / "long.csv", index=False
    )
    write_site(folder / "metered", table.assign(soc=soc))
