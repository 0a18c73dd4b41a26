"""A small site, and the service on a clock that the test moves."""

import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager

import httpx
import numpy as np
import pandas as pd

from gridcast.service.api import create_app
from gridcast.service.archive import Archive
from gridcast.service.planning import PlanQueue
from gridcast.service.service import Service
from gridcast.service.simulated import SimulatedBuilding
from gridcast.service.stepped import SteppedClock
from gridcast.site import load_site

ZONE = "Europe/Berlin"
START = pd.Timestamp("2025-06-18 06:00", tz=ZONE)
FROM_CHECKOUT = (sys.executable, "-c", "from gridcast.cli.app import main; main()")
TOKEN = "a-token-for-tests"
SITE = """
name = "Workshop"
timezone = "Europe/Berlin"
[data]
{data}
[forecast]
model = "seasonal_naive"
[planning]
scenarios = 0
[grid]
import_limit_kw = 120
[service]
control_seconds = 20
replan_minutes = {replan_minutes}
{service}
[[battery]]
name = "store"
capacity_kwh = 100
charge_kw = 50
discharge_kw = 50
wear_cost_per_kwh = 0.01
[tariff]
currency = "EUR"
export_price = 0.02
{tariff}
{more}
"""
DEAR_EVENINGS = 'import_price = 0.1\n[[tariff.period]]\nstart = "17:00"\nend = "21:00"\nimport_price = 0.4'
VAN = '[[ev]]\nname = "van"\nmax_kw = 22\nmin_kw = 4\narrive = "08:00"\ndepart = "17:00"\nenergy_kwh = 30'


def usual_load_kw(hour):
    return np.where((hour >= 8) & (hour < 18), 60.0, 30.0)


def write_site(
    folder, start=START, days=14, tariff=DEAR_EVENINGS, data="", service="", more="", replan_minutes=1440
):
    """The history is hourly, and ends with the hour before `start`."""
    if days:
        index = pd.date_range(end=start.tz_convert("UTC").floor("h"), periods=24 * days + 1, freq="h")[:-1]
        index = index.tz_convert(ZONE).rename("timestamp")
        load_kw = usual_load_kw(index.hour) + np.random.default_rng(0).normal(0, 0.5, len(index))
        pd.DataFrame({"load_kw": load_kw}, index).to_csv(folder / "history.csv")
        data += '\nhistory = "history.csv"'
    (folder / "site.toml").write_text(
        SITE.format(data=data, tariff=tariff, service=service, more=more, replan_minutes=replan_minutes)
    )
    return load_site(folder / "site.toml")


class Running:
    def __init__(self, service, client):
        self.service, self.client = service, client

    async def settle(self):
        await self.run_for(0)

    async def run_for(self, seconds):
        await self.service.clock.run_for(seconds, self.service)

    async def call(self, method, route, body=None, status=200, **query):
        response = await self.client.request(method, f"/api/v1/{route}", json=body, params=query)
        assert response.status_code == status, response.text
        return response.json()

    async def post(self, grid_kw, power_kw=0, soc=0.5, **more):
        reading = {"grid_kw": grid_kw, "batteries": {"store": {"power_kw": power_kw, "soc": soc}}, **more}
        return await self.call("POST", "readings", reading)

    @property
    def alarms(self):
        return {key: alarm.text for key, alarm in self.service.alarms.raised.items()}


@asynccontextmanager
async def running(site, folder, start=START, control=True, links=(), planning=None, **more):
    """Plans are made on a thread, which spares each test a worker's imports."""
    planning = planning or PlanQueue(lambda: ThreadPoolExecutor(1), niceness=0)
    with Archive(folder, create=True) as archive:
        service = Service(site, archive, SteppedClock(start.timestamp()), control, links, planning, **more)
        transport, headers = (
            httpx.ASGITransport(create_app(service, TOKEN)),
            {"Authorization": f"Bearer {TOKEN}"},
        )
        async with (
            service.running(),
            httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers) as client,
        ):
            live = Running(service, client)
            await live.settle()
            yield live


def building(site, load_kw=None, **options):
    """A building with the history's load, or a steady one."""

    def flows(time):
        hour = pd.Timestamp(time, unit="s", tz=ZONE).hour
        return float(usual_load_kw(hour) if load_kw is None else load_kw), 0.0

    return SimulatedBuilding(site, flows, **{"sample_s": 20} | options)


@contextmanager
def command(*arguments, folder, token=TOKEN, program=FROM_CHECKOUT):
    """Start `gridcast` as users do, on a free port, and give its process and a client."""
    log = folder / "log.txt"
    environment = os.environ | {"GRIDCAST_TOKEN": token}
    line = [*program, *arguments, "--port", "0"]
    with log.open("w") as stream:
        process = subprocess.Popen(line, cwd=folder, env=environment, stdout=stream, stderr=stream)
    try:
        url = eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()) or process.poll())
        assert process.poll() is None, log.read_text()
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=url[0], headers=headers, timeout=300, trust_env=False) as client:
            yield process, client
    finally:
        process.terminate()
        process.wait()


def eventually(find):
    for _ in range(3000):
        if found := find():
            return found
        time.sleep(0.1)
    raise AssertionError("It never happened.")
