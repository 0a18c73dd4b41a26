"""Giving one device its set-point through its registers, so that it is never left with an old one."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import ceil, inf, isclose

from gridcast.link_settings.modbus import DIRECTIONS, ModbusWrite
from gridcast.service.links.base import LinkError, set_points_of
from gridcast.service.links.modbus.client import ModbusClient
from gridcast.service.links.modbus.flash import FlashBudget
from gridcast.service.messages import Command
from gridcast_core.errors import UserError

REFRESHES = 3
"""A timer is restarted this many times within its length."""
READ_BACK_WAITS_S = (0, 0.2, 0.5)
"""Some devices show a write only after a moment."""
RETRY_SHARE = 1 / 6
"""After a refusal, a device that took its release is left alone for this share of a set-point's life."""
DEADBAND_KW, DEADBAND_SHARE = 0.1, 0.05
"""A smaller rise in power is not worth a write to flash."""

Numbers = Mapping[int, float]
"""What a device's registers hold or are to hold, by their place in its list."""


class ModbusDevice:
    """The timer is armed and read back before anything else is written, and the rest follows in order."""

    def __init__(
        self,
        name: str,
        registers: Sequence[ModbusWrite],
        client: ModbusClient,
        budget: FlashBudget,
        watchdog_s: float | None = None,
    ) -> None:
        self.name, self.client, self.budget, self.watchdog_s = name, client, budget, watchdog_s or inf
        self.registers = sorted(registers, key=lambda register: not register.is_timer)
        self._refreshed_at = self._failed_at = -inf
        self._failure, self._is_released, self._refuses_release = "", False, False

    async def write(self, command: Command, now: float) -> float | None:
        """Return the kW that were read back, if any."""
        life_s = round((command.valid_until - command.at).total_seconds())
        # A new attempt would restart the timer, so a device that refuses its release too is left to lapse.
        rest_s = RETRY_SHARE * life_s if self._is_released else 1.5 * self._timer_s(life_s)
        if 0 <= now - self._failed_at < rest_s:
            raise LinkError(self._failure)
        self._failed_at = -inf
        power_kw = set_points_of(command)[self.name]
        held = await self._held()
        try:
            return await self._apply(power_kw, command.modes.get(self.name), life_s, held, now)
        except (LinkError, UserError) as error:
            self._failure, self._failed_at = f"{self.name} is left to itself. {error}", now
            with suppress(LinkError):
                await self.release(now)
            raise LinkError(self._failure) from None

    async def release(self, now: float) -> None:
        """Only a release that keeps failing waits for the budget. One refusal does not stop the rest."""
        self._is_released, self._refreshed_at = False, -inf
        held, failures = await self._held(), []
        for request in reversed(self._requests()):
            free = {at: number for at in request if (number := self.registers[at].release) is not None}
            if all(_same(held.get(at), number) for at, number in free.items()):
                continue
            if not self.registers[request[0]].volatile:
                if self._refuses_release and self.budget.left(now) < len(free):
                    failures.append(LinkError(f"{self.name} keeps refusing its release."))
                    continue
                with suppress(UserError):
                    await self.budget.spend(len(free), now)
            for part in [free] if len(free) == len(request) else ({at: free[at]} for at in free):
                try:
                    await self._send(part, is_release=True)
                except LinkError as error:
                    failures.append(error)
        self._is_released, self._refuses_release = not failures, bool(failures)
        if failures:
            raise failures[0]

    async def _apply(
        self, power_kw: float, mode: str | None, life_s: int, held: Numbers, now: float
    ) -> float | None:
        registers = self.registers
        asked = {at: _number(register, power_kw, mode, life_s) for at, register in enumerate(registers)}
        kept = {at: held[at] for at in held if _is_within_deadband(registers[at], held[at], asked[at])}
        wanted = asked | kept
        changed = {at for at in wanted if not _same(held.get(at), wanted[at])}
        if changed or not 0 <= now - self._refreshed_at < min(life_s, self.watchdog_s) / REFRESHES:
            due = [r for r in self._requests() if registers[r[0]].volatile or not changed.isdisjoint(r)]
            await self._pay(sum(not registers[at].volatile for request in due for at in request), now)
            self._is_released = False
            for request in due:
                held = {**held, **await self._send({at: wanted[at] for at in request})}
            self._refreshed_at = now
        return None if kept else self._power_kw(held, power_kw)

    async def _pay(self, writes: int, now: float) -> None:
        if not writes:
            return
        for_release = sum(not r.volatile and r.release is not None for r in self.registers)
        if self.budget.left(now) < writes + for_release:
            raise LinkError(f"Its budget of {self.budget.per_day} writes to flash a day is spent for now.")
        await self.budget.spend(writes, now)

    async def _send(self, numbers: Numbers, is_release: bool = False) -> Numbers:
        """Write adjacent registers, and return what they then hold."""
        registers = self.registers
        await self.client.write([(registers[at], number) for at, number in numbers.items()])
        for wait_s in READ_BACK_WAITS_S:
            await asyncio.sleep(wait_s)
            held = await self._held(list(numbers))
            differing = (at for at in held if not _same(held[at], numbers[at]))
            wrong = [
                at for at in differing if is_release or not _is_near(registers[at], numbers[at], held[at])
            ]
            if not wrong:
                return held
        at = wrong[0]
        raise LinkError(
            f"Register {registers[at].address} was given {numbers[at]:g}, but holds {held[at]:g}."
        )

    async def _held(self, places: Sequence[int] = ()) -> Numbers:
        readable = (at for at in places or range(len(self.registers)) if not self.registers[at].write_only)
        return {at: await self.client.number(self.registers[at]) for at in readable}

    def _requests(self) -> list[list[int]]:
        requests: list[list[int]] = []
        for at, register in enumerate(self.registers):
            requests.append([*requests.pop(), at] if register.joined else [at])
        return requests

    def _timer_s(self, life_s: int) -> float:
        timers = (_number(r, 0, None, life_s) * r.scale for r in self.registers if r.is_timer)
        return max(timers, default=self.watchdog_s if self.watchdog_s < inf else life_s)

    def _power_kw(self, held: Numbers, asked_kw: float) -> float | None:
        """Return the set-point that the registers hold. Rounding to a register's steps is no departure."""
        departures_kw = []
        for at, register in enumerate(self.registers):
            if register.is_power and at in held and (part_kw := _part_kw(register, asked_kw)):
                is_rounded = _same(held[at], _steps(register, part_kw))
                held_share = held[at] * register.scale / part_kw
                departures_kw.append(0 if is_rounded else asked_kw * (held_share - 1))
        return asked_kw + max(departures_kw, key=abs) if departures_kw else None


