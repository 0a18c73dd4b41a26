"""SunSpec: a scan of the device's models gives the register map that would otherwise be declared.

Points are named, and placed from their model's ID register, as in the SunSpec Alliance's model definitions.
"""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from gridcast.link_settings.modbus import ModbusRead, ModbusWrite, SunSpecSettings
from gridcast.service.links.base import PV, Hub, LinkError
from gridcast.service.links.modbus.client import ModbusClient, Refused
from gridcast.service.links.modbus.device import ModbusDevice
from gridcast.service.links.modbus.link import ModbusLink, Reads, RegisterMap
from gridcast.service.links.sources import SignalSources

BASES = (40_000, 0, 50_000)
MARKER = [0x5375, 0x6E53]  # "SunS"
END, MOST_MODELS = 0xFFFF, 100
WATT, PERCENT = 0.001, 0.01


class Point(NamedTuple):
    offset: int
    type: str = "uint16"
    exponent: int | None = None
    """The offset of its scale factor."""


METER_W = dict.fromkeys((201, 202, 203, 204), Point(18, "int16", 22))
METER_W |= dict.fromkeys((211, 212, 213, 214), Point(28, "float32"))
INVERTER_W = dict.fromkeys((101, 102, 103), Point(14, "int16", 15))
INVERTER_W |= dict.fromkeys((111, 112, 113), Point(22, "float32")) | {701: Point(10, "int16", 116)}
SOC = {713: Point(4, exponent=8), 124: Point(8, exponent=22), 802: Point(11, exponent=56)}
BATTERY_W = {802: Point(47, "int16", 63)}
# Model 160 lists DC inputs. A hybrid inverter may show its battery as two of them.
DCW_SF, FIRST_INPUT, INPUT_WORDS, ID_STR, DCW = 4, 10, 20, range(1, 9), 11
STORAGE_INPUTS = {"stcha": -1, "stdischa": 1}


class Models:
    """The models of one unit."""

    def __init__(self, client: ModbusClient, unit: int, spans: dict[int, range]) -> None:
        self.client, self.unit, self.spans = client, unit, spans

    @classmethod
    async def scan(cls, client: ModbusClient, unit: int) -> "Models":
        for base in BASES:
            with suppress(Refused):
                if await client.words(unit, range(base, base + 2)) == MARKER:
                    break
        else:
            raise LinkError(f"Unit {unit} has no SunSpec models. Check the unit, and that SunSpec is on.")
        spans, address = dict[int, range](), base + 2
        with suppress(Refused):  # some devices have no end marker
            for _ in range(MOST_MODELS):
                model, length = await client.words(unit, range(address, address + 2))
                if model in (0, END) or address + length + 4 > END:
                    break
                spans.setdefault(model, range(address, address + 2 + length))
                address += 2 + length
        return cls(client, unit, spans)

    def read(self, model: int, point: Point, scale: float = 1) -> ModbusRead:
        start = self.spans[model].start
        exponent = None if point.exponent is None else start + point.exponent
        return ModbusRead.model_validate(
            {"signal": "", "exponent_address": exponent, "scale": scale} | self._place(model, point)
        )

    def write(self, model: int, point: Point, value: str | float, **more: Any) -> ModbusWrite:
        """SunSpec's timed controls are made to be refreshed, so they count as volatile."""
        given = {"device": "", "value": value, "volatile": True} | more
        return ModbusWrite.model_validate(given | self._place(model, point))

    async def value(self, model: int, point: Point) -> float | None:
        return await self.client.value(self.read(model, point)) if model in self.spans else None

    async def first(self, points: dict[int, Point], scale: float, what: str) -> ModbusRead:
        """Return the first of the points that has a value, or else the first that is there."""
        present = [self.read(model, point, scale) for model, point in points.items() if model in self.spans]
        for register in present:
            if await self.client.value(register) is not None:
                return register
        if not present:
            found = ", ".join(map(str, self.spans))
            raise LinkError(f"Unit {self.unit} does not give {what}. Its SunSpec models are {found}.")
        return present[0]

    def _place(self, model: int, point: Point) -> dict[str, Any]:
        return {"unit": self.unit, "address": self.spans[model].start + point.offset, "type": point.type}


class SunSpec(ModbusLink):
    def __init__(self, settings: SunSpecSettings, sources: SignalSources, folder: Path) -> None:
        super().__init__("SunSpec", settings, sources, folder)
        self.settings, battery = settings, settings.battery
        self.devices = [battery] if battery else [PV] * settings.limit_pv
        signals = ["grid_kw"] * bool(settings.meter) + ["pv_kw"] * settings.pv
        signals += [f"{battery}_kw", f"{battery}_soc"] * bool(battery)
        self._source = {signal: sources.add(signal) for signal in signals}
        self._map: RegisterMap | None = None
        self._meter: ModbusRead | None = None
        self._scanning = asyncio.Lock()

    async def run(self, hub: Hub) -> None:
        try:
            await super().run(hub)
        finally:
            self._map = self._meter = None  # new firmware can move the models

    async def register_map(self) -> RegisterMap:
        async with self._scanning:
            self._map = self._map or await self._scan()
            return self._map

    async def reads(self) -> Reads:
        """The meter is scanned apart from the map, so that its silence cannot hold up a release."""
        settings, reads = self.settings, await super().reads()
        if not settings.meter:
            return reads
        if not self._meter:
            unit = settings.unit if settings.meter_unit is None else settings.meter_unit
            scale = WATT if settings.meter == "import_positive" else -WATT
            models = await Models.scan(self.client, unit)
            self._meter = await models.first(METER_W, scale, "a meter's power")
        return {self._source["grid_kw"]: [self._meter], **reads}

    async def _scan(self) -> RegisterMap:
        settings = self.settings
        reads = dict[str, list[ModbusRead]]()
        devices, uncontrolled = {}, {}
        if settings.battery or settings.pv:
            inverter = await Models.scan(self.client, settings.unit)
            reads = await _inverter_reads(inverter, settings)
            for name in self.devices:
                registers = await _control(inverter, settings)
                if any(register.is_timer for register in registers) or (registers and settings.may_latch):
                    devices[name] = ModbusDevice(name, registers, self.client, self.budget)
                elif registers:
                    uncontrolled[name] = (
                        f"{name} has no revert timer, and would keep its last set-point if gridcast died. "
                        "It gets none, unless you set may_latch = true."
                    )
                else:
                    uncontrolled[name] = f"The inverter has no SunSpec model that controls {name}."
        return RegisterMap({self._source[name]: reads[name] for name in reads}, devices, uncontrolled)


