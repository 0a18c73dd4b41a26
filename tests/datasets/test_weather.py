"""Open-Meteo, played by a server on loopback."""

import json
import logging
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest

import gridcast
from gridcast.inputs import load_inputs
from gridcast.site import Site
from gridcast_core.days import day_steps
from gridcast_datasets import web
from gridcast_datasets.settings import WeatherSettings
from gridcast_datasets.weather import Weather, WeatherUnavailable
from tests.datasets.helpers import BERLIN, HOUR, QUARTER, load, serving

TOMORROW = day_steps((pd.Timestamp.now(BERLIN) + 24 * HOUR).date(), BERLIN, HOUR)
JUNE = day_steps(pd.Timestamp("2025-06-13").date(), BERLIN, HOUR)


def reply_to(query):
    """Each variable is its stamp's UTC hour, and radiation is ten times that."""
    today = pd.Timestamp.now("UTC").normalize()
    first = query.get("start_date") or today - 24 * HOUR * int(query["past_days"])
    last = query.get("end_date") or today + 24 * HOUR * (int(query["forecast_days"]) - 1)
    stamps = pd.date_range(
        pd.to_datetime(first, utc=True), pd.to_datetime(last, utc=True) + 23 * HOUR, freq="h"
    )
    hourly = {
        name: (stamps.hour * (10 if "radiation" in name else 1)).tolist()
        for name in query["hourly"].split(",")
    }
    return {
        "utc_offset_seconds": 0,
        "hourly": {"time": [int(stamp.timestamp()) for stamp in stamps], **hourly},
    }


