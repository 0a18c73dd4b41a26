"""Day-ahead prices from a service. A new service is one file with a `PriceService`, and a line here."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gridcast_core.days import DAY, HOUR, steps_between
from gridcast_core.errors import UserError
from gridcast_datasets.currencies import currency_code
from gridcast_datasets.prices import awattar, energy_charts, entsoe, octopus, tibber
from gridcast_datasets.prices.service import HOUR_SECONDS, IntervalPrice, Reply
from gridcast_datasets.settings import PriceSettings
from gridcast_datasets.web import ServiceError, ask

__all__ = ["PriceFeed", "Prices", "PricesUnavailable"]

SERVICES = {
    "awattar": awattar.SERVICE,
    "energy_charts": energy_charts.SERVICE,
    "entsoe": entsoe.SERVICE,
    "octopus": octopus.SERVICE,
    "tibber": tibber.SERVICE,
}
KWH_IN = {"kwh": 1, "mwh": 1000}
FINEST_SECONDS = 300
POLL_SECONDS = 600
"""How often a service is asked while new prices may be due."""
DUE_WITHIN = 12 * HOUR
"""No auction publishes while the known prices still reach further ahead than this."""
RECENT = 2 * DAY
MOST_PAGES = 20
"""A month of half-hours is 15 pages of 100."""
NONE_YET = 404
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, SyntaxError, OverflowError, RecursionError)


class PricesUnavailable(UserError):
    """The service gave no usable prices, and none are cached."""


@dataclass(frozen=True)
class Prices:
    """Prices of a kWh in the tariff's currency, at the market's own step. What is unpublished is NaN."""

    per_kwh: "pd.Series[float]"
    credit: str


class PriceFeed:
    """One `[prices]` table. `currency` is the tariff's, which each reply is checked against."""

    def __init__(self, settings: PriceSettings, currency: str) -> None:
        self.settings, self.currency, self.service = settings, currency, SERVICES[settings.source]

    def between(self, start: pd.Timestamp, end: pd.Timestamp) -> Prices:
        """Return the prices over [start, end), widened to whole hours."""
        first, stop = start.tz_convert("UTC").floor("h"), end.tz_convert("UTC").ceil("h")
        today = pd.Timestamp(time.time(), unit="s", tz="UTC").normalize()
        replies: list[Reply] = []
        try:
            if self.service.has_past and first < today - RECENT:
                first_month = first.normalize().replace(day=1)
                for month in pd.date_range(first_month, min(stop, today - RECENT), freq="MS"):
                    replies += self._pages(month, month + pd.offsets.MonthBegin(), str(month.date()))
            if stop > today - RECENT:
                replies += self._pages(today - RECENT, today + 3 * DAY, "latest")
        except ServiceError as error:
            raise PricesUnavailable(f"{self.service.name} gave no prices: {error}.") from None
        quotes = [quote for reply in replies for quote in self._per_kwh(reply)]
        prices = _on_grid(quotes, first, stop).tz_convert(start.tz)
        if prices.isna().all():
            reach = "" if self.service.has_past else " It gives only today's and tomorrow's."
            raise PricesUnavailable(
                f"{self.service.name} has no prices from {start:%Y-%m-%d} to {end:%Y-%m-%d}.{reach} "
                "Check [prices] in the site file, or give them in a file under [data]."
            )
        licence = f": {replies[-1].licence[:300]}" if replies[-1].licence else ""
        return Prices(prices, f"Prices from {self.service.name}{licence}.")

    def _pages(self, start: pd.Timestamp, end: pd.Timestamp, period: str) -> list[Reply]:
        """Return the replies for a period. A cached one of any age stands by, since prices are final."""

        def is_fresh(kept: Reply, fetched_at: float) -> bool:
            age_s, ahead_s = time.time() - fetched_at, max(quote.end for quote in kept.quotes) - time.time()
            is_closed = fetched_at > (end + DAY).timestamp()
            is_ahead = ahead_s > DUE_WITHIN.total_seconds() and age_s < DAY.total_seconds()
            return is_closed or is_ahead or age_s < POLL_SECONDS

        settings, replies = self.settings, list[Reply]()
        request = self.service.request(settings, start, end)
        for page in range(MOST_PAGES):
            try:
                reply = ask(settings, request, self._parse, is_fresh, subject=[settings.zone, period, page])
            except ServiceError as error:
                if error.status == NONE_YET:
                    return replies
                raise
            replies.append(reply)
            if not reply.next_page:
                return replies
            request = replace(request, query={**request.query, **reply.next_page})
        raise ServiceError(f"its reply runs to more than {MOST_PAGES} pages")

    def _parse(self, body: bytes) -> Reply:
        try:
            reply = self.service.parse(body, self.settings)
            for start, end, price in reply.quotes:
                if start % FINEST_SECONDS or end % FINEST_SECONDS or end <= start or not math.isfinite(price):
                    raise ValueError("not a price for a market's interval")
        except MALFORMED:
            raise ServiceError("its reply is not a table of prices") from None
        if not reply.quotes:  # which must not replace a cached reply that has some
            raise ServiceError("it has none for that time", NONE_YET)
        return reply

    def _per_kwh(self, reply: Reply) -> list[IntervalPrice]:
        name, rate = self.service.name, self.settings.exchange_rate
        if (kwh := KWH_IN.get(reply.per.strip().lower())) is None:
            raise UserError(f"{name} gives prices per '{reply.per[:20]}', which is neither kWh nor MWh.")
        own = currency_code(self.currency)
        theirs = currency_code(reply.currency or own)[:20]
        if theirs != own and rate is None:
            raise UserError(
                f"{name} gives prices in {theirs}, but tariff.currency is '{self.currency}'. Write the "
                f"tariff in {theirs}, or set prices.exchange_rate to what one {theirs} is worth in it."
            )
        if theirs == own and rate not in (None, 1):
            raise UserError(f"{name} gives prices in {own}, as the tariff does. Remove prices.exchange_rate.")
        return [quote._replace(price=quote.price * (rate or 1) / kwh) for quote in reply.quotes]


def _on_grid(quotes: Sequence[IntervalPrice], first: pd.Timestamp, stop: pd.Timestamp) -> "pd.Series[float]":
    """Return the quotes at the longest step that keeps them all. Of two for one time, the finer holds."""
    origin, seconds = first.timestamp(), (stop - first).total_seconds()
    inside = [
        (int(max(start - origin, 0)), int(min(end - origin, seconds)), price)
        for start, end, price in sorted(quotes, key=lambda quote: quote.start - quote.end)
        if end > origin and start < origin + seconds
    ]
    step = math.gcd(HOUR_SECONDS, *(edge for *edges, _ in inside for edge in edges))
    index = steps_between(first, stop, pd.Timedelta(seconds=step))
    prices = np.full(len(index), np.nan)
    for opening, closing, price in inside:
        prices[opening // step : closing // step] = price
    return pd.Series(prices, index)
