"""Units as headers spell them, and their conversion to kW, kWh, a price per kWh, °C and W/m²."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from gridcast_datasets.currencies import HUNDREDTHS, WHOLE, is_hundredth

Kind = Literal["power", "energy", "price", "temperature", "irradiance", "irradiation", "share"]


@dataclass(frozen=True)
class Unit:
    """A value in gridcast's unit of this kind is `factor * value + offset`."""

    label: str
    kind: Kind
    factor: float = 1.0
    offset: float = 0.0

    @property
    def is_in_doubt(self) -> bool:
        """Whether it is a price in money that may be a currency or a part of one. Its factor is NaN."""
        return math.isnan(self.factor)


_PREFIXES = {"": 1e-3, "k": 1.0, "M": 1e3, "G": 1e6}
_UNITS = {
    unit.label.lower().replace("°", "").replace("²", "2"): unit
    for unit in (
        *(Unit(f"{prefix}W", "power", factor) for prefix, factor in _PREFIXES.items()),
        *(Unit(f"{prefix}Wh", "energy", factor) for prefix, factor in _PREFIXES.items()),
        Unit("°C", "temperature"),
        Unit("°F", "temperature", 5 / 9, -160 / 9),
        Unit("K", "temperature", 1, -273.15),
        Unit("W/m²", "irradiance"),
        Unit("kW/m²", "irradiance", 1e3),
        Unit("Wh/m²", "irradiation"),
        Unit("kWh/m²", "irradiation", 1e3),
        Unit("kJ/m²", "irradiation", 1 / 3.6),
        Unit("MJ/m²", "irradiation", 1e3 / 3.6),
        Unit("J/cm²", "irradiation", 1e4 / 3600),
        Unit("%", "share", 0.01),
    )
}
_SPELT_OUT = {
    r"kilo ?(?=watt)": "k",
    r"mega ?(?=watt)": "m",
    r"watts?[ -]?(hours?|stunden?)": "wh",
    r"(?<![a-z])([km]?)watts?(?![a-z])": r"\1w",
    r"(?<![a-z0-9])([km]) (wh?)(?![a-z])": r"\1\2",
    r"(?<![a-z])([km]?w)[ ·*.-]?(h|hrs?|hours?)(?![a-z])": r"\1h",
    r"wh ?(/|per) ?h(our|r)?(?![a-z])": "w",
    r"(deg(rees?)? ?|°|º)(?=[cfk](?![a-z]))": " ",
    "celsius": "c",
    "fahrenheit": "f",
    r"(?<![a-z])(percent|pct)": "%",
    r"(wh?|j) ?(/|per)? ?(c?m) ?[\^-]?2": r"\1/\3²",
    "²": "2",
}
_PRICE_WORD = re.compile(r"price|preis|prix|prijs|pris|prezzo|precio|spot|\blmp\b")
_UNKNOWN_MONEY = rf"rp|fils|mills?|(?<=[(\[])(?!{_PRICE_WORD.pattern}|cost|rate|net|gross)[^\W\d]+"
_PRICE = re.compile(
    rf"(?:(?<![a-z])(?P<money>{HUNDREDTHS}|{WHOLE})\.? ?(?:/|per |pro |je |(?<!\br) )"
    rf"|(?<![a-z])(?P<unknown>{_UNKNOWN_MONEY})\.? ?(?:/|per )"
    r"|/|(?<![a-z])per ) ?(?P<per>[km])wh(?![a-z])"
)
_EMISSION_WORD = re.compile(r"co2|carbon|emis|(?<![a-z])(k?g|lbs?|t) ?(/|per )")
_SYMBOL = re.compile(r"(?<![a-z0-9])((?:[km]?(?:wh?|j))/c?m2|[kmg]?wh?|[cfk])(?![a-z0-9])|%")
_RUN_TOGETHER = re.compile(
    r"(?<=[A-Za-z][a-z])(?=(?:[kKM]Wh?|[KM]wh?)(?![a-z])|Wh?$)|(?<=[A-Za-z]{2})(?=(?i:kwh)$)"
)
"""Where a unit follows a word without a space, as in PowerkW or UsageKwh."""


def _plain(text: str) -> str:
    text = _RUN_TOGETHER.sub(" ", text.replace("º", "°").replace("GBp", "pence"))
    text = unicodedata.normalize("NFKC", text).lower().replace("_", " ")
    for pattern, symbol in _SPELT_OUT.items():
        text = re.sub(pattern, symbol, text)
    return text.strip()


def _price_unit(match: re.Match[str]) -> Unit:
    per, kwh = ("MWh", 1000) if match["per"] == "m" else ("kWh", 1)
    if match["unknown"]:
        return Unit(f"{match['unknown']}/{per}", "price", math.nan)
    if is_hundredth(match["money"] or ""):
        return Unit(f"cents per {per}", "price", 0.01 / kwh)
    return Unit(f"a price per {per}", "price", 1 / kwh)


def parse_unit(text: str) -> Unit | None:
    """Return the unit that `text` spells, with or without brackets, if it is nothing else."""
    plain = _plain(text).strip("[](). ")
    price = _PRICE.fullmatch(plain)
    return _price_unit(price) if price else _UNITS.get(plain)


def split_unit(header: str) -> tuple[str, Unit | None]:
    """Return a header without its unit, and the unit: "Load [kW]" gives "load" and kW."""
    plain = _plain(header)
    if price := _PRICE.search(plain):
        if not price["money"] and _EMISSION_WORD.search(plain):
            return plain, None
        unit = _price_unit(price)
        if not price["money"] and re.search(rf"\b({HUNDREDTHS})\b", plain):  # "Price in cents (per kWh)"
            unit = Unit(f"cents per {price['per']}Wh", "price", unit.factor / 100)
        return plain[: price.start()] + plain[price.end() :], unit
    found = [match for match in _SYMBOL.finditer(plain) if match[0] in _UNITS]
    # A lone letter is a unit only at the header's end: "GridMs.W.phsA" and "Block C load" have none.
    found = [m for m in found if len(m[0]) > 1 or m[0] == "%" or re.match(r"\s*([\])]|$)", plain[m.end() :])]
    if not found:
        return plain, None
    bracketed = [match for match in found if re.match(r"\s*[\])]", plain[match.end() :])]
    match = (bracketed or found)[-1]
    rest, unit = plain[: match.start()] + plain[match.end() :], _UNITS[match[0]]
    if unit.kind == "energy" and _PRICE_WORD.search(rest):  # price_mwh
        return rest, Unit(f"a price per {unit.label}", "price", 1 / unit.factor)
    return rest, unit
