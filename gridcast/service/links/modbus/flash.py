"""A budget on writes to a device's flash, which wears out."""

import asyncio
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from gridcast_core.files import write_files

DAY_S = 86_400
BURST = 0.25
"""The share of a day's writes that can be saved up."""


class Balance(BaseModel, allow_inf_nan=False):
    format_version: Literal[1] = 1
    writes: float
    at: float


class FlashBudget:
    """A token bucket. What it holds and what a day adds to it are together one day's budget.

    It is saved before each write, so that a service that crashes and restarts gains nothing.
    """

    def __init__(self, path: Path, per_day: int) -> None:
        self.path, self.per_day = path, per_day
        try:
            self._balance = Balance.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            self._balance = Balance(writes=per_day, at=0)
        except (OSError, ValidationError):
            self._balance = Balance(writes=0, at=float(2**53))

    def left(self, now: float) -> float:
        # A clock that is set back adds nothing.
        elapsed_s = max(now - self._balance.at, 0)
        writes = self._balance.writes + (1 - BURST) * self.per_day * elapsed_s / DAY_S
        self._balance = Balance(writes=min(writes, BURST * self.per_day), at=now)
        return self._balance.writes

    async def spend(self, writes: int, now: float) -> None:
        """Raise a `UserError` if the new balance cannot be saved."""
        self._balance = Balance(writes=self.left(now) - writes, at=now)
        files = {self.path.name: self._balance.model_dump_json()}
        await asyncio.to_thread(write_files, self.path.parent, files)
