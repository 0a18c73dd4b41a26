"""The node's link, against the firmware's host port on a pseudo-terminal."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import serial

from gridcast.service.links.catalogue import declared_links
from gridcast.service.links.node import StepMeans
from gridcast.service.messages import Command, Status
from gridcast_core.files import write_files
from gridcast_mcu.blob import MODEL_FILE, checksum, pack
from gridcast_mcu.client import connect
from gridcast_mcu.emulator import powered
from gridcast_mcu.model import Affine, NodeModel, Shape
from gridcast_mcu.project import firmware_files
from tests.node.helpers import RECENT_SIGNAL, require_port
from tests.service.helpers import START, running, write_site
from tests.service.links.helpers import PATIENCE_S, NoPlanning, site_with

pytestmark = pytest.mark.anyio


def model_adding(kw, **signal):
    """Its median is the last reading, and its upper quantile is `kw` more."""
    shape = Shape("rnn", (1,), 1, horizon=4, scaling="recent")
    maps = [Affine(np.zeros(size), np.zeros(size[0])) for size in shape.maps]
    maps[-1].bias[1] = 1
    return pack(NodeModel(shape, replace(RECENT_SIGNAL, least_scale=kw, **signal), tuple(maps)))


@pytest.fixture
def project(tmp_path):
    require_port("host")
    write_files(tmp_path / "node", firmware_files(model_adding(10)))
    return tmp_path / "node"


@asynccontextmanager
async def feeding(folder, port, more=""):
    site = write_site(folder, days=0, more=f'[[service.node]]\nport = "{port}"\n{more}')
    links = declared_links(site, folder, False)
    async with running(site, folder, control=False, links=links, planning=NoPlanning()) as live:
        yield live


async def draws(live, grid_kw, seconds):
    for _ in range(seconds // 30):
        await live.post(grid_kw)
        await live.run_for(30)


async def wait_for(live, condition):
    """The node answers on the wall clock, so the service's moves on only a little at a time."""
    async with asyncio.timeout(PATIENCE_S):
        while not condition(" ".join(live.alarms.values())):
            await live.run_for(1)
            await asyncio.sleep(0.02)


async def reconnected(port):
    async with asyncio.timeout(PATIENCE_S):
        while True:
            try:
                serial.Serial(port, exclusive=True).close()
                return connect(port)
            except serial.SerialException:
                await asyncio.sleep(0.02)


async def test_the_node_gets_readings_time_cap_and_new_models_and_its_warning_shows(project, tmp_path):
    export = tmp_path / "export"
    with powered(project, "host") as port:
        async with feeding(tmp_path, port, 'model = "export"\npulses_per_kwh = 800') as live:
            await wait_for(live, lambda alarms: "keeps its model. Cannot read" in alarms)
            await live.call("PUT", "import-cap", {"cap_kw": 100, "minutes": 600})
            await draws(live, 95, 900)
            await wait_for(live, lambda alarms: "load_kw may reach 105.0 kW, and the cap is 100.0" in alarms)

            write_files(export, {MODEL_FILE: model_adding(2, target="pv_kw")})
            await wait_for(live, lambda alarms: "the model is for pv_kw" in alarms)
            write_files(export, {MODEL_FILE: model_adding(2)})
            await wait_for(live, lambda alarms: "The node" not in alarms)
        with await reconnected(port) as node:
            status = node.status()
            assert node.info()["checksum"] == checksum(model_adding(2))
    assert (status.warning, status.demand_kw, status.cap_kw, status.interval_minutes) == ("none", 97, 100, 15)
    assert (status.newest, status.pulses_per_kwh) == (START, 800)
    assert START + pd.Timedelta("15min") <= status.clock < START + pd.Timedelta("30min")


async def test_a_node_that_forecasts_generation_is_not_given_the_cap_on_import(project, tmp_path):
    write_files(project, firmware_files(model_adding(10, target="pv_kw")))
    with powered(project, "host") as port:
        async with feeding(tmp_path, port, 'model = "absent.gcm"') as live:
            await live.call("PUT", "import-cap", {"cap_kw": 100})
            await live.post(30)
            await wait_for(live, lambda alarms: "keeps its model" in alarms)
            write_files(tmp_path, {"absent.gcm": model_adding(2, target="pv_kw")})
            await wait_for(live, lambda alarms: "The node" not in alarms)
        with await reconnected(port) as node:
            assert node.status().warning == "off"


async def test_a_node_that_lost_power_is_found_again_and_caught_up_with_no_reset(
    project, tmp_path, monkeypatch
):
    lines, seen, port = {}, set(), tmp_path / "ttyUSB0"

    def noting(name):
        def update(link):
            own = lines.setdefault(link, {"rts": True, "dtr": True})
            own[name] = getattr(link, name)
            seen.add((own["rts"], own["dtr"]))

        return update

    for name in ("rts", "dtr"):
        monkeypatch.setattr(serial.Serial, f"_update_{name}_state", noting(name))
    async with feeding(tmp_path, port, 'cap_kw = 50\nmodel = "absent.gcm"') as live:
        await wait_for(live, lambda alarms: "Cannot open" in alarms)
        for is_first in (True, False):
            with powered(project, "host") as device:
                port.symlink_to(device)
                await wait_for(live, lambda alarms: "keeps its model" in alarms)
                await draws(live, 70, 900 * is_first)
                await wait_for(
                    live, lambda alarms: "in this billing interval: load_kw may reach 80.0" in alarms
                )
            port.unlink()
            await wait_for(live, lambda alarms: "is down" in alarms and "warns" not in alarms)
    # An ESP32 board resets while RTS is on and DTR is off.
    assert seen == {(True, True), (False, True), (False, False)}


def test_means_follow_the_sites_clock_and_leave_out_steps_that_were_not_measured(tmp_path):
    site = site_with("", tmp_path)
    service = site.service.model_copy(update={"control_seconds": 300})
    means = StepMeans(
        "grid_kw", 3600, site.model_copy(update={"timezone": "Asia/Kolkata", "service": service})
    )
    times = pd.date_range("2026-01-05 10:00", periods=37, freq="5min", tz="Asia/Kolkata")
    powers = [10] * 3 + [50] * 9 + [7] * 2 + [None] * 10 + [20] * 13
    for time, kw in zip(times, powers, strict=True):
        command = Command(at=time, valid_until=time, source="plan", power_kw={})
        signals = {} if kw is None else {"grid_kw": kw}
        means.add(Status(site="", timezone="", command=command, signals=signals, alarms=[]))
    assert means.series().to_dict() == {times[0]: 40, times[24]: 20}
