"""ENTSO-E's Transparency Platform: Europe's day-ahead prices, with a free token."""

import re
from collections.abc import Iterator
from datetime import datetime
from xml.etree import ElementTree

from gridcast_core.errors import UserError
from gridcast_datasets.prices.service import IntervalPrice, PriceService, Reply, seconds
from gridcast_datasets.settings import PriceSettings
from gridcast_datasets.web import WebRequest

_ZONES = """
    AT 10YAT-APG------L    BE 10YBE----------2    BG 10YCA-BULGARIA-R    CH 10YCH-SWISSGRIDZ
    CZ 10YCZ-CEPS-----N    DE-LU 10Y1001A1001A82H DK1 10YDK-1--------W   DK2 10YDK-2--------M
    EE 10Y1001A1001A39I    ES 10YES-REE------0    FI 10YFI-1--------U    FR 10YFR-RTE------C
    GR 10YGR-HTSO-----Y    HR 10YHR-HEP------M    HU 10YHU-MAVIR----U    IE 10Y1001A1001A59C
    LT 10YLT-1001A0008Q    LV 10YLV-1001A00074    NL 10YNL----------L    NO1 10YNO-1--------2
    NO2 10YNO-2--------T   NO3 10YNO-3--------J   NO4 10YNO-4--------9   NO5 10Y1001A1001A48H
    PL 10YPL-AREA-----S    PT 10YPT-REN------W    RO 10YRO-TEL------P    RS 10YCS-SERBIATSOV
    SE1 10Y1001A1001A44P   SE2 10Y1001A1001A45N   SE3 10Y1001A1001A46L   SE4 10Y1001A1001A47J
    SI 10YSI-ELES-----O    SK 10YSK-SEPS-----K    IT-North 10Y1001A1001A73I
""".split()  # noqa: SIM905
EIC_CODES = dict(zip(_ZONES[::2], _ZONES[1::2], strict=True))
"""Each bidding zone's Energy Identification Code."""
SEQUENCE = "classificationSequence_AttributeInstanceComponent.position"
"""Germany and Austria have two auctions. The coupled market's, which tariffs follow, is sequence 1."""
OMITS_REPEATS = "A03"


def request(settings: PriceSettings, start: datetime, end: datetime) -> WebRequest:
    """A month is at most 64 series, so one page of 100 always holds the reply."""
    zone = EIC_CODES.get(str(settings.zone), str(settings.zone))
    if not re.fullmatch(r"\d\dY[\w-]{13}", zone):
        raise UserError(
            f"prices.zone is '{zone}'. Give a zone's EIC code, or one of: {', '.join(EIC_CODES)}."
        )
    query = {
        "documentType": "A44",
        "contract_MarketAgreement.type": "A01",
        "in_Domain": zone,
        "out_Domain": zone,
        "periodStart": f"{start:%Y%m%d%H%M}",
        "periodEnd": f"{end:%Y%m%d%H%M}",
    }
    address = settings.address("https://web-api.tp.entsoe.eu", "/api")
    return WebRequest(address, query, key_parameter="securityToken")


def parse(body: bytes, _: PriceSettings) -> Reply:
    if "<!DOCTYPE" in (text := body.decode()):  # only a DTD can make a small document expand
        raise ValueError("not a market document")
    document = ElementTree.fromstring(text)
    if not document.tag.endswith("MarketDocument"):
        raise ValueError("not a market document")
    series = [each for each in document.iterfind("{*}TimeSeries") if _text(each, SEQUENCE) in ("", "1")]
    units = {(_text(each, "currency_Unit.name"), _text(each, "price_Measure_Unit.name")) for each in series}
    [(currency, per)] = units or {("EUR", "MWh")}
    return Reply([quote for each in series for quote in _quotes(each)], currency, per)


def _quotes(series: ElementTree.Element) -> Iterator[IntervalPrice]:
    holds_on = _text(series, "curveType") == OMITS_REPEATS
    for period in series.iterfind("{*}Period"):
        opening, closing = (seconds(_text(period, f"timeInterval/{{*}}{edge}")) for edge in ("start", "end"))
        step = 60 * int(_text(period, "resolution").removeprefix("PT").removesuffix("M"))
        prices = {
            opening + step * (int(_text(point, "position")) - 1): float(_text(point, "price.amount"))
            for point in period.iterfind("{*}Point")
        }
        starts = sorted(prices)
        for start, following in zip(starts, [*starts[1:], closing], strict=False):
            yield IntervalPrice(start, following if holds_on else start + step, prices[start])


def _text(element: ElementTree.Element, child: str) -> str:
    return element.findtext(f"{{*}}{child}", "").strip()


SERVICE = PriceService("ENTSO-E", request, parse)
