"""Keeping one link going, and holding it to what every link must do. A slow link delays no other."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager

from gridcast.service.links.base import Hub, Link, LinkError, set_points_of
from gridcast.service.messages import Command, Status
from gridcast_core.errors import UserError

CALL_S = 5
RETRY_S, LONGEST_RETRY_S = 1, 30
RECOVERED_S = 10


class LinkRunner:
    def __init__(self, link: Link, hub: Hub, control: bool) -> None:
        self.link, self.hub = link, hub
        # An earlier run may have been killed, and left a device with its set-point.
        self._held_until = dict.fromkeys(link.devices if control else (), 0.0)
        self._changed, self._is_down = asyncio.Event(), False

    def notify(self) -> None:
        self._changed.set()

    async def listen(self) -> None:
        link, hub, wait_s = self.link, self.hub, RETRY_S
        while True:
            began, recovery = hub.clock.now(), asyncio.create_task(self._clear_later())
            try:
                await link.run(hub)
                raise LinkError("The connection has ended.")
            except Exception as error:
                hub.alarm(f"{link.name} connection", f"{link.name} is down: {_words(error)}")
                self._is_down = True
            finally:
                recovery.cancel()
            is_recovered = hub.clock.now() - began > RECOVERED_S
            wait_s = RETRY_S if is_recovered else min(2 * wait_s, LONGEST_RETRY_S)
            await hub.clock.sleep(wait_s)

    async def send(self, status: Callable[[], Status]) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            await self._write(status().command)
            async with self._attempt("publish", "cannot show the status"):
                await self.link.publish(status())

    async def release(self, keep: Collection[str] = ()) -> None:
        devices = [name for name in self._held_until if name not in keep]
        async with self._attempt("release", f"cannot release {', '.join(devices)}"):
            if devices:
                await self.link.release(devices)
            self._held_until = {name: at for name, at in self._held_until.items() if name in keep}

    async def _write(self, command: Command) -> None:
        """A device that takes no new set-point is released once its last has expired."""
        asked = {name: kw for name, kw in set_points_of(command).items() if name in self.link.devices}
        until = dict.fromkeys(asked, command.valid_until.timestamp())
        self._held_until = until | self._held_until
        async with self._attempt("write", "cannot write"):
            read_back = await self.link.write(command) if asked else {}
            wrong = {n: kw for n, kw in read_back.items() if n in asked and not _agree(kw, asked[n])}
            self._held_until |= {name: at for name, at in until.items() if name not in wrong}
            for name, kw in wrong.items():
                raise LinkError(f"{name} was given {asked[name]:g} kW, and reads back {kw:g}.")
        now = self.hub.clock.now()
        await self.release(keep=[name for name in asked if self._held_until[name] > now])

    @asynccontextmanager
    async def _attempt(self, call: str, words: str) -> AsyncIterator[None]:
        key = f"{self.link.name} {call}"
        try:
            async with asyncio.timeout(CALL_S):
                yield
        except Exception as error:
            is_explained = self._is_down and call != "release"  # by the connection's own alarm
            self.hub.alarm(key, None if is_explained else f"{self.link.name} {words}: {_words(error)}")
        else:
            self.hub.alarm(key, None)

    async def _clear_later(self) -> None:
        await self.hub.clock.sleep(RECOVERED_S)
        self.hub.alarm(f"{self.link.name} connection", None)
        self._is_down = False


def _agree(read_kw: float, asked_kw: float) -> bool:
    return abs(read_kw - asked_kw) <= 0.02 * abs(asked_kw) + 0.1


def _words(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _words(error.exceptions[0])
    if isinstance(error, LinkError | UserError):
        return str(error)
    return "It does not answer." if isinstance(error, TimeoutError) else f"{type(error).__name__}: {error}"
