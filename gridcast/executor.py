"""The one way that gridcast runs work in parallel: trials, sweeps and many sites."""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from threading import Thread

import loky
import psutil

from gridcast_core.errors import UserError, import_extra
from gridcast_core.garbage import collect_garbage_seldom

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
CONNECT_SECONDS = 10


@contextmanager
def open_executor(workers: int | None = None, cluster: str | None = None) -> Iterator[Executor]:
    """Give local processes, one for each core by default, or the Dask cluster at an address.

    loky's processes do not import the caller's script again, so it needs no `__main__` guard.
    """
    if cluster:
        with _cluster_executor(cluster) as executor:
            yield executor
        return
    pool = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_THREAD
    )
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _start_worker(parent: int) -> None:
    """A killed command cannot stop its workers, so each watches for that. Ctrl+C is left to the command."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_seldom()
    # Pyomo makes a lock as it is imported. Under loky's start method that is a named semaphore, which
    # outlives a worker that is stopped. Under "fork" it has no name. Workers start no processes themselves.
    if "fork" in multiprocessing.get_all_start_methods():
        multiprocessing.set_start_method("fork", force=True)

    def watch() -> None:
        while psutil.Process().ppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster_executor(address: str) -> Iterator[Executor]:
    distributed = import_extra("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {address} ({error}). "
            "Check the address, or leave out --cluster to use this machine."
        ) from error
    with client:
        yield client.get_executor(pure=False)
