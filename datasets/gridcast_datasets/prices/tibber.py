"""Tibber: a customer's own prices for today and tomorrow, with taxes."""

import json
from datetime import datetime

from gridcast_datasets.prices.service import PriceService, Reply, from_starts, seconds
from gridcast_datasets.settings import PriceSettings
from gridcast_datasets.web import ServiceError, WebRequest

QUERY = """{ viewer { homes { id appNickname currentSubscription { priceInfo(resolution: QUARTER_HOURLY) {
    today { total currency startsAt } tomorrow { total currency startsAt } } } } } }"""


def request(settings: PriceSettings, _start: datetime, _end: datetime) -> WebRequest:
    return WebRequest(settings.address("https://api.tibber.com", "/v1-beta/gql"), body={"query": QUERY})


def parse(body: bytes, settings: PriceSettings) -> Reply:
    content = json.loads(body)
    if content.get("errors"):
        raise ServiceError("it refused the request, as it does when the token is wrong")
    homes = [home for home in content["data"]["viewer"]["homes"] if home["currentSubscription"]]
    chosen = [home for home in homes if settings.home in (None, home["id"], home["appNickname"])]
    if len(chosen) != 1:
        names = ", ".join(f"'{home['appNickname'] or home['id']}'" for home in homes) or "none"
        raise ServiceError(f"prices.home must name one of the account's homes with a contract: {names}")
    days = chosen[0]["currentSubscription"]["priceInfo"]
    rows = [*days["today"], *(days["tomorrow"] or ())]
    [currency] = {row.get("currency") for row in rows} or {None}
    return Reply(from_starts({seconds(row["startsAt"]): row["total"] for row in rows}), currency, "kWh")


SERVICE = PriceService("Tibber", request, parse, has_past=False)
