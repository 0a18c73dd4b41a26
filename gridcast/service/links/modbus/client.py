"""Reading and writing registers as numbers, over one connection that is opened when it is needed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from math import isfinite
from typing import Literal, cast

from pymodbus import ModbusException
from pymodbus.client import AsyncModbusTcpClient
from pymodbus.pdu import ModbusPDU

from gridcast.link_settings.modbus import ModbusRead, ModbusServer, Register
from gridcast.service.links.base import LinkError, keeping_cancellation

ANSWER_S = 2
REFUSALS = {1: "illegal function", 2: "illegal address", 3: "illegal value", 4: "device failure", 6: "busy"}
NOT_AVAILABLE = {
    "int16": (-0x8000, 0x7FFF),
    "uint16": (0xFFFF,),
    "int32": (-0x8000_0000, 0x7FFF_FFFF),
    "uint32": (0xFFFF_FFFF,),
    "int64": (-(2**63), 2**63 - 1),
    "uint64": (2**64 - 1,),
}
"""What SunSpec and the makers put in a register that has no value."""
LARGEST_EXPONENT = 10

# Each failure becomes one alarm. pymodbus would log it again with every attempt.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)


class Refused(LinkError):
    """The device answered with a Modbus exception."""


class ModbusClient:
    def __init__(self, server: ModbusServer) -> None:
        self.server = server
        self._client: AsyncModbusTcpClient | None = None
        self._lock = asyncio.Lock()

    def close(self) -> None:
        if self._client:
            self._client.close()
            self._client = None

    async def words(self, unit: int | None, span: range, is_input: bool = False) -> list[int]:
        def send(client: AsyncModbusTcpClient, unit: int) -> Awaitable[ModbusPDU]:
            read = client.read_input_registers if is_input else client.read_holding_registers
            return read(span.start, count=len(span), device_id=unit)

        words = (await self._request(send, unit, f"reading register {span.start}")).registers
        if len(words) != len(span):
            raise Refused(f"Register {span.start} gave {len(words)} words, and not {len(span)}.")
        return list(words)

    async def number(self, register: Register) -> float:
        """Return what a holding register holds, unscaled."""
        span = range(register.address, register.address + register.words)
        return decode(register, await self.words(register.unit, span))

    async def value(self, register: ModbusRead) -> float | None:
        """Return a signal's scaled value, or None where the device says that it has none."""
        span = register.span
        words = await self.words(register.unit, span, register.input)
        number, exponent = decode(register, words[register.address - span.start :]), 0.0
        if (address := register.exponent_address) is not None:
            exponent = decode(Register(address=address), words[address - span.start :])
        is_number = isfinite(number) and number not in NOT_AVAILABLE.get(register.type, ())
        if not is_number or abs(exponent) > LARGEST_EXPONENT:
            return None
        return float(number * 10**exponent * register.scale)

    async def write(self, numbers: Sequence[tuple[Register, float]]) -> None:
        """Write adjacent registers in one request."""
        first = numbers[0][0]
        words = [word for register, number in numbers for word in encode(register, number)]

        def send(client: AsyncModbusTcpClient, unit: int) -> Awaitable[ModbusPDU]:
            if len(words) == 1:
                return client.write_register(first.address, words[0], device_id=unit)
            return client.write_registers(first.address, words, device_id=unit)

        await self._request(send, first.unit, f"writing {numbers[0][1]:g} to register {first.address}")

    async def _request(
        self, send: Callable[[AsyncModbusTcpClient, int], Awaitable[ModbusPDU]], unit: int | None, what: str
    ) -> ModbusPDU:
        unit = self.server.unit if unit is None else unit
        try:
            async with self._lock:
                with keeping_cancellation():
                    reply = await send(await self._connected(), unit)
        except ModbusException:
            raise LinkError(f"Unit {unit} gave no answer to {what}.") from None
        if reply.isError():
            reason = REFUSALS.get(reply.exception_code, f"exception {reply.exception_code}")
            raise Refused(f"Unit {unit} refused {what}: {reason}.")
        return reply

    async def _connected(self) -> AsyncModbusTcpClient:
        if self._client and self._client.connected:
            return self._client
        self.close()
        # A write that was sent again unseen would escape the budget on flash.
        client = self._client = AsyncModbusTcpClient(
            self.server.host, port=self.server.port, timeout=ANSWER_S, retries=0, reconnect_delay=0
        )
        if not await client.connect():
            raise LinkError("It takes no connection. Check the address, and that Modbus TCP is switched on.")
        await asyncio.sleep(self.server.connect_seconds)
        return client


def decode(register: Register, words: Sequence[int]) -> float:
    kind, order = _layout(register)
    return cast(float, AsyncModbusTcpClient.convert_from_registers(words[: register.words], kind, order))


def encode(register: Register, number: float) -> list[int]:
    exact = number if register.type == "float32" else int(number)
    return AsyncModbusTcpClient.convert_to_registers(exact, *_layout(register))


def _layout(register: Register) -> tuple[AsyncModbusTcpClient.DATATYPE, Literal["big", "little"]]:
    return AsyncModbusTcpClient.DATATYPE[register.type.upper()], "little" if register.swap_words else "big"
