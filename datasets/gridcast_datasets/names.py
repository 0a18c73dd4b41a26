"""Headers as words, so that letter case, accents and punctuation make no difference."""

import re
import unicodedata


def column_name(header: str) -> str:
    """Return the name under which a header's column is kept: "Spot Price" becomes spot_price."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def words(header: str) -> str:
    """Return a header's words in lower case without accents. "GridFeed-In" becomes "grid feed in"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", header)
    plain = "".join(c for c in unicodedata.normalize("NFKD", spaced) if not unicodedata.combining(c))
    return column_name(plain).replace("_", " ")
