"""`gridcast serve` as a process of its own, with a battery on Modbus and another on MQTT."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.service.links.broker import PASSWORD
from tests.service.links.helpers import SITE, free_port, until
from tests.service.links.inverter import REGISTER_MAP, battery_inverter, modbus_server

pytestmark = pytest.mark.anyio
SHED = """write = [{ device = "shed", topic = "shed/set", release = "auto" }]
[[battery]]
name = "shed"
capacity_kwh = 5
charge_kw = 2
discharge_kw = 2
wear_cost_per_kwh = 0.01
"""


@contextmanager
def service_in(folder):
    command = [sys.executable, "-c", "from gridcast.cli.app import main; main()", "serve", "site.toml"]
    command += ["--control", "--port", str(free_port())]
    with (folder / "log.txt").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=lambda ending: ending.name)
async def test_however_it_ends_no_set_point_stays_and_no_file_holds_the_password(broker, tmp_path, ending):
    inverter, mqtt = battery_inverter(), "[service.mqtt]\n" + broker.secure() + SHED
    await broker.start()
    async with modbus_server({1: inverter}) as port, broker.listener() as other:
        (tmp_path / "site.toml").write_text(SITE.format(seconds=3) + REGISTER_MAP.format(port=port) + mqtt)
        with service_in(tmp_path) as process:
            await until(lambda: (inverter["target_w"], inverter["mode"]) == (-4000, 2))
            await other.hears("shed/set", "0")
            process.send_signal(ending)
            await until(lambda: process.poll() is not None)
        await other.hears("shed/set", "auto")
        await other.hears("gridcast/town_hall/availability", "offline")
        await until(lambda: inverter["mode"] == 0)
    # After a kill, only the inverter's own timer can have done that.
    assert inverter.written("mode")[-1] == (2 if ending == signal.SIGKILL else 0)
    assert "Town Hall is at" in (tmp_path / "log.txt").read_text()
    assert "Traceback" not in (tmp_path / "log.txt").read_text()
    written = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert PASSWORD.encode() not in written + b"".join(message.payload for message in other.messages)
