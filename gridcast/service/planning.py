"""Asking a worker process for plans, so that control never waits for one."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from gridcast.executor import open_executor
from gridcast.service.plan_request import Planned, PlanRequest
from gridcast_core.errors import UserError

log = logging.getLogger(__name__)
LONGEST_PLAN_S = 3600
"""Training on a small computer can take many minutes. A worker that takes longer than this has hung."""
OpenWorker = Callable[[], AbstractContextManager[Executor]]


class PlanUser(Protocol):
    async def plan_request(self) -> PlanRequest: ...

    def adopt(self, planned: Planned) -> None: ...


class PlanQueue:
    """Makes one plan at a time. All that ask while one is being made share the next."""

    def __init__(self, open_worker: OpenWorker = lambda: open_executor(1), niceness: int = 10) -> None:
        self.open_worker, self.niceness = open_worker, niceness
        self.failure: str | None = None
        """Why the last attempt gave no plan."""
        self.idle = asyncio.Event()
        self._wanted, self._waiting = asyncio.Event(), list[asyncio.Event]()
        self.idle.set()

    def ask(self) -> None:
        self.idle.clear()
        self._wanted.set()

    async def replan(self) -> None:
        """Return once an attempt that began after this call is over."""
        self._waiting.append(done := asyncio.Event())
        self.ask()
        await done.wait()

    async def run(self, user: PlanUser) -> None:
        while True:
            with suppress(BrokenExecutor, TimeoutError), self.open_worker() as worker:
                while True:
                    try:
                        await self._wanted.wait()
                    except asyncio.CancelledError:
                        return  # an idle worker may end by itself, and clear up
                    await self._plan(worker, user)

    async def _plan(self, worker: Executor, user: PlanUser) -> None:
        self._wanted.clear()
        waiting, self._waiting = self._waiting, []
        try:
            request = await user.plan_request()
            async with asyncio.timeout(LONGEST_PLAN_S):
                planned = await asyncio.wrap_future(worker.submit(make_plan, request, self.niceness))
            user.adopt(planned)
            self.failure = None
        except UserError as error:
            self.failure = str(error)
        except (BrokenExecutor, TimeoutError):
            self.failure = (
                "The planning process ended or hung, perhaps for lack of memory. A new one is started."
            )
            raise
        except Exception as error:
            log.exception("A plan went wrong.")
            self.failure = f"A fault in gridcast ({type(error).__name__}). The log has the details."
        finally:
            for done in waiting:
                done.set()
            if not self._wanted.is_set():
                self.idle.set()


def make_plan(request: PlanRequest, niceness: int) -> Planned:
    if hasattr(os, "nice"):
        os.nice(max(niceness - os.nice(0), 0))
    from gridcast.service.planner import plan_now  # only the worker may load torch

    return plan_now(request)
