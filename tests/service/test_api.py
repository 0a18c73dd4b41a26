import pytest

from gridcast.service import api
from gridcast.service.guard import service_token
from tests.service.helpers import VAN, running, write_site

pytestmark = pytest.mark.anyio


@pytest.fixture
async def live(tmp_path):
    async with running(write_site(tmp_path, days=0, more=VAN), tmp_path) as started:
        yield started


async def test_every_route_but_the_health_check_needs_the_token(live):
    paths = (await live.client.get("/openapi.json")).json()["paths"] | {
        "/": ["get"],
        "/openapi.json": ["get"],
    }
    assert len(paths) > 10 and "Workshop" in (await live.client.get("/")).text
    for path, methods in paths.items():
        for method, given in (
            (m, given) for m in methods for given in ("", "Bearer wrong", "Bearer é".encode())
        ):
            response = await live.client.request(method, path, headers={"Authorization": given})
            assert response.status_code == (200 if path == "/healthz" else 401)
            assert "Workshop" not in response.text


def test_the_token_is_made_once_and_for_its_owner_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDCAST_TOKEN", "")
    token, _ = service_token(tmp_path)
    assert len(token) > 40 and service_token(tmp_path)[0] == token
    assert (tmp_path / "token").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"grid_kw": NaN}', "grid_kw is nan"),
        ('{"grid_kw": true}', "not numbers"),
        ('{"grid_kw": 80000}', "Give it in kW"),
        ('{"grid_w": 80}', "Did you mean 'grid_kw'"),
        ('{"batteries": {"store": {"soc": 55}}}', "0.5 is half full"),
        ('{"batteries": {"shed": {"soc": 0.5}}}', "none of the site's batteries: store"),
        ('{"devices": {"van": {"soc": 0.5}}}', "no signal 'van_soc'"),
        ('{"grid_kw": 1, "at": "2025-06-18T06:00Z"}', "2.00 hours ahead"),
        ('{"grid_kw": 1, "at": "0001-01-01T00:00+05:00"}', "Check the year"),
        ("{}", "no value"),
        ("grid_kw=80", "not JSON"),
    ],
)
async def test_a_wrong_reading_is_refused_whole_with_its_cause(live, body, words):
    response = await live.client.post("/api/v1/readings", content=body)
    assert response.status_code == 422 and words in response.json()["detail"]
    assert not live.service.signals.latest and not live.service.archive.readings()


async def test_a_body_is_json_whatever_its_type_and_has_a_limit(live):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert (await live.client.post("/api/v1/readings", content='{"grid_kw": "8.5"}', headers=form)).is_success
    assert (await live.client.post("/api/v1/readings", content=b" " * 300_000)).status_code == 413


async def test_readings_come_back_as_they_were_sent_a_page_at_a_time(live, monkeypatch):
    monkeypatch.setattr(api, "MOST_ROWS", 2)
    sent = [
        {
            "at": f"2025-06-18T03:5{minute}:00+00:00",
            "grid_kw": minute,
            "batteries": {"store": {"soc": 0.5}},
            "devices": {"van": {"connected": True}},
        }
        for minute in range(3)
    ]
    for reading in sent:
        await live.call("POST", "readings", reading)
    first = (await live.client.get("/api/v1/readings?start=2025-06-18T05:50:00+02:00&end=2025-06-19")).json()
    rest = await live.call("GET", "readings", start=first["next"])
    assert first["readings"] + rest["readings"] == sent and rest["next"] is None


@pytest.mark.parametrize(
    ("method", "route", "body", "words"),
    [
        ("POST", "ev-sessions", {"name": "bus"}, "one of: van"),
        ("POST", "ev-sessions", {"depart": "2025-06-18 05:00"}, "within the next seven days"),
        ("PUT", "import-cap", {"cap_kw": -1}, "cap_kw is -1"),
        ("PUT", "pause", {"minutes": 1e6}, "minutes is"),
    ],
)
async def test_a_wrong_request_is_refused(live, method, route, body, words):
    assert words in (await live.call(method, route, body, status=422))["detail"]


async def test_metrics_show_signals_and_set_points(live):
    await live.post(20, devices={"van": {"connected": False}})
    text = (await live.client.get("/metrics")).text
    assert (
        'gridcast_setpoint_kw{device="store"} 20.0' in text and 'gridcast_signal{name="grid_kw"} 20.0' in text
    )
