"""The interface between the service and a protocol."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

from gridcast.service.clock import Clock
from gridcast.service.messages import Command, Event, Status

PV = "pv"
"""Stands among a link's devices for the inverter that takes `Command.pv_limit_kw`."""


def set_points_of(command: Command) -> dict[str, float]:
    """Return the kW that a command asks of each device, `PV` among them."""
    return command.power_kw | ({} if command.pv_limit_kw is None else {PV: command.pv_limit_kw})


class LinkError(Exception):
    """A device or a broker has failed or refused. The message becomes an alarm, so it holds no secret."""


@contextmanager
def keeping_cancellation() -> Iterator[None]:
    """Wrap a library's call in this, or the service may never stop.

    Python 3.11's `wait_for` drops a cancellation that arrives together with a result or an error.
    """
    try:
        yield
    finally:
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError


class Hub(Protocol):
    """The service, as a link sees it."""

    @property
    def clock(self) -> Clock: ...

    async def report(
        self, values: Mapping[str, float], at: float | None = None, max_age_s: float | None = None
    ) -> None:
        """Hand over signals, by the names of `signals.signal_ranges`, and return once they are archived.

        `at` is by default now, and `max_age_s` the site's. A value that is unknown or out of range is
        left out, with an alarm.
        """

    async def handle(self, event: Event) -> None:
        """Act on an event, or raise a `UserError` that says why not."""

    def alarm(self, key: str, text: str | None) -> None:
        """Raise an alarm of the link's own, or clear it with None."""

    def plan(self) -> dict[str, Any] | None:
        """Return the plan in force, as `GET /api/v1/plan` gives it."""


class Link(ABC):
    """One connection. It need not catch failures: the service raises an alarm, and tries again.

    `write`, `release` and `publish` are called one at a time, while `run` is running, and each is given
    a few seconds. Without `--control`, only `run` and `publish` are ever called.
    """

    name: str
    """Names it in alarms."""
    devices: Collection[str] = ()
    """The batteries and devices whose set-points it carries, and perhaps `PV`."""
    only_writes = False
    """It is not even connected without `--control`, as its last will would be a write."""

    @abstractmethod
    async def run(self, hub: Hub) -> None:
        """Connect, and report signals and events until cancelled."""

    async def write(self, command: Command) -> Mapping[str, float]:
        """Send the set-points of those of its devices that have one, and arm their timers to `valid_until`.

        It is called with each new command, changed or not. Return the kW that were read back from the
        devices that can tell: the service compares them with what it asked for.
        """
        return {}

    async def release(self, devices: Collection[str]) -> None:
        """Hand devices back to their own control: on a pause, on exit, or when they have no set-point."""
        return

    async def publish(self, status: Status) -> None:
        """Show the site's status. It is called after each new command."""
        return
