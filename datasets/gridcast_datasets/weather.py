"""Weather from Open-Meteo: forecasts, the past, and the forecasts that were made in the past."""

import json
import math
import time
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from gridcast_core.days import HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_datasets.settings import WeatherSettings
from gridcast_datasets.steps import microseconds, onto
from gridcast_datasets.sun import clear_sky_wm2
from gridcast_datasets.web import ServiceError, WebRequest, ask

CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)."
VARIABLES = {"temp_c": "temperature_2m", "ghi_wm2": "shortwave_radiation", "wind_speed_ms": "wind_speed_10m"}

FORECAST_HOST, PAST_HOST, ARCHIVE_HOST = "api", "historical-forecast-api", "previous-runs-api"
FIRST_DAY = {PAST_HOST: date(2022, 1, 1), ARCHIVE_HOST: date(2024, 1, 1)}
FORECAST_DAYS, RECENT_DAYS = 16, 92
"""How far the forecast host reaches ahead, and back."""
PUBLISHING_DELAY = 6 * HOUR  # Open-Meteo publishes a run 4 to 6 hours after it starts

FRESH_SECONDS = 3600
STANDBY_SECONDS = 12 * 3600
"""When the service fails, a kept forecast up to this age is still used, and kept past weather of any age."""


class WeatherUnavailable(UserError):
    """The service gave no usable weather. A caller may go on without."""


