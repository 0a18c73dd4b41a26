"""Names as people type them, so that letter case and punctuation make no difference."""

import re
from functools import cache
from zoneinfo import available_timezones

GENERATION = ("pv_kw", "wind_kw", "other_generation_kw")
"""The columns of what a site generates."""


def column_name(header: str) -> str:
    """Return the name under which a header's column is kept: "Spot Price" becomes spot_price."""
    return re.sub(r"[\W_]+", "_", header.lower()).strip("_")


def zone_name(typed: str) -> str:
    """Return a time zone's proper name, or raise `ValueError`."""
    if zone := _zones().get(typed.strip().lower().replace(" ", "_")):
        return zone
    raise ValueError(f"'{typed}' is not a time zone. Use a name such as Europe/Berlin or UTC.")


@cache
def _zones() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones()}
