"""A simulated office, driven by the typical weather year for Greensboro that pvlib ships."""

from datetime import date, timedelta
from importlib.resources import files

import holidays
import numpy as np
import pandas as pd
import pvlib
from scipy.signal import lfilter

from gridcast_core.days import HOUR, day_end, day_start, steps_between
from gridcast_core.files import csv_text
from gridcast_datasets.solar import pv_power

TIMEZONE = "America/New_York"
LATITUDE, LONGITUDE = 36.1, -79.95
PV_KWP = 120
HISTORY_DAYS = 180

SITE = f"""\
# A simulated office. Its weather is real: the typical year (TMY3) for Greensboro, North Carolina.
# Load, PV, battery and tariff are invented.
name = "Demo office (simulated)"
timezone = "{TIMEZONE}"
country = "US"
latitude = {LATITUDE}
longitude = {LONGITUDE}

[data]
history = "history.csv"
future = "future.csv"

[grid]
import_limit_kw = 250
export_limit_kw = 150

[pv]
curtailable = true

[tariff]
currency = "USD"
import_price = 0.09
export_price = 0.03
demand_charge_per_kw = 14

[[tariff.period]]
start = "16:00"
end = "21:00"
import_price = 0.28

[[battery]]
name = "store"
capacity_kwh = 200
charge_kw = 100
discharge_kw = 100
charge_efficiency = 0.95
discharge_efficiency = 0.95
soc_min = 0.1
soc_max = 0.9
cell = "lfp_naumann"
replacement_cost_per_kwh = 250
"""


def demo_files(today: date, now: pd.Timestamp | None = None) -> dict[str, str]:
    """Return the demo's site file, its history up to `now`, and weather from today to three days on.

    Without `now`, the history runs to the present hour, or to the end of a `today` that is past.
    """
    office = simulate_office(today - timedelta(days=HISTORY_DAYS), today + timedelta(days=3))
    midnight = day_start(today, TIMEZONE)
    now = min(max(now or pd.Timestamp.now(TIMEZONE), midnight), day_end(today, TIMEZONE))
    return {
        "site.toml": SITE,
        "history.csv": csv_text(office[office.index <= now - HOUR]),
        "future.csv": csv_text(office.loc[office.index >= midnight, ["temp_c", "ghi_wm2"]]),
    }


def simulate_office(first: date, last: date, seed: int = 0) -> pd.DataFrame:
    """Return hourly load_kw, pv_kw, temp_c and ghi_wm2 for the local days from `first` to `last`."""
    index = steps_between(day_start(first, TIMEZONE), day_end(last, TIMEZONE), HOUR)
    weather = _typical_weather(index)
    load_noise, pv_noise = np.random.default_rng(seed).normal(size=(len(index), 2)).T

    days_off = holidays.country_holidays("US", years=range(first.year, last.year + 1))
    working = (index.day_of_week < 5) & np.array([day not in days_off for day in index.date])
    present = np.interp(index.hour, [5, 8, 11, 12, 14, 17, 20, 22], [0, 0.85, 1, 0.9, 1, 0.85, 0.3, 0])
    occupancy = present * np.where(working, 1, 0.1)
    felt_c = weather["temp_c"].ewm(halflife=2).mean()  # the walls lag behind the air
    climate_kw = 3.2 * (felt_c - 19).clip(lower=0) + 1.5 * (12 - felt_c).clip(lower=0)
    drift = lfilter([0.02], [1, -0.85], load_noise)
    load_kw = (34 + 70 * occupancy + climate_kw * (0.4 + 0.6 * occupancy)) * (1 + drift)

    pv_kw = pv_power(weather, LATITUDE, LONGITUDE, PV_KWP, tilt=20, azimuth=180) * (1 + 0.05 * pv_noise)
    return pd.DataFrame({"load_kw": load_kw, "pv_kw": pv_kw}).join(weather).round(2)


def _typical_weather(index: pd.DatetimeIndex) -> pd.DataFrame:
    year, _ = pvlib.iotools.read_tmy3(files("pvlib") / "data" / "723170TYA.CSV")
    standard = index.tz_convert("Etc/GMT+5")  # the file's rows are the hours of a year on standard time
    day = standard.day_of_year - 1 - (standard.is_leap_year & (standard.day_of_year > 59))
    rows = year.iloc[day * 24 + standard.hour]
    columns = {"temp_c": rows["temp_air"].to_numpy(float), "ghi_wm2": rows["ghi"].to_numpy(float)}
    return pd.DataFrame(columns, index=index)
