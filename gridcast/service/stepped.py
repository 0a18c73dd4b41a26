"""Running the service through simulated time, as fast as it can go and the same way each time."""

import asyncio
import heapq
import itertools

from gridcast.service.clock import Clock
from gridcast.service.service import Service


class SteppedClock(Clock):
    """It stands still while the service plans or writes, and then jumps to the next sleeper's time."""

    def __init__(self, start: float) -> None:
        self.time, self._count = start, itertools.count()
        self._sleepers: list[tuple[float, int, asyncio.Event]] = []

    def now(self) -> float:
        return self.time

    async def sleep(self, seconds: float) -> None:
        heapq.heappush(self._sleepers, (self.time + seconds, next(self._count), woken := asyncio.Event()))
        await woken.wait()

    async def run_for(self, seconds: float, service: Service) -> None:
        until = self.time + seconds
        while True:
            for _ in range(2):  # a plan leads to writes, and a write may lead to a plan
                await asyncio.sleep(0)
                await service.planning.idle.wait()
                await service.recorder.flushed()
            if not self._sleepers or self._sleepers[0][0] > until:
                break
            self.time, _, woken = heapq.heappop(self._sleepers)
            woken.set()
        self.time = until
