"""Asking a web service: bounded in time and size, with retries, a cache, and no secret in a log."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote_plus

from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_datasets.settings import ServiceSettings

if TYPE_CHECKING:
    import httpx

Parsed = TypeVar("Parsed")

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
LARGEST_REPLY_BYTES = 5_000_000
"""Some twenty times a month of quarter-hourly prices in XML, which is the largest reply asked for."""

# httpx logs each address, and httpcore each header that comes back. Either may hold a key.
_in_request = ContextVar("in_request", default=False)
for _part in ("httpx", *(f"httpcore.{part}" for part in ("connection", "http11", "http2", "proxy", "socks"))):
    logging.getLogger(_part).addFilter(lambda _: not _in_request.get())


class ServiceError(Exception):
    """A request failed. The message is a clause that gives the cause, and never the address or the key."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


@dataclass(frozen=True)
class WebRequest:
    """A GET, or with a `body` a POST of JSON."""

    address: str
    query: Mapping[str, Any] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    key_parameter: str | None = None
    """The query parameter that takes the key. Without one, a key is sent as a bearer token."""


def ask(
    settings: ServiceSettings,
    request: WebRequest,
    parse: Callable[[bytes], Parsed],
    is_fresh: Callable[[Parsed, float], bool],
    standby_seconds: float = float("inf"),
    subject: object = None,
) -> Parsed:
    """Return the parsed reply, or the cached one if `is_fresh(parsed, fetched_at)`.

    When the service fails, a cached reply up to `standby_seconds` old is used. Replies are cached by their
    request, or by `subject` where one request supersedes another. `parse` raises `ServiceError`.
    """
    identity = json.dumps([request.address, subject or [request.query, request.body], settings.api_key_env])
    path = settings.cache / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.reply"
    kept, fetched_at = None, 0.0
    with suppress(OSError, ServiceError):
        kept, fetched_at = parse(path.read_bytes()), path.stat().st_mtime
    if kept is not None and is_fresh(kept, fetched_at):
        return kept
    try:
        parsed = parse(reply := _with_retries(settings, request))
    except ServiceError:
        if kept is not None and time.time() - fetched_at < standby_seconds:
            return kept
        raise
    with suppress(UserError):  # a read-only folder costs only speed
        write_files(settings.cache, {path.name: reply})
    return parsed


def _with_retries(settings: ServiceSettings, request: WebRequest) -> bytes:
    import httpx  # a site without feeds, or with a fresh cache, need not load it

    key = os.environ.get(settings.api_key_env or "", "").strip()
    if settings.api_key_env and not (key and key.isascii() and key.isprintable()):
        raise ServiceError("the environment variable that api_key_env names does not hold a key")
    for attempt in range(settings.retries + 1):
        pause, status = FIRST_PAUSE_SECONDS * 2**attempt, None
        try:
            response, body = _exchange(request, key, settings.timeout_seconds)
        except httpx.TimeoutException:
            cause = f"it did not answer within {settings.timeout_seconds:g} s"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = f"it could not be reached ({type(error).__name__})"
        else:
            if (status := response.status_code) == 200:
                return body
            cause = f"it answered HTTP {status}{_reason(body, key)}"
            if (asked := response.headers.get("Retry-After", "")).isdigit():
                pause = int(asked)
            if (status != 429 and status < 500) or pause > LONGEST_PAUSE_SECONDS:
                break
        if attempt < settings.retries:
            time.sleep(min(pause, LONGEST_PAUSE_SECONDS))
    raise ServiceError(cause, status)


def _reason(body: bytes, key: str) -> str:
    try:
        reason = str(json.loads(body)["reason"])
    except (ValueError, LookupError, TypeError):
        return ""
    for spelling in (key, quote_plus(key)) if key else ():
        reason = reason.replace(spelling, "***")
    return f" ({reason[:200]})"


def _exchange(request: WebRequest, key: str, seconds: float) -> tuple["httpx.Response", bytes]:
    """Bound the whole exchange: httpx's time-out alone lets a server drip bytes for ever."""
    import httpx

    query = {**request.query, **({request.key_parameter: key} if key and request.key_parameter else {})}
    headers = {"Authorization": f"Bearer {key}"} if key and not request.key_parameter else {}
    method = "GET" if request.body is None else "POST"
    deadline, body = time.monotonic() + seconds, bytearray()
    outside = _in_request.set(True)
    try:
        with httpx.stream(
            method, request.address, params=query, headers=headers, json=request.body, timeout=seconds
        ) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("too slow")
                if len(body) > LARGEST_REPLY_BYTES:
                    raise ServiceError(f"its reply is larger than {LARGEST_REPLY_BYTES / 1e6:g} MB")
    finally:
        _in_request.reset(outside)
    return response, bytes(body)
