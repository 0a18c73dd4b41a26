"""Five price services, played by a server on loopback with made-up prices."""

import json
import logging
import os
import re
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import pandas as pd
import pytest

import gridcast
from gridcast.inputs import load_inputs
from gridcast.runtime.fetched_prices import with_past_prices
from gridcast.site import Site
from gridcast_core.days import DAY, day_steps
from gridcast_core.errors import UserError
from gridcast_datasets import web
from gridcast_datasets.prices import PriceFeed, PricesUnavailable
from gridcast_datasets.settings import PriceSettings
from tests.datasets.helpers import BERLIN, HOUR, QUARTER, assert_same, load, serving

TODAY, TOMORROW = (
    day_steps(pd.Timestamp.now(BERLIN).date() + days * DAY, BERLIN, QUARTER) for days in (0, 1)
)
SOURCES = {
    "energy_charts": {"zone": "de_lu"},
    "entsoe": {"zone": "DE", "api_key_env": "PRICE_TOKEN"},
    "awattar": {"zone": "at"},
    "octopus": {"tariff_code": "e-1r-agile-24-10-01-c"},
    "tibber": {"api_key_env": "PRICE_TOKEN"},
}
TOKEN = "s3cret-t0ken"


def price(times):
    """Per kWh: a cent for each UTC hour less five, a tenth for the second half-hour, and the day's number."""
    utc = times.tz_convert("UTC")
    return pd.Series(((utc.hour - 5) / 100 + utc.minute // 30 / 1000 + utc.day / 100_000).round(5), times)


def energy_charts(prices, _):
    seconds = [int(time.timestamp()) for time in prices.index]
    return {
        "license_info": "CC BY 4.0",
        "unix_seconds": seconds,
        "price": list(prices * 1000),
        "unit": "EUR / MWh",
    }


def awattar(prices, _):
    stamps = [int(time.timestamp()) * 1000 for time in prices.index]
    rows = [
        {"start_timestamp": at, "end_timestamp": at + 900_000, "marketprice": 1000 * value, "unit": "Eur/MWh"}
        for at, value in zip(stamps, prices, strict=True)
    ]
    return {"data": rows}


def octopus(prices, query):
    rows = [
        {"value_exc_vat": 0, "value_inc_vat": 100 * value, "valid_from": f"{at:%FT%TZ}"}
        | {"valid_to": f"{at + 2 * QUARTER:%FT%TZ}"}
        for at, value in prices[::2][::-1].items()
    ]
    page = int(query.get("page", 1))
    following = f"https://prices.invalid/?{urlencode(query | {'page': page + 1})}"
    return {
        "next": following if len(rows) > 100 * page else None,
        "results": rows[100 * page - 100 : 100 * page],
    }


def tibber(prices, _):
    rows = [{"total": value, "currency": "EUR", "startsAt": at.isoformat()} for at, value in prices.items()]
    contract = {"priceInfo": {"today": rows[: len(TODAY)], "tomorrow": rows[len(TODAY) :]}}
    homes = [("1", "cabin", None), ("2", "office", contract)]
    keys = ("id", "appNickname", "currentSubscription")
    return {"data": {"viewer": {"homes": [dict(zip(keys, home, strict=True)) for home in homes]}}}


def entsoe(prices, _):
    """Each second quarter-hour repeats the first and is left out. The other auction comes last."""
    if prices.empty:
        return b'<Acknowledgement_MarketDocument xmlns="urn:x"><Reason/></Acknowledgement_MarketDocument>'
    sequence = "classificationSequence_AttributeInstanceComponent.position"
    series = "".join(
        f"<TimeSeries><currency_Unit.name>EUR</currency_Unit.name><{sequence}>{number}</{sequence}>"
        "<price_Measure_Unit.name>MWH</price_Measure_Unit.name><curveType>A03</curveType>"
        "<Period><timeInterval>"
        f"<start>{prices.index[0]:%FT%RZ}</start>"
        f"<end>{prices.index[-1] + QUARTER:%FT%RZ}</end></timeInterval>"
        "<resolution>PT15M</resolution>"
        + "".join(
            f"<Point><position>{2 * at + 1}</position>"
            f"<price.amount>{1000 * number * value}</price.amount></Point>"
            for at, value in enumerate(prices[::2])
        )
        + "</Period></TimeSeries>"
        for number in (1, 2)
    )
    return f'<Publication_MarketDocument xmlns="urn:x">{series}</Publication_MarketDocument>'.encode()


ROUTES = {  # each path's reply, and how its query gives the period
    "/price": (energy_charts, "start", "end", lambda text: pd.Timestamp(int(text), unit="s", tz="UTC")),
    "/v1/marketdata": (awattar, "start", "end", lambda text: pd.Timestamp(int(text), unit="ms", tz="UTC")),
    "/api": (entsoe, "periodStart", "periodEnd", lambda text: pd.Timestamp(text, tz="UTC")),
    "/v1/products/AGILE-24-10-01/electricity-tariffs/E-1R-AGILE-24-10-01-C/standard-unit-rates/": (
        *(octopus, "period_from", "period_to", pd.Timestamp),
    ),
    "/v1-beta/gql": (tibber, "", "", lambda _: None),
}


@pytest.fixture
def market(tmp_path, monkeypatch):
    """Prices are out up to `until`. `answer` is a status or a body to give instead."""
    state = SimpleNamespace(requests=[], answer=None, until=TOMORROW[-1] + QUARTER)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            query = dict(parse_qsl(urlsplit(self.path).query))
            state.requests.append(query | {"bearer": self.headers.get("Authorization")})
            reply, first, last, read = ROUTES[urlsplit(self.path).path]
            start = read(query.get(first)) or TODAY[0].tz_convert("UTC")
            end = min(read(query.get(last)) or state.until, state.until).tz_convert("UTC")
            content = state.answer or reply(price(pd.date_range(start, end, freq=QUARTER)[:-1]), query)
            self.send_response(content if isinstance(content, int) else 200)
            self.send_header("X-Echo", str(state.requests[-1]))
            self.end_headers()
            content = {"reason": str(state.requests[-1])} if isinstance(content, int) else content
            with suppress(OSError):
                self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.setattr(web, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("PRICE_TOKEN", TOKEN)

    def table(source="energy_charts", **more):
        return {"source": source, "url": url, "cache": tmp_path / "cache"} | SOURCES[source] | more

    def fetch(source="energy_charts", steps=TOMORROW, currency=None, **more):
        feed = PriceFeed(
            PriceSettings(**table(source, **more)), currency or ("£" if source == "octopus" else "eur")
        )
        return feed.between(steps[0], steps[-1] + QUARTER).per_kwh

    def age(minutes):
        for path in (tmp_path / "cache").iterdir():
            os.utime(path, (then := path.stat().st_mtime - 60 * minutes, then))

    state.table, state.fetch, state.age = table, fetch, age
    with serving(Handler) as url:
        yield state


def assert_true_prices(found, steps):
    assert_same(found.reindex(steps, method="ffill"), price(steps))


@pytest.mark.parametrize("source", SOURCES)
def test_tomorrows_prices_per_kwh(market, source):
    assert_true_prices(market.fetch(source), TOMORROW)


@pytest.mark.parametrize("source", [source for source in SOURCES if source != "tibber"])
def test_past_months_across_a_clock_change_are_fetched_once(market, source):
    steps = load("2025-10-25", days=9).index
    assert_true_prices(market.fetch(source, steps), steps)
    asked = len(market.requests)
    market.age(60 * 24 * 30)
    assert_true_prices(market.fetch(source, steps), steps)
    assert len(market.requests) == asked


def test_tibber_says_that_it_has_no_past(market):
    with pytest.raises(PricesUnavailable, match="only today's and tomorrow's"):
        market.fetch("tibber", load().index)


def test_zones_and_tokens_are_sent_as_each_service_wants_them(market):
    for source in ("energy_charts", "entsoe", "tibber"):
        market.fetch(source)
    charts, platform, customer = market.requests
    assert (charts["bzn"], charts["bearer"]) == ("DE-LU", None)
    assert (platform["in_Domain"], platform["securityToken"]) == ("10Y1001A1001A82H", TOKEN)
    assert customer == {"bearer": f"Bearer {TOKEN}"}


@pytest.mark.parametrize("source", ["entsoe", "tibber"])
def test_a_token_is_in_no_message_log_or_file(market, source, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    market.answer = 401
    with pytest.raises(PricesUnavailable, match="HTTP 401") as failure:
        market.fetch(source)
    market.answer = None
    market.fetch(source)
    [kept] = (tmp_path / "cache").iterdir()
    assert TOKEN not in str(failure.value) + caplog.text + kept.name + kept.read_text()


def test_without_its_token_a_service_is_not_asked(market, monkeypatch):
    monkeypatch.delenv("PRICE_TOKEN")
    with pytest.raises(PricesUnavailable, match="api_key_env"):
        market.fetch("entsoe")
    assert not market.requests


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("answer", "cause", "requests"),
    [
        (503, "HTTP 503", 3),
        (404, "has no prices", 1),
        (b"<html>Sign in</html>", "not a table of prices", 1),
        (b"[1]", "not a table of prices", 1),
        (b" " * 6_000_000, "larger than 5 MB", 1),
    ],
    ids=["fault", "none", "web page", "other JSON", "huge"],
)
def test_failures_name_their_cause(market, source, answer, cause, requests):
    market.answer = answer
    with pytest.raises(PricesUnavailable, match=cause):
        market.fetch(source)
    assert len(market.requests) == requests


def test_late_prices_are_polled_for_and_known_ones_outlast_a_failure(market):
    hour = pd.Timestamp.now(BERLIN).floor("h", ambiguous=True)
    steps = pd.date_range(hour, periods=96, freq=QUARTER)
    market.until = hour + 2 * HOUR
    assert market.fetch(steps=steps).last_valid_index() == hour + 7 * QUARTER
    market.until = hour + DAY
    assert market.fetch(steps=steps).isna().any() and len(market.requests) == 1
    market.age(11)
    assert_true_prices(market.fetch(steps=steps), steps)
    market.age(60)
    market.fetch(steps=steps)
    assert len(market.requests) == 2
    market.age(60 * 24)
    for market.answer in (400, 404):
        assert_true_prices(market.fetch(steps=steps), steps)


def test_hours_then_quarters_with_a_null_and_a_hole(market):
    start, minutes = int(TOMORROW[0].timestamp()), [0, 60, 120, 135, 165]
    content = {"unix_seconds": [start + 60 * each for each in minutes], "price": [10, None, 30, 40, 50]}
    market.answer = content | {"unit": "EUR/MWh"}
    assert market.fetch()[:12].fillna(-1).tolist() == [0.01] * 4 + [-1] * 4 + [0.03, 0.04, -1, 0.05]


def test_another_currency_needs_an_exchange_rate(market):
    with pytest.raises(UserError, match=r"prices in EUR, but tariff\.currency is 'NOK'"):
        market.fetch(currency="NOK")
    assert_true_prices(market.fetch(currency="NOK", exchange_rate=12) / 12, TOMORROW)
    with pytest.raises(UserError, match=r"Remove prices\.exchange_rate"):
        market.fetch(exchange_rate=12)


def test_another_unit_is_refused(market):
    market.answer = energy_charts(price(TOMORROW), {}) | {"unit": "EUR / MW"}
    with pytest.raises(UserError, match="neither kWh nor MWh"):
        market.fetch()


def site(market, folder, tariff=None, prices=None):
    settings = {
        "timezone": BERLIN,
        "prices": market.table() if prices is None else prices,
        "tariff": {"currency": "EUR", "import_price": "price_per_kwh", "import_adder_per_kwh": 0.1}
        | (tariff or {}),
        "battery": [{"name": "store", "capacity_kwh": 20, "charge_kw": 10, "discharge_kw": 10}],
        "forecast": {"model": "lightgbm", "trees": 5},
        "planning": {"scenarios": 0},
    }
    return Site.parse(settings, folder / "site.toml")


@pytest.mark.parametrize(
    ("tariff", "prices", "cause"),
    [
        ({"import_price": 0.3}, None, "fetched but not used"),
        ({"currency": ""}, None, "tariff.currency"),
        ({"import_adder_per_kwh": 18}, None, "looks like cents"),
        ({}, {"source": "ENTSO-E", "zone": "FI"}, "entsoe needs api_key_env"),
        ({}, {"source": "octopus", "tariff_code": "../accounts"}, "not the code of an Octopus tariff"),
        ({}, {"source": "awattar", "zone": "FR"}, "no zone FR"),
        ({}, [{"source": "awattar", "zone": "AT"}] * 2, "the same column"),
    ],
)
def test_a_site_file_that_does_not_suit_its_prices_is_refused(market, tmp_path, tariff, prices, cause):
    with pytest.raises(UserError, match=cause):
        site(market, tmp_path, tariff, prices)


def paid(day_plan, steps):
    return day_plan.plan.table["import_price"].reindex(steps, method="ffill") - 0.1


def test_a_plan_assumes_todays_prices_until_tomorrows_are_out(market, tmp_path):
    hours = pd.date_range(end=pd.Timestamp.now("UTC").floor("h") - HOUR, periods=30 * 24, freq="h")
    history, office = pd.DataFrame({"load_kw": 20.0 + hours.hour}, hours), site(market, tmp_path)
    market.until = TOMORROW[0]
    early = gridcast.plan(office, soc=0.5, history=history)
    evening = TOMORROW[-20:]
    assert paid(early, evening).tolist() == pytest.approx(price(TODAY[-20:]).tolist())
    assert any(f"from {TOMORROW[0]:%F} 00:00" in warning for warning in early.warnings)

    market.until = TOMORROW[-1] + QUARTER
    market.age(60 * 25)
    late = gridcast.plan(office, soc=0.5, history=history)
    assert_same(paid(late, TOMORROW), price(TOMORROW))
    assert not any("Energy-Charts" in warning for warning in late.warnings)
    assert "Prices from Energy-Charts: CC BY 4.0." in late.notes
    assert len(market.requests) == 2


def test_an_outlooks_own_prices_come_first(market, tmp_path):
    outlook = load(days=1, step=HOUR).to_frame().assign(price_per_kwh=0.5)
    gridcast.schedule(site(market, tmp_path), outlook, soc=0.5)
    assert not market.requests
    outlook.iloc[12:, 1] = None
    steps = load(days=1).index
    found = paid(gridcast.schedule(site(market, tmp_path), outlook, soc=0.5), steps)
    assert_same(found, price(steps).mask(steps.hour < 12, 0.5))


def test_a_study_gets_the_prices_of_its_whole_history(market, tmp_path):
    history = load("2025-06-29", days=4, step=HOUR).to_frame()
    inputs = load_inputs(site(market, tmp_path), history)
    assert "price_per_kwh" not in inputs.history and not market.requests
    priced = with_past_prices(inputs)
    assert_same(priced.history["price_per_kwh"], price(history.index) + 0.0005)
    assert_true_prices(priced.reading.finer["price_per_kwh"], load("2025-06-29", days=4).index)


def test_a_replay_is_billed_at_the_fetched_prices(market, tmp_path):
    hours = load("2025-06-01", days=29, step=HOUR).index
    history = pd.DataFrame({"load_kw": 20.0 + hours.hour}, hours)
    replay = gridcast.simulate(site(market, tmp_path), start="2025-06-29", days=1, history=history)
    by_hand = (history["load_kw"] * (price(hours) + 0.0005 + 0.1))[-24:].sum()
    assert replay.strategies["energy"].iloc[0] == pytest.approx(by_hand)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("file", "source", "start", "hours", "expected"),
    [
        ("awattar_de_2021-09.json", "awattar", "2021-09-23 15:00", 24, {0: 0.15895, 1: 0.16098, -1: 0.12014}),
        ("energy_charts_de_2024-12.json", "energy_charts", "2024-12-10", 48, {-2: 0.150, -1: 0.13596}),
        ("octopus_agile_2022-10.json", "octopus", "2022-10-21 01:00", 48, {0: 0.24696, -1: 0.160965}),
        ("tibber_2025-09_quarter_hours.json", "tibber", "2025-09-19", 48, {0: 0.2688, -1: 0.2381}),
        ("entsoe_be_mixed_resolution.xml", "entsoe", "2024-10-06", 72, {0: 0.05535, 1: 0.04422}),
        ("entsoe_de_2026-02_two_sequences.xml", "entsoe", "2026-02-02", 48, None),
    ],
)
def test_recorded_replies(market, data_folder, monkeypatch, file, source, start, hours, expected):
    market.answer = (data_folder / "price-feeds" / file).read_bytes()
    steps = pd.date_range(start, periods=4 * hours, freq=QUARTER, tz=BERLIN)
    monkeypatch.setattr("gridcast_datasets.prices.time", SimpleNamespace(time=steps[0].timestamp))
    found = market.fetch(source, steps)
    if expected is None:  # the second series is the first day's sequence 1
        amounts = re.findall(r"amount>([\d.]+)<", market.answer.decode().split("<TimeSeries>")[2])
        expected = {0: float(amounts[0]) / 1000, 95: float(amounts[-1]) / 1000}
        assert len(found) == 192
    assert found.notna().all()
    assert {at: found.iloc[at] for at in expected} == pytest.approx(expected)
