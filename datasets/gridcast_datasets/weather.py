"""Weather from Open-Meteo: forecasts, the past, and the forecasts that were made in the past."""

import hashlib
import json
import math
import os
import time
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

import httpx
import numpy as np
import pandas as pd

from gridcast_core.days import HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_datasets.settings import WeatherSettings
from gridcast_datasets.steps import microseconds, onto
from gridcast_datasets.sun import clear_sky_wm2

CREDIT = "Weather data by Open-Meteo.com (CC BY 4.0)."
VARIABLES = {"temp_c": "temperature_2m", "ghi_wm2": "shortwave_radiation", "wind_speed_ms": "wind_speed_10m"}

FORECAST_HOST, PAST_HOST, ARCHIVE_HOST = "api", "historical-forecast-api", "previous-runs-api"
FIRST_DAY = {PAST_HOST: date(2022, 1, 1), ARCHIVE_HOST: date(2024, 1, 1)}
FORECAST_DAYS = 16
PUBLISHING_DELAY = pd.Timedelta(hours=6)

FRESH_SECONDS = 3600
STANDBY_SECONDS = 12 * 3600
"""When the service fails, a kept forecast up to this age is still used, and kept past weather of any age."""
FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
LARGEST_REPLY_BYTES = 5_000_000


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
        """Return nearly observed weather, for training. It begins in 2022."""
        return self._on(index, self._by_month(PAST_HOST, index))

    def archived(self, index: pd.DatetimeIndex, issued_at: pd.Timestamp) -> pd.DataFrame:
        """Return a forecast that had been published by `issued_at`, for backtests. They begin in 2024."""
        lead = index[-1] + step_of(index) - issued_at + PUBLISHING_DELAY
        days = max(1, math.ceil(lead / (24 * HOUR)))
        if days > 7:
            raise WeatherUnavailable("Open-Meteo keeps no forecasts made more than 7 days ahead.")
        return self._on(index, self._by_month(ARCHIVE_HOST, index, f"_previous_day{days}"))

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
        name = (
            hashlib.sha256(json.dumps([self.settings.url, host, query]).encode()).hexdigest()[:24] + ".json"
        )
        path, kept, age = self.settings.cache / name, None, math.inf
        with suppress(OSError, WeatherUnavailable):
            kept, fetched = _table(path.read_bytes(), suffix), path.stat().st_mtime
            settled = end is not None and date.fromtimestamp(fetched) > end + timedelta(days=3)
            age = 0 if settled and kept.notna().any(axis=None) else time.time() - fetched
        if kept is not None and age < FRESH_SECONDS:
            return kept
        try:
            reply = _request(self.settings, host, query | ({"end_date": end.isoformat()} if end else {}))
            table = _table(reply, suffix)
        except WeatherUnavailable:
            if kept is not None and (end or age < STANDBY_SECONDS):
                return kept
            raise
        with suppress(UserError):  # a read-only folder costs only speed
            write_files(self.settings.cache, {name: reply})
        return table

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
        raise WeatherUnavailable("Open-Meteo's reply is not a table of hourly weather.") from error
    return table[~table.index.duplicated()]


def _request(settings: WeatherSettings, host: str, query: dict[str, Any]) -> bytes:
    """Return a reply's body. Messages never hold the address, since that may hold the key."""
    if settings.api_key_env:
        if not (key := os.environ.get(settings.api_key_env)):
            raise WeatherUnavailable(
                "The variable that weather.api_key_env names is not set. Set it to the key."
            )
        host, query = f"customer-{host}", query | {"apikey": key}
    address = (settings.url or f"https://{host}.open-meteo.com").rstrip("/").removesuffix("/v1/forecast")
    for attempt in range(settings.retries + 1):
        pause = FIRST_PAUSE_SECONDS * 2**attempt
        try:
            response, body = _get(f"{address}/v1/forecast", query, settings.timeout_seconds)
        except httpx.TimeoutException:
            cause = f"it did not answer within {settings.timeout_seconds:g} s"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"it could not be reached ({type(error).__name__})"
        else:
            if response.status_code == 200:
                return body
            cause = f"it answered HTTP {response.status_code}"
            with suppress(ValueError, LookupError, TypeError):
                reason = str(json.loads(body)["reason"])
                cause += f" ({reason.replace(query.get('apikey', '***'), '***')[:200]})"
            if (asked := response.headers.get("Retry-After", "")).isdigit():
                pause = int(asked)
            if (response.status_code != 429 and response.status_code < 500) or pause > LONGEST_PAUSE_SECONDS:
                break
        if attempt < settings.retries:
            time.sleep(min(pause, LONGEST_PAUSE_SECONDS))
    raise WeatherUnavailable(f"Open-Meteo gave no weather: {cause}.")


def _get(address: str, query: dict[str, Any], seconds: float) -> tuple[httpx.Response, bytes]:
    """Bound the whole exchange: httpx's time-out alone lets a server drip bytes for ever."""
    deadline, body = time.monotonic() + seconds, bytearray()
    with httpx.stream("GET", address, params=query, timeout=seconds) as response:
        for chunk in response.iter_bytes():
            body += chunk
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("too slow")
            if len(body) > LARGEST_REPLY_BYTES:
                raise WeatherUnavailable("Open-Meteo's reply is far too large to be weather.")
    return response, bytes(body)
