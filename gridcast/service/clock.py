"""The service's only source of time, so that a simulation or a test can supply its own."""

import asyncio
import time
from datetime import UTC, datetime

NAP_S = 0.1
"""A sleeper notices a change of speed within this time on the wall clock."""


class Clock:
    """The wall clock, in seconds since 1970."""

    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class FastClock(Clock):
    """Begins at `start`, and can be made to run faster than the wall clock."""

    def __init__(self, start: float) -> None:
        self.start, self.speed, self._began = start, 1.0, time.monotonic()

    def set_speed(self, speed: float) -> None:
        self.start, self.speed, self._began = self.now(), speed, time.monotonic()

    def now(self) -> float:
        return self.start + self.speed * (time.monotonic() - self._began)

    async def sleep(self, seconds: float) -> None:
        until = self.now() + seconds
        while (left_s := (until - self.now()) / self.speed) > NAP_S:
            await asyncio.sleep(NAP_S)
        await asyncio.sleep(left_s)


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
