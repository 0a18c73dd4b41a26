"""The real sites that the replay and life benchmarks share.

Their batteries and time-of-use prices are examples.
"""

import json
import os
from pathlib import Path

import pandas as pd

from gridcast import Site

MARKET = {"import_price": "price_per_kwh", "import_adder_per_kwh": 0.12, "export_price": "price_per_kwh"}
TIME_OF_USE = {
    "import_price": 0.16,
    "export_price": 0.06,
    "period": [{"days": "mon-fri", "start": "07:00", "end": "20:00", "import_price": 0.26}],
}
# Time zone, country, latitude, longitude, the battery's kWh, and the tariff.
SITES = {
    "honda_offenbach": ("Europe/Berlin", "DE", 50.09, 8.84, 500, MARKET),
    "aew_aargau_b": ("Europe/Zurich", "CH", 47.4, 8.15, 100, TIME_OF_USE),
    "ucsd_student_services": ("America/Los_Angeles", "US", 32.88, -117.24, 150, TIME_OF_USE),
    "ucsd_trade_street": ("America/Los_Angeles", "US", 32.89, -117.17, 200, TIME_OF_USE),
    "reunion_iut_campus": ("Indian/Reunion", "RE", -21.333, 55.483, 150, TIME_OF_USE),
}
FLAT_WEAR = {"wear_cost_per_kwh": 0.02}
COLUMNS = ["timestamp", "load_kw", "pv_kw", "temp_c", "ghi_wm2", "price_per_kwh"]


def history_of(name):
    return pd.read_csv(Path(os.environ["GRIDCAST_DATA"], f"sites/{name}.csv.gz")).filter(items=COLUMNS)


def battery_of(capacity_kwh):
    """A two-hour battery. By default it is 95% efficient each way, and runs between 10% and 90%."""
    return {"capacity_kwh": capacity_kwh, "charge_kw": capacity_kwh / 2, "discharge_kw": capacity_kwh / 2}


def kept(path, compute):
    """Return the result in this file, or else compute it and keep it there, so that a run can resume."""
    if not path.exists():
        content = json.dumps(compute())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return json.loads(path.read_text())


def site_of(name, wear, demand_charge_per_kw=0, **tables):
    """Nothing is curtailed."""
    timezone, country, latitude, longitude, capacity_kwh, tariff = SITES[name]
    content = {
        "name": name,
        "timezone": timezone,
        "country": country,
        "latitude": latitude,
        "longitude": longitude,
        "pv": {"curtailable": False},
        "tariff": tariff | {"demand_charge_per_kw": demand_charge_per_kw},
        "battery": [battery_of(capacity_kwh) | wear],
    }
    return Site.parse(content | tables, name)
