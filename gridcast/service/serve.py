"""Starting and stopping the service: its folder's lock, its port and its signals."""

import asyncio
import logging
import math
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path

import filelock
import uvicorn

from gridcast.service.api import create_app
from gridcast.service.archive import Archive
from gridcast.service.clock import Clock
from gridcast.service.guard import service_token
from gridcast.service.links.base import Link
from gridcast.service.links.catalogue import declared_links
from gridcast.service.service import Service
from gridcast.site import Site
from gridcast_core.errors import UserError

log = logging.getLogger(__name__)
LOCK_FILE = "service.lock"


def serve(
    site: Site,
    folder: Path,
    host: str,
    port: int,
    control: bool = False,
    peak_kw: float | None = None,
    clock: Clock | None = None,
    links: Sequence[Link] | None = None,
) -> None:
    """Run the site until an interrupt or a SIGTERM. `links` replace those of the site file."""
    site.required_tariff()
    if peak_kw is not None and not 0 <= peak_kw < math.inf:
        raise UserError(f"The peak so far is {peak_kw:g} kW. Give the month's highest import, 0 or more.")
    with locked(folder), _listening(host, port) as listener, Archive(folder, create=True) as archive:
        links = declared_links(site, folder, control) if links is None else links
        service = Service(site, archive, clock or Clock(), control, links, peak_kw=peak_kw)
        token, kept_in = service_token(folder)
        address, port = listener.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}/"
        log.info("%s is at %s and its token is in %s", site.name, url, kept_in)
        if sys.stdout.isatty():  # never into a log
            print(f"Open {url}#token={token}")
        if not ip_address(address).is_loopback:
            log.warning("Other machines can reach it, and HTTP shows them the token. Put TLS in front of it.")
        config = uvicorn.Config(
            create_app(service, token),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=2,
        )
        asyncio.run(_run(service, uvicorn.Server(config), listener))


async def _run(service: Service, server: uvicorn.Server, listener: socket.socket) -> None:
    # uvicorn raises the signal that stopped it again, which must not cut the devices' release short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, server.handle_exit)
    async with service.running():
        await server.serve([listener])


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when the process ends, however it ends."""
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / LOCK_FILE, timeout=0))
        except filelock.Timeout:
            raise UserError(
                f"Another service is running in {folder}. Stop it, or give another --out."
            ) from None
        except OSError as error:
            raise UserError(f"Cannot write to {folder}: {error.strerror}. Give another --out.") from None
        yield


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
