"""Money as people write it."""

import re

_BY_WORTH = {
    0.4: "BHD JOD KWD OMR",
    1: "CHF EUR GBP USD",
    1.6: "AUD BGN CAD NZD SGD",
    4: "AED ILS MYR PEN PLN QAR RON SAR",
    8: "BRL CNY DKK HKD",
    11: "MAD NOK SEK",
    22: "CZK MXN ZAR",
    40: "THB TRY TWD UAH UYU",
    60: "EGP PHP",
    100: "INR RSD RUB",
    160: "BDT ISK JPY KES",
    400: "HUF LKR PKR",
    600: "CRC KZT XAF XOF",
    1500: "ARS CLP KRW NGN",
    4500: "COP UGX",
    18_000: "IDR",
    29_000: "VND",
}
PER_EURO = {code: float(units) for units, codes in _BY_WORTH.items() for code in codes.split()}
"""Roughly what a euro was worth in 2025. It sizes example prices, and converts nothing."""
_SIGNS = {"€": "EUR", "EURO": "EUR", "£": "GBP", "$": "USD", "₹": "INR", "₩": "KRW", "円": "JPY", "ZŁ": "PLN"}

SYMBOL = "[$£¥฿₠-₿]"
"""Unicode's currency signs, but for the cent."""
WHOLE = (
    f"[a-z]{{0,3}}{SYMBOL}|{'|'.join(PER_EURO).lower()}|euros?|dollars?|pounds?|kr|fr|zł|kč|ft|lei|tl|r|rm|rs"
    "|rupees?|rupiah|ringgit|baht|yen|yuan|rmb|won|円|元|원"
)
HUNDREDTHS = (
    "ct|cts|cents?|c|¢|p|pence|gbx|rappen|øre|öre|ore|snt|gr|(?:euro|us)cents?|ceur|c€|usc|sen|pais[ae]"
    "|c[eé]ntim[oe]s?|centavos?|centesimi|satang|kuru[sş]|kobo|bani|agorot|halalas?|fen|分|銭"
)


def currency_code(written: str) -> str:
    """Return the ISO 4217 code for a code in any letter case, or for a well-known sign."""
    return _SIGNS.get(name := written.strip().upper(), name)


def is_hundredth(written: str) -> bool:
    return re.fullmatch(HUNDREDTHS, written.lower().strip(". ")) is not None
