"""aWATTar: the German and the Austrian day-ahead price, without a key."""

import json
from datetime import datetime

from gridcast_datasets.prices.service import IntervalPrice, PriceService, Reply
from gridcast_datasets.settings import PriceSettings
from gridcast_datasets.web import WebRequest


def request(settings: PriceSettings, start: datetime, end: datetime) -> WebRequest:
    host = "https://api.awattar.at" if settings.zone == "AT" else "https://api.awattar.de"
    query = {"start": int(start.timestamp()) * 1000, "end": int(end.timestamp()) * 1000}
    return WebRequest(settings.address(host, "/v1/marketdata"), query)


def parse(body: bytes, _: PriceSettings) -> Reply:
    rows = json.loads(body)["data"]
    quotes = [
        IntervalPrice(row["start_timestamp"] / 1000, row["end_timestamp"] / 1000, row["marketprice"])
        for row in rows
    ]
    [unit] = {row["unit"] for row in rows} or {"EUR/MWh"}
    currency, per = unit.split("/")
    return Reply(quotes, currency, per)


SERVICE = PriceService("aWATTar", request, parse)
