import asyncio
import json
import logging
import time

import pytest
from jinja2.sandbox import SandboxedEnvironment

from gridcast.service.clock import utc
from gridcast.service.links.catalogue import declared_links
from gridcast.service.links.mqtt.home_assistant import discovery
from tests.service.links.broker import PASSWORD
from tests.service.links.helpers import PATIENCE_S, alarm_with, alarms, serving, site_with, until

pytestmark = pytest.mark.anyio
OWN = "gridcast/town_hall"
READING = {"grid_kw": 4, "batteries": {"store": {"power_kw": 0, "soc": 0.5}}}
WRITE = (
    'write = [{ device = "store", topic = "ess/set", field = "value", scale = -0.001, release = "auto" }]\n'
)


def plain(broker):
    return f'[service.mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\n'


async def test_readings_come_in_and_set_points_go_out_unretained(broker, tmp_path):
    await broker.start()
    async with broker.listener() as other:
        async with serving(plain(broker) + WRITE, tmp_path, seconds=3):
            await other.hears(f"{OWN}/availability", "online")
            await other.say(f"{OWN}/readings", READING)
            await other.hears("ess/set", '{"value": -4000}')
            await until(lambda: '"power_kw":{"store":4.0}' in "".join(other.heard(f"{OWN}/setpoints")))
            async with broker.listener() as late:
                await until(lambda: late.heard(f"{OWN}/status"))
            retained = {message.topic.value.split("/")[-1] for message in late.messages if message.retain}
            assert retained == {"availability", "config", "plan"}
            await other.hears("ess/set", '{"value": 0}')  # the meter has fallen silent
        await other.hears("ess/set", "auto")
        await other.hears(f"{OWN}/availability", "offline")


async def test_without_control_no_device_hears_anything(broker, tmp_path):
    await broker.start()
    async with broker.listener() as other:
        async with serving(plain(broker) + WRITE, tmp_path, control=False):
            await other.hears(f"{OWN}/availability", "online")
            await other.say(f"{OWN}/readings", READING)
            await until(lambda: '"advised_kw":{"store":4.0}' in "".join(other.heard(f"{OWN}/setpoints")))
        await other.hears(f"{OWN}/availability", "offline")
    assert other.heard("ess/set") == []
    assert all(json.loads(text)["power_kw"] == {} for text in other.heard(f"{OWN}/setpoints"))


async def test_existing_topics_are_mapped_scaled_and_added(broker, tmp_path):
    read = """read = [
        { signal = "grid_kw", topic = "em/0/power", scale = 0.001 },
        { signal = "grid_kw", topic = "em/1/power", scale = 0.001 },
        { signal = "store_kw", topic = "tele/ess", field = "Battery.Power.1", scale = -0.001 },
        { signal = "store_soc", topic = "tele/ess", field = "Battery.SoC", scale = 0.01 },
        { signal = "pv_kw", topic = "sml", field = ["1-0:16.7.0", "value"], max_age_seconds = 600 },
    ]"""
    await broker.start()
    async with broker.listener() as other, serving(plain(broker) + read, tmp_path, seconds=4) as service:
        await other.hears(f"{OWN}/availability", "online")
        await other.say("em/0/power", b"\xef\xbb\xbf 1500.5\r\n")
        await other.say("tele/ess", {"Battery": {"Power": [0, 2000], "SoC": "55"}})
        await other.say("sml", {"1-0:16.7.0": {"value": 3}})
        await until(lambda: service.status().signals == {"store_kw": -2, "store_soc": 0.55, "pv_kw": 3})
        await other.say("em/1/power", "-5e2")
        await until(lambda: service.status().signals.get("grid_kw") == 1.0005)
        await until(lambda: "store_kw" not in service.status().signals)
        await other.say("em/1/power", "0")  # the other phase is too old by now
        await other.say("sml", {"1-0:16.7.0": {"value": 4}})
        await until(lambda: service.status().signals["pv_kw"] == 4)
        assert "grid_kw" not in service.status().signals


async def test_a_bad_message_raises_an_alarm_until_a_good_one_comes(broker, tmp_path):
    read = 'read = [{ signal = "grid_kw", topic = "w" }, { signal = "pv_kw", topic = "pv", field = "kw" }]'
    await broker.start()
    async with broker.listener() as other, serving(plain(broker) + read, tmp_path) as service:
        await other.hears(f"{OWN}/availability", "online")
        for topic, payload, words in [
            ("w", "1,5", "not a plain number"),
            ("w", {"power": 1}, "Name one with `field`"),
            ("w", b"\xff\xfe\xfa", "not a plain number"),
            ("w", "1" * 70_000, "over 65,536 bytes"),
            ("w", "[" * 60_000, "not a plain number"),
            ("w", "1e999", "grid_kw is inf"),
            ("pv", {"w": 1}, "no field kw"),
            (f"{OWN}/readings", {"grid": 1}, "Did you mean 'grid_kw'"),
            (f"{OWN}/readings", {"batteries": {"store": {"soc": 55}}}, "Give a fraction"),
            (f"{OWN}/readings", {"grid_kw": 1, "at": "9999-12-31T23:00:00-12:00"}, "9999"),
            (f"{OWN}/pause", "ON", "Send a JSON object"),
            (f"{OWN}/ev-sessions", {}, "no [[ev]]"),
        ]:
            await other.say(topic, payload)
            await alarm_with(words, service)
        await other.say("w", "unavailable")
        await other.say("pv", {"kw": 2})
        assert await until(lambda: service.status().signals) == {"pv_kw": 2}
        assert not any(" on w " in text or " on pv " in text or "is down" in text for text in alarms(service))


