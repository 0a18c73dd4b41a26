"""A simulated building whose rules the tests know."""

import numpy as np
import pandas as pd
from pvlib.solarposition import get_solarposition

from gridcast.forecast.fitting import fit
from gridcast.forecast.place import Place
from gridcast.forecast.settings import ForecastSettings
from gridcast.site import Site

BERLIN = Place("DE", 52.5, 13.4)
WEATHER = ("temp_c", "ghi_wm2")
HOUR = pd.Timedelta(hours=1)


def building(days=50, minutes=60, start="2023-06-05", zone="Europe/Berlin", seed=0):
    """Load is 40 kW, plus 60 kW on weekdays from 8 to 17, plus 2 kW a degree, plus noise of 2 kW."""
    rng = np.random.default_rng(seed)
    index = pd.date_range(
        start, periods=days * 1440 // minutes, freq=f"{minutes}min", tz=zone, name="timestamp"
    )
    day = np.arange(len(index)) * minutes / 1440
    temp_c = (
        15 + np.interp(day, np.arange(days + 1), rng.normal(0, 5, days + 1)) - 4 * np.cos(2 * np.pi * day)
    )
    sun = get_solarposition(index + pd.Timedelta(minutes=minutes / 2), 52.5, 13.4)
    ghi_wm2 = (
        900
        * np.sin(np.radians(sun["elevation"].to_numpy())).clip(0)
        * rng.uniform(0.2, 1, days + 1)[day.astype(int)]
    )
    working = (index.day_of_week < 5) & (index.hour >= 8) & (index.hour < 17)
    load_kw = 40 + 60 * working + 2 * temp_c + rng.normal(0, 2, len(index))
    pv_kw = 0.05 * ghi_wm2 * rng.normal(1, 0.03, len(index))
    return pd.DataFrame({"load_kw": load_kw, "pv_kw": pv_kw, "temp_c": temp_c, "ghi_wm2": ghi_wm2}, index)


def quick(model="ann", **changes):
    return ForecastSettings.parse(
        {"model": model, "epochs": 2, "epoch_batches": 6, "trees": 15, **changes}, "test"
    )


def trained(history, target="load_kw", model="ann", place=BERLIN, known_ahead=WEATHER, **changes):
    return fit(history, target, quick(model, **changes), place, known_ahead)


def split(table, time, steps=24):
    """Return the rows before a local time, and the weather of the steps from it."""
    row = table.index.searchsorted(pd.Timestamp(time, tz=table.index.tz))
    return table.iloc[:row], table.iloc[row : row + steps].filter(WEATHER)


def error_kw(forecast, table, target="load_kw"):
    return (forecast["q50"] - table[target].loc[forecast.index]).abs().mean()


def assert_sound(forecast, ahead):
    assert forecast.index.equals(ahead.index)
    assert list(forecast) == ["q10", "q50", "q90"]
    assert np.isfinite(forecast).all(axis=None)
    assert (np.diff(forecast.to_numpy()) >= 0).all()


def site_in(folder, pv=None, **forecast):
    settings = {"model": "ann", "epochs": 2, "epoch_batches": 6, **forecast}
    place = {"timezone": "Europe/Berlin", "country": "DE", "latitude": 52.5, "longitude": 13.4}
    return Site.parse({**place, "pv": pv or {}, "forecast": settings}, folder / "site.toml")