async def _inverter_reads(models: Models, settings: SunSpecSettings) -> dict[str, list[ModbusRead]]:
    """A hybrid's PV is its AC power less its battery's, so that the site's power balance holds."""
    output = await models.first(INVERTER_W, WATT, "an inverter's power")
    if not (battery := settings.battery):
        return {"pv_kw": [output]}
    reads = {f"{battery}_soc": [await models.first(SOC, PERCENT, "a battery's charge")]}
    if not settings.pv:
        return reads | {f"{battery}_kw": [output]}
    storage = await _storage_inputs(models) or [await models.first(BATTERY_W, WATT, "a battery's power")]
    opposite = [register.model_copy(update={"scale": -register.scale}) for register in storage]
    return reads | {f"{battery}_kw": storage, "pv_kw": [output, *opposite]}


async def _storage_inputs(models: Models) -> list[ModbusRead]:
    span, found = models.spans.get(160, range(0)), []
    for offset in range(FIRST_INPUT, len(span), INPUT_WORDS):
        start = span.start + offset
        words = await models.client.words(models.unit, range(start + ID_STR.start, start + ID_STR.stop))
        label = b"".join(word.to_bytes(2) for word in words).decode("latin-1")
        if sign := STORAGE_INPUTS.get("".join(filter(str.isalpha, label)).lower()):
            found.append(models.read(160, Point(offset + DCW, exponent=DCW_SF), sign * WATT))
    return found


async def _control(models: Models, settings: SunSpecSettings) -> list[ModbusWrite]:
    """Return the best way to control the inverter. Model 704 would also hold back a hybrid's PV."""
    if not settings.battery:
        return await _output_limit(models)
    ways = [[] if settings.pv else await _power_set_point(models), await _storage_rates(models)]
    return max(ways, key=lambda way: (any(register.is_timer for register in way), bool(way)))


async def _timer(models: Models, model: int, point: Point) -> list[ModbusWrite]:
    is_implemented = await models.value(model, point) is not None
    return [models.write(model, point, "timer_seconds")] * is_implemented


async def _power_set_point(models: Models) -> list[ModbusWrite]:
    """Model 704: `WSet` in watts. When its timer ends, `WSetEnaRvrt` switches it off."""
    w_set_ena, w_set_mod, w_set, w_set_ena_rvrt = Point(22), Point(23), Point(24, "int32"), Point(30)
    w_set_rvrt_tms, w_set_sf = Point(31, "uint32"), Point(55, "int16")
    exponent = await models.value(704, w_set_sf)
    if exponent is None or await models.value(704, w_set) is None:
        return []
    reverts = await models.value(704, w_set_ena_rvrt) is not None
    return [
        *(await _timer(models, 704, w_set_rvrt_tms) if reverts else []),
        *[models.write(704, w_set_ena_rvrt, 0, volatile=False)] * reverts,
        models.write(704, w_set_mod, 1, volatile=False),
        models.write(704, w_set, "power_kw", scale=WATT * 10**exponent),
        models.write(704, w_set_ena, 1, release=0),
    ]


async def _storage_rates(models: Models) -> list[ModbusWrite]:
    """Model 124 has only limits. With `OutWRte` at the power and `InWRte` at its negative, they meet."""
    w_cha_max, stor_ctl_mod, rvrt_tms = Point(2, exponent=18), Point(5), Point(15)
    out_w_rte, in_w_rte, in_out_w_rte_sf = Point(12, "int16"), Point(13, "int16"), Point(25, "int16")
    most_w, exponent = await models.value(124, w_cha_max), await models.value(124, in_out_w_rte_sf)
    if not most_w or exponent is None:
        return []
    step_kw = most_w * WATT * PERCENT * 10**exponent
    rate = {"most_kw": most_w * WATT, "release": round(100 / 10**exponent)}
    return [
        *await _timer(models, 124, rvrt_tms),
        # One request, since an inverter may refuse limits that cross.
        models.write(124, out_w_rte, "power_kw", scale=step_kw, **rate),
        models.write(124, in_w_rte, "power_kw", scale=-step_kw, joined=True, **rate),
        models.write(124, stor_ctl_mod, 0b11, release=0),
    ]


async def _output_limit(models: Models) -> list[ModbusWrite]:
    """Model 123: `WMaxLimPct`, in percent of model 121's `WMax`."""
    w_max, w_max_lim_pct, rvrt_tms, w_max_lim_ena = Point(2, exponent=22), Point(5), Point(7), Point(9)
    most_w, exponent = await models.value(121, w_max), await models.value(123, Point(23, "int16"))
    if not most_w or exponent is None:
        return []
    step_kw = most_w * WATT * PERCENT * 10**exponent
    return [
        *await _timer(models, 123, rvrt_tms),
        models.write(123, w_max_lim_pct, "power_kw", scale=step_kw, most_kw=most_w * WATT),
        models.write(123, w_max_lim_ena, 1, release=0),
    ]
