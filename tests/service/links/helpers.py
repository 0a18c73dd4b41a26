"""The real service on the wall clock, at a quick pace, with the links of a site file."""

import asyncio
import socket
import tomllib
from contextlib import asynccontextmanager

from gridcast.service.archive import Archive
from gridcast.service.clock import Clock
from gridcast.service.links.catalogue import declared_links
from gridcast.service.planning import PlanQueue
from gridcast.service.service import Service
from gridcast.site import Site

SITE = """
name = "Town Hall"
timezone = "Europe/Berlin"
[tariff]
import_price = 0.3
[[battery]]
name = "store"
capacity_kwh = 20
charge_kw = 10
discharge_kw = 10
wear_cost_per_kwh = 0.01
[service]
control_seconds = 0.2
valid_seconds = {seconds}
max_age_seconds = {seconds}
"""
"""With no plan the battery covers the load, which makes set-points easy to foresee."""
PATIENCE_S = 60


class NoPlanning(PlanQueue):
    def ask(self):
        pass

    async def run(self, service):
        pass


def site_with(links, folder, seconds=60):
    """Readings and set-points last `seconds`."""
    return Site.parse(tomllib.loads(SITE.format(seconds=seconds) + links), folder / "site.toml")


@asynccontextmanager
async def serving(links, folder, control=True, seconds=60):
    site, planning = site_with(links, folder, seconds), NoPlanning()
    with Archive(folder, create=True) as archive:
        service = Service(site, archive, Clock(), control, declared_links(site, folder, control), planning)
        async with service.running():
            yield service


async def until(condition):
    """Wait for something that must happen. The limit only keeps a failing test from hanging."""
    async with asyncio.timeout(PATIENCE_S):
        while not (found := condition()):
            await asyncio.sleep(0.02)
    return found


async def alarm_with(words, service):
    return await until(lambda: next((text for text in alarms(service) if words in text), None))


def alarms(service):
    return [alarm.text for alarm in service.status().alarms]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
