"""The command itself, on loopback and the wall clock."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from gridcast.cli.app import app
from gridcast.service.archive import Archive
from gridcast_core.errors import UserError
from tests.service.helpers import TOKEN, VAN, ZONE, command, eventually, write_site

UNIT = Path(__file__).parents[2] / "deploy/gridcast.service"
TRICKY = "<img src=x onerror=alert(1)></script>"


def needed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")


def phone(playwright):
    path = needed("chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=path).new_page(viewport={"width": 360, "height": 740})


def reading(grid_kw):
    """The van is metered. Its set-point, which depends on the hour, would otherwise count as its power."""
    powers = {"batteries": {"store": {"power_kw": 0, "soc": 0.5}}, "devices": {"van": {"power_kw": 0}}}
    return {"grid_kw": grid_kw, "pv_kw": 0} | powers


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The service as the systemd unit starts it, with a plan in force."""
    folder, unit = tmp_path_factory.mktemp("served"), configparser.ConfigParser(interpolation=None)
    file = write_site(folder, pd.Timestamp.now(ZONE), more=VAN).file
    file.write_text(file.read_text().replace("Workshop", TRICKY))
    unit.read(UNIT)
    _, *arguments = shlex.split(unit["Service"]["ExecStart"].replace("$GRIDCAST_OPTIONS", "--control"))
    with command(*arguments, folder=folder) as (process, client):
        client.post("/api/v1/readings", json=reading(30))
        client.post("/api/v1/replan").raise_for_status()
        yield folder, process, client
    assert process.returncode == 0
    log = (folder / "log.txt").read_text()
    assert "The service has stopped" in log and TOKEN not in log and "Traceback" not in log


def test_systemd_accepts_the_unit(tmp_path):
    (tmp_path / UNIT.name).write_text(UNIT.read_text().replace("/opt/gridcast/bin/gridcast", sys.executable))
    result = subprocess.run(
        [needed("systemd-analyze"), "verify", tmp_path / UNIT.name], capture_output=True, text=True
    )
    assert result.returncode == 0 and UNIT.name not in result.stderr


def test_the_controlling_process_follows_a_plan_without_loading_torch(served):
    _, process, client = served
    assert client.post("/api/v1/readings", json=reading(150)).json()["source"] == "plan"
    assert client.get("/api/v1/setpoints").json()["power_kw"]["store"] >= 30
    assert not [
        mapped.path for mapped in psutil.Process(process.pid).memory_maps() if "libtorch" in mapped.path
    ]


def test_a_second_service_on_the_folder_is_refused(served):
    folder, _, client = served
    result = CliRunner().invoke(
        app, ["serve", str(folder / "site.toml"), "--out", str(folder / "live"), "--port", "0"]
    )
    assert isinstance(result.exception, UserError) and "Another service is running" in str(result.exception)
    assert client.post("/api/v1/readings", json=reading(30)).is_success


def test_the_page_asks_for_the_token_shows_the_site_on_a_phone_and_takes_orders(served):
    _, _, client = served
    client.post("/api/v1/readings", json=reading(33))
    with sync_playwright() as playwright:
        page, faults, asked = phone(playwright), [], []
        expect.set_options(timeout=60_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(str(client.base_url))
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button", name="Open").click()
        expect(page.locator("#site")).to_have_text(TRICKY)
        expect(page.locator("#flows")).to_contain_text("33.0 kW")
        expect(page.locator("#chart path.grid.planned")).not_to_have_attribute("d", "")
        page.get_by_label("Needs, kWh").fill("12")
        page.get_by_label("Leaves").fill(f"{pd.Timestamp.now(ZONE) + pd.Timedelta(days=2):%Y-%m-%d}T12:00")
        page.get_by_role("button", name="Plan for it").click()
        expect(page.locator("#cards")).to_contain_text("van still needs")
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#operation")).to_contain_text("Paused until")
        assert client.get("/api/v1/setpoints").json()["power_kw"] == {}
        page.get_by_role("button", name="Resume").click()
        expect(page.locator("#operation")).not_to_contain_text("Paused")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert not faults and all(url.startswith(str(client.base_url)) for url in asked)


def test_before_the_first_plan_the_page_has_no_empty_chart_and_its_headline_fits_a_phone(tmp_path):
    write_site(tmp_path, days=0)
    with command("serve", "site.toml", folder=tmp_path) as (_, client), sync_playwright() as playwright:
        page = phone(playwright)
        client.post("/api/v1/readings", json={"batteries": {"store": {"power_kw": 48.8}}})
        page.goto(f"{client.base_url}#token={TOKEN}")
        expect(page.locator("#pointed")).to_contain_text("with the first plan", timeout=60_000)
        expect(page.locator("#chart")).to_be_hidden()
        expect(page.locator("#doing")).to_have_text("The battery discharges at 48.8 kW.")
        assert page.locator("#doing").bounding_box()["height"] < 30


def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(served):
    _, _, client = served
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    schemathesis.checks.load_all_checks()
    checks = schemathesis.checks.CHECKS.get_by_names(
        ["not_a_server_error", "status_code_conformance", "response_schema_conformance"]
    )
    operations = [found.ok() for found in schema.get_all_operations()]
    for operation in operations:
        for mode in list(schemathesis.GenerationMode)[: 2 if operation.body or operation.query else 1]:

            @settings(
                max_examples=15 if operation.body or operation.query else 1,
                derandomize=True,
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.as_strategy(generation_mode=mode))
            def call(case):
                case.call_and_validate(
                    base_url=str(client.base_url),
                    headers={"Authorization": f"Bearer {TOKEN}"},
                    checks=checks,
                    timeout=300,
                )

            call()
    assert len(operations) > 10


def test_after_kill_9_every_acknowledged_reading_is_there_and_nothing_is_left_running(tmp_path):
    write_site(tmp_path, days=0, more=VAN)
    arguments = ("serve", "site.toml", "--out", "live", "--control")
    with command(*arguments, folder=tmp_path) as (process, client):
        client.put("/api/v1/import-cap", json={"cap_kw": 77})
        answers = [client.post("/api/v1/readings", json=reading(number)).json() for number in range(40)]
        workers = psutil.Process(process.pid).children()
        process.kill()
    assert pd.Timestamp(answers[-1]["valid_until"]) - pd.Timestamp(answers[-1]["at"]) == pd.Timedelta(
        minutes=1
    )
    with command(*arguments, folder=tmp_path) as (_, client):
        assert [row["grid_kw"] for row in client.get("/api/v1/readings").json()["readings"]] == list(
            range(40)
        )
        status = client.get("/api/v1/status").json()
        assert status["cap"]["cap_kw"] == 77 and status["command"]["power_kw"] == {"store": 0, "van": 4}
    eventually(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))


def test_the_live_demo_controls_its_building_and_refuses_a_folder_of_other_files(tmp_path):
    with command("demo", "--live", "--speed", "60", "--out", "demo", folder=tmp_path) as (_, client):
        status = eventually(
            lambda: (found := client.get("/api/v1/status").json())["signals"].get("store_kw") and found
        )
    assert status["site"] == "Demo office (simulated)" and status["command"]["operation"] == "controlling"
    with Archive(tmp_path / "demo") as archive:
        assert archive.events()[0].kind == "stop"
    (tmp_path / "state.json").write_text(json.dumps({}))
    result = CliRunner().invoke(app, ["demo", "--live", "--out", str(tmp_path)])
    assert "would replace" in str(result.exception)