async def test_retained_requests_and_readings_of_unknown_age_are_not_acted_on(broker, tmp_path):
    read = """read = [
        { signal = "grid_kw", topic = "grid" },
        { signal = "store_soc", topic = "soc", accept_retained = true },
    ]"""
    await broker.start()
    async with broker.listener() as other:
        for topic, content in {
            "grid": 4,
            "soc": 0.5,
            f"{OWN}/pause": {},
            f"{OWN}/readings": {"pv_kw": 1},
        }.items():
            await other.say(topic, content, retain=True)
        async with serving(plain(broker) + read, tmp_path) as service:
            await alarm_with("retained request", service)
            await other.say(f"{OWN}/pause", "", retain=True)
            await other.say(f"{OWN}/import-cap", {"cap_kw": 30})
            await until(lambda: service.status().cap and service.status().signals)
            assert (service.status().signals, service.status().paused_until) == ({"store_soc": 0.5}, None)
            await other.say(f"{OWN}/readings", {"temp_c": 7, "at": utc(time.time()).isoformat()}, retain=True)
        async with serving(plain(broker), tmp_path) as service:
            await until(lambda: service.status().signals == {"temp_c": 7})


async def test_after_a_broker_restart_everything_is_subscribed_and_announced_again(broker, tmp_path):
    await broker.start()
    async with serving(plain(broker) + WRITE, tmp_path, seconds=6) as service:
        for grid_kw in (4, 6):
            async with broker.listener() as other:
                await other.hears(f"{OWN}/availability", "online")
                await until(lambda: other.heard("ess/set"))
                await other.say(f"{OWN}/readings", READING | {"grid_kw": grid_kw})
                await other.hears("ess/set", f'{{"value": -{grid_kw}000}}')
                (topic,) = {m.topic.value for m in other.messages if m.topic.value.endswith("/config")}
                await other.say("homeassistant/status", "online")
                await until(lambda: len(other.heard(topic)) == 2)  # noqa: B023
            broker.kill()
            await alarm_with("closed the connection", service)
            await broker.start()


async def test_a_connection_can_be_cancelled_at_any_moment(broker, tmp_path):
    await broker.start()
    _, link = declared_links(site_with(plain(broker) + WRITE, tmp_path), tmp_path, True)

    async def talk():
        async with link.connection.opened(["in"]):
            while True:
                await link.connection.send("out", "1")

    for turns in range(12):
        talking = asyncio.create_task(talk())
        await link.connection.send("out", "0")
        for _ in range(turns):
            await asyncio.sleep(0)
        talking.cancel()
        await asyncio.wait([talking], timeout=PATIENCE_S)
        assert talking.cancelled()


async def test_tls_takes_a_password_and_a_client_certificate(broker, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "mqtt")
    own = broker.certificate("gridcast")
    links = "[service.mqtt]\n" + broker.secure("require_certificate true", "cafile gridcast.pem")
    links += f'cert_file = "{own}"\nkey_file = "{own.with_suffix(".key")}"'
    await broker.start()
    async with broker.listener() as other, serving(links, tmp_path):
        await other.hears(f"{OWN}/availability", "online")
    assert "Sending CONNECT (u1, p1" in caplog.text
    assert PASSWORD not in caplog.text


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("password", "Check username"),
        ("signer", "CERTIFICATE"),
        ("name", "mismatch"),
        ("no TLS", "tls = false"),
    ],
)
async def test_a_wrong_password_or_certificate_is_refused(
    broker, tmp_path, monkeypatch, caplog, fault, words
):
    caplog.set_level(logging.DEBUG, "mqtt")
    links = "[service.mqtt]\n" + broker.secure(
        alternative_name="IP:127.0.0.2" if fault == "name" else "IP:127.0.0.1"
    )
    if fault == "password":
        monkeypatch.setenv("MQTT_PASSWORD", f"{PASSWORD}-mistyped")
    elif fault == "signer":
        links = links.replace("broker.pem", broker.certificate("stranger").name)
    elif fault == "no TLS":
        links = links.replace(f"port = {broker.secure_port}", f"port = {broker.port}")
    await broker.start()
    async with broker.listener() as other, serving(links, tmp_path) as service:
        text = await alarm_with(words, service)
    assert other.messages == []
    assert PASSWORD not in text + caplog.text


def test_names_stay_text_in_home_assistants_templates(tmp_path):
    names = ['a") }} {{ 7*7 }} \\', "电池", "蓄电"]
    more = "capacity_kwh = 5\ncharge_kw = 2\ndischarge_kw = 2\nwear_cost_per_kwh = 0.01\n"
    site = site_with("".join(f"[[battery]]\nname = '{name}'\n{more}" for name in names), tmp_path)
    entities = json.loads(discovery(site, OWN, "homeassistant")[1])["components"].values()
    templates = {entity["name"]: entity.get("value_template") for entity in entities}
    assert len({entity["unique_id"] for entity in entities}) == len(templates)
    for kw, name in enumerate(names):
        template = SandboxedEnvironment().from_string(templates[f"{name} set-point"])
        assert template.render(value_json={"power_kw": {name: kw}}) == str(kw)
