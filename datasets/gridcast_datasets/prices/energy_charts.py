"""Fraunhofer ISE's Energy-Charts: Europe's day-ahead prices, without a key."""

import json
from datetime import datetime

from gridcast_datasets.prices.service import PriceService, Reply, from_starts
from gridcast_datasets.settings import PriceSettings
from gridcast_datasets.web import WebRequest


def request(settings: PriceSettings, start: datetime, end: datetime) -> WebRequest:
    query = {"bzn": settings.zone, "start": int(start.timestamp()), "end": int(end.timestamp())}
    return WebRequest(settings.address("https://api.energy-charts.info", "/price"), query)


def parse(body: bytes, _: PriceSettings) -> Reply:
    content = json.loads(body)
    currency, per = content["unit"].split("/")
    quotes = from_starts(dict(zip(content["unix_seconds"], content["price"], strict=True)))
    return Reply(quotes, currency, per, str(content.get("license_info", "")))


SERVICE = PriceService("Energy-Charts", request, parse)