@pytest.fixture
def service(tmp_path, monkeypatch):
    """`script` holds what the next requests get instead of a good reply."""
    state = SimpleNamespace(
        queries=[], script=[], done=threading.Event(), standard_plan=False, reply_to=reply_to
    )

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.queries.append(query := dict(parse_qsl(urlsplit(self.path).query)))
            action = state.script.pop(0) if state.script else None
            if state.standard_plan and "start_date" in query:
                action = 403
            if action == "hang":
                state.done.wait(10)
                return
            content = state.reply_to(query)
            if callable(action):
                action(content["hourly"])
            if isinstance(action, int):
                content = {"error": True, "reason": f"No good: {query.get('apikey')}"}
            self.send_response(action if isinstance(action, int) else 200)
            self.send_header("Content-Location", self.path)
            self.end_headers()
            while action == "drip" and not state.done.wait(0.02):
                with suppress(OSError):
                    self.wfile.write(b" ")
            with suppress(OSError):
                self.wfile.write(action if isinstance(action, bytes) else json.dumps(content).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setattr(web, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with serving(Handler) as url:
        state.settings = {"url": url, "cache": tmp_path / "cache"}
        state.open = lambda **more: Weather(WeatherSettings(**state.settings, **more), 50, 10)
        yield state
        state.done.set()


def test_instants_are_averaged_and_radiation_belongs_to_the_hour_before_its_stamp(service):
    frame = service.open().forecast(TOMORROW)
    hour = TOMORROW[10].tz_convert("UTC").hour
    assert frame.iloc[10].to_dict() == {
        "temp_c": hour + 0.5,
        "ghi_wm2": 10 * (hour + 1),
        "wind_speed_ms": hour + 0.5,
    }
    assert frame.notna().all(axis=None)
    assert {"timezone": "GMT", "timeformat": "unixtime", "wind_speed_unit": "ms"}.items() <= service.queries[
        0
    ].items()


@pytest.mark.parametrize(("day", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
def test_a_clock_change_day_gets_each_of_its_hours(service, day, hours):
    index = day_steps(pd.Timestamp(day).date(), BERLIN, HOUR)
    ghi = service.open().past(index)["ghi_wm2"]
    assert len(ghi) == hours
    assert ghi.tolist() == [10 * ((time.hour + 1) % 24) for time in index.tz_convert("UTC")]


def test_quarter_hours_follow_the_sun_and_keep_the_hours_mean(service):
    morning = pd.date_range("2025-06-13 08:00", periods=4, freq=QUARTER, tz=BERLIN)
    ghi = service.open().past(morning)["ghi_wm2"]
    assert ghi.mean() == pytest.approx(70)
    assert (np.diff(ghi) > 0).all()


@pytest.mark.parametrize(
    ("hours_before", "ages"), [(12, [1] * 6 + [2] * 18), (0, [1] * 18 + [2] * 6), (36, [2] * 6 + [3] * 18)]
)
def test_each_step_has_the_newest_forecast_published_by_the_issue_time(service, hours_before, ages):
    def tell_the_age(hourly):
        name = next(name for name in hourly if name.startswith("temperature"))
        hourly[name] = [int(name[-1])] * len(hourly["time"])

    service.script = [tell_the_age] * 2
    day = pd.date_range(JUNE[0], periods=24, freq="h")
    assert service.open().archived(day, day[0] - hours_before * HOUR)["temp_c"].tolist() == ages


def test_nulls_are_gaps_and_only_nulls_are_no_weather(service):
    service.script = [lambda hourly: hourly.update(temperature_2m=[None] * len(hourly["time"]))]
    frame = service.open().forecast(TOMORROW)
    assert frame["temp_c"].isna().all() and frame["ghi_wm2"].notna().all()
    service.script = [
        lambda hourly: hourly.update({name: [None] * len(hourly["time"]) for name in list(hourly)[1:]})
    ]
    with pytest.raises(WeatherUnavailable, match="no values"):
        service.open().past(JUNE)


@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        (400, r"HTTP 400 \(No good", 1),
        (429, "HTTP 429", 3),
        (503, "HTTP 503", 3),
        ("hang", "did not answer", 3),
        ("drip", "did not answer", 3),
        (b"<html>Sign in</html>", "not a table", 1),
        (b'{"hourly": {"time": []}}', "not a table", 1),
    ],
)
def test_failures_name_their_cause_after_bounded_retries(service, answer, cause, requests):
    service.script = [answer] * 9
    with pytest.raises(WeatherUnavailable, match=cause):
        service.open(timeout_seconds=0.5 if isinstance(answer, str) else 10).forecast(TOMORROW)
    assert len(service.queries) == requests


def test_a_rate_limit_that_passes_is_ridden_out(service):
    service.script = [429, 429]
    assert service.open().forecast(TOMORROW).notna().all(axis=None)


def age_cache(service, hours):
    for path in service.settings["cache"].iterdir():
        os.utime(path, (then := path.stat().st_mtime - 3600 * hours, then))


def test_the_cache_keeps_the_past_and_renews_a_forecast(service):
    for hours in (0.5, 2, 0):
        service.open().past(JUNE)
        service.open().forecast(TOMORROW)
        age_cache(service, hours)
    assert ["start_date" in query for query in service.queries] == [True, False, False]


def test_a_recent_forecast_stands_by_for_a_failure_but_an_old_one_does_not(service):
    fresh = service.open().forecast(TOMORROW)
    service.script = [400, 400]
    age_cache(service, 6)
    assert service.open().forecast(TOMORROW).equals(fresh)
    age_cache(service, 7)
    with pytest.raises(WeatherUnavailable):
        service.open().forecast(TOMORROW)


def test_the_key_is_sent_but_never_shown_or_logged(service, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("WEATHER_KEY", "s3cret")
    service.script = [400]
    with pytest.raises(WeatherUnavailable) as failure:
        service.open(api_key_env="WEATHER_KEY").forecast(TOMORROW)
    assert service.queries[0]["apikey"] == "s3cret"
    assert "s3cret" not in str(failure.value) + caplog.text


def test_the_forecast_hosts_recent_days_stand_in_for_refused_past_weather(service):
    service.standard_plan = True
    half_a_year = pd.date_range(end=TOMORROW[0] - 48 * HOUR, periods=180 * 24, freq="h")
    ghi = service.open().past(half_a_year)["ghi_wm2"]
    assert service.queries[-1]["past_days"] == "92"
    assert ghi[: -93 * 24].isna().all()
    assert ghi[-88 * 24 :].tolist() == [
        10 * ((t.hour + 1) % 24) for t in ghi.index[-88 * 24 :].tz_convert("UTC")
    ]


def test_a_site_goes_on_without_weather_and_says_so(service):
    site = Site.parse(
        {"timezone": BERLIN, "latitude": 50, "longitude": 10, "weather": service.settings}, "test"
    )
    service.script = [400] * 9
    known = load_inputs(site, load(step=HOUR).to_frame()).known_at(JUNE[0] + 72 * HOUR, JUNE[0] + 96 * HOUR)
    assert known.ahead.isna().all(axis=None)
    assert any("HTTP 400" in note for note in known.notes)


def test_pv_follows_the_fetched_forecast_when_past_weather_is_refused(service, tmp_path):
    """The array gives 0.1 kW for each W/m2, under skies that change from day to day."""
    hours = pd.date_range(end=TOMORROW[-1].tz_convert("UTC") + 480 * HOUR, periods=200 * 24, freq="h")
    clear = pd.Series(800 * np.sin((hours.hour - 7) / 9 * np.pi).to_numpy().clip(0), hours)
    clear[(hours.hour < 7) | (hours.hour > 16)] = 0
    ghi = (
        clear * np.random.default_rng(0).uniform(0.1, 1, 201)[(hours.normalize() - hours[0].normalize()).days]
    )

    def sunny(query):
        hourly = (content := reply_to(query))["hourly"]
        starts = pd.to_datetime(hourly["time"], unit="s", utc=True) - HOUR
        hourly["shortwave_radiation"] = ghi.reindex(starts).tolist()
        return content

    service.standard_plan, service.reply_to = True, sunny
    history = pd.DataFrame({"load_kw": 50.0 + hours.hour, "pv_kw": ghi / 10})[
        : pd.Timestamp.now("UTC") - HOUR
    ]
    for share in (0.15, 0.95):
        ghi[TOMORROW] = share * clear[TOMORROW]
        settings = {
            "weather": service.settings | {"cache": tmp_path / str(share)},
            "forecast": {"folder": tmp_path / "models", "model": "lightgbm"},
        }
        site = Site.parse({"timezone": BERLIN, "latitude": 20, "longitude": 0} | settings, "test")
        pv = gridcast.forecast_day(site, history=history).quantiles["pv_kw"]["q50"]
        assert pv[TOMORROW].sum() == pytest.approx(ghi[TOMORROW].sum() / 10, rel=0.25)


@pytest.mark.real_data
def test_a_recorded_reply_in_local_time(service, data_folder):
    service.script = [recorded := (data_folder / "open-meteo" / "forecast_hourly_mean.json").read_bytes()]
    hourly = json.loads(recorded)["hourly"]
    noon = service.open().past(day_steps(pd.Timestamp("2026-03-02").date(), BERLIN, HOUR)).iloc[12]
    assert noon["ghi_wm2"] == hourly["shortwave_radiation"][13]
    assert noon["wind_speed_ms"] == pytest.approx(np.mean(hourly["wind_speed_10m"][12:14]) / 3.6)
