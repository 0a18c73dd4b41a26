"""Octopus Energy: a British tariff's unit rates with VAT, such as Agile's, without a key."""

import json
from datetime import datetime
from urllib.parse import parse_qsl, urlsplit

from gridcast_datasets.prices.service import IntervalPrice, PriceService, Reply, seconds
from gridcast_datasets.settings import PriceSettings
from gridcast_datasets.web import WebRequest

LARGEST_PAGE = 1500
"""The most that Octopus allows, which holds a month of half-hours."""
OPEN_END = "2200-01-01T00:00Z"


def request(settings: PriceSettings, start: datetime, end: datetime) -> WebRequest:
    code = str(settings.tariff_code)
    product = "-".join(code.split("-")[2:-1])  # E-1R-AGILE-24-10-01-C is of AGILE-24-10-01
    path = f"/v1/products/{product}/electricity-tariffs/{code}/standard-unit-rates/"
    period = {"period_from": f"{start:%Y-%m-%dT%H:%MZ}", "period_to": f"{end:%Y-%m-%dT%H:%MZ}"}
    return WebRequest(
        settings.address("https://api.octopus.energy", path), period | {"page_size": LARGEST_PAGE}
    )


def parse(body: bytes, _: PriceSettings) -> Reply:
    content = json.loads(body)
    quotes = [
        IntervalPrice(
            seconds(row["valid_from"]), seconds(row["valid_to"] or OPEN_END), row["value_inc_vat"] / 100
        )
        for row in content["results"]
        if row.get("payment_method") != "NON_DIRECT_DEBIT"
    ]
    # Only the next page's query is followed, so that a reply cannot send gridcast to another host.
    next_page = dict(parse_qsl(urlsplit(content.get("next") or "").query))
    return Reply(quotes, "GBP", "kWh", next_page=next_page)


SERVICE = PriceService("Octopus", request, parse)