def _part_kw(register: ModbusWrite, power_kw: float) -> float:
    parts = {"charge_kw": max(-power_kw, 0), "discharge_kw": max(power_kw, 0), "size_kw": abs(power_kw)}
    return parts.get(str(register.value), power_kw)


def _steps(register: ModbusWrite, power_kw: float) -> float:
    """A power is rounded towards 0, so that it passes no limit."""
    steps = power_kw / register.scale
    return steps if register.type == "float32" else int(round(steps, 6))


def _number(register: ModbusWrite, power_kw: float, mode: str | None, life_s: int) -> float:
    value = register.value
    if isinstance(value, dict):
        direction = "idle" if power_kw == 0 else "discharging" if power_kw > 0 else "charging"
        return value[direction if DIRECTIONS[0] in value else mode or "hold"]
    if not isinstance(value, str):
        return value
    most_kw = register.most_kw or inf
    limited_kw = min(max(_part_kw(register, power_kw), -most_kw), most_kw)
    number = ceil(life_s / register.scale) if register.is_timer else _steps(register, limited_kw)
    if not register.holds(number):
        raise LinkError(f"{number:g} does not fit register {register.address}. Check its type and scale.")
    return number


def _same(held: float | None, number: float) -> bool:
    return held is not None and isclose(held, number, rel_tol=1e-6)


def _is_within_deadband(register: ModbusWrite, held: float, number: float) -> bool:
    """The power that is held may fall a little short of the one that is wanted, but never pass it."""
    if register.volatile or not register.is_power or _same(held, number) or not number:
        return False
    short_kw, size_kw = abs((number - held) * register.scale), abs(number * register.scale)
    return 0 <= held / number < 1 and short_kw <= DEADBAND_KW + DEADBAND_SHARE * size_kw


def _is_near(register: ModbusWrite, number: float, held: float) -> bool:
    """A timer may count down, and a device may round a power or cut it to its own limit."""
    if register.is_timer:
        return 0 < held <= number
    slack = DEADBAND_KW / abs(register.scale) + 0.02 * abs(number)
    return register.is_power and min(number, 0) - slack <= held <= max(number, 0) + slack
