"""Writing to the archive on a thread of its own, so that control never waits for the disk."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gridcast.service.archive import Archive
from gridcast.service.clock import Clock
from gridcast.service.messages import Command
from gridcast_core.errors import UserError

log = logging.getLogger(__name__)
CHANGE_KW = 0.1


class Recorder:
    def __init__(self, archive: Archive, clock: Clock) -> None:
        self.archive, self.clock = archive, clock
        self.failure: str | None = None
        """Why the last write failed, if it did."""
        self._thread = ThreadPoolExecutor(1, "archive")
        self._commands: list[Command] = []

    async def write(self, job: Callable[..., object], *arguments: Any) -> None:
        """Return once the job's write is on the disk, or raise its `UserError`."""
        await asyncio.wrap_future(self._thread.submit(self._run, job, *arguments))

    def write_later(self, job: Callable[..., object], *arguments: Any) -> None:
        self._thread.submit(self._run, job, *arguments)

    async def flushed(self) -> None:
        await asyncio.wrap_future(self._thread.submit(bool))

    def event(self, kind: str, text: str) -> None:
        log.log(logging.WARNING if kind == "alarm" else logging.INFO, "%s: %s", kind, text)
        self.write_later(self.archive.add_event, self.clock.now(), kind, text)

    def command(self, command: Command) -> None:
        """Hold a command for the next `write_commands`, unless it only repeats the one before."""
        if not (self._commands and _repeats(command, self._commands[-1])):
            self._commands.append(command)

    def write_commands(self) -> None:
        commands, self._commands = self._commands, []
        if commands:
            self.write_later(self.archive.add_setpoints, commands)

    def close(self) -> None:
        self.write_commands()
        self._thread.shutdown()

    def _run(self, job: Callable[..., object], *arguments: Any) -> None:
        try:
            job(*arguments)
        except UserError as error:
            self.failure = str(error)
            raise
        except Exception:
            log.exception("A write to the archive went wrong.")
            raise
        # Small writes can still fit into pages that have room, so only a reading shows that all is well.
        if job == self.archive.add_reading:
            self.failure = None


def _repeats(new: Command, old: Command) -> bool:
    is_alike = (new.operation, new.source) == (old.operation, old.source)
    if not is_alike or new.advised_kw.keys() != old.advised_kw.keys():
        return False
    changes_kw = [kw - old.advised_kw[name] for name, kw in new.advised_kw.items()]
    changes_kw.append((new.pv_limit_kw or 0) - (old.pv_limit_kw or 0))
    return all(abs(change_kw) < CHANGE_KW for change_kw in changes_kw)
