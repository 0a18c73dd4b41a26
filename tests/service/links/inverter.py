"""Simulated devices behind a real Modbus TCP server on loopback."""

import asyncio
import json
import struct
import time
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from tests.service.links.helpers import free_port

FORMATS = {"int16": "h", "sunssf": "h", "int32": "i", "uint32": "I", "float32": "f"}
UNIMPLEMENTED = {"h": -0x8000, "i": -0x8000_0000, "H": 0xFFFF, "I": 0xFFFF_FFFF, "f": float("nan")}


class Device:
    """Registers by name: `points` gives each one's address and `struct` format.

    A write restarts its timer. When that ends, it puts 0 in its `enable` register.
    """

    def __init__(self, points, timer=None, enable=None, **values):
        self.points, self.timer, self.enable = points, timer, enable
        self.words, self.writes, self.written_at = {}, [], time.monotonic()
        self.refused, self.ignored, self.is_silent, self.largest = set(), set(), False, {}
        for name in points:
            self[name] = values.get(name, 0)

    def __getitem__(self, name):
        self._revert()
        return self._stored(name)

    def __setitem__(self, name, value):
        address, kind = self.points[name]
        packed = struct.pack(f">{kind}", value)
        self.words |= dict(enumerate(struct.unpack(f">{len(packed) // 2}H", packed), address))

    def written(self, name):
        return [write[name] for write in self.writes if name in write]

    async def answer(self, function, start, address, count, registers, values):
        self._revert()
        span = range(address, address + count)
        if self.is_silent:
            await asyncio.Event().wait()
        if not self.words.keys() >= set(span):
            return ExcCodes.ILLEGAL_ADDRESS
        if values:
            names = [name for name, (at, _) in self.points.items() if at in span]
            if self.refused.intersection(names):
                return ExcCodes.ILLEGAL_VALUE
            before = {name: self[name] for name in self.ignored}
            self.words |= dict(zip(span, values, strict=True))
            self.writes.append({name: self._stored(name) for name in names})
            self.written_at = time.monotonic()
            for name, value in (before | {n: min(self[n], most) for n, most in self.largest.items()}).items():
                self[name] = value
        elif function in (3, 4):
            registers[address - start : address - start + count] = [self.words[at] for at in span]
        return None

    def _stored(self, name):
        address, kind = self.points[name]
        count = struct.calcsize(kind) // 2
        words = (self.words[at] for at in range(address, address + count))
        return struct.unpack(f">{kind}", struct.pack(f">{count}H", *words))[0]

    def _revert(self):
        if self.timer and 0 < self._stored(self.timer) < time.monotonic() - self.written_at:
            self[self.enable] = 0


def sunspec_device(models, base=40_000, inputs=(), **more):
    """Lay out models as the SunSpec Alliance's definitions do. Points that are not given are unimplemented.

    `models` holds each model's values, and `inputs` those of model 160's. A point's name is as "124.InWRte".
    """
    points, values, address = {"SunS": (base, "4s")}, {"SunS": b"SunS"}, base + 2
    for number, given in models.items():
        group = json.loads((files("sunspec2") / f"models/json/model_{number}.json").read_text("utf-8"))[
            "group"
        ]
        blocks = [(str(number), group["points"], given | {"ID": number})]
        if number == 160:
            blocks += [(f"input{n}", group["groups"][0]["points"], own) for n, own in enumerate(inputs)]
        start = address
        for label, definitions, own in blocks:
            assert own.keys() <= {point["name"] for point in definitions}
            for point in definitions:
                kind = FORMATS.get(point["type"], "H" if point["size"] == 1 else f"{2 * point['size']}s")
                points[f"{label}.{point['name']}"] = address, kind
                values[f"{label}.{point['name']}"] = own.get(point["name"], UNIMPLEMENTED.get(kind, b""))
                address += point["size"]
        values[f"{number}.L"] = address - start - 2
    return Device(points | {"end": (address, "I")}, **more, **values, end=0xFFFF_0000)


@asynccontextmanager
async def modbus_server(units, port=None):
    """Yield the port on which the devices answer, by their unit."""
    port, devices = port or free_port(), []
    for unit, device in units.items():
        block = SimData(
            min(device.words), count=max(device.words) - min(device.words) + 1, datatype=DataType.REGISTERS
        )
        devices.append(SimDevice(unit, [block], action=partial(Device.answer, device)))
    server = ModbusTcpServer(devices, address=("127.0.0.1", port))
    await server.serve_forever(background=True)
    try:
        yield port
    finally:
        await server.shutdown()


def battery_inverter(**values):
    """The device of `REGISTER_MAP`. The site imports 4 kW, and the battery rests at half charge."""
    points = {"export_w": (100, "i"), "charging_w": (102, "h"), "permille": (103, "H")}
    points |= {"seconds": (110, "H"), "target_w": (111, "h"), "mode": (112, "H")}
    return Device(points, "seconds", "mode", **{"export_w": -4000, "permille": 500} | values)


REGISTER_MAP = """
[[service.modbus]]
host = "127.0.0.1"
port = {port}
poll_seconds = 0.2
read = [
    {{ signal = "grid_kw", address = 100, type = "int32", scale = -0.001 }},
    {{ signal = "store_kw", address = 102, scale = -0.001 }},
    {{ signal = "store_soc", address = 103, type = "uint16", scale = 0.001, input = true }},
]
write = [
    {{ device = "store", address = 111, value = "power_kw", scale = -0.001, volatile = true }},
    {{ device = "store", address = 112, value = 2, release = 0, volatile = true }},
    {{ device = "store", address = 110, value = "timer_seconds", volatile = true }},
]
"""
