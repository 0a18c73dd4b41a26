"""The output of a PV array that has no history, from its size, its orientation and the weather."""

import numpy as np
import pandas as pd
import pvlib

from gridcast_core.days import step_of
from gridcast_datasets.sun import clear_sky_wm2

SYSTEM_EFFICIENCY = 0.86 * 0.96
"""PVWatts' default losses and inverter (Dobos 2014, NREL/TP-6A20-62641)."""
POWER_PER_DEGREE = -0.0037  # PVWatts version 8's standard crystalline module
SUN_STEP = pd.Timedelta(minutes=15)

# The bands are assumptions, since such an array has no errors of its own to learn from.
CLEAR_SKY_SHARES = {"q10": 0.2, "q50": 0.65, "q90": 1.0}
FORECAST_FACTORS = {"q10": 0.6, "q50": 1.0, "q90": 1.3}


def pv_from_weather(
    ahead: pd.DataFrame, latitude: float, longitude: float, kwp: float, tilt: float, azimuth: float
) -> pd.DataFrame:
    """Return q10, q50 and q90 of the array's AC power in kW. Angles are in degrees; south is 180.

    Where `ahead` has no `ghi_wm2`, the band runs from an overcast to a clear sky.
    """
    weather = ahead.reindex(columns=["ghi_wm2", "temp_c"])
    index = pd.DatetimeIndex(ahead.index)
    clear = pd.Series(clear_sky_wm2(index, step_of(index), latitude, longitude), index)
    forecast = weather["ghi_wm2"]
    quantiles = {}
    for name, factor in FORECAST_FACTORS.items():
        ghi = np.minimum(forecast * factor, np.maximum(forecast, clear))
        sky = weather.assign(ghi_wm2=pd.Series(ghi).fillna(clear * CLEAR_SKY_SHARES[name]))
        quantiles[name] = pv_power(sky, latitude, longitude, kwp, tilt, azimuth)
    # An array that faces away from the sun can yield more under cloud.
    ordered = np.sort(pd.DataFrame(quantiles).to_numpy(), axis=1)
    return pd.DataFrame(ordered, index=ahead.index, columns=list(quantiles))


def pv_power(
    weather: pd.DataFrame, latitude: float, longitude: float, kwp: float, tilt: float, azimuth: float
) -> "pd.Series[float]":
    """Return mean AC power in kW from the interval means of `ghi_wm2` and `temp_c`.

    The sky's clearness is held through each interval while the sun moves, so an hourly mean is not
    mistaken for an instant. The chain is Erbs, Hay-Davies, Faiman and PVWatts.
    """
    index = pd.DatetimeIndex(weather.index)
    sun, parts = _sun_within(index, latitude, longitude)
    clear = pvlib.clearsky.haurwitz(sun["apparent_zenith"])["ghi"].to_numpy().reshape(-1, parts)
    shape = clear / np.maximum(clear.mean(axis=1, keepdims=True), 1e-9)
    ghi = (weather["ghi_wm2"].clip(lower=0).to_numpy()[:, None] * shape).ravel()
    zenith, days = sun["apparent_zenith"].to_numpy(), pd.DatetimeIndex(sun.index).day_of_year.to_numpy()
    split = pvlib.irradiance.erbs(ghi, zenith, days)
    on_panel = pvlib.irradiance.get_total_irradiance(
        tilt,
        azimuth,
        zenith,
        sun["azimuth"].to_numpy(),
        split["dni"],
        ghi,
        split["dhi"],
        dni_extra=pvlib.irradiance.get_extra_radiation(days),
        model="haydavies",
    )["poa_global"]
    cell_c = pvlib.temperature.faiman(on_panel, weather["temp_c"].fillna(15).to_numpy().repeat(parts))
    power = SYSTEM_EFFICIENCY * pvlib.pvsystem.pvwatts_dc(on_panel, cell_c, kwp, POWER_PER_DEGREE)
    return pd.Series(np.clip(power, 0, kwp).reshape(-1, parts).mean(axis=1), index=index)


def _sun_within(index: pd.DatetimeIndex, latitude: float, longitude: float) -> tuple[pd.DataFrame, int]:
    """Return the sun's position amid equal parts of every interval, and the number of parts."""
    step = step_of(index)
    parts = max(1, step // SUN_STEP)
    middles = pd.date_range(index[0] + step / parts / 2, periods=len(index) * parts, freq=step / parts)
    return pvlib.solarposition.ephemeris(middles, latitude, longitude), parts
