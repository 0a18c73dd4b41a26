"""Check the service's discovery against the real Home Assistant, with mosquitto between them.

Run it with the Python of an environment that has homeassistant, paho-mqtt and aiohasupervisor, in a network
namespace with only loopback, and give the path of the gridcast command:

    sudo unshare --net sh -c "ip link set lo up && HA/bin/python benchmarks/home_assistant.py GRIDCAST"
"""

import asyncio
import json
import logging
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from types import MappingProxyType
from unittest.mock import AsyncMock, patch

from homeassistant import auth, bootstrap, const, core, loader
from homeassistant.config_entries import ConfigEntries, ConfigEntry
from homeassistant.helpers import device_registry
from homeassistant.setup import async_setup_component

PORT, PATIENCE_S = 1883, 120
SITE = """
name = "Town Hall"
timezone = "UTC"
data.history = "history.csv"
forecast.model = "seasonal_naive"
planning.scenarios = 0
tariff.import_price = 0.3
service.valid_seconds = 10
service.mqtt.host = "127.0.0.1"
[[battery]]
name = 'Süd "1" {{x}}'
capacity_kwh = 20
charge_kw = 10
discharge_kw = 10
wear_cost_per_kwh = 0.01
"""
READING = {"grid_kw": 4, "pv_kw": 1.5, "batteries": {'Süd "1" {{x}}': {"power_kw": 0, "soc": 0.5}}}
OWN, BATTERY = "gridcast_town_hall", "s_d_1_x"


class Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith(("homeassistant.components", "homeassistant.helpers.template")):
            self.texts.append(record.getMessage())


@contextmanager
def started(folder: Path, *command: str) -> Iterator[subprocess.Popen]:
    process = subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


async def home_assistant(folder: Path) -> core.HomeAssistant:
    """Build the core with MQTT alone. The usual launcher would load analytics too."""
    (folder / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await async_setup_component(hass, "homeassistant", {})
    entry = ConfigEntry(
        data={"broker": "127.0.0.1", "port": PORT, "protocol": "5"},
        discovery_keys=MappingProxyType({}),
        domain="mqtt",
        minor_version=1,
        options={},
        source="user",
        subentries_data=None,
        title="mosquitto",
        unique_id=None,
        version=2,
    )
    await hass.config_entries.async_add(entry)
    await hass.async_start()
    return hass


async def check(hass: core.HomeAssistant, service: subprocess.Popen) -> None:
    def entity(platform: str, key: str) -> core.State:
        name = f"{platform}.{OWN}_{key}"
        return hass.states.get(name) or core.State(name, "absent")

    def shows(key: str, state: str, platform: str = "sensor") -> Callable[[], bool]:
        return lambda: entity(platform, key).state == state

    async def expect(what: str, *conditions: Callable[[], object]) -> None:
        """Send the reading again and again, until all the conditions hold."""
        for _ in range(2 * PATIENCE_S):
            reading = {"topic": "gridcast/town_hall/readings", "payload": json.dumps(READING)}
            await hass.services.async_call("mqtt", "publish", reading, blocking=True)
            await asyncio.sleep(0.5)
            if all(condition() for condition in conditions):
                print(f"ok  {what}")
                return
        sys.exit(
            "\n".join([f"FAILED  {what}", *(f"{s.entity_id} {s.state}" for s in hass.states.async_all())])
        )

    async def press(key: str) -> None:
        await hass.services.async_call("button", "press", {"entity_id": f"button.{OWN}_{key}"}, blocking=True)

    sensors = {"grid_power": "4.0", "load_power": "5.5", f"{BATTERY}_charge": "50.0"}
    await expect("sensors show the readings", *(shows(*pair) for pair in sensors.items()))
    await expect("the battery is to cover the load", shows(f"{BATTERY}_setpoint", "4.0"))
    await expect("the plan is in attributes", lambda: entity("sensor", "plan").attributes.get("battery_kw"))
    await press("pause")
    await expect("pause", shows("operation", "paused"), shows(f"{BATTERY}_setpoint", "unknown"))
    await press("resume")
    await expect("resume", shows("operation", "controlling"))
    cap = {"entity_id": f"number.{OWN}_import_cap", "value": 2.5}
    await hass.services.async_call("number", "set_value", cap, blocking=True)
    await expect("a cap is set", shows("import_cap", "2.5", "number"))
    await press("lift_cap")
    await expect("and lifted", shows("import_cap", "unknown", "number"))
    service.send_signal(signal.SIGSTOP)
    await expect(
        "set-points lapse when the service hangs, before its last will",
        shows(f"{BATTERY}_setpoint", "unavailable"),
        lambda: entity("button", "pause").state != "unavailable",
    )
    service.send_signal(signal.SIGCONT)
    await expect("and come back", shows("operation", "controlling"))
    service.kill()
    await expect(
        "everything is unavailable after kill -9",
        lambda: {state.state for state in hass.states.async_all()} == {"unavailable"},
    )
    devices = len(device_registry.async_get(hass).devices)
    print(f"Home Assistant {const.__version__}: {devices} device, {len(hass.states.async_all())} entities")


async def main(gridcast: str, folder: Path) -> None:
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    rows = (
        f"{(hour - timedelta(hours=ago)).isoformat()},{5 + ago % 24 / 10}" for ago in range(24 * 15, 0, -1)
    )
    (folder / "history.csv").write_text("\n".join(["timestamp,load_kw", *rows]))
    (folder / "site.toml").write_text(SITE, "utf-8")
    logging.getLogger().addHandler(complaints := Complaints())
    with (
        started(folder, "mosquitto", "-p", str(PORT)),
        started(folder, gridcast, "serve", "site.toml", "--control") as service,
        # Home Assistant would find its own address by routing to a public one.
        patch("homeassistant.components.network.util.async_get_source_ip", return_value="127.0.0.1"),
        patch("homeassistant.components.network.async_get_source_ip", AsyncMock(return_value="127.0.0.1")),
    ):
        hass = await home_assistant(folder)
        try:
            await check(hass, service)
        finally:
            print("Its warnings:", *dict.fromkeys(complaints.texts) or ["none"], sep="\n  ")
            await hass.async_stop()


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(__doc__)
    with TemporaryDirectory() as scratch:
        asyncio.run(main(str(Path(sys.argv[1]).absolute()), Path(scratch)))