class Weather:
    """One site's weather, as temp_c, ghi_wm2 and wind_speed_ms over the intervals of a regular index.

    What the service lacks is NaN. If it lacks everything, `WeatherUnavailable` gives the cause.
    """

    def __init__(self, settings: WeatherSettings, latitude: float, longitude: float) -> None:
        self.settings, self.latitude, self.longitude = settings, latitude, longitude
        self._months: dict[tuple[str, date, str], pd.DataFrame] = {}

    def forecast(self, index: pd.DatetimeIndex) -> pd.DataFrame:
        """Return the newest forecast. It reaches from two days ago to 16 days ahead."""
        days = (_last_day(index) - _today()).days + 1
        query = {"past_days": 2, "forecast_days": min(max(days, 3), FORECAST_DAYS)}
        return self._on(index, self._hourly(FORECAST_HOST, query))

    def past(self, index: pd.DatetimeIndex) -> pd.DataFrame:
        """Return nearly observed weather, for training. It begins in 2022.

        Where its host refuses, as on the Standard plan, the forecast host's last 92 days stand in.
        """
        try:
            return self._on(index, self._by_month(PAST_HOST, index))
        except WeatherUnavailable:
            if (_today() - _last_day(index)).days > RECENT_DAYS:
                raise
        return self._on(index, self._hourly(FORECAST_HOST, {"past_days": RECENT_DAYS, "forecast_days": 2}))

    def archived(self, index: pd.DatetimeIndex, issued_at: pd.Timestamp) -> pd.DataFrame:
        """Return for each step the newest forecast that had been published by `issued_at`.

        The archive begins in 2024, and holds leads of one to seven days. Later steps are NaN.
        """
        lead = index + step_of(index) - issued_at + PUBLISHING_DELAY
        days = np.ceil(np.asarray(lead / (24 * HOUR))).clip(1).astype(int)
        if days[0] > 7:
            raise WeatherUnavailable("Open-Meteo keeps no forecasts made more than 7 days ahead.")
        runs: list[pd.DataFrame] = [
            self._on(index, self._by_month(ARCHIVE_HOST, index, f"_previous_day{age}"))[days == age]
            for age in np.unique(days[days <= 7])
        ]
        return pd.concat(runs).reindex(index)

    def _by_month(self, host: str, index: pd.DatetimeIndex, suffix: str = "") -> pd.DataFrame:
        """Ask for whole months, so that tomorrow's run finds all but the last in the cache."""
        first = max(index[0].tz_convert("UTC").date(), FIRST_DAY[host])
        last = min(_last_day(index), _today() + timedelta(days=1))
        if first > last:
            raise WeatherUnavailable(f"Open-Meteo has this weather only from {FIRST_DAY[host]} to today.")
        months: list[pd.DataFrame] = []
        for month in pd.period_range(first, last, freq="M"):
            start, end = month.start_time.date(), min(month.end_time.date(), _today() + timedelta(days=1))
            if (host, end, suffix) not in self._months:
                query = {"start_date": start.isoformat(), "end_date": month.end_time.date().isoformat()}
                try:
                    self._months[host, end, suffix] = self._hourly(host, query, suffix, end)
                except WeatherUnavailable:
                    if months and end >= _today():  # a month that has just begun is not worth all the others
                        break
                    raise
            months.append(self._months[host, end, suffix])
        hourly = pd.concat(months)
        return hourly[~hourly.index.duplicated()]

    def _hourly(
        self, host: str, query: dict[str, Any], suffix: str = "", end: date | None = None
    ) -> pd.DataFrame:
        """Return a reply's table, from the cache if that is fresh or was fetched well after `end`."""
        query = query | {
            "latitude": round(self.latitude, 3),
            "longitude": round(self.longitude, 3),
            "hourly": ",".join(variable + suffix for variable in VARIABLES.values()),
            "wind_speed_unit": "ms",
            "timezone": "GMT",
            "timeformat": "unixtime",
        }

        def is_fresh(kept: pd.DataFrame, fetched_at: float) -> bool:
            settled = end is not None and date.fromtimestamp(fetched_at) > end + timedelta(days=3)
            return (settled and bool(kept.notna().any(axis=None))) or time.time() - fetched_at < FRESH_SECONDS

        public = f"https://{'customer-' * bool(self.settings.api_key_env)}{host}.open-meteo.com"
        until = {"end_date": end.isoformat()} if end else {}
        address = self.settings.address(public, "/v1/forecast")
        request = WebRequest(address, query | until, key_parameter="apikey")
        standby = math.inf if end else STANDBY_SECONDS
        try:
            return ask(self.settings, request, lambda reply: _table(reply, suffix), is_fresh, standby, query)
        except ServiceError as error:
            raise WeatherUnavailable(f"Open-Meteo gave no weather: {error}.") from None

    def _on(self, index: pd.DatetimeIndex, hourly: pd.DataFrame) -> pd.DataFrame:
        """Turn instants, and radiation that is stamped at its hour's end, into interval means."""
        hourly = hourly.sort_index().asfreq("h")
        step = step_of(index)
        middles, stamps = microseconds(index + step / 2), microseconds(hourly.index)
        sunlight = hourly[["ghi_wm2"]].shift(-1, freq=HOUR)
        frame = onto(sunlight, index)
        if step < HOUR:
            frame["ghi_wm2"] *= self._share_of_hour(index)
        for name in ("temp_c", "wind_speed_ms"):
            frame[name] = np.interp(middles, stamps, hourly[name], left=np.nan, right=np.nan)
        if frame.isna().all(axis=None):
            raise WeatherUnavailable(
                f"Open-Meteo has no values for {index[0]:%Y-%m-%d} to {index[-1]:%Y-%m-%d}."
            )
        return frame[list(VARIABLES)]

    def _share_of_hour(self, index: pd.DatetimeIndex) -> "pd.Series[float]":
        """Return each step's clear-sky irradiance relative to its hour's, which keeps the hour's mean."""
        step = step_of(index)
        padded = pd.date_range(index[0] - HOUR, index[-1] + HOUR, freq=step).tz_convert("UTC")
        clear = pd.Series(clear_sky_wm2(padded, step, self.latitude, self.longitude), padded)
        share = clear / clear.groupby(padded.floor("h")).transform("mean")
        return share.fillna(1).reindex(index)


def _today() -> date:
    return pd.Timestamp.now("UTC").date()


def _last_day(index: pd.DatetimeIndex) -> date:
    """Return the UTC day of the stamp that closes the last interval's hour."""
    return (index[-1].tz_convert("UTC") + 2 * HOUR).date()


def _table(reply: bytes, suffix: str) -> pd.DataFrame:
    try:
        content = json.loads(reply)
        hourly = content["hourly"]
        if isinstance(hourly["time"][0], str):  # one offset holds throughout, even across a clock change
            local = pd.to_datetime(hourly["time"], utc=True)
            stamps = local - pd.Timedelta(seconds=content["utc_offset_seconds"])
        else:
            stamps = pd.to_datetime(hourly["time"], unit="s", utc=True)
        columns = {name: hourly.get(variable + suffix) for name, variable in VARIABLES.items()}
        table = pd.DataFrame(columns, index=stamps, dtype=float)
        if content.get("hourly_units", {}).get(VARIABLES["wind_speed_ms"] + suffix) == "km/h":
            table["wind_speed_ms"] /= 3.6
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ServiceError("its reply is not a table of hourly weather") from error
    return table[~table.index.duplicated()]
