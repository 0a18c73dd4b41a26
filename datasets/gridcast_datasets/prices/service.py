"""What gridcast needs of a price service: how to ask it, and how to read its reply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from gridcast_datasets.settings import PriceSettings
from gridcast_datasets.web import WebRequest

HOUR_SECONDS = 3600


class IntervalPrice(NamedTuple):
    """A price over [start, end), in seconds since 1970."""

    start: float
    end: float
    price: float


@dataclass(frozen=True)
class Reply:
    """The prices in one reply, as the service states them."""

    quotes: Sequence[IntervalPrice]
    currency: str | None
    """Its ISO code, if the reply gives it."""
    per: str
    """The energy that a price is for: kWh or MWh."""
    licence: str = ""
    next_page: Mapping[str, Any] | None = None
    """The query parameters that fetch more."""


@dataclass(frozen=True)
class PriceService:
    """`request` asks for [start, end), in UTC. `parse` may raise whatever a reply of another shape causes."""

    name: str
    request: Callable[[PriceSettings, datetime, datetime], WebRequest]
    parse: Callable[[bytes, PriceSettings], Reply]
    has_past: bool = True


def seconds(iso_time: str) -> float:
    if (time := datetime.fromisoformat(iso_time)).tzinfo is None:
        raise ValueError("a time without its offset")
    return time.timestamp()


def from_starts(prices: Mapping[float, float | None]) -> list[IntervalPrice]:
    """Return quotes for prices by their starts. Markets only ever move to finer steps: a longer is a hole."""
    starts, length, quotes = sorted(prices), float(HOUR_SECONDS), []
    for start, following in zip(starts, [*starts[1:], float("inf")], strict=False):
        length = min(length, following - start)
        if (price := prices[start]) is not None:
            quotes.append(IntervalPrice(start, start + length, price))
    return quotes
