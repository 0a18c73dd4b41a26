"""A Modbus server as a link: it polls the signals' registers, and passes each device its set-point."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gridcast.link_settings.modbus import DIRECTIONS, ModbusRead, ModbusServer, ModbusSettings
from gridcast.service.links.base import Hub, Link, LinkError, set_points_of
from gridcast.service.links.modbus.client import ModbusClient, Refused
from gridcast.service.links.modbus.device import ModbusDevice
from gridcast.service.links.modbus.flash import FlashBudget
from gridcast.service.links.sources import SignalSource, SignalSources
from gridcast.service.messages import Command
from gridcast.site import Site
from gridcast_core.errors import UserError
from gridcast_core.names import column_name

Reads = Mapping[SignalSource, Sequence[ModbusRead]]
"""Each source is the sum of its registers."""


class RegisterMap(NamedTuple):
    reads: Reads
    devices: Mapping[str, ModbusDevice]
    uncontrolled: Mapping[str, str] = {}
    """Why a device gets no set-point."""


class ModbusLink(Link):
    hub: Hub

    def __init__(self, kind: str, server: ModbusServer, sources: SignalSources, folder: Path) -> None:
        self.name = f"{kind} {server.host}:{server.port} unit {server.unit}"
        self.server, self.sources, self.client = server, sources, ModbusClient(server)
        budget_file = folder / f"flash_{column_name(self.name)}.json"
        self.budget = FlashBudget(budget_file, server.flash_writes_per_day)

    @abstractmethod
    async def register_map(self) -> RegisterMap: ...

    async def reads(self) -> Reads:
        return (await self.register_map()).reads

    async def run(self, hub: Hub) -> None:
        self.hub = hub
        try:
            while True:
                await self._poll(await self.reads())
                await hub.clock.sleep(self.server.poll_seconds)
        finally:
            self.client.close()

    async def write(self, command: Command) -> Mapping[str, float]:
        register_map, read_back = await self.register_map(), dict[str, float]()

        async def write_to(name: str) -> None:
            if name in register_map.uncontrolled:
                raise LinkError(register_map.uncontrolled[name])
            if (kw := await register_map.devices[name].write(command, self.hub.clock.now())) is not None:
                read_back[name] = kw

        await _each(write_to, [name for name in set_points_of(command) if name in self.devices])
        return read_back

    async def release(self, devices: Collection[str]) -> None:
        known = (await self.register_map()).devices
        await _each(
            lambda name: known[name].release(self.hub.clock.now()), [n for n in devices if n in known]
        )

    async def _poll(self, reads: Reads) -> None:
        """A register that fails silences only its own signal, and a silent unit is asked only once."""
        values, failures, silent_units = {}, [], set()
        for source, registers in reads.items():
            if registers[0].unit in silent_units:
                continue
            try:
                values[source] = sum([await self._value(register, source) for register in registers])
            except LinkError as error:
                failures.append(f"{source.signal}: {error}")
                if not isinstance(error, Refused):
                    silent_units.add(registers[0].unit)
        if silent_units and not values:
            raise LinkError(failures[0])
        self.hub.alarm(f"{self.name} read", f"{self.name} cannot read {failures[0]}" if failures else None)
        await self.sources.report(self.hub, values)

    async def _value(self, register: ModbusRead, source: SignalSource) -> float:
        value = await self.client.value(register)
        # Many PV inverters give no value while they sleep.
        if value is None and source.signal != "pv_kw":
            raise Refused(f"Register {register.address} says that it has no value.")
        return value or 0.0


class DeclaredModbus(ModbusLink):
    def __init__(self, settings: ModbusSettings, site: Site, sources: SignalSources, folder: Path) -> None:
        super().__init__("Modbus", settings, sources, folder)
        batteries = [battery.name for battery in site.battery]
        for entry in settings.write:
            takes_modes = isinstance(entry.value, dict) and DIRECTIONS[0] not in entry.value
            needs_battery = takes_modes or entry.value in ("charge_kw", "discharge_kw")
            if needs_battery and entry.device not in batteries:
                raise UserError(f"{entry.device} is no battery, so register {entry.address} takes power_kw.")
        self.devices = list(dict.fromkeys(entry.device for entry in settings.write))
        own = {name: [entry for entry in settings.write if entry.device == name] for name in self.devices}
        self._map = RegisterMap(
            {sources.add(entry.signal): [entry] for entry in settings.read},
            {n: ModbusDevice(n, own[n], self.client, self.budget, settings.watchdog_seconds) for n in own},
        )

    async def register_map(self) -> RegisterMap:
        return self._map


async def _each(act: Callable[[str], Awaitable[None]], names: Sequence[str]) -> None:
    """One device's failure does not keep the others waiting."""
    failures = []
    for name in names:
        try:
            await act(name)
        except LinkError as error:
            failures.append(error)
    if failures:
        raise failures[0]
